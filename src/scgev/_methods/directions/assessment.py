"""What the held-out cells say about a fit: its rank, its accuracy, and whether it is more than chance."""

import numpy as np

from ..._linalg.whitening import whitening
from ..._validate.evidence import LEVEL, permutation_p_value, unit_means
from .association import MAX_UNITS, association_p_value
from .holdout import Holdout, Model

_DISCOUNT = 1.7  # the predictions are the best of some forty tries
_BEYOND_DOUBT = 0.005
# With few units the strict level is out of reach, and the held-out gain is the harder condition.
_STRICT_LEVEL, _FEW_UNITS = 0.01, 12


def residual_scores(holdout: Holdout, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return a linear model's response scores and their out-of-fold predictions, both net of the covariates."""
    basis = holdout.design.basis[holdout.rows]
    observed, predicted = holdout.design.scores[holdout.rows].astype(float), model.scores.astype(float)
    for fold, (split, weights) in enumerate(zip(holdout.splits[1:], model.weights[1:], strict=True)):
        held = holdout.folds == fold
        observed[held] -= basis[held] @ split.score_slopes
        predicted[held] -= basis[held] @ (split.feature_slopes[model.features].T @ weights)
    return observed, predicted


def component_gains(holdout: Holdout, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out variance of the response scores that each component explains, and its standard error."""
    observed, predicted = residual_scores(holdout, model)
    gains = np.zeros_like(observed)
    for fold, (split, weights) in enumerate(zip(holdout.splits[1:], model.weights[1:], strict=True)):
        held, whiten = holdout.folds == fold, whitening(split.score_covariance, 1e-5)
        explained = (weights @ whiten).T @ split.target[model.features] @ whiten
        axes = np.linalg.qr(whiten @ np.linalg.eigh(explained + explained.T)[1][:, ::-1])[0]
        along = predicted[held] @ axes
        gains[held, : axes.shape[1]] = along * (2 * observed[held] @ axes - along)
    return _mean_and_error(holdout, gains)


def assess(
    holdout: Holdout, model: Model, emphasis: np.ndarray | None, rng: np.random.Generator
) -> dict[str, float | bool]:
    """Return the held-out performance beside a trivial baseline, the p-value and the verdict.

    `emphasis` weighs the response scores of a linear model; a forward model has none.
    """
    response, baseline = holdout.response, _baseline(holdout)
    if emphasis is None:
        observed, predicted = (response - baseline)[:, None], (model.predicted - baseline)[:, None]
    else:
        observed, predicted = (values * emphasis for values in residual_scores(holdout, model))
    gain, error = _mean_and_error(holdout, (predicted * (2 * observed - predicted)).sum(axis=1))
    p_value = _p_value(holdout, observed, predicted, rng)
    level = LEVEL if holdout.design.study.n_units < _FEW_UNITS else _STRICT_LEVEL
    verdict = {"p_value": p_value, "supported": bool(p_value <= level and gain > error)}
    return _performance(holdout, model, baseline) | verdict


def _p_value(holdout: Holdout, observed: np.ndarray, predicted: np.ndarray, rng: np.random.Generator) -> float:
    """Try the quick and cautious test of the held-out predictions, and the exact one where that leaves doubt."""
    design, samples = holdout.design, holdout.samples
    if not predicted.any():
        return 1.0
    if samples is None:
        observed = observed * design.weights[holdout.rows, None]
    elif design.study.is_constant_in_samples:
        observed = unit_means(observed, samples)[samples]
    p_value = permutation_p_value(observed, predicted, rng, samples, discount=_DISCOUNT)
    if p_value <= _BEYOND_DOUBT or design.study.n_units > MAX_UNITS:
        return p_value
    return association_p_value(design, rng)


def _performance(holdout: Holdout, model: Model, baseline: np.ndarray) -> dict[str, float]:
    """Score the out-of-fold predictions, with equal weight for every sample."""
    response = holdout.response
    weights = holdout.represented if holdout.samples is not None else holdout.weights
    if holdout.samples is not None:
        weights = weights / np.bincount(holdout.samples, weights)[holdout.samples]
    report: dict[str, float] = {}
    for name, own in {"held_out": model.predicted, "baseline": baseline}.items():
        if holdout.design.study.kind == "numeric":
            deviations = response - np.average(response, weights=weights)
            report[f"{name}_r2"] = 1 - weights @ (own - response) ** 2 / (weights @ deviations**2)
        else:
            classes, hits = np.unique(response, return_inverse=True)[1], weights * (own == response)
            report[f"{name}_accuracy"] = hits.sum() / weights.sum()
            report[f"{name}_balanced_accuracy"] = (np.bincount(classes, hits) / np.bincount(classes, weights)).mean()
    return report


def _baseline(holdout: Holdout) -> np.ndarray:
    """Predict each fold by the other folds' mean, or by their commonest class."""
    response, weights = holdout.response, holdout.training_weights()[1:]
    if holdout.design.study.kind == "numeric":
        return (weights @ response / weights.sum(axis=1))[holdout.folds]
    return np.array([np.bincount(response.astype(int), own).argmax() for own in weights])[holdout.folds]


def _mean_and_error(holdout: Holdout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the independent units, and its standard error."""
    values = (values.T * holdout.design.weights[holdout.rows]).T
    units = values if holdout.samples is None else unit_means(values, holdout.samples)
    return units.mean(axis=0), units.std(axis=0, ddof=1) / np.sqrt(len(units))
