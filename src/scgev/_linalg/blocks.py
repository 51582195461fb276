"""What every block of rows can do, and the dense block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from .statistics import Moments

Elementwise = Callable[[np.ndarray], np.ndarray]


class Block(ABC):
    """Some rows of a matrix. Arguments and results are numpy arrays, wherever the product runs."""

    shape: tuple[int, int]
    device: torch.device

    @abstractmethod
    def dot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X @ right``."""

    @abstractmethod
    def tdot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X.T @ right``."""

    @abstractmethod
    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        """Return some distinct columns as an array that must not be written to."""

    @abstractmethod
    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Block":
        """Keep some rows and some distinct columns, given by position."""

    @abstractmethod
    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Block":
        """Multiply by a factor for each row and for each column."""

    @abstractmethod
    def standardized(self, center: np.ndarray, factor: np.ndarray) -> "Block":
        """Return ``(X - center) * factor``."""

    @abstractmethod
    def moments(self) -> Moments:
        """Return the columns' means and variances."""

    @abstractmethod
    def row_sums(self) -> np.ndarray:
        """Return each row's sum."""

    def apply(self, function: Elementwise) -> "Block":
        """Apply an elementwise function that maps 0 to 0."""
        raise TypeError("Apply elementwise functions before centring.")

    def to_array(self) -> np.ndarray | sparse.csr_array:
        """Return the block as numpy or scipy holds it."""
        return self.dense()

    def stored_values(self) -> np.ndarray:
        """Return every value, except perhaps zeros."""
        return self.dense()

    def row_nonzeros(self) -> np.ndarray:
        """Count each row's values that are not zero."""
        return np.count_nonzero(self.dense(), axis=1)

    def squared_row_norms(self) -> np.ndarray:
        """Return each row's sum of squares."""
        return self.apply(np.square).row_sums()

    def prepared(self) -> "Block":
        """Return the same block, laid out for repeated products."""
        return self

    def gram(self, left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray:
        """Return ``X[:, left].T @ X[:, right]``."""
        left_block = self.select(columns=left)
        right_block = left_block if left is right else self.select(columns=right)
        width = right_block.shape[1]
        out = np.empty((left_block.shape[1], width), np.float32)
        step = self._gram_step()
        for start in range(0, width, step):
            strip = right_block.dense(None if width <= step else np.arange(start, min(start + step, width)))
            out[:, start : start + step] = left_block.tdot(strip)
        return out

    def _gram_step(self) -> int:
        """How many columns to make dense at a time."""
        return 128


def to_tensor(array: np.ndarray, device: torch.device, dtype: type | np.dtype = np.float32) -> torch.Tensor:
    """Move an array to a device; torch can share neither read-only nor reversed memory."""
    shareable = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array.astype(dtype, copy=not shareable)).to(device)


@dataclass(frozen=True)
class DenseBlock(Block):
    """A dense block. float64 values are rounded to float32 only once they are centred."""

    values: np.ndarray
    device: torch.device

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        """Rows and columns."""
        return self.values.shape

    @cached_property
    def _tensor(self) -> torch.Tensor:
        return to_tensor(self.values, self.device, self.values.dtype)

    def dot(self, right: np.ndarray) -> np.ndarray:
        return (self._tensor @ to_tensor(right, self.device, self.values.dtype)).cpu().numpy()

    def tdot(self, right: np.ndarray) -> np.ndarray:
        return (to_tensor(right, self.device, self.values.dtype).T @ self._tensor).T.cpu().numpy()

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        return self.values if columns is None else self.values.take(columns, axis=1)

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        if rows is None and columns is None:
            return self
        values = self.dense(columns)
        return replace(self, values=values if rows is None else values[rows])

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        values = self.values
        if rows is not None:
            values = values * rows.astype(values.dtype)[:, None]
        if columns is not None:
            values = values * columns.astype(values.dtype)
        return replace(self, values=values)

    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        # The centre is subtracted in two parts, since rounding it to float32 can cost more than a column's spread.
        coarse = center.astype(self.values.dtype)
        values = (self.values - coarse).astype(np.float32, copy=False)
        values -= (center - coarse).astype(np.float32)
        values *= factor.astype(np.float32)
        return replace(self, values=values)

    def apply(self, function: Elementwise) -> Block:
        return replace(self, values=function(self.values).astype(self.values.dtype, copy=False))

    def moments(self) -> Moments:
        shifted = self.values - self.values[0]
        mean = shifted.mean(axis=0, dtype=np.float64)
        squares = np.einsum("ij,ij->j", shifted, shifted, dtype=np.float64) / len(shifted)
        return Moments(np.asarray(len(shifted)), mean + self.values[0], squares - mean**2)

    def row_sums(self) -> np.ndarray:
        return self.values.sum(axis=1, dtype=np.float64)

    def _gram_step(self) -> int:
        return self.shape[1]
