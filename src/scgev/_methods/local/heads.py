"""Predicting from the joined scores, by themselves or smoothed along the manifold."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ..._validate.head import Head
from ..._validate.smoother import Smoother
from ..directions.holdout import Holdout

_N_CENTRES = 300
_REACH = 0.25  # a bump falls to 1/e at a squared distance of twice the total variance


@dataclass(frozen=True)
class Heads:
    """A head for each split, and their out-of-fold predictions."""

    heads: list[Head]
    predicted: np.ndarray

    def error(self, holdout: Holdout) -> float:
        """Return the squared error of numbers, or the share of wrong labels."""
        if self.heads[0].is_numeric:
            return holdout.error(self.predicted)
        return float(np.average(self.predicted != holdout.response, weights=holdout.weights))


def plain(holdout: Holdout, scores: np.ndarray, *, logistic: bool) -> Heads:
    """Predict from splits x rows x scores."""
    predictors, predicted = holdout.predictors(scores, logistic=logistic)
    return Heads([Head(own, holdout.coded.design.kind == "numeric") for own in predictors], predicted)


def smoothed(holdout: Holdout, scores: np.ndarray, components: np.ndarray) -> Heads:
    """Regress the response scores on the out-of-fold scores and the components, which is what a new cell will bring."""
    held, is_numeric = holdout.out_of_fold(scores), holdout.coded.design.kind == "numeric"
    scales = block_diag(np.eye(held.shape[1]) / (np.sqrt(held.var(axis=0).sum()) or 1), np.eye(components.shape[1]))
    smoothers, outputs = Smoother.by_split(
        np.arange(_N_CENTRES),
        np.hstack([held, components], dtype=float),
        scales * np.sqrt(_REACH * len(scales)),
        holdout.coded.scores[holdout.rows],
        [split.train[holdout.folds] for split in holdout.splits],
    )
    predictors, predicted = holdout.predictors(outputs, logistic=False)
    return Heads(
        [Head(own, is_numeric, None, smoother) for own, smoother in zip(predictors, smoothers, strict=True)], predicted
    )
