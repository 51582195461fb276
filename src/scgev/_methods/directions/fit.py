"""Sparse SIR and LDA from arrays to directions, predictor and evidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._linalg import Matrix, serial_blas
from ..._linalg.whitening import canonical_rotation, leading_signs
from ..._messages import logger, warn
from ..._solve.budget import Budget, default_budget
from ..._solve.gram_rows import submatrix
from ..._validate import feature_tests
from ..._validate.class_moments import ClassMoments
from ..._validate.design import Design
from ..._validate.evidence import Evidence, weigh
from ..._validate.head import Head, Prediction
from ..._validate.linear import LinearFit
from ..._validate.novelty import Familiar
from ..._validate.panel import MAX_STAND_INS, Panel
from ..._validate.predictors import Discriminant, Predictor
from .assessment import component_gains, held_out, own_predictions, untouched_features
from .coding import Coded
from .settings import Settings
from .stability import selection_frequencies
from .tuning import Tuning


@dataclass(frozen=True)
class Directions:
    """A fit with all that is reported of it. `weights` are features x directions, on the standardised scale.

    Only the first `n_comps` are reported as scores. The predictor reads all, so a small `n_comps` costs no prediction.
    """

    fit: LinearFit
    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    n_comps: int
    correlations: np.ndarray
    eigenvalues: np.ndarray
    held_out_eigenvalues: np.ndarray | None
    class_effects: np.ndarray | None
    frequency: np.ndarray | None
    cv: dict[str, Any]
    summary: dict[str, Any]
    #: What an object gets and an estimator does not: held-out predictions, and a test for every feature.
    own: Prediction | None
    associations: feature_tests.Associations | None


@serial_blas()
def fit_directions(
    X: Matrix,
    design: Design,
    settings: Settings,
    rng: np.random.Generator,
    *,
    choose_rank: bool,
    annotate: bool,
    budget: Budget | None = None,
) -> Directions:
    """Fit sparse directions. Without `choose_rank` all are reported; `budget` replaces a plain `max_features`."""
    coded = Coded(X, design, settings)
    budget = budget or plain_budget(coded, settings)
    if (settings.n_comps or 1) > budget.limits.sum():
        raise ValueError(f"n_comps can be at most {budget.limits.sum()}, the number of features in `max_features`.")
    tuning = judged = Tuning(coded, settings, budget, design.folds(settings.n_folds))
    held = held_out(tuning)
    evidence = weigh(design, held, lambda: untouched_features(judged), rng)
    if not evidence.supported and design.scheme == "between":
        tuning = by_cells(tuning, evidence)
        held = held_out(tuning)
    weights, eigenvalues, predictor = _canonical(tuning)
    gains = component_gains(tuning, held) if tuning.forward is None else None
    n_comps = settings.n_comps or (_rank(eigenvalues, gains, settings) if choose_rank else max(len(eigenvalues), 1))
    correlations = tuning.moments.correlations(weights[:, :n_comps])

    sizes = np.bincount(budget.parts, weights.any(axis=1), len(budget.limits)).astype(int)
    binds = bool(((sizes >= budget.limits) & (sizes < np.bincount(budget.parts))).any())
    report(settings, evidence, sizes.sum(), len(eigenvalues), binds)
    frequency = own = associations = familiar = None
    if settings.n_subsamples:
        forward = None if tuning.forward is None else (tuning.forward, tuning.model.weights.shape[2])
        panel = Budget(sizes, budget.parts)
        frequency = selection_frequencies(coded, tuning.selection, panel, settings.n_subsamples, rng, forward)
    if annotate:
        classes = None if design.kind == "numeric" else ClassMoments.of(X, design.response)
        familiar = None if classes is None else Familiar.of(X, design.response, design.order, classes)
        own = own_predictions(judged if design.can_predict(judged.moments.folds) else tuning)
        associations = feature_tests.from_moments(
            design, judged.by_sample, coded.outcome_coding(), coded.mean, coded.scale, classes
        ).unless_circular(evidence)
    summary = {
        "n_cells": X.shape[0],
        "n_features": X.shape[1],
        "n_selected": sizes.sum(),
        "budget_binds": binds,
        "n_comps": n_comps,
        "solution": tuning.choice.curve if tuning.forward is None else "forward",
        "penalty": tuning.choice.penalty,
    }
    return Directions(
        fit=LinearFit(_panel(tuning, weights, correlations), Head(predictor, design.kind == "numeric", familiar)),
        mean=coded.mean,
        scale=coded.scale,
        weights=weights,
        n_comps=n_comps,
        correlations=correlations,
        eigenvalues=eigenvalues,
        held_out_eigenvalues=None if gains is None else gains[0][: len(eigenvalues)].clip(max=1),
        class_effects=_class_effects(tuning) if design.kind == "nominal" else None,
        frequency=frequency,
        cv=tuning.selection.record(tuning.choice),
        summary=evidence.summary() | summary,
        own=own,
        associations=associations,
    )


def plain_budget(coded: Coded, settings: Settings) -> Budget:
    """Return one limit for all features."""
    n_cells, n_features = coded.X.shape
    limit = default_budget(n_cells, coded.max_rank) if settings.penalty is None else n_features
    return Budget(np.array([settings.max_features or limit]), np.zeros(n_features, int))


def by_cells(judged: Tuning, evidence: Evidence) -> Tuning:
    """Give a time course with one sample a day its directions, but not the confidence that its cells would claim."""
    design = judged.coded.design
    tuning = Tuning(judged.coded, judged.settings, judged.budget, design.folds(judged.settings.n_folds, by="row"))
    if design.kind != "numeric":
        accuracy, model = evidence.performance["held_out_accuracy"], tuning.model
        flatter = [
            own.no_surer_than(accuracy, model.scores) for own in model.predictors if isinstance(own, Discriminant)
        ]
        tuning.model = replace(model, predictors=flatter)
    return tuning


def _panel(tuning: Tuning, weights: np.ndarray, correlations: np.ndarray) -> Panel:
    coded, moments = tuning.coded, tuning.moments
    features = Panel.leading(weights, moments.working, np.abs(correlations).max(axis=1))
    rows = moments.rows_of(features[:MAX_STAND_INS])
    covariance = moments.gram[:, rows[:, None], rows].sum(axis=0) / np.float32(moments.counts.sum())
    return Panel(
        features, coded.mean[features], coded.scale[features], weights[features], covariance, len(coded.scores)
    )


def _canonical(tuning: Tuning) -> tuple[np.ndarray, np.ndarray, Predictor]:
    """Rotate the winner to uncorrelated directions of unit variance, and its predictor with it."""
    model, moments, split = tuning.model, tuning.moments, tuning.splits[0]
    selected = model.weights[0].any(axis=1)
    features, raw = model.features[selected], model.weights[0, selected]
    if len(missing := np.setdiff1d(features, moments.working)):
        moments.fetch(missing)
    covariance = raw.T @ submatrix(split.gram, moments.rows_of(features)) @ raw
    eigenvalues, rotation = canonical_rotation(covariance, raw.T @ split.target[features])
    eigenvalues, rotation = eigenvalues[: tuning.coded.max_rank], rotation[:, : tuning.coded.max_rank]
    if len(eigenvalues):
        rotation = rotation * leading_signs(raw @ rotation)
        if (rising := rising_with(tuning.coded.design)) is not None:
            trend = split.target[features] @ ((rising - rising.mean()).astype(np.float32) @ tuning.coded.scores)
            rotation[:, 0] *= np.copysign(1, trend @ raw @ rotation[:, 0])
    rotation = np.pad(rotation, [(0, 0), (0, max((tuning.settings.n_comps or 1) - len(eigenvalues), 0))])
    weights = np.zeros((len(split.target), rotation.shape[1]))
    weights[features], predictor = raw @ rotation, model.predictors[0]
    return weights, eigenvalues, replace(predictor, slopes=rotation.T @ covariance @ predictor.slopes)


def rising_with(design: Design) -> np.ndarray | None:
    """Return what the first score should rise with, if the response has a direction."""
    if design.reference is not None:
        return design.response != design.reference
    return design.response if design.kind != "nominal" or design.response.max() == 1 else None


def _class_effects(tuning: Tuning) -> np.ndarray:
    """Return features x classes: each class's standardised mean less the reference's, or else the other cells'."""
    design = tuning.coded.design
    means = tuning.splits[0].target @ tuning.coded.coding.T
    if design.reference is not None:
        effects = means - means[:, [design.reference]]
        effects[:, design.reference] = -np.delete(effects, design.reference, axis=1).max(axis=1)
        return effects
    return means / (1 - np.bincount(design.response) / len(design.response))


def _rank(eigenvalues: np.ndarray, gains: tuple[np.ndarray, np.ndarray] | None, settings: Settings) -> int:
    """Keep the components that each lower the held-out error by a standard error, or those before the eigengap."""
    if gains is None or len(eigenvalues) < 2:
        return max(len(eigenvalues), 1)
    if settings.flavor == "original":
        return int(np.argmin(np.diff(eigenvalues, append=0))) + 1
    means, errors = (values[1 : len(eigenvalues)] for values in gains)
    return 1 + int(np.cumprod(means > errors).sum())


def report(settings: Settings, evidence: Evidence, n_selected: int, rank: int, binds: bool) -> None:
    if n_selected == 0:
        cause = (
            "No feature predicts held-out cells" if settings.penalty is None else "The penalty removes every feature"
        )
        warn(f"Nothing was found. {cause}, so the scores are zero.")
    else:
        evidence.warn_unless_supported()
    if 0 < rank < (settings.n_comps or 0):
        warn(f"The selected features span only {rank} of the {settings.n_comps} components. The others are zero.")
    if binds and settings.max_features is None and evidence.supported:
        logger.info("The default budget of %s features binds. `max_features` raises it.", n_selected)
