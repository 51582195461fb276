"""Second moments of each fold, from which every training and held-out quantity follows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import null_space

from .._linalg import Block, Matrix, map_in_threads, reciprocal, require_memory
from .._linalg.covariates import invert_covariates

# Up to this many features whole columns of Z'Z are kept for the working set, which saves passes. Beyond it they are
# kept only where they save work and fit.
_WIDE, _MAX_PANEL_BYTES = 3_000, 640 * 2**20
_STRIP = 512
_MIN_WORK_FOR_THREADS = 2**20  # multiplications in one product of Σ with the weights


class FoldMoments:
    """Products of the standardised features Z, the response scores F and the covariates Q, summed within each fold.

    `side` holds F and then Q. Z'Z is fetched on demand, for the features in `working`. Weights have one
    row for each of those, in that order; as the set only grows at its end, shorter weights stay valid.
    """

    def __init__(
        self, Z: Matrix, side: np.ndarray, n_scores: int, folds: np.ndarray, cross: np.ndarray | None = None
    ) -> None:
        self.Z, self.n_scores, self.folds = Z, n_scores, folds
        self.counts = np.bincount(folds)
        self.cross = Z.tdot(side, groups=folds) if cross is None else cross  # folds x features x (F, Q)
        parts = (side.compress(folds == fold, axis=0).astype(float) for fold in range(len(self.counts)))
        self.side = np.stack([part.T @ part for part in parts])  # folds x (F, Q) x (F, Q)
        self.working = np.zeros(0, int)
        self.gram = np.zeros((len(self.counts), 0, 0), np.float32)  # folds x working x working
        self._panels: list[tuple[np.ndarray, np.ndarray]] = []  # rows of the working set; folds x features x those

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do something for each split, side by side once the working set is large."""
        work = len(self.working) ** 2 * self.n_scores
        return list(map_in_threads(function, items, worthwhile=work >= _MIN_WORK_FOR_THREADS))

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        """Return where some features stand in the working set."""
        order = np.argsort(self.working)
        return order[np.searchsorted(self.working, features, sorter=order)]

    def fetch(self, features: np.ndarray) -> None:
        """Add features to the working set, in one pass."""
        known, working = len(self.working), np.r_[self.working, features]
        require_memory(
            20 * len(self.counts) * len(working) ** 2,
            f"Cross-validating {len(working):,} candidate features",
            "Lower `max_features` or `n_folds`, or raise `penalty`.",
        )
        new, self.working = np.arange(known, len(working)), working
        if self.Z.shape[1] > _WIDE:
            columns = self.Z.select(columns=working).gram(right=new, groups=self.folds)
        else:
            columns = self._fetch_panel(new)[:, working]
        gram = np.empty((len(columns), len(working), len(working)), np.float32)
        gram[:, :known, :known], gram[:, :, known:] = self.gram, columns
        gram[:, known:, :known] = columns[:, :known].transpose(0, 2, 1)
        self.gram = gram

    def _fetch_panel(self, rows: np.ndarray) -> np.ndarray:
        """Keep whole columns of Z'Z for some rows of the working set, in one pass."""
        panel = self.Z.gram(right=self.working[rows], groups=self.folds).astype(np.float32)
        self._panels.append((rows, panel))
        return panel

    def products(self, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return Σ_g Z_g'Z_g W diag(shares[g]) over all features, for working set x columns weights W."""
        shares, weights = shares.astype(np.float32), weights.astype(np.float32)
        kept = np.concatenate([np.zeros(0, int), *(rows for rows, _ in self._panels)])
        lacking = np.setdiff1d(np.flatnonzero(weights.any(axis=1)), kept, assume_unique=True)
        # A panel costs about twice as much a column as the product, but serves every later one.
        need = len(self.counts) * self.Z.shape[1] * (4 * len(kept) + 24 * len(lacking))
        if 0 < len(lacking) <= weights.shape[1] * 0.75 and need <= _MAX_PANEL_BYTES:
            self._fetch_panel(lacking)
            lacking = lacking[:0]
        strips = [slice(start, start + _STRIP) for start in range(0, self.Z.shape[1], _STRIP)]
        total = np.concatenate(self.map(partial(self._from_panels, shares, weights), strips))
        if len(lacking):
            total += self.Z.reduce(partial(_products, self.working[lacking], weights[lacking], shares), self.folds)
        return total

    def _from_panels(self, shares: np.ndarray, weights: np.ndarray, features: slice) -> np.ndarray:
        total, most = np.zeros((self.cross[0, features].shape[0], weights.shape[1]), np.float32), shares.max(axis=0)
        used = [(rows, panel[:, features]) for rows, panel in self._panels if weights[rows].any()]
        if used:
            weights = weights[np.concatenate([rows for rows, _ in used])]
            blocks = np.concatenate([panel for _, panel in used], axis=2)
            # A column lacks one fold at most, so it is cheaper to take all folds and then subtract.
            total += blocks.sum(axis=0) @ (weights * most)
            for block, lack in zip(blocks, most - shares, strict=True):
                own = np.flatnonzero(lack)
                total[:, own] -= block @ (weights[:, own] * lack[own])
        return total

    def correlations(self, weights: np.ndarray) -> np.ndarray:
        """Return every feature's correlation with the scores ZW, for weights that lie in the working set."""
        covariances = self.products(np.full((len(self.counts), 1), 1 / self.counts.sum()), weights[self.working])
        spreads = np.sqrt((weights * covariances).sum(axis=0).clip(min=0))
        return (covariances * reciprocal(spreads)).clip(-1, 1).astype(np.float32)


def _products(
    features: np.ndarray, weights: np.ndarray, shares: np.ndarray, block: Block, folds: np.ndarray
) -> np.ndarray:
    return block.prepared_for(weights.shape[1]).tdot(block.select(columns=features).dot(weights) * shares[folds])


class Split:
    """Σ and U of some folds, with the covariates partialled out, and the moments of the other folds."""

    def __init__(self, moments: FoldMoments, train: np.ndarray) -> None:
        self.moments, self.train = moments, train
        self.shares = train / moments.counts[train].sum()
        k = moments.n_scores
        cross, side = np.tensordot(self.shares, moments.cross, 1), np.tensordot(self.shares, moments.side, 1)
        inverse = invert_covariates(side[k:, k:])
        self.confounding = cross[:, k:]  # Z'Q/n
        self.feature_slopes, self.score_slopes = self.confounding @ inverse, inverse @ side[k:, :k]
        self.target = cross[:, :k] - self.confounding @ self.score_slopes
        self.score_covariance = side[:k, :k] - side[:k, k:] @ self.score_slopes
        #: The combinations of covariates that these folds lack, such as a held-out batch's own offset.
        self.unseen = null_space(inverse, rcond=1e-7)
        self._gram = np.zeros((0, 0))

    @property
    def gram(self) -> np.ndarray:
        """Σ on the working set."""
        working = self.moments.working
        if len(self._gram) < len(working):
            self._gram = np.tensordot(self.shares.astype(np.float32), self.moments.gram, 1)
            self._gram -= np.matmul(self.confounding[working], self.feature_slopes[working].T, dtype=np.float32)
        return self._gram

    def held_out_error(self, weights: np.ndarray) -> np.ndarray:
        """Return each score's held-out sum of squared errors, for (stacked) weights on the working set."""
        moments, k = self.moments, self.moments.n_scores
        (fold,) = np.flatnonzero(~self.train)
        flat = np.moveaxis(weights, -2, 0).reshape(weights.shape[-2], -1)
        rows = np.flatnonzero(flat.any(axis=1))
        features, flat = moments.working[rows], flat[rows]
        # The error is (F, Q) times `side`, less Z times the weights.
        side = np.tile(np.vstack([np.eye(k), -self.score_slopes]), flat.shape[1] // k)
        side[k:] += self.feature_slopes[features].T @ flat
        mixed = moments.gram[fold, rows].take(rows, axis=1) @ flat - 2 * moments.cross[fold, features] @ side
        errors = (flat * mixed).sum(axis=0) + (side * (moments.side[fold] @ side)).sum(axis=0)
        if self.unseen.size:
            along = self.unseen.T @ (moments.side[fold, k:] @ side - moments.cross[fold, features, k:].T @ flat)
            inverse = invert_covariates(self.unseen.T @ moments.side[fold, k:, k:] @ self.unseen)
            errors -= (along * (inverse @ along)).sum(axis=0)
        return errors.reshape(*weights.shape[:-2], k)


def cross_validation(moments: FoldMoments) -> list[Split]:
    """Return the split that trains on everything, then one that holds out each fold."""
    n_folds = len(moments.counts)
    return [Split(moments, np.arange(n_folds) != fold) for fold in range(-1, n_folds)]
