import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import normalize

import scgev


@pytest.fixture
def atac():
    return scgev.datasets.simulate_multiome(300, 200, 1500, n_types=4, atac_density=0.15)["atac"].copy()


def assert_same_up_to_sign(actual, expected, atol=0.02):
    assert_allclose(actual * np.sign((actual * expected).sum(0)), expected, atol=atol * expected.std())


def test_matches_muon_from_counts_and_from_its_tfidf(atac):
    muon = pytest.importorskip("muon")
    atac = atac[:, np.ravel(atac.X.sum(0)) > 0][:, :1000].copy()
    theirs = atac.copy()
    muon.atac.pp.tfidf(theirs)
    muon.atac.tl.lsi(theirs, n_comps=4)
    for ours, normalized_here in ((atac, True), (ad.AnnData(theirs.X), False)):
        scgev.pp.lsi(ours, 4)
        assert ours.uns["lsi"]["params"]["normalized_here"] == normalized_here
        assert_allclose(ours.uns["lsi"]["stdev"], theirs.uns["lsi"]["stdev"], rtol=1e-4)
        assert_same_up_to_sign(ours.obsm["X_lsi"], theirs.obsm["X_lsi"])
        assert_same_up_to_sign(ours.varm["LSI"], theirs.varm["LSI"])


def test_original_flavor_is_the_svd_of_scaled_log_values(atac):
    atac = atac[:, :900].copy()
    logged = np.log1p(1e4 * normalize(atac.X.toarray().astype(float), "l1"))
    left, values, _ = np.linalg.svd(logged / np.maximum(logged.std(0), 1e-12), full_matrices=False)
    scgev.pp.lsi(atac, 3, flavor="original")
    assert_same_up_to_sign(atac.obsm["X_lsi"], (left * values)[:, :3])
    feature = logged.std(0).argmax()
    expected = np.corrcoef(logged[:, feature], atac.obsm["X_lsi"][:, 1])[0, 1]
    assert_allclose(scgev.get.loadings(atac).loc[atac.var_names[feature], "correlation_2"], expected, atol=1e-4)


def test_the_first_component_tracks_depth(atac):
    scgev.pp.lsi(atac)
    expected = np.corrcoef(np.log1p(np.ravel(atac.X.sum(1))), atac.obsm["X_lsi"][:, 0])[0, 1]
    assert expected > 0.8
    assert_allclose(atac.uns["lsi"]["depth_correlation"][0], expected, atol=1e-5)


def test_counts_under_a_normalised_x_are_used(atac):
    layered = ad.AnnData(atac.X.log1p(), layers={"counts": atac.X})
    for adata in (atac, layered):
        scgev.pp.lsi(adata, 5)
    assert_allclose(layered.obsm["X_lsi"], atac.obsm["X_lsi"])


def test_cells_outside_the_mask_are_projected(atac):
    mask = np.arange(atac.n_obs) < 200
    reference = scgev.pp.lsi(atac[mask], 5, copy=True)
    scgev.pp.lsi(atac, 5, mask_obs=mask)
    assert_allclose(scgev.tl.project(atac, reference, copy=True).obsm["X_lsi"], atac.obsm["X_lsi"], atol=1e-3)


def test_the_default_size_adapts_and_an_explicit_one_does_not():
    counts = np.random.default_rng(0).poisson(1, (40, 6))
    adata = ad.AnnData(sparse.csr_matrix(np.tile(counts, 2)))
    with pytest.raises(ValueError, match="between 1 and 12"):
        scgev.pp.lsi(adata, 13)
    with pytest.raises(ValueError, match="at most 6"):
        scgev.pp.lsi(adata, 10)
    scgev.pp.lsi(adata)
    assert adata.obsm["X_lsi"].shape == (40, 6)
