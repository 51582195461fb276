"""Memory and time from disk, on Dask workers, and at start-up.

Usage: scale.py [startup] [disk] [workers] [atlas] [neighbors]. Inputs (11 GB for all) are written once to
$SCGEV_SCRATCH, or to a temporary folder. Each measurement runs in a new process, so that its peak memory is its own.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from _timing import measure
from sklearn.neighbors import NearestNeighbors

import scgev
from scgev._neighbors import nearest_neighbors

CALLS = {
    "gev_sir": lambda data: scgev.tl.gev_sir(data, "state"),
    "gev_lda": lambda data: scgev.tl.gev_lda(data, "cell_type"),
    "gev_local": lambda data: scgev.tl.gev_local(data, "state"),
    "project": lambda data: scgev.tl.project(data, data, "gev_lda"),
    "scjegnn": lambda data: scgev.tl.scjegnn(data, batch_key="batch", label_key="cell_type"),
    "imputed": lambda data: scgev.get.imputed(data).X[:20_000].sum().compute(),
}
STARTUP = """
import time, scanpy
adata = scanpy.datasets.pbmc68k_reduced()
start = time.perf_counter()
import scgev
imported = time.perf_counter()
scgev.tl.gev_sir(adata)
print(imported - start, time.perf_counter() - start)
"""


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_genes(path, n_cells):
    rna = scgev.datasets.simulate_multiome(n_cells, 2000, 0, rna_density=0.08)["rna"]
    depth = np.maximum(np.ravel(rna.X.sum(1)), 1)
    rna.X.data = np.log1p(rna.X.data * np.repeat(1e4 / depth, np.diff(rna.X.indptr)), dtype=np.float32)
    rna.write_zarr(path.with_suffix(".zarr"))
    rna.write_h5ad(path)


def write_atlas(path, n_cells):
    scgev.datasets.simulate_multiome(n_cells, 13_431, 48_000, n_types=22, n_batches=10).write(path)


def written(writer, folder, name, n_cells):
    if not (folder / name).exists():
        in_new_process(writer, folder / name, n_cells)
    return folder / name


def open_from_disk(path):
    return ad.experimental.read_lazy(path) if path.suffix == ".zarr" else md.read(path, backed="r")


def run(path, names):
    data = open_from_disk(path)
    runs = {name: measure(lambda name=name: CALLS[name](data)) for name in names}
    return [{"file": path.name, "call": name, "seconds": r.seconds, "peak GB": r.peak_gb} for name, r in runs.items()]


def startup(_):
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", STARTUP], os.environ | {"NUMBA_CACHE_DIR": cache}
        times = np.array([subprocess.check_output(command, env=environment).split() for _ in range(4)], float)
    imported, called = np.median(times[1:], axis=0)
    return [{"import scgev, s": imported, "and the first gev_sir, s": called, "with compilation, s": times[0, 1]}]


def disk(folder):
    paths = [written(write_genes, folder, f"genes_{n}.h5ad", n) for n in (100_000, 1_000_000)]
    paths += [path.with_suffix(".zarr") for path in paths]
    in_new_process(run, paths[0], ["gev_sir", "gev_lda"])  # fills the compilation cache
    return [row for path in paths for row in in_new_process(run, path, ["gev_sir", "gev_lda", "project", "gev_local"])]


def run_on_workers(path, n_workers):
    from distributed import Client

    data = ad.experimental.read_lazy(path)
    with Client(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        scgev.tl.gev_lda(data, "cell_type", mask_obs=np.arange(data.n_obs) < 100_000)  # the workers import scgev
        return measure(lambda: CALLS["gev_lda"](data)).seconds


def workers(folder):
    h5ad, rows = written(write_genes, folder, "genes_1000000.h5ad", 1_000_000), []
    for path in (h5ad, h5ad.with_suffix(".zarr")):
        one, two = (in_new_process(run_on_workers, path, size) for size in (1, 2))
        rows.append({"file": path.name, "one worker, s": one, "two, s": two, "ratio": one / two})
    return rows


def atlas(folder):
    paths = [written(write_atlas, folder, f"atlas_{n}.h5mu", n) for n in (40_000, 400_000)]
    return [
        row | {"file GB": path.stat().st_size / 1e9}
        for path in paths
        for row in in_new_process(run, path, ["scjegnn", "imputed"])
    ]


def neighbors(_):
    rna = scgev.datasets.simulate_multiome(1_200_000, 400, 0, n_types=22, n_batches=10, rna_density=0.11)["rna"]
    scgev.pp.lsi(rna, 30)
    embedding, rows = rna.obsm["X_lsi"] * rna.uns["lsi"]["stdev"].astype(np.float32), []
    for points in (embedding[::10], embedding):
        found, some = measure(partial(nearest_neighbors, points, 15)), slice(None, None, len(points) // 1000)
        truth = NearestNeighbors(n_neighbors=16).fit(points).kneighbors(points[some], return_distance=False)[:, 1:]
        recall = (found.result[0][some, :, None] == truth[:, None]).any(axis=2).mean()
        rows.append({"cells": len(points), "seconds": found.seconds, "recall, %": 100 * recall})
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (startup, disk, workers, atlas, neighbors)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            rows = parts[name](Path(os.environ.get("SCGEV_SCRATCH", temporary)))
            print(pd.DataFrame(rows).round(2).to_string(index=False), end="\n\n", flush=True)
