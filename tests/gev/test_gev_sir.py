import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import linalg

import scgev
from scgev.datasets import simulate_sir
from scgev.metrics import frobenius_distance


def distance(adata):
    return frobenius_distance(adata.varm["gev_sir"], adata.varm["truth"])


def selected(adata):
    return set(np.flatnonzero(adata.varm["gev_sir"].any(axis=1)))


def noise(n_obs, n_vars, seed=0):
    rng = np.random.default_rng(seed)
    return ad.AnnData(rng.normal(size=(n_obs, n_vars)).astype(np.float32)), rng


def test_slots_hold_what_they_promise():
    adata = simulate_sir(300, model=3)
    adata.X = adata.X * np.arange(1, 51, dtype=np.float32) + 3
    scgev.tl.gev_sir(adata, "y")
    scores, fit = adata.obsm["X_gev_sir"], adata.uns["gev_sir"]
    np.testing.assert_allclose(scores, (adata.X - adata.X.mean(axis=0)) @ adata.varm["gev_sir"], atol=1e-4)
    np.testing.assert_allclose(np.cov(scores.T, bias=True), np.eye(2), atol=1e-4)
    np.testing.assert_allclose(fit["features"]["correlations"], np.corrcoef(adata.X.T, scores.T)[:50, 50:], atol=1e-4)
    assert np.corrcoef(scores[:, 0], adata.obs["y"])[0, 1] > 0
    assert fit["eigenvalues"][0] > fit["eigenvalues"][1]


def test_zero_penalty_is_classical_sir():
    adata = simulate_sir(400, 12)
    scgev.tl.gev_sir(adata, "y", n_comps=2, penalty=0, flavor="original")
    X = adata.X - adata.X.mean(axis=0, dtype=float)
    means = pd.DataFrame(X).groupby(pd.qcut(adata.obs["y"].to_numpy(), 10, labels=False)).mean().to_numpy()
    values, vectors = linalg.eigh(means.T @ means / 10, X.T @ X / 400)
    np.testing.assert_allclose(adata.uns["gev_sir"]["eigenvalues"][:9], values[:-10:-1], atol=1e-4)
    np.testing.assert_allclose(np.abs(adata.varm["gev_sir"]), np.abs(vectors[:, :-3:-1]), atol=1e-3)


@pytest.mark.parametrize("design", [{"model": 1}, {"model": 3}, {"disjoint": True}])
def test_refinement_finds_the_direction_that_slice_means_miss(design):
    adata = simulate_sir(500, 200, **design)
    scgev.tl.gev_sir(adata, "y")
    refined = distance(adata)
    assert refined < 0.3
    assert scgev.get.summary(adata)[["solution", "n_comps", "supported"]].tolist() == ["forward", 2, True]
    scgev.tl.gev_sir(adata, "y", n_comps=2, flavor="original")
    assert distance(adata) > 2 * refined


def test_symmetric_response_is_found():
    adata, rng = noise(400, 100)
    adata.obs["y"] = (adata.X[:, 3] + adata.X[:, 8]) ** 2 + rng.normal(size=400) / 2
    scgev.tl.gev_sir(adata, "y")
    assert selected(adata) == {3, 8}
    assert scgev.get.summary(adata)["held_out_r2"] > 0.85


def test_robust_resists_outlying_cells():
    adata = simulate_sir(500, 200, outliers=0.05)
    scgev.tl.gev_sir(adata, "y", n_comps=2)
    assert scgev.get.summary(adata)["held_out_r2"] < 0.2
    assert distance(adata) > 1
    scgev.tl.gev_sir(adata, "y", n_comps=2, robust=True)
    assert distance(adata) < 0.3


@pytest.mark.parametrize("flavor", ["default", "original"])
def test_huber_loss_finds_the_leading_direction(flavor):
    adata = simulate_sir(300, 30, errors="t5")
    scgev.tl.gev_sir(adata, "y", n_comps=1, loss="huber", flavor=flavor, n_folds=2)
    assert abs(np.corrcoef(adata.obsm["X_gev_sir"][:, 0], adata.X @ adata.varm["truth"][:, 0])[0, 1]) > 0.9


def test_held_out_figure_agrees_with_new_cells_and_n_comps_costs_no_prediction():
    adata = simulate_sir(3000)
    train, test = adata[:500].copy(), adata[500:].copy()
    for options in {"refine": False}, {}:
        scgev.tl.gev_sir(train, "y", **options)
        scgev.tl.project(test, train)
        r2 = 1 - np.mean((test.obs["gev_sir_pred"] - test.obs["y"]) ** 2) / test.obs["y"].var()
        assert scgev.get.summary(train)["held_out_r2"] == pytest.approx(r2, abs=0.08)
    scgev.tl.gev_sir(train, "y", n_comps=1, key_added="one")
    assert train.obsm["one"].shape == (500, 1)
    np.testing.assert_allclose(train.obs["one_pred"], train.obs["gev_sir_pred"])


def test_gene_tied_to_the_response_only_through_batch_is_not_selected():
    adata, rng = noise(600, 40)
    batch = rng.integers(3, size=600)
    adata.X[:, 1] += 2 * batch
    adata.obs = adata.obs.assign(batch=pd.Categorical(batch), y=adata.X[:, 0] + 2 * batch + rng.normal(size=600))
    scgev.tl.gev_sir(adata, "y")
    assert 1 in selected(adata)
    scgev.tl.gev_sir(adata, "y", covariates="batch")
    assert 0 in selected(adata)
    assert 1 not in selected(adata)
    adata.obs["day"] = batch
    with pytest.raises(ValueError, match="covariates determine the response"):
        scgev.tl.gev_sir(adata, "day", covariates=["batch"])


def test_panel_has_the_size_asked_for_and_frequencies_mark_true_genes():
    adata, rng = noise(400, 200)
    adata.obs["y"] = adata.X[:, :12] @ np.linspace(2, 1, 12) + rng.normal(size=400)
    scgev.tl.gev_sir(adata, "y", max_features=5)
    assert len(selected(adata)) == 5
    assert selected(adata) < set(range(12))
    assert scgev.get.summary(adata)["budget_binds"]
    scgev.tl.gev_sir(adata, "y", n_subsamples=10)
    frequency = adata.uns["gev_sir"]["features"]["frequency"]
    assert frequency[:12].min() > 0.7 > frequency[12:].max()
    assert "frequency" in scgev.get.loadings(adata)


@pytest.mark.parametrize("refine", [False, True])
def test_order_of_cells_and_order_and_scale_of_genes_do_not_matter(refine):
    adata, rng = simulate_sir(200, 150), np.random.default_rng(0)
    other = adata[rng.permutation(200), rng.permutation(150)].copy()
    other.X = other.X * rng.uniform(0.01, 100, 150).astype(np.float32)
    for own in adata, other:
        scgev.tl.gev_sir(own, "y", refine=refine)
    np.testing.assert_allclose(other[adata.obs_names].obsm["X_gev_sir"], adata.obsm["X_gev_sir"], atol=2e-3)


def test_ordered_response_is_predicted_as_its_levels():
    adata = simulate_sir(300, model=2)
    adata.obs["stage"] = pd.qcut(adata.obs["y"], 3, labels=["young", "mid", "adult"])
    scgev.tl.gev_sir(adata, "stage")
    assert adata.obs["gev_sir_pred"].dtype == adata.obs["stage"].dtype
    assert (adata.obs["gev_sir_pred"] == adata.obs["stage"]).mean() > 0.65
    assert (
        np.diff(pd.Series(adata.obsm["X_gev_sir"][:, 0]).groupby(adata.obs["stage"].cat.codes.values).mean()).min() > 0
    )


def test_too_large_a_penalty_says_that_nothing_was_found():
    adata = simulate_sir()
    with pytest.warns(UserWarning, match="Nothing was found. The penalty removes"):
        scgev.tl.gev_sir(adata, "y", penalty=10, n_comps=2, n_subsamples=2)
    np.testing.assert_array_equal(adata.obsm["X_gev_sir"], np.zeros((200, 2)))
    np.testing.assert_allclose(adata.obs["gev_sir_pred"], adata.obs["y"].mean())
    assert not scgev.get.summary(adata)["supported"]


@pytest.mark.filterwarnings("ignore:Nothing was found", "ignore:The directions are not supported")
def test_noise_is_rarely_supported():
    verdicts = []
    for seed in range(30):
        adata, rng = noise(80, 60, seed)
        adata.obs["y"] = rng.normal(size=80)
        scgev.tl.gev_sir(adata, "y")
        verdicts.append(scgev.get.summary(adata)["supported"])
    assert sum(verdicts) <= 2


def test_evidence_is_counted_in_donors():
    adata, rng = noise(600, 40)
    donor = np.arange(600) % 12
    adata.X += rng.normal(size=(12, 40)).astype(np.float32)[donor]
    adata.obs = adata.obs.assign(donor=pd.Categorical(donor), age=rng.normal(size=12)[donor])
    scgev.tl.gev_sir(adata, "age", sample_key=False)
    assert scgev.get.summary(adata)["supported"]
    with pytest.warns(UserWarning, match="not supported across the 12 samples"):
        scgev.tl.gev_sir(adata, "age")
    assert scgev.get.summary(adata)[["n_samples", "supported"]].tolist() == [12, False]
    assert adata.obsm["X_gev_sir"].any()
    adata.X[:, 0] += 5 * adata.obs["age"].to_numpy(np.float32)
    scgev.tl.gev_sir(adata, "age")
    assert scgev.get.summary(adata)["supported"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_comps": 60}, "at most 9"),
        ({"n_comps": 0}, "whole number"),
        ({"n_comps": 3, "max_features": 2}, "at most 2"),
        ({"max_features": 2.5}, "whole number"),
        ({"penalty": -1}, "at least 0"),
        ({"penalty": 0}, "more training cells"),
        ({"loss": "absolute"}, "must be one of"),
        ({"n_folds": 1}, "at least 2"),
    ],
)
def test_bad_keywords_are_refused(options, message):
    adata = simulate_sir(40)
    with pytest.raises(ValueError, match=message):
        scgev.tl.gev_sir(adata, "y", **options)
    assert not adata.uns


def test_age_is_not_supported_across_the_donors_of_enge(shared_data):
    adata = ad.read_h5ad(shared_data / "enge_acinar_age.h5ad")
    with pytest.warns(UserWarning, match="raw counts"):
        scgev.tl.gev_sir(adata, "age", sample_key=False, max_features=5)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    with pytest.warns(UserWarning, match="not supported across the 8 samples"):
        scgev.tl.gev_sir(adata, "age")
    assert not scgev.get.summary(adata)["supported"]


def test_cd34_is_predicted_in_paul15(shared_data):
    adata = ad.read_h5ad(shared_data / "paul15_myeloid.h5ad")
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    scgev.tl.gev_sir(adata, "facs_CD34")
    assert scgev.get.summary(adata)["held_out_r2"] > 0.43
    assert scgev.get.summary(adata)["held_out"] == "batch"
    assert "Car1" in scgev.get.loadings(adata, component=1).index[:10]


def test_correlated_features_that_share_a_signal_are_all_kept():
    adata = scgev.datasets.simulate_sir(500, 1000, model=2, categorical=True, rng=1000)
    scgev.tl.gev_sir(adata, "y", n_comps=2)
    assert adata.varm["gev_sir"][adata.varm["truth"].any(axis=1)].all()
