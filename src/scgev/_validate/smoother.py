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
        return Smoother.around(rng.permutation(len(scores))[: 0 if linear else _MAX_CENTRES], scores, whiten, targets)

    @staticmethod
    def around(rows: np.ndarray, scores: np.ndarray, whiten: np.ndarray, targets: np.ndarray) -> Smoother:
        """Put bumps on some `rows`, at most half of all, and choose the ridge by generalised cross-validation."""
        n, position, level = len(scores), scores @ whiten, targets.mean(axis=0)
        centres, targets = position[rows[: n // 2]], targets - level
        features = _features(position, centres)
        mean = features.mean(axis=0)
        energy, axes = np.linalg.eigh((features - mean).T @ (features - mean))
        moments, damped = axes.T @ ((features - mean).T @ targets), energy.clip(min=0) + n * _RIDGES[:, None]
        kept = energy / damped
        error = np.square(targets).sum() - (2 - kept) / damped @ np.square(moments).sum(axis=1)
        slopes = axes @ (moments / damped[np.argmin(error / np.square(n - kept.sum(axis=1)))][:, None])
        return Smoother(whiten, centres, slopes, level - mean @ slopes)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Predict the columns that were fitted."""
        return _features(scores @ self.whitening, self.centres) @ self.slopes + self.intercept


def _features(position: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = (position**2).sum(axis=1)[:, None] - 2 * position @ centres.T + (centres**2).sum(axis=1)
    return np.hstack([position, np.exp(-squares / max(position.shape[1], 1))])
