"""What is reported of each patch, from the cells that belong to it most."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._linalg import correlate_features
from ..._solve.budget import Budget
from ..._validate.class_moments import ClassMoments
from ..._validate.feature_tests import Associations, compared_classes, from_moments
from ..directions.coding import Coded
from ..directions.settings import Settings
from ..directions.stability import selection_frequencies
from .fit import Local


def _members(local: Local) -> list[np.ndarray]:
    labels = local.memberships.argmax(axis=1)
    return [np.flatnonzero(labels == patch) for patch in range(len(local.patches))]


def correlations(local: Local, embedding: np.ndarray) -> np.ndarray:
    """Return patches x features x components."""
    X, none = local.coded.X, np.zeros(local.weights.shape[1:], np.float32)
    return np.array(
        [correlate_features(X.select(rows), embedding[rows]) if len(rows) else none for rows in _members(local)]
    )


def frequencies(local: Local, n_subsamples: int, rng: np.random.Generator) -> np.ndarray:
    """Return patches x features: the share of halves on which each is selected."""
    shares = []
    for tuned in (patch.tune() for patch in local.patches):
        parts = tuned.budget.parts
        sizes = np.bincount(parts[tuned.features], tuned.weights[0].any(axis=1), len(tuned.budget.limits)).astype(int)
        shares.append(
            selection_frequencies(tuned.coded, tuned.selection, Budget(sizes, parts), n_subsamples, rng, None)
        )
    return np.array(shares)


def associations(local: Local) -> Associations:
    """Test the features within each patch where the response varies."""
    tests = {}
    for patch, rows in enumerate(_members(local)):
        with suppress(ValueError):  # too few cells, or nothing left to explain
            tests[patch] = _within(local.coded, rows)
    if not tests:
        nothing = np.zeros((0, len(local.coded.mean)))
        return Associations(
            nothing, nothing, np.zeros(0), {"patch": np.zeros(0, int)}, "The response varies in no patch."
        )
    joined = Associations.joined(list(tests.values()), patch=list(tests))
    return joined.circular() if local.is_circular else joined


def _within(whole: Coded, rows: np.ndarray) -> Associations:
    design = whole.design.of_rows(rows)
    present, codes = np.unique(design.response, return_inverse=True)
    if design.kind == "nominal":
        design = replace(design, response=codes)
    if len(present) < 2:
        raise ValueError("The response is constant.")
    coded = Coded(whole.X.select(rows).kept(), design, Settings())
    classes = ClassMoments.of(coded.X, codes) if design.kind == "nominal" else None
    moments = coded.moments(np.zeros(len(rows), int))[0]
    tests = from_moments(design, moments, coded.outcome_coding(), coded.mean, coded.scale, classes)
    return replace(tests, labels={"level": present[compared_classes(design)]}) if design.kind == "nominal" else tests
