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


def _scatter(values: np.ndarray, cycle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scatter of one batch's values, and a square root of the part that the scores explain."""
    values = values - values.mean(axis=0, dtype=float)
    basis, lengths, _ = np.linalg.svd(cycle - cycle.mean(axis=0, dtype=float), full_matrices=False)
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
        scatter, part = _scatter(components.scores, cycle[own])
        explained, total = explained + np.square(part).sum(), total + scatter.trace()
    return CycleShare(cells, groups, cycle[cells], explained / total) if explained > 0 else None


def with_cycle_share(centered: Tensor, axes: Tensor, wanted: CycleShare) -> Tensor:
    """Stretch or shrink ``centered @ axes`` along the cycle's two directions, until it has the ``wanted`` share."""
    values = (centered[wanted.cells] @ axes).cpu().numpy()
    # Batch by batch, as the share was measured: one regression for all would explain less.
    members = [wanted.batches == batch for batch in np.unique(wanted.batches)]
    scatters, parts = zip(*(_scatter(values[own], wanted.scores[own]) for own in members), strict=True)
    scatter, explained = np.sum(scatters, axis=0), np.vstack(parts)
    _, lengths, directions = np.linalg.svd(explained, full_matrices=False)
    plane, gained, elsewhere = directions[:2], np.square(lengths[:2]).sum(), np.square(lengths[2:]).sum()
    along, total = np.trace(plane @ scatter @ plane.T), scatter.trace()
    if not (gained > 0 and total > along * (1 + 1e-6)):
        return axes

    def mismatch(factor: float) -> float:
        return abs((factor * gained + elsewhere) / (total + (factor - 1) * along) - wanted.share)

    # Poorly predicted scores would need a stretch that outdoes everything else.
    squared = optimize.minimize_scalar(mismatch, bounds=(1 / 9, 9)).x
    stretch = np.eye(len(scatter)) + (squared**0.5 - 1) * plane.T @ plane
    basis = axes @ torch.tensor(stretch, dtype=torch.float32, device=axes.device)
    return principal_axes(centered.T @ centered, basis, axes.shape[1])
