"""Joining the modalities' components, and filling in those that a cell lacks."""

from collections.abc import Sequence

import numpy as np


def fusion_covariance(scores: np.ndarray, widths: Sequence[int], observed: np.ndarray) -> np.ndarray:
    """Return the second moments of the components, each pair over the cells that have both.

    ``scores`` is zero where ``observed``, cells x modalities, is false.
    """
    pairs = observed.T.astype(float) @ observed
    return scores.T @ scores / pairs.repeat(widths, axis=0).repeat(widths, axis=1).clip(min=1)


def fuse(scores: np.ndarray, widths: Sequence[int], observed: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Replace absent modalities, in place, by their regression on the others; number each cell's set of modalities."""
    patterns = np.unique(observed @ 2 ** np.arange(observed.shape[1]), return_inverse=True)[1]
    for pattern in range(patterns.max() + 1):
        rows = np.flatnonzero(patterns == pattern)
        known = observed[rows[0]].repeat(widths)
        if not known.all():
            # The ridge is the noise variance of a denoised component.
            own = covariance[np.ix_(known, known)] + np.eye(known.sum())
            coefficients = np.linalg.solve(own, covariance[np.ix_(known, ~known)])
            scores[np.ix_(rows, ~known)] = scores[np.ix_(rows, known)] @ coefficients.astype(np.float32)
    return patterns
