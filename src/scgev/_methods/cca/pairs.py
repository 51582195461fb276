"""The canonical pairs of one training set, under each amount of regularisation that is on offer."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..._solve.gram_rows import submatrix
from .alternation import SETTINGS, Setting, alternate, screened_starts
from .convex import PATH, classical, convex_path, singular_targets
from .covariance import Covariances

# With fewer cells for each selected feature, training correlations are too optimistic to order the pairs by.
_CELLS_PER_FEATURE_TO_ROTATE = 5


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a fit, given the covariances."""

    n_comps: int
    budgets: tuple[int, ...]
    penalty: float | None
    flavor: Literal["default", "original"]
    huber: bool

    @property
    def is_convex(self) -> bool:
        """Whether the last step is one convex problem for each view."""
        return self.flavor == "original" or self.huber

    @property
    def penalties(self) -> np.ndarray:
        """Label the choices that cross-validation has, from the most sparse."""
        if self.penalty is not None:
            return np.array([self.penalty])
        return PATH if self.is_convex else np.array([setting.penalty for setting in SETTINGS])

    def fit(self, cov: Covariances, choices: range) -> list[Pairs]:
        """Fit some of the choices."""
        if self.penalty == 0:
            return [Pairs.of(cov, classical(cov, self.n_comps), always_rotate=True)]
        if self.flavor == "original":
            targets = singular_targets(cov, self.n_comps)
        else:
            starts = screened_starts(cov, self.n_comps)
            if not self.huber:
                settings = SETTINGS if self.penalty is None else [Setting(self.penalty, absolute=True)]
                fits = (alternate(cov, starts, settings[choice], self.n_comps, self.budgets) for choice in choices)
                return [Pairs.of(cov, weights, always_rotate=False) for weights in fits]
            weights = alternate(cov, starts, SETTINGS[2], self.n_comps, self.budgets)
            targets = [cov.times_cross(side, weights[1 - side]) for side in (0, 1)]
        paths = (
            convex_path(gram, target, self.penalty, self.huber, budget, choices.stop)[choices.start :]
            for gram, target, budget in zip(cov.within, targets, self.budgets, strict=True)
        )
        return [Pairs.of(cov, list(weights), always_rotate=True) for weights in zip(*paths, strict=True)]


@dataclass(frozen=True)
class Pairs:
    """Each view's weights on `features`, with uncorrelated scores of variance 1, and the scores' correlations."""

    features: list[np.ndarray]
    weights: list[np.ndarray]
    correlations: np.ndarray

    @staticmethod
    def of(cov: Covariances, weights: list[np.ndarray], *, always_rotate: bool) -> Pairs:
        """Orthonormalise, then rotate to canonical variates. Pairs that add nothing become zero and go last."""
        used = [np.flatnonzero(own.any(axis=1)) for own in weights]
        weights = [own[rows] for own, rows in zip(weights, used, strict=True)]
        grams = [
            submatrix(within, rows) - np.diag(ridge[rows])
            for within, ridge, rows in zip(cov.within, cov.ridge, used, strict=True)
        ]
        bases, rank = [np.zeros(own.shape) for own in weights], 0
        for columns in zip(*(own.T for own in weights), strict=True):
            units = [_new_unit(*parts) for parts in zip(columns, bases, grams, strict=True)]
            if all(unit.any() for unit in units):
                bases[0][:, rank], bases[1][:, rank] = units
                rank += 1
        cross = (bases[0].T @ cov.cross[np.ix_(*used)] @ bases[1])[:rank, :rank]
        if always_rotate or cov.n_cells >= _CELLS_PER_FEATURE_TO_ROTATE * sum(map(len, used)):
            left, _, right = np.linalg.svd(cross)
        else:
            left, right = np.eye(rank), np.diag(np.where(cross.diagonal() < 0, -1, 1))
        bases[0][:, :rank] @= left
        bases[1][:, :rank] @= right.T
        correlations = np.pad((left.T @ cross @ right.T).diagonal().clip(0, 1), (0, weights[0].shape[1] - rank))
        return Pairs([own[rows] for own, rows in zip(cov.features, used, strict=True)], bases, correlations)

    @property
    def rank(self) -> int:
        """How many pairs are not zero."""
        return int(self.weights[0].any(axis=0).sum())


def _new_unit(column: np.ndarray, basis: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return the part of a direction that is uncorrelated with the basis, at variance 1, or zeros if there is none."""
    rest = column - basis @ (basis.T @ (gram @ column))
    variance = rest @ gram @ rest
    return rest / np.sqrt(variance) if variance > 1e-5 * (column @ column) else 0 * rest
