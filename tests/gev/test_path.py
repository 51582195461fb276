import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso

from scgev._linalg import Matrix
from scgev._linalg.covariates import covariate_basis
from scgev._solve.huber import solve_huber
from scgev._solve.moments import FoldMoments, cross_validation
from scgev._solve.path import penalty_path
from scgev._solve.problem import Problem


def partial_out(values, basis, train):
    return values - basis @ np.linalg.lstsq(basis[train], values[train])[0]


@pytest.mark.parametrize(("wide_from", "panel_bytes"), [(100, 0), (100, 70_000), (100, 10**9), (1000, 0)])
@pytest.mark.parametrize("with_covariates", [False, True])
def test_path_and_held_out_errors_equal_refitting_each_fold(with_covariates, wide_from, panel_bytes, monkeypatch):
    monkeypatch.setattr("scgev._solve.moments._MAX_PANEL_BYTES", panel_bytes)
    monkeypatch.setattr("scgev._solve.moments._WIDE", wide_from)
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(150, 2))
    X = (rng.normal(size=(150, 400)) + covariates[:, :1] / 2).clip(min=0)
    F = X[:, [0, 300]] - X[:, [399, 7]] + covariates + rng.normal(size=(150, 2))
    basis, folds = covariate_basis(covariates if with_covariates else None, 150), np.arange(150) % 3
    Z = Matrix(sparse.csr_array(X)).standardized(X.mean(axis=0), X.std(axis=0))
    moments = FoldMoments(Z, np.hstack([F, basis], dtype=np.float32), 2, folds)
    splits, problem = cross_validation(moments), Problem(np.ones(2))
    penalties = problem.largest_penalty(splits[0]) * np.geomspace(1, 0.3, 9)
    stretches = list(penalty_path(splits, problem, penalties, 400))
    assert sum(map(len, stretches)) == 9
    assert not stretches[0][0, 0].any()
    assert 64 < len(moments.working) < 400

    weights, errors = stretches[-1][-1], problem.errors(splits, stretches[-1][-1])
    for s in range(4):
        train = folds != s - 1
        x, f = partial_out(X / X.std(axis=0), basis, train), partial_out(F, basis, train)
        peer = MultiTaskLasso(penalties[-1], tol=1e-10).fit(x[train], f[train])
        found = np.zeros((400, 2))
        found[moments.working] = weights[s]
        np.testing.assert_allclose(found, peer.coef_.T, atol=3e-3 if s else 1e-4)
        if s:
            assert errors[s - 1] == pytest.approx(((f - x @ found)[~train] ** 2).mean(), rel=1e-4)


def test_checking_only_the_end_of_a_stretch_gives_the_same_path(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 900)) + rng.normal(size=(150, 1))
    side, paths = np.c_[X[:, :2] - X[:, 2:4] + rng.normal(size=(150, 2)), np.ones(150)].astype(np.float32), []
    for most in (2**24, 1):
        monkeypatch.setattr("scgev._solve.path._MAX_GRADIENTS", most)
        moments = FoldMoments(Matrix(X), side, 2, np.arange(150) % 3)
        splits, problem = cross_validation(moments), Problem(np.ones(2))
        stretches = penalty_path(splits, problem, np.geomspace(1, 0.1, 12), 40)
        paths.append(np.concatenate([problem.errors(splits, stretch) for stretch in stretches]))
    np.testing.assert_allclose(*paths, rtol=5e-3)


def test_huber_solution_is_optimal_and_square_for_a_large_threshold():
    rng = np.random.default_rng(0)
    gram, target = np.corrcoef(rng.normal(size=(40, 100))), rng.standard_t(2, (40, 2))
    squared = MultiTaskLasso(2 / 80, fit_intercept=False, tol=1e-12).fit(gram, target).coef_.T
    np.testing.assert_allclose(solve_huber(gram, target, 2.0, 1e6, tolerance=1e-8), squared, atol=1e-5)

    def objective(weights):
        size = np.abs(gram @ weights - target)
        return np.where(size < 0.5, size**2, size - 0.25).sum() + 0.8 * np.abs(weights).sum()

    best = solve_huber(gram, target, 0.8, 0.5, group=False, tolerance=1e-8)
    assert 0 < np.count_nonzero(best) < best.size
    steps = 1e-3 * np.eye(best.size).reshape(-1, *best.shape)
    assert min(objective(best + step) for step in [*steps, *-steps]) >= objective(best)
