import anndata as ad
import mudata as md
import numpy as np
import pytest
import scanpy as sc
from nulls import blocks, cells, ill, pair, shifted
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import scgev
from scgev._linalg import Matrix
from scgev._validate.novelty import Familiar
from scgev._validate.panel import Panel

pytestmark = pytest.mark.filterwarnings("ignore:The query lacks")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def logged(path):
    adata = ad.read_h5ad(path)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def test_missing_features_are_regressed_on_the_others(rng):
    X = rng.normal(size=(20_000, 6)) @ rng.normal(size=(6, 6))
    Z, weights = (X - X.mean(axis=0)) / X.std(axis=0), rng.normal(size=(6, 2)) * (np.arange(6) < 4)[:, None]
    panel = Panel(np.arange(6), X.mean(axis=0), X.std(axis=0), weights, Z.T @ Z / len(Z), len(Z))
    scores, error = panel.transform(Matrix(X[:, 2:]), np.arange(2, 6))
    expected = LinearRegression().fit(Z[:, 2:], Z @ weights).predict(Z[:, 2:])
    assert_allclose(scores, expected, atol=0.1)
    assert_allclose(error, np.cov((Z @ weights - expected).T), atol=0.01)


def test_cca_and_folding_make_do_without_some_features(rng):
    x, y = rng.normal(size=(2, 400, 40)) + 2 * rng.normal(size=(400, 1)) * (np.arange(40) < 20)
    mdata, query = pair(x, y), pair(x, y)["x"][:, 1::2].copy()
    scgev.tl.gev_cca(mdata, n_comps=1)
    scgev.tl.project(query, mdata)
    assert np.polyfit(mdata["x"].obsm["X_gev_cca"][:, 0], query.obsm["X_gev_cca"][:, 0], 1)[0] > 0.9
    ids = blocks(60)
    X = shifted(rng, ids, 0.3, 40) + np.outer(ids % 2, np.arange(40) < 20)
    donors = scgev.pp.pseudobulk(cells(X, donor=ids, condition=ill(ids % 2)), "donor")
    scgev.tl.dimension_folding(donors, "condition")
    part = scgev.tl.project(donors[:, 1::2], donors, copy=True)
    assert np.polyfit(donors.obsm["X_folding"][:, 0], part.obsm["X_folding"][:, 0], 1)[0] > 0.8
    assert (part.obs["folding_pred"] == donors.obs["condition"]).all()
    assert not part.obs["folding_novel"].any()


@pytest.mark.filterwarnings("ignore:Nothing was found")
@pytest.mark.parametrize("max_rows", [20_000, 50])
def test_own_cells_are_predicted_as_held_out(max_rows, rng, monkeypatch):
    monkeypatch.setattr("scgev._methods.directions.holdout._MAX_ROWS", max_rows)
    adata = cells(rng.normal(size=(200, 400)), y=rng.choice([*"ab"], 200))
    scgev.tl.gev_lda(adata, "y", penalty=0.02)
    assert (adata.obs["gev_lda_pred"] == adata.obs["y"]).mean() < 0.6
    scores = adata.obsm["X_gev_lda"][:, 0]
    assert ((scores > 0) == (adata.obs["y"] == "b")).mean() > 0.95


@pytest.mark.parametrize("tool", ["gev_lda", "gev_sir", "gev_local"])
def test_a_type_that_the_reference_lacks_is_novel(tool, rng):
    types = np.arange(900) % 3
    adata = cells(rng.normal(size=(900, 300)) + 1.5 * (np.arange(300) // 30 == types[:, None]), cell_type=types)
    getattr(scgev.tl, tool)(adata, "cell_type", mask_obs=(types < 2) & (np.arange(900) < 600), key_added="fit")
    assert adata.obs["fit_novel"].tolist() == (types == 2).tolist()
    assert adata.obs["fit_confidence"][types == 2].max() < 0.1
    assert adata.obs["fit_confidence"][types < 2].mean() > 0.9


def test_states_that_labelled_cells_have_too_are_not_novel(rng):
    states, order = np.arange(3000) % 60, rng.permutation(3000)
    types = states % 3
    centres = (
        5 * np.eye(200)[np.arange(61) % 3] + rng.normal(size=(61, 200)) * np.r_[np.linspace(0, 0.6, 60), 3][:, None]
    )
    known, query = (Matrix(rng.normal(centres[own])) for own in (states, np.where(np.arange(3000) < 300, 60, states)))
    familiar = Familiar.of(known, types, order).calibrated(known, types, 0 * order, order)
    is_novel = familiar.chance_known(query, np.arange(200), types, order) < 0.5
    assert is_novel[:300].all()
    assert is_novel[300:].mean() < 0.05


def test_rare_known_types_of_snare_seq_keep_their_confidence(shared_data):
    mdata = md.read_h5mu(shared_data / "snare_cortex_rna_atac.h5mu")
    mdata = mdata[mdata.obs["cell_type"] != "Mis"].copy()
    is_hidden = mdata.obs["batch"].isin(["09I", "09J", "09K", "09L"])
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(is_hidden)
    scgev.tl.scjegnn(mdata, batch_key="batch", label_key="visible")
    assert mdata.obs[is_hidden].query("cell_type in ['E5Tshz2', 'OPC']")["scjegnn_confidence"].mean() > 0.7


def test_kang_without_b_cells_or_without_most_genes(shared_data, rng):
    adata = logged(shared_data / "kang_ifnb_small.h5ad")
    is_query, is_b = np.arange(adata.n_obs) % 3 == 0, adata.obs["cell_type"] == "B cells"
    reference = scgev.tl.gev_lda(adata[~is_query & ~is_b], "cell_type", copy=True)
    obs = scgev.tl.project(adata[is_query], reference, copy=True).obs
    assert obs["gev_lda_novel"][is_b].mean() > 0.8
    assert obs["gev_lda_confidence"][is_b].mean() < 0.2
    assert obs["gev_lda_novel"][~is_b].mean() < 0.05
    obs = scgev.tl.project(adata[is_query & ~is_b, rng.random(adata.n_vars) > 0.7], reference, copy=True).obs
    accuracy = (obs["gev_lda_pred"].astype(str) == obs["cell_type"].astype(str)).mean()
    assert accuracy > 0.8
    assert obs["gev_lda_confidence"].mean() == pytest.approx(accuracy, abs=0.08)


def test_a_time_between_those_seen_is_interpolated(shared_data):
    adata = logged(shared_data / "shalek_lps_time.h5ad")
    scgev.tl.gev_sir(adata, "time", mask_obs=(adata.obs["time"] != 2).to_numpy())
    assert 1.5 < adata.obs.query("time == 2")["gev_sir_pred"].median() < 3.2
