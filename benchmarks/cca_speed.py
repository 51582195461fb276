"""Speed of GEV-CCA beside cca-zoo's SAR, and at a multiome's size: python benchmarks/cca_speed.py."""

import warnings

import pandas as pd
import scanpy as sc
from _timing import measure, median_of
from cca_accuracy import FIRST_SEED, gev, sar

import scgev


def small():
    x, y = scgev.datasets.simulate_cca(2000, 500, rng=FIRST_SEED).mod.values()
    gev(x.X, y.X, 2)
    ours, peer = (median_of(lambda method=method: method(x.X, y.X, 2)).seconds for method in (gev, sar))
    return {"2,000 x (500 + 500)": {"scgev s": ours, "SAR s": peer, "ratio": peer / ours}}


def multiome():
    for sizes in ((500, 2000, 6000), (42_492, 13_431, 116_490)):  # the first compiles the sparse kernels
        mdata = scgev.datasets.simulate_multiome(*sizes, n_types=22, n_batches=10)
        for adata in mdata.mod.values():
            sc.pp.log1p(adata)
        run = measure(lambda mdata=mdata: scgev.tl.gev_cca(mdata, n_comps=5, covariates="batch"))
    input_gb = sum(adata.X.data.nbytes + adata.X.indices.nbytes for adata in mdata.mod.values()) / 1e9
    return {"42,492 x (13,431 + 116,490)": {"scgev s": run.seconds, "input GB": input_gb, "extra GB": run.extra_gb}}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "SAR did not converge|Objective did not converge|From 0.4")
    print(pd.DataFrame(small() | multiome()).T.round(2).to_string(na_rep=""))
