import anndata as ad
import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from scipy import sparse

from scgev._linalg import Matrix


def count_reads(call):
    names = []
    with Callback(posttask=lambda key, *_: names.append(str(key))):
        result = call()
    return result, sum("make_dask_chunk" in name for name in names)


@pytest.fixture(params=["zarr", "h5ad"])
def on_disk(request, tmp_path):
    values, path = sparse.random(5500, 20, 0.2, "csr", np.float32, rng=0), tmp_path / f"cells.{request.param}"
    getattr(ad.AnnData(values), f"write_{request.param}")(path)
    return ad.experimental.read_lazy(path).X, values.toarray()


def test_a_lazy_matrix_is_read_a_block_at_a_time(on_disk, monkeypatch):
    monkeypatch.setattr("scgev._linalg.storage.sources._MAX_BLOCK_ROWS", 2750)
    lazy, values = on_disk
    found, n_reads = count_reads(Matrix(lazy).dense)
    assert (lazy.numblocks[0], n_reads) == (6, 2)
    assert_allclose(found, values)


def test_what_was_done_to_a_lazy_matrix_is_kept(on_disk):
    lazy, values = on_disk
    doubled = lazy.map_blocks(lambda chunk: 2 * chunk, meta=lazy._meta)
    assert_allclose(Matrix(doubled).dense(), 2 * values)
    assert_allclose(Matrix(lazy[700:, 3:]).dense(), values[700:, 3:])
    assert_allclose(Matrix(lazy.persist()).dense(), values)
    with dask.config.set({"optimization.fuse.active": False}):
        assert_allclose(Matrix(*dask.optimize(doubled)).dense(), 2 * values)


def test_a_chunk_that_several_blocks_share_is_computed_once_a_pass(monkeypatch):
    monkeypatch.setattr("scgev._linalg.storage.sources._MAX_BLOCK_ROWS", 10)
    values, calls = np.arange(300.0).reshape(100, 3), []
    watched = da.from_array(values).map_blocks(lambda chunk: calls.append(1) or chunk, meta=values[:0])
    assert_allclose(Matrix(watched).tdot(np.ones(100)), values.sum(0))
    assert len(calls) == 1
