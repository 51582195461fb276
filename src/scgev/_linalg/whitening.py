"""From the solver's weights to ordered directions of unit variance."""

import numpy as np


def canonical_rotation(covariance: np.ndarray, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve the generalised eigenproblem within the span of some weights W.

    Takes W'ΣW and W'U. Returns the eigenvalues, falling, and the rotation R with R'W'ΣWR = I; directions without
    variance are left out.
    """
    whiten = whitening(covariance)
    left, singular, _ = np.linalg.svd(whiten.T @ cross, full_matrices=False)
    return singular**2, whiten @ left


def whitening(covariance: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
    """Return the principal axes that have variance, each divided by its standard deviation."""
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > tolerance * variances.max(initial=0)
    return axes[:, kept] / np.sqrt(variances[kept])


def whitener(gram: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
    """Return T with T' gram T = I by Gram-Schmidt, without the columns that depend on earlier ones."""
    basis = np.zeros((len(gram), 0))
    for j, unit in enumerate(np.eye(len(gram))):
        vector = unit - basis @ (basis.T @ gram[j])
        if (square := vector @ gram @ vector) > tolerance * gram[j, j]:
            basis = np.column_stack([basis, vector / np.sqrt(square)])
    return basis


def leading_signs(weights: np.ndarray) -> np.ndarray:
    """Return the sign for each column that makes its largest weight positive."""
    largest = np.take_along_axis(weights, np.abs(weights).argmax(axis=0)[None], axis=0)[0]
    return np.where(largest < 0, -1.0, 1.0)
