"""The warm-started penalty path of every split, on a working set that grows until the KKT conditions hold."""

from collections.abc import Iterator, Sequence

import numpy as np

from .moments import FoldMoments, Split
from .problem import TOLERANCE, Problem

_STRETCH = 4  # penalties that are solved between two checks of the features outside the working set
_MAX_GRADIENTS = 2**24  # values in one such check
_SMALLEST_FETCH = (64, 256)  # for few cells and for many, where reading the matrix costs about as much again


def penalty_path(
    splits: Sequence[Split], problem: Problem, penalties: np.ndarray, max_features: int
) -> Iterator[np.ndarray]:
    """Yield the next few penalties' weights, penalties x splits x working set x scores.

    The path ends with the first solution of the first split that has more than `max_features` features.
    """
    moments = splits[0].moments
    targets = np.stack([problem.target(split) for split in splits], axis=1).astype(np.float32)
    # Where a check is dear, it is made for the last penalties of a longer stretch only: a feature that stays out at a
    # small penalty all but never enters at a larger one. A first fetch that holds the whole path then pays, too.
    n_checked = int(np.clip(_MAX_GRADIENTS // targets.size, 1, _STRETCH))
    length, first = (_STRETCH, 0) if n_checked == _STRETCH else (2 * _STRETCH, min(2 * max_features, 2_000))
    if not len(moments.working):
        _grow(moments, problem.strength(targets).max(axis=1), 0, first)
    last = np.zeros((len(splits), 0, moments.n_scores))
    while len(penalties):
        last = widened(last, len(moments.working))
        stretch = _solve_stretch(splits, problem, penalties[:length], last, max_features)
        n_trusted = max(len(stretch) - n_checked, 0)
        excess = _excess(splits, problem, targets, stretch[n_trusted:], penalties[n_trusted : len(stretch)])
        n_passed = int(np.argmax(np.r_[excess.max(axis=0) > 1 + TOLERANCE, True]))
        n_exact = n_passed and n_trusted + n_passed
        if n_exact:
            yield stretch[:n_exact]
            last = stretch[n_exact - 1]
            if count_features(last[0]) > max_features:
                return
        if n_exact < len(stretch):
            _grow(moments, excess[:, n_passed:].mean(axis=1), int((excess[:, -1] > 1).sum()))
        penalties = penalties[n_exact:]


def count_features(weights: np.ndarray) -> np.ndarray:
    """Count the nonzero rows of stacked features x scores weights."""
    return weights.any(axis=-1).sum(axis=-1)


def widened(weights: np.ndarray, n_rows: int) -> np.ndarray:
    """Append zero rows for the features that have joined the working set since."""
    wide = np.zeros((*weights.shape[:-2], n_rows, weights.shape[-1]))
    wide[..., : weights.shape[-2], :] = weights
    return wide


def _solve_stretch(
    splits: Sequence[Split], problem: Problem, penalties: np.ndarray, starts: np.ndarray, max_features: int
) -> np.ndarray:
    paths = [problem.solve(split, None, penalties, start) for split, start in zip(splits, starts, strict=True)]
    stretch = []
    for _ in penalties:
        stretch.append(splits[0].moments.map(next, paths))
        if count_features(stretch[-1][0]) > max_features:
            break
    return np.array(stretch)


def _excess(
    splits: Sequence[Split], problem: Problem, targets: np.ndarray, stretch: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Return features x penalties: the largest gradient of any split over the penalty, and 0 in the working set."""
    moments, (n_penalties, n_splits, n_rows, n_scores) = splits[0].moments, stretch.shape
    if n_rows == len(targets):
        return np.zeros((n_rows, n_penalties))
    weights = stretch.transpose(1, 2, 0, 3).reshape(n_splits, n_rows, -1)
    gradients = targets[:, :, None] - _covariance_times(splits, weights).reshape(-1, n_splits, n_penalties, n_scores)
    excess = problem.strength(gradients).max(axis=1) / penalties
    excess[moments.working] = 0
    return excess


def _covariance_times(splits: Sequence[Split], weights: np.ndarray) -> np.ndarray:
    """Return features x splits x columns: each split's ΣW over all features, for splits x working set x columns W."""
    moments, (n_splits, n_rows, width) = splits[0].moments, weights.shape
    shares = np.repeat(np.stack([split.shares for split in splits], axis=1), width, axis=1)
    products = moments.products(shares, weights.transpose(1, 0, 2).reshape(n_rows, -1)).reshape(-1, n_splits, width)
    for s, split in enumerate(splits):
        slopes = split.feature_slopes[moments.working].T @ weights[s]
        products[:, s] -= split.confounding.astype(np.float32) @ slopes.astype(np.float32)
    return products


def _grow(moments: FoldMoments, urgency: np.ndarray, n_wanted: int, least: int = 0) -> None:
    """Fetch the most urgent features. Too small a set overstates how many are wanted, so it at most doubles."""
    known = len(moments.working)
    size = int(max(np.clip(np.sqrt(moments.counts.sum()), *_SMALLEST_FETCH), min(1.5 * n_wanted, known), least))
    urgency[moments.working] = -1
    outside = len(urgency) - known
    moments.fetch(np.sort(np.argsort(-urgency)[: outside if outside < 1.3 * size else size]))
