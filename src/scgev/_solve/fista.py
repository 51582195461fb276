"""Accelerated proximal gradient (FISTA) in torch, for CUDA and for the Huber loss."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_CHECK_EVERY = 10  # reading the violation waits for the device


def shrink(weights: Tensor, thresholds: Tensor, group: bool) -> Tensor:
    """Apply the soft threshold to whole rows, or to each entry."""
    size = weights.norm(dim=1, keepdim=True) if group else weights.abs()
    return torch.where(size > thresholds, weights * (1 - thresholds / size), 0)


def violations(weights: Tensor, gradient: Tensor, penalties: Tensor, group: bool) -> Tensor:
    """Return each row's distance from the negative gradient to the subdifferential of the penalty."""
    size = weights.norm(dim=1, keepdim=True) if group else weights.abs()
    return torch.where(size > 0, gradient + penalties * weights / size, shrink(gradient, penalties, group)).norm(dim=1)


def eigenvalue_bound(times: Callable[[Tensor], Tensor], like: Tensor) -> float:
    """Return a safe step's inverse for a semidefinite matrix, given its product with a column shaped as `like`.

    Thirty power steps fall short of the largest eigenvalue by a few percent, and FISTA is stable down to 3/4 of it.
    """
    vector = torch.as_tensor(np.random.default_rng(0).normal(size=(len(like), 1)), device=like.device)
    for _ in range(30):
        vector = times(normalize(vector, dim=0))
    return 1.05 * float(vector.norm())


def fista(
    gradient: Callable[[Tensor], Tensor],
    lipschitz: float,
    weights: Tensor,
    penalties: Tensor,
    group: bool,
    tolerance: float,
    max_steps: int,
) -> tuple[Tensor, float]:
    """Minimise a smooth loss plus the penalty from `weights`; return the solution and its KKT violation."""
    ahead, thresholds = weights, penalties / lipschitz
    momentum = weights.new_ones(())
    for step in range(max_steps):
        if step % _CHECK_EVERY == 0 and violations(weights, gradient(weights), penalties, group).max() <= tolerance:
            break
        new = shrink(ahead - gradient(ahead) / lipschitz, thresholds, group)
        move = new - weights
        # Restarting when the momentum points uphill restores linear convergence (O'Donoghue and Candès).
        momentum = torch.where(((ahead - new) * move).sum() > 0, 1, momentum)
        following = (1 + (1 + 4 * momentum**2).sqrt()) / 2
        weights, ahead, momentum = new, new + (momentum - 1) / following * move, following
    return weights, float(violations(weights, gradient(weights), penalties, group).max())
