"""Loops over a compressed sparse block.

A block's columns may be cut into panels. Its entries are then ordered by panel and within that by row, so ``indptr``
bounds ``n_panels * n_rows`` segments, and segment ``s`` belongs to row ``s % n_rows``. Plain CSR is one panel.
Indices are cast to unsigned, which spares numba its test for negative ones.
"""

import numpy as np
from numba import uint64

from ..runtime.compilation import compiled

kernel = compiled()
# Sums may be reordered, and so vectorised, but NaN and infinity still show in them.
_summing = compiled(fastmath={"reassoc"})

Array = np.ndarray


def read_only(array: Array, dtype: type | np.dtype | None = None) -> Array:
    """View an array as read-only, so that each kernel compiles for one signature and cannot touch the input."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@kernel
def is_canonical(indptr: Array, indices: Array, n_columns: int) -> bool:
    """Tell whether each row's columns rise and lie within the shape. This vectorises, as `has_duplicates` cannot."""
    for row in range(len(indptr) - 1):
        own, n_falls = indices[indptr[row] : indptr[row + 1]], np.int32(0)
        for p in range(len(own) - 1):
            n_falls += own[p + 1] <= own[p]
        if len(own) and (n_falls or own[0] < 0 or own[-1] >= n_columns):
            return False
    return True


@kernel
def has_duplicates(indptr: Array, indices: Array, n_columns: int) -> bool:
    """Tell whether a plain CSR block stores a position twice, without needing it sorted."""
    last_row = np.full(n_columns, -1, np.int32)
    for row in range(len(indptr) - 1):
        for p in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = uint64(indices[p])
            if column >= uint64(n_columns):
                raise ValueError("The sparse matrix is damaged: it has a column index outside its shape.")
            if last_row[column] == row:
                return True
            last_row[column] = row
    return False


@kernel
def take(
    indptr: Array, indices: Array, data: Array, n_rows: int, rows: Array, new_column: Array, out: tuple[Array, ...]
) -> None:
    """Copy ``rows`` to plain CSR arrays, renumbering columns and dropping those numbered -1."""
    out_indptr, out_indices, out_data = out
    size = uint64(0)
    for i in range(len(rows)):
        for segment in range(rows[i], len(indptr) - 1, n_rows):
            for p in range(uint64(indptr[segment]), uint64(indptr[segment + 1])):
                # Always write, and advance only for a kept entry: a branch here would be unpredictable.
                column = new_column[uint64(indices[p])]
                out_indices[size], out_data[size] = column, data[p]
                size += uint64(column >= 0)
        out_indptr[i + 1] = size


@kernel
def take_rows(indptr: Array, indices: Array, data: Array, rows: Array, out: tuple[Array, ...]) -> None:
    """Copy whole ``rows`` of plain CSR, which unlike `take` vectorises."""
    out_indptr, out_indices, out_data = out
    for i, row in enumerate(rows):
        start, length, size = uint64(indptr[row]), uint64(indptr[row + 1] - indptr[row]), uint64(out_indptr[i])
        for p in range(length):
            out_indices[size + p] = indices[start + p]
        for p in range(length):
            out_data[size + p] = data[start + p]
        out_indptr[i + 1] = size + length


@kernel
def cut_into_panels(indptr: Array, indices: Array, data: Array, log2_width: int, out: tuple[Array, ...]) -> None:
    """Reorder a plain CSR block by panel."""
    out_indptr, out_indices, out_data = out
    n_rows = len(indptr) - 1
    cursor = np.zeros((len(out_indptr) - 1) // n_rows + 1, np.int64)
    # Neighbouring entries mostly share a panel, and with one counter for it each would wait for the one before.
    counts = np.zeros((len(cursor), 8), np.int32)
    for p in range(len(indices)):
        counts[uint64(indices[p] >> log2_width), p & 7] += 1
    for panel in range(1, len(cursor)):
        cursor[panel] = cursor[panel - 1] + counts[panel - 1].sum()
    for row in range(n_rows):
        p, stop = uint64(indptr[row]), uint64(indptr[row + 1])
        while p < stop:
            own = indices[p] >> log2_width
            q = uint64(cursor[own])
            while p < stop and indices[p] >> log2_width == own:
                out_indices[q], out_data[q] = indices[p], data[p]
                p, q = p + uint64(1), q + uint64(1)
            cursor[own] = q
        for panel in range(len(cursor) - 1):
            out_indptr[panel * n_rows + row + 1] = cursor[panel]


@kernel
def fill_dense(indptr: Array, indices: Array, data: Array, new_column: Array, out: Array) -> None:
    """Write the columns not numbered -1 into ``out``."""
    for first in range(0, len(indptr) - 1, len(out)):
        for row in range(len(out)):
            for p in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                column = new_column[uint64(indices[p])]
                if column >= 0:
                    out[row, uint64(column)] = data[p]


@kernel
def rescale(
    indptr: Array, indices: Array, data: Array, n_rows: int, by_row: Array | None, by_column: Array | None, out: Array
) -> None:
    """Multiply each entry by its row's and its column's factor."""
    for segment in range(len(indptr) - 1):
        factor = np.float32(1) if by_row is None else by_row[segment % n_rows]
        for p in range(uint64(indptr[segment]), uint64(indptr[segment + 1])):
            out[p] = data[p] * factor if by_column is None else data[p] * factor * by_column[uint64(indices[p])]


@kernel
def column_powers(indices: Array, data: Array, out: Array) -> None:
    """Add each entry and its square to its column's two places in ``out``."""
    for p in range(len(data)):
        column, value = uint64(indices[p]), np.float64(data[p])
        out[uint64(2) * column] += value
        out[uint64(2) * column + uint64(1)] += value * value


@kernel
def add_powers(indptr: Array, indices: Array, data: Array, groups: Array, out: Array) -> None:
    """Add each entry and its square to ``out[group, column]``."""
    for segment in range(len(indptr) - 1):
        group = groups[segment % len(groups)]
        if group >= 0:
            for p in range(uint64(indptr[segment]), uint64(indptr[segment + 1])):
                column, value = uint64(indices[p]), np.float64(data[p])
                out[group, column, 0] += value
                out[group, column, 1] += value * value


@_summing
def summarize_rows(indptr: Array, data: Array, out: Array) -> None:
    """Add to each row of ``out``: the row's sum, and its counts of values that are not zero and not whole."""
    for first in range(0, len(indptr) - 1, len(out)):
        for row in range(len(out)):
            total, n_nonzero, n_fractions = 0.0, 0, 0
            for p in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                total += data[p]
                n_nonzero += data[p] != 0
                n_fractions += data[p] != np.floor(data[p])
            out[row, 0] += total
            out[row, 1] += n_nonzero
            out[row, 2] += n_fractions


@kernel
def rows_of_csc(indices: Array, data: Array, starts: Array, stops: Array, first: int, out: tuple[Array, ...]) -> None:
    """Transpose the entries ``starts[j]:stops[j]`` of each CSC column to plain CSR, with row ``first`` as row 0."""
    out_indptr, out_indices, out_data = out
    for column in range(len(starts)):
        for p in range(uint64(starts[column]), uint64(stops[column])):
            out_indptr[uint64(indices[p] - first + 1)] += 1
    for row in range(1, len(out_indptr)):
        out_indptr[row] += out_indptr[row - 1]
    cursor = out_indptr.copy()
    for column in range(len(starts)):
        for p in range(uint64(starts[column]), uint64(stops[column])):
            own = uint64(indices[p] - first)
            q = uint64(cursor[own])
            out_indices[q], out_data[q] = column, data[p]
            cursor[own] += 1


@kernel
def first_at_or_below(indptr: Array, indices: Array, row: int) -> Array:
    """Find, in each sorted CSC column, the first entry whose row is ``row`` or later."""
    found = np.empty(len(indptr) - 1, np.int64)
    for column in range(len(found)):
        low, high = np.int64(indptr[column]), np.int64(indptr[column + 1])
        while low < high:
            middle = (low + high) // 2
            if indices[middle] < row:
                low = middle + 1
            else:
                high = middle
        found[column] = low
    return found
