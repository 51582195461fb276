"""Loops over a dense block, each in place of several numpy calls and their temporary arrays."""

import numpy as np
from numba import uint64

from .kernels import Array, kernel


@kernel
def take(values: Array, rows: Array, columns: Array, out: Array) -> None:
    """Copy some rows and columns to ``out``."""
    for i in range(len(rows)):
        row = values[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[uint64(columns[j])]


@kernel
def standardize(values: Array, center: Array, factor: Array, out: Array) -> None:
    """Centre and scale in float64, since rounding the centre to float32 can cost more than a column's spread."""
    for i in range(len(values)):
        for j in range(len(center)):
            out[i, j] = (values[i, j] - center[j]) * factor[j]


@kernel
def center_products(products: Array, center: Array, totals: Array, factor: Array) -> None:
    """Turn ``X.T @ right`` into the product of the standardised X, in place, given the totals of ``right``."""
    for j in range(len(products)):
        shift, scale = center[j], factor[j]
        for k in range(len(totals)):
            products[j, k] = (products[j, k] - shift * totals[k]) * scale


@kernel
def column_sums(values: Array, out: Array) -> None:
    """Add up powers 1 and 2 of each column's distance from the first row, in the two rows of ``out``."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            value = np.float64(values[i, j]) - values[0, j]
            out[0, j] += value
            out[1, j] += value * value


@kernel
def add_powers(values: Array, groups: Array, out: Array) -> None:
    """Add each value and its square to ``out[group, column]``."""
    for i, group in enumerate(groups):
        if group >= 0:
            for j in range(values.shape[1]):
                value = np.float64(values[i, j])
                out[group, j, 0] += value
                out[group, j, 1] += value * value


@kernel
def count_others(values: Array, usual: Array) -> int:
    """Count the values that differ from their column's usual one."""
    total = np.int64(0)
    for i in range(len(values)):
        in_row = np.int32(0)
        for j in range(len(usual)):
            in_row += values[i, j] != usual[j]
        total += in_row
    return int(total)


@kernel
def compress(values: Array, usual: Array, out: tuple[Array, ...]) -> None:
    """Copy those values, less the usual ones, to CSR arrays with room for one more."""
    indptr, indices, data = out
    size = uint64(0)
    for i in range(len(values)):
        row, first = values[i], size
        for j in range(len(usual)):
            # Always write, and advance only for a kept entry: a branch here would be unpredictable.
            indices[size] = j
            size += uint64(row[j] != usual[j])
        for p in range(first, size):
            data[p] = row[uint64(indices[p])] - usual[uint64(indices[p])]
        indptr[i + 1] = size
