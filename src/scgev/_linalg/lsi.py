"""Latent semantic indexing: weigh a matrix, and take its truncated SVD."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .blocks.statistics import Moments, reciprocal
from .matrix import Matrix
from .normalize import log_normalized
from .svd import SVD, truncated_svd


@dataclass(frozen=True)
class Weighting:
    """What is done to a matrix before its SVD, in this order."""

    #: The logarithm of 1 plus the values, as they are or per 10,000 of a cell's total.
    log: Literal["none", "counts", "per_10k"]
    #: Inverse frequency, of a feature's total (muon's) or of the cells that have it; or inverse standard deviation.
    features: Literal["none", "total", "detection", "deviation"]
    #: Whether each cell is scaled to unit length, and each feature centred.
    spherical: bool = False

    def apply(self, matrix: Matrix, feature_weights: np.ndarray) -> Matrix:
        """Return the weighted matrix, before any centring."""
        weighted = self._logged(matrix).rescaled(columns=feature_weights)
        return weighted.rescaled(rows=reciprocal(np.sqrt(weighted.squared_row_norms()))) if self.spherical else weighted

    def feature_weights(self, matrix: Matrix) -> np.ndarray:
        """Return the factor for each column."""
        match self.features:
            case "total":
                return np.log1p(reciprocal(matrix.moments().mean))
            case "detection":
                return np.log1p(1 / (matrix.apply(_is_detected).moments().mean + 1 / matrix.shape[0]))
            case "deviation":
                return reciprocal(self._logged(matrix).moments().std)
        return np.ones(matrix.shape[1])

    def _logged(self, matrix: Matrix) -> Matrix:
        if self.log == "per_10k":
            return log_normalized(matrix, matrix.profile().row_sums)
        return matrix.apply(np.log1p) if self.log == "counts" else matrix


@dataclass(frozen=True)
class LSI:
    """The ``svd`` of ``weighted``, less the means in ``moments`` if the weighting is spherical."""

    svd: SVD
    weighted: Matrix
    feature_weights: np.ndarray
    moments: Moments | None


def fit_lsi(matrix: Matrix, weighting: Weighting, n_comps: int, rng: int | np.random.Generator | None) -> LSI:
    """Weigh and decompose the matrix."""
    feature_weights = weighting.feature_weights(matrix)
    weighted = weighting.apply(matrix, feature_weights).cached()
    moments = weighted.moments() if weighting.spherical else None
    svd = truncated_svd(weighted.standardized(moments.mean) if moments else weighted, n_comps, rng=rng)
    return LSI(svd, weighted, feature_weights, moments)


def _is_detected(values: np.ndarray) -> np.ndarray:
    return (values != 0).astype(np.float32)
