"""Latent semantic indexing: weigh a matrix, and take its truncated SVD."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numba import uint64

from .blocks.base import Block
from .blocks.kernels import read_only
from .blocks.sparse import SparseBlock
from .blocks.statistics import Moments, reciprocal
from .matrix import Matrix
from .runtime.compilation import compiled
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
        if self.unit_cells:
            return self._scaled(matrix).stepped(partial(_unit_rows, self.log, feature_weights))
        return self._logged(matrix).rescaled(columns=feature_weights)

    def feature_weights(self, matrix: Matrix) -> np.ndarray:
        """Return the factor for each column."""
        match self.features:
            case "total":
                return np.log1p(reciprocal(matrix.moments().mean))
            case "detection":
                return np.log1p(matrix.shape[0] / (1 + matrix.reduce(_detections)))
            case "deviation":
                return reciprocal(self._logged(matrix).moments().std)
        return np.ones(matrix.shape[1])

    def _scaled(self, matrix: Matrix) -> Matrix:
        return matrix.rescaled(rows=self.depth * reciprocal(matrix.profile().row_sums)) if self.depth else matrix

    def _logged(self, matrix: Matrix) -> Matrix:
        return self._scaled(matrix).apply(np.log1p) if self.log else self._scaled(matrix)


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


def _detections(block: Block) -> np.ndarray:
    if not isinstance(block, SparseBlock):
        return block.apply(_is_detected).moments().mean * block.shape[0]
    counts = np.zeros(block.shape[1], np.int32)
    _count_columns(read_only(block.indices, np.int32), read_only(block.data, np.float32), counts)
    return counts.astype(float)


def _unit_rows(log: bool, weights: np.ndarray, block: Block) -> Block:
    """Take logarithms, weigh the columns and bring the rows to unit length; in one copy where the block is sparse."""
    if isinstance(block, SparseBlock) and len(block.indptr) == block.shape[0] + 1:
        data = np.log1p(block.data, dtype=np.float32) if log else block.data.astype(np.float32)
        arrays = read_only(block.indptr, np.int64), read_only(block.indices, np.int32), read_only(weights, np.float32)
        _weigh_in_place(*arrays, data)
        return replace(block, data=data)
    block = (block.apply(np.log1p) if log else block).rescaled(columns=weights)
    return block.rescaled(rows=reciprocal(np.sqrt(block.squared_row_norms())))


@compiled()
def _count_columns(indices: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(data)):
        out[uint64(indices[p])] += data[p] != 0


@compiled(fastmath={"reassoc"})
def _weigh_in_place(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, data: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        start, stop, squares = uint64(indptr[row]), uint64(indptr[row + 1]), 0.0
        for p in range(start, stop):
            data[p] *= weights[uint64(indices[p])]
        for p in range(start, stop):
            squares += np.float64(data[p]) ** 2
        factor = np.float32(squares**-0.5 if squares else 0)
        for p in range(start, stop):
            data[p] *= factor
