"""What `get.imputed` promises."""

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import scgev
from scgev._embed import decoder, imputation, sample

N_CELLS = 600
TYPES, BATCHES = np.arange(N_CELLS) % 3, np.arange(N_CELLS) * 2 // N_CELLS


def modality(n_features, depth, seed):
    """Return counts and their true shares. The first half of the features differ by type, and all by batch."""
    rng = np.random.default_rng(seed)
    by_type = rng.normal(size=(3, n_features)) * (np.arange(n_features) < n_features / 2)
    shares = special.softmax(by_type[TYPES] + 0.3 * rng.normal(size=(2, n_features))[BATCHES], axis=1)
    adata = ad.AnnData(
        sparse.csr_matrix(rng.multinomial(depth, shares), dtype=np.float32), obsm={"truth": 1e4 * shares}
    )
    adata.var_names = [f"f{seed}_{number}" for number in range(n_features)]
    return adata


def error(values, truth):
    return np.abs(np.asarray(values) - truth).sum() / truth.sum()


@pytest.fixture(scope="module")
def fitted():
    """RNA for all cells, and proteins for all but every fifth."""
    mdata = md.MuData({"rna": modality(120, 150, 0), "prot": modality(20, 200, 1)[np.arange(N_CELLS) % 5 > 0].copy()})
    mdata.obs["batch"] = pd.Categorical(np.array(["a", "b"])[BATCHES])
    scgev.tl.scjegnn(mdata, batch_key="batch", n_steps=5)
    return mdata


@pytest.fixture(scope="module")
def genes(fitted):
    return scgev.get.imputed(fitted)


def test_the_regression_agrees_with_statsmodels(monkeypatch):
    monkeypatch.setattr(decoder, "_N_STEPS", 40)
    rng = np.random.default_rng(0)
    design, depth = np.c_[np.ones(400), rng.normal(size=(400, 3))], rng.uniform(50, 200, 400)
    counts = rng.poisson(depth * np.exp(design @ [-3, 0.5, -0.4, 0]))
    family = sm.families.NegativeBinomial(alpha=1 / decoder._SIZE)
    arrays = (torch.tensor(own).float() for own in (design, np.zeros(4), counts[:, None], depth))
    assert_allclose(
        decoder._regress(*arrays)[:, 0], sm.GLM(counts, design, family, exposure=depth).fit().params, atol=1e-3
    )


def test_the_prior_strength_finds_the_true_dispersion():
    rng = np.random.default_rng(0)
    counts = rng.poisson(3 * rng.gamma([1, 9], [1, 1 / 9], (4000, 2)))
    ones = np.ones(4000, np.float32)
    fit = decoder.Decoder.fit(ones[:, None], 0 * ones[:1], sparse.csc_array(counts), 100 * ones, 2)
    assert_allclose(fit.strengths, [1, 9], rtol=0.2)


def test_values_are_near_the_truth_and_the_gain_marks_the_features_with_signal(fitted, genes):
    truth = fitted["rna"].obsm["truth"]
    assert error(genes.X, truth) < 0.15 * error(fitted["rna"].X.toarray() * 1e4 / 150, truth)
    assert_allclose(genes.X.sum(axis=1), 1e4, rtol=1e-4)
    assert_array_equal(genes.obs_names, fitted.obs_names)
    assert np.corrcoef(genes.var["gain"], truth.var(axis=0) / truth.mean(axis=0))[0, 1] > 0.85


def test_nothing_is_invented_in_noise():
    adata = ad.AnnData(np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 300))
    scgev.tl.scjegnn(adata, n_steps=2)
    result = scgev.get.imputed(adata)
    assert (result.X.std(axis=0) / result.X.mean(axis=0)).mean() < 0.03  # the counts have 1
    assert abs(result.var["gain"].mean()) < 0.01


def test_a_modality_that_cells_never_had(fitted):
    result = scgev.get.imputed(fitted, modality="prot")
    lacking = ~result.obs["measured"].to_numpy()
    assert_array_equal(lacking, np.arange(N_CELLS) % 5 == 0)
    assert error(result.X[lacking], modality(20, 200, 1).obsm["truth"][lacking]) < 0.08
    assert result.var["gain_unmeasured"][:10].mean() > 0.3


def test_a_query_needs_only_the_saved_fit(fitted, tmp_path):
    fitted.write(tmp_path / "reference.h5mu")
    fit, query = md.read_h5mu(tmp_path / "reference.h5mu").uns["scjegnn"], fitted["rna"][BATCHES == 1].copy()
    with pytest.raises(KeyError, match=r"tl\.project"):
        scgev.get.imputed(query, fit)
    scgev.tl.project(query, fit)
    proteins = scgev.get.imputed(query, fit, modality="prot", batch="b")
    assert error(proteins.X, modality(20, 200, 1).obsm["truth"][BATCHES == 1]) < 0.1
    with pytest.warns(UserWarning, match="lacks"):
        absent = scgev.get.imputed(query[:, 10:], fit, features=list(query.var_names[:10]), batch="b")
    assert error(absent.X, query.obsm["truth"][:, :10]) < 0.15
    with pytest.warns(UserWarning, match="lacks"):
        assert error(scgev.get.imputed(query[:, 10:], fit).X, query.obsm["truth"]) < 0.2


def test_every_cell_as_if_from_one_batch(fitted):
    expected = fitted["rna"].obsm["truth"][TYPES]
    assert error(fitted["rna"].obsm["truth"][BATCHES == 1], expected[BATCHES == 1]) > 0.25
    assert error(scgev.get.imputed(fitted, batch={"batch": "a"}).X[BATCHES == 1], expected[BATCHES == 1]) < 0.1


def test_features_are_the_same_alone(fitted, genes, monkeypatch):
    names = ["f0_7", "f0_3"]
    assert_allclose(scgev.get.imputed(fitted, features=names).X, genes[:, names].X, rtol=1e-3)
    monkeypatch.setattr(imputation, "_ALWAYS_MODELLED", 30)
    wide = scgev.get.imputed(fitted)
    assert error(wide.X, genes.X) < 0.03
    assert_allclose(scgev.get.imputed(fitted, features=names).X, wide[:, names].X, rtol=1e-2)


@pytest.mark.parametrize("storage", ["dask", "backed"])
def test_lazy_input_gives_the_same_lazily(fitted, genes, storage, tmp_path, monkeypatch):
    monkeypatch.setattr("scgev._slots.imputation._VALUES_IN_A_BLOCK", 20_000)
    lazy = fitted.copy()
    if storage == "dask":
        lazy["rna"].X = da.from_array(lazy["rna"].X.toarray(), (250, -1))
    else:
        lazy.write(tmp_path / "cells.h5mu")
        lazy = md.read_h5mu(tmp_path / "cells.h5mu", backed=True)
    values = scgev.get.imputed(lazy).X
    assert values.numblocks == (4, 1)
    assert_allclose(values.compute(), genes.X, rtol=1e-3)


def test_the_stored_counts_do_not_grow_with_the_cells(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_CELLS", 100)
    adata = scgev.tl.scjegnn(modality(120, 150, 0), n_steps=2, copy=True)
    assert len(adata.uns["scjegnn"]["samples"]["0"]["points"]) == 100
    assert error(scgev.get.imputed(adata).X, adata.obsm["truth"]) < 0.2


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"features": ["f0_1x"]}, "f0_1"),
        ({"features": []}, "at least one"),
        ({"modality": "atac"}, "the fit's modalities"),
        ({"batch": "c"}, "the fit's batches"),
        ({"batch": {"site": "a"}}, "batch_key"),
        ({"reference": "scjegnn"}, "key="),
    ],
)
def test_bad_requests(fitted, options, match):
    with pytest.raises((KeyError, TypeError, ValueError), match=match):
        scgev.get.imputed(fitted, **options)


def test_logged_values_and_results_too_large_are_refused(fitted, monkeypatch):
    logged = fitted["rna"].copy()
    logged.X = logged.X.log1p()
    scgev.tl.scjegnn(logged, n_steps=2)
    with pytest.raises(ValueError, match="needs counts"):
        scgev.get.imputed(logged)
    monkeypatch.setattr("scgev._linalg.runtime.memory.fits", lambda n_bytes: False)
    with pytest.raises(MemoryError, match="fewer `features`"):
        scgev.get.imputed(fitted)
