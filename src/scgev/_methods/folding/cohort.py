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


def standardize(cohort: Cohort, train: np.ndarray) -> Standardized:
    """Scale whole rows and whole columns only, since a scale for each entry would break the Kronecker structure."""
    X, variance = np.zeros(cohort.X.shape), np.zeros(cohort.X.shape[1:])
    for row, observed in enumerate(cohort.observed.T):
        if (known := observed & train).any():
            values = cohort.X[:, row]
            residuals = residualize(values - values[known][0].astype(float), cohort.design.basis, known)
            variance[row] = np.square(residuals[known]).mean(axis=0)
            variance[row, variance[row] < 1e-10 * values[known].var(axis=0)] = 0  # the covariates explain it
            X[observed, row] = residuals[observed] * (variance[row] > 0)
    row_precision = np.ones(len(variance))
    for _ in range(20):
        column_precision = reciprocal(row_precision @ variance / max(1, int(variance.any(axis=1).sum())))
        row_precision = reciprocal(variance @ column_precision / max(1, int(variance.any(axis=0).sum())))
    X *= np.sqrt(np.outer(row_precision, column_precision))
    return Standardized(X, np.sqrt(row_precision), np.sqrt(column_precision))


def borrow_missing_rows(X: np.ndarray, observed: np.ndarray, folds: np.ndarray, rng: np.random.Generator) -> None:
    """Overwrite each unobserved row with that of a random sample of the same fold.

    A row of zeros has no variance, which a method that looks beyond the mean would take for signal.
    """
    for fold in np.unique(folds):
        for row, seen in enumerate(observed.T):
            lenders, borrowers = np.flatnonzero(seen & (folds == fold)), np.flatnonzero(~seen & (folds == fold))
            if len(lenders):
                X[borrowers, row] = X[rng.choice(lenders, len(borrowers)), row]
