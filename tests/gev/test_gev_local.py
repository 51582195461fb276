import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

import scgev
from scgev.datasets import simulate_branches
from scgev.estimators import GEVLocal


@pytest.fixture
def adata():
    return simulate_branches(900, 120, n_arms=3)


def error(adata, key="gev_local"):
    return ((adata.obs[f"{key}_pred"] - adata.obs["time"]) ** 2).mean() / adata.obs["time"].var()


def arms_of_patches(adata):
    return pd.crosstab(adata.obs["gev_local_patch"], adata.obs["arm"]).idxmax(axis=1)


def test_each_arm_gets_a_patch_with_its_own_genes(adata):
    scgev.tl.gev_local(adata, "time", n_subsamples=4)
    arms, summary = arms_of_patches(adata), scgev.get.summary(adata)
    assert sorted(arms) == ["arm0", "arm1", "arm2"]
    assert summary["supported"]
    # Five genes of reliability 0.64 leave 1 / (1 + 5 * 0.64 / 0.36) of the variance.
    assert 1 - summary["held_out_r2"] == pytest.approx(0.101, abs=0.02)
    assert error(adata) == pytest.approx(1 - summary["held_out_r2"], abs=1e-3)
    assert np.corrcoef(adata.obsm["X_gev_local"][:, 0], adata.obs["time"])[0, 1] > 0.93
    loadings = scgev.get.loadings(adata).query("importance > 0.05").reset_index()
    called = scgev.get.associations(adata).query("padj < 1e-4")
    for table in (loadings, called):
        assert len(table) == 15
        assert adata.var["clock_of"][table["feature"]].tolist() == arms[table["patch"]].tolist()
    assert_allclose(called["effect"], 0.8, atol=0.12)
    assert loadings["frequency"].min() > 0.7


def test_one_patch_is_chosen_where_one_direction_holds():
    adata = simulate_branches(600, 60, n_arms=1)
    scgev.tl.gev_local(adata, "time")
    scgev.tl.gev_sir(adata, "time")
    assert scgev.get.summary(adata, "gev_local")["n_patches"] == 1
    assert error(adata) <= error(adata, "gev_sir") * (1 + 1e-6)


@pytest.mark.parametrize("patches", [{}, {"n_patches": 5}, {"patch_key": "arm"}, {"use_rep": "obsm.markers"}])
def test_new_cells_are_mapped_from_their_genes(adata, patches):
    adata.obsm["markers"] = adata.X[:, :60].reshape(-1, 3, 20)[:, :, :15].mean(axis=2)
    reference, query = adata[:700].copy(), adata[700:].copy()
    scgev.tl.gev_local(reference, "time", **patches)
    again = scgev.tl.project(reference, reference.uns["gev_local"], copy=True)
    assert_allclose(again.obsm["X_gev_local"], reference.obsm["X_gev_local"], atol=1e-4)
    del query.obs["arm"]
    query.obsm["markers"] = query.obsm["markers"][:, [1, 2, 0]]
    scgev.tl.project(query, reference)
    assert error(query) < 0.16
    assert query.obs["gev_local_patch"].dtype == reference.obs["gev_local_patch"].dtype


def test_patches_that_the_genes_cannot_tell_are_asked_of_the_query(adata):
    adata.obs["side"] = np.arange(900) % 2
    scgev.tl.gev_local(adata, "time", patch_key="side")
    del adata.obs["side"]
    with pytest.raises(ValueError, match="query needs 'side'"):
        scgev.tl.project(adata, adata)


def test_the_embedding_is_continuous_across_a_border(adata):
    model = GEVLocal().fit(adata.X, adata.obs["time"])
    ends = adata.X[[np.flatnonzero(model.labels_ == patch)[0] for patch in (0, 1)]]
    path = model.transform(np.linspace(*ends, 400))[:, 0]
    assert np.abs(np.diff(path)).max() < 0.05 * np.ptp(path)


def test_labels_covariates_and_samples(adata):
    adata.obs = adata.obs.assign(late=adata.obs["time"] > 0, donor=np.arange(900) % 8)
    adata.X[:, 100] += 3 * adata.obs["donor"]
    scgev.tl.gev_local(adata, "late", covariates="donor", varies_by="cell")
    summary = scgev.get.summary(adata)
    assert summary[["supported", "unit", "n_patches"]].tolist() == [True, "donor", 3]
    assert summary["held_out_accuracy"] > 0.88
    assert adata.obs["gev_local_confidence"].mean() == pytest.approx(summary["held_out_accuracy"], abs=0.04)
    assert scgev.get.associations(adata).query("padj < 0.01").groupby("patch").size().min() >= 5


def test_noise_is_not_supported(adata):
    adata.obs["time"] = np.random.default_rng(0).normal(size=900)
    with pytest.warns(UserWarning, match="Nothing was found"):
        scgev.tl.gev_local(adata, "time")
    assert np.isfinite(adata.obsm["X_gev_local"]).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_patches": 0}, "at least 1"),
        ({"n_patches": 60}, "at most 50"),
        ({"patch_key": "arm", "n_patches": 2}, "leave out"),
        ({"use_rep": "X_pac"}, "X_pac"),
        ({"patch_key": "time"}, "identifier"),
    ],
)
def test_bad_keywords(adata, keywords, message):
    with pytest.raises((KeyError, ValueError), match=message):
        scgev.tl.gev_local(adata, "time", **keywords)
    assert not adata.uns


def test_plots_show_the_patches(adata):
    scgev.tl.gev_local(adata, "time")
    assert [text.get_text() for text in scgev.pl.scores(adata, components=1, show=False).axes[0].get_yticklabels()] == [
        *"012"
    ]
    figure = scgev.pl.trends(adata, kind="curves", n_features=5, show=False)
    for ax, arm in zip(figure.axes, arms_of_patches(adata), strict=True):
        assert set(adata.var["clock_of"][[text.get_text() for text in ax.get_legend().texts]]) == {arm}
        assert_allclose([np.polyfit(*line.get_data(), 1)[0] for line in ax.lines], 0.8, atol=0.15)
    arms, clocks = list(arms_of_patches(adata)), adata.var["clock_of"].dropna()
    (ax,) = scgev.pl.trends(adata, features=clocks.index[0], kind="curves", show=False).axes
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines]
    assert_allclose(slopes, [0.8 * (arm == clocks.iloc[0]) for arm in arms], atol=0.2)

    ax = scgev.pl.loadings(adata, n_features=15, show=False).axes[0]
    leading = np.abs(ax.images[0].get_array()).argmax(axis=1)
    assert [clocks[label.get_text()] for label in ax.get_yticklabels()] == [arms[patch] for patch in leading]

    squares = [
        np.corrcoef(adata.obsm["X_gev_local"][rows, 0], adata.obs["time"].iloc[rows])[0, 1] ** 2
        for rows in adata.obs.groupby("gev_local_patch").indices.values()
    ]
    bars = scgev.pl.spectrum(adata, show=False).axes[0].containers
    assert_allclose([own[0].get_height() for own in bars], squares, atol=0.02)
    legend = scgev.pl.cv_curve(adata.uns["gev_local"], show=False).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["patch 0", "patch 1", "patch 2", "chosen"]


@pytest.mark.filterwarnings("ignore:Nothing was found")
@parametrize_with_checks([GEVLocal(refine=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_large_patches_are_fitted_on_a_sample(monkeypatch):
    monkeypatch.setattr("scgev._methods.local.search._MAX_CELLS", 400)
    adata = scgev.datasets.simulate_branches(2000, 100, n_arms=2)
    scgev.tl.gev_local(adata, "time")
    leading = scgev.get.loadings(adata).query("importance > 0.1")
    assert sorted(leading.index) == sorted(adata.var["clock_of"].dropna().index)
