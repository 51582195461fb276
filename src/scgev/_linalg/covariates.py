"""Removal of covariates by least squares."""

import numpy as np

from .whitening import whitener


def covariate_basis(covariates: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return orthogonal columns of mean square 1 that span the constant, which comes first, and the covariates."""
    constant = np.ones((n_rows, 1), np.float32)
    if covariates is None:
        return constant
    centred = covariates - covariates.mean(axis=0, dtype=float)
    basis = centred @ whitener(centred.T @ centred / n_rows)
    return np.concatenate([constant, basis], axis=1, dtype=np.float32)


def residualize(
    values: np.ndarray, basis: np.ndarray, train: np.ndarray | slice = slice(None), dtype: type = np.float64
) -> np.ndarray:
    """Subtract from all rows of `values` the regression on `basis` that is fitted to the `train` rows."""
    if not basis.shape[1]:
        return values.astype(dtype)
    known = basis[train].astype(float)
    slopes = (invert_covariates(known.T @ known) @ known.T).astype(dtype, copy=False) @ values[train]
    return values - basis @ slopes


def invert_covariates(gram: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse of the covariates' Gram matrix, which is singular where a fold holds a whole batch."""
    return np.linalg.pinv(gram, rcond=1e-6, hermitian=True)
