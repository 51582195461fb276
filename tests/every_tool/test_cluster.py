"""Passes over data that is not in memory: how many there are, and that a real cluster runs them."""

import os
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse
from tools import BY_KEY, TOOLS

import scgev

# For the test data: two modalities, each narrow enough for the exact SVD. Looks at a sample of cells count here too.
MOST_PASSES = {"lsi": 5, "gev_sir": 11, "gev_lda": 11, "gev_local": 32, "gev_cca": 17, "scjegnn": 20}


def watched(adata, log, die_at=None):
    """Put `X` in Dask. Each read of the first chunk logs its process, and the read numbered `die_at` kills it."""

    def read(chunk, block_id=None):
        if block_id == (1, 0):
            with Path(log).open("a") as file:
                print(os.getpid(), file=file)
            if len(Path(log).read_text().split()) == die_at:
                os._exit(1)
        return sparse.csr_matrix(chunk)

    adata.X = da.from_array(adata.X, chunks=(100, -1)).map_blocks(read, meta=sparse.csr_matrix((0, 0), dtype="f4"))
    return adata


@pytest.fixture(autouse=True)
def _two_blocks(monkeypatch):
    monkeypatch.setattr("scgev._linalg.storage.sources._MAX_BLOCK_ROWS", 200)


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, silence_logs=50) as cluster:
        yield cluster


def test_the_number_of_passes(tool, tmp_path):
    tool.run(watched(tool.data(), tmp_path / "reads"))
    assert 2 <= len((tmp_path / "reads").read_text().split()) <= MOST_PASSES[tool.key]


def test_workers_run_the_passes(cluster, tmp_path):
    """One test for all tools: the `tool` fixture would start a cluster for each, whose workers import torch anew."""
    for tool in TOOLS:
        with Client(cluster):
            scores = tool.scores(watched(tool.data(), tmp_path / "reads"))
        tool.assert_same(scores, tool.scores(tool.data()))
    assert str(os.getpid()) not in (tmp_path / "reads").read_text().split()


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster, tmp_path):
    tool = BY_KEY["gev_lda"]
    with Client(cluster):
        expected = tool.scores(watched(tool.data(), tmp_path / "calm"))
        scores = tool.scores(watched(tool.data(), tmp_path / "killed", die_at=3))
    assert_allclose(scores, expected, atol=1e-5)
    readers = (tmp_path / "killed").read_text().split()
    assert readers[2] not in readers[3:]
    assert readers[3:]


def test_pseudobulk_on_workers(cluster, tmp_path):
    counts = BY_KEY["lsi"].data()
    with Client(cluster):
        donors = scgev.pp.pseudobulk(watched(counts.copy(), tmp_path / "reads"), "mouse")
    sums = counts.to_df().groupby(counts.obs["mouse"], observed=True).sum()
    assert_allclose(donors.layers["counts"], sums)
    assert np.isfinite(donors.X).all()
    assert len((tmp_path / "reads").read_text().split()) == 6
