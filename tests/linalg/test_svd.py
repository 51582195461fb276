import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning

from scgev._linalg import Matrix, truncated_svd


def low_rank_counts(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(0.4, 0.4, (n_rows, 6)) @ rng.gamma(0.4, 0.8, (6, n_columns))).astype(np.float32)


@pytest.mark.parametrize("n_columns", [200, 1500])
def test_matches_the_dense_svd(store, n_columns):
    values = low_rank_counts(300, n_columns)
    svd = truncated_svd(Matrix(store(values)).cached(), 6)
    _, expected, right = np.linalg.svd(values.astype(float), full_matrices=False)
    assert_allclose(svd.singular_values, expected[:6], rtol=1e-4)
    assert_allclose(np.abs(right[:6] @ svd.loadings), np.eye(6), atol=5e-3)
    assert_allclose(svd.scores, values @ svd.loadings, atol=1e-3)


def test_captures_more_than_scikit_learn_deep_in_the_noise():
    values = sparse.csr_array(low_rank_counts(1500, 5000))
    ours = truncated_svd(Matrix(values).cached(), 50)
    assert_allclose(ours.loadings.T @ ours.loadings, np.eye(50), atol=1e-4)
    assert (ours.singular_values**2).sum() >= (TruncatedSVD(50, random_state=0).fit_transform(values) ** 2).sum()


@pytest.mark.parametrize("n_columns", [40, 2000])
@pytest.mark.parametrize("rank", [0, 3])
def test_components_past_the_rank_are_zero(n_columns, rank):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, rank)) @ rng.normal(size=(rank, n_columns))
    svd = truncated_svd(Matrix(values), 10)
    assert svd.rank == rank
    assert_allclose(svd.scores @ svd.loadings.T, values, atol=1e-3)


@pytest.mark.parametrize("n_rows", [50, 130, 200])
def test_the_iteration_ends_exactly_when_it_has_spanned_every_cell(n_rows):
    values = low_rank_counts(n_rows, 1500)
    values -= values.mean(axis=0)
    svd = truncated_svd(Matrix(values), 50, tol=1e-4)
    assert_allclose(svd.singular_values, np.linalg.svdvals(values)[:50], rtol=1e-3, atol=1e-3)
    assert_allclose(svd.scores, values @ svd.loadings, atol=1e-2)


def test_the_step_limit_warns(monkeypatch):
    monkeypatch.setattr("scgev._linalg.svd._MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        truncated_svd(Matrix(low_rank_counts(300, 1500)), 20, tol=1e-4)


def test_the_seed_fixes_the_result():
    matrix = Matrix(sparse.csr_array(low_rank_counts(200, 1500)))
    assert_array_equal(truncated_svd(matrix, 20, rng=3).scores, truncated_svd(matrix, 20, rng=3).scores)
