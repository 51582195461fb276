"""scgev agrees with anndata, scanpy, torch, numba and the standard library."""

import contextlib
import os
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import torch
from anndata.acc import A
from mudata.acc import A as M
from numpy.testing import assert_allclose, assert_array_equal
from tools import BY_KEY, as_mudata

import scgev
from scgev._linalg import map_in_threads
from scgev._messages import warn


@pytest.mark.parametrize(
    "names",
    [(A.layers["own"], A.var["genes"], A.obs["cells"]), ("layers.own", "var.genes", "obs.cells")],
    ids=["accessors", "their spellings"],
)
def test_accessors_name_layers_and_masks(tool, names, tmp_path):
    adata = tool.data()
    adata.layers["own"], adata.X = adata.X, np.zeros_like(adata.X)
    adata.var["genes"], adata.obs["cells"] = np.arange(adata.n_vars) % 5 > 0, np.arange(adata.n_obs) % 7 > 0
    expected = tool.scores(adata.copy(), layer="own", mask_var="genes", mask_obs="cells")
    assert_array_equal(tool.scores(adata, **dict(zip(("layer", "mask_var", "mask_obs"), names, strict=True))), expected)
    adata.write_h5ad(tmp_path / "fitted.h5ad")


def test_accessors_name_columns_embeddings_and_modalities():
    adata = BY_KEY["gev_sir"].data()
    adata.obsm["latent"] = adata.obs[["time"]].to_numpy()
    adata.obsm["table"] = adata.obs[["batch", "time"]]
    adata.layers["time"] = np.tile(adata.obsm["latent"], adata.n_vars)

    def scores(data, response, **options):
        return scgev.tl.gev_sir(data, response, copy=True, **options).obsm["X_gev_sir"]

    expected = scores(adata, "time", covariates="batch")
    spellings = A.obs["time"], "obs.time", A.obsm["latent"][:, 0], "obsm.latent.0", A.obsm["table"].DF["time"]
    for response in (*spellings, A.layers["time"][:, adata.var_names[0]]):
        assert_allclose(scores(adata, response, covariates=[A.obs["batch"]]), expected, atol=1e-3)
    mdata = as_mudata(adata)
    mdata["GEX"].obs["own"] = adata.obs["time"]
    mdata["GEX"].layers["half"] = mdata["GEX"].X / 2
    expected = scores(mdata, "time", layer={"GEX": "half"})
    assert_array_equal(scores(mdata, M.mod["GEX"].obs["own"], layer=M.mod["GEX"].layers["half"]), expected)
    assert_array_equal(scores(mdata, "mod.GEX.obs.own", layer="mod.GEX.layers.half"), expected)
    assert scgev.metrics.nmi(adata, A.obsm["latent"], A.obs["cell_type"]) == scgev.metrics.nmi(
        adata, "latent", "cell_type"
    )
    with pytest.raises(TypeError, match="not a column"):
        scgev.tl.gev_sir(adata, A.uns["time"])


def test_the_accessor_of_x_overrides_the_counts_layer():
    adata = BY_KEY["lsi"].data()
    expected = BY_KEY["lsi"].scores(adata.copy())
    adata.layers["counts"] = adata.X[::-1]
    assert_array_equal(BY_KEY["lsi"].scores(adata, layer=A.X), expected)


def test_every_plot_under_the_preview_of_scanpy_2():
    adata = BY_KEY["gev_lda"].data()
    for key in ("gev_lda", "scjegnn"):
        BY_KEY[key].run(adata)
    donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(), "donor", "cell_type")
    scgev.tl.dimension_folding(donors, "condition")
    scgev.pp.feature_graph(adata, tss=pd.DataFrame({"gene": adata.var_names[:1], "chrom": "chr1", "tss": 10_000}))
    scgev.tl.links(adata)
    with sc.settings.preset.override(sc.Preset.ScanpyV2Preview):
        table = scgev.metrics.benchmark(adata, "X_scjegnn", label_key="mouse", panel=False)
        inputs = {"benchmark": [table], "folding": [donors], "integration": [adata], "training": [adata]}
        inputs["links"] = [adata, adata.var_names[0]]
        for name in scgev.pl.__all__:
            assert getattr(scgev.pl, name)(*inputs.get(name, [adata, "gev_lda"]), show=False).axes


def test_names_and_tables_that_read_lazy_left_on_disk(tool, expected, tmp_path):
    adata = tool.data()
    adata.obsm["table"] = pd.DataFrame(expected, adata.obs_names).rename(columns=str)
    adata.write_zarr(tmp_path / "cells.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.zarr", load_annotation_index=False)
    tool.assert_same(tool.scores(lazy), expected)
    assert set(scgev.get.loadings(lazy).index) <= set(adata.var_names)
    shuffled = adata[:, ::-1].copy()
    scgev.tl.project(shuffled, lazy)
    assert np.corrcoef(shuffled.obsm[tool.obsm][:, 0], expected[:, 0])[0, 1] > 0.95
    keys = {"label_key": "cell_type", "batch_key": "batch"}
    assert scgev.metrics.batch_asw(lazy, "table", **keys) == scgev.metrics.batch_asw(adata, "table", **keys)


def test_a_view_without_x(tool):
    adata = tool.data()
    adata.layers["own"], adata.X = adata.X, None
    assert_array_equal(tool.scores(adata[:300]), tool.scores(adata[:300].copy(), layer="own"))
    adata.layers["other"] = adata.layers["own"]
    with pytest.raises(ValueError, match="`X` is empty"):
        tool.run(adata[:300])


def test_masked_arrays(tool, expected):
    adata = tool.data()
    adata.X = np.ma.masked_array(adata.X)
    assert_array_equal(tool.scores(adata), expected)
    adata.X[3, -2] = np.ma.masked
    with pytest.raises(ValueError, match="masked array"):
        tool.run(adata)


@pytest.mark.parametrize("module", ["cupy", "cupyx.scipy.sparse"])
def test_a_matrix_on_a_gpu_is_refused(module):
    on_card = type("ndarray", (), {"__module__": module, "shape": (9, 9), "dtype": np.dtype("f4")})()
    with pytest.raises(TypeError, match=r"cupyx? array.*\.get\(\)"):
        scgev._linalg.Matrix(on_card)


@contextlib.contextmanager
def double_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


STATES = {
    "float64": double_by_default,
    "another device": lambda: torch.device("meta"),
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
}


@pytest.mark.parametrize("state", STATES)
def test_the_state_of_torch_does_not_matter(tool, fitted, expected, state):
    projected = scgev.tl.project(tool.data(), fitted, copy=True).obsm[tool.obsm]
    with STATES[state]():
        assert_array_equal(tool.scores(tool.data()), expected)
        assert_array_equal(scgev.tl.project(tool.data(), fitted, copy=True).obsm[tool.obsm], projected)


@pytest.mark.parametrize("name", scgev.estimators.__all__)
def test_estimators_take_a_generator_and_ignore_the_state_of_torch(name):
    X = np.random.default_rng(0).normal(size=(80, 3, 4))
    y = (X[:, 0, 0] > 0).astype(float)
    X = X if name == "DimensionFolding" else X.reshape(80, -1)
    expected = getattr(scgev.estimators, name)(random_state=5).fit(X, y).transform(X)
    with double_by_default(), torch.device("meta"):
        model = getattr(scgev.estimators, name)(random_state=np.random.default_rng(5)).fit(X, y)
        assert_array_equal(model.transform(X), expected)
    assert model.n_features_in_ == X.shape[1]


def test_no_folder_for_compiled_code_and_no_logging_level():
    script = """
import logging, anndata, numpy as np, scgev
adata = anndata.AnnData(np.random.default_rng(0).normal(size=(60, 5)))
adata.obs["time"] = adata.X[:, 0] + np.random.default_rng(1).normal(size=60)
scgev.tl.gev_sir(adata, refine=False)
logger = logging.getLogger("scgev")
print(adata.obsm["X_gev_sir"].shape[0], logger.level, logger.handlers, logger.propagate, logging.root.level)
"""
    # With this one locator and no folder named, numba finds nowhere to write, as on a read-only system.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "60 0 [] True 30\n"


def test_warnings_point_at_the_callers_line(monkeypatch):
    rng = np.random.default_rng(0)
    adata = ad.AnnData(rng.normal(size=(60, 5)))
    adata.obs["y"] = rng.normal(size=60)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.warns(UserWarning, match="Nothing was found|thread") as caught:  # noqa: PT031
        scgev.tl.gev_sir(adata, "y")
        scgev.estimators.GEVSIR().fit_transform(adata.X, adata.obs["y"])
        list(map_in_threads(warn, ["from a thread", "from another thread"]))
    assert [own.filename for own in caught] == [__file__] * 4
