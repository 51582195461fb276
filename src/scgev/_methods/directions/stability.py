"""Selection frequencies over random halves of the cells, or of the samples."""

import numpy as np

from ..._solve.budget import Budget
from ..._solve.moments import Split
from ..._solve.path import penalty_path
from ..._validate.stability import halves
from .coding import Coded
from .forward import Forward
from .selection import Selection, greedy_rows

_N_GROUPS = 10  # a half is five of them, so every half follows from the same few passes
_GRID = np.geomspace(1, 0.005, 50)


def selection_frequencies(
    coded: Coded,
    selection: Selection,
    panel: Budget,
    n_subsamples: int,
    rng: np.random.Generator,
    forward: tuple[Forward, int] | None,
) -> np.ndarray:
    """Return the share of halves on which each feature is among the first that the path selects.

    `panel` is the size of the fit's own selection. A greedy or a forward step of the fit is repeated on each half.
    """
    moments, problem = coded.moments(coded.design.folds(_N_GROUPS, by="sample"))[1], selection.problem
    is_greedy = any(curve.name == "greedy" for curve in selection.curves)
    n_candidates = panel.limits.sum() * (3 if is_greedy else 1)
    if problem.huber is not None:
        moments.fetch(np.arange(len(panel.parts)))
    n_groups, counts = len(moments.counts), np.zeros(len(panel.parts))
    for half in halves(n_groups, n_subsamples, rng):
        split = Split(moments, half)
        *_, stretch = penalty_path([split], problem, problem.largest_penalty(split) * _GRID, n_candidates)
        weights = stretch[-1, 0]
        if is_greedy:
            rows = greedy_rows(split, problem, panel, weights)
        else:
            rows = panel.keep(moments.working, np.linalg.norm(weights, axis=1))
        features = moments.working[rows]
        if forward is not None:
            refiner, rank = forward
            train = split.train[moments.folds[refiner.holdout.rows]]
            features = refiner.fit(train, features, weights[rows], range(rank, rank + 1))[0]
        counts[features] += 1
    return counts / n_subsamples
