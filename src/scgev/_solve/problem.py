"""The penalised problem that is solved on every split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .huber import huber_pull, solve_huber
from .moments import Split
from .solver import solve

# The KKT violation that is allowed, as a share of the penalty. Folds only rank the penalties.
TOLERANCE, FOLD_TOLERANCE = 1e-4, 5e-3
_HUBER_SLACK = 10  # that loss squares the condition number


@dataclass(frozen=True)
class Problem:
    """The loss and the penalty's form. `emphasis` multiplies each response score; `huber` is that loss's threshold."""

    emphasis: np.ndarray
    group: bool = True
    ridge: float = 0.0
    huber: float | None = None

    def target(self, split: Split, features: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return U."""
        return split.target[features] * self.emphasis

    def strength(self, gradient: np.ndarray) -> np.ndarray:
        """Return the penalty below which a row with this gradient leaves zero."""
        return np.sqrt(np.einsum("...k,...k->...", gradient, gradient)) if self.group else np.abs(gradient).max(axis=-1)

    def largest_penalty(self, split: Split) -> float:
        """Return the least penalty that selects nothing."""
        if self.huber is None:
            pull = self.target(split)
        else:
            pull = huber_pull(split.gram, self.target(split, split.moments.working), self.huber)
        return max(float(self.strength(pull).max()), 1e-4) * (1 + 1e-9)

    def solve(
        self,
        split: Split,
        rows: np.ndarray | None,
        penalties: Sequence[float] | np.ndarray,
        start: np.ndarray | None = None,
        factors: np.ndarray | float = 1.0,
    ) -> Iterator[np.ndarray]:
        """Solve for each penalty in turn, on the working set or some of its rows; `factors` weighs their penalties."""
        working, share = split.moments.working, TOLERANCE if split.train.all() else FOLD_TOLERANCE
        gram = split.gram if rows is None else split.gram[rows]
        if self.huber is not None:
            solver = partial(solve_huber, gram.T, self.target(split, working), threshold=self.huber)
            share *= _HUBER_SLACK
        elif rows is None:
            solver = partial(solve, gram, self.target(split, working), ridge=self.ridge)
        else:
            solver = partial(solve, gram.take(rows, axis=1), self.target(split, working[rows]), ridge=self.ridge)
        for penalty in penalties:
            tolerance = share * max(penalty, 1e-3)
            device = split.moments.Z.device
            start = solver(penalty * factors, group=self.group, start=start, tolerance=tolerance, device=device)
            yield start

    def errors(self, splits: Sequence[Split], weights: np.ndarray) -> np.ndarray:
        """Return ... x folds held-out mean squared errors, for ... x splits x working set x scores weights."""
        counts = splits[0].moments.counts
        shares = self.emphasis**2 / (self.emphasis**2).sum() / counts.mean()
        unscaled = np.moveaxis(weights / self.emphasis, -3, 0)
        errors = splits[0].moments.map(lambda s: splits[s].held_out_error(unscaled[s]) @ shares, range(1, len(splits)))
        totals = np.stack(errors, axis=-1)
        # The mean over folds is that over cells, and unequal sizes alone add nothing to their spread.
        return totals + (1 - counts / counts.mean()) * totals.mean(axis=-1, keepdims=True)
