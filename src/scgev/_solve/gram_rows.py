"""Compiled steps on a few rows of a Gram matrix, without the copies that numpy would make of them."""

import numpy as np

from .._linalg.runtime.compilation import compiled

kernel = compiled(fastmath={"reassoc", "contract", "nsz"})


@kernel
def subtract(residual: np.ndarray, step: float, column: np.ndarray) -> None:
    """Subtract ``step * column`` in place."""
    for i in range(len(column)):
        residual[i] -= step * column[i]


@kernel
def combine_rows(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return ``weights @ rows`` for a vector that is mostly zeros, without reading the other rows."""
    total = np.zeros(rows.shape[1])
    for j in range(len(rows)):
        if weights[j] != 0:
            subtract(total, -weights[j], rows[j])
    return total


@kernel
def submatrix(gram: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return some features' rows and columns."""
    block = np.empty((len(features), len(features)), gram.dtype)
    for a in range(len(features)):
        row = gram[features[a]]
        for b in range(len(features)):
            block[a, b] = row[np.uint64(features[b])]
    return block
