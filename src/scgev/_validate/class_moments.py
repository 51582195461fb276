"""Each class's means and variances."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._linalg import Matrix
from .._records import Record


@dataclass(frozen=True)
class ClassMoments(Record):
    """Classes x features moments, from `sizes` rows."""

    means: Annotated[np.ndarray, "described watched"]
    variances: Annotated[np.ndarray, "described watched"]
    sizes: Annotated[np.ndarray, "described"]

    @staticmethod
    def of(X: Matrix, codes: np.ndarray) -> ClassMoments:
        """Measure in one pass. Codes run 0, 1, ..., all in use, and -1 leaves a row out."""
        sizes = np.bincount(codes[codes >= 0])
        sums, squares = X.powers(codes, len(sizes))
        means = sums / sizes[:, None]
        return ClassMoments(means, (squares - sums * means).clip(min=0) / np.maximum(sizes - 1, 1)[:, None], sizes)

    @property
    def pooled(self) -> np.ndarray:
        """The variances within classes."""
        return self.sizes @ self.variances / self.sizes.sum()

    def welch_variances(self, reference: int | None) -> np.ndarray:
        """Return the common variance that gives Welch's error, for each class against the reference or the rest."""
        sizes = self.sizes[:, None]
        if reference is None:
            shifted = self.means - self.sizes @ self.means / self.sizes.sum()
            squares, others = sizes * (self.variances + shifted**2), sizes.sum() - sizes
            theirs = (squares.sum(axis=0) - squares) / others - (sizes * shifted / others) ** 2
        else:
            theirs, others = self.variances[reference], sizes[reference]
        return (self.variances * others + theirs * sizes) / (sizes + others)
