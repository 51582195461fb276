"""The sparse block, with products in numba."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from . import kernels, products
from .base import Block, Elementwise
from .centered import CenteredBlock
from .kernels import read_only
from .statistics import FAR_FROM_ZERO, Moments

# Products are compiled for these widths only; an operand is padded to the next one.
_WIDTHS = (1, 2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128)
# 1,024 rows of a 128-wide float32 operand fill half of a 1 MB cache.
_LOG2_PANEL_WIDTH = 10
_MIN_COLUMNS_FOR_PANELS = 4096
_MIN_ENTRIES_PER_SEGMENT = 8


def empty_csr(n_segments: int, n_entries: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Allocate the three arrays that a kernel fills."""
    return np.zeros(n_segments + 1, np.int64), np.empty(n_entries, np.int32), np.empty(n_entries, np.float32)


def _aligned_zeros(n_rows: int, width: int) -> np.ndarray:
    """Allocate rows that start on cache lines; numpy promises 16 bytes only."""
    buffer = np.zeros(n_rows * width + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


def _padded(operand: np.ndarray, width: int) -> np.ndarray:
    is_aligned = width < 16 or operand.ctypes.data % 64 == 0
    if operand.shape[1] == width and operand.dtype == np.float32 and operand.flags.c_contiguous and is_aligned:
        return operand
    padded = _aligned_zeros(len(operand), width)
    padded[:, : operand.shape[1]] = operand
    return padded


@dataclass(frozen=True)
class SparseBlock(Block):
    """CSR without duplicates, perhaps cut into panels as `kernels` describes."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    shape: tuple[int, int]

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return read_only(self.indptr, np.int64), read_only(self.indices, np.int32), read_only(self.data, np.float32)

    @property
    def _is_plain(self) -> bool:
        return len(self.indptr) == self.shape[0] + 1

    def dot(self, right: np.ndarray) -> np.ndarray:
        return self._product(products.dot, right, self.shape[0])

    def tdot(self, right: np.ndarray) -> np.ndarray:
        return self._product(products.tdot, right, self.shape[1])

    def _product(self, kernel: Callable[..., None], right: np.ndarray, n_out: int) -> np.ndarray:
        strips = []
        for start in range(0, max(right.shape[1], 1), _WIDTHS[-1]):
            strip = right[:, start : start + _WIDTHS[-1]]
            width = next(width for width in _WIDTHS if width >= strip.shape[1])
            out = _aligned_zeros(n_out, width)
            kernel(*self._arrays, read_only(_padded(strip, width), np.float32), out, (0,) * width)
            strips.append(out[:, : strip.shape[1]])
        return strips[0] if len(strips) == 1 else np.hstack(strips)

    def _renumbering(self, columns: np.ndarray | None) -> tuple[np.ndarray, int]:
        if columns is None:
            return np.arange(self.shape[1], dtype=np.int32), self.shape[1]
        new_column = np.full(self.shape[1], -1, np.int32)
        new_column[columns] = np.arange(len(columns))
        return new_column, len(columns)

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        new_column, width = self._renumbering(columns)
        out = _aligned_zeros(self.shape[0], width)
        kernels.fill_dense(*self._arrays, new_column, out)
        return out

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        if rows is None and columns is None:
            return self
        rows = np.arange(self.shape[0]) if rows is None else np.array(rows, np.int64)
        new_column, width = self._renumbering(columns)
        at_most = np.diff(self.indptr).reshape(-1, self.shape[0])[:, rows].sum()
        if columns is None and self._is_plain:
            kernels.take_rows(*self._arrays, rows, out := empty_csr(len(rows), at_most))
            return SparseBlock(*out, (len(rows), width))
        indptr, indices, data = out = empty_csr(len(rows), at_most + 1)
        kernels.take(*self._arrays, self.shape[0], rows, new_column, out)
        for array in (indices, data):
            array.resize(indptr[-1], refcheck=False)
        return SparseBlock(indptr, indices, data, (len(rows), width))

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        by_row, by_column = (None if factors is None else read_only(factors, np.float32) for factors in (rows, columns))
        data = np.empty(len(self.data), np.float32)
        kernels.rescale(*self._arrays, self.shape[0], by_row, by_column, data)
        return replace(self, data=data)

    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        is_far = np.abs(center * factor) > FAR_FROM_ZERO
        if not is_far.any():
            return CenteredBlock(self, center, factor)
        # Centring such a column implicitly would cancel, but it rarely has a zero to keep.
        is_full = np.bincount(self.indices, minlength=len(center)) == self.shape[0]
        shift = np.where(is_far & is_full, center, 0).astype(np.float32)
        return CenteredBlock(replace(self, data=self.data - shift[self.indices]), center - shift, factor)

    def apply(self, function: Elementwise) -> Block:
        return replace(self, data=function(self.data).astype(np.float32, copy=False))

    def to_array(self) -> sparse.csr_array:
        if not self._is_plain:
            return self.select(np.arange(self.shape[0])).to_array()
        return sparse.csr_array((self.data, self.indices, self.indptr.astype(np.int32)), self.shape)

    def stored(self) -> tuple[np.ndarray, np.ndarray]:
        indptr, _, data = self._arrays
        return indptr, data

    def moments(self) -> Moments:
        sums = np.zeros((self.shape[1], 2))
        kernels.column_powers(*self._arrays[1:], sums.ravel())
        mean, squares = sums.T / self.shape[0]
        variance = squares - mean**2
        # That difference cancels far from zero. Such columns have hardly a zero, so they take no more room dense.
        if len(far := np.flatnonzero(FAR_FROM_ZERO**2 * variance < mean**2)):
            variance[far] = self.dense(far).var(axis=0, dtype=float)
        return Moments(self.shape[0], mean, variance)

    def add_powers(self, groups: np.ndarray, out: np.ndarray) -> None:
        kernels.add_powers(*self._arrays, groups, out)

    def prepared(self) -> Block:
        n_rows, n_columns = self.shape
        most_panels = len(self.data) / n_rows / _MIN_ENTRIES_PER_SEGMENT
        if not (self._is_plain and n_columns > _MIN_COLUMNS_FOR_PANELS and most_panels >= 2):
            return self
        log2_width = max(_LOG2_PANEL_WIDTH, int(np.ceil(np.log2(n_columns / most_panels))))
        out = empty_csr(n_rows * (((n_columns - 1) >> log2_width) + 1), len(self.data))
        kernels.cut_into_panels(*self._arrays, log2_width, out)
        return SparseBlock(*out, self.shape)
