"""One penalised GEV problem: minimise ½ tr(W'ΣW) - tr(W'U) + ½ ridge |W|² + Σ_j penalty_j |W_j|."""

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from sklearn.exceptions import ConvergenceWarning

from .._messages import warn
from .descent import descend
from .fista import eigenvalue_bound, fista

MAX_ITERATIONS = 10_000
# Multiplications in one iteration. Below this the CPU solves in under 50 ms, which is about what FISTA should need
# for its copy, its step size and its launches. benchmarks/gpu_speed.py shows where the two cross on a given card.
MIN_WORK_FOR_CARD = 2**26
CPU = torch.device("cpu")


def solve(
    gram: np.ndarray,
    target: np.ndarray,
    penalty: float | np.ndarray,
    *,
    ridge: float = 0.0,
    group: bool = True,
    start: np.ndarray | None = None,
    tolerance: float = 1e-6,
    device: torch.device = CPU,
) -> np.ndarray:
    """Return the features x components minimiser, to a KKT violation of `tolerance`.

    `penalty` is one number or one for each feature. It weighs a row's Euclidean length where `group` is true, and
    the sum of its absolute values otherwise.
    """
    start = np.zeros(target.shape) if start is None else start
    if not len(target):
        return start
    penalties = np.full(len(target), penalty, dtype=float)
    if ridge > 0 and not penalties.any():
        start = _unpenalized(gram, target, ridge, start)
    if device_for(len(target) * target.size, device).type == "cpu":
        weights, violation = by_descent(gram, target, start, penalties, ridge, group, tolerance)
    else:
        weights, violation = by_fista(gram, target, start, penalties, ridge, group, tolerance, device)
    check_convergence(violation, tolerance)
    return weights


def device_for(work: int, device: torch.device) -> torch.device:
    """Return where to run iterations of so many multiplications: on a card, small ones are all launch time."""
    return device if work >= MIN_WORK_FOR_CARD else CPU


def _unpenalized(gram: np.ndarray, target: np.ndarray, ridge: float, start: np.ndarray) -> np.ndarray:
    """Solve the linear system, which would take many sweeps. Rounding may leave it indefinite: then keep `start`."""
    try:
        return cho_solve(cho_factor(gram + ridge * np.eye(len(gram))), target)
    except np.linalg.LinAlgError:
        return start


def by_descent(
    gram: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    penalties: np.ndarray,
    ridge: float,
    group: bool,
    tolerance: float,
) -> tuple[np.ndarray, float]:
    """Solve by coordinate descent; return the weights and their KKT violation."""
    weights, target = np.array(start.T, dtype=float, order="C"), np.array(target.T, dtype=float, order="C")
    gram = np.ascontiguousarray(gram, dtype=np.result_type(gram, np.float32))
    violation = descend(gram, target, weights, penalties, float(ridge), group, float(tolerance), MAX_ITERATIONS)
    return weights.T, violation


def by_fista(
    gram: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    penalties: np.ndarray,
    ridge: float,
    group: bool,
    tolerance: float,
    device: torch.device,
) -> tuple[np.ndarray, float]:
    """Solve by FISTA on `device`; return the weights and their KKT violation."""
    sigma, u, w, rows = (torch.tensor(a, device=device).double() for a in (gram, target, start, penalties))
    sigma.diagonal().add_(ridge)
    w, violation = fista(
        lambda w: sigma @ w - u, eigenvalue_bound(sigma.matmul, w), w, rows[:, None], group, tolerance, MAX_ITERATIONS
    )
    return w.cpu().numpy(), violation


def check_convergence(violation: float, tolerance: float) -> None:
    """Warn where a solver stopped at its iteration limit."""
    if not violation <= tolerance:
        warn(
            f"The GEV solver did not converge in {MAX_ITERATIONS} iterations. The features are close to collinear "
            "at this penalty: use a larger penalty or fewer features.",
            ConvergenceWarning,
        )
