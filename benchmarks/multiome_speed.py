"""`pp.lsi` and `tl.scjegnn` from counts, beside muon, scanpy and TruncatedSVD.

Usage: multiome_speed.py [cells genes peaks]; by default the thesis's size.
"""

import sys
from functools import partial

import muon
import numpy as np
import pandas as pd
import scanpy as sc
from _timing import measure, median_of
from sklearn.decomposition import TruncatedSVD

import scgev

N_COMPS = 65


def log_normalize(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)


def muon_lsi(atac):
    muon.atac.pp.tfidf(atac)
    muon.atac.tl.lsi(atac, n_comps=N_COMPS)


def truncated_svd(atac):
    idf = np.log1p(atac.n_obs / np.maximum(np.ravel(atac.X.sum(0)), 1), dtype=np.float32)
    log_normalize(atac)
    # The same weights as ours and muon's, so that the captured variance can be compared.
    atac.X.data *= idf[atac.X.indices]
    return TruncatedSVD(N_COMPS, random_state=0).fit(atac.X).components_.T


def scanpy_pca(rna):
    log_normalize(rna)
    sc.pp.pca(rna, 100)


def main(n_cells=42_492, n_genes=13_431, n_peaks=116_490):
    embed = partial(scgev.tl.scjegnn, batch_key="batch", label_key="cell_type")
    # Large enough to compile the kernels of wide matrices and of approximate neighbours.
    embed(scgev.datasets.simulate_multiome(10_500, 1100, 5000), n_steps=2)
    mdata = scgev.datasets.simulate_multiome(n_cells, n_genes, n_peaks, n_types=22, n_batches=10)
    atac = mdata["atac"]
    print(
        {
            name: f"{own.shape}, {(own.X.data.nbytes + own.X.indices.nbytes) / 1e9:.2f} GB"
            for name, own in mdata.mod.items()
        }
    )
    runs = {"scjegnn": measure(partial(embed, mdata)), "lsi": median_of(partial(scgev.pp.lsi, atac, N_COMPS))}
    loadings = {"lsi": atac.varm["LSI"]}
    runs["TruncatedSVD"] = measure(partial(truncated_svd, atac.copy()))
    runs["muon"] = measure(partial(muon_lsi, atac))
    runs["scanpy PCA"] = measure(partial(scanpy_pca, mdata["rna"]))
    loadings |= {"TruncatedSVD": runs["TruncatedSVD"].result, "muon": atac.varm["LSI"]}
    table = pd.DataFrame(
        {name: {"seconds": run.seconds, "GB above input": run.extra_gb} for name, run in runs.items()}
    ).T
    table["variance captured"] = {name: (atac.X @ own).var(0, dtype=float).sum() for name, own in loadings.items()}
    print(table.round(2).to_string(na_rep=""))
    seconds = table["seconds"]
    print(f"lsi: {seconds[['TruncatedSVD', 'muon']].min() / seconds['lsi']:.1f}x the faster peer")
    print(f"scjegnn: {seconds[['scanpy PCA', 'muon']].sum() / seconds['scjegnn']:.1f}x scanpy PCA + muon")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
