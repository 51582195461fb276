"""Summaries of a matrix that add up over its row blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: Standard deviations. A column with its mean this far out loses three digits where its moments are subtracted.
FAR_FROM_ZERO = 30


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Return ``1 / values``, and 0 where a value is not positive."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0)


class NonFiniteError(ValueError):
    """A matrix holds NaN or infinity; ``row`` and ``column`` say where."""

    def __init__(self, row: int, column: int) -> None:
        super().__init__(row, column)
        self.row, self.column = row, column

    def __str__(self) -> str:
        return f"The matrix has NaN or infinity at row {self.row}, column {self.column}. Remove or impute it."


@dataclass(frozen=True)
class Pending:
    """A term of a large sum that adds itself to the total, so that a block costs only as much as it holds."""

    shape: tuple[int, ...]
    add_to: Callable[[np.ndarray], None]

    def on_its_own(self) -> np.ndarray:
        """Return the term as an array."""
        total = np.zeros(self.shape)
        self.add_to(total)
        return total


@dataclass(frozen=True)
class Rough:
    """A term of a sum that keeps its own precision, where a pass would widen a bare array to float64."""

    values: np.ndarray

    def __iadd__(self, other: Rough) -> Rough:
        np.add(self.values, other.values, out=self.values)
        return self


@dataclass(frozen=True)
class Moments:
    """Column means and variances (divisor n), in float64."""

    count: int
    mean: np.ndarray
    variance: np.ndarray

    def __add__(self, other: Moments) -> Moments:
        # Chan's pairwise update: raw sums of squares would cancel under a large offset.
        count = self.count + other.count
        share = other.count / count
        step = other.mean - self.mean
        variance = self.variance + share * (other.variance - self.variance + (1 - share) * step**2)
        return Moments(count, self.mean + share * step, variance)

    @property
    def std(self) -> np.ndarray:
        """The standard deviation, exactly 0 for a column that varies by rounding alone."""
        std = np.sqrt(np.maximum(self.variance, 0))
        return np.where(std > 1e-12 * np.abs(self.mean), std, 0)


@dataclass(frozen=True)
class Profile:
    """What one pass tells about a matrix's values."""

    row_sums: np.ndarray
    row_nonzeros: np.ndarray
    moments: Moments
    minimum: float
    maximum: float
    is_integer: bool

    @property
    def column_sums(self) -> np.ndarray:
        """Each column's total."""
        return self.moments.mean * self.moments.count
