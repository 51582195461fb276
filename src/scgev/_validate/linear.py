"""The fit that every linear method stores."""

from dataclasses import dataclass

import numpy as np

from .._linalg import Matrix
from .._records import IncompleteFitError, Record
from .head import Head, Prediction
from .panel import Panel


@dataclass(frozen=True)
class LinearFit(Record):
    """Scores from a panel of features, and predictions from the scores."""

    panel: Panel
    head: Head

    def __post_init__(self) -> None:
        if self.head.smoother is None and len(self.head.predictor.slopes) != self.panel.weights.shape[1]:
            raise IncompleteFitError("model/head", "does not read the panel's scores")

    def transform(self, X: Matrix, present: np.ndarray | None = None) -> tuple[np.ndarray, Prediction]:
        """Return the scores and the predictions of rows that have the features `present`."""
        scores, error = self.panel.transform(X, present)
        return scores, self.head.predict(scores, error)
