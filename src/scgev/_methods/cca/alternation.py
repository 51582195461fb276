"""Sparse canonical pairs, one after another, by alternating lassos on the covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..._solve.gram_rows import combine_rows, submatrix
from ..._solve.solver import solve
from .covariance import Covariances, denoised

_SETTLED = 1e-4  # one minus the correlation between the scores of two rounds
# On noise, or at a budget, the selection can wander for ever. So after the first rounds each must cut the change.
_FREE_ROUNDS, _LEAST_FALL = 7, 0.8
_TOLERANCE = 0.02  # KKT violation, as a share of the penalty
_NEGLIGIBLE = 1e-4  # a correlation that float32 products cannot tell from zero
_JITTER = 1e-5


@dataclass(frozen=True)
class Setting:
    """How hard to regularise. `penalty` is in units of the noise in the gradient unless it is `absolute`."""

    penalty: float
    ridge: float = 0.0
    adaptive: bool = False
    absolute: bool = False


# From a few strong features to many weak ones; cross-validation chooses.
SETTINGS = (
    Setting(1.1, adaptive=True),
    Setting(1.0, ridge=0.5),
    Setting(0.8, adaptive=True),
    Setting(0.5, ridge=0.1),
    Setting(0.4, ridge=1.0),
    Setting(0.2, ridge=3.0),
)


def screened_starts(cov: Covariances, n_comps: int) -> list[np.ndarray]:
    """Return leading singular vectors of the cross-covariance, after thresholding away most of its noise."""
    cross = denoised(cov.cross, 0.7 * np.sqrt(np.log(cov.cross.size) / cov.n_cells))
    left, _, right = randomized_svd(cross, min(n_comps + 2, *cross.shape), n_iter=4, random_state=0)
    return [left, right.T]


def alternate(
    cov: Covariances, starts: list[np.ndarray], setting: Setting, n_comps: int, budgets: Sequence[int]
) -> list[np.ndarray]:
    """Return each view's candidates x components weights. Columns past the last pair that exists are zero."""
    sides = [_Side(cov, side, setting, n_comps, budget) for side, budget in enumerate(budgets)]
    for k in range(n_comps):
        spans = [side.deflated(start) for side, start in zip(sides, starts, strict=True)]
        left, _, right = np.linalg.svd(spans[0].T.astype(np.float32) @ cov.cross @ spans[1])
        sides[0].begin(k, spans[0] @ left[:, 0])
        sides[1].begin(k, spans[1] @ right[0])
        correlation, change = 0.7, np.inf
        for n_rounds in count():
            change, earlier = 0.0, change
            for number, (side, other) in enumerate((sides, sides[::-1])):
                before = side.images[:, k].copy()
                correlation = side.regress(k, cov.times_cross(number, other.weights[:, k]), correlation)
                change = max(change, 1 - float(before @ side.weights[:, k]))
            if change < _SETTLED or correlation == 0 or (n_rounds >= _FREE_ROUNDS and change > _LEAST_FALL * earlier):
                break
        if correlation == 0:
            sides[0].weights[:, k] = sides[1].weights[:, k] = 0
            break
    return [side.weights for side in sides]


class _Side:
    """One view's weights W, with W'ΣW = I, and their images ΣW."""

    def __init__(self, cov: Covariances, side: int, setting: Setting, n_comps: int, budget: int) -> None:
        self.gram, self.ridge, self.setting, self.budget = cov.within[side], cov.ridge[side], setting, budget
        self.noise = np.sqrt(2 * np.log(max(cov.widths[side], 2)) / cov.n_cells)
        self.weights, self.images = np.zeros((2, len(self.gram), n_comps))

    def deflated(self, weights: np.ndarray) -> np.ndarray:
        """Remove the part of the scores that the components so far explain."""
        return weights - self.weights @ (self.images.T @ weights)

    def begin(self, k: int, start: np.ndarray) -> None:
        """Start component k, with an equal share of the features that are left in the budget."""
        self.unused = ~self.weights.any(axis=1)
        self.room = (self.budget - np.count_nonzero(~self.unused)) // (self.weights.shape[1] - k)
        self.lasso, self.selecting_penalty = np.zeros((len(start), 1)), np.inf
        self._store(k, start)

    def regress(self, k: int, target: np.ndarray, correlation: float) -> float:
        """Fit component k to the other view's score, given as its covariance with the features."""
        self.weights[:, k] = self.images[:, k] = 0
        target = target - self.images @ (self.weights.T @ target)
        largest, penalty = np.abs(target).max(), self.setting.penalty
        if not self.setting.absolute:
            # The noise in the gradient shrinks with the residual. One feature always passes.
            penalty = min(penalty * self.noise * np.sqrt(max(1 - correlation**2, 0.01)), 0.8 * largest)
        if largest <= max(penalty, _NEGLIGIBLE):
            return 0.0
        support = self._select(target, penalty, largest)
        weights = np.zeros(len(target))
        weights[support] = self._refit(support, target[support, None], penalty)[:, 0]
        self._store(k, self.deflated(weights))
        return float(self.weights[:, k] @ target)

    def _store(self, k: int, weights: np.ndarray) -> None:
        image = combine_rows(weights, self.gram) - self.ridge * weights
        if (variance := weights @ image) > 1e-12:
            self.weights[:, k], self.images[:, k] = weights / np.sqrt(variance), image / np.sqrt(variance)

    def _solve(
        self, gram: np.ndarray, target: np.ndarray, penalty: float | np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        tolerance = max(_TOLERANCE * np.asarray(penalty).min(), _JITTER)
        return solve(gram, target, penalty, ridge=self.setting.ridge + _JITTER, start=start, tolerance=tolerance)

    def _select(self, target: np.ndarray, penalty: float, largest: float) -> np.ndarray:
        """Walk down the lasso path to the penalty, or until the new features fill the room."""
        step = max(min(self.selecting_penalty, 0.6 * largest), penalty)
        while True:
            self.lasso = self._solve(self.gram, target[:, None], step, self.lasso)
            new = np.flatnonzero(self.lasso[:, 0] * self.unused)
            if len(new) >= self.room or step == penalty:
                break
            step = max(0.7 * step, penalty)
        self.selecting_penalty = step * (1.2 if len(new) > 1.5 * self.room else 1)
        surplus = new[np.argsort(-np.abs(self.lasso[new, 0]), kind="stable")[self.room :]]
        is_kept = self.lasso[:, 0] != 0
        is_kept[surplus] = False
        return np.flatnonzero(is_kept)

    def _refit(self, support: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
        """Undo the shrinkage that the budget caused, and if adaptive also that of the clearly large weights."""
        gram = submatrix(self.gram, support)
        weights = self._solve(gram, target, penalty, self.lasso[support])
        if not (self.setting.adaptive and weights.any()):
            return weights
        kept = np.flatnonzero(weights)
        gram, target = submatrix(gram, kept), target[kept]
        size = np.abs(np.linalg.solve(gram + _JITTER * np.eye(len(kept)), target)[:, 0]) + _JITTER
        factors = np.maximum((min(penalty, size.max()) / size) ** 2, 0.05)
        reweighted = self._solve(gram, target, penalty * factors, weights[kept])
        if reweighted.any():
            weights[kept] = reweighted
        return weights
