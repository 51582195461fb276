"""From a cell's scores to its prediction. Each predictor is a few plain arrays, so that it can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from .._linalg import map_in_threads
from .polynomial import monomials

_ROWS_AT_A_TIME = 2**14


@dataclass(frozen=True)
class Polynomial:
    """A polynomial in the indices ``scores @ slopes``, held constant outside ``bounds`` and kept within ``limits``."""

    slopes: np.ndarray
    coefficients: np.ndarray
    degree: int
    bounds: np.ndarray
    limits: np.ndarray

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the predicted response."""
        indices = (scores @ self.slopes).clip(*self.bounds)
        return (self.coefficients @ monomials(indices.T, self.degree)).clip(*self.limits)


@dataclass(frozen=True)
class Discriminant:
    """Linear class boundaries with priors. For a numeric response the classes are slices with mean ``values``."""

    slopes: np.ndarray
    intercepts: np.ndarray
    log_priors: np.ndarray
    values: np.ndarray

    def evidence(self, scores: np.ndarray) -> np.ndarray:
        """Return each class's log-likelihood, up to a constant."""
        return scores @ self.slopes + self.intercepts

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return rows x classes."""
        return softmax(self.evidence(scores) + self.log_priors, axis=1)

    def tempered(self, factor: float) -> Discriminant:
        """Multiply the evidence, and not the priors, by a factor."""
        return replace(self, slopes=self.slopes * factor, intercepts=self.intercepts * factor)

    def no_surer_than(self, accuracy: float, scores: np.ndarray) -> Discriminant:
        """Flatten the probabilities, keeping every decision, until the mean confidence on `scores` is this accuracy."""
        for factor in np.geomspace(1, 1e-4, 40):
            flatter = replace(self.tempered(factor), log_priors=self.log_priors * factor)
            if flatter.classify(scores)[1].mean() <= accuracy:
                break
        return flatter

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the response."""
        return np.concatenate([*map_in_threads(lambda chunk: self.probabilities(chunk) @ self.values, _chunks(scores))])

    def classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the most probable class and its probability."""
        posteriors = map_in_threads(self.probabilities, _chunks(scores))
        codes, confidence = zip(*((own.argmax(axis=1), own.max(axis=1)) for own in posteriors), strict=True)
        return np.concatenate(codes), np.concatenate(confidence)


type Predictor = Polynomial | Discriminant


def restore_predictor(stored: Mapping[str, Any]) -> Predictor:
    """Rebuild a predictor from its fields."""
    return Polynomial(**stored) if "degree" in stored else Discriminant(**stored)


def _chunks(scores: np.ndarray) -> list[np.ndarray]:
    return np.split(scores, range(_ROWS_AT_A_TIME, len(scores), _ROWS_AT_A_TIME))
