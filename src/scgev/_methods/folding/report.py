"""What a cross-validated fit says about its evidence, and how it predicts."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ..._linalg import correlate
from ..._linalg.covariates import residualize
from ..._validate.evidence import LEVEL, permutation_p_value
from .cohort import Cohort
from .fit import Folding
from .head import Head, calibrating_slope, class_logits, fit_head
from .options import MIN_UNITS
from .search import Search
from .training import code_response

_MIN_UNITS_IN_CLASS = 2


def estimable_rows(cohort: Cohort) -> np.ndarray:
    """Mark the rows that enough units show, with two classes of two units each or with a response that varies."""
    estimable = []
    for seen in cohort.observed.T:
        pairs = np.unique(np.column_stack([cohort.response[seen], cohort.units[seen]]), axis=0)
        units_by_value = np.unique(pairs[:, 0], return_counts=True)[1]
        n_values = (units_by_value >= (_MIN_UNITS_IN_CLASS if cohort.nominal else 1)).sum()
        estimable.append(n_values >= 2 and len(np.unique(pairs[:, 1])) >= MIN_UNITS)
    return np.array(estimable)


def predictor(cohort: Cohort, folding: Folding, search: Search, rng: np.random.Generator) -> dict[str, Any]:
    """Return the arrays with which `predict` turns scores into the response, or into the logits of its classes."""
    training, held_out = folding.training, search.chosen.predicted
    scores = folding.standardized.scores(training.data.X)
    head = fit_head(scores, training.scores, linear=training.options.method == "sir", rng=rng)
    coded = code_response(cohort, training.options)[0]
    if cohort.nominal:
        slopes, offset = class_logits(held_out, cohort.response, coded)
    else:
        offset = cohort.response.mean(keepdims=True)
        slopes = np.linalg.lstsq(coded, cohort.response[:, None] - offset)[0]
        slopes *= calibrating_slope(search.observed @ slopes, held_out @ slopes)
    return {"head": asdict(head), "slopes": slopes, "offset": offset}


def predict(stored: dict[str, Any], scores: np.ndarray) -> np.ndarray:
    """Return samples x 1 predictions, or samples x classes logits."""
    return Head(**stored["head"]).predict(scores) @ stored["slopes"] + stored["offset"]


def evidence(cohort: Cohort, search: Search, stored: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Return the held-out performance beside a trivial baseline, and the permutation test."""
    predicted, response = search.chosen.predicted @ stored["slopes"], cohort.response
    if cohort.nominal:
        logits, counts = predicted + stored["offset"], np.bincount(response)
        right = logits.argmax(axis=1) == response
        figures = {
            "held_out_accuracy": right.mean(),
            "held_out_balanced_accuracy": (np.bincount(response, right) / counts).mean(),
            "held_out_auc": np.mean([roc_auc_score(response == k, own) for k, own in enumerate(predicted.T)]),
            "baseline_accuracy": counts.max() / len(response),
            "baseline_balanced_accuracy": 1 / len(counts),
        }
    else:
        residuals = residualize(response, cohort.basis)
        r2 = 1 - np.square(residuals - predicted[:, 0]).sum() / np.square(residuals).sum()
        figures = {"held_out_r2": r2, "baseline_r2": 0.0}
    p_value = permutation_p_value(search.observed, search.unselected, rng, cohort.units)
    return figures | {"p_value": p_value, "supported": p_value <= LEVEL}


def held_out_scores(folding: Folding, search: Search) -> np.ndarray:
    """Return each sample's scores under the fold that held it out, mapped onto the final scores."""
    final = folding.standardized.scores(folding.training.data.X)
    held_out = np.empty_like(final)
    for split, fit in zip(search.splits, search.chosen.fits, strict=True):
        scores = fit.scores(split.data.X)
        held_out[~split.train] = scores[~split.train] @ np.linalg.lstsq(scores[split.train], final[split.train])[0]
    return held_out


def correlations(folding: Folding, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Correlate each row (p x d) and each column (q x r), folded on its other side, with the score of its direction."""
    X, left, right = (
        folding.training.data.X * observed[:, :, None],
        folding.standardized.left,
        folding.standardized.right,
    )

    def side(matrices: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        folded = matrices @ other
        scores = own.T @ folded
        partners = scores.var(axis=0).argmax(axis=1)
        return np.column_stack([correlate(scores[:, k, j], folded[:, :, j]) for k, j in enumerate(partners)])

    return side(X, left, right), side(X.swapaxes(1, 2), right, left)
