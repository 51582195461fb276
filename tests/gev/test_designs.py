import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.stats import kurtosis, norm

from scgev.datasets import simulate_lda, simulate_sir
from scgev.metrics import frobenius_distance, score_correlation, trace_correlation


def test_measures_follow_their_definitions():
    rng = np.random.default_rng(0)
    a, b, X = rng.normal(size=(8, 2)), rng.normal(size=(8, 2)), rng.normal(size=(50, 8))
    pa, pb = a @ np.linalg.pinv(a), b @ np.linalg.pinv(b)
    assert frobenius_distance(a, b) == pytest.approx(((pa - pb) ** 2).sum())
    assert trace_correlation(a, b) == pytest.approx(np.trace(pa @ pb) / 2)
    centred = X - X.mean(axis=0)
    expected = np.cos(linalg.subspace_angles(centred @ a, centred @ b)).mean()
    assert score_correlation(a, b, sparse.csr_array(X)) == pytest.approx(expected, abs=1e-5)
    assert frobenius_distance(0 * a, b) == 2
    assert score_correlation(0 * a, b, X) == 0
    with pytest.raises(ValueError, match="rows"):
        frobenius_distance(a[:5], b)


def test_sir_design_has_the_stated_covariance_and_response():
    adata = simulate_sir(20_000, 12, model=3, noise=0, disjoint=True)
    np.testing.assert_allclose(np.cov(adata.X.T), linalg.toeplitz(0.5 ** np.arange(12)), atol=0.04)
    np.testing.assert_allclose(adata.obs["y"], ((adata.X @ adata.varm["truth"] + 1) ** 2).sum(axis=1), atol=1e-4)
    assert kurtosis(simulate_sir(20_000, 6, features="t5").X[:, 0]) > 2
    with pytest.raises(ValueError, match="model must be"):
        simulate_sir(model=3, categorical=True)


@pytest.mark.parametrize("covariance", ["toeplitz", "network"])
def test_oracle_has_the_bayes_error(covariance):
    adata = simulate_lda(10_000, 25, covariance=covariance)
    scores = (adata.X @ adata.varm["truth"]).reshape(2, -1)
    expected = norm.cdf(-np.sqrt(np.diff(scores.mean(axis=1))[0]) / 2)
    assert (adata.obs["oracle"] != adata.obs["y"]).mean() == pytest.approx(expected, abs=0.006)
