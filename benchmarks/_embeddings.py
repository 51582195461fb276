"""The embeddings that the scJEGNN benchmarks compare, and the score that they share."""

import logging
import sys
from pathlib import Path

import anndata as ad
import mudata
import numpy as np

import scgev
from scgev._messages import logger

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED))
import embedding_score  # noqa: E402

logger.setLevel(logging.WARNING)

N_COMPS = 30
# The file, and the one modality to keep.
REAL_SETS = {
    "SNARE-seq": ("snare_cortex_rna_atac.h5mu", None),
    "Small BMMC": ("bmmc_multiome_small.h5mu", None),
    "Liu CITE-seq": ("liu_covid_cite.h5mu", None),
    "Liu, RNA": ("liu_covid_cite.h5mu", "rna"),
    "PBMC chemistries": ("pbmc_3chemistries.h5ad", None),
    "ASAP and CITE": ("asap_cite_protein.h5ad", None),
    "Mixology": ("mixology_3protocols.h5ad", None),
}


def read(file):
    return (mudata.read_h5mu if file.endswith(".h5mu") else ad.read_h5ad)(SHARED / "data" / file)


def modalities(data):
    return data.mod if isinstance(data, mudata.MuData) else {"only": data}


def hide_labels(mdata):
    """Mark the last batches as `hidden`, and put the other cells' types in `visible`."""
    mdata.obs["hidden"] = embedding_score.held_out(mdata.obs)
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(mdata.obs["hidden"])
    return mdata


def read_real(name):
    file, modality = REAL_SETS[name]
    data = read(file)
    return hide_labels(ad.AnnData(data[modality].X, data.obs.copy(), data[modality].var) if modality else data)


def is_counts(adata):
    return not (adata.X.data % 1).any()


def pca_lsi(mdata):
    """scanpy's PCA and muon's LSI less its first component, side by side with equal total variance."""
    import muon
    import scanpy as sc

    blocks = []
    for name, adata in modalities(mdata).items():
        adata = adata[:, np.ravel(adata.X.sum(0)) > 0].copy()
        if name == "atac":
            muon.atac.pp.tfidf(adata)
            muon.atac.tl.lsi(adata, n_comps=N_COMPS + 1, scale_embeddings=False)
            scores = (adata.obsm["X_lsi"] * adata.uns["lsi"]["stdev"])[:, 1:]
        else:
            if is_counts(adata):
                sc.pp.normalize_total(adata, target_sum=1e4)
                sc.pp.log1p(adata)
            sc.pp.pca(adata, N_COMPS)
            scores = adata.obsm["X_pca"]
        blocks.append((scores - scores.mean(0)) / np.sqrt(scores.var(0).sum()))
    return np.hstack(blocks)


def baselines(mdata):
    import harmonypy

    joined = pca_lsi(mdata)
    harmony = harmonypy.run_harmony(joined, mdata.obs, "batch", verbose=False)
    return {"PCA + LSI": joined, "PCA + LSI + Harmony": np.asarray(harmony.Z_corr)}


def scjegnn(mdata, *, labels, **options):
    scgev.tl.scjegnn(mdata, batch_key="batch", label_key="visible" if labels else None, **options)
    return mdata.obsm["X_scjegnn"]


def score(embedding, mdata):
    return embedding_score.score(embedding, mdata.obs, mdata.obs["hidden"].to_numpy())


def structure(embedding, mdata):
    first = modalities(mdata).get("rna", mdata)
    return embedding_score.structure(embedding, first.X if is_counts(first) else first.X.expm1(), mdata.obs)
