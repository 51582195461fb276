import anndata as ad
import mudata
import numpy as np
import pytest
import scanpy as sc

import scgev
from scgev._linalg import Matrix
from scgev._methods.cca.fit import CCAOptions, fit_cca
from scgev._validate.design import Design


@pytest.fixture
def mdata():
    return scgev.datasets.simulate_cca(400, 30, correlations=(0.9, 0.7))


def selected(mdata, modality):
    return np.flatnonzero(mdata[modality].varm["gev_cca"].any(axis=1))


def test_slots_agree_with_each_other(mdata):
    scgev.tl.gev_cca(mdata, n_comps=2, n_subsamples=2, mask_var={"x": np.arange(30) < 20})
    for adata in mdata.mod.values():
        expected = (adata.X - adata.X.mean(axis=0)) @ adata.varm["gev_cca"]
        np.testing.assert_allclose(adata.obsm["X_gev_cca"], expected, atol=1e-4)
    x, y = (adata.obsm["X_gev_cca"] for adata in mdata.mod.values())
    np.testing.assert_allclose(mdata.obsm["X_gev_cca"], (x + y) / 2, atol=1e-6)
    summary, table = scgev.get.summary(mdata), scgev.get.loadings(mdata)
    assert summary["training_correlation_2"] == pytest.approx(np.corrcoef(x[:, 1], y[:, 1])[0, 1], abs=1e-4)
    assert summary["n_selected"] == (table["importance"] > 0).sum()
    assert table["modality"].value_counts().to_dict() == {"x": 20, "y": 30}
    assert table.loc["peak29", "correlation_1"] == pytest.approx(
        np.corrcoef(mdata["y"].X[:, 29], y[:, 0])[0, 1], abs=1e-4
    )
    assert table["frequency"].iloc[0] == 1


def test_every_storage_gives_the_same_fit(mdata, store, small_blocks, monkeypatch):
    monkeypatch.setattr("scgev._methods.cca.fit._SPARE_CANDIDATES", 12)
    values = [np.maximum(adata.X[:150], 0) for adata in mdata.mod.values()]
    fits = []
    for convert in (np.asarray, store):
        matrices = [Matrix(convert(own)) for own in values]
        options = CCAOptions(1, (8, 8))
        fits.append(
            fit_cca(
                matrices,
                Design(np.arange(150), np.zeros(150), None),
                np.empty((150, 0)),
                options,
                np.random.default_rng(0),
            )
        )
    np.testing.assert_allclose(*(fit.weights for fit in fits), atol=1e-3)


def test_budget_is_kept_and_filled(mdata):
    scgev.tl.gev_cca(mdata, ("y", "x"), max_features={"x": 6, "y": 8})
    assert (len(selected(mdata, "x")), len(selected(mdata, "y"))) == (6, 8)
    assert scgev.get.summary(mdata)["budget_binds"]


def test_features_tied_only_through_batch_are_not_selected(mdata):
    mdata.obs["batch"] = np.tile(["a", "b"], 200)
    mdata["x"].X[:, 20] += np.tile([0, 8], 200)
    mdata["y"].X[:, 5] += np.tile([0, 8], 200)
    assert 20 in selected(scgev.tl.gev_cca(mdata, n_comps=2, max_features=12, copy=True), "x")
    scgev.tl.gev_cca(mdata, n_comps=2, max_features=12, covariates="batch")
    assert 20 not in selected(mdata, "x")
    assert 5 not in selected(mdata, "y")


def test_evidence_is_counted_in_donors(mdata):
    rng, donors = np.random.default_rng(1), np.repeat(np.arange(8), 50)
    mdata.obs["donor"] = donors
    scgev.tl.gev_cca(mdata, sample_key="donor")
    assert scgev.get.summary(mdata)[["n_samples", "n_comps", "supported"]].tolist() == [8, 2, True]
    for adata in mdata.mod.values():
        adata.X = rng.normal(size=(400, 30)) + rng.normal(size=(8, 30))[donors]
    assert scgev.get.summary(scgev.tl.gev_cca(mdata, sample_key=False, copy=True))["supported"]
    with pytest.warns(UserWarning, match="across the 8 samples"):
        scgev.tl.gev_cca(mdata)
    assert not scgev.get.summary(mdata)["supported"]


def test_penalty_that_removes_everything_says_so(mdata):
    with pytest.warns(UserWarning, match="Nothing was found"):
        scgev.tl.gev_cca(mdata, penalty=2)
    assert not mdata.obsm["X_gev_cca"].any()
    assert scgev.get.summary(mdata).notna().all()


def test_modalities_are_aligned_by_name_and_every_cell_is_scored(mdata):
    shuffled = mudata.MuData({"x": mdata["x"][:350].copy(), "y": mdata["y"][:49:-1].copy()})
    scgev.tl.gev_cca(shuffled, n_comps=2)
    scgev.tl.gev_cca(mdata, n_comps=2, mask_obs=(np.arange(400) >= 50) & (np.arange(400) < 350))
    np.testing.assert_allclose(shuffled["y"].obsm["X_gev_cca"], mdata["y"].obsm["X_gev_cca"][:49:-1], atol=1e-3)
    np.testing.assert_allclose(shuffled.obsm["X_gev_cca"][:50], mdata["x"].obsm["X_gev_cca"][:50], atol=1e-3)


def test_one_anndata_is_split_by_feature_type(mdata):
    joint = ad.concat(dict(mdata.mod), axis=1, label="feature_types")
    scgev.tl.gev_cca(joint)
    scgev.tl.gev_cca(mdata)
    np.testing.assert_allclose(joint.obsm["gev_cca_second"], mdata["y"].obsm["X_gev_cca"], atol=1e-4)
    np.testing.assert_allclose(joint.varm["gev_cca"][:30], mdata["x"].varm["gev_cca"], atol=1e-4)


def test_saved_fit_projects_both_modalities_or_one(mdata, tmp_path):
    query, alone = mdata[:40].copy(), mdata["y"][:40, ::-1].copy()
    scgev.tl.gev_cca(mdata, key_added="pairs")
    mdata.write(tmp_path / "fit.h5mu")
    reference = mudata.read_h5mu(tmp_path / "fit.h5mu")
    scgev.tl.project(query, reference, "pairs")
    scgev.tl.project(alone, reference.uns["pairs"])
    np.testing.assert_allclose(query.obsm["pairs"], mdata.obsm["pairs"][:40], atol=1e-5)
    np.testing.assert_allclose(query["x"].obsm["pairs"], mdata["x"].obsm["pairs"][:40], atol=1e-5)
    np.testing.assert_allclose(alone.obsm["pairs"], mdata["y"].obsm["pairs"][:40], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"modalities": ["x"]}, "two modalities"),
        ({"modalities": ["x", "z"]}, "'z' is not in"),
        ({"n_comps": 31}, "at most 30"),
        ({"n_comps": 3, "max_features": 2}, "max_features must be"),
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": 0, "max_features": 10}, "uses every feature"),
        ({"loss": "l1"}, "loss must be"),
        ({"covariates": "batch"}, "'batch' is not in"),
        ({"sample_key": "study"}, "one sample"),
        ({"mask_obs": np.arange(400) < 3}, "3 cells"),
    ],
)
def test_bad_input_leaves_the_object_unchanged(mdata, arguments, message):
    mdata.obs["study"] = "only"
    with pytest.raises((KeyError, ValueError), match=message):
        scgev.tl.gev_cca(mdata, **arguments)
    assert not mdata.uns
    assert not mdata["x"].obsm


def test_real_multiome(shared_data):
    mdata = mudata.read_h5mu(shared_data / "bmmc_multiome_small.h5mu")
    with pytest.warns(UserWarning, match="raw counts"):
        scgev.tl.gev_cca(mdata, n_comps=1)
    for adata in mdata.mod.values():
        sc.pp.log1p(adata)
    scgev.tl.gev_cca(mdata, n_comps=2, covariates="batch")
    assert scgev.get.summary(mdata)["held_out_correlation_1"] > 0.35
