"""How close an estimated subspace is to the true one."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from .._linalg import Matrix
from .._slots import public


def frobenius_distance(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Measure the squared Frobenius distance FD² between the projectors on two subspaces.

    It is 0 for equal subspaces. A wrong direction costs 2, and one that is missing or all zero costs 1.

    Parameters
    ----------
    estimate, truth
        Features x directions. Only the span of the columns matters.

    Returns
    -------
    The squared distance.

    Examples
    --------
    >>> import scgev
    >>> round(scgev.metrics.frobenius_distance([1, 1, 0], [1, 0, 0]), 6)
    1.0
    """
    found, true = _bases(estimate, truth)
    return max(found.shape[1] + true.shape[1] - 2 * float(((found.T @ true) ** 2).sum()), 0.0)


def trace_correlation(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Measure the trace of the product of two subspaces' projectors, divided by the true dimension.

    Parameters
    ----------
    estimate, truth
        Features x directions. Only the span of the columns matters.

    Returns
    -------
    A number from 0, for orthogonal subspaces, to 1, where the estimate contains the truth.

    Examples
    --------
    >>> import scgev
    >>> round(scgev.metrics.trace_correlation([1, 1, 0], [1, 0, 0]), 6)
    0.5
    """
    found, true = _bases(estimate, truth)
    return float(((found.T @ true) ** 2).sum() / true.shape[1])


@public
def score_correlation(estimate: ArrayLike, truth: ArrayLike, X: ArrayLike) -> float:
    """Measure the mean canonical correlation between the scores on two sets of directions.

    Parameters
    ----------
    estimate, truth
        Features x directions.
    X
        Cells x features, dense or sparse.

    Returns
    -------
    The mean over the true directions, from 0 to 1. A missing direction counts as 0.

    Examples
    --------
    >>> import numpy as np, scgev
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> round(scgev.metrics.score_correlation([2, 0, 0], [1, 0, 0], X), 4)
    1.0
    """
    found, true = _bases(estimate, truth)
    matrix = Matrix(X)
    if matrix.shape[1] != len(true):
        raise ValueError(f"X has {matrix.shape[1]} features but the directions have {len(true)}; pass the same ones.")
    scores = matrix.dot(np.hstack([found, true])).astype(float)
    # The triangular factors of a few rows at a time have the scores' inner products, in far fewer rows.
    parts = np.array_split(scores - scores.mean(axis=0), 1 + len(scores) // 4096)
    factors = np.vstack([np.linalg.qr(part, mode="r") for part in parts])
    found, true = _bases(*np.split(factors, [found.shape[1]], axis=1))
    return float(np.linalg.svd(found.T @ true, compute_uv=False).sum() / true.shape[1])


def _bases(estimate: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    found, true = (np.column_stack([np.asarray(directions, dtype=float)]) for directions in (estimate, truth))
    if len(found) != len(true):
        raise ValueError(f"The estimate has {len(found)} rows and the truth {len(true)}; pass features x directions.")
    if not true.any():
        raise ValueError("The true directions are all zero; pass at least one direction.")
    return linalg.orth(found, rcond=1e-6), linalg.orth(true, rcond=1e-6)
