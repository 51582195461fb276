"""From a cell's scores to its prediction. Each predictor is a few plain arrays, so that it can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from .polynomial import monomials

_ROWS_AT_A_TIME = 2**16
_VARIANCE_FLOOR = 1e-4  # of the total, for classes that the scores separate perfectly


@dataclass(frozen=True)
class Polynomial:
    """A polynomial in the indices ``scores @ slopes``, held constant outside ``bounds``."""

    slopes: np.ndarray
    coefficients: np.ndarray
    degree: int
    bounds: np.ndarray

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the predicted response."""
        return self.coefficients @ monomials((scores @ self.slopes).clip(*self.bounds).T, self.degree)


@dataclass(frozen=True)
class Discriminant:
    """Linear discriminant analysis with priors. For a numeric response the classes are slices with mean ``values``."""

    slopes: np.ndarray
    intercepts: np.ndarray
    log_priors: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, values: np.ndarray) -> "Discriminant":
        """Fit the means and the pooled covariance. A class without weight is never predicted."""
        totals = np.maximum(np.bincount(codes, weights, len(values)), 1e-30)
        sums = np.stack([np.bincount(codes, weights * score, len(values)) for score in scores.T], axis=1)
        means, overall = sums / totals[:, None], sums.sum(axis=0) / totals.sum()
        total = (scores.T * weights) @ scores - totals.sum() * np.outer(overall, overall)
        between = ((means - overall).T * totals) @ (means - overall)
        within = ((1 + _VARIANCE_FLOOR) * total - between) / totals.sum()
        slopes = np.linalg.pinv(within, rcond=1e-7, hermitian=True) @ (means - overall).T
        intercepts = -((means + overall).T * slopes).sum(axis=0) / 2
        return cls(slopes, intercepts, np.log(totals / totals.sum()), values)

    def evidence(self, scores: np.ndarray) -> np.ndarray:
        """Return each class's log-likelihood, up to a constant."""
        return scores @ self.slopes + self.intercepts

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return rows x classes."""
        return softmax(self.evidence(scores) + self.log_priors, axis=1)

    def tempered(self, factor: float) -> "Discriminant":
        """Multiply the evidence, and not the priors, by a factor."""
        return replace(self, slopes=self.slopes * factor, intercepts=self.intercepts * factor)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the response."""
        return np.concatenate([self.probabilities(chunk) @ self.values for chunk in _chunks(scores)])

    def classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the most probable class and its probability."""
        posteriors = map(self.probabilities, _chunks(scores))
        codes, confidence = zip(*((own.argmax(axis=1), own.max(axis=1)) for own in posteriors), strict=True)
        return np.concatenate(codes), np.concatenate(confidence)


Predictor: TypeAlias = Polynomial | Discriminant


def restore_predictor(stored: Mapping[str, Any]) -> Predictor:
    """Rebuild a predictor from its fields."""
    return Polynomial(**stored) if "degree" in stored else Discriminant(**stored)


def temperature(evidence: np.ndarray, log_priors: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor on out-of-fold evidence that gives the least log loss.

    One cell's worth of weight goes to the other classes, so that a perfect record does not become certainty.
    """
    doubt, rows = 1 / (len(codes) + 2), np.arange(len(codes))
    evidence, log_priors = evidence.astype(np.float32), log_priors.astype(np.float32)

    def log_loss(log_factor: float) -> float:
        posterior = log_softmax(np.float32(np.exp(log_factor)) * evidence + log_priors, axis=1)
        return float(-weights @ ((1 - doubt) * posterior[rows, codes] + doubt * posterior.mean(axis=1)))

    return float(np.exp(minimize_scalar(log_loss, bounds=(-10, 1.5), options={"xatol": 0.02}).x))


def _chunks(scores: np.ndarray) -> list[np.ndarray]:
    return np.split(scores, range(_ROWS_AT_A_TIME, len(scores), _ROWS_AT_A_TIME))
