"""Alternating fits under a separable covariance, which serves with more entries than samples.

With A orthonormal in the whitened rows and the stacked cores F orthonormal, the loss is tr(B'Σ_R B)/2 - tr(B'C) with
C = sum(U' A F). The step for B is thus a GEV problem on the columns, and those for A and F are Procrustes problems.
"""

from collections.abc import Callable

import numpy as np

from ..._solve.solver import solve
from .factors import JITTER, Factors, RowSpace, eigenvectors, row_energy, settled

# Maps C to the best B and the objective there.
RightStep = Callable[[np.ndarray], tuple[np.ndarray, float]]


class Axes:
    """Principal axes of the rows and of the columns, found once for every amount of shrinkage."""

    def __init__(self, samples: np.ndarray) -> None:
        n, p, q = samples.shape
        self.rows = samples.reshape(n * p, q)
        self.right = RowSpace(self.rows)
        coordinates = self.right.coordinates.reshape(n, p, -1).astype(float, copy=False)
        self.left_variance, self.left = np.linalg.eigh(row_energy(coordinates) / (n * q))
        self.right_variance = self.right.energy / (n * p)
        self.rotated = self.left.T @ coordinates


class SeparableCovariance:
    """The shrunk covariances of the rows and of the columns, and the flattened samples whitened by them."""

    def __init__(self, axes: Axes, shrinkage: float) -> None:
        self._axes, self._shrinkage = axes, shrinkage
        self._left_sd = np.sqrt((1 - shrinkage) * axes.left_variance.clip(0) + shrinkage + JITTER)
        self._right_sd = np.sqrt((1 - shrinkage) * axes.right_variance + shrinkage + JITTER)
        self.whitened = (axes.rotated / np.outer(self._left_sd, self._right_sd)).reshape(len(axes.rotated), -1)

    def envelope(self, targets: np.ndarray, ranks: tuple[int, int], budget: int | None, penalty: float) -> Factors:
        """Kronecker envelope of targets that are given, one a row, in whitened coordinates.

        With a `budget`, B is row-sparse within that many columns, at `penalty` times the penalty that removes all.
        """
        targets = targets.reshape(len(targets), len(self._left_sd), -1)
        left = eigenvectors(row_energy(targets))[:, : ranks[0]]
        stacked = (left.T @ targets).reshape(-1, targets.shape[2])
        cores = eigenvectors(stacked @ stacked.T)[:, : ranks[1]]
        fit, cores = _alternate(targets, left, cores, lambda linear: (linear, -float(np.square(linear).sum()) / 2))
        if budget is None:
            right = self._axes.right.lift(fit.right.T / self._right_sd).T
        else:
            strength = np.linalg.norm(self._axes.right.lift(fit.right.T * self._right_sd), axis=0)
            screened = np.sort(np.argsort(-strength, kind="stable")[:budget])
            moments = self._axes.right.lift(targets.reshape(-1, targets.shape[2]) * self._right_sd, screened)
            step = self._sparse_step(screened, penalty * strength.max(), tolerance=1e-6 * strength.max())
            fit, _ = _alternate(moments.reshape(*targets.shape[:2], -1), fit.left, cores, step)
            right = np.zeros((len(strength), ranks[1]))
            right[screened] = fit.right
        return Factors(self._axes.left / self._left_sd @ fit.left, right, fit.objective)

    def _sparse_step(self, columns: np.ndarray, penalty: float, tolerance: float) -> RightStep:
        rows = self._axes.rows[:, columns].astype(float)
        gram = (1 - self._shrinkage) / len(rows) * (rows.T @ rows) + (self._shrinkage + JITTER) * np.eye(len(columns))
        right = None

        def step(linear: np.ndarray) -> tuple[np.ndarray, float]:
            nonlocal right
            right = solve(gram, linear, penalty, start=right, tolerance=tolerance)
            value = (right * (gram @ right / 2 - linear)).sum() + penalty * np.linalg.norm(right, axis=1).sum()
            return right, float(value)

        return step


def _alternate(
    targets: np.ndarray, left: np.ndarray, cores: np.ndarray, right_step: RightStep
) -> tuple[Factors, np.ndarray]:
    """Return the factors, strongest direction first, and the stacked cores that go with them."""
    shape = len(targets), left.shape[1], cores.shape[1]
    objective: list[float] = []
    while True:
        linear = targets.reshape(-1, targets.shape[2]).T @ (left @ cores.reshape(shape)).reshape(-1, shape[2])
        right, value = right_step(linear)
        objective.append(value)
        folded = targets @ right
        if settled(objective):
            break
        cores = _polar((left.T @ folded).reshape(cores.shape))
        left = _polar(np.tensordot(folded, cores.reshape(shape), axes=([0, 2], [0, 2])))
    left_turn, right_turn = eigenvectors(row_energy(left.T @ folded)), eigenvectors(linear.T @ right)
    cores = (left_turn.T @ cores.reshape(shape) @ right_turn).reshape(cores.shape)
    return Factors(left @ left_turn, right @ right_turn, objective), cores


def _polar(matrix: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(matrix, full_matrices=False)
    return u @ vt
