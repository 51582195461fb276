"""Limits on the number of features, and two ways to meet them."""

from dataclasses import dataclass

import numpy as np

_GREEDY_RIDGE = 0.1


@dataclass(frozen=True)
class Budget:
    """The most features to keep from each part of the matrix; `parts` gives each feature's part."""

    limits: np.ndarray
    parts: np.ndarray

    def keep(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the positions of the largest nonzero sizes that fit."""
        order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
        parts = self.parts[features[order]]
        return np.sort(np.concatenate([order[parts == part][:limit] for part, limit in enumerate(self.limits)]))

    def fill(self, features: np.ndarray, gram: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the positions that fill the budget when each in turn is the one that lowers the loss most."""
        gram, target = gram + _GREEDY_RIDGE * np.eye(len(gram)), target.copy()
        parts, room, is_taken = self.parts[features], self.limits.copy(), np.zeros(len(features), bool)
        while len(free := np.flatnonzero(~is_taken & (room[parts] > 0))):
            best = free[((target[free] ** 2).sum(axis=1) / gram[free, free]).argmax()]
            slopes = gram[best] / gram[best, best]
            target -= np.outer(slopes, target[best])
            gram -= np.outer(slopes, gram[best])
            is_taken[best] = True
            room[parts[best]] -= 1
        return np.flatnonzero(is_taken)


def default_budget(n_cells: int, rank: int) -> int:
    """Return the most features that a fit selects unless told otherwise."""
    return min(240 + 10 * max(rank, 1), n_cells)
