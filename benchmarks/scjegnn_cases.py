"""scJEGNN with a weak modality, spatial edges, unpaired cells, many batches and prior edges.

Usage: scjegnn_cases.py [weak] [space] [unpaired] [batches] [priors]; by default all.
"""

import gzip
import sys
import time

import anndata as ad
import numpy as np
import pandas as pd
from _embeddings import SHARED, pca_lsi, read, read_real, scjegnn, score
from mudata import MuData
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

import scgev

SEEDS = (201, 202, 203)


def start_sites(genome):
    return pd.read_csv(SHARED / "data" / "priors" / f"tss_{genome}.tsv.gz", sep="\t", dtype={"chrom": str})


def reactome():
    with gzip.open(SHARED / "data" / "priors" / "reactome_human.gmt.gz", "rt") as file:
        sets = [line.rstrip("\n").split("\t") for line in file]
    return pd.DataFrame([(own[0], gene) for own in sets for gene in own[2:]], columns=["source", "target"])


def embed(data, **options):
    scgev.tl.scjegnn(data, **options)
    return data.obsm["X_scjegnn"]


def weak(seed):
    """The accuracy of a cross-validated 15-neighbour vote, from each modality and from both."""
    rows, folds = {}, KFold(5, shuffle=True, random_state=0)
    sets = {"A549": (read("scicar_a549_time.h5mu"), "time", None)}
    sets |= {name: (read_real(name), "cell_type", "batch") for name in ("Small BMMC", "SNARE-seq", "Liu CITE-seq")}
    for name, (mdata, label, batch) in sets.items():
        for modality in (*mdata.mod, None):
            embedding = embed(mdata, modalities=modality, batch_key=batch, rng=seed)
            votes = cross_val_score(KNeighborsClassifier(15), embedding, mdata.obs[label].astype(str), cv=folds)
            rows[f"{name}, {modality or 'joint'}"] = votes.mean()
    return rows


def space(seed):
    """The ARI between cortical layers and a tied Gaussian mixture on 20 dimensions."""
    adata = read("dlpfc_visium.h5ad")
    adata.obsp["spatial"] = graph = kneighbors_graph(adata.obsm["spatial"], 6)
    known, components = adata.obs["layer"].notna().to_numpy(), pca_lsi(adata)[:, :20]
    embeddings = {
        "smoothed PCA": (components + graph @ components) / 7,
        "no graph": embed(adata, n_comps=20, rng=seed),
        "graph_key": embed(adata, n_comps=20, graph_key="spatial", rng=seed),
    }
    mixture = GaussianMixture(adata.obs["layer"].nunique(), covariance_type="tied", n_init=5, random_state=seed)
    return {
        name: adjusted_rand_score(adata.obs["layer"][known], mixture.fit_predict(embedding.astype(float))[known])
        for name, embedding in embeddings.items()
    }


def unpaired(seed):
    """Half of the SNARE-seq cells keep their RNA and label, and the other half only their peaks."""
    paired = read_real("SNARE-seq")
    has_rna = np.random.default_rng(seed).random(paired.n_obs) < 0.5
    parts = {"rna": paired["rna"][has_rna], "atac": paired["atac"][~has_rna]}
    mdata = MuData({name: ad.AnnData(own.X.copy(), own.obs[[]], own.var) for name, own in parts.items()})
    truth, is_query = paired.obs["cell_type"][mdata.obs_names], mdata.obs_names.isin(parts["atac"].obs_names)
    mdata.obs["visible"], start = truth.mask(is_query), time.perf_counter()
    scgev.pp.feature_graph(mdata, tss=start_sites("mm10"))
    embedding = embed(mdata, label_key="visible", feature_graph_key="feature_graph", rng=seed)
    vote = KNeighborsClassifier(15).fit(embedding[~is_query], truth[~is_query])
    return {
        "seconds": time.perf_counter() - start,
        "accuracy": (mdata.obs["scjegnn_pred"].astype(str) == truth.astype(str))[is_query].mean(),
        "accuracy of a vote": vote.score(embedding[is_query], truth[is_query]),
    }


def batches(seed):
    """The NMI of simulated cells without a batch effect, alone and in 500 batches assigned at random."""
    mdata = scgev.datasets.simulate_multiome(4000, batch_effect=0, rng=seed)
    mdata.obs["random"] = pd.Categorical(np.random.default_rng(seed).integers(500, size=mdata.n_obs))
    rows = {}
    for name, key in {"no batches": None, "500 batches": "random"}.items():
        embed(mdata, batch_key=key, rng=seed)
        rows[name] = scgev.metrics.nmi(mdata, "X_scjegnn", label_key="cell_type")
    return rows


def priors(seed):
    """The error without labels: with no feature graph, a real one, and the same with each modality's nodes shuffled."""
    rows, rng = {}, np.random.default_rng(seed)
    for name, prior in {
        "SNARE-seq": {"tss": start_sites("mm10")},
        "Small BMMC": {"tss": start_sites("hg38"), "gene_sets": reactome()},
        "Liu, RNA": {"gene_sets": reactome()},
    }.items():
        data = read_real(name)
        scgev.pp.feature_graph(data, key_added="real", **prior)
        widths = [own.n_vars for own in data.mod.values()] if isinstance(data, MuData) else [data.n_vars]
        order = np.concatenate([rng.permutation(own) for own in np.split(np.arange(data.n_vars), np.cumsum(widths))])
        data.varp["random"] = data.varp["real"][order][:, order]
        for key in (None, "random", "real"):
            rows[f"{name}, {key}"] = score(scjegnn(data, labels=False, feature_graph_key=key, rng=seed), data)["error"]
    return rows


if __name__ == "__main__":
    cases = {case.__name__: case for case in (weak, space, unpaired, batches, priors)}
    for name in sys.argv[1:] or cases:
        table = pd.DataFrame({seed: cases[name](seed) for seed in SEEDS})
        print(f"\n{name}\n{table.assign(mean=table.mean(axis=1)).round(3).to_string()}", flush=True)
