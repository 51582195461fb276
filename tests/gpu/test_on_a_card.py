"""A real card against numpy and scikit-learn. These need neither anndata nor data files: `make gpu` runs them."""

import numpy as np
import pretend_cuda
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso
from sklearn.neighbors import NearestNeighbors

from scgev import _embed
from scgev._linalg import Matrix, truncated_svd
from scgev._neighbors import nearest_neighbors
from scgev._solve.huber import solve_huber
from scgev._solve.solver import solve
from scgev._validate.design import Design
from scgev.estimators import GEVCCA, GEVLDA, GEVSIR, GEVLocal

REAL = pytest.param("real", marks=pytest.mark.gpu)
STORED = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])


@pytest.fixture(params=[REAL, "pretend"])
def card(request, monkeypatch):
    """The stand-in keeps these tests themselves in order where there is no card."""
    monkeypatch.setattr("scgev._solve.solver.MIN_WORK_FOR_CARD", 0)
    if request.param == "real":
        yield torch.device("cuda")
    else:
        with pretend_cuda.install(monkeypatch):
            yield torch.device("cuda")


def counts(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(0.4, 0.4, (n_rows, 5)) @ rng.gamma(0.4, 1, (5, n_columns))).astype(np.float32)


@STORED
def test_products(convert, card):
    values, rng = counts(500, 300), np.random.default_rng(0)
    right, groups, some = rng.normal(size=(300, 7)), rng.integers(0, 3, 500), np.arange(9)
    matrix = Matrix(convert(values), card).standardized(values.mean(0), 1 + values.std(0))
    Z = (values - values.mean(0)) / (1 + values.std(0))
    assert_allclose(matrix.dot(right), Z @ right, atol=1e-3)
    assert_allclose(matrix.gram_dot(right), Z.T @ (Z @ right), atol=0.05)
    assert_allclose(matrix.gram(None, some, groups)[1], Z[groups == 1].T @ Z[groups == 1, :9], atol=1e-2)
    assert_array_equal(matrix.gram_dot(right), matrix.gram_dot(right))


@STORED
@pytest.mark.parametrize("shape", [(300, 1500), (1200, 1100)])
def test_svd(convert, shape, card):
    values = counts(*shape)
    found = truncated_svd(Matrix(convert(values), card).cached(), 5).singular_values
    assert_allclose(found, np.linalg.svdvals(values)[:5], rtol=1e-3)


def test_neighbours(card):
    points = np.random.default_rng(0).normal(size=(600, 6))
    expected = NearestNeighbors(n_neighbors=7).fit(points).kneighbors(return_distance=False)
    assert_array_equal(nearest_neighbors(points, 7, device=card)[0], expected)


def test_solvers(card):
    X, Y = np.split(np.random.default_rng(0).normal(size=(100, 23)), [20], axis=1)
    gram, target = X.T @ X / 100, X.T @ Y / 100
    expected = MultiTaskLasso(0.1, fit_intercept=False, tol=1e-10).fit(X, Y).coef_.T
    assert_allclose(solve(gram, target, 0.1, device=card), expected, atol=1e-5)
    assert_allclose(solve_huber(gram, target, 0.1, 0.1, device=card), solve_huber(gram, target, 0.1, 0.1), atol=1e-5)


@pytest.mark.parametrize("card", [REAL], indirect=True)  # tests/test_devices.py has the tools on the stand-in
@STORED
@pytest.mark.parametrize(
    ("estimator", "options"),
    [(GEVSIR, {}), (GEVSIR, {"loss": "huber"}), (GEVSIR, {"robust": True}), (GEVLDA, {}), (GEVLocal, {}), (GEVCCA, {})],
)
def test_a_fit_agrees_with_the_cpu(estimator, options, convert, card):
    rng = np.random.default_rng(0)
    time = rng.normal(size=400)
    X = np.log1p(rng.poisson(np.exp(np.outer(time, np.arange(60) < 5))), dtype=np.float32)
    y = {GEVLDA: np.digitize(time, [-0.5, 0.5]), GEVCCA: rng.normal(np.outer(time, np.arange(30) < 5))}.get(
        estimator, time
    )
    ours, expected = (estimator(device=own, **options).fit(convert(X), y).transform(X) for own in ("cuda", "cpu"))
    assert_allclose(ours[:, 0], expected[:, 0], atol=0.02)


@pytest.mark.parametrize("flavor", _embed.FLAVORS)
def test_scjegnn_labels_hidden_cells_repeats_and_projects(flavor, card):
    rng, types, cells = np.random.default_rng(0), np.arange(600) % 3, np.arange(600)
    views = [
        _embed.View(
            Matrix(sparse.csr_array(rng.poisson(rates[types]), dtype=np.float32), card), cells, kind, kind, True
        )
        for kind, rates in {"rna": rng.gamma(1, 1, (3, 200)), "atac": rng.gamma(1, 0.2, (3, 1200))}.items()
    ]
    context = _embed.Context(cells[:, None] % 2, None, _embed.choose_backend("torch", card, card), card)
    targets = _embed.Targets(np.where(cells < 300, types, -1), design=Design(cells[:300], types[:300], "nominal"))
    arguments = views, cells >= 0, targets, _embed.FLAVORS[flavor], context
    first, second = (_embed.fit(*arguments, n_steps=60, rng=np.random.default_rng(0)) for _ in range(2))
    assert np.mean(first.embedding.probabilities.argmax(axis=1) == types) > 0.98
    assert_array_equal(first.embedding.scores, second.embedding.scores)
    queries = [_embed.QueryView(k, view, np.arange(view.matrix.shape[1])) for k, view in enumerate(views)]
    assert np.mean(_embed.project(queries, first.record, context)[1].probabilities.argmax(axis=1) == types) > 0.98
