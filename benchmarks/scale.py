"""Memory and time from disk, on Dask workers, and at start-up.

Usage: scale.py [startup] [disk] [workers] [atlas]. Inputs (11 GB for all) are written once to $SCGEV_SCRATCH, or to a
temporary folder. Every measurement runs in a new process, so that its peak memory is its own.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from _timing import measure, median_of

import scgev

CALLS = {
    "gev_sir": lambda data: scgev.tl.gev_sir(data, "state"),
    "gev_lda": lambda data: scgev.tl.gev_lda(data, "cell_type"),
    "project": lambda data: scgev.tl.project(data, data, "gev_lda"),
    "lsi": lambda data: scgev.pp.lsi(data),
    "scjegnn": lambda data: scgev.tl.scjegnn(data, batch_key="batch", label_key="cell_type"),
}
# Each store, with what differs from Dask's defaults in the workers' environment.
ON_WORKERS = [
    (".h5ad", {}),
    (".zarr", {}),
    (".zarr", {"ZARR_ASYNC__CONCURRENCY": 1}),
    (".zarr", {"MALLOC_TRIM_THRESHOLD_": None}),
]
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


def run(path, names, repeats=1):
    data = open_from_disk(path)
    runs = {name: median_of(lambda name=name: CALLS[name](data), repeats) for name in names}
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
    return [row for path in paths for row in in_new_process(run, path, ["gev_sir", "gev_lda", "project"], 3)]


def run_on_workers(path, n_workers, environment):
    import dask
    from distributed import Client

    dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in environment.items()})
    data = ad.experimental.read_lazy(path)
    with Client(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        scgev.tl.gev_lda(data, "cell_type", mask_obs=np.arange(data.n_obs) < 100_000)  # the workers import scgev
        return measure(lambda: CALLS["gev_lda"](data)).seconds


def workers(folder):
    h5ad, rows = written(write_genes, folder, "genes_1000000.h5ad", 1_000_000), []
    for suffix, environment in ON_WORKERS:
        path = h5ad.with_suffix(suffix)
        times = [[in_new_process(run_on_workers, path, size, environment) for size in (1, 2)] for _ in range(3)]
        one, two = np.median(times, axis=0)
        rows.append({"file": path.name, "with": environment, "one worker, s": one, "two, s": two, "ratio": one / two})
    return rows


def atlas(folder):
    paths = [written(write_atlas, folder, f"atlas_{n}.h5mu", n) for n in (40_000, 400_000)]
    return [
        row | {"file GB": path.stat().st_size / 1e9} for path in paths for row in in_new_process(run, path, ["scjegnn"])
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (startup, disk, workers, atlas)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            rows = parts[name](Path(os.environ.get("SCGEV_SCRATCH", temporary)))
            print(pd.DataFrame(rows).round(2).to_string(index=False), end="\n\n", flush=True)
