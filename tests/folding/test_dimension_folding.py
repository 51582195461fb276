import warnings

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import scgev


def pooled(*args, **keywords):
    return scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(*args, **keywords), "donor", "cell_type")


def evidence(donors, response="condition", **keywords):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Nothing was found")
        scgev.tl.dimension_folding(donors, response, **keywords)
    return scgev.get.summary(donors)


@pytest.fixture(scope="module")
def cohort():
    return scgev.datasets.simulate_cohort(60, 5, 150, cells_per_donor=200)


@pytest.fixture
def donors(cohort):
    return scgev.pp.pseudobulk(cohort, "donor", "cell_type")


def test_names_the_planted_types_and_genes(cohort, donors):
    assert evidence(donors)["supported"]
    groups, genes = scgev.get.loadings(donors, of="groups"), scgev.get.loadings(donors)
    assert set(groups.index[:2]) == {"type2", "type3"}
    assert (groups["lower_1"].iloc[:2] > groups["upper_1"].iloc[2:].max()).all()
    np.testing.assert_array_equal(np.sign(genes["weight_1"].iloc[:10]), cohort.var["programme"][genes.index[:10]])


def test_an_equal_effect_gets_equal_weights_whatever_the_abundance():
    donors = pooled(60, effects=[0.4] * 6, rng=3)
    evidence(donors, n_comps=(1, 1))
    groups = scgev.get.loadings(donors, of="groups")
    assert groups["n_samples"].min() < 0.6 * groups["n_samples"].max()
    np.testing.assert_allclose(groups["weight_1"], 6**-0.5, rtol=0.2)


@pytest.mark.parametrize("method", ["sir", "save", "dr", "opg"])
def test_missing_slots_alone_do_not_predict(method):
    donors, aucs = pooled(120, 3, 4, cells_per_donor=60), []
    case = (donors.obs["condition"] == "case").to_numpy()
    for seed in range(3):
        rng = np.random.default_rng(seed)
        donors.X = rng.normal(5, size=donors.shape).astype(np.float32)
        donors.obsm["n_cells"][:] = 50 * (rng.random((120, 3)) < np.where(case, 0.3, 0.95)[:, None])
        aucs.append(evidence(donors, method=method, n_comps=(1, 1))["held_out_auc"])
    assert np.mean(aucs) < 0.6


def test_what_a_missing_slot_holds_is_ignored(donors):
    other = donors.copy()
    missing = np.repeat(donors.obsm["n_cells"].to_numpy() < 10, 150, axis=1)
    assert missing.any()
    other.X[missing] = 0
    evidence(donors), evidence(other)
    np.testing.assert_allclose(other.obsm["X_folding"], donors.obsm["X_folding"], atol=1e-5)


def test_a_type_with_too_few_donors_is_not_estimable(donors):
    donors.obsm["n_cells"]["type4"] = 50 * (np.arange(60) < 4)
    donors.obsm["n_cells"]["type5"] = 50 * (donors.obs["condition"] == "case")
    assert evidence(donors)["n_groups"] == 3
    groups = scgev.get.loadings(donors, of="groups")
    assert set(groups.index[~groups["estimable"]]) == set(groups.index[groups["weight_1"].isna()]) == {"type4", "type5"}


def test_noise_is_reported(donors):
    donors.obs["noise"] = np.random.default_rng(0).normal(size=60)
    with pytest.warns(UserWarning, match="Nothing was found"):
        scgev.tl.dimension_folding(donors, "noise")
    assert np.isfinite(donors.obsm["X_folding"]).all()


def test_a_covariate_removes_what_acts_only_through_it(donors):
    donors.obs["batch"] = donors.obs["condition"]
    donors.obs["age"] = 3.0 * donors.obs["batch"].cat.codes + np.random.default_rng(0).normal(size=60)
    assert evidence(donors, "age")["held_out_r2"] > 0.5
    assert not evidence(donors, "age", covariates="batch")["supported"]
    with pytest.raises(ValueError, match="explain the response"):
        evidence(donors, covariates="batch")


def test_repeated_samples_of_a_donor_are_one_unit():
    once = pooled(16, 3, 100, effects=[0, 0, 0])
    donors = ad.concat([once] * 4, index_unique="-", merge="same")
    assert evidence(donors, sample_key=False)["supported"]
    summary = evidence(donors)
    assert (summary["n_samples"], summary["supported"]) == (16, False)


@pytest.mark.parametrize("method", ["sir", "dr"])
@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_projects_new_donors_after_saving(cohort, method, suffix, tmp_path):
    cells = cohort.copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"type2": "L2/3 $é$"})
    is_new = cells.obs["donor"].cat.codes.to_numpy() >= 44
    reference = scgev.pp.pseudobulk(cells[~is_new], "donor", "cell_type")
    evidence(reference, method=method, n_comps=(1, 1))
    getattr(reference, f"write_{suffix}")(tmp_path / "saved")
    saved = getattr(ad, f"read_{suffix}")(tmp_path / "saved")
    again = scgev.tl.project(saved, saved, copy=True)
    np.testing.assert_allclose(again.obsm["X_folding"], reference.obsm["X_folding"], atol=1e-4)

    query = scgev.pp.pseudobulk(cells[is_new].copy()[:, np.arange(150)[::-1]], "donor", "cell_type")
    scgev.tl.project(query, saved.uns["folding"])
    assert (query.obs["folding_pred"].astype(str) == query.obs["condition"].astype(str)).mean() > 0.85
    assert query.obs["folding_confidence"].between(0.5, 1).all()
    figure = scgev.pl.folding(saved, show=False)
    figure.canvas.draw()
    assert any(label.get_text().startswith(r"L2/3 \$é\$") for label in figure.axes[0].get_yticklabels())


def test_a_query_without_a_type_is_reported(donors):
    evidence(donors, n_comps=(1, 1))
    query = donors[:, donors.var["group"] != "type5"].copy()
    with pytest.warns(UserWarning, match="lacks"):
        scgev.tl.project(query, donors)
    assert np.corrcoef(query.obsm["X_folding"].T, donors.obsm["X_folding"].T)[0, 1] > 0.95


@pytest.mark.parametrize("kind", ["number", "ordered", "boolean", "rare class"])
def test_kinds_of_response_with_missing_values(donors, kind):
    codes = donors.obs["condition"].cat.codes.to_numpy()
    truth = {
        "number": pd.array(40.0 + 10 * codes),
        "ordered": pd.Categorical.from_codes(codes, ["mild", "severe"], ordered=True),
        "boolean": pd.array(codes == 1),
        "rare class": pd.Categorical(np.where(np.arange(60) == 20, "odd", np.where(codes, "b", "a"))),
    }[kind]
    donors.obs["y"] = pd.Series(truth, index=donors.obs_names).where(np.arange(60) >= 10)
    assert evidence(donors, "y")["n_obs"] == 50
    scgev.tl.project(donors, donors)
    predicted = donors.obs["folding_pred"].to_numpy()[:10]
    right = np.abs(predicted - truth[:10]) < 5 if kind == "number" else predicted == np.asarray(truth[:10])
    assert right.sum() >= 9
    assert len(scgev.pl.folding(donors, show=False).axes[2].collections[0].get_offsets()) == 50


def test_gene_order_and_label_names_do_not_matter(donors):
    other = donors[:, np.random.default_rng(0).permutation(donors.n_vars)].copy()
    other.obs["condition"] = other.obs["condition"].cat.rename_categories(["z", "a"])
    evidence(donors), evidence(other)
    np.testing.assert_allclose(other.obsm["X_folding"], donors.obsm["X_folding"], atol=1e-3)


def test_original_flavor_is_the_unregularised_estimator():
    cells = scgev.datasets.simulate_cohort(120, 2, 10, cells_per_donor=400, effects=[1, 0])
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type", min_cells=1)
    evidence(donors, n_comps=(1, 1), flavor="original")
    model = scgev.estimators.DimensionFolding(n_components=(1, 1), shrinkage=0)
    expected = model.fit_transform(donors.X.reshape(120, 2, 10), donors.obs["condition"].cat.codes)
    np.testing.assert_allclose(donors.obsm["X_folding"], expected, atol=1e-4)


def test_refusals_leave_the_object_unchanged(cohort, donors):
    with pytest.raises(ValueError, match=r"pp\.pseudobulk"):
        scgev.tl.dimension_folding(cohort, "condition")
    for keywords, message in [({"method": "mave"}, "method='sir'"), ({"flavor": "original"}, "singular")]:
        with pytest.raises(ValueError, match=message):
            scgev.tl.dimension_folding(donors, "condition", **keywords)
    assert list(donors.uns) == ["pseudobulk"]


def test_covid_severity_is_carried_by_monocytes(shared_data):
    donors = scgev.pp.pseudobulk(mudata.read_h5mu(shared_data / "liu_covid_cite.h5mu"), "sample", "cell_type")
    summary = evidence(donors, n_comps=(1, 1), covariates="batch")
    assert summary["supported"]
    assert summary["n_samples"] == 43
    assert scgev.get.loadings(donors, of="groups").index[0] == "Mono_Classical"


@pytest.mark.filterwarnings("ignore:Nothing was found")
def test_the_paths_for_large_input_give_the_same_fit(monkeypatch):
    donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(n_donors=12), "donor", "cell_type")
    expected = scgev.tl.dimension_folding(donors, "condition", copy=True)
    monkeypatch.setattr("scgev._methods.folding.training.MIN_LARGE_ENTRIES", 0)
    monkeypatch.setattr("scgev._methods.folding.search.MIN_LARGE_ENTRIES", 0)
    monkeypatch.setattr("scgev._validate.permutation._PRODUCTS_IN_A_PASS", 2**17)
    scgev.tl.dimension_folding(donors, "condition")
    np.testing.assert_allclose(donors.obsm["X_folding"], expected.obsm["X_folding"], atol=1e-3)
    assert scgev.get.summary(donors)["p_value"] == scgev.get.summary(expected)["p_value"]
