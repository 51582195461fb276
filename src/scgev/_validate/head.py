"""The one prediction head: from scores to a number, or to a label with the probability that it is right.

A method calibrates a `Discriminant` on held-out rows with `classifiers.calibrate`, and keeps a `novelty.Familiar`.
For new cells it calls `Head.predict`, or `Prediction.of` on probabilities of its own, and then `doubted`.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._linalg import map_in_threads
from .._records import Record
from .novelty import Familiar
from .predictors import Discriminant, Polynomial
from .smoother import Smoother

_ROWS_AT_A_TIME = 2**14
_N_DRAWS = 32


@dataclass(frozen=True)
class Prediction:
    """Numbers, or class codes with their `confidence` and whether the row is like no labelled one."""

    values: np.ndarray
    confidence: np.ndarray | None = None
    novel: np.ndarray | None = None

    @staticmethod
    def of(probabilities: np.ndarray) -> Prediction:
        """Take the most probable of rows x classes."""
        return Prediction(probabilities.argmax(axis=1), probabilities.max(axis=1), np.zeros(len(probabilities), bool))

    @staticmethod
    def joined(parts: list[Prediction], rows: list[np.ndarray], size: int) -> Prediction:
        """Place each part at its rows, later ones over earlier. Other rows have NaN, or the code -1."""
        is_numeric = parts[0].confidence is None
        columns = {"values": np.full(size, np.nan if is_numeric else -1)}
        columns |= {} if is_numeric else {"confidence": np.full(size, np.nan), "novel": np.zeros(size, bool)}
        for part, own in zip(parts, rows, strict=True):
            for name, column in columns.items():
                column[own] = getattr(part, name)
        return Prediction(**columns)

    def doubted(self, chance_known: np.ndarray) -> Prediction:
        """Allow for types that the reference lacks: no label is right for those."""
        assert self.confidence is not None
        return Prediction(self.values, self.confidence * chance_known, chance_known < 0.5)


@dataclass(frozen=True)
class Head(Record):
    """A calibrated predictor and, for labels, what the labelled rows look like."""

    predictor: Polynomial | Discriminant
    is_numeric: bool
    familiar: Familiar | None = None
    #: Stands between the scores and the predictor.
    smoother: Smoother | None = None

    @property
    def n_scores(self) -> int:
        """How many scores it reads."""
        return len(self.predictor.slopes if self.smoother is None else self.smoother.whitening)

    def no_surer_than(self, accuracy: float, scores: np.ndarray) -> Head:
        """Flatten the probabilities of labels until the mean confidence on `scores` is this accuracy."""
        assert isinstance(self.predictor, Discriminant)
        inputs = scores if self.smoother is None else self.smoother.predict(scores)
        return replace(self, predictor=self.predictor.no_surer_than(accuracy, inputs))

    def predict(self, scores: np.ndarray, error: np.ndarray | None = None) -> Prediction:
        """Predict each row. `error` is the covariance of what the scores lack, and predictions are averaged over it."""
        shifts = _draws(error) if error is not None and error.any() else np.zeros((1, scores.shape[1]))

        def predict(chunk: np.ndarray) -> Prediction:
            inputs = (
                chunk + shift if self.smoother is None else self.smoother.predict(chunk + shift) for shift in shifts
            )
            if self.is_numeric:
                return Prediction(np.mean([self.predictor.predict(own) for own in inputs], axis=0))
            assert isinstance(self.predictor, Discriminant)
            return Prediction.of(np.divide(sum(map(self.predictor.probabilities, inputs)), len(shifts)))

        rows = np.split(np.arange(len(scores)), range(_ROWS_AT_A_TIME, len(scores), _ROWS_AT_A_TIME))
        return Prediction.joined(list(map_in_threads(predict, [scores[own] for own in rows])), rows, len(scores))


def by_fold(heads: list[Head], scores: np.ndarray, folds: np.ndarray) -> Prediction:
    """Predict each row by the head of its fold."""
    rows = [np.flatnonzero(folds == fold) for fold in range(len(heads))]
    return Prediction.joined(
        [head.predict(scores[own]) for head, own in zip(heads, rows, strict=True)], rows, len(folds)
    )


def _draws(covariance: np.ndarray) -> np.ndarray:
    """Return fixed normal draws, in opposite pairs and with exactly this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    n_pairs = max(_N_DRAWS // 2, len(axes))
    draws = np.linalg.qr(np.random.default_rng(0).standard_normal((n_pairs, len(axes))))[0] * np.sqrt(n_pairs)
    draws = draws @ (axes * np.sqrt(variances.clip(min=0))) @ axes.T
    return np.vstack([draws, -draws])
