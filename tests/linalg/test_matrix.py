import numpy as np
import pretend_cuda
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from scgev._linalg import Matrix, NonFiniteError
from scgev._linalg.blocks.sparse import SparseBlock

pytestmark = pytest.mark.usefixtures("small_blocks")


def counts(n_rows=120, n_columns=30, rate=0.3):
    return np.random.default_rng(0).poisson(rate, (n_rows, n_columns)).astype(np.float32)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=2e-5 * max(np.abs(expected).max(), 1))


def assert_acts_as(matrix, values):
    rng = np.random.default_rng(1)
    n, d = values.shape
    right, left, groups = rng.normal(size=(d, 3)), rng.normal(size=(n, 5)), rng.integers(-1, 3, n)
    some, others = rng.permutation(d)[:7], rng.permutation(d)[:4]
    assert matrix.shape == values.shape
    close(matrix.dense(), values)
    close(matrix.dense(some), values[:, some])
    close(matrix.dot(right), values @ right)
    close(matrix.dot(right[:, 0]), values @ right[:, 0])
    close(matrix.tdot(left), values.T @ left)
    close(matrix.gram_dot(right), values.T @ (values @ right))
    close(matrix.gram(some, others), values[:, some].T @ values[:, others])
    close(matrix.squared_row_norms(), (values**2).sum(1))
    close(matrix.moments().variance, values.var(0))
    (sums, squares), products = matrix.powers(groups, 4), matrix.tdot(left, groups)
    columns, square = matrix.gram(None, some, groups), matrix.gram(some, some, groups)
    for group in range(3):
        members = values[groups == group]
        close(sums[group], members.sum(0))
        close(squares[group], (members**2).sum(0))
        close(products[group], members.T @ left[groups == group])
        close(columns[group], members.T @ members[:, some])
        close(square[group], members[:, some].T @ members[:, some])


def assert_steps_compose(matrix, values):
    rng = np.random.default_rng(2)
    n, d = values.shape
    rows, columns, weights = rng.integers(0, n, n - 9), rng.permutation(d)[: d - 3], rng.random(n - 9)
    matrix = matrix.select(rows, columns).rescaled(weights, columns / d).apply(np.log1p).cached()
    values = np.log1p(values[rows][:, columns] * weights[:, None] * columns / d)
    assert_acts_as(matrix, values)
    center, scale = values.mean(0), 1 + rng.random(d - 3)
    matrix, values = matrix.standardized(center, scale), (values - center) / scale
    assert_acts_as(matrix, values)
    matrix, values = matrix.rescaled(weights).select(weights > 0.2), (values * weights[:, None])[weights > 0.2]
    assert_acts_as(matrix.standardized(-center), values + center)


def test_every_storage_acts_as_the_dense_array(store):
    assert_acts_as(Matrix(store(counts())), counts())


def test_steps_compose(store):
    assert_steps_compose(Matrix(store(counts())), counts())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8, bool, ">f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_dense_array_of_mostly_zeros_is_compressed(dtype, order):
    values = counts(rate=0.08)
    values[:37], values[80:90] = 0, 1
    values = np.asarray(values, dtype, order=order)
    assert Matrix(values[37:80]).reduce(lambda block: [type(block)]) == [SparseBlock] * 2
    assert_steps_compose(Matrix(values), values.astype(float))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scaled_counts_are_kept_sparse(dtype):
    values = counts(111, rate=0.12)
    values = (3 + (values - values.mean(0)) / values.std(0)).astype(dtype)
    matrix = Matrix(values).kept()
    assert matrix.reduce(lambda block: [type(block.base)]) == [SparseBlock] * 3
    assert_acts_as(matrix, values)
    assert_acts_as(matrix.standardized(values[0], values.std(0)), (values - values[0]) / values.std(0))
    assert_steps_compose(matrix, values)


def test_compressing_keeps_an_offset_column_and_a_nan():
    values = counts(rate=0.05).astype(float)
    values[:, 3] = 1e9 + np.random.default_rng(0).random(len(values))
    close(Matrix(values).moments().variance, values.var(0))
    values[:, 3], values[50, 7] = 0, np.nan
    with pytest.raises(NonFiniteError, match="row 50, column 7"):
        Matrix(values).profile()


@pytest.mark.parametrize("has_room", [True, False])
def test_a_working_copy_is_kept_only_where_there_is_room(has_room, monkeypatch):
    monkeypatch.setattr("scgev._linalg.storage.sources.fits", lambda n_bytes: has_room)
    calls = []
    matrix = Matrix(sparse.csc_array(counts(30))).apply(lambda values: calls.append(1) or values).kept()
    close(matrix.dense() + matrix.dense(), 2 * counts(30))
    assert len(calls) == (1 if has_room else 2)


def test_panels_of_a_wide_matrix():
    values = counts(60, 9000, 0.05)
    assert_steps_compose(Matrix(sparse.csr_array(values)), values)
    right = np.random.default_rng(0).normal(size=(9000, 150))
    close(Matrix(sparse.csr_array(values)).cached().dot(right), values @ right)


@pytest.mark.parametrize("width", [1, 2, 3, 7, 16, 17, 40, 64, 65, 90, 100, 128, 129])
def test_sparse_products_of_every_width(width):
    values, rng = counts(30, 50), np.random.default_rng(width)
    matrix, right, left = Matrix(sparse.csr_array(values)), rng.normal(size=(50, width)), rng.normal(size=(30, width))
    close(matrix.dot(right), values @ right)
    close(matrix.tdot(left), values.T @ left)


def test_sums_of_more_groups_than_a_block_holds(store):
    values, groups = counts(), np.random.default_rng(0).integers(-1, 200, 120)
    membership = groups == np.arange(201)[:, None]
    assert_allclose(Matrix(store(values)).powers(groups, 201), [membership @ values, membership @ values**2])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_torch_code_that_cuda_uses(convert, monkeypatch):
    values = counts(rate=0.4)
    values[:40] = 0
    with pretend_cuda.install(monkeypatch):
        assert_steps_compose(Matrix(convert(values), "cuda"), values)
        values[:, 0] += 1e6
        scaled = Matrix(convert(values), "cuda").standardized(values.mean(0, dtype=float), values.std(0, dtype=float))
        close(scaled.gram() / len(values), np.corrcoef(values.T))


def test_profile(store):
    profile = Matrix(store(counts())).profile()
    assert (profile.minimum, profile.maximum, profile.is_integer) == (0, counts().max(), True)
    close(profile.row_sums, counts().sum(1))
    close(profile.column_sums, counts().sum(0))
    assert not Matrix(store(counts() / 3)).profile().is_integer


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_values_are_located(store, bad):
    values = counts()
    values[77, 5] = bad
    with pytest.raises(NonFiniteError, match="row 77, column 5"):
        Matrix(store(values)).profile()


@pytest.mark.parametrize("n_offset", [3, 30])
def test_a_large_offset_does_not_cancel(store, n_offset):
    values = counts()
    values[:, :n_offset] += 1e6
    values[:, 0] = 1e6 + 0.25
    matrix = Matrix(store(values))
    moments = matrix.moments()
    assert moments.std[0] == 0
    gram = matrix.standardized(moments.mean, moments.std).gram() / len(values)
    close(gram[1:, 1:], np.corrcoef(counts()[:, 1:].T))


def test_a_nearly_empty_matrix_of_more_than_two_billion_positions(monkeypatch):
    monkeypatch.undo()
    values = sparse.csr_array(([1.0, 2.0], ([3, 99_999], [49_999, 7])), shape=(100_000, 50_000))
    matrix = Matrix(values)
    moments = matrix.moments()
    column = matrix.standardized(moments.mean, moments.std).cached().gram(None, np.array([7]))
    assert_allclose(column[7], 100_000, rtol=1e-3)


def test_a_damaged_sparse_matrix_is_refused():
    values = sparse.csr_array(counts())
    values.indices[5] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        Matrix(values).profile()


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_a_missing_device_is_refused(device):
    with pytest.raises(ValueError, match="device"):
        Matrix(counts(), device)


def test_matrices_side_by_side(store):
    left, right, order = counts(), counts(120, 11, 3), np.random.default_rng(0).permutation(120)
    joined = Matrix.hstack([Matrix(store(left)), Matrix(sparse.csr_array(right)).select(order), Matrix(right)])
    assert_steps_compose(joined, np.hstack([left, right[order], right]))
