"""Ridge regression on a few scores, straight or bent."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.spatial.distance import cdist

from .._linalg.whitening import whitening
from .._records import Record

_MAX_CENTRES = 100
_RIDGES = np.logspace(-4, 1, 11)


@dataclass(frozen=True)
class Smoother(Record):
    """Ridge regression on the whitened scores and on Gaussian bumps around `centres`, of which there may be none."""

    whitening: Annotated[np.ndarray, "comps whitened"]
    centres: Annotated[np.ndarray, "centres whitened"]
    slopes: Annotated[np.ndarray, "bumps inputs"]
    intercept: Annotated[np.ndarray, "inputs"]

    @staticmethod
    def of(scores: np.ndarray, targets: np.ndarray, *, linear: bool, rng: np.random.Generator) -> Smoother:
        """Fit to centred targets, with the ridge chosen by generalised cross-validation."""
        n, whiten = len(scores), whitening(scores.T @ scores / len(scores))
        position = scores @ whiten
        centres = position[rng.permutation(n)[: 0 if linear else min(_MAX_CENTRES, n // 2)]]
        features = _features(position, centres)
        mean = features.mean(axis=0)
        energy, axes = np.linalg.eigh((features - mean).T @ (features - mean))
        moments, damped = axes.T @ ((features - mean).T @ targets), energy.clip(min=0) + n * _RIDGES[:, None]
        kept = energy / damped
        error = np.square(targets).sum() - (2 - kept) / damped @ np.square(moments).sum(axis=1)
        slopes = axes @ (moments / damped[np.argmin(error / np.square(n - kept.sum(axis=1)))][:, None])
        return Smoother(whiten, centres, slopes, -mean @ slopes)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Predict the columns that were fitted."""
        return _features(scores @ self.whitening, self.centres) @ self.slopes + self.intercept


def _features(position: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.hstack([position, np.exp(-cdist(position, centres, "sqeuclidean") / max(position.shape[1], 1))])
