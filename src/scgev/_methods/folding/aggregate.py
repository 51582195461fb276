"""Sums and depth-normalised expression of each sample x group slot."""

import numpy as np

from ..._linalg import TARGET_SUM, Matrix, reciprocal


def aggregate(
    matrix: Matrix, slots: np.ndarray, n_slots: int, *, counts: bool, pooled: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return slots x features sums and expression, in one pass. Values other than `counts` are only averaged.

    `pooled` gives the cells behind each row, where the rows are already sums of counts, or means of other values.
    """
    used = slots >= 0
    sums, squares = (matrix if counts or pooled is None else matrix.rescaled(rows=pooled)).powers(slots, n_slots)
    n_cells = np.bincount(slots[used], None if pooled is None else pooled[used], n_slots)
    if not counts:
        return sums.astype(np.float32), (sums * reciprocal(n_cells)[:, None]).astype(np.float32)
    depths = matrix.profile().row_sums[used]
    mean_depth = np.bincount(slots[used], depths, n_slots) * reciprocal(n_cells)
    spread = np.bincount(slots[used], (depths - mean_depth[slots[used]]) ** 2, n_slots)
    expression = np.zeros(sums.shape, np.float32)
    for slot in np.flatnonzero(mean_depth > 0):  # one at a time, which keeps the temporary arrays in the cache
        size, total = n_cells[slot], n_cells[slot] * mean_depth[slot]
        share = sums[slot] / total
        # The log of a noisy mean is too low, the more so the fewer the cells, so abundance would show as expression.
        # Adding the second-order term, from the variance between cells net of their depth, takes most of that out.
        # Rows that are already pooled no longer show that variance, so they get Poisson's.
        scatter = (
            (squares[slot] - share**2 * (total**2 / size + spread[slot])).clip(0) if pooled is None else sums[slot]
        )
        noise = scatter * (size / (size - 1) / total**2 if size > 1 else 0)
        expression[slot] = np.log1p(TARGET_SUM * share) + noise / (2 * (share + 1 / TARGET_SUM) ** 2)
    return sums.astype(np.float32), expression


def fill_missing(expression: np.ndarray, observed: np.ndarray) -> None:
    """Give each missing slot of samples x groups x features its group's mean over the observed slots, or else zero."""
    for group, seen in enumerate(observed.T):
        expression[~seen, group] = expression[seen, group].mean(axis=0, dtype=float) if seen.any() else 0
