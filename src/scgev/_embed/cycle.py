"""Giving the cell cycle the share of the embedding's variance that it has in the expression."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from .._linalg import Matrix, log_normalized, truncated_svd
from .axes import principal_axes

# As in scib's measure of the cycle's conservation.
_N_COMPS = 50
_CELLS_IN_A_BATCH, _CELLS_IN_ALL = 1500, 3000


@dataclass(frozen=True)
class CycleShare:
    """The ``share`` of the variance within ``batches`` that the ``scores`` explain, in some ``cells``."""

    cells: np.ndarray
    batches: np.ndarray
    scores: np.ndarray
    share: float


def _within_batches(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    sums = np.zeros((batches.max() + 1, values.shape[1]))
    np.add.at(sums, batches, values)
    return values - (sums / np.bincount(batches).clip(min=1)[:, None])[batches]


def _scatter(values: np.ndarray, cycle: np.ndarray, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scatter of the values within batches, and a square root of the part that the scores explain."""
    values, cycle = _within_batches(values, batches), _within_batches(cycle, batches)
    basis, lengths, _ = np.linalg.svd(cycle, full_matrices=False)
    return values.T @ values, basis[:, lengths > 1e-6 * lengths[0]].T @ values


def measure_share(
    expression: Matrix, is_counts: bool, cycle: np.ndarray, batches: np.ndarray, rng: np.random.Generator
) -> CycleShare | None:
    """Regress the leading principal components of each of the largest batches on the scores."""
    known = rng.permutation(np.flatnonzero(np.isfinite(cycle).all(axis=1)))
    if len(known) < 4:
        return None
    sizes = np.bincount(batches[known])
    large = [batch for batch in np.argsort(-sizes, kind="stable") if sizes[batch] > 2 * _N_COMPS]
    chosen = [known[batches[known] == batch][:_CELLS_IN_A_BATCH] for batch in large] or [known[:_CELLS_IN_A_BATCH]]
    chosen = chosen[: np.searchsorted(np.cumsum(list(map(len, chosen))), _CELLS_IN_ALL, "right")]
    cells, groups = np.concatenate(chosen), np.arange(len(chosen)).repeat(list(map(len, chosen)))
    sample = Matrix(expression.select(cells).to_array(), "cpu")
    sample = log_normalized(sample, sample.profile().row_sums) if is_counts else sample
    explained = total = 0.0
    for group, own in enumerate(chosen):
        values = sample.select(groups == group).cached()
        components = truncated_svd(values.standardized(values.moments().mean), min(_N_COMPS, *values.shape), rng=rng)
        scatter, part = _scatter(components.scores, cycle[own], np.zeros(len(own), int))
        explained, total = explained + np.square(part).sum(), total + scatter.trace()
    return CycleShare(cells, groups, cycle[cells], explained / total) if explained > 0 else None


def with_cycle_share(centered: Tensor, axes: Tensor, wanted: CycleShare) -> Tensor:
    """Stretch or shrink ``centered @ axes`` along the cycle's two directions, until it has the ``wanted`` share."""
    scatter, explained = _scatter((centered[wanted.cells] @ axes).cpu().numpy(), wanted.scores, wanted.batches)
    plane = np.linalg.svd(explained, full_matrices=False)[2]
    along, total, gained = np.trace(plane @ scatter @ plane.T), scatter.trace(), np.square(explained).sum()
    if not (gained > 0 and total > along * (1 + 1e-6)):
        return axes
    # Poorly predicted scores would need a stretch that outdoes everything else.
    squared = optimize.minimize_scalar(
        lambda factor: abs(factor * gained / (total + (factor - 1) * along) - wanted.share), bounds=(1 / 9, 9)
    ).x
    stretch = np.eye(len(scatter)) + (squared**0.5 - 1) * plane.T @ plane
    basis = axes @ torch.tensor(stretch, dtype=torch.float32, device=axes.device)
    return principal_axes(centered.T @ centered, basis, axes.shape[1])
