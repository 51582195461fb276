import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from mudata import MuData

import scgev


@pytest.fixture
def cells():
    return scgev.datasets.simulate_cohort(8, 4, 40, cells_per_donor=120)


def slots(donors, layer=None):
    values = donors.X if layer is None else donors.layers[layer]
    return values.reshape(*donors.obsm["n_cells"].shape, -1)


def test_sums_equal_scanpy_for_every_storage(cells, store, small_blocks):
    expected = sc.get.aggregate(cells, ["donor", "cell_type"], "sum")
    in_memory = scgev.pp.pseudobulk(cells, "donor", "cell_type")
    donors = scgev.pp.pseudobulk(ad.AnnData(store(cells.X.toarray()), obs=cells.obs), "donor", "cell_type")
    where = expected.obs["donor"].cat.codes, expected.obs["cell_type"].cat.codes
    np.testing.assert_array_equal(slots(donors, "counts")[where], expected.layers["sum"])
    np.testing.assert_array_equal(donors.obsm["n_cells"], pd.crosstab(cells.obs["donor"], cells.obs["cell_type"]))
    np.testing.assert_allclose(donors.X, in_memory.X, atol=1e-4)


def test_normalises_for_depth(cells):
    donors = scgev.pp.pseudobulk(cells, "donor")
    sums = donors.layers["counts"]
    np.testing.assert_allclose(donors.X, np.log1p(1e4 * sums / sums.sum(axis=1, keepdims=True)), atol=0.1)
    cells.X = cells.X.multiply(1 + cells.obs["donor"].cat.codes.to_numpy()[:, None]).tocsr()
    np.testing.assert_allclose(scgev.pp.pseudobulk(cells, "donor").X, donors.X, atol=1e-4)


def test_few_cells_do_not_lower_the_expression():
    rng = np.random.default_rng(0)
    sizes = np.tile([10, 200], 40)
    obs = pd.DataFrame({"donor": np.repeat(np.arange(80), sizes)}, index=np.arange(sizes.sum()).astype(str))
    counts = rng.poisson(rng.lognormal(0, 0.3, (len(obs), 1)) * np.full(500, 0.6))
    donors = scgev.pp.pseudobulk(ad.AnnData(counts, obs=obs), "donor")
    plain = np.log1p(1e4 * donors.layers["counts"] / donors.obs[["total_counts"]].to_numpy())
    assert abs(donors.X[::2].mean() - donors.X[1::2].mean()) < 0.2 * (plain[1::2].mean() - plain[::2].mean())


def test_missing_slots_hold_the_mean_and_keep_their_sums(cells):
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type", min_cells=12)
    seen = donors.obsm["n_cells"]["type3"].to_numpy() >= 12
    assert 0 < seen.sum() < 8
    np.testing.assert_allclose(slots(donors)[~seen, 2][0], slots(donors)[seen, 2].mean(axis=0), rtol=1e-5)
    assert donors.layers["counts"].sum() == cells.X.sum()


def test_carries_what_is_constant_within_a_sample(cells):
    cells.obs["age"] = cells.obs["donor"].cat.codes.where(lambda code: code > 0) + 30.0
    cells.obs["stage"] = cells.obs["condition"].cat.as_ordered()
    cells.var["highly_variable"] = np.arange(40) < 5
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type")
    assert list(donors.obs) == ["donor", "condition", "age", "stage", "total_counts"]
    np.testing.assert_array_equal(donors.obs["age"], [np.nan, *range(31, 38)])
    assert donors.obs["stage"].cat.ordered
    assert donors.var["highly_variable"].sum() == 4 * 5


def test_uses_counts_where_they_exist_and_never_normalises_twice(cells):
    expected = scgev.pp.pseudobulk(cells, "donor")
    cells.layers["counts"] = cells.X.copy()
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    np.testing.assert_array_equal(scgev.pp.pseudobulk(cells, "donor").X, expected.X)
    del cells.layers["counts"]
    means = sc.get.aggregate(cells, "donor", "mean").layers["mean"]
    np.testing.assert_allclose(scgev.pp.pseudobulk(cells, "donor").X, means, rtol=1e-4)


def test_modalities_are_aligned_by_name_and_normalised_apart(cells):
    protein = cells[np.random.default_rng(0).permutation(cells.n_obs)[:-100], :10].copy()
    protein.var_names = "p" + protein.var_names
    donors = scgev.pp.pseudobulk(MuData({"rna": cells, "prot": protein}), "donor")
    for name, modality in [("rna", cells), ("prot", protein)]:
        alone = scgev.pp.pseudobulk(modality, "donor")
        np.testing.assert_allclose(donors[:, donors.var["modality"] == name].X, alone.X, atol=1e-5)
    assert donors.obsm["n_cells"].to_numpy().sum() == protein.n_obs
    assert list(donors.obs) == ["donor", "condition", "total_counts"]


def test_cells_without_a_group_or_outside_the_mask_are_left_out(cells):
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.remove_categories("type2")
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type", mask_obs=(cells.obs["donor"] != "donor1").to_numpy())
    assert list(donors.obsm["n_cells"]) == ["type1", "type3", "type4"]
    assert donors.n_obs == 7


def test_an_identifier_is_refused(cells):
    cells.obs["barcode"] = cells.obs_names
    with pytest.raises(ValueError, match="not single cells"):
        scgev.pp.pseudobulk(cells, "barcode", "cell_type")


@pytest.fixture
def paired():
    rng, samples = np.random.default_rng(0), np.arange(1280) // 80
    adata = ad.AnnData(rng.poisson(2 + 2 * np.outer(samples % 2, np.arange(30) < 5)).astype(np.float32))
    adata.obs = adata.obs.assign(
        donor=[f"d{own // 2}" for own in samples], condition=np.where(samples % 2, "stim", "ctrl")
    )
    adata.obs["type"] = np.array([".", "_index", "zarr.json", "__x"])[np.arange(1280) % 4]
    return adata


def test_a_list_of_keys_keeps_the_pairs_and_a_pooled_column_is_explained(paired):
    with pytest.raises(KeyError, match=r"pooled away.*\['donor', 'condition'\]"):
        scgev.tl.dimension_folding(scgev.pp.pseudobulk(paired, "donor", "type"), "condition")
    donors = scgev.pp.pseudobulk(paired, ["donor", "condition"], "type")
    assert donors.obs_names[:2].tolist() == ["d0_ctrl", "d0_stim"]
    scgev.tl.dimension_folding(donors, "condition")
    assert scgev.get.summary(donors)[["supported", "unit", "n_samples"]].tolist() == [True, "donor", 8]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_reserved_names_survive_a_file(paired, suffix, tmp_path):
    donors = scgev.pp.pseudobulk(paired, ["donor", "condition"], "type")
    getattr(donors, f"write_{suffix}")(tmp_path / f"donors.{suffix}")
    donors = getattr(ad, f"read_{suffix}")(tmp_path / f"donors.{suffix}")
    scgev.tl.dimension_folding(donors, "condition")
    assert set(scgev.get.loadings(donors, of="groups").index) == set(paired.obs["type"])


@pytest.mark.filterwarnings("ignore:For backward compatibility:pandas.errors.Pandas4Warning")  # in decoupler
@pytest.mark.parametrize("library", ["scanpy", "decoupler"])
def test_rows_that_are_already_pooled_give_what_their_cells_would(paired, library):
    paired.obs["sample"] = paired.obs["donor"] + paired.obs["condition"]
    if library == "scanpy":
        pooled = sc.get.aggregate(paired, ["sample", "type"], "sum")
    else:
        import decoupler as dc

        pooled = dc.pp.pseudobulk(paired, "sample", "type")
    ours, expected = (scgev.pp.pseudobulk(own, "sample", "type") for own in (pooled, paired))
    np.testing.assert_array_equal(ours.layers["counts"], expected.layers["counts"])
    np.testing.assert_array_equal(ours.obsm["n_cells"], expected.obsm["n_cells"])
    np.testing.assert_allclose(ours.X, expected.X, atol=0.05)  # pooled rows hide the spread between cells


def test_an_embedding_is_averaged_and_predicts_new_patients():
    cells = scgev.datasets.simulate_cohort()
    is_new = cells.obs["donor"].cat.codes % 3 == 0
    reference, query = cells[~is_new].copy(), cells[is_new].copy()
    scgev.tl.scjegnn(reference, label_key="cell_type", n_steps=30)
    scgev.tl.project(query, reference)
    donors, patients = (scgev.pp.pseudobulk(own, "donor", "cell_type", obsm="X_scjegnn") for own in (reference, query))
    slot = (reference.obs["donor"] == donors.obs_names[0]) & (reference.obs["cell_type"] == donors.var["group"].iloc[0])
    assert donors.X[0, 0] == pytest.approx(reference.obsm["X_scjegnn"][slot, 0].mean(), abs=1e-5)
    scgev.tl.dimension_folding(donors, "condition")
    scgev.tl.project(patients, donors)
    assert (patients.obs["folding_pred"] == patients.obs["condition"]).mean() > 0.8


@pytest.mark.filterwarnings("ignore:Nothing was found")
def test_a_phenotype_must_not_reach_the_embedding():
    cells = scgev.datasets.simulate_cohort(n_donors=10)
    cells.obs["state"] = cells.obs["cell_type"].astype(str) + cells.obs["condition"].astype(str)
    scgev.tl.scjegnn(cells, label_key="state", n_steps=2)
    with pytest.raises(ValueError, match="labels that tell 'condition'"):
        scgev.tl.dimension_folding(scgev.pp.pseudobulk(cells, "donor", "cell_type", obsm="X_scjegnn"), "condition")
    scgev.tl.scjegnn(cells, batch_key="donor", n_steps=2)
    with pytest.warns(UserWarning, match="batches each have one value of 'condition'"):
        scgev.tl.dimension_folding(scgev.pp.pseudobulk(cells, "donor", "cell_type", obsm="X_scjegnn"), "condition")
