"""What every block of rows can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

from . import dense_kernels, kernels
from .kernels import read_only
from .statistics import Moments

Elementwise = Callable[[np.ndarray], np.ndarray]


class Block(ABC):
    """Some rows of a matrix. Arguments and results are numpy arrays, wherever the product runs."""

    shape: tuple[int, int]

    @property
    def device(self) -> torch.device:
        """Where the products run."""
        return torch.device("cpu")

    @property
    def host(self) -> Block:
        """The same rows, with products on the CPU."""
        return self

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
    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        """Keep some rows and some distinct columns, given by position."""

    @abstractmethod
    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        """Multiply by a factor for each row and for each column."""

    @abstractmethod
    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        """Return ``(X - center) * factor``."""

    @abstractmethod
    def moments(self) -> Moments:
        """Return the columns' means and variances."""

    def row_sums(self) -> np.ndarray:
        """Return each row's sum."""
        return self.row_summaries()[:, 0]

    @abstractmethod
    def apply(self, function: Elementwise) -> Block:
        """Apply an elementwise function that maps 0 to 0."""

    def to_array(self) -> np.ndarray | sparse.csr_array:
        """Return the block as numpy or scipy holds it."""
        return self.dense()

    def stored(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of the rows' segments, and in one array every value except perhaps zeros."""
        return np.arange(self.shape[0] + 1) * self.shape[1], self.dense().ravel()

    def row_summaries(self) -> np.ndarray:
        """Return, for each row, its sum and how many of its values are not zero and not whole."""
        (bounds, values), out = self.stored(), np.zeros((self.shape[0], 3))
        kernels.summarize_rows(read_only(bounds, np.int64), read_only(values), out)
        return out

    def add_powers(self, groups: np.ndarray, out: np.ndarray) -> None:
        """Add each value and its square to ``out[group, column]``, except in rows of group -1."""
        dense_kernels.add_powers(read_only(self.dense()), groups, out)

    def squared_row_norms(self) -> np.ndarray:
        """Return each row's sum of squares."""
        return self.apply(np.square).row_sums()

    def compact(self) -> Block:
        """Return the same block in the form that is best to keep."""
        return self

    def prepared(self) -> Block:
        """Return the same block, laid out for repeated products."""
        return self

    def prepared_for(self, width: int) -> Block:
        """Return the block as it is best laid out for one `tdot` with this many columns."""
        return self.prepared() if width >= 96 else self

    def gram(self, left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray:
        """Return ``X[:, left].T @ X[:, right]``."""
        left_block = self.select(columns=left)
        right_block = left_block if left is right else self.select(columns=right)
        width = right_block.shape[1]
        left_block = left_block.prepared_for(width)
        out = np.empty((left_block.shape[1], width), np.float32)
        step = self._gram_step()
        for start in range(0, width, step):
            strip = right_block.dense(None if width <= step else np.arange(start, min(start + step, width)))
            out[:, start : start + step] = left_block.tdot(strip)
        return out

    def _gram_step(self) -> int:
        """How many columns to make dense at a time."""
        return 128
