"""The two matrices of a canonical correlation analysis, centred and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scgev._linalg import Matrix, reciprocal

from .robust import row_weights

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

    @cached_property
    def Z(self) -> Matrix:
        """The centred, scaled and weighted matrix."""
        return _scaled(self.matrix.cached(), self.center, self.scale, self.weights)

    def select(self, columns: np.ndarray) -> Matrix:
        """Return some columns of `Z`, without preparing the others."""
        return _scaled(self.matrix.select(columns=columns), self.center[columns], self.scale[columns], self.weights)


def _scaled(matrix: Matrix, center: np.ndarray, scale: np.ndarray | None, weights: np.ndarray | None) -> Matrix:
    Z = matrix.standardized(center, scale)
    return Z if weights is None else Z.rescaled(rows=weights)


def side_by_side(views: Sequence[View], columns: Sequence[np.ndarray]) -> Matrix:
    """Join some columns of each view's `Z`."""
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
            size = reciprocal(np.hypot(moments.mean, moments.std))
            # Kurtosis about zero: the number of cells over the number that have the feature.
            kurtosis = 1 + matrix.rescaled(weights, size).apply(np.square).moments().variance
            excess = np.maximum(kurtosis - _ORDINARY_KURTOSIS, 0) * min(
                _PSEUDO_CELLS / matrix.shape[0], _MAX_PSEUDO_SHARE
            )
        views.append(View(matrix, center, std * np.sqrt(1 + excess), excess / (1 + excess), weights))
    return views
