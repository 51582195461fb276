"""What the held-out cells say about a fit: its evidence, its rank, and their own predictions."""

import numpy as np

from ..._linalg.covariates import residualize
from ..._linalg.whitening import whitening
from ..._validate.evidence import Features, HeldOut, mean_and_error, with_squares
from ..._validate.head import Head, Prediction, by_fold
from .forward import MAX_ENTRIES
from .tuning import Tuning


def held_out(tuning: Tuning) -> HeldOut:
    """Return the winner's out-of-fold predictions beside what was observed, both net of the covariates."""
    holdout, model = tuning.holdout, tuning.model
    if tuning.forward is None:
        observed, predicted = (own * tuning.selection.problem.emphasis for own in _residual_scores(tuning))
    else:
        weights = holdout.training_weights()[1:]
        baseline = (weights @ holdout.response / weights.sum(axis=1))[holdout.folds]
        observed, predicted = (holdout.net(own - baseline)[:, None] for own in (holdout.response, model.predicted))
    root = np.sqrt(tuning.coded.weights[holdout.rows, None])
    return HeldOut(
        holdout.rows,
        holdout.folds,
        observed * root,
        predicted * root,
        model.predicted,
        holdout.represented,
        tuning.n_tried,
    )


def untouched_features(tuning: Tuning) -> Features:
    """Return what the exact tests read, weighted as the fit weighs its cells."""
    coded, Z = tuning.coded, tuning.moments.Z
    if tuning.forward is not None and coded.design.scheme == "rows" and np.prod(Z.shape) <= MAX_ENTRIES:
        Z = with_squares(Z.dense())
    return Features(Z, coded.scores * np.sqrt(coded.weights[:, None], dtype=np.float32), tuning.by_sample)


def _residual_scores(tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
    holdout, model = tuning.holdout, tuning.model
    basis = tuning.coded.basis[holdout.rows]
    observed, predicted = tuning.coded.scores[holdout.rows].astype(float), model.scores.astype(float)
    for fold, (split, weights) in enumerate(zip(tuning.splits[1:], model.weights[1:], strict=True)):
        held = holdout.folds == fold
        observed[held] -= basis[held] @ split.score_slopes
        predicted[held] -= basis[held] @ (split.feature_slopes[model.features].T @ weights)
        if split.unseen.size:
            for own in (observed, predicted):
                own[held] = residualize(own[held], basis[held] @ split.unseen)
    return observed, predicted


def component_gains(tuning: Tuning, held: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out variance of the response scores that each component explains, and its standard error."""
    model = tuning.model
    observed, predicted = (own / tuning.selection.problem.emphasis for own in (held.observed, held.predicted))
    gains = np.zeros_like(observed)
    for fold, (split, weights) in enumerate(zip(tuning.splits[1:], model.weights[1:], strict=True)):
        own, whiten = held.folds == fold, whitening(split.score_covariance, 1e-5)
        explained = (weights @ whiten).T @ split.target[model.features] @ whiten
        axes = np.linalg.qr(whiten @ np.linalg.eigh(explained + explained.T)[1][:, ::-1])[0]
        along = predicted[own] @ axes
        gains[own, : axes.shape[1]] = along * (2 * observed[own] @ axes - along)
    return mean_and_error(tuning.coded.design, held, gains)


def own_predictions(tuning: Tuning) -> Prediction:
    """Predict every cell of the fit by the split that held it out."""
    coded, model, folds = tuning.coded, tuning.model, tuning.moments.folds
    scores = np.zeros((len(folds), model.weights.shape[2]), np.float32)
    if len(tuning.holdout.rows) == len(folds):
        scores[tuning.holdout.rows] = model.scores
    elif len(model.features):
        scores = coded.standardized(model.features).dot_by_group(model.weights[1:], folds)
    return by_fold(
        [Head(predictor, coded.design.kind == "numeric") for predictor in model.predictors[1:]], scores, folds
    )
