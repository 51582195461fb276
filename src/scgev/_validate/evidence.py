"""The verdict on a fit, with one meaning for every method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from .._linalg import Matrix, reciprocal
from .._linalg.covariates import residualize
from .._messages import warn
from . import permutation
from .design import Design
from .permutation import MAX_DRAWS, Rank
from .sample_moments import SampleMoments, centred_within, unit_means
from .structure import structure_p_value

#: Half of the usual level, so that under 5% of null fits pass also in a short series of them.
LEVEL = 0.025
#: What the one most extreme outcome of a small design may have, where none reaches `LEVEL`.
SMALL_DESIGN_LEVEL = 0.05
_MIN_BOUNDED_ROWS = 45  # with fewer in five folds, the held-out bound cannot reach the level
_MAX_PERMUTED_ROWS = 1000  # with more, the held-out bound finds whatever a fit could use


@dataclass(frozen=True)
class HeldOut:
    """What a fit says about some `rows`, each from the fold that left it out.

    `observed` and `predicted` are rows x scores, net of the covariates. `prediction` is on the response's own scale:
    numbers, or codes. Each row stands for `represented` rows of the design.
    """

    rows: np.ndarray
    folds: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    prediction: np.ndarray | None = None
    represented: np.ndarray | None = None
    n_tried: int = 1


@dataclass(frozen=True)
class Features:
    """Standardised features that no response has touched, the response `scores`, and their moments if at hand."""

    Z: Matrix
    scores: np.ndarray
    moments: SampleMoments | None = None


def with_squares(values: np.ndarray) -> Matrix:
    """Standardise the columns and their squares, for a fit that looks beyond the mean."""
    both = np.hstack([values, values**2], dtype=np.float32)
    return Matrix(both, "cpu").standardized(both.mean(axis=0), both.std(axis=0))


@dataclass(frozen=True)
class Evidence:
    """Whether the null is rejected and held-out units confirm the fit; if not, the `reason`."""

    supported: bool
    p_value: float
    reason: str | None
    design: Design
    performance: dict[str, float]

    def summary(self) -> dict[str, Any]:
        """Return the entries that every method's summary begins with."""
        verdict = {"supported": self.supported, "p_value": self.p_value, "reason": self.reason}
        units = {"unit": self.design.unit, "n_samples": self.design.n_units, "held_out": self.design.held_out_name}
        return {name: value for name, value in verdict.items() if value is not None} | units | self.performance

    def warn_unless_supported(self) -> None:
        """Tell the user why the fit should not be interpreted."""
        if not self.supported:
            counted = f"across the {self.design.n_units:,} samples" if self.design.scheme != "rows" else "by these data"
            warn(f"Nothing was found: the fit is not supported {counted} (p = {self.p_value:.2g}). {self.reason}")


def weigh(design: Design, held: HeldOut, features: Callable[[], Features], rng: np.random.Generator) -> Evidence:
    """Test the null that the features tell nothing about the response, and check the fit on held-out units.

    `features` is called only where a test needs them.
    """
    rank, structure = _test(design, held, features, rng), 0.0
    if design.is_derived:
        structure = structure_p_value((own := features()).Z, own.scores, design)
    p_value, reason = max(rank.p_value, structure, 1 / MAX_DRAWS), None
    if rank.least > SMALL_DESIGN_LEVEL:
        reason = _too_few(design, rank.least)
    elif rank.p_value > max(LEVEL, rank.least):
        reason = f"Chance gives such an association too often; the level is {LEVEL}."
    elif structure > LEVEL:
        reason = "The response was computed from the matrix, and independent noise would give one as clear."
    elif not _beats_baseline(design, held):
        reason = f"Each held-out {design.held_out_name} is not predicted clearly better than by the baseline."
    return Evidence(reason is None, p_value, reason, design, performance(design, held))


def _too_few(design: Design, least: float) -> str:
    remedy = "Two groups need about four samples each, and a paired design six pairs."
    if design.scheme == "within":
        remedy += " If the response is a property of single cells, pass `varies_by='cell'`."
    return f"Counted by {design.unit!r} there are too few samples: no result could have p below {least:.2g}. {remedy}"


def _test(design: Design, held: HeldOut, features: Callable[[], Features], rng: np.random.Generator) -> Rank:
    if design.scheme == "rows":
        # Two tests share the level. The second is spared where the first leaves nothing to gain.
        shared = 2 if len(design.order) >= _MIN_BOUNDED_ROWS else 1
        bound = 2 * held_out_bound(design, held) if shared == 2 else 1.0
        if bound <= 1 / MAX_DRAWS or len(design.order) > _MAX_PERMUTED_ROWS:
            return Rank(min(bound, 1.0))
        exact = permutation.among_rows((own := features()).Z, own.scores * _emphasis(design, own), design, rng)
        return Rank(min(bound, shared * exact.p_value, 1.0), 0.0 if bound <= LEVEL else min(shared * exact.least, 1.0))
    if design.kind is None:
        return _test_pairing(design, held, rng)
    own = features()
    side = np.column_stack([own.scores, design.basis])
    moments = own.moments or SampleMoments.of(own.Z, side, own.scores.shape[1], design, np.zeros(len(side), int))
    test = permutation.between_samples if design.scheme == "between" else permutation.within_samples
    return test(moments, _emphasis(design, own), rng)


def _emphasis(design: Design, features: Features) -> np.ndarray:
    """Let the smoother scores of an ordinal response count most."""
    n_scores = features.scores.shape[1]
    return np.ones(n_scores) if design.kind in ("nominal", None) else 0.5 ** np.arange(n_scores)


def _test_pairing(design: Design, held: HeldOut, rng: np.random.Generator) -> Rank:
    """Ask that two modalities be linked cell by cell, and in the same way from sample to sample."""
    observed, predicted = _compared(design, held)
    rank = permutation.of_signs(_by_unit(design, held, (observed * predicted).sum(axis=1)), rng)
    return Rank(max(rank.p_value, held_out_bound(design, held)), rank.least)


def held_out_bound(design: Design, held: HeldOut) -> float:
    """Bound the p-value of the held-out covariance, however the folds depend on each other.

    Given its training rows, a fold's self-normalised covariance has tails no heavier than a standard normal's. By
    convexity so has any average over the folds, which gives exp(-z²/2) for each candidate that was tried.
    """
    observed, predicted = _compared(design, held)
    if design.kind is not None:  # a few extreme rows would otherwise be all that the sum counts
        observed, predicted = (residualize(_squashed(own), design.basis[held.rows]) for own in (observed, predicted))
        observed, predicted = _compared(design, replace(held, observed=observed, predicted=predicted))
    products, folds = (observed * predicted).sum(axis=1), held.folds
    if design.scheme == "between":
        products, folds = _by_unit(design, held, products), np.rint(_by_unit(design, held, folds)).astype(int)
    sizes = np.bincount(folds)
    by_fold = np.bincount(folds, products) / np.sqrt(np.bincount(folds, products**2) + 1e-300)
    z = max(float(np.average(by_fold, weights=sizes)), 0)
    return min(held.n_tried * float(np.exp(-(z**2) / 2)), 1.0)


def _squashed(values: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    return values * reciprocal(np.maximum(lengths, np.median(lengths)))


def component_p_values(design: Design, held: HeldOut) -> np.ndarray:
    """Test each score's held-out covariance against zero, by Student's t over the units.

    Either of two units helps to predict the other, so each pair counts twice and the variance is doubled.
    """
    mean, error = mean_and_error(design, held, np.multiply(*_compared(design, held)))
    return stdtr(design.n_units - 1, -mean * reciprocal(np.sqrt(2) * error))


def _compared(design: Design, held: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """Remove what the null leaves free: the samples' own means, unless it is they that are compared."""
    if design.scheme == "between":
        return held.observed, held.predicted
    groups = held.folds if design.samples is None else design.samples[held.rows]
    return centred_within(held.observed, groups), centred_within(held.predicted, groups)


def _by_unit(design: Design, held: HeldOut, values: np.ndarray) -> np.ndarray:
    if design.scheme == "rows":
        return values
    return unit_means(values, np.unique(design.units[held.rows], return_inverse=True)[1])


def mean_and_error(design: Design, held: HeldOut, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the rows' values over the independent units, and its standard error."""
    units = _by_unit(design, held, values)
    return units.mean(axis=0), units.std(axis=0, ddof=1) / np.sqrt(len(units))


def _beats_baseline(design: Design, held: HeldOut) -> bool:
    """Tell whether the predictions, at their best scale, lower the squared error by more than its standard error."""
    if design.kind is None:
        return bool(component_p_values(design, held).min() <= 2 * LEVEL)
    observed, predicted = (held.observed, held.predicted) if design.samples is None else _compared(design, held)
    predicted = predicted * best_scale(*(np.ravel(own) for own in (observed, predicted)))
    gain, error = mean_and_error(design, held, (predicted * (2 * observed - predicted)).sum(axis=1))
    return bool(gain > error)


def best_scale(observed: np.ndarray, predicted: np.ndarray) -> float:
    """Return the factor on the predictions that leaves the least squared error; never below zero."""
    covariance = float(np.vdot(observed, predicted))
    return covariance / float(np.vdot(predicted, predicted)) if covariance > 0 else 0.0


def performance(design: Design, held: HeldOut) -> dict[str, float]:
    """Score the predictions beside the other folds' mean or commonest class, with equal weight for every sample."""
    if held.prediction is None:
        x, y = (own[:, 0] for own in _compared(design, held))
        return {"held_out_correlation": x @ y / np.sqrt(x @ x * (y @ y) + 1e-300), "baseline_correlation": 0.0}
    response = design.response[held.rows]
    weights = np.ones(len(response)) if held.represented is None else held.represented
    training = (np.arange(held.folds.max() + 1)[:, None] != held.folds) * weights
    if design.scheme != "rows":
        weights = weights / np.bincount(design.units[held.rows], weights)[design.units[held.rows]]
    report = {}
    if design.kind != "numeric":
        codes = response.astype(int)
        commonest = np.array([np.bincount(codes, own).argmax() for own in training])[held.folds]
        for name, own in {"held_out": held.prediction, "baseline": commonest}.items():
            hits, totals = np.bincount(codes, weights * (own == codes)), np.bincount(codes, weights)
            report[f"{name}_accuracy"] = hits.sum() / totals.sum()
            report[f"{name}_balanced_accuracy"] = (hits[totals > 0] / totals[totals > 0]).mean()
    if design.kind != "nominal":
        mean = (training @ response / training.sum(axis=1))[held.folds]
        guesses = np.column_stack([held.prediction, mean, np.full(len(mean), np.average(response, weights=weights))])
        errors = guesses - response[:, None]
        squares = weights @ (errors if design.covariates is None else residualize(errors, design.basis[held.rows])) ** 2
        report |= {"held_out_r2": 1 - squares[0] / squares[2], "baseline_r2": 1 - squares[1] / squares[2]}
    return report
