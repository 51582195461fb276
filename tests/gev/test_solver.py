import numpy as np
import pytest
import torch
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, MultiTaskElasticNet

from scgev._linalg.whitening import canonical_rotation
from scgev._solve import solver
from scgev._validate.responses import class_scores, slice_response, spline_scores


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 30)) + rng.normal(size=(120, 1))
    X -= X.mean(axis=0)
    slices = slice_response(X[:, 0] - X[:, 1] + X[:, 2] ** 2, 4)
    F = class_scores(slices).astype(float)
    return X, slices, F, X.T @ X / len(X), X.T @ F / len(X)


@pytest.mark.parametrize("ridge", [0, 0.2])
@pytest.mark.parametrize("group", [True, False])
def test_both_solvers_agree_with_scikit_learn(problem, group, ridge):
    X, _, F, gram, target = problem
    peer = (MultiTaskElasticNet if group else ElasticNet)(0.05 + ridge, l1_ratio=0.05 / (0.05 + ridge), tol=1e-12)
    expected = peer.fit(X, F).coef_.T
    arguments = gram, target, np.zeros_like(target), np.full(30, 0.05), ridge, group, 1e-9
    for weights, violation in solver.by_descent(*arguments), solver.by_fista(*arguments, torch.device("cpu")):
        assert violation <= 1e-9
        np.testing.assert_allclose(weights, expected, atol=1e-6)
        np.testing.assert_array_equal(weights != 0, expected != 0)


def test_zero_penalty_gives_the_generalised_eigenvectors(problem):
    X, slices, _, gram, target = problem
    means = np.stack([X[slices == s].mean(axis=0) for s in range(4)])[slices]
    values, vectors = linalg.eigh(means.T @ means / len(X), gram)
    arguments = gram, target, np.zeros_like(target), np.zeros(30), 0.0, True, 1e-10
    for weights, _ in solver.by_descent(*arguments), solver.by_fista(*arguments, torch.device("cpu")):
        found, rotation = canonical_rotation(weights.T @ gram @ weights, weights.T @ target)
        np.testing.assert_allclose(found, values[:-4:-1], rtol=1e-5)
        np.testing.assert_allclose(np.abs(weights @ rotation), np.abs(vectors[:, :-4:-1]), atol=1e-5)


@pytest.mark.parametrize("penalty", [0, 0.02])
def test_many_components_on_features_that_share_a_factor(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 61)) + 2 * rng.normal(size=(300, 1))
    F = X[:, :20] + rng.normal(size=(300, 20))
    gram, target = X.T @ X / 300, X.T @ F / 300
    weights = solver.solve(gram, target, penalty, ridge=0.01, tolerance=1e-8)
    pull = penalty * weights / np.linalg.norm(weights, axis=1, keepdims=True)
    np.testing.assert_allclose(gram @ weights + 0.01 * weights + pull, target, atol=1e-7)


def test_warm_start_equals_cold(problem):
    *_, gram, target = problem
    warm = solver.solve(gram, target, 0.02, start=solver.solve(gram, target, 0.1), tolerance=1e-9)
    np.testing.assert_allclose(warm, solver.solve(gram, target, 0.02, tolerance=1e-9), atol=1e-7)


def test_iteration_limit_warns(problem, monkeypatch):
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        solver.solve(*problem[-2:], 0.001)


@pytest.mark.parametrize(("levels", "n_scores"), [(2, 1), (4, 3), (1000, 4)])
def test_spline_scores_are_white_and_start_with_the_response(levels, n_scores):
    y = np.random.default_rng(0).integers(levels, size=300).astype(float) ** 2
    F = spline_scores(y, 4)
    np.testing.assert_allclose(np.cov(F.T, bias=True), np.eye(n_scores), atol=1e-6)
    np.testing.assert_allclose(F[:, 0], (y - y.mean()) / y.std(), atol=1e-8)


def test_ties_share_a_slice():
    y = np.r_[np.zeros(60), np.arange(1, 41)]
    slices = slice_response(y, 10)
    assert len(set(slices[:60])) == 1
    assert (np.diff(slices) >= 0).all()
    assert np.bincount(slices).min() > 0
