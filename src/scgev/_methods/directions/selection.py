"""Choosing the penalty, the reweighting and the relaxation by cross-validation, within a budget of features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._linalg import reciprocal
from ..._solve.budget import Budget, default_budget
from ..._solve.gram_rows import submatrix
from ..._solve.moments import Split
from ..._solve.path import count_features, penalty_path, widened
from ..._solve.problem import Problem
from ..._validate.search import Family
from .settings import Settings

_GRID = np.geomspace(1, 0.005, 36)  # of the largest penalty
_REWEIGHTED_GRID = np.geomspace(2, 0.005, 8)  # of the path's best penalty
_RELAXED_GRID = np.array([0.5, 0.2, 0.0])  # of a solution's own penalty
_SCREENED_SIZES = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30])
_PATIENCE = 3  # penalties past the least error at which the path stops
_FEATURE_PRICE = 0.1  # a fit with as many features as cells must lower the error by this share
_MAX_GREEDY = 150  # the largest panel that is also picked one feature at a time
_PILOT_LAG = 2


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
    """The `Learner` of SIR and LDA: the path, and families of solutions that start from its best."""

    def __init__(
        self, splits: Sequence[Split], problem: Problem, budget: Budget, settings: Settings, rank: int
    ) -> None:
        self.splits, self.problem, self.budget, self.settings = splits, problem, budget, settings
        n_cells = len(splits[0].moments.folds)
        self._longest = max(budget.limits.sum(), default_budget(n_cells, rank))
        self._price = _FEATURE_PRICE / n_cells if settings.tuned else 0.0
        self.curves: list[Curve] = []

    def families(self, best: Callable[[], Choice]) -> Iterator[Family[Choice]]:
        """Yield the path, then with tuning the reweighted, screened, greedy and relaxed solutions."""
        settings, grid = self.settings, self.problem.largest_penalty(self.splits[0]) * _GRID
        if settings.penalty is not None:
            grid = np.r_[grid[grid > settings.penalty], settings.penalty]
            *_, stretch = penalty_path(self.splits, self.problem, grid, np.iinfo(int).max)
            yield self._family("path", grid[-1:], stretch[-1:], None)
            return
        weights, errors = self._path(grid)
        step = int(errors.mean(axis=1).argmin())
        # Reweighting can only remove features, so it starts from a smaller penalty than the best.
        penalty, pilot = grid[step], weights[min(step + _PILOT_LAG, len(weights) - 1)].copy()
        yield self._family("path", grid[: len(weights)], weights, None, errors=errors)
        if not settings.tuned:
            return
        lengths = np.linalg.norm(pilot, axis=-1)
        factors = (lengths.max(axis=1, keepdims=True) * reciprocal(lengths)) ** 1.5  # the adaptive lasso
        yield self._within("reweighted", pilot, penalty * _REWEIGHTED_GRID, factors, best())
        if settings.group and settings.loss == "squared":
            yield self._family("screened", np.zeros(len(screened := self._screened())), screened, best())
        if settings.max_features is not None and self.budget.limits.min() < min(count_features(pilot[0]), _MAX_GREEDY):
            yield self._within("greedy", self._greedy(pilot), np.array([penalty, 0]), np.ones(lengths.shape), best())
        if (choice := best()).weights[0].any() and choice.penalty > 0:
            yield self._within("relaxed", choice.weights, choice.penalty * _RELAXED_GRID, choice.factors, choice)

    def _path(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Follow the path until its error rises or it grows too long; return its weights and errors."""
        path: list[np.ndarray] = []
        errors: list[np.ndarray] = []
        for stretch in penalty_path(self.splits, self.problem, grid, self._longest):
            path.extend(stretch)
            errors.extend(self.problem.errors(self.splits, stretch))
            if len(path) > max(int(np.argmin(np.mean(errors, axis=1))) + _PATIENCE, 2 * _PATIENCE):
                break
        return np.array([widened(own, len(self.splits[0].moments.working)) for own in path]), np.array(errors)

    def _screened(self) -> np.ndarray:
        """Fit the few features that are strongest alone, with no penalty. Of correlated ones the path keeps only some.

        Without this, the error on the thesis's categorical model 2 triples.
        """
        working = self.splits[0].moments.working
        sizes = _SCREENED_SIZES[min(len(working), self.budget.limits.sum()) >= _SCREENED_SIZES]
        weights = np.zeros((len(sizes), len(self.splits), len(working), len(self.problem.emphasis)))
        for s, split in enumerate(self.splits):
            target = self.problem.target(split, working)
            rows = np.argsort(-self.problem.strength(target))[: sizes.max(initial=0)]
            gram = submatrix(split.gram, rows) + 3 * self.problem.ridge * np.eye(len(rows))
            for own, size in zip(weights[:, s], sizes, strict=True):
                own[rows[:size]] = np.linalg.solve(gram[:size, :size], target[rows[:size]])
        return weights

    def _greedy(self, pilot: np.ndarray) -> np.ndarray:
        """Pick a panel from the pilot's features one by one, which wastes no place on a redundant feature."""
        starts = np.zeros_like(pilot)
        for s, split in enumerate(self.splits):
            rows = greedy_rows(split, self.problem, self.budget, pilot[s])
            starts[s, rows] = pilot[s, rows]
        return starts

    def record(self, choice: Choice) -> dict[str, Any]:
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
            "chosen_point": [count_features(choice.weights[0]), choice.errors.mean()],
            "measure": "held-out squared error",
        }

    def _within(
        self, name: str, starts: np.ndarray, penalties: np.ndarray, factors: np.ndarray, best: Choice
    ) -> Family[Choice]:
        """Solve again on the features of `starts`."""
        weights = np.zeros((len(penalties), *starts.shape))

        def solve(s: int) -> None:
            rows = np.flatnonzero(starts[s].any(axis=1))
            path = self.problem.solve(self.splits[s], rows, penalties, starts[s, rows], factors[s, rows])
            weights[:, s, rows] = list(path)

        self.splits[0].moments.map(solve, range(len(self.splits)))
        return self._family(name, penalties, weights, best, factors)

    def _family(
        self,
        name: str,
        penalties: np.ndarray,
        weights: np.ndarray,
        best: Choice | None,
        factors: np.ndarray | None = None,
        errors: np.ndarray | None = None,
    ) -> Family[Choice]:
        factors = np.ones(weights.shape[1:3]) if factors is None else factors
        if self._cut_to_budget(penalties, weights, factors) or errors is None:
            errors = self.problem.errors(self.splits, weights)
        sizes = count_features(weights[:, 0])
        self.curves.append(Curve(name, penalties, sizes, errors))
        least = self.settings.n_comps or 1
        is_eligible = (sizes == 0) | (sizes >= min(least, sizes.max())) if best is None else sizes >= least
        return Family(
            lambda number: Choice(name, float(penalties[number]), weights[number].copy(), factors, errors[number]),
            np.where(is_eligible[:, None], errors * (1 + self._price * sizes[:, None]), np.inf),
            # Half a standard error to leave the plain path, as the best of many tries is flattered.
            margin=0.5 if best and best.curve == "path" else 0.0,
        )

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
