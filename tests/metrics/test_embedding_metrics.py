import random
import runpy
from pathlib import Path

import anndata as ad
import mudata
import numpy as np
import oracles
import pandas as pd
import pytest
import scanpy as sc
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import scgev
from scgev._neighbors import nearest_neighbors
from scgev.metrics import _within_types
from scgev.metrics._clustering import connectivities

KEYS = {"label_key": "cell_type", "batch_key": "batch"}


@pytest.fixture(scope="module")
def simulated():
    adata = scgev.datasets.simulate_multiome(600, 1200, 0, n_types=4, n_batches=3, rna_density=0.2)["rna"]
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    scgev.pp.cell_cycle(adata)
    adata.obsm["pcs"] = sc.pp.pca(adata.X, 20)
    adata.obsm["noise"] = np.random.default_rng(0).normal(size=(600, 60))
    return adata


@pytest.fixture
def adata(simulated):
    return simulated.copy()


def test_graph_and_nmi_equal_scanpy(adata):
    expected = oracles.nmi(adata, "pcs")
    assert abs(connectivities(*nearest_neighbors(adata.obsm["pcs"], 14)) - adata.obsp["connectivities"]).max() < 1e-3
    assert scgev.metrics.nmi(adata, "pcs", "cell_type") == pytest.approx(expected, abs=0.02)


def test_the_shared_first_step_finds_the_same_best_clustering(monkeypatch):
    points, labels = make_blobs(2000, 10, centers=12, cluster_std=5, random_state=0)
    adata = ad.AnnData(obs={"cell_type": pd.Categorical(labels)}, obsm={"points": points})
    expected = scgev.metrics.nmi(adata, "points", "cell_type")
    monkeypatch.setattr("scgev.metrics._clustering._MAX_CELLS_FOR_EVERY_RUN", 0)
    assert 0.5 < expected < 0.95
    assert scgev.metrics.nmi(adata, "points", "cell_type") == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("key", ["pcs", "noise"])
def test_cell_cycle_conservation_equals_its_definition(adata, key):
    expected = oracles.cell_cycle_conservation(adata, key)
    assert scgev.metrics.cell_cycle_conservation(adata, key, batch_key="batch") == pytest.approx(expected, abs=0.005)


def test_batch_asw_equals_scikit_learn_with_awkward_groups(adata, monkeypatch):
    adata.obs = adata.obs.astype({"cell_type": str, "batch": str})
    adata.obs.loc[adata.obs_names[:5], "cell_type"] = "in one batch"
    adata.obs.loc[adata.obs_names[[6, -1]], "cell_type"] = "one cell a batch"
    adata.obs.loc[adata.obs_names[7], "batch"] = "of one cell"
    expected = oracles.batch_asw(adata, "pcs")
    assert scgev.metrics.batch_asw(adata, "pcs", **KEYS) == pytest.approx(expected, abs=1e-5)
    monkeypatch.setattr("scgev.metrics._batch_asw.MAX_SILHOUETTES_PER_TYPE", 50)
    assert 0 < abs(scgev.metrics.batch_asw(adata, "pcs", **KEYS) - expected) < 0.02


def test_table_equals_the_single_metrics_and_changes_nothing(adata, simulated):
    state = random.getstate()
    table = scgev.metrics.benchmark(adata, ["pcs", "noise"], **KEYS, panel=False)
    single = [
        scgev.metrics.nmi(adata, "noise", "cell_type"),
        scgev.metrics.cell_cycle_conservation(adata, "noise", batch_key="batch"),
        scgev.metrics.batch_asw(adata, "noise", **KEYS),
    ]
    assert table.loc["noise"].tolist() == pytest.approx([*single, np.mean(single), 60, 0], abs=1e-3)
    assert table["average"].idxmax() == "pcs"
    assert adata.obs.equals(simulated.obs)
    assert (list(adata.obsm), list(adata.obsp)) == (list(simulated.obsm), [])
    assert random.getstate() == state


def test_counts_are_normalised_and_scored_on_the_way(adata):
    expected = scgev.metrics.cell_cycle_conservation(adata, "pcs")
    adata.obs = adata.obs[[]]
    assert scgev.metrics.cell_cycle_conservation(adata, "pcs", layer="counts") == pytest.approx(expected, abs=0.02)


def test_mask_equals_subsetting_and_names_do_not_matter(adata):
    mask = np.arange(600) % 3 > 0
    subset = adata[mask].copy()
    subset.obs["cell_type"] = subset.obs["cell_type"].map({"type1": "z/$", "type2": "é", "type3": "a", "type4": "b"})
    pd.testing.assert_frame_equal(
        scgev.metrics.benchmark(adata, "pcs", **KEYS, mask_obs=mask, panel=False),
        scgev.metrics.benchmark(subset, "pcs", **KEYS, panel=False),
        atol=1e-4,
    )


def test_missing_labels_are_not_a_class(adata):
    known = np.arange(600) % 4 > 0
    expected = scgev.metrics.nmi(adata, "pcs", "cell_type", mask_obs=known)
    adata.obs["cell_type"] = adata.obs["cell_type"].where(known)
    assert scgev.metrics.nmi(adata, "pcs", "cell_type") == expected


def test_embedding_of_one_modality_scores_the_cells_that_it_covers(adata):
    mdata = mudata.MuData({"atac": ad.AnnData(np.ones((600, 2)), adata.obs[[]]), "rna": adata[100:].copy()})
    with pytest.warns(UserWarning, match="does not cover 100 cells"):
        table = scgev.metrics.benchmark(mdata, "rna:pcs", **KEYS, panel=False)
    np.testing.assert_allclose(table, scgev.metrics.benchmark(mdata["rna"], "pcs", **KEYS, panel=False))


def test_what_does_not_apply_is_nan_with_its_reason(adata):
    bare = ad.AnnData(obs=adata.obs[["cell_type"]].assign(batch="one"), obsm={"pcs": adata.obsm["pcs"]})
    with pytest.warns(UserWarning, match="not applicable: the scored cells come from one batch"):
        table = scgev.metrics.benchmark(bare, "pcs", **KEYS, panel=False)
    row, reasons = table.loc["pcs"], table.attrs["not_applicable"]
    assert "one batch" in reasons["batch_asw"]
    assert "genes" in reasons["cell_cycle_conservation"]
    assert "one batch" in scgev.pl.benchmark(table, show=False).get_supxlabel()
    with pytest.warns(UserWarning, match="no cell type occurs in two batches"):
        assert np.isnan(scgev.metrics.batch_asw(bare, "pcs", label_key="cell_type", batch_key="cell_type"))
    assert row[["batch_asw", "cell_cycle_conservation"]].isna().all()
    assert row["average"] == row["nmi"]
    with pytest.raises(ValueError, match="too few cell-cycle genes"):
        scgev.metrics.cell_cycle_conservation(bare, "pcs")


def test_says_when_scored_on_training_labels(adata):
    hidden = np.arange(600) >= 450
    adata.obs["visible"] = adata.obs["cell_type"].mask(hidden)
    scgev.tl.scjegnn(adata, label_key="visible", n_steps=5)
    with pytest.warns(UserWarning, match="labels of 450 of the 600 cells"):
        table = scgev.metrics.benchmark(adata, ["X_scjegnn", "pcs"], **KEYS, panel=False)
    assert table["labels_seen"].tolist() == [0.75, 0]
    assert "X_scjegnn*" in scgev.pl.benchmark(table, show=False).axes[0].get_yticklabels()[0].get_text()
    assert not scgev.metrics.benchmark(adata, "X_scjegnn", label_key="cell_type", mask_obs=hidden, panel=False)[
        "labels_seen"
    ].any()
    assert not scgev.metrics.benchmark(adata, "X_scjegnn", label_key="true_phase", panel=False)["labels_seen"].any()


@pytest.mark.parametrize("n_batches", [2, 1])
def test_panel_comes_from_scib_metrics(adata, n_batches):
    adata = adata[
        adata.obs[adata.obs["cell_type"].isin(["type1", "type2"])].groupby("cell_type", observed=True).head(50).index
    ].copy()
    adata.obs["batch"] = adata.obs.groupby("cell_type", observed=True).cumcount() % n_batches
    table = scgev.metrics.benchmark(adata, "pcs", label_key="cell_type", batch_key="batch" if n_batches > 1 else None)
    row = table.loc["pcs"]
    drawn = {label.get_text() for ax in scgev.pl.benchmark(table, show=False).axes for label in ax.get_xticklabels()}
    assert ("average" in drawn) == (n_batches == 1)
    assert list(table.attrs["not_applicable"]) == row.index[row.isna()].tolist()
    expected = (1 + silhouette_score(adata.obsm["pcs"], adata.obs["cell_type"])) / 2
    assert row["silhouette_label"] == pytest.approx(expected, abs=1e-4)
    batch_metrics = ["batch_asw", "bras", "ilisi", "kbet", "graph_connectivity", "pcr_comparison", "batch_correction"]
    assert row.index[row.isna()].tolist() == ([*batch_metrics, "total"] if n_batches == 1 else [])


def test_bras_and_kbet_equal_scib_metrics(monkeypatch):
    import scib_metrics

    def exact(points, n_neighbors):
        distances, indices = NearestNeighbors(n_neighbors=n_neighbors).fit(points).kneighbors(points)
        return scib_metrics.nearest_neighbors.NeighborsResults(indices, distances)

    monkeypatch.setattr(scib_metrics.nearest_neighbors, "pynndescent", exact)  # which takes minutes to compile
    rng, labels, batches = np.random.default_rng(0), np.arange(300) // 150, np.arange(300) % 3
    points = rng.normal(size=(300, 8)) + 4 * labels[:, None] + 0.6 * batches[:, None] * (np.arange(8) < 3)
    assert _within_types.bras(points, labels, batches) == pytest.approx(
        scib_metrics.bras(points, labels, batches), 1e-4
    )
    expected = scib_metrics.kbet_per_label(exact(points, 50), batches, labels)
    assert 0.2 < expected < 0.9
    graph = connectivities(*nearest_neighbors(points, 49))
    assert _within_types.kbet(graph, labels, batches, rng) == pytest.approx(expected, abs=0.01)


def test_bad_input_is_refused(adata):
    with pytest.raises(KeyError, match="Did you mean 'pcs'"):
        scgev.metrics.benchmark(adata, "pc", **KEYS)
    with pytest.raises(ValueError, match="panel=False"):
        scgev.metrics.benchmark(adata, "pcs", **KEYS, mask_obs=np.arange(600) < 50)
    adata.obsm["pcs"][3, 1] = np.inf
    with pytest.raises(ValueError, match="first at cell 'cell4'"):
        scgev.metrics.nmi(adata, "pcs", "cell_type")


def test_plot_shows_every_number_and_the_names_as_typed():
    table = pd.DataFrame({"nmi": [0.5, 0.25], "batch_asw": np.nan}, ["$a^$", "b"])
    figure = scgev.pl.benchmark(table, show=False)
    figure.canvas.draw()
    assert [text.get_text() for text in figure.axes[0].texts] == ["0.500", "n/a", "0.250", "n/a"]


def test_table_5_1_on_the_small_draw(shared_data, monkeypatch):
    monkeypatch.setenv("SCGEV_DATA", str(shared_data / "downloads"))
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "table_5_1.py"))
    table = script["table_5_1"](scgev.datasets.bmmc_multiome_small()).iloc[4:]
    assert table["labels_seen"].tolist() == [0, 1, 1, 0, 0, 0]
    assert table[["nmi", "batch_asw"]].stack().between(0.2, 1).all()
