"""How the matrix is stored changes nothing."""

import pickle
import random

import anndata as ad
import mudata as md
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from storage import IN_MEMORY
from tools import BY_KEY, as_mudata

import scgev


def contents(matrix):
    return pickle.dumps([matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else np.asarray(matrix))


@pytest.mark.parametrize("storage", [name for name in IN_MEMORY if name != "dense"])
def test_array_types(tool, expected, storage):
    adata = tool.data()
    adata.X = IN_MEMORY[storage](adata.X, None)
    before = None if storage.startswith("dask") else contents(adata.X)
    tool.assert_same(tool.scores(adata), expected)
    assert before is None or contents(adata.X) == before


@pytest.mark.parametrize("key", ["lsi", "scjegnn"])
def test_integer_counts(key):
    tool = BY_KEY[key]
    adata = tool.data()
    adata.X = sparse.csr_matrix(adata.X.astype(np.uint16))
    tool.assert_same(tool.scores(adata), tool.scores(tool.data()))


@pytest.mark.parametrize("how", ["backed", "lazy h5ad", "lazy zarr"])
def test_from_disk(tool, fitted, expected, how, tmp_path, small_blocks):
    adata, path = tool.data(), tmp_path / "cells"
    adata.X = sparse.csr_matrix(adata.X)
    (adata.write_zarr if how == "lazy zarr" else adata.write_h5ad)(path.with_suffix(f".{how[-4:]}"))
    path = path.with_suffix(f".{how[-4:]}")
    opened = ad.read_h5ad(path, backed="r") if how == "backed" else ad.experimental.read_lazy(path)
    tool.assert_same(tool.scores(opened), expected)
    scgev.tl.project(opened, fitted)
    tool.assert_same(opened.obsm[tool.obsm], scgev.tl.project(adata, fitted, copy=True).obsm[tool.obsm])


@pytest.mark.parametrize("key", ["gev_lda", "gev_cca", "scjegnn"])
@pytest.mark.parametrize("how", ["shuffled", "backed", "view"])
def test_a_mudata_acts_as_the_joint_anndata(key, how, tmp_path):
    tool = BY_KEY[key]
    mdata = parent = as_mudata(tool.data())
    expected = tool.scores(as_mudata(tool.data()) if key == "gev_lda" else tool.data())
    if how == "shuffled":
        mdata.mod["GEX"] = mdata["GEX"][np.random.default_rng(0).permutation(mdata.n_obs)].copy()
    elif how == "backed":
        mdata.write(tmp_path / "cells.h5mu")
        mdata = md.read_h5mu(tmp_path / "cells.h5mu", backed="r")
    else:
        mdata = parent[:, :]
    tool.assert_same(tool.scores(mdata), expected)
    if how == "view":
        for owner in (parent, *parent.mod.values()):
            assert (key in owner.uns, tool.obsm in owner.obsm, key in owner.varm) == (False, False, False)


def test_a_view_leaves_its_parent_untouched(tool, expected):
    others = tool.data()[:20].copy()
    others.obs_names += "-other"
    parent = ad.concat([tool.data(), others], merge="same")
    tool.assert_same(tool.scores(parent[:-20]), expected)
    assert (len(parent.uns), len(parent.obsm), len(parent.varm), parent.obs.shape[1]) == (0, 0, 0, 4)


def test_a_backed_view_is_refused(tool, tmp_path):
    tool.data().write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match="mask_obs"):
        tool.run(ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")[:300])


@pytest.mark.parametrize("key", ["gev_sir", "gev_lda", "gev_cca"])
def test_a_large_offset_changes_nothing(key):
    tool = BY_KEY[key]
    shifted, plain = tool.data(), tool.data()
    shifted.X += 1e4
    plain.X = shifted.X - np.float32(1e4 - 1)  # zeros would tell gev_cca the depth
    tool.assert_same(tool.scores(shifted), tool.scores(plain))


def test_a_second_call_repeats_the_first_and_leaves_no_trace(tool, expected):
    def global_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps([numpy_state, random.getstate(), torch.get_rng_state().numpy(), torch.get_num_threads()])

    adata, before = tool.data(), global_state()
    assert_array_equal(tool.run(adata, copy=True).obsm[tool.obsm], expected)
    assert global_state() == before
    assert not adata.uns
    assert not adata.obsm
