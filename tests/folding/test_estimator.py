import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from scgev._methods.folding.full import alternate
from scgev._methods.folding.separable import Axes, SeparableCovariance
from scgev.estimators import DimensionFolding
from scgev.metrics import frobenius_distance

INVERSE = ["sir", "save", "dr"]
METHODS = [*INVERSE, "opg", "mave"]


def correlated(n, p, q, seed=0):
    """Three classes that differ in mean and spread, under a covariance that is not separable."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    flat = rng.normal(size=(n, p * q))
    flat[:, 0] += 1.5 * y
    flat[:, 1] = flat[:, 1] * (1 + y) + (y == 1)
    return (flat @ (np.eye(p * q) + rng.normal(size=(p * q, p * q)) / (2 * np.sqrt(p * q)))).reshape(n, p, q), y


def nonlinear(n, p, q, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p, q))
    flat = X.reshape(n, -1)
    return X, flat[:, 0] ** 2 + np.sin(1.5 * flat[:, 1]) * 2 + 0.2 * rng.normal(size=n)


def textbook_kernel(method, flat, y):
    """Ω and Σ from the definitions, with DR as a sum over pairs of slices."""
    flat = flat - flat.mean(axis=0)
    total = np.cov(flat.T, bias=True)
    inverse = np.linalg.inv(total)
    slices = [(np.mean(y == h), flat[y == h].mean(axis=0), np.cov(flat[y == h].T, bias=True)) for h in np.unique(y)]
    if method == "sir":
        return sum(w * np.outer(m, m) for w, m, _ in slices), total
    gaps = [(w, total - V) for w, _, V in slices]
    if method == "dr":
        gaps = [(w * u, 2 * total - V - W - np.outer(m - k, m - k)) for w, m, V in slices for u, k, W in slices]
    return sum(w * gap @ inverse @ gap for w, gap in gaps), total


def span(fit):
    return np.kron(fit.left_, fit.right_)


@pytest.mark.parametrize("method", INVERSE)
@pytest.mark.parametrize(
    ("shape", "ranks", "max_features"),
    [((6, 1), (2, 1), None), ((1, 6), (1, 2), None), ((6, 1), (2, 1), 1)],
    ids=["column", "row", "separable"],
)
def test_one_row_or_column_is_the_vector_method(method, shape, ranks, max_features):
    X, y = correlated(300, *shape)
    expected = linalg.eigh(*textbook_kernel(method, X.reshape(300, -1), y))[1][:, ::-1]
    fit = DimensionFolding(method, ranks, max_features=max_features).fit(X, y)
    assert frobenius_distance(span(fit), expected[:, :2]) < 1e-4
    assert frobenius_distance(span(fit)[:, :1], expected[:, :1]) < 1e-4


@pytest.mark.parametrize("method", ["opg", "mave"])
def test_local_methods_on_vectors(method):
    X, y = nonlinear(200, 5, 1)
    column = DimensionFolding(method, (2, 1)).fit(X, y)
    row = DimensionFolding(method, (1, 2)).fit(X.swapaxes(1, 2), y)
    assert frobenius_distance(span(column), span(row)) < 1e-4
    assert frobenius_distance(span(column), np.eye(5)[:, :2]) < 0.05
    # Local linear fits to an exactly linear response all have its gradient.
    slope = np.arange(1.0, 6)
    linear = DimensionFolding(method, (1, 1)).fit(X, X[:, :, 0] @ slope)
    assert frobenius_distance(span(linear), slope[:, None]) < 1e-3


@pytest.mark.parametrize("method", INVERSE)
def test_reaches_the_optimum_of_a_general_optimiser(method):
    X, y = correlated(400, 3, 4)
    kernel, total = textbook_kernel(method, X.reshape(400, -1), y)

    def loss(G):
        return -np.trace(np.linalg.solve(G.T @ total @ G, G.T @ kernel @ G))

    rng = np.random.default_rng(0)
    starts = rng.normal(size=(4, 11))
    best = min(optimize.minimize(lambda v: loss(np.kron(v[:3, None], v[3:].reshape(4, 2))), v).fun for v in starts)
    assert loss(span(DimensionFolding(method, (1, 2)).fit(X, y))) == pytest.approx(best, rel=1e-4)


def test_separable_fit_matches_explicit_kronecker_algebra():
    rng = np.random.default_rng(0)
    X, scores = rng.normal(size=(8, 3, 40)), rng.normal(size=(8, 1))
    covariance = SeparableCovariance(Axes(X), 0.4)
    targets = scores.T @ covariance.whitened / 8
    rows = 0.6 * np.einsum("iag,ibg->ab", X, X) / (8 * 40) + 0.4 * np.eye(3)
    columns = 0.6 * np.einsum("iag,iah->gh", X, X) / (8 * 3) + 0.4 * np.eye(40)
    left, right = linalg.fractional_matrix_power(rows, -0.5), linalg.fractional_matrix_power(columns, -0.5)
    u, _, vt = np.linalg.svd(left @ np.tensordot(scores[:, 0], X, 1) @ right)
    for budget in [None, 40]:
        fit = covariance.envelope(targets, (1, 1), budget, 0.0)
        assert frobenius_distance(np.kron(fit.left, fit.right), np.kron(left @ u[:, :1], right @ vt[:1].T)) < 1e-8


@pytest.mark.parametrize(
    ("method", "n", "max_features"),
    [(method, 150, None) for method in METHODS] + [(method, 30, budget) for method in INVERSE for budget in (None, 4)],
)
def test_objective_never_rises(method, n, max_features):
    X, y = correlated(n, 4, 6)
    objective = DimensionFolding(method, (2, 2), shrinkage=0.2, max_features=max_features).fit(X, y).objective_
    assert len(objective) > 1
    assert np.diff(objective).max() < 1e-10


@pytest.mark.parametrize("method", ["save", "dr"])
def test_finds_both_ranks_where_only_variances_and_two_means_differ(method):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(500, 6, 6)), rng.integers(2, size=500)
    X[:, [0, 1], [0, 1]] += y[:, None]
    X[:, [0, 1], [1, 0]] *= np.sqrt(np.where(y, 1.5, 0.1))[:, None]
    fit = DimensionFolding(method).fit(X, y)
    assert fit.n_components_ == (2, 2)
    assert frobenius_distance(span(fit), np.kron(np.eye(6, 2), np.eye(6, 2))) < 0.2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [40, 160])
def test_order_scale_and_offset_do_not_matter(method, n):
    X, y = nonlinear(n, 3, 4 if method in ("opg", "mave") else 8)
    rng = np.random.default_rng(0)
    samples, columns = rng.permutation(n), rng.permutation(X.shape[2])
    changed = (X * rng.uniform(0.1, 10, X.shape[2]) * rng.uniform(0.1, 10, (3, 1)) + 1000)[samples][:, :, columns]
    model = DimensionFolding(method, (1, 2), shrinkage=0.3)
    np.testing.assert_allclose(
        clone(model).fit_transform(changed, y[samples]), clone(model).fit_transform(X, y)[samples], atol=1e-3
    )


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_duplicate_entries_give_finite_output(method):
    X, y = correlated(100, 3, 5)
    X[:, :, 2], X[:, :, 3], X[:, 2] = 7.1, X[:, :, 4], 0
    fit = DimensionFolding(method, (2, 2)).fit(X, y)
    assert np.isfinite(fit.transform(X)).all()
    assert not fit.right_[2].any()


def test_sparse_columns_respect_the_budget():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 4, 200)), np.arange(60) % 2
    X[:, :2, :5] += y[:, None, None] * 1.2
    used = np.flatnonzero(DimensionFolding(n_components=(1, 1), max_features=8).fit(X, y).right_)
    assert set(range(5)) <= set(used)
    assert len(used) <= 8


@pytest.mark.parametrize(
    ("keywords", "shape", "message"),
    [
        ({"method": "mave"}, (30, 10, 100), "Use method='sir'"),
        ({"method": "opg", "max_features": 2}, (90, 2, 3), "cannot select"),
        ({"method": "pca"}, (30, 2, 3), "method must be"),
        ({"n_components": (3, 1)}, (30, 2, 3), r"limit of \(2, 3\)"),
        ({"n_components": (1, 3)}, (30, 2, 3), r"limit of \(2, 2\)"),
        ({"n_components": 2}, (30, 2, 3), "two positive integers"),
        ({"shrinkage": 0}, (30, 10, 10), "singular"),
        ({"shrinkage": 2}, (30, 2, 3), "between 0 and 1"),
        ({}, (30, 6), "samples x rows x columns"),
        ({}, (3, 2, 3), "at least 4"),
    ],
)
def test_refusals(keywords, shape, message):
    with pytest.raises(ValueError, match=message):
        DimensionFolding(**keywords).fit(np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 2)


def test_nan_is_located():
    X, y = correlated(30, 2, 3)
    X[4, 1, 2] = np.nan
    with pytest.raises(ValueError, match="sample 4, row 1, column 2"):
        DimensionFolding().fit(X, y)


def test_eeg_in_a_pipeline(shared_data):
    eeg = np.load(shared_data / "eeg_alcohol_61.npz")
    model = make_pipeline(DimensionFolding(n_components=(1, 2)), LinearDiscriminantAnalysis())
    assert cross_val_score(model, eeg["X"], eeg["y"], cv=StratifiedKFold(5, shuffle=True, random_state=0)).mean() > 0.75


def test_local_alternation_reaches_the_optimum_of_a_general_optimiser():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(5, 30, 6))
    local = roots.swapaxes(1, 2) @ roots / 30
    moments = local @ np.kron([1, 2], [1, 0, -1]) * rng.normal(size=(5, 1)) + 0.3 * rng.normal(size=(5, 6))

    def loss(v):
        w = np.kron(v[:2], v[2:])
        return -((moments @ w) ** 2 / (w @ local @ w)).sum() / 2

    fit = alternate(local, moments[:, None], np.eye(2, 1), np.eye(3, 1))
    assert fit.objective[-1] == pytest.approx(optimize.minimize(loss, [1, 2, 1, 0, -1]).fun, rel=1e-5)
