"""The array work of scjegnn and gev_lda, on CUDA and on the CPU. It needs no anndata."""

from functools import partial
from unittest import mock

import numpy as np
import torch
from _timing import measure
from scipy import sparse

from scgev import _embed
from scgev._linalg import Matrix, truncated_svd
from scgev._neighbors import nearest_neighbors
from scgev._solve import solver
from scgev._validate.design import Design
from scgev.estimators import GEVLDA


def counts(n_cells, n_features, density, n_types=10):
    """Return counts in which each type draws its features at rates of its own, and the types."""
    rng, per_cell = np.random.default_rng(0), int(density * n_features)
    rates = rng.gamma(1, size=n_features) * rng.lognormal(0, 0.5, (n_types, n_features))
    columns = [rng.choice(n_features, n_cells // n_types * per_cell, p=own / own.sum()) for own in rates]
    indices, types = np.concatenate(columns, dtype=np.int32), np.repeat(np.arange(n_types), n_cells // n_types)
    X = sparse.csr_array((np.ones(len(indices), np.float32), indices, per_cell * np.arange(len(types) + 1)))
    X.sum_duplicates()
    return X, types


def svd(n_cells=42_490, n_features=116_490):
    X, _ = counts(n_cells, n_features, 0.027)
    return lambda device: truncated_svd(Matrix(X, device).cached(), 65)


def neighbors(n_cells=42_490):
    return partial(nearest_neighbors, np.random.default_rng(0).standard_normal((n_cells, 50), np.float32), 15)


def scjegnn(n_cells=42_490):
    (rna, types), (atac, _) = counts(n_cells, 13_431, 0.11), counts(n_cells, 116_490, 0.027)
    cells, modalities = np.arange(n_cells), {"rna": rna, "atac": atac}
    design = Design(np.random.default_rng(0).permutation(n_cells), types, "nominal")

    def fit(device):
        device, targets = torch.device(device), _embed.Targets(types, design=design)
        views = [_embed.View(Matrix(X, device), cells, kind, kind, True) for kind, X in modalities.items()]
        context = _embed.Context(cells[:, None] % 10, None, _embed.choose_backend("torch", device, device), device)
        _embed.fit(views, cells >= 0, targets, _embed.FLAVORS["default"], context, rng=np.random.default_rng(0))

    return fit


def lda(n_cells=1_000_000, n_features=2000):
    X, types = counts(n_cells, n_features, 0.08)
    X = X.log1p()
    return lambda device: GEVLDA(device=device).fit(X, types)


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
    builds = {"scjegnn, 42,490 x 129,921": scjegnn, "LDA, 1,000,000 x 2,000": lda}
    builds |= {"SVD, 42,490 x 116,490": svd, "neighbours, 42,490": neighbors}
    builds |= {f"one solve, {size:,} features x 49": partial(one_solve, size) for size in (400, 1200, 3000)}
    for name, build in builds.items():
        call = build()
        for device in ("cuda", "cpu"):
            first, second = (measure(partial(call, device=device)).seconds for _ in range(2))
            print(f"{name:35} {device:5} first call {first:7.3f} s, second {second:7.3f} s", flush=True)
