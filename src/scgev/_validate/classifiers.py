"""Fitting and calibrating linear classifiers on a few scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._linalg.whitening import whitening
from .predictors import Discriminant

_VARIANCE_FLOOR = 1e-4  # of the total, for classes that the scores separate perfectly
_NEVER_SEEN = -50  # the log prior of a class without rows lies below this
_LEAST_FALL = 1e-5  # of the loss in one iteration
_LOGISTIC_PRIOR = 1.0  # the precision of the slopes on whitened scores


def fit_gaussian(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, values: np.ndarray) -> Discriminant:
    """Fit linear discriminant analysis. A class without weight is never predicted."""
    totals, overall, covariance = _moments(scores, codes, weights, len(values))
    sums = np.stack([np.bincount(codes, weights * score, len(values)) for score in (scores - overall).T], axis=1)
    means, priors = sums / totals[:, None], totals / totals.sum()
    within = (1 + _VARIANCE_FLOOR) * covariance - (means.T * priors) @ means
    slopes = np.linalg.pinv(within, rcond=1e-7, hermitian=True) @ means.T
    return Discriminant(slopes, -((means / 2 + overall).T * slopes).sum(axis=0), np.log(priors), values)


def fit_logistic(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, values: np.ndarray) -> Discriminant:
    """Fit multinomial logistic regression, which does not assume that the classes have one shape."""
    # scikit-learn's LogisticRegression takes three times as long or more on these few, whitened scores.
    totals, overall, covariance = _moments(scores, codes, weights, len(values))
    whiten, log_priors, used = whitening(covariance), np.log(totals / totals.sum()), weights > 0
    inputs = np.vstack([whiten.T @ (scores[used] - overall).T, np.ones(used.sum())], dtype=np.float32)
    observed, weights = (codes[used], np.arange(used.sum())), weights[used]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = flat.reshape(len(values), -1).copy()
        slopes[:, -1] += log_priors
        logits = slopes.astype(np.float32) @ inputs
        logits -= logits.max(axis=0)
        own = logits[observed]
        # The floor keeps out denormal numbers, which would slow the product below.
        odds = np.exp(np.maximum(logits, -40, out=logits), out=logits)
        total = odds.sum(axis=0, dtype=float)
        odds *= (weights / total).astype(np.float32)
        odds[observed] -= weights
        value = weights @ (np.log(total) - own) + _LOGISTIC_PRIOR * flat @ flat / 2
        return value, (odds @ inputs.T).ravel() + _LOGISTIC_PRIOR * flat

    start = np.zeros(len(values) * len(inputs))
    result = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": _LEAST_FALL})
    solution = result.x.reshape(len(values), -1)
    slopes = whiten @ solution[:, :-1].T
    return Discriminant(slopes, solution[:, -1] - overall @ slopes, log_priors, values)


def calibrate(
    evidence: np.ndarray, log_priors: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the factor on out-of-fold evidence that gives the least log loss, and that loss.

    One cell's worth of doubt is allowed on either side: a perfect record does not become certainty, and one gross
    error does not flatten every probability.
    """
    # Where the training rows lacked a row's class, its error says nothing about the others'.
    if not (seen := log_priors[np.arange(len(codes)), codes] > _NEVER_SEEN).all() and seen.any():
        evidence, log_priors, codes, weights = evidence[seen], log_priors[seen], codes[seen], weights[seen]
    doubt, rows = 1 / (len(codes) + 2), np.arange(len(codes))
    evidence, log_priors = (np.ascontiguousarray(values.T, np.float32) for values in (evidence, log_priors))

    def log_loss(log_factor: float) -> float:
        posterior = log_softmax(np.float32(np.exp(log_factor)) * evidence + log_priors, axis=0)
        own = np.logaddexp(posterior[codes, rows], np.log(doubt / len(posterior)))
        return float(-weights @ (own + doubt * posterior.mean(axis=0).clip(min=-50)))

    best = -3.0
    for step, reach in ((1.5, 3), (0.5, 2), (0.125, 2)):
        loss, best = min((log_loss(trial), trial) for trial in best + step * np.arange(-reach, reach + 1))
    return float(np.exp(best)), loss


def find_gaps(evidence: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return, for each class and the next, the range of their log odds in which held-out rows of neither lie."""
    odds = np.diff(evidence, axis=1).T
    return np.array(
        [[np.quantile(own[codes == k], 0.975), np.quantile(own[codes == k + 1], 0.025)] for k, own in enumerate(odds)]
    )


def _moments(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    overall = weights @ scores / weights.sum()
    centred = scores - overall
    totals = np.maximum(np.bincount(codes, weights, n_classes), 1e-30)
    return totals, overall, (centred.T * weights) @ centred / weights.sum()
