"""Ridge regression on a few scores, straight or bent."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._linalg.whitening import whitening
from .._records import Record

_MAX_CENTRES = 100
_RIDGES = np.logspace(-5, 1, 13)


@dataclass(frozen=True)
class Smoother(Record):
    """Ridge regression on the whitened scores and on Gaussian bumps around `centres`, of which there may be none."""

    whitening: Annotated[np.ndarray, "smoothed whitened"]
    centres: Annotated[np.ndarray, "centres whitened"]
    slopes: Annotated[np.ndarray, "bumps inputs"]
    intercept: Annotated[np.ndarray, "inputs"]

    @staticmethod
    def of(scores: np.ndarray, targets: np.ndarray, *, linear: bool, rng: np.random.Generator) -> Smoother:
        """Fit to centred scores and targets."""
        whiten = whitening(scores.T @ scores / len(scores))
        rows = rng.permutation(len(scores))[: 0 if linear else _MAX_CENTRES]
        return Smoother.by_split(rows, scores, whiten, targets, [np.ones(len(scores), bool)])[0][0]

    @staticmethod
    def by_split(
        rows: np.ndarray, scores: np.ndarray, whiten: np.ndarray, targets: np.ndarray, trains: list[np.ndarray]
    ) -> tuple[list[Smoother], np.ndarray]:
        """Put bumps on some `rows`, at most half of all, and fit each mask of `trains`. Return the outputs too."""
        position = scores @ whiten
        centres = position[rows[: len(scores) // 2]]
        features = _features(position, centres)
        both, width = np.hstack([features, targets, np.ones((len(scores), 1))]), features.shape[1]
        total, smoothers = both.T @ both, []
        for train in trains:
            sums = total - (left_out := both[~train]).T @ left_out
            n, mean = sums[-1, -1], sums[-1, :-1] / sums[-1, -1]
            slopes = _ridge(sums[:-1, :-1] - n * np.outer(mean, mean), width, n)
            smoothers.append(Smoother(whiten, centres, slopes, mean[width:] - mean[:width] @ slopes))
        return smoothers, np.array([features @ own.slopes + own.intercept for own in smoothers])

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Predict the columns that were fitted."""
        return _features(scores @ self.whitening, self.centres) @ self.slopes + self.intercept


def _features(position: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = (position**2).sum(axis=1)[:, None] - 2 * position @ centres.T + (centres**2).sum(axis=1)
    return np.hstack([position, np.exp(-squares / max(position.shape[1], 1))])


def _ridge(scatter: np.ndarray, width: int, n: float) -> np.ndarray:
    """Regress the later columns on the first `width`, with the ridge that generalised cross-validation chooses."""
    energy, axes = np.linalg.eigh(scatter[:width, :width])
    moments, damped = axes.T @ scatter[:width, width:], energy.clip(min=0) + n * _RIDGES[:, None]
    kept = energy / damped
    error = np.trace(scatter[width:, width:]) - (2 - kept) / damped @ np.square(moments).sum(axis=1)
    return axes @ (moments / damped[np.argmin(error / np.square(n - kept.sum(axis=1)))][:, None])
