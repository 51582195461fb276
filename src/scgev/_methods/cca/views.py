"""The two matrices of a canonical correlation analysis, centred and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._linalg import Block, Matrix, reciprocal
from ..._linalg.robust import row_weights

# A gene and a peak that are seen in the same one cell correlate perfectly. Each feature's variance is raised as if
# this many more cells had it, independently of everything else; in a small study fewer, or rare types would vanish.
_PSEUDO_CELLS, _MAX_PSEUDO_SHARE = 20, 0.005
_ORDINARY_KURTOSIS = 6


@dataclass(frozen=True)
class View:
    """One matrix and its scaling. `ridge` is the share of each squared scale that is not the feature's variance."""

    matrix: Matrix
    center: np.ndarray
    scale: np.ndarray
    ridge: np.ndarray
    weights: np.ndarray | None  # of the rows

    def prepared(self) -> Matrix:
        """Return Z, the centred, scaled and weighted matrix, ready for repeated products."""
        return _scaled(self.matrix.cached(), self.center, self.scale, self.weights)

    def select(self, columns: np.ndarray) -> Matrix:
        """Return some columns of Z, without preparing the others."""
        return _scaled(self.matrix.select(columns=columns), self.center[columns], self.scale[columns], self.weights)


def _scaled(matrix: Matrix, center: np.ndarray, scale: np.ndarray | None, weights: np.ndarray | None) -> Matrix:
    Z = matrix.standardized(center, scale)
    return Z if weights is None else Z.rescaled(rows=weights)


def side_by_side(views: Sequence[View], columns: Sequence[np.ndarray]) -> Matrix:
    """Join some columns of each view's Z."""
    pairs = list(zip(views, columns, strict=True))
    return _scaled(
        Matrix.hstack([view.matrix.select(columns=own) for view, own in pairs]),
        np.concatenate([view.center[own] for view, own in pairs]),
        np.concatenate([view.scale[own] for view, own in pairs]),
        views[0].weights,
    )


def prepare_views(matrices: Sequence[Matrix], *, robust: bool, damp_rare: bool) -> list[View]:
    """Standardise each matrix. With `robust`, a cell that is outlying in either is shrunk in both."""
    weights = np.minimum(*map(row_weights, matrices)) if robust else None
    views = []
    for matrix in matrices:
        moments = matrix.moments()
        center, std = moments.mean, moments.std
        if weights is not None:
            center = center + matrix.standardized(center).tdot(weights**2) / (weights**2).sum()
            std = _scaled(matrix, center, None, weights).moments().std * (std > 0)
        excess = np.zeros(len(std))
        if damp_rare:
            kurtosis = _kurtosis(matrix, center, std, weights)
            excess = np.maximum(kurtosis - _ORDINARY_KURTOSIS, 0) * min(
                _PSEUDO_CELLS / matrix.shape[0], _MAX_PSEUDO_SHARE
            )
        views.append(View(matrix, center, std * np.sqrt(1 + excess), excess / (1 + excess), weights))
    return views


def _kurtosis(matrix: Matrix, center: np.ndarray, std: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return each column's kurtosis, which for a rare feature is the number of cells over the number that have it."""
    # With t = x / center, the squared deviation is t(t - 2) + 1 in units of center², and t(t - 2) is as sparse as x.
    unit = np.where(np.abs(center) > 1e-3 * std, center, 1e-3 * std)
    squares = matrix.rescaled(weights, np.sign(unit) * reciprocal(np.abs(unit))).apply(_shifted_square).moments()
    kurtosis = 1 + squares.variance * reciprocal(squares.mean + 1) ** 2
    # That cancels in float32 under a large offset; such columns have no zeros to lose.
    if (far := np.abs(center) > 10 * std).any():
        Z = _scaled(matrix.select(columns=far), center[far], std[far], weights)
        kurtosis[far] = Z.reduce(_fourth_powers) / matrix.shape[0]
    return kurtosis


def _shifted_square(values: np.ndarray) -> np.ndarray:
    return values * (values - 2)


def _fourth_powers(block: Block) -> np.ndarray:
    return np.square(np.square(block.dense())).sum(axis=0, dtype=float)
