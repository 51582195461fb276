"""Polynomials in a few indices."""

from functools import cache
from itertools import product

import numpy as np


@cache
def exponents(n_indices: int, degree: int) -> np.ndarray:
    """Return terms x indices, by rising total degree, so that a lower degree's terms come first."""
    powers = [term[::-1] for term in product(range(degree + 1), repeat=n_indices) if sum(term) <= degree]
    return np.array(sorted(powers, key=sum))


def monomials(indices: np.ndarray, degree: int) -> np.ndarray:
    """Return terms x rows for indices x rows."""
    powers = np.ones((degree + 1, *indices.shape))
    for power in range(degree):
        np.multiply(powers[power], indices, out=powers[power + 1])
    return powers[exponents(len(indices), degree), np.arange(len(indices))].prod(axis=1)


@cache
def derivatives(n_indices: int, degree: int) -> np.ndarray:
    """Return, for each index, the matrix that maps coefficients to those of the partial derivative."""
    terms = exponents(n_indices, degree)
    lowered = terms - np.eye(n_indices, dtype=int)[:, None]
    return (terms[None, :, None] == lowered[:, None]).all(axis=-1) * terms.T[:, None].astype(float)
