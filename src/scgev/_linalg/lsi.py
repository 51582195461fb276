"""Latent semantic indexing: weigh a matrix, and take its truncated SVD."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .blocks.statistics import Moments, reciprocal
from .matrix import Matrix
from .svd import SVD, truncated_svd


@dataclass(frozen=True)
class Weighting:
    """What is done to a matrix before its SVD, in this order."""

    #: The total that each cell is scaled to, or 0 to leave it.
    depth: float
    #: Whether to take the logarithm of 1 plus the values.
    log: bool
    #: Inverse frequency, of a feature's total (muon's) or of the cells that have it; or inverse standard deviation.
    features: Literal["none", "total", "detection", "deviation"]
    unit_cells: bool = False
    centered: bool = False

    def apply(self, matrix: Matrix, feature_weights: np.ndarray) -> Matrix:
        """Return the weighted matrix, before any centring."""
        weighted = self._logged(matrix).rescaled(columns=feature_weights)
        if self.unit_cells:
            return weighted.rescaled(rows=reciprocal(np.sqrt(weighted.squared_row_norms())))
        return weighted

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
        if self.depth:
            matrix = matrix.rescaled(rows=self.depth * reciprocal(matrix.profile().row_sums))
        return matrix.apply(np.log1p) if self.log else matrix


@dataclass(frozen=True)
class LSI:
    """The ``svd`` of ``weighted``, less the means in ``moments`` if the weighting is centred."""

    svd: SVD
    weighted: Matrix
    feature_weights: np.ndarray
    moments: Moments | None


def fit_lsi(matrix: Matrix, weighting: Weighting, n_comps: int, rng: int | np.random.Generator | None) -> LSI:
    """Weigh and decompose the matrix."""
    feature_weights = weighting.feature_weights(matrix)
    weighted = weighting.apply(matrix, feature_weights).cached()
    moments = weighted.moments() if weighting.centered else None
    svd = truncated_svd(weighted.standardized(moments.mean) if moments else weighted, n_comps, rng=rng)
    return LSI(svd, weighted, feature_weights, moments)


def _is_detected(values: np.ndarray) -> np.ndarray:
    return (values != 0).astype(np.float32)
