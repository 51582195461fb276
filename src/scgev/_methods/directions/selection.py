"""Choosing the penalty, the reweighting and the relaxation by cross-validation, within a budget of features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._linalg import reciprocal
from ..._solve.budget import Budget
from ..._solve.gram_rows import submatrix
from ..._solve.moments import Split
from ..._solve.path import count_features, penalty_path, widened
from ..._solve.problem import Problem

_GRID = np.geomspace(1, 0.005, 36)  # of the largest penalty
_REWEIGHTED_GRID = np.geomspace(2, 0.005, 8)  # of the path's best penalty
_RELAXED_GRID = np.array([0.5, 0.2, 0.0])  # of a solution's own penalty
_SCREENED_SIZES = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30])
_PATIENCE = 3  # penalties past the least error at which the path stops
_PILOT_LAG = 2  # reweighting starts this many penalties past the best, since it can only remove features


@dataclass(frozen=True)
class Curve:
    """One family of solutions: each penalty's number of features, and its error in each fold."""

    name: str
    penalties: np.ndarray
    n_features: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Choice:
    """One solution on every split: splits x working set x scores weights, and the factors of their penalties."""

    curve: str
    penalty: float
    weights: np.ndarray
    factors: np.ndarray
    errors: np.ndarray


class Selection:
    """Tries families of solutions and keeps the best one in `choice`."""

    def __init__(
        self, splits: Sequence[Split], problem: Problem, budget: Budget, *, at_least: int, feature_price: float
    ) -> None:
        self.splits, self.problem, self.budget = splits, problem, budget
        self._at_least, self._feature_price = at_least, feature_price
        self.curves: list[Curve] = []
        self.choice = Choice("path", 0.0, np.zeros(0), np.zeros(0), np.zeros(0))

    def at_penalty(self, penalty: float) -> None:
        """Take one given penalty, reached along the path."""
        grid = self.problem.largest_penalty(self.splits[0]) * _GRID
        *_, stretch = penalty_path(self.splits, self.problem, np.r_[grid[grid > penalty], penalty], np.iinfo(int).max)
        self._offer("path", np.array([penalty]), stretch[-1:])

    def along_path(self, max_features: int) -> tuple[float, np.ndarray]:
        """Try the path until its error rises or it passes `max_features`; return its best penalty and a pilot."""
        grid = self.problem.largest_penalty(self.splits[0]) * _GRID
        path: list[np.ndarray] = []
        errors: list[np.ndarray] = []
        for stretch in penalty_path(self.splits, self.problem, grid, max_features):
            path.extend(stretch)
            errors.extend(self.problem.errors(self.splits, stretch))
            best = int(np.argmin(np.mean(errors, axis=1)))
            if len(path) > max(best + _PATIENCE, 2 * _PATIENCE):
                break
        weights = np.array([widened(own, len(self.splits[0].moments.working)) for own in path])
        pilot = weights[min(best + _PILOT_LAG, len(path) - 1)].copy()
        self._offer("path", grid[: len(path)], weights, errors=np.array(errors))
        return grid[best], pilot

    def screened(self) -> None:
        """Try, without any penalty, the few features that are most associated with the response on their own.

        Where a signal is shared by correlated features, the path keeps only some of them.
        """
        working = self.splits[0].moments.working
        sizes = _SCREENED_SIZES[min(len(working), self.budget.limits.sum()) >= _SCREENED_SIZES]
        weights = np.zeros((len(sizes), len(self.splits), len(working), len(self.problem.emphasis)))
        for s, split in enumerate(self.splits):
            target = self.problem.target(split, working)
            rows = np.argsort(-self.problem.strength(target))[: sizes[-1]]
            gram = submatrix(split.gram, rows) + 3 * self.problem.ridge * np.eye(len(rows))
            for own, size in zip(weights[:, s], sizes, strict=True):
                own[rows[:size]] = np.linalg.solve(gram[:size, :size], target[rows[:size]])
        self._offer("screened", np.zeros(len(sizes)), weights)

    def reweighted(self, penalty: float, pilot: np.ndarray) -> None:
        """Try the pilot's features again, each with a penalty that falls with its weight (the adaptive lasso)."""
        lengths = np.linalg.norm(pilot, axis=-1)
        factors = (lengths.max(axis=1, keepdims=True) * reciprocal(lengths)) ** 1.5
        penalties = penalty * _REWEIGHTED_GRID
        self._offer("reweighted", penalties, self._solve_within(pilot, penalties, factors), factors)

    def greedy(self, penalty: float, pilot: np.ndarray) -> None:
        """Try a panel picked from the pilot's features one by one, which wastes no place on a redundant feature."""
        starts = np.zeros_like(pilot)
        for s, split in enumerate(self.splits):
            rows = greedy_rows(split, self.problem, self.budget, pilot[s])
            starts[s, rows] = pilot[s, rows]
        penalties = np.array([penalty, 0])
        self._offer("greedy", penalties, self._solve_within(starts, penalties, np.ones(pilot.shape[:2])))

    def relaxed(self) -> None:
        """Try the best solution's features with less and less of its penalty."""
        choice = self.choice
        if choice.weights[0].any() and choice.penalty > 0:
            penalties = choice.penalty * _RELAXED_GRID
            weights = self._solve_within(choice.weights, penalties, choice.factors)
            self._offer("relaxed", penalties, weights, choice.factors)

    def record(self) -> dict[str, Any]:
        """Return the curves as arrays of curves x penalties, filled up with NaN."""
        length = max(len(curve.penalties) for curve in self.curves)

        def table(rows: Iterable[np.ndarray]) -> np.ndarray:
            return np.array([np.r_[row, np.full(length - len(row), np.nan)] for row in rows])

        root = np.sqrt(len(self.splits) - 1)
        return {
            "curves": [curve.name for curve in self.curves],
            "penalties": table(curve.penalties for curve in self.curves),
            "n_features": table(curve.n_features for curve in self.curves),
            "errors": table(curve.errors.mean(axis=1) for curve in self.curves),
            "standard_errors": table(curve.errors.std(axis=1, ddof=1) / root for curve in self.curves),
            "chosen_point": [count_features(self.choice.weights[0]), self.choice.errors.mean()],
            "measure": "held-out squared error",
        }

    def _solve_within(self, starts: np.ndarray, penalties: np.ndarray, factors: np.ndarray) -> np.ndarray:
        weights = np.zeros((len(penalties), *starts.shape))

        def solve(s: int) -> None:
            rows = np.flatnonzero(starts[s].any(axis=1))
            path = self.problem.solve(self.splits[s], rows, penalties, starts[s, rows], factors[s, rows])
            weights[:, s, rows] = list(path)

        self.splits[0].moments.map(solve, range(len(self.splits)))
        return weights

    def _offer(
        self,
        name: str,
        penalties: np.ndarray,
        weights: np.ndarray,
        factors: np.ndarray | None = None,
        errors: np.ndarray | None = None,
    ) -> None:
        factors = np.ones(weights.shape[1:3]) if factors is None else factors
        if self._cut_to_budget(penalties, weights, factors) or errors is None:
            errors = self.problem.errors(self.splits, weights)
        sizes = count_features(weights[:, 0])
        self.curves.append(Curve(name, penalties, sizes, errors))
        costs = errors * (1 + self._feature_price * sizes[:, None])
        is_first = len(self.curves) == 1
        eligible = (sizes == 0) | (sizes >= min(self._at_least, sizes.max())) if is_first else sizes >= self._at_least
        best = np.where(eligible, costs.mean(axis=1), np.inf).argmin()
        if is_first or (eligible[best] and self._improves(costs[best])):
            self.choice = Choice(name, float(penalties[best]), weights[best].copy(), factors, errors[best])

    def _improves(self, costs: np.ndarray) -> bool:
        """Ask for half a standard error to leave the plain path, as the best of many tries is flattered."""
        gains = self.choice.errors * (1 + self._feature_price * count_features(self.choice.weights[0])) - costs
        return gains.mean() > (gains.std(ddof=1) / np.sqrt(len(gains)) / 2 if self.choice.curve == "path" else 0)

    def _cut_to_budget(self, penalties: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> bool:
        """Solve each solution that is too large again on its largest rows, in place; tell whether there was one."""
        moments = self.splits[0].moments

        def cut(position: list[int]) -> bool:
            step, s = position
            own = weights[step, s]
            rows = self.budget.keep(moments.working, np.linalg.norm(own, axis=1))
            if len(rows) == count_features(own):
                return False
            (kept,) = self.problem.solve(self.splits[s], rows, [penalties[step]], own[rows], factors[s, rows])
            own[:], own[rows] = 0, kept
            return True

        return any(moments.map(cut, np.argwhere(count_features(weights) > self.budget.limits.min()).tolist()))


def greedy_rows(split: Split, problem: Problem, budget: Budget, pilot: np.ndarray) -> np.ndarray:
    """Return the rows of the working set that fill the budget, from among the pilot's."""
    rows = np.flatnonzero(pilot.any(axis=1))
    features = split.moments.working[rows]
    return rows[budget.fill(features, submatrix(split.gram, rows), problem.target(split, features))]
