"""The Huber form: minimise Σ_ij huber([ΣW - U]_ij) plus the penalty."""

from functools import partial

import numpy as np
import torch

from .fista import eigenvalue_bound, fista, violations
from .solver import CPU, MAX_ITERATIONS, check_convergence, device_for

MAX_FEATURES = 3_000  # the loss needs all of Σ, for every fold


def huber_threshold(target: np.ndarray) -> float:
    """Return where the loss turns from square to linear: half of U's largest entry."""
    return float(np.abs(target).max() / 2)


def huber_pull(gram: np.ndarray, target: np.ndarray, threshold: float) -> np.ndarray:
    """Return the negative gradient at W = 0."""
    return 2 * gram.T @ target.clip(-threshold, threshold)


def solve_huber(
    gram: np.ndarray,
    target: np.ndarray,
    penalty: float | np.ndarray,
    threshold: float,
    *,
    group: bool = True,
    start: np.ndarray | None = None,
    tolerance: float = 1e-6,
    device: torch.device = CPU,
) -> np.ndarray:
    """Return the minimiser by FISTA on a growing working set. `gram` may be just some of Σ's columns."""
    start = np.zeros((gram.shape[1], target.shape[1])) if start is None else start
    arrays = gram.T, target, start, np.full(len(start), penalty)[:, None]
    sigma, u, weights, penalties = (torch.as_tensor(a, dtype=torch.float64) for a in arrays)
    weights, chosen = weights.clone(), weights.any(dim=1)

    def gradient(rows: torch.Tensor, u: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return 2 * rows @ (rows.T @ w - u).clamp(-threshold, threshold)

    while (
        len(weights)
        and (excess := violations(weights, gradient(sigma, u, weights), penalties, group)).max() > tolerance
    ):
        # Few entrants at a time keep the step long: it is 1 / (2ρ²), with ρ the norm of the chosen columns.
        entrants = (excess * ~chosen).topk(min(max(int(chosen.sum()) // 2, 10), len(excess)))
        chosen[entrants.indices[entrants.values > 0]] = True
        place = device_for(2 * int(chosen.sum()) * u.numel(), device)
        rows, own_u, w, own_penalties = (
            own.to(place) for own in (sigma[chosen], u, weights[chosen], penalties[chosen])
        )
        lipschitz = 2 * eigenvalue_bound((rows @ rows.T).matmul, w)
        w, violation = fista(
            partial(gradient, rows, own_u), lipschitz, w, own_penalties, group, tolerance / 2, MAX_ITERATIONS
        )
        weights[chosen] = w.cpu()
        if not violation <= tolerance:
            check_convergence(violation, tolerance)
            break
    return weights.numpy()
