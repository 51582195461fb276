"""scjegnn at the thesis's size, gev_lda on a million cells and the GEV solver alone, on CUDA and on the CPU."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import torch
from _timing import measure

import scgev
from scgev._solve import solver


def multiome():
    mdata = scgev.datasets.simulate_multiome(42_492, 13_431, 116_490, n_types=22, n_batches=10)
    return partial(scgev.tl.scjegnn, mdata, batch_key="batch", label_key="cell_type")


def million_cells():
    adata = scgev.datasets.simulate_multiome(1_000_000, 2000, 0, rna_density=0.08)["rna"]
    adata.X = adata.X.log1p()
    return partial(scgev.tl.gev_lda, adata, "cell_type")


def one_solve(n_features, n_scores=49):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, n_features), np.float32) + rng.standard_normal((8000, 1), np.float32) / 4
    gram, target = X.T @ X / len(X), rng.normal(0, 0.02, (n_features, n_scores))

    def solve(device):
        with mock.patch.object(solver, "MIN_WORK_FOR_CARD", 0):
            solver.solve(gram, target, 0.1, tolerance=1e-5, device=torch.device(device))

    return solve


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads, torch {torch.__version__}")
    builds, rows = {"scjegnn, 42,492 cells": multiome, "gev_lda, 1,000,000 x 2,000": million_cells}, {}
    builds |= {f"one solve, {size:,} features x 49": partial(one_solve, size) for size in (400, 1200, 3000)}
    for name, build in builds.items():
        call = build()
        runs = {"first call on cuda": "cuda", "cuda": "cuda", "first call on cpu": "cpu", "cpu": "cpu"}
        rows[name] = {run: measure(partial(call, device=device)).seconds for run, device in runs.items()}
    print(pd.DataFrame(rows).T.round(3).to_string())
