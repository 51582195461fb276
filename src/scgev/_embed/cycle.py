"""Giving the cell cycle the share of the embedding's variance that it has in the expression."""

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from .axes import principal_axes

# As in scib's measure of the cycle's conservation.
_N_COMPS = 50


def _within_batches(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    sums = np.zeros((batches.max() + 1, values.shape[1]))
    np.add.at(sums, batches, values)
    return values - (sums / np.bincount(batches).clip(min=1)[:, None])[batches]


def _scatter(values: np.ndarray, cycle: np.ndarray, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scatter of the values within batches, and a square root of the part that the scores explain."""
    known = np.isfinite(cycle).all(axis=1)
    values, cycle = (_within_batches(own[known], batches[known]) for own in (values, cycle))
    basis, lengths, _ = np.linalg.svd(cycle, full_matrices=False)
    return values.T @ values, basis[:, lengths > 1e-6 * lengths[0]].T @ values


def cycle_share(components: np.ndarray, cycle: np.ndarray, batches: np.ndarray) -> float:
    """Return the share that the scores explain of the leading principal components' variance, within batches."""
    scatter, explained = _scatter(components, cycle, batches)
    total = np.linalg.eigvalsh(scatter)[-_N_COMPS:].sum()
    return float(np.square(explained).sum() / total) if total > 0 else 0.0


def with_cycle_share(centered: Tensor, axes: Tensor, cycle: np.ndarray, batches: np.ndarray, share: float) -> Tensor:
    """Stretch or shrink ``centered @ axes`` along the cycle's two directions, until the scores explain ``share``."""
    scatter, explained = _scatter((centered @ axes).cpu().numpy(), cycle, batches)
    plane = np.linalg.svd(explained, full_matrices=False)[2]
    along, total, gained = np.trace(plane @ scatter @ plane.T), scatter.trace(), np.square(explained).sum()
    if not (gained > 0 and total > along * (1 + 1e-6)):
        return axes
    # Poorly predicted scores would need a stretch that outdoes everything else.
    squared = optimize.minimize_scalar(
        lambda factor: abs(factor * gained / (total + (factor - 1) * along) - share), bounds=(1 / 9, 9)
    ).x
    stretch = np.eye(len(scatter)) + (squared**0.5 - 1) * plane.T @ plane
    basis = axes @ torch.tensor(stretch, dtype=torch.float32, device=axes.device)
    return principal_axes(centered.T @ centered, basis, axes.shape[1])
