"""What the decoder reads of a cell: its components, averaged with its neighbours', and its batch and depth."""

import numpy as np
from scipy import sparse

from .._linalg import reciprocal
from .._neighbors import nearest_neighbors

_N_NEIGHBORS, _N_SEARCH_AXES, _N_AXES, _MAX_BATCHES = 30, 64, 32, 48
# A cell's own components hold the noise of the very counts that they should predict.
_OWN_WEIGHT = 0.4
_COVARIATE_PENALTY = 30.0


class Regressors:
    """Learned from a sample of cells. A batch number of -1, or a depth of 0, stands for the average."""

    def __init__(self, points: np.ndarray, batches: np.ndarray, depth: np.ndarray, wanted: np.ndarray) -> None:
        points = _unit(points)
        self.search_axes = _principal(points, _N_SEARCH_AXES)[1]
        self.anchors = points @ self.search_axes
        smoothed = self._smoothed(self.anchors)
        variances, axes = _principal(smoothed, _N_AXES)
        self.center, self.axes, self.ratios = smoothed.mean(axis=0), axes / variances**0.5, variances[:1] / variances
        levels, sizes = np.unique(batches[batches >= 0], return_counts=True)
        is_kept = (np.argsort(np.argsort(-sizes, kind="stable")) < _MAX_BATCHES) | np.isin(levels, wanted)
        self.levels, self.shares = levels[is_kept], sizes[is_kept] / len(points)
        self.known = np.isin(np.arange(batches.max(initial=0) + 1), levels)
        self.column_of = np.array([np.flatnonzero((batches == own).any(axis=0))[0] for own in self.levels], int)
        self.depth = np.log(depth).mean(), 1 / (np.log(depth).std() + 1e-3)
        self.design = self._assemble(smoothed, batches, depth)

    def penalties(self, ridge: float) -> np.ndarray:
        """Return each column's ridge penalty, which grows quickly for the weak axes, as they are mostly noise."""
        # Where the components say nothing, depth and batch still may.
        covariates = np.r_[0, _COVARIATE_PENALTY, np.full(len(self.levels), 1.0)]
        return np.r_[covariates, ridge * self.ratios**2].astype(np.float32)

    def __call__(self, points: np.ndarray, batches: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return the design of any cells."""
        return self._assemble(self._smoothed(_unit(points) @ self.search_axes), batches, depth)

    def _smoothed(self, points: np.ndarray) -> np.ndarray:
        k = min(_N_NEIGHBORS, max(1, len(self.anchors) // 8))
        nearest = nearest_neighbors(self.anchors, k, points)[0]
        edges = np.full(nearest.size, 1 / k, np.float32), nearest.ravel(), np.arange(len(points) + 1) * k
        return _OWN_WEIGHT * points + sparse.csr_array(edges, (len(points), len(self.anchors))) @ self.anchors

    def _assemble(self, smoothed: np.ndarray, batches: np.ndarray, depth: np.ndarray) -> np.ndarray:
        own = batches[:, self.column_of]
        indicators = ((own == self.levels) - self.shares) * np.isin(own, np.flatnonzero(self.known))
        log_depth = (np.log(np.where(depth > 0, depth, np.exp(self.depth[0]))) - self.depth[0]) * self.depth[1]
        columns = np.ones(len(smoothed)), log_depth.clip(-3, 3), indicators, (smoothed - self.center) @ self.axes
        return np.column_stack([column.astype(np.float32) for column in columns])


def _unit(points: np.ndarray) -> np.ndarray:
    return np.multiply(points, reciprocal(np.linalg.norm(points, axis=1))[:, None], dtype=np.float32)


def _principal(points: np.ndarray, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T, bias=True)))
    kept = np.arange(len(variances))[::-1][: max(1, min(n_axes, np.count_nonzero(variances > 1e-6 * variances[-1])))]
    return variances[kept].clip(min=1e-12).astype(np.float32), axes[:, kept].astype(np.float32)
