"""The dense block, with products in numpy."""

from dataclasses import dataclass, replace

import numpy as np

from . import dense_kernels
from .base import Block, Elementwise
from .centered import CenteredBlock
from .kernels import read_only
from .sparse import SparseBlock, empty_csr
from .statistics import Moments

#: Below this share of entries, sparse products are the faster, and a sparse copy takes under half the room.
SPARSE_BELOW = 1 / 5


def usual_values(values: np.ndarray) -> np.ndarray | None:
    """Return each column's median in a sample of rows, if most of the sample equals those."""
    if values.shape[1] > 2**14 and usual_values(values[:, :: 1 + values.shape[1] // 2**10]) is None:
        return None
    sample = np.sort(values[:: 1 + len(values) // 64], axis=0)
    usual = sample[len(sample) // 2]
    return usual if len(sample) >= 16 and (sample != usual).mean() < SPARSE_BELOW else None


@dataclass(frozen=True)
class DenseBlock(Block):
    """Rows in C order. float64 values are rounded to float32 only once they are centred."""

    values: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        """Rows and columns."""
        return self.values.shape

    def dot(self, right: np.ndarray) -> np.ndarray:
        return np.matmul(self.values, right, dtype=self.values.dtype)

    def tdot(self, right: np.ndarray) -> np.ndarray:
        return np.matmul(self.values.T, right, dtype=self.values.dtype)

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        return self.select(columns=columns).values

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> DenseBlock:
        if columns is None:
            return self if rows is None else replace(self, values=self.values[rows])
        rows = np.arange(self.shape[0]) if rows is None else rows
        out = np.empty((len(rows), len(columns)), self.values.dtype)
        dense_kernels.take(read_only(self.values), read_only(rows, np.int64), read_only(columns, np.int64), out)
        return replace(self, values=out)

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        values = self.values
        if rows is not None:
            values = values * rows.astype(values.dtype)[:, None]
        if columns is not None:
            values = values * columns.astype(values.dtype)
        return replace(self, values=values)

    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        out = np.empty(self.shape, np.float32)
        dense_kernels.standardize(read_only(self.values), read_only(center, float), read_only(factor, float), out)
        return replace(self, values=out)

    def apply(self, function: Elementwise) -> Block:
        return replace(self, values=function(self.values).astype(self.values.dtype, copy=False))

    def moments(self) -> Moments:
        sums = np.zeros((2, self.shape[1]))
        dense_kernels.column_sums(read_only(self.values), sums)
        mean, squares = sums / self.shape[0]
        return Moments(self.shape[0], mean + self.values[0], squares - mean**2)

    def compact(self) -> Block:
        """Undo the filling in of scaled counts, where every zero of a column has become one other value."""
        if (usual := usual_values(self.values)) is None:
            return self
        return CenteredBlock(self.without(usual), -usual.astype(float), np.ones(self.shape[1]))

    def without(self, usual: np.ndarray) -> SparseBlock:
        """Subtract a value from each column, and keep what is not zero."""
        values, usual = read_only(self.values), read_only(usual, self.values.dtype)
        indptr, indices, data = out = empty_csr(self.shape[0], dense_kernels.count_others(values, usual) + 1)
        dense_kernels.compress(values, usual, out)
        return SparseBlock(indptr, indices[:-1], data[:-1], self.shape)

    def _gram_step(self) -> int:
        return self.shape[1]
