"""Prediction of the response from folded scores, and its calibration on held-out predictions."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from .factors import RowSpace

_MAX_CENTRES = 100
_RIDGES = np.logspace(-4, 1, 11)


@dataclass
class Head:
    """Ridge regression on the whitened scores and on Gaussian bumps around `centres`, of which there may be none."""

    whitening: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Predict the columns that the head was fitted to."""
        return _features(scores @ self.whitening, self.centres) @ self.slopes + self.intercept


def fit_head(scores: np.ndarray, targets: np.ndarray, *, linear: bool, rng: np.random.Generator) -> Head:
    """Fit to centred targets, with the ridge chosen by generalised cross-validation."""
    n, space = len(scores), RowSpace(scores)
    whitening = space.lift(np.diag(np.sqrt(n / space.energy))).T
    position = scores @ whitening
    centres = position[rng.permutation(n)[: 0 if linear else min(_MAX_CENTRES, n // 2)]]
    features = _features(position, centres)
    mean = features.mean(axis=0)
    space = RowSpace(features - mean)
    moments, damped = space.coordinates.T @ targets, space.energy + n * _RIDGES[:, None]
    kept = space.energy / damped
    error = np.square(targets).sum() - (2 - kept) / damped @ np.square(moments).sum(axis=1)
    best = np.argmin(error / np.square(n - kept.sum(axis=1)))
    slopes = space.lift(moments.T / damped[best]).T
    return Head(whitening, centres, slopes, -mean @ slopes)


def calibrating_slope(observed: np.ndarray, predicted: np.ndarray) -> float:
    """Return the best factor for held-out predictions, which a wide fit leaves too small; never below zero."""
    covariance = float((observed * predicted).sum())
    return covariance / float(np.square(predicted).sum()) if covariance > 0 else 0.0


def class_logits(predicted: np.ndarray, codes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return slopes and offsets that turn predicted class scores into logits, by Platt scaling on held-out ones."""
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    coding, prior = scores[first].T, np.log(counts / len(codes))
    evidence = predicted @ coding
    # Smoothed labels keep the temperature finite where the classes separate.
    labels = (np.eye(len(counts))[codes] * len(codes) + 1) / (len(codes) + len(counts))

    def loss(temperature: float) -> float:
        return -(labels * special.log_softmax(prior + temperature * evidence, axis=1)).sum()

    return optimize.minimize_scalar(loss, bounds=(0, 100), method="bounded").x * coding, prior


def _features(position: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.hstack([position, np.exp(-cdist(position, centres, "sqeuclidean") / position.shape[1])])
