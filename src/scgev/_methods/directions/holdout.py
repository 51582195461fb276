"""Judging fitted directions cell by cell, on the folds that they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..._linalg import map_in_threads
from ..._solve.moments import Split
from ..._validate.classifiers import calibrate, fit_gaussian, fit_logistic
from ..._validate.predictors import Discriminant, Polynomial, Predictor
from ..._validate.responses import slice_response
from .study import MAX_CLASSES, N_SLICES, Design

_MAX_ROWS = 20_000
_ROWS_PER_STRATUM = 20
_MIN_LOGITS_FOR_THREADS = 50_000
_UNBOUNDED = np.array([-np.inf, np.inf])


@dataclass(frozen=True)
class Model:
    """Directions on every split, splits x features x scores, and what they predict for `Holdout.rows`.

    `scores` and `predicted` (numbers, or codes) are out of fold, and `predictor` belongs to the first split.
    """

    features: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    predictor: Predictor
    predicted: np.ndarray


class Holdout:
    """The cells on which predictions are calibrated and scored: all, or a subsample with every class and sample."""

    def __init__(self, design: Design, splits: Sequence[Split]) -> None:
        self.design, self.splits, study = design, splits, design.study
        strata = np.zeros(len(study.order), int) if study.samples is None else study.samples
        if study.kind != "numeric":
            strata = strata * MAX_CLASSES + study.response.astype(int)
        _, strata, sizes = np.unique(strata[study.order], return_inverse=True, return_counts=True)
        wanted = np.maximum(sizes * _MAX_ROWS / len(strata), min(_ROWS_PER_STRATUM, _MAX_ROWS / len(sizes)))
        chances = np.minimum(wanted / sizes, 1)[strata]
        taken = np.arange(len(strata)) < chances * len(strata)
        self.rows = study.order[taken]
        self.represented = 1 / chances[taken]
        self.weights = self.represented * design.weights[self.rows]
        self.response, self.folds = study.response[self.rows], splits[0].moments.folds[self.rows]
        self.samples = None if study.samples is None else np.unique(study.samples[self.rows], return_inverse=True)[1]

    def values(self, features: np.ndarray) -> np.ndarray:
        """Return rows x features, standardised, in one pass."""
        if not len(features):
            return np.zeros((len(self.rows), 0), np.float32)
        return self.design.Z.select(self.rows, features).dense()

    def error(self, predicted: np.ndarray) -> float:
        """Return the mean squared error of a numeric response's predictions."""
        return float(np.average((predicted - self.response) ** 2, weights=self.weights))

    def out_of_fold(self, by_split: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Take each row from the split that held it out."""
        return np.asarray(by_split)[self.folds + 1, np.arange(len(self.rows))]

    def training_weights(self) -> np.ndarray:
        """Return splits x rows."""
        return np.array([split.train[self.folds] * self.weights for split in self.splits])

    def linear_model(self, features: np.ndarray, weights: np.ndarray, *, logistic: bool) -> Model:
        """Attach the predictor that does best out of fold to weights that regress the response scores on features."""
        scores = self.values(features) @ weights.astype(np.float32)
        if self.design.study.kind == "numeric":
            codes = slice_response(self.response, N_SLICES)
            values = np.bincount(codes, self.weights * self.response) / np.bincount(codes, self.weights)
            _, by_slices, posterior = self._classified(fit_gaussian, scores, codes, values)
            candidates = [self._by_line(scores), (by_slices, posterior @ values)]
            predictor, predicted = min(candidates, key=lambda candidate: self.error(candidate[1]))
        else:
            codes, values = self.response.astype(int), np.arange(self.design.study.response.max() + 1)
            methods = [fit_gaussian, fit_logistic] if logistic else [fit_gaussian]
            classified = (self._classified(method, scores, codes, values) for method in methods)
            _, predictor, posterior = min(classified, key=lambda candidate: candidate[0])
            predicted = posterior.argmax(axis=1)
        return Model(features, weights, self.out_of_fold(scores), predictor, predicted)

    def _by_line(self, scores: np.ndarray) -> tuple[Predictor, np.ndarray]:
        """Predict by the linear function that maps the response scores to the response."""
        F = self.design.scores[self.rows]
        slopes = np.linalg.lstsq(F - F.mean(axis=0), self.response - self.response.mean(), rcond=1e-5)[0]
        lines, weights = scores @ slopes, self.training_weights()
        intercepts = ((self.response - lines) * weights).sum(axis=1) / weights.sum(axis=1)
        predictor = Polynomial(slopes[:, None], np.array([intercepts[0], 1]), 1, _UNBOUNDED, _UNBOUNDED)
        return predictor, self.out_of_fold(lines + intercepts[:, None])

    def _classified(
        self, method: Callable[..., Discriminant], scores: np.ndarray, codes: np.ndarray, values: np.ndarray
    ) -> tuple[float, Predictor, np.ndarray]:
        """Return the out-of-fold log loss, the calibrated classifier and the out-of-fold probabilities."""
        weights = self.training_weights()
        fits = list(
            map_in_threads(
                lambda s: method(scores[s], codes, weights[s], values),
                range(len(scores)),
                worthwhile=len(codes) * len(values) >= _MIN_LOGITS_FOR_THREADS,
            )
        )
        evidence, log_priors = np.empty((2, len(codes), len(values)))
        for fold, fit in enumerate(fits[1:]):
            held = self.folds == fold
            evidence[held], log_priors[held] = fit.evidence(scores[fold + 1, held]), fit.log_priors
        factor, loss = calibrate(evidence, log_priors, codes, self.weights)
        return loss, fits[0].tempered(factor), softmax(factor * evidence + log_priors, axis=1)
