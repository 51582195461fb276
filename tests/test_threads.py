"""The number of threads changes no result. The other tests run on one, so these set the number themselves."""

import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_info
from tools import TOOLS

from scgev._linalg import map_in_threads
from scgev._neighbors.search import nearest_neighbors


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def on_one_and_two_threads(call):
    results = []
    for count in (1, 2):
        with threads(count):
            results.append(call())
    return results


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.key)
def test_tools(tool, convert, small_blocks, monkeypatch):
    for name in ("_solve.moments._MIN_WORK", "_methods.directions.holdout._MIN_LOGITS", "_methods.cca.fit._MIN_PAIRS"):
        monkeypatch.setattr(f"scgev.{name}_FOR_THREADS", 0)
    adata = tool.data()
    adata.X = convert(adata.X)
    tool.assert_same(*on_one_and_two_threads(lambda: tool.scores(adata.copy())))


def test_neighbours():
    points = make_blobs(12_000, 5, random_state=0)[0]
    assert_array_equal(*on_one_and_two_threads(lambda: nearest_neighbors(points, 5)[0]))


def test_a_failure_in_a_thread_reaches_the_caller_and_leaves_no_trace():
    def fail_at_three(number):
        warnings.simplefilter("ignore", BytesWarning)
        return 1 / (number - 3)

    def state():
        return threadpool_info(), list(warnings.filters), threading.active_count()

    with threads(2):
        before = state()
        with pytest.raises(ZeroDivisionError):
            list(map_in_threads(fail_at_three, range(9)))
        assert state() == before
