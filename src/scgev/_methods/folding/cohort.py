"""The samples of a fit, with their response, and their centring and scaling from observed rows alone."""

from dataclasses import dataclass

import numpy as np

from ..._linalg import reciprocal
from ..._linalg.covariates import residualize
from ..._validate.design import Design


@dataclass
class Cohort:
    """Matrix-valued samples and what is known about each."""

    X: np.ndarray  # samples x rows x columns
    observed: np.ndarray  # samples x rows; a row that is not observed is ignored, whatever it holds
    design: Design


@dataclass
class Standardized:
    """All samples, net of the covariates and scaled as the training samples tell; unobserved rows are zero."""

    X: np.ndarray
    row_factor: np.ndarray  # what each row was multiplied by; zero where it is constant
    column_factor: np.ndarray


def standardize(cohort: Cohort, train: np.ndarray, dtype: type = np.float64) -> Standardized:
    """Scale whole rows and whole columns only, since a scale for each entry would break the Kronecker structure."""
    X: np.ndarray = np.zeros(cohort.X.shape, dtype)
    variance = np.zeros(cohort.X.shape[1:])
    basis, negligible = cohort.design.basis, 1e-10 if dtype is np.float64 else 1e-8
    for row, observed in enumerate(cohort.observed.T):
        if (known := observed & train).any():
            values = np.subtract(cohort.X[:, row], cohort.X[known.argmax(), row], out=X[:, row], dtype=dtype)
            values[~observed] = 0
            floor = negligible * _mean_squares(values, known)  # below which the covariates explain an entry
            values[:] = residualize(values, basis * observed[:, None], known, dtype)
            variance[row] = _mean_squares(values, known)
            variance[row] *= variance[row] > floor
    row_precision = np.ones(len(variance))
    n_rows, n_columns = (max(1, int(variance.any(axis=axis).sum())) for axis in (1, 0))
    for _ in range(20):
        column_precision = reciprocal(row_precision @ variance / n_rows)
        row_precision = reciprocal(variance @ column_precision / n_columns)
    X *= np.outer(np.sqrt(row_precision), np.sqrt(column_precision)).astype(dtype) * (variance > 0)
    return Standardized(X, np.sqrt(row_precision), np.sqrt(column_precision))


def _mean_squares(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (rows / rows.sum()).astype(values.dtype) @ np.square(values)


def borrow_missing_rows(X: np.ndarray, observed: np.ndarray, folds: np.ndarray, rng: np.random.Generator) -> None:
    """Overwrite each unobserved row with that of a random sample of the same fold.

    A row of zeros has no variance, which a method that looks beyond the mean would take for signal.
    """
    for fold in np.unique(folds):
        for row, seen in enumerate(observed.T):
            lenders, borrowers = np.flatnonzero(seen & (folds == fold)), np.flatnonzero(~seen & (folds == fold))
            if len(lenders):
                X[borrowers, row] = X[rng.choice(lenders, len(borrowers)), row]
