"""Sparse SIR and LDA from arrays to directions, predictor and evidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._linalg import serial_blas
from ..._linalg.whitening import canonical_rotation, leading_signs
from ..._messages import logger, warn
from ..._solve.budget import Budget, default_budget
from ..._solve.gram_rows import submatrix
from ..._validate.predictors import Discriminant, Predictor
from .assessment import assess, component_gains
from .settings import Settings
from .stability import selection_frequencies
from .study import Design, Study
from .tuning import Tuning


@dataclass(frozen=True)
class Directions:
    """A fit. `weights` are features x directions on the standardised scale, and the predictor reads all of them.

    Only the first `n_comps` are reported as scores, so a small `n_comps` costs no prediction.
    """

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    n_comps: int
    correlations: np.ndarray
    eigenvalues: np.ndarray
    held_out_eigenvalues: np.ndarray | None
    predictor: Predictor
    class_effects: np.ndarray | None
    frequency: np.ndarray | None
    cv: dict[str, Any]
    summary: dict[str, Any]


@serial_blas()
def fit_directions(
    study: Study, settings: Settings, rng: np.random.Generator, *, choose_rank: bool, budget: Budget | None = None
) -> Directions:
    """Fit sparse directions. Without `choose_rank` all are reported; `budget` replaces a plain `max_features`."""
    design = Design(study, settings)
    if budget is None:
        limit = default_budget(len(study.response), design.max_rank) if settings.penalty is None else study.X.shape[1]
        budget = Budget(np.array([settings.max_features or limit]), np.zeros(study.X.shape[1], int))
    if (settings.n_comps or 1) > budget.limits.sum():
        raise ValueError(f"n_comps can be at most {budget.limits.sum()}, the number of features in `max_features`.")

    tuning = Tuning(design, settings, budget, design.folds(settings.n_folds))
    emphasis = tuning.selection.problem.emphasis if tuning.forward is None else None
    evidence = assess(tuning.holdout, tuning.model, emphasis, rng)
    if not evidence["supported"] and study.is_constant_in_samples:
        # A time course with one sample a day still gets directions, but not the confidence that its cells would claim.
        tuning = Tuning(design, settings, budget, design.folds(settings.n_folds, by_sample=False))
        if study.kind != "numeric" and isinstance(classifier := tuning.model.predictor, Discriminant):
            flatter = classifier.no_surer_than(evidence["held_out_accuracy"], tuning.model.scores)
            tuning.model = replace(tuning.model, predictor=flatter)
    weights, eigenvalues, predictor = _canonical(tuning)
    gains = component_gains(tuning.holdout, tuning.model) if tuning.forward is None else None
    n_comps = settings.n_comps or (_rank(eigenvalues, gains, settings) if choose_rank else max(len(eigenvalues), 1))

    sizes = np.bincount(budget.parts, weights.any(axis=1), len(budget.limits)).astype(int)
    binds = bool(((sizes >= budget.limits) & (sizes < np.bincount(budget.parts))).any())
    _report(study, settings, evidence, sizes.sum(), len(eigenvalues), binds)
    frequency = None
    if settings.n_subsamples:
        forward = None if tuning.forward is None else (tuning.forward, tuning.model.weights.shape[2])
        panel = Budget(sizes, budget.parts)
        frequency = selection_frequencies(design, tuning.selection, panel, settings.n_subsamples, rng, forward)
    choice = tuning.selection.choice
    summary = {
        "n_cells": len(study.response),
        "n_samples": study.n_units,
        "n_features": study.X.shape[1],
        "n_selected": sizes.sum(),
        "budget_binds": binds,
        "n_comps": n_comps,
        "solution": choice.curve if tuning.forward is None else "forward",
        "penalty": choice.penalty,
    }
    return Directions(
        mean=design.mean,
        scale=design.scale,
        weights=weights,
        n_comps=n_comps,
        correlations=tuning.moments.correlations(weights[:, :n_comps]),
        eigenvalues=eigenvalues,
        held_out_eigenvalues=None if gains is None else gains[0][: len(eigenvalues)],
        predictor=predictor,
        class_effects=_class_effects(tuning) if study.kind == "nominal" else None,
        frequency=frequency,
        cv=tuning.selection.record(),
        summary=summary | evidence,
    )


def _canonical(tuning: Tuning) -> tuple[np.ndarray, np.ndarray, Predictor]:
    """Rotate the winner to uncorrelated directions of unit variance, and its predictor with it."""
    model, moments, split = tuning.model, tuning.moments, tuning.splits[0]
    selected = model.weights[0].any(axis=1)
    features, raw = model.features[selected], model.weights[0, selected]
    if len(missing := np.setdiff1d(features, moments.working)):
        moments.fetch(missing)
    order = np.argsort(moments.working)
    rows = order[np.searchsorted(moments.working, features, sorter=order)]
    covariance = raw.T @ submatrix(split.gram, rows) @ raw
    eigenvalues, rotation = canonical_rotation(covariance, raw.T @ split.target[features])
    eigenvalues, rotation = eigenvalues[: tuning.design.max_rank], rotation[:, : tuning.design.max_rank]
    if len(eigenvalues):
        rotation = rotation * leading_signs(raw @ rotation)
        study = tuning.design.study
        if study.kind != "nominal" or study.reference is not None:
            rising = study.response if study.reference is None else study.response != study.reference
            trend = split.target[features] @ ((rising - rising.mean()).astype(np.float32) @ tuning.design.scores)
            rotation[:, 0] *= np.copysign(1, trend @ raw @ rotation[:, 0])
    rotation = np.pad(rotation, [(0, 0), (0, max((tuning.settings.n_comps or 1) - len(eigenvalues), 0))])
    weights = np.zeros((len(split.target), rotation.shape[1]))
    weights[features] = raw @ rotation
    return weights, eigenvalues, replace(model.predictor, slopes=rotation.T @ covariance @ model.predictor.slopes)


def _class_effects(tuning: Tuning) -> np.ndarray:
    """Return features x classes: each class's standardised mean less the reference's, or else the other cells'."""
    study = tuning.design.study
    means = tuning.splits[0].target @ tuning.design.coding.T
    if study.reference is not None:
        effects = means - means[:, [study.reference]]
        effects[:, study.reference] = -np.delete(effects, study.reference, axis=1).max(axis=1)
        return effects
    return means / (1 - np.bincount(study.response) / len(study.response))


def _rank(eigenvalues: np.ndarray, gains: tuple[np.ndarray, np.ndarray] | None, settings: Settings) -> int:
    """Keep the components that each lower the held-out error by a standard error, or those before the eigengap."""
    if gains is None or len(eigenvalues) < 2:
        return max(len(eigenvalues), 1)
    if settings.flavor == "original":
        return int(np.argmin(np.diff(eigenvalues, append=0))) + 1
    means, errors = (values[1 : len(eigenvalues)] for values in gains)
    return 1 + int(np.cumprod(means > errors).sum())


def _report(study: Study, settings: Settings, evidence: dict, n_selected: int, rank: int, binds: bool) -> None:
    p_value = f"p = {evidence['p_value']:.2g}"
    if n_selected == 0:
        cause = (
            "No feature predicts held-out cells" if settings.penalty is None else "The penalty removes every feature"
        )
        warn(f"Nothing was found. {cause}, so the scores are zero.")
    elif not evidence["supported"] and study.samples is None:
        warn(f"Nothing was found: held-out cells are not predicted clearly better than by chance ({p_value}).")
    elif not evidence["supported"]:
        warn(
            f"The directions are not supported across the {study.n_units} samples ({p_value}). They "
            "describe these cells, and may reflect the samples and not the response."
        )
    if 0 < rank < (settings.n_comps or 0):
        warn(f"The selected features span only {rank} of the {settings.n_comps} components. The others are zero.")
    if binds and settings.max_features is None and evidence["supported"]:
        logger.info("The default budget of %s features binds. `max_features` raises it.", n_selected)
