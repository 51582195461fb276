"""Shrinking outlying cells."""

import numpy as np

from .matrix import Matrix


def row_weights(X: Matrix) -> np.ndarray:
    """Return the factor, at most 1, that shrinks each standardised row to the median length."""
    moments = X.moments()
    lengths = np.sqrt(X.standardized(moments.mean, moments.std).squared_row_norms(), dtype=float)
    radius = np.median(lengths)
    return np.divide(radius, lengths, out=np.ones(len(lengths)), where=(lengths > radius) & (radius > 0))
