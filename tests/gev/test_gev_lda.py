import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import scgev
from scgev.datasets import simulate_lda
from scgev.metrics import frobenius_distance


def typed_cells(n_obs=400, n_vars=60, seed=0):
    """Genes 3k to 3k + 2 mark the k-th of the types a, b, c and d."""
    rng = np.random.default_rng(seed)
    codes = np.arange(n_obs) % 4
    X = rng.normal(size=(n_obs, n_vars)) + 2 * (np.arange(n_vars) // 3 == codes[:, None])
    adata = ad.AnnData(X.astype(np.float32))
    adata.obs["type"] = pd.Categorical.from_codes(codes, list("abcd"))
    return adata


def test_zero_penalty_is_fishers_lda():
    adata = simulate_lda(200, 40, n_classes=3)
    scgev.tl.gev_lda(adata, "y", penalty=0, flavor="original")
    peer = LinearDiscriminantAnalysis().fit(adata.X, adata.obs["y"])
    assert frobenius_distance(adata.varm["gev_lda"], peer.scalings_) < 1e-5
    scgev.tl.project(adata, adata)
    assert (adata.obs["gev_lda_pred"] == peer.predict(adata.X)).mean() > 0.998


def test_new_cells_get_near_the_bayes_error_with_calibrated_confidence():
    adata = simulate_lda(1500, 200, n_classes=3, rng=1)
    is_train = np.arange(adata.n_obs) % 15 == 0
    scgev.tl.gev_lda(adata, "y", mask_obs=is_train)
    obs = adata.obs[~is_train]
    is_right = obs["gev_lda_pred"] == obs["y"]
    assert is_right.mean() > (obs["oracle"] == obs["y"]).mean() - 0.06
    assert obs["gev_lda_confidence"].mean() == pytest.approx(is_right.mean(), abs=0.04)
    assert scgev.get.summary(adata)["held_out_accuracy"] == pytest.approx(is_right.mean(), abs=0.05)


def test_loadings_name_the_class_that_each_gene_marks():
    adata = typed_cells()
    scgev.tl.gev_lda(adata, "type", max_features=12)
    table = scgev.get.loadings(adata).head(12).sort_index(key=lambda names: names.astype(int))
    assert "".join(table["marks"]) == "aaabbbcccddd"
    gene, is_a = adata.X[:, 0], adata.obs["type"] == "a"
    assert table["effect"].iloc[0] == pytest.approx((gene[is_a].mean() - gene[~is_a].mean()) / gene.std(), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "levels", "n_cells", "low"),
    [
        ({"groups": "b"}, ["b", "rest"], 400, "a"),
        ({"groups": ["b"], "reference": "rest"}, ["b", "rest"], 400, "c"),
        ({"groups": "b", "reference": "d"}, ["b", "d"], 200, "d"),
        ({"groups": "b", "reference": "a"}, ["a", "b"], 200, "a"),
    ],
)
def test_one_group_against_a_reference(options, levels, n_cells, low):
    adata = typed_cells()
    scgev.tl.gev_lda(adata, "type", **options)
    assert adata.obs["gev_lda_pred"].cat.categories.tolist() == levels
    assert scgev.get.summary(adata)["n_cells"] == n_cells
    means = pd.Series(adata.obsm["X_gev_lda"][:, 0]).groupby(adata.obs["type"].to_numpy()).mean()
    assert means["b"] > means[low] + 1
    assert set(scgev.get.loadings(adata).loc[["3", "4", "5"], "marks"]) == {"b"}


def test_bad_groups_are_refused():
    with pytest.raises(KeyError, match="not in the classes"):
        scgev.tl.gev_lda(typed_cells(), "type", groups="z")
    with pytest.raises(ValueError, match="not the reference"):
        scgev.tl.gev_lda(typed_cells(), "type", groups="a", reference="a")


@pytest.mark.parametrize("flavor", ["default", "original"])
def test_renaming_labels_changes_nothing(flavor):
    adata, names = typed_cells(), {"a": "z/1", "b": "$y$", "c": "x", "d": "é"}
    adata.obs["renamed"] = adata.obs["type"].astype(str).map(names)
    scgev.tl.gev_lda(adata, "type", flavor=flavor)
    scgev.tl.gev_lda(adata, "renamed", flavor=flavor, key_added="other")
    np.testing.assert_allclose(adata.obsm["other"], adata.obsm["X_gev_lda"], atol=2e-3)
    assert (adata.obs["other_pred"].astype(str) == adata.obs["gev_lda_pred"].astype(str).map(names)).all()


def test_mudata_with_a_budget_for_each_modality():
    rna, protein = typed_cells(), typed_cells(n_vars=20, seed=1)[::-1][:380].copy()
    protein.var_names = "p" + protein.var_names
    mdata = md.MuData({"rna": rna, "prot": protein})
    scgev.tl.gev_lda(mdata, "type", max_features={"rna": 8, "prot": 4})
    counts = scgev.get.loadings(mdata).query("importance > 0")["modality"].value_counts()
    assert counts.to_dict() == {"rna": 8, "prot": 4}
    cells = protein.obs_names
    parts = [(own[cells].X - own[cells].X.mean(axis=0)) @ own.varm["gev_lda"] for own in mdata.mod.values()]
    np.testing.assert_allclose(mdata[cells].obsm["X_gev_lda"], sum(parts), atol=1e-4)
    assert mdata.obs["gev_lda_pred"].notna().all()
    query = md.MuData({"prot": protein[:, ::-1].copy(), "rna": rna.copy()})
    scgev.tl.project(query, mdata)
    np.testing.assert_allclose(query[mdata.obs_names].obsm["X_gev_lda"], mdata.obsm["X_gev_lda"], atol=1e-4)


def test_labels_that_vary_within_donors_are_tested_across_donors():
    adata = typed_cells()
    adata.obs["person"] = pd.Categorical(np.arange(400) // 50)
    scgev.tl.gev_lda(adata, "type", sample_key="person")
    assert 1 / 512 < scgev.get.summary(adata)["p_value"] <= 0.05
    adata.obs["person"] = pd.Categorical(np.arange(400) // 200)
    scgev.tl.gev_lda(adata, "type", sample_key="person")
    assert scgev.get.summary(adata)[["supported", "unit", "held_out"]].tolist() == [True, "cell", "person"]
    with pytest.warns(UserWarning, match="not supported across the 2 samples"):
        scgev.tl.gev_lda(adata, "type", sample_key="person", varies_by="sample")


def test_confidence_is_that_of_new_donors_where_labels_do_not_hold_across_them():
    adata = typed_cells()
    adata.obs = adata.obs.assign(donor=adata.obs["type"], sick=adata.obs["type"].isin(["a", "b"]))
    with pytest.warns(UserWarning, match="not supported"):
        scgev.tl.gev_lda(adata, "sick")
    assert (adata.obs["gev_lda_pred"] == adata.obs["sick"]).mean() < 0.6
    scgev.tl.project(adata, adata)
    assert (adata.obs["gev_lda_pred"] == adata.obs["sick"]).mean() > 0.9
    assert adata.obs["gev_lda_confidence"].mean() < 0.75


def test_a_subsample_for_calibration_keeps_rare_classes_and_priors(monkeypatch):
    adata = typed_cells(2000)
    adata = adata[(adata.obs["type"] != "d") | (np.arange(2000) < 60)].copy()
    scgev.tl.gev_lda(adata, "type", key_added="all")
    monkeypatch.setattr("scgev._methods.directions.holdout._MAX_ROWS", 300)
    scgev.tl.gev_lda(adata, "type")
    assert (adata.obs["all_pred"] == adata.obs["gev_lda_pred"]).mean() > 0.98
    assert (adata.obs["gev_lda_pred"] == "d").sum() > 8


def test_condition_is_supported_in_the_monocytes_of_liu(shared_data):
    rna = md.read_h5mu(shared_data / "liu_covid_cite.h5mu")
    obs, rna = rna.obs, rna["rna"].copy()
    rna.obs = obs
    rna = rna[rna.obs["cell_type"].str.contains("mono", case=False)].copy()
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    scgev.tl.gev_lda(rna, "condition")
    assert rna.uns["gev_lda"]["params"]["sample_key"] == "donor"
    assert scgev.get.summary(rna)["supported"]
