"""Judging fitted directions cell by cell, on the folds that they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._linalg import map_in_threads
from ..._linalg.covariates import residualize
from ..._solve.moments import Split
from ..._validate.classifiers import calibrate, find_gaps, fit_gaussian, fit_logistic
from ..._validate.predictors import Discriminant, Polynomial, Predictor
from ..._validate.responses import slice_response
from .coding import MAX_CLASSES, N_SLICES, Coded

_MAX_ROWS = 20_000
_ROWS_PER_STRATUM = 20
_MIN_LOGITS_FOR_THREADS = 50_000


@dataclass(frozen=True)
class Model:
    """Directions on every split, splits x features x scores, and what they predict for `Holdout.rows`.

    `scores` and `predicted` (numbers, or codes) are out of fold, and each split has its own of the `predictors`.
    """

    features: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    predictors: Sequence[Predictor]
    predicted: np.ndarray


class Holdout:
    """The cells on which predictions are calibrated and scored: all, or a subsample with every class and sample."""

    def __init__(self, coded: Coded, splits: Sequence[Split]) -> None:
        self.coded, self.splits, design = coded, splits, coded.design
        strata = np.zeros(len(design.order), int) if design.samples is None else design.samples
        if design.kind != "numeric":
            strata = strata * MAX_CLASSES + design.response.astype(int)
        _, strata, sizes = np.unique(strata[design.order], return_inverse=True, return_counts=True)
        wanted = np.maximum(sizes * _MAX_ROWS / len(strata), min(_ROWS_PER_STRATUM, _MAX_ROWS / len(sizes)))
        chances = np.minimum(wanted / sizes, 1)[strata]
        taken = np.arange(len(strata)) < chances * len(strata)
        self.rows = design.order[taken]
        self.represented = 1 / chances[taken]
        self.weights = self.represented * coded.weights[self.rows]
        self.response, self.folds = design.response[self.rows], splits[0].moments.folds[self.rows]

    def values(self, features: np.ndarray) -> np.ndarray:
        """Return rows x features, standardised, in one pass."""
        if not len(features):
            return np.zeros((len(self.rows), 0), np.float32)
        return self.coded.standardized(features).select(self.rows).dense()

    def net(self, values: np.ndarray) -> np.ndarray:
        """Remove the covariates from the values of the first rows."""
        if self.coded.design.covariates is None:
            return values
        return residualize(values, self.coded.basis[self.rows[: len(values)]])

    def error(self, predicted: np.ndarray) -> float:
        """Return the mean squared error of a numeric response's predictions, net of the covariates."""
        return float(np.average(self.net(predicted - self.response) ** 2, weights=self.weights))

    def out_of_fold(self, by_split: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Take each row from the split that held it out."""
        return np.asarray(by_split)[self.folds + 1, np.arange(len(self.rows))]

    def training_weights(self) -> np.ndarray:
        """Return splits x rows."""
        return np.array([split.train[self.folds] * self.weights for split in self.splits])

    def predictors(self, scores: np.ndarray, *, logistic: bool) -> tuple[Sequence[Predictor], np.ndarray]:
        """Return each split's predictor on its rows x scores, of the best kind, and the out-of-fold result."""
        if self.coded.design.kind == "numeric":
            codes = slice_response(self.response, N_SLICES)
            values = np.bincount(codes, self.weights * self.response) / np.bincount(codes, self.weights)
            _, by_slices, evidence = self._classified(fit_gaussian, scores, codes, values)
            if len(values) == len(np.unique(self.response)):
                by_slices = [replace(own, gaps=find_gaps(evidence, codes)) for own in by_slices]
            candidates = [self._by_line(scores), (by_slices, self._held_out(by_slices, scores, Discriminant.predict))]
            predictors, predicted = min(candidates, key=lambda candidate: self.error(candidate[1]))
        else:
            codes, values = self.response.astype(int), np.arange(self.coded.design.response.max() + 1)
            methods = [fit_gaussian, fit_logistic] if logistic else [fit_gaussian]
            classified = (self._classified(method, scores, codes, values) for method in methods)
            _, predictors, _ = min(classified, key=lambda candidate: candidate[0])
            predicted = self._held_out(predictors, scores, Discriminant.probabilities).argmax(axis=1)
        return predictors, predicted

    def _held_out(self, by_split: Sequence[Any], scores: np.ndarray, method: Callable[..., np.ndarray]) -> np.ndarray:
        parts = [method(own, scores[fold + 1, self.folds == fold]) for fold, own in enumerate(by_split[1:])]
        return np.concatenate(parts)[np.argsort(np.argsort(self.folds, kind="stable"))]

    def _by_line(self, scores: np.ndarray) -> tuple[Sequence[Predictor], np.ndarray]:
        """Predict by the linear function that maps the response scores to the response."""
        F = self.coded.scores[self.rows]
        slopes = np.linalg.lstsq(F - F.mean(axis=0), self.response - self.response.mean(), rcond=1e-5)[0]
        lines, weights = scores @ slopes, self.training_weights()
        intercepts = ((self.response - lines) * weights).sum(axis=1) / weights.sum(axis=1)
        predictors = [Polynomial.line(slopes, own) for own in intercepts]
        return predictors, self.out_of_fold(lines + intercepts[:, None])

    def _classified(
        self, method: Callable[..., Discriminant], scores: np.ndarray, codes: np.ndarray, values: np.ndarray
    ) -> tuple[float, Sequence[Discriminant], np.ndarray]:
        """Return the out-of-fold log loss, the calibrated classifiers and their out-of-fold evidence."""
        weights = self.training_weights()
        fits = list(
            map_in_threads(
                lambda s: method(scores[s], codes, weights[s], values),
                range(len(scores)),
                worthwhile=len(codes) * len(values) >= _MIN_LOGITS_FOR_THREADS,
            )
        )
        evidence, log_priors = np.empty((2, len(codes), len(fits[0].values)))
        for fold, fit in enumerate(fits[1:]):
            held = self.folds == fold
            evidence[held], log_priors[held] = fit.evidence(scores[fold + 1, held]), fit.log_priors
        factor, loss = calibrate(evidence, log_priors, codes, self.weights)
        return loss, [fit.tempered(factor) for fit in fits], factor * evidence
