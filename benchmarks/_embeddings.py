"""The embeddings that the scJEGNN benchmarks compare, and the score that they share."""

import logging
import sys
import warnings
from pathlib import Path

import harmonypy
import muon
import numpy as np
import scanpy as sc

import scgev
from scgev._messages import logger

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED))
import embedding_score  # noqa: E402

warnings.simplefilter("ignore", FutureWarning)
logger.setLevel(logging.WARNING)

N_COMPS = 30
REAL_SETS = {
    "SNARE-seq": "snare_cortex_rna_atac",
    "Small BMMC": "bmmc_multiome_small",
    "Liu CITE-seq": "liu_covid_cite",
}


def hide_labels(mdata):
    """Mark the last batches as `hidden`, and put the other cells' types in `visible`."""
    mdata.obs["hidden"] = embedding_score.held_out(mdata.obs)
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(mdata.obs["hidden"])
    return mdata


def read_real(name):
    return hide_labels(muon.read_h5mu(SHARED / "data" / f"{REAL_SETS[name]}.h5mu"))


def pca_lsi(mdata):
    """scanpy's PCA and muon's LSI less its first component, side by side with equal total variance."""
    blocks = []
    for name, adata in mdata.mod.items():
        adata = adata[:, np.ravel(adata.X.sum(0)) > 0].copy()
        if name == "atac":
            muon.atac.pp.tfidf(adata)
            muon.atac.tl.lsi(adata, n_comps=N_COMPS + 1, scale_embeddings=False)
            scores = (adata.obsm["X_lsi"] * adata.uns["lsi"]["stdev"])[:, 1:]
        else:
            sc.pp.normalize_total(adata, target_sum=1e4)
            sc.pp.log1p(adata)
            sc.pp.pca(adata, N_COMPS)
            scores = adata.obsm["X_pca"]
        blocks.append((scores - scores.mean(0)) / np.sqrt(scores.var(0).sum()))
    return np.hstack(blocks)


def baselines(mdata):
    joined = pca_lsi(mdata)
    harmony = harmonypy.run_harmony(joined, mdata.obs, "batch", verbose=False)
    return {"PCA + LSI": joined, "PCA + LSI + Harmony": np.asarray(harmony.Z_corr)}


def scjegnn(mdata, *, labels, **options):
    scgev.tl.scjegnn(mdata, batch_key="batch", label_key="visible" if labels else None, **options)
    return mdata.obsm["X_scjegnn"]


def score(embedding, mdata):
    scores = embedding_score.score(embedding, mdata.obs, mdata.obs["hidden"].to_numpy())
    return scores | {"structure": embedding_score.structure(embedding, mdata["rna"].X, mdata.obs)}
