"""`get.imputed` on molecules and on proteins that the fit never saw, beside simple peers."""

import time

import anndata as ad
import numpy as np
import pandas as pd
from _embeddings import pca_lsi, read
from imputation_score import deviance, invented, protein_error, split_molecules
from mudata import MuData
from sklearn.neighbors import kneighbors_graph

import scgev


def ours(counts):
    adata = ad.AnnData(counts)
    scgev.tl.scjegnn(adata)
    return scgev.get.imputed(adata).X


def neighbors(counts):
    return (kneighbors_graph(pca_lsi(ad.AnnData(counts)), 50, include_self=True) @ counts).toarray()


def denoising(methods):
    sets = {
        "Kang": read("kang_ifnb_small.h5ad").X,
        "Paul": read("paul15_myeloid.h5ad").X,
        "SNARE-seq RNA": read("snare_cortex_rna_atac.h5mu")["rna"].X,
    }
    rows = {}
    for method, impute in methods.items():
        rows[method] = {"invented, Kang": invented(impute, sets["Kang"])}
        for name, counts in sets.items():
            (seen, unseen), start = split_molecules(counts), time.perf_counter()
            imputed = impute(seen)
            rows[method] |= {f"{name}, s": time.perf_counter() - start, name: deviance(imputed, unseen)}
    return pd.DataFrame(rows)


def subset(mdata, **cells):
    part = MuData(
        {name: ad.AnnData(mdata[name].X, mdata.obs[[]], mdata[name].var)[own].copy() for name, own in cells.items()}
    )
    part.obs["batch"] = mdata.obs["batch"][part.obs_names].cat.remove_unused_categories()
    return part


def proteins():
    """Hide the proteins of Liu's last batch, and impute them in one fit and for a projected query."""
    mdata = read("liu_covid_cite.h5mu")
    hidden = (mdata.obs["batch"] == max(mdata.obs["batch"].unique())).to_numpy()
    joint, query = subset(mdata, rna=slice(None), prot=~hidden), subset(mdata, rna=hidden)
    reference = subset(mdata, rna=~hidden, prot=~hidden)
    for data in (joint, reference):
        scgev.tl.scjegnn(data, batch_key="batch")
    scgev.tl.project(query, reference, "scjegnn")
    imputed = {
        "one fit": scgev.get.imputed(joint, modality="prot")[query.obs_names].X,
        "projected": scgev.get.imputed(query, reference, modality="prot").X,
    }
    return pd.Series({name: protein_error(np.asarray(own), mdata["prot"].X[hidden]) for name, own in imputed.items()})


if __name__ == "__main__":
    print(denoising({"50 neighbours on PCA": neighbors, "get.imputed": ours}).round(3).to_string(), flush=True)
    print(f"\nprotein error\n{proteins().to_string()}")
