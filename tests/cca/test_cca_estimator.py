import numpy as np
import pytest
from scipy import linalg, sparse, stats
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import scgev
from scgev._linalg import Matrix
from scgev._methods.cca.views import prepare_views
from scgev.estimators import GEVCCA
from scgev.metrics import frobenius_distance


def design(*arguments, **keywords):
    mdata = scgev.datasets.simulate_cca(*arguments, **keywords)
    return mdata["x"].X, mdata["y"].X, mdata["x"].varm["truth"], mdata["y"].varm["truth"]


def planted_counts(n_cells, widths, rng, strength=1.0):
    """Sparse matrices whose first 20 features follow one hidden state."""
    state, matrices = rng.normal(size=(n_cells, 1)), []
    for width in widths:
        noise = sparse.random_array(
            (n_cells, width - 20), density=0.01, rng=rng, data_sampler=lambda size: np.ones(size)
        )
        signal = np.log1p(rng.poisson(0.3 * np.exp(strength * state), (n_cells, 20)))
        matrices.append(sparse.hstack([signal, noise], "csr", np.float32))
    return matrices


@parametrize_with_checks([GEVCCA()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("covariance", ["identity", "toeplitz", "network"])
def test_design_has_the_stated_canonical_pairs(covariance):
    X, Y, U, V = design(20_000, 14, covariance=covariance)
    expected = np.eye(4) + np.diag([1, 0.7], 2) + np.diag([1, 0.7], -2)
    np.testing.assert_allclose(np.cov(np.c_[X @ U, Y @ V].T), expected, atol=0.03)
    assert frobenius_distance(GEVCCA(2, penalty=0).fit(X, Y).y_weights_, V) < 0.01


def test_zero_penalty_solves_the_generalised_eigenproblem():
    X, Y, _, _ = design(400, 15, correlations=(0.9, 0.6))
    joint = np.cov(np.c_[X, Y].T, ddof=0)
    sigma = linalg.block_diag(joint[:15, :15], joint[15:, 15:])
    values, vectors = linalg.eigh(joint - sigma, sigma)
    cca = GEVCCA(3, penalty=0).fit(X, Y)
    np.testing.assert_allclose(cca.correlations_, values[:-4:-1], atol=1e-5)
    np.testing.assert_allclose(
        np.abs(np.r_[cca.x_weights_, cca.y_weights_]), 2**0.5 * abs(vectors[:, :-4:-1]), atol=1e-3
    )


def test_original_flavor_is_a_lasso_on_the_singular_vectors():
    X, Y, _, _ = design(500, 20)
    X, Y = ((Z - Z.mean(axis=0)) / Z.std(axis=0) for Z in (X.astype(float), Y.astype(float)))
    U = np.linalg.svd(X.T @ Y)[0][:, :2] / np.sqrt(2)
    responses = X @ np.linalg.solve(X.T @ X / len(X), U)
    expected = Lasso(0.05, tol=1e-10).fit(X, responses).coef_.T
    assert frobenius_distance(GEVCCA(2, penalty=0.05, flavor="original").fit(X, Y).x_weights_, expected) < 1e-4


def test_default_finds_the_rank_and_the_directions():
    X, Y, U, V = design(1000, 200, rng=1)
    cca = GEVCCA().fit(X, Y)
    assert cca.held_out_correlations_ == pytest.approx([1, 0.7], abs=0.05)
    assert frobenius_distance(cca.x_weights_, U) + frobenius_distance(cca.y_weights_, V) < 0.1
    expected = np.eye(4) + np.diag(cca.correlations_, 2) + np.diag(cca.correlations_, -2)
    np.testing.assert_allclose(np.cov(np.hstack(cca.transform(X, Y)).T, ddof=0), expected, atol=1e-4)


@pytest.mark.parametrize(("flavor", "limit"), [("default", 0.2), ("original", 0.6)])
def test_huber_loss_recovers_the_directions(flavor, limit):
    X, Y, U, _ = design(1000, 20)
    assert frobenius_distance(GEVCCA(2, loss="huber", flavor=flavor).fit(X, Y).x_weights_, U) < limit


def test_robust_fit_resists_outlying_rows():
    X, Y, U, _ = design(600, 40)
    X[:30], Y[:30] = 10 * np.random.default_rng(1).normal(size=(2, 30, 40))
    plain, robust = (frobenius_distance(GEVCCA(2, robust=own).fit(X, Y).x_weights_, U) for own in (False, True))
    assert robust < 0.2 < 1 < plain


def test_screens_100_000_sparse_features_in_few_passes(monkeypatch):
    X, Y = planted_counts(1500, (2000, 100_000), np.random.default_rng(0))
    passes, reduce = [], Matrix.reduce
    monkeypatch.setattr(Matrix, "reduce", lambda self, *rest: passes.append(self.shape[1]) or reduce(self, *rest))
    cca = GEVCCA(1).fit(X, Y)
    assert passes.count(100_000) <= 10
    assert len(passes) <= 26
    assert cca.held_out_correlations_[0] > 0.85
    for weights in (cca.x_weights_, cca.y_weights_):
        assert np.count_nonzero(weights[:20]) >= 15
        assert np.count_nonzero(weights[20:]) <= 10


def test_screening_does_not_leak_into_the_held_out_correlation():
    X, Y = planted_counts(300, (1200, 20_000), np.random.default_rng(0), strength=0)
    cca = GEVCCA(1).fit(X, Y)
    assert abs(cca.held_out_correlations_[0]) < 0.2 < cca.correlations_[0]
    assert not cca.supported_


def test_noise_is_rarely_supported():
    draws = np.random.default_rng(0).normal(size=(40, 2, 60, 10))
    assert sum(GEVCCA(1).fit(X, Y).supported_ for X, Y in draws) <= 3


def test_reordering_and_rescaling_features_changes_the_weights_alike():
    X, Y, _, _ = design(1000, 40)
    rng = np.random.default_rng(0)
    order, factors = rng.permutation(40), rng.uniform(0.01, 100, 40)
    first, second = GEVCCA(2).fit(X, Y), GEVCCA(2).fit(X[:, order] * factors, Y)
    np.testing.assert_allclose(second.x_weights_ * factors[:, None], first.x_weights_[order], atol=0.01)


def test_reordering_cells_keeps_the_fit():
    X, Y, _, _ = design(1000, 40)
    first, second = (GEVCCA(2, penalty=0.05).fit(X[::step], Y[::step]) for step in (1, -1))
    np.testing.assert_allclose(first.x_weights_, second.x_weights_, atol=1e-3)


def test_large_offset_keeps_the_directions():
    X, Y, _, _ = design(1000, 40)
    assert frobenius_distance(GEVCCA(2).fit(X + 1e4, Y).x_weights_, GEVCCA(2).fit(X, Y).x_weights_) < 1e-3


@pytest.mark.parametrize("options", [{}, {"flavor": "original"}, {"robust": True}, {"penalty": 0}])
def test_degenerate_features_and_cells_give_finite_output(options):
    X, Y = (matrix.toarray() for matrix in planted_counts(300, (30, 30), np.random.default_rng(0)))
    X[:, 25], X[:, 26], X[:, 27], X[:, 28], X[0], Y[0] = 0, 7, X[:, 0], np.eye(300)[5], 0, 0
    cca = GEVCCA(2, **options).fit(X, Y)
    assert np.isfinite(cca.transform(X, Y)).all()
    assert not cca.x_weights_[25].any()
    assert cca.held_out_correlations_[0] > 0.8


@pytest.mark.parametrize("offset", [0, -3, 1e4])
def test_rare_features_are_damped_by_their_kurtosis(offset):
    X = np.random.default_rng(0).poisson([0.002, 0.02, 0.2, 20], (2000, 4)).astype(np.float32)
    X = np.c_[X, X[:, 1] - X[:, 1].mean()]
    view, _ = prepare_views([Matrix(X + np.float32(offset)), Matrix(X)], robust=False, damp_rare=True)
    excess = np.maximum(stats.kurtosis(X, fisher=False) - 6, 0) / 200
    np.testing.assert_allclose(view.ridge, excess / (1 + excess), atol=2e-3)


def test_works_in_a_pipeline_on_sparse_input():
    X, Y = planted_counts(600, (100, 200), np.random.default_rng(0))
    assert make_pipeline(MaxAbsScaler(), GEVCCA(1)).fit(X[:400], Y[:400]).score(X[400:], Y[400:]) > 0.8


def test_frequencies_single_out_the_true_features():
    X, Y, _, _ = design(1000, 100)
    frequency = GEVCCA(2, n_subsamples=9).fit(X, Y).x_frequency_
    assert frequency[:12].min() > 0.6
    assert frequency[12:].mean() < 0.1


def test_rank_that_the_data_lack_is_refused():
    X, Y, _, _ = design()
    with pytest.raises(ValueError, match="have 1 correlated directions"):
        GEVCCA(2).fit(X[:, [0, 0, 0]], Y)
