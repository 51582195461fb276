"""`pp.lsi` from counts beside muon and scanpy + TruncatedSVD. Usage: lsi_speed.py [cells peaks [density]]"""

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


def with_muon(adata):
    muon.atac.pp.tfidf(adata)
    muon.atac.tl.lsi(adata, n_comps=N_COMPS)


def with_scanpy(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    # The same weights as ours and muon's, so that the captured variance can be compared.
    adata.X.data *= adata.var["idf"].to_numpy(np.float32)[adata.X.indices]
    return TruncatedSVD(N_COMPS, random_state=0).fit(adata.X).components_.T


def main(n_cells=42_492, n_peaks=116_490, density=0.027):
    simulated = scgev.datasets.simulate_multiome(int(n_cells), 0, int(n_peaks), n_types=22, atac_density=density)
    atac = simulated["atac"]
    atac.var["idf"] = np.log1p(atac.n_obs / np.maximum(np.ravel(atac.X.sum(0)), 1))
    scgev.pp.lsi(atac[:300].copy(), N_COMPS)
    runs = {"scgev": median_of(partial(scgev.pp.lsi, atac, N_COMPS))}
    loadings = {"scgev": atac.varm["LSI"]}
    runs["scanpy + TruncatedSVD"] = measure(partial(with_scanpy, atac.copy()))
    loadings["scanpy + TruncatedSVD"] = runs["scanpy + TruncatedSVD"].result
    input_gb = (atac.X.data.nbytes + atac.X.indices.nbytes) / 1e9
    runs["muon"] = measure(partial(with_muon, atac))
    loadings["muon"] = atac.varm["LSI"]
    rows = {
        name: {
            "seconds": run.seconds,
            "x scgev": run.seconds / runs["scgev"].seconds,
            "GB above input": run.extra_gb,
            "variance captured": (atac.X @ loadings[name]).var(0, dtype=float).sum(),
        }
        for name, run in runs.items()
    }
    print(f"{atac.n_obs:,} x {atac.n_vars:,}, {input_gb:.2f} GB")
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
