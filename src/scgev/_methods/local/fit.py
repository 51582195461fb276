"""Local GEV from arrays to patches, one embedding, a predictor and evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._linalg import Matrix, correlate, serial_blas
from ..._linalg.whitening import canonical_rotation, leading_signs
from ..._solve.budget import Budget
from ..._validate.classifiers import fit_gaussian
from ..._validate.design import Design
from ..._validate.evidence import HeldOut, weigh
from ..._validate.head import Head, Prediction, by_fold
from ..._validate.novelty import Familiar
from ..._validate.panel import MAX_STAND_INS, Panel
from ..._validate.predictors import Discriminant
from ..._validate.search import search
from ..directions.assessment import untouched_features
from ..directions.coding import Coded
from ..directions.fit import by_cells, plain_budget, report, rising_with
from ..directions.settings import Settings
from ..directions.tuning import Tuning
from . import heads
from .model import LocalFit, through_gate
from .patches import MAX_PATCHES, MIN_CELLS, Cover, principal_axes
from .search import LocalSearch, Patch, Patchwork


@dataclass(frozen=True)
class Patching:
    """How to cover the cells: by their given `labels`, with -1 for none, or in the user's `space`, or else in ours."""

    n_patches: int | None = None
    labels: np.ndarray | None = None
    space: np.ndarray | None = None


@dataclass(frozen=True)
class Local:
    """A fit. `weights` are patches x features x components, and `own` holds each cell's held-out prediction."""

    fit: LocalFit
    coded: Coded
    patches: list[Patch]
    weights: np.ndarray
    memberships: np.ndarray
    own: Prediction
    summary: dict[str, Any]
    is_circular: bool


@dataclass(frozen=True)
class _Trial:
    whole: Tuning
    work: Patchwork
    heads: heads.Heads
    held: HeldOut


@serial_blas()
def fit_local(
    X: Matrix,
    design: Design,
    settings: Settings,
    patching: Patching,
    rng: np.random.Generator,
    budget: Budget | None = None,
) -> Local:
    """Fit sparse directions in each patch, and join them."""
    n_asked = patching.n_patches or (1 if patching.labels is None else int(patching.labels.max()) + 1)
    if n_asked > (most := int(np.clip(X.shape[0] // MIN_CELLS, 1, MAX_PATCHES))):
        raise ValueError(f"{X.shape[0]:,} cells can have at most {most} patches, not {n_asked:,}. Ask for fewer.")
    coded = Coded(X, design, settings)
    axes = principal_axes(coded)
    components = coded.Z.dot(axes)
    whole = Tuning(coded, settings, budget or plain_budget(coded, settings), design.folds(settings.n_folds))
    trial = judged = _tried(whole, components, patching)
    evidence = weigh(design, trial.held, lambda: untouched_features(whole), rng)
    if not evidence.supported and design.scheme == "between":
        trial = _tried(by_cells(whole, evidence), components, patching)
        if design.kind != "numeric":
            inputs, accuracy = _inputs(trial, components)[trial.held.rows], evidence.performance["held_out_accuracy"]
            trial.heads.heads[:] = [head.no_surer_than(accuracy, inputs) for head in trial.heads.heads]
    work, head = trial.work, trial.heads.heads[0]
    if design.kind != "numeric":
        head = replace(head, familiar=Familiar.of(X, design.response, design.order))

    weights = np.zeros((len(work.patches), X.shape[1], work.scores.shape[2]))
    for own, patch in zip(weights, work.patches, strict=True):
        own[patch.features] = patch.weights[0]
    rotation, rank = _rotation(trial, settings.n_comps)
    n_selected = int(weights.any(axis=(0, 2)).sum())
    report(settings, evidence, max(n_selected, len(weights) - 1), rank, binds=False)
    gates, agreement = _gates(work, components, patching)
    offsets = np.array([patch.offsets[0] for patch in work.patches])
    # One patch with a plain head has no use for the components, nor for the features that only they read.
    uses_components = len(weights) > 1 or head.smoother is not None
    panel = _panel(coded, np.hstack([*weights, axes * uses_components]), trial.held.rows)
    fit = LocalFit(panel, offsets, gates, agreement, rotation, work.scores[0].mean(axis=0), head)
    told = judged if design.can_predict(whole.moments.folds) else trial
    summary = {"n_cells": X.shape[0], "n_features": X.shape[1], "n_selected": n_selected}
    summary |= {"n_comps": rotation.shape[1], "n_patches": len(weights), "smoothed": head.smoother is not None}
    return Local(
        fit,
        coded,
        work.patches,
        weights @ rotation,
        work.memberships,
        by_fold(told.heads.heads[1:], _inputs(told, components), told.whole.moments.folds),
        evidence.summary() | summary,
        design.is_derived and not evidence.supported,
    )


def _covers(
    components: np.ndarray, patching: Patching, order: np.ndarray
) -> Iterator[tuple[Discriminant | None, np.ndarray]]:
    if (labels := patching.labels) is not None:
        known = labels >= 0
        gate = _discriminant(components[known], labels[known], labels.max() + 1)
        given = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        yield None, np.where(known[:, None], given, through_gate(gate, components))
    elif patching.n_patches != 1:
        points = components if patching.space is None else patching.space
        for gate in Cover(points, order).gates(patching.n_patches):
            yield gate, through_gate(gate, points)


def _discriminant(components: np.ndarray, labels: np.ndarray, n_patches: int) -> Discriminant:
    return fit_gaussian(components, labels, np.ones(len(labels)), np.arange(n_patches))


def _tried(whole: Tuning, components: np.ndarray, patching: Patching) -> _Trial:
    """Choose the patches and the head. With one patch, the forward fit stands where it predicts best."""
    holdout, settings, may_be_one = (
        whole.holdout,
        whole.settings,
        patching.labels is None and patching.n_patches in (None, 1),
    )
    work, n_tried = search(
        LocalSearch(whole, _covers(components, patching, whole.coded.design.order), may_be_one=may_be_one)
    )
    rivals = [(work, heads.plain(holdout, work.scores, logistic=settings.flavor == "default"))]
    if settings.tuned and settings.refine and work.scores.std(axis=1).any():
        rivals.append((work, heads.smoothed(holdout, work.scores, components[holdout.rows])))
    observed = whole.coded.scores[holdout.rows] * whole.selection.problem.emphasis
    predicted = holdout.out_of_fold(work.scores) * whole.selection.problem.emphasis
    if may_be_one:
        model, is_numeric = whole.model, whole.coded.design.kind == "numeric"
        offsets = np.zeros(model.weights.shape[::2])
        patch = replace(Patch.of(lambda: whole), features=model.features, weights=model.weights, offsets=offsets)
        single = Patchwork(
            [patch], np.ones((len(components), 1), np.float32), None, holdout.values(model.features) @ model.weights
        )
        rivals.append((single, heads.Heads([Head(own, is_numeric) for own in model.predictors], model.predicted)))
    work, chosen = min(rivals, key=lambda rival: rival[1].error(holdout))
    if chosen.heads[0].is_numeric:
        observed, predicted = (own[:, None] - holdout.response.mean() for own in (holdout.response, chosen.predicted))
    n_tried = whole.n_tried * n_tried * len(rivals)
    held = HeldOut(
        holdout.rows,
        holdout.folds,
        holdout.net(observed),
        holdout.net(predicted),
        chosen.predicted,
        holdout.represented,
        n_tried,
    )
    return _Trial(whole, work, chosen, held)


def _inputs(trial: _Trial, components: np.ndarray) -> np.ndarray:
    """Return what the heads read of every cell, from the split that held it out."""
    coded, folds, work = trial.whole.coded, trial.whole.moments.folds, trial.work
    scores = np.zeros((len(folds), work.scores.shape[2]), np.float32)
    if len(trial.held.rows) == len(folds):
        scores[trial.held.rows] = trial.whole.holdout.out_of_fold(work.scores)
    else:
        for share, patch in zip(work.memberships.T, work.patches, strict=True):
            own = (
                coded.standardized(patch.features).dot_by_group(patch.weights[1:], folds) if len(patch.features) else 0
            )
            scores += share[:, None] * (own + patch.offsets[folds + 1])
    return scores if trial.heads.heads[0].smoother is None else np.hstack([scores, components])


def _rotation(trial: _Trial, n_comps: int | None) -> tuple[np.ndarray, int]:
    """Return the map to canonical scores, by default those that held-out cells confirm, and how many there are."""
    coded, holdout = trial.whole.coded, trial.whole.holdout
    scores, targets = trial.work.scores[0].astype(float), coded.scores[holdout.rows]
    scores -= scores.mean(axis=0)
    rotation = canonical_rotation(scores.T @ scores / len(scores), scores.T @ targets / len(scores))[1][
        :, : coded.max_rank
    ]
    if rank := rotation.shape[1]:
        rotation = rotation * leading_signs(rotation)
        if (rising := rising_with(coded.design)) is not None:
            rotation[:, 0] *= np.copysign(1, correlate(rising[holdout.rows].astype(float), scores @ rotation)[0])
    if n_comps is None and coded.design.kind != "nominal" and trial.work.scores.shape[2] == targets.shape[1]:
        pairs = zip(
            (targets @ (targets.T @ scores @ rotation)).T,
            (holdout.out_of_fold(trial.work.scores) @ rotation).T,
            strict=True,
        )
        is_clear = [
            correlate(observed, predicted[:, None])[0] > 3 / np.sqrt(len(scores)) for observed, predicted in pairs
        ]
        n_comps = int(np.cumprod(is_clear).sum()) or 1
    n_comps = n_comps or max(rank, 1)
    return np.pad(rotation, [(0, 0), (0, max(n_comps - rank, 0))])[:, :n_comps], rank


def _gates(work: Patchwork, components: np.ndarray, patching: Patching) -> tuple[list[Discriminant], float]:
    """Return the gate on our components, then any on the user's space, and how often ours finds the cells' patches."""
    if work.gate is not None and patching.space is None:
        return [work.gate], 1.0
    labels = work.memberships.argmax(axis=1)
    ours = _discriminant(components, labels, len(work.patches))
    return [ours, *([work.gate] if work.gate else [])], float(
        np.mean(ours.evidence(components).argmax(axis=1) == labels)
    )


def _panel(coded: Coded, weights: np.ndarray, rows: np.ndarray) -> Panel:
    features = Panel.leading(weights, np.zeros(0, int), np.zeros(0))
    covariance = np.zeros((0, 0), np.float32)
    if len(features):
        covariance = (coded.standardized(features[:MAX_STAND_INS]).select(rows).gram() / len(rows)).astype(np.float32)
    return Panel(
        features,
        coded.mean[features],
        coded.scale[features],
        weights[features].astype(np.float32),
        covariance,
        len(rows),
    )
