"""scjegnn at the thesis's size and gev_lda on a million cells, from host memory, on CUDA and on the CPU."""

from functools import partial

import pandas as pd
import torch
from _timing import measure

import scgev


def multiome():
    mdata = scgev.datasets.simulate_multiome(42_492, 13_431, 116_490, n_types=22, n_batches=10)
    return partial(scgev.tl.scjegnn, mdata, batch_key="batch", label_key="cell_type")


def million_cells():
    adata = scgev.datasets.simulate_multiome(1_000_000, 2000, 0, rna_density=0.08)["rna"]
    adata.X = adata.X.log1p()
    return partial(scgev.tl.gev_lda, adata, "cell_type")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads, torch {torch.__version__}")
    rows = {}
    for name, build in {"scjegnn, 42,492 cells": multiome, "gev_lda, 1,000,000 x 2,000": million_cells}.items():
        call = build()
        runs = {"first call on cuda": "cuda", "cuda": "cuda", "first call on cpu": "cpu", "cpu": "cpu"}
        rows[name] = {run: measure(partial(call, device=device)).seconds for run, device in runs.items()}
    print(pd.DataFrame(rows).T.round(2).to_string())
