"""Response scores: centred, whitened functions F of the response, so that U = X'F/n and UU' = Ω."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.stats import rankdata

from .._linalg.whitening import whitener


def slice_response(values: np.ndarray, n_slices: int) -> np.ndarray:
    """Return slice codes 0, 1, ... of about equal size, in the response's order. Ties share a slice."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= n_slices:
        return codes
    return np.unique((_quantiles(values) * n_slices).astype(int), return_inverse=True)[1]


def class_coding(counts: np.ndarray, *, symmetric: bool = False) -> np.ndarray:
    """Return classes x (classes - 1) scores that have mean 0 and covariance I over classes of these sizes.

    `symmetric` gives the same Ω with one score for each class. An entrywise penalty needs that, or it would depend
    on the order of the classes.
    """
    root = np.sqrt(counts / counts.sum())
    if symmetric:
        return np.diag(1 / root) - root
    return np.linalg.qr(root[:, None], mode="complete")[0][:, 1:] / root[:, None]


def class_scores(codes: np.ndarray) -> np.ndarray:
    """Return the whitened indicators of the classes or slices 0, 1, ..., none of them empty."""
    return class_coding(np.bincount(codes)).astype(np.float32)[codes]


def spline_scores(values: np.ndarray, n_scores: int) -> np.ndarray:
    """Return the standardised response, then smooth functions of its rank, orthonormal and ever less smooth.

    A response with fewer than `n_scores + 1` distinct values gives fewer scores.
    """
    quantiles = _quantiles(values)
    degree = min(3, n_scores)
    knots = np.r_[np.zeros(degree), np.linspace(0, 1, n_scores - degree + 2), np.ones(degree)]
    splines = BSpline.design_matrix(quantiles, knots, degree).toarray()
    # Cosines of rising frequency order the spline space; the response itself stands in for the first.
    waves = np.cos(np.pi * np.outer(np.linspace(0, 1, n_scores + 1), np.arange(2, n_scores + 1)))
    return orthonormal(np.column_stack([np.ones(len(values)), values - values.mean(), splines @ waves]))[:, 1:]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Orthogonalise the columns in their order, to a mean square of 1, and drop those that add nothing."""
    return columns @ whitener(columns.T @ columns / len(columns))


def _quantiles(values: np.ndarray) -> np.ndarray:
    return (rankdata(values) - 0.5) / len(values)
