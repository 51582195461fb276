"""`pp.lsi` and `tl.scjegnn` from counts, beside muon, scanpy and TruncatedSVD.

Usage: multiome_speed.py [lsi] [scjegnn]; by default both.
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

N_COMPS = 50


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
    sc.pp.highly_variable_genes(rna, n_top_genes=2000)
    sc.pp.pca(rna[:, rna.var["highly_variable"]].copy(), N_COMPS)


def simulate(*shape):
    return scgev.datasets.simulate_multiome(*shape, n_types=22, n_batches=10)


def tabulate(runs):
    return pd.DataFrame(
        {name: {"seconds": run.seconds, "GB above input": run.extra_gb} for name, run in runs.items()}
    ).T


def lsi(n_cells=20_000, n_peaks=90_000):
    atac = simulate(n_cells, 200, n_peaks)["atac"]
    runs = {"lsi": median_of(partial(scgev.pp.lsi, atac, N_COMPS))}
    loadings = {"lsi": atac.varm["LSI"]}
    runs |= {"TruncatedSVD": measure(partial(truncated_svd, atac.copy())), "muon": measure(partial(muon_lsi, atac))}
    loadings |= {"TruncatedSVD": runs["TruncatedSVD"].result, "muon": atac.varm["LSI"]}
    table = tabulate(runs)
    table["variance captured"] = {name: (atac.X @ own).var(0, dtype=float).sum() for name, own in loadings.items()}
    print(table.round(2).to_string())
    print(f"lsi: {table['seconds'].iloc[1:].min() / runs['lsi'].seconds:.1f}x the faster peer; the goal is 25")


def scjegnn(*shape):
    embed = partial(scgev.tl.scjegnn, batch_key="batch", label_key="cell_type")
    # Large enough to compile the kernels of wide matrices and of approximate neighbours.
    embed(scgev.datasets.simulate_multiome(10_500, 1100, 5000), n_steps=2)
    mdata = simulate(*shape or (42_492, 13_431, 116_490))
    print(f"input: {sum(own.X.data.nbytes + own.X.indices.nbytes for own in mdata.mod.values()) / 1e9:.2f} GB")
    runs = {"scjegnn": measure(partial(embed, mdata)), "muon": measure(partial(muon_lsi, mdata["atac"]))}
    table = tabulate(runs | {"scanpy PCA": measure(partial(scanpy_pca, mdata["rna"]))})
    print(table.round(2).to_string())
    print(f"scjegnn: {table['seconds'].iloc[1:].sum() / runs['scjegnn'].seconds:.1f}x its peers; the goal is 10")


if __name__ == "__main__":
    parts = {"lsi": lsi, "scjegnn": scjegnn}
    for name in sys.argv[1:] or parts:
        parts[name]()
