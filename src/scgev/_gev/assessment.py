"""What the held-out cells say about a fit: its rank, its accuracy, and whether it is more than chance."""

import numpy as np

from .evidence import LEVEL, permutation_p_value
from .holdout import Holdout, Model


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
    gains = np.empty_like(observed)
    for fold, (split, weights) in enumerate(zip(holdout.splits[1:], model.weights[1:], strict=True)):
        held, explained = holdout.folds == fold, weights.T @ split.target[model.features]
        axes = np.linalg.eigh(explained + explained.T)[1][:, ::-1]
        along = predicted[held] @ axes
        gains[held] = along * (2 * observed[held] @ axes - along)
    units = _unit_means(
        holdout, gains * holdout.design.weights[holdout.rows, None] if holdout.samples is None else gains
    )
    return units.mean(axis=0), units.std(axis=0, ddof=1) / np.sqrt(len(units))


def assess(holdout: Holdout, model: Model, rng: np.random.Generator, *, is_linear: bool) -> dict[str, float | bool]:
    """Return the held-out performance beside a trivial baseline, the p-value and the verdict."""
    response, baseline = holdout.response, _baseline(holdout)
    if is_linear:
        observed, predicted = residual_scores(holdout, model)
    else:
        observed, predicted = (response - baseline)[:, None], (model.predicted - baseline)[:, None]
    if holdout.samples is None:
        observed *= holdout.design.weights[holdout.rows, None]
    elif holdout.design.study.is_constant_in_samples:
        observed = _unit_means(holdout, observed)[np.unique(holdout.samples, return_inverse=True)[1]]
    p_value = permutation_p_value(observed, predicted, rng, holdout.samples) if model.weights[0].any() else 1.0

    weights = holdout.represented if holdout.samples is not None else holdout.weights
    if holdout.samples is not None:
        weights = weights / np.bincount(holdout.samples, weights)[holdout.samples]
    report: dict[str, float | bool] = {}
    for name, own in {"held_out": model.predicted, "baseline": baseline}.items():
        if holdout.design.study.kind == "numeric":
            deviations = response - np.average(response, weights=weights)
            report[f"{name}_r2"] = 1 - weights @ (own - response) ** 2 / (weights @ deviations**2)
        else:
            classes, hits = np.unique(response, return_inverse=True)[1], weights * (own == response)
            report[f"{name}_accuracy"] = hits.sum() / weights.sum()
            report[f"{name}_balanced_accuracy"] = np.mean(np.bincount(classes, hits) / np.bincount(classes, weights))
    return report | {"p_value": p_value, "supported": p_value <= LEVEL}


def _baseline(holdout: Holdout) -> np.ndarray:
    """Predict each fold by the other folds' mean, or by their commonest class."""
    response, weights = holdout.response, holdout.training_weights()[1:]
    if holdout.design.study.kind == "numeric":
        return (weights @ response / weights.sum(axis=1))[holdout.folds]
    return np.array([np.bincount(response.astype(int), own).argmax() for own in weights])[holdout.folds]


def _unit_means(holdout: Holdout, values: np.ndarray) -> np.ndarray:
    if holdout.samples is None:
        return values
    codes = np.unique(holdout.samples, return_inverse=True)[1]
    return np.stack([np.bincount(codes, column) for column in values.T], axis=1) / np.bincount(codes)[:, None]
