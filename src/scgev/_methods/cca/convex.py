"""Canonical pairs from one convex problem for each view: the published estimator and its Huber form."""

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from ..._solve.huber import huber_pull, huber_threshold, solve_huber
from ..._solve.solver import solve
from .covariance import Covariances

PATH = np.geomspace(0.7, 0.02, 12)  # shares of the penalty that selects nothing


def singular_targets(cov: Covariances, n_comps: int) -> list[np.ndarray]:
    """Return U for each view: the leading singular vectors of the cross-covariance, over √2."""
    left, _, right = randomized_svd(cov.cross, n_comps, n_iter=15, random_state=0)
    return [left / np.sqrt(2), right.T / np.sqrt(2)]


def convex_path(
    gram: np.ndarray, target: np.ndarray, penalty: float | None, huber: bool, budget: int, length: int
) -> list[np.ndarray]:
    """Return the weights at `penalty`, or else at the first `length` steps of `PATH`, which stops at the budget."""
    threshold = huber_threshold(target)
    largest = np.abs(huber_pull(gram, target, threshold) if huber else target).max()
    path, weights, is_full = [], np.zeros(target.shape), False
    for step in largest * PATH[:length] if penalty is None else [penalty]:
        if not is_full:
            tolerance = max(1e-2 * step, 1e-6)
            if huber:
                weights = solve_huber(gram, target, step, threshold, group=False, start=weights, tolerance=tolerance)
            else:
                weights = solve(gram, target, step, group=False, start=weights, tolerance=tolerance)
            surplus = np.argsort(-np.linalg.norm(weights, axis=1), kind="stable")[budget:]
            is_full, weights[surplus] = bool(weights[surplus].any()), 0
        path.append(weights)
    return path


def classical(cov: Covariances, n_comps: int) -> list[np.ndarray]:
    """Return the unpenalised canonical pairs."""
    whiteners = []
    for within in cov.within:
        variances, axes = linalg.eigh(within.astype(float))
        kept = variances > 1e-6 * variances[-1]
        whiteners.append(axes[:, kept] / np.sqrt(variances[kept]))
    left, values, right = np.linalg.svd(whiteners[0].T @ cov.cross @ whiteners[1], full_matrices=False)
    leading = np.eye(len(values), n_comps)
    return [whiteners[0] @ left @ leading, whiteners[1] @ right.T @ leading]
