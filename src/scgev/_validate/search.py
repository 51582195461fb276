"""The one search: families of candidates in turn, each judged on the folds that it did not see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Family[Candidate]:
    """Some fits, by number, and their held-out `costs`: candidates x folds or samples, and infinite to rule one out.

    To replace the best so far, a candidate must lower the mean cost by `margin` standard errors plus `least_gain`.
    """

    candidate: Callable[[int], Candidate]
    costs: np.ndarray
    margin: float = 0.0
    least_gain: float = 0.0


class Learner[Candidate](Protocol):
    """What a method supplies: its candidates, each fitted to every training set of the design's folds."""

    def families(self, best: Callable[[], Candidate]) -> Iterator[Family[Candidate]]:
        """Yield the candidates. A family after the first may build on the `best` so far."""


def search[Candidate](learner: Learner[Candidate]) -> tuple[Candidate, int]:
    """Return the best candidate, and how many were tried."""
    best: list[Candidate] = []
    costs, n_tried = np.zeros(0), 0
    for family in learner.families(lambda: best[0]):
        number = int(family.costs.mean(axis=1).argmin())
        n_tried += len(family.costs)
        if not best or _improves(costs - family.costs[number], family):
            best[:], costs = [family.candidate(number)], family.costs[number]
    return best[0], n_tried


def _improves(gains: np.ndarray, family: Family) -> bool:
    if not np.isfinite(gains).all():
        return False
    return bool(gains.mean() > family.margin * gains.std(ddof=1) / np.sqrt(len(gains)) + family.least_gain)
