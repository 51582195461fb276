"""From a cell's scores to its prediction. Each predictor is a few plain arrays, so that it can be stored."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import softmax

from .._records import Record
from .polynomial import monomials


@dataclass(frozen=True)
class Polynomial(Record):
    """A polynomial in the indices ``scores @ slopes``, held constant outside ``bounds`` and kept within ``limits``."""

    slopes: Annotated[np.ndarray, "inputs indices"]
    coefficients: Annotated[np.ndarray, "terms"]
    degree: int
    bounds: np.ndarray
    limits: Annotated[np.ndarray, "ends"]

    @staticmethod
    def line(slopes: np.ndarray, intercept: float) -> Polynomial:
        """Return the straight line, without bounds."""
        everything = np.array([-np.inf, np.inf])
        return Polynomial(slopes[:, None], np.array([intercept, 1]), 1, everything, everything)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the predicted response."""
        indices = (scores @ self.slopes).clip(*self.bounds)
        return (self.coefficients @ monomials(indices.T, self.degree)).clip(*self.limits)


@dataclass(frozen=True)
class Discriminant(Record):
    """Linear class boundaries with priors. For a numeric response the classes are slices with mean ``values``."""

    slopes: Annotated[np.ndarray, "inputs classes"]
    intercepts: Annotated[np.ndarray, "classes"]
    log_priors: Annotated[np.ndarray, "classes"]
    values: Annotated[np.ndarray, "classes"]
    #: Where the log odds of a slice over the one before lie in its gap, a row is between the two.
    gaps: Annotated[np.ndarray, "steps ends"] | None = None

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
            if flatter.probabilities(scores).max(axis=1).mean() <= accuracy:
                break
        return flatter

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the response or, as between the days of a time course, interpolate."""
        posterior = self.probabilities(scores)
        predicted = posterior @ self.values
        if self.gaps is not None:
            for k, (odds, (low, high)) in enumerate(
                zip(np.diff(self.evidence(scores), axis=1).T, self.gaps, strict=True)
            ):
                between = (low < odds) & (odds < high) & (posterior[:, k : k + 2].sum(axis=1) > 0.5)
                predicted[between] = np.interp(odds[between], (low, high), self.values[k : k + 2])
        return predicted


type Predictor = Polynomial | Discriminant
