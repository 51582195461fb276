"""Predictions that can be trusted: held out for labelled cells, calibrated and doubted for the others."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._linalg import Matrix
from .._linalg.whitening import whitening
from .._records import Record
from .._validate.classifiers import calibrate, fit_gaussian
from .._validate.design import Design
from .._validate.evidence import Evidence, Features, HeldOut, weigh
from .._validate.head import Prediction
from .._validate.novelty import Familiar
from .._validate.predictors import Discriminant
from .._validate.responses import class_scores

_N_FOLDS, _MAX_AXES, _CELLS_PER_AXIS = 5, 64, 8
_MAX_TRAINING_CELLS = 20_000


@dataclass(frozen=True)
class Annotator(Record):
    """A calibrated ``discriminant`` of the last graph layer, and what the labelled cells' components look like."""

    discriminant: Discriminant
    familiar: Familiar

    def predict(
        self, network: np.ndarray, states: np.ndarray, components: np.ndarray, order: np.ndarray
    ) -> tuple[np.ndarray, Prediction]:
        """Return the probabilities and predictions of unlabelled cells, from the ``network``'s probabilities."""
        # The network is the more accurate of the two, but too sure of itself.
        probabilities = ((network + self.discriminant.probabilities(states)) / 2).astype(np.float32)
        guess, present = Prediction.of(probabilities), np.arange(components.shape[1])
        known = self.familiar.chance_known(Matrix(components, "cpu"), present, guess.values, order)
        return probabilities, guess.doubted(known)


def assess(
    design: Design, states: np.ndarray, components: np.ndarray, rng: np.random.Generator
) -> tuple[Annotator, np.ndarray, Evidence]:
    """Cross-validate on the labelled cells, and return their held-out probabilities too.

    No label has touched the ``states`` or the ``components``.
    """
    codes, centered = design.response.astype(int), states - states.mean(axis=0)
    axes = whitening((centered.T @ centered).astype(float) / len(codes), 1e-6)
    axes = axes[:, -int(np.clip(len(codes) // _CELLS_PER_AXIS, 1, _MAX_AXES)) :].astype(np.float32)
    axes = axes if axes.size else np.zeros((states.shape[1], 1), np.float32)
    points, training = states @ axes, _training_rows(codes, design.order)

    def out_of(folds: np.ndarray) -> tuple[float, np.ndarray]:
        evidence, priors = np.zeros((2, len(codes), codes.max() + 1), np.float32)
        for fold in np.unique(folds):
            own = _fit(points, codes, training[folds[training] != fold])
            evidence[folds == fold], priors[folds == fold] = own.evidence(points[folds == fold]), own.log_priors
        factor = calibrate(evidence[training], priors[training], codes[training], np.ones(len(training)))[0]
        return factor, special.softmax(factor * evidence + priors, axis=1)

    folds, scores = design.folds(_N_FOLDS), class_scores(codes)
    factor, probabilities = out_of(folds)
    predicted = probabilities @ scores[np.unique(codes, return_index=True)[1]]
    held = HeldOut(np.arange(len(codes)), folds, scores, predicted, probabilities.argmax(axis=1))
    matrix = Matrix(components, "cpu")

    def features() -> Features:
        return Features(matrix.standardized(matrix.moments().mean, matrix.moments().std), scores)

    evidence = weigh(design, held, features, rng)
    if not design.can_predict(folds):  # a type of one sample could never be right
        factor, probabilities = out_of(design.folds(_N_FOLDS, by="row"))
    final = _fit(points, codes, training).tempered(factor)
    discriminant = Discriminant(axes @ final.slopes, final.intercepts, final.log_priors, final.values)
    familiar = Familiar.of(matrix, codes, design.order).calibrated(matrix, codes, folds, design.order)
    return Annotator(discriminant, familiar), probabilities, evidence


def _training_rows(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Take a random sample that lacks no type."""
    return np.union1d(order[:_MAX_TRAINING_CELLS], order[np.unique(codes[order], return_index=True)[1]])


def _fit(points: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> Discriminant:
    return fit_gaussian(points[rows], codes[rows], np.ones(len(rows)), np.arange(codes.max() + 1.0))
