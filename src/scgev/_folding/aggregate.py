"""Sums and depth-normalised expression of each sample x group slot."""

import numpy as np

from .._linalg import Matrix
from .._linalg.normalize import TARGET_SUM, reciprocal


def aggregate(matrix: Matrix, slots: np.ndarray, n_slots: int, *, counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return slots x features sums and expression, in one pass. Values other than `counts` are only averaged."""
    moments, profile = matrix.moments(slots), matrix.profile()
    mean, n_cells = moments.mean, moments.count[:, None]
    sums, expression = np.zeros((2, n_slots, matrix.shape[1]), np.float32)
    sums[: len(mean)] = np.rint(mean * n_cells) if profile.is_integer else mean * n_cells
    if not counts:
        expression[: len(mean)] = mean
        return sums, expression
    depth, used = mean.sum(axis=1, keepdims=True), slots >= 0
    spread = np.bincount(slots[used], np.square(profile.row_sums[used] - depth[slots[used], 0]))[:, None]
    share = mean * reciprocal(depth)
    # The log of a noisy mean is too low, the more so the fewer the cells, so abundance would show as expression.
    # Adding the second-order term, from the variance between cells net of their depth, takes most of that out.
    noise = (moments.variance - share**2 * spread * reciprocal(n_cells)).clip(0) * reciprocal((n_cells - 1) * depth**2)
    expression[: len(mean)] = np.log1p(TARGET_SUM * share) + noise / (2 * (share + 1 / TARGET_SUM) ** 2)
    return sums, expression


def fill_missing(expression: np.ndarray, observed: np.ndarray) -> None:
    """Give each missing slot of samples x groups x features its group's mean over the observed slots, or else zero."""
    for group, seen in enumerate(observed.T):
        expression[~seen, group] = expression[seen, group].mean(axis=0, dtype=float) if seen.any() else 0
