"""A cross-validated folding's head, its evidence, and its rival: the groups' abundance alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ..._linalg import Matrix, reciprocal
from ..._linalg.covariates import residualize
from ..._validate.classifiers import calibrate
from ..._validate.design import Design, count_varying
from ..._validate.evidence import Evidence, Features, HeldOut, best_scale, performance, weigh, with_squares
from ..._validate.head import Head, Prediction
from ..._validate.predictors import Discriminant, Polynomial
from ..._validate.smoother import Smoother
from .cohort import Cohort
from .fit import Folding
from .training import code_response


@dataclass(frozen=True)
class Assessment:
    """The `head`, each sample's held-out prediction by it, the evidence, and more entries for the summary."""

    head: Head
    own: Prediction
    evidence: Evidence
    figures: dict[str, Any]


def assess(cohort: Cohort, folding: Folding, abundance: np.ndarray | None, rng: np.random.Generator) -> Assessment:
    """Calibrate on the held-out predictions, and weigh them. `abundance` is samples x groups, on a log scale."""
    design, training, search, chosen = cohort.design, folding.training, folding.search, folding.chosen
    assert search is not None
    assert chosen is not None
    coded, is_linear = code_response(cohort, training.options)[0], training.options.method == "sir"

    def judged(predicted: np.ndarray) -> tuple[Head, Prediction, HeldOut]:
        head = _calibrated(design, coded, search.observed, predicted)
        own = head.predict(predicted)
        values = np.rint(own.values).clip(0, design.response.max()) if design.kind == "ordered" else own.values
        return (
            head,
            own,
            HeldOut(np.arange(len(coded)), search.folds, search.observed, predicted, values, None, len(search.trials)),
        )

    head, own, held = judged(chosen.predicted)
    evidence = weigh(design, held, lambda: Features(_features(folding, is_linear), coded), rng)
    figures: dict[str, Any] = {}
    if count_varying(search.folds, design.units):
        figures["held_out"] = design.row_name
    if isinstance(head.predictor, Discriminant):
        # Not from the head, which flattens predictions that are worse than chance and would so flatter the figure.
        by_class = enumerate(coded[np.unique(design.response, return_index=True)[1]] @ chosen.predicted.T)
        figures["held_out_auc"] = float(np.mean([roc_auc_score(design.response == k, odds) for k, odds in by_class]))
    if abundance is not None and abundance.shape[1] > 1:
        rival = np.empty_like(search.observed)
        for split in search.splits:
            net = residualize(abundance, design.basis, split.train)
            rival[~split.train] = _ridge(net[split.train], split.scores[split.train], net[~split.train])
        measure = "accuracy" if design.kind == "nominal" else "r2"
        figures[f"composition_{measure}"] = performance(design, judged(rival)[2])[f"held_out_{measure}"]
    smoother = Smoother.of(folding.standardized.scores(training.data.X), training.scores, linear=is_linear, rng=rng)
    return Assessment(replace(head, smoother=smoother), own, evidence, figures)


def _ridge(known: np.ndarray, targets: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Predict from standardised columns, under a prior by which together they explain half of the variance."""
    scale = reciprocal(known.std(axis=0))
    gram = (known * scale).T @ (known * scale) + len(scale) * np.eye(len(scale))
    return new * scale @ np.linalg.solve(gram, (known * scale).T @ targets)


def _calibrated(design: Design, coded: np.ndarray, observed: np.ndarray, predicted: np.ndarray) -> Head:
    """Map predicted response scores to the response. A wide fit leaves held-out ones too small."""
    if design.kind != "nominal":
        slopes = np.linalg.lstsq(coded, design.response - design.response.mean())[0]
        slopes *= best_scale(observed @ slopes, predicted @ slopes)
        return Head(Polynomial.line(slopes, design.response.mean()), is_numeric=True)
    classes, first, counts = np.unique(design.response, return_index=True, return_counts=True)
    slopes, log_priors = coded[first].T * best_scale(observed, predicted), np.log(counts / len(coded))
    factor = calibrate(predicted @ slopes, np.tile(log_priors, (len(coded), 1)), design.response, np.ones(len(coded)))[
        0
    ]
    return Head(Discriminant(factor * slopes, 0 * log_priors, log_priors, classes), is_numeric=False)


def _features(folding: Folding, is_linear: bool) -> Matrix:
    """Return the standardised entries, and for a method that looks beyond the mean also their squares."""
    entries = folding.training.data.X.reshape(len(folding.training.scores), -1).astype(np.float32, copy=False)
    if not is_linear:
        return with_squares(entries)
    return Matrix(entries * reciprocal(entries.std(axis=0)).astype(np.float32), "cpu")
