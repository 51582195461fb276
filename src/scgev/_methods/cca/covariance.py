"""The covariances of two views on their candidate features, for several training sets at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..._linalg import Block, Matrix, require_memory
from ..._linalg.covariates import invert_covariates, residualize
from ..._linalg.whitening import whitener
from ..._solve.gram_rows import combine_rows
from .views import View, side_by_side

_ROUNDS = 3
_SPARE_COMPS = 5
_CLIP = 3.0  # standard deviations of a score
_NOISE_THRESHOLD = 2.0  # standard errors of a correlation


@dataclass(frozen=True)
class Covariances:
    """One training set's moments, net of the covariates. Each list has an entry for each view."""

    n_cells: int
    widths: list[int]  # features before screening
    features: list[np.ndarray]
    ridge: list[np.ndarray]
    within: list[np.ndarray]  # with the ridge on the diagonal
    cross: np.ndarray

    @cached_property
    def _crosses(self) -> tuple[np.ndarray, np.ndarray]:
        """Both layouts, so that sparse weights always pick whole rows."""
        return np.ascontiguousarray(self.cross.T), self.cross

    def times_cross(self, side: int, other_weights: np.ndarray) -> np.ndarray:
        """Return the covariance of one view's features with scores of the other view."""
        if other_weights.ndim == 2:
            return np.column_stack([self.times_cross(side, column) for column in other_weights.T])
        return combine_rows(np.ascontiguousarray(other_weights), self._crosses[side])


def training_covariances(
    views: Sequence[View],
    basis: np.ndarray,
    trains: Sequence[np.ndarray],
    n_comps: int,
    n_candidates: Sequence[int],
    rng: np.random.Generator,
) -> list[Covariances]:
    """Screen features within each training set, given as a mask of rows, and sum up their products."""
    widths = [view.matrix.shape[1] for view in views]
    sizes = np.minimum(widths, n_candidates)
    require_memory(
        24 * len(trains) * int(sizes.sum()) ** 2,
        f"The covariance of {sizes.sum():,} candidate features",
        "Lower max_features or n_comps.",
    )
    if (sizes == widths).all():
        candidates = [[np.arange(width) for width in widths] for _ in trains]
    else:
        candidates = _screen([view.prepared() for view in views], basis, trains, n_comps, sizes, rng)
    products, covariances = _products(views, basis, trains, candidates), []
    for train, features in zip(trains, candidates, strict=True):
        (gram, confounding), n_cells, known = products.pop(0), int(train.sum()), basis[train].astype(float)
        slopes = confounding @ invert_covariates(known.T @ known)
        x, y = slice(sizes[0]), slice(sizes[0], None)
        net = ((gram[a, b] - slopes[a] @ confounding[b].T) / n_cells for a, b in ((x, x), (y, y), (x, y)))
        *within, cross = (part.astype(np.float32) for part in net)
        ridge = [view.ridge[kept] for view, kept in zip(views, features, strict=True)]
        for covariance, extra in zip(within, ridge, strict=True):
            covariance[np.diag_indices_from(covariance)] += extra
        covariances.append(Covariances(n_cells, widths, features, ridge, within, cross))
    return covariances


def _screen(
    views: Sequence[Matrix],
    basis: np.ndarray,
    trains: Sequence[np.ndarray],
    n_comps: int,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> list[list[np.ndarray]]:
    """Run a thresholded subspace iteration on the cross-covariance, as products with one view and then the other."""
    width = n_comps + _SPARE_COMPS
    first = int(views[1].shape[1] < views[0].shape[1])
    weights = np.tile(rng.standard_normal((views[first].shape[1], width), np.float32), len(trains))
    correlations: list[list[np.ndarray]] = [[], []]
    for side in [first, 1 - first] * _ROUNDS:
        scores = views[side].dot(weights)
        for block, train in zip(np.hsplit(scores, len(trains)), trains, strict=True):
            residual = residualize(block, basis, train)
            # Unclipped, the iteration locks on to a few extreme cells and the features that only they have.
            limit = _CLIP * residual[train].std(axis=0)
            residual = residualize(residual.clip(-limit, limit), basis, train) * train[:, None]
            white = residual @ whitener(residual.T @ residual / train.sum()) / train.sum()
            block[:] = np.pad(white, ((0, 0), (0, width - white.shape[1])))
        products = np.hsplit(views[1 - side].tdot(scores), len(trains))
        correlations[1 - side] = [part @ np.linalg.eigh(part.T @ part)[1][:, ::-1] for part in products]
        parts = zip(correlations[1 - side], trains, strict=True)
        weights = np.hstack([denoised(part, _NOISE_THRESHOLD / np.sqrt(train.sum()), 0) for part, train in parts])
    return [
        [_strongest(part, size, n_comps) for part, size in zip(parts, sizes, strict=True)]
        for parts in zip(*correlations, strict=True)
    ]


def denoised(values: np.ndarray, threshold: float, axis: int | None = None) -> np.ndarray:
    """Apply a soft threshold, lowered where it would leave nothing along the axis."""
    size = np.abs(values)
    size -= np.minimum(threshold, size.max(axis=axis) / 2)
    return np.copysign(np.maximum(size, 0), values)


def _strongest(correlations: np.ndarray, size: int, n_comps: int) -> np.ndarray:
    """Let the components take turns at picking a feature; the spare ones get every third turn."""
    turn = np.full(len(correlations), np.inf)
    for k, column in enumerate(correlations.T):
        best = np.argsort(-np.abs(column), kind="stable")[:size]
        turn[best] = np.minimum(turn[best], np.arange(size) * (1 if k < n_comps else 3))
    return np.sort(np.argsort(turn, kind="stable")[:size])


def _products(
    views: Sequence[View], basis: np.ndarray, trains: Sequence[np.ndarray], candidates: list[list[np.ndarray]]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return Z'Z and Z'Q of each training set, for its candidates of both views side by side, in one pass."""
    x_union, y_union = unions = [np.unique(np.concatenate(features)) for features in zip(*candidates, strict=True)]
    columns = [np.r_[np.searchsorted(x_union, x), len(x_union) + np.searchsorted(y_union, y)] for x, y in candidates]
    return list(side_by_side(views, unions).reduce(partial(_block_products, columns), basis, *trains))


def _block_products(columns: list[np.ndarray], block: Block, basis: np.ndarray, *trains: np.ndarray) -> tuple:
    products = []
    for own, train in zip(columns, trains, strict=True):
        if train.any():
            part = block.select(np.flatnonzero(train), own)
            products.append((part.gram(None, None), part.tdot(basis[train])))
        else:
            products.append((np.zeros((len(own),) * 2, np.float32), np.zeros((len(own), basis.shape[1]), np.float32)))
    return tuple(products)
