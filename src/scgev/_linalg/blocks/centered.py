"""A sparse block that is centred and scaled without being filled in."""

from dataclasses import dataclass, replace

import numpy as np

from . import dense_kernels
from .base import Block, Elementwise
from .statistics import Moments


@dataclass(frozen=True)
class CenteredBlock(Block):
    """The block ``(base - outer(row_factor, center)) * factor``; ``row_factor`` is 1 until rows are rescaled."""

    base: Block
    center: np.ndarray
    factor: np.ndarray
    row_factor: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        """Rows and columns."""
        return self.base.shape

    @property
    def _row_factor(self) -> np.ndarray:
        return np.ones(self.shape[0]) if self.row_factor is None else self.row_factor

    def dot(self, right: np.ndarray) -> np.ndarray:
        scaled = np.multiply(right, self.factor.astype(np.float32)[:, None], dtype=np.float32)
        # einsum, because BLAS would start threads of its own inside each worker.
        offset = np.einsum("j,jk->k", self.center, scaled)
        return self.base.dot(scaled) - np.outer(self._row_factor, offset).astype(np.float32)

    def tdot(self, right: np.ndarray) -> np.ndarray:
        totals = np.einsum("i,ik->k", self._row_factor, right)
        out = np.ascontiguousarray(self.base.tdot(right))
        dense_kernels.center_products(out, *(own.astype(np.float32) for own in (self.center, totals, self.factor)))
        return out

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        kept = slice(None) if columns is None else columns
        center = self.center[kept].astype(np.float32)
        out = self.base.dense(columns)
        out -= center if self.row_factor is None else np.outer(self.row_factor.astype(np.float32), center)
        out *= self.factor[kept].astype(np.float32)
        return out

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        kept = slice(None) if columns is None else columns
        row_factor = self.row_factor if rows is None or self.row_factor is None else self.row_factor[rows]
        return CenteredBlock(self.base.select(rows, columns), self.center[kept], self.factor[kept], row_factor)

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        block = self if columns is None else replace(self, factor=self.factor * columns)
        if rows is None:
            return block
        return replace(block, base=self.base.rescaled(rows), row_factor=self._row_factor * rows)

    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        if self.row_factor is not None or not self.factor.all():
            return CenteredBlock(self, center, factor)
        return self.base.standardized(self.center + center / self.factor, self.factor * factor)

    def apply(self, function: Elementwise) -> Block:
        from .dense import DenseBlock  # which imports this module

        return DenseBlock(self.dense()).apply(function)

    def moments(self) -> Moments:
        base, weights = self.base.moments(), self._row_factor
        variance = base.variance
        if self.row_factor is not None:
            covariance = self.base.tdot((weights - weights.mean())[:, None])[:, 0] / len(weights)
            variance = variance - 2 * self.center * covariance + self.center**2 * weights.var()
        return Moments(base.count, (base.mean - weights.mean() * self.center) * self.factor, variance * self.factor**2)

    def add_powers(self, groups: np.ndarray, out: np.ndarray) -> None:
        if self.row_factor is not None or len(out) > self.shape[0]:
            return super().add_powers(groups, out)
        own, sizes = np.zeros(out.shape), np.bincount(groups + 1, minlength=len(out) + 1)[1:, None]
        self.base.add_powers(groups, own)
        sums = own[..., 0] - sizes * self.center
        out[..., 0] += sums * self.factor
        out[..., 1] += (own[..., 1] - (sums + own[..., 0]) * self.center) * self.factor**2
        return None

    def row_sums(self) -> np.ndarray:
        return self.dot(np.ones((self.shape[1], 1)))[:, 0].astype(np.float64)

    def squared_row_norms(self) -> np.ndarray:
        scaled, offset = self.base.rescaled(columns=self.factor), self.center * self.factor
        cross, weights = scaled.dot(offset[:, None])[:, 0], self._row_factor
        return np.maximum(scaled.squared_row_norms() - 2 * weights * cross + weights**2 * np.sum(offset**2), 0)

    def prepared(self) -> Block:
        return replace(self, base=self.base.prepared())
