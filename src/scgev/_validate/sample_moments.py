"""Each sample's products of the features with the response, from which all tests over samples follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._linalg import Matrix, reciprocal
from .design import Design

# Past this many products, samples of one fold are pooled into blocks, which are as independent as they are.
_MAX_PRODUCTS, _MIN_BLOCKS = 2**25, 20
_NO_VARIANCE = 1e-5  # of a column of mean square 1, in float32


@dataclass(frozen=True)
class SampleMoments:
    """Sums over each sample of Z'S and S'S, where S holds `n_scores` response scores, the constant, and covariates."""

    cross: np.ndarray
    side: np.ndarray
    n_scores: int
    #: Z'S summed within each fold instead.
    by_fold: np.ndarray

    @staticmethod
    def of(Z: Matrix, side: np.ndarray, n_scores: int, design: Design, folds: np.ndarray) -> SampleMoments:
        """Measure in one pass. Where the design has no samples, the folds stand in for them."""
        samples, n_folds = folds if design.samples is None else design.samples, folds.max() + 1
        if samples.max() >= (limit := max(_MAX_PRODUCTS // (Z.shape[1] * side.shape[1]), _MIN_BLOCKS)):
            own_folds = np.empty(samples.max() + 1, int)
            own_folds[samples] = folds
            ranks = np.argsort(np.argsort(own_folds, kind="stable")) % max(limit // n_folds, 1)
            samples = np.unique(ranks * n_folds + own_folds, return_inverse=True)[1][samples]
        pieces, groups = np.unique(samples * n_folds + folds, return_inverse=True)
        cross = Z.tdot(side, groups)
        flat = cross.reshape(len(cross), -1)
        by_sample, by_fold = (
            cross
            if np.array_equal(own, np.arange(len(own)))
            else (_indicators(own) @ flat).reshape(-1, *cross.shape[1:])
            for own in np.divmod(pieces, n_folds)
        )
        parts = np.split(side[np.argsort(samples, kind="stable")].astype(float), np.bincount(samples).cumsum()[:-1])
        return SampleMoments(by_sample, np.stack([part.T @ part for part in parts]), n_scores, by_fold)

    @property
    def sizes(self) -> np.ndarray:
        """The rows of each sample, or their weight."""
        return self.side[:, self.n_scores, self.n_scores]

    @cached_property
    def _side_means(self) -> np.ndarray:
        return self.side[:, self.n_scores] / self.sizes[:, None]

    @cached_property
    def _scatter(self) -> np.ndarray:
        return self.side - self._side_means[:, :, None] * self.side[:, None, self.n_scores]

    @cached_property
    def _adjustment(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes of features and scores on the covariates within samples, and the covariates without any."""
        k = self.n_scores
        scatter = self._scatter.sum(axis=0)
        variances, axes = np.linalg.eigh(scatter[k:, k:])
        varies = variances > _NO_VARIANCE * self.sizes.sum()
        inverse = axes[:, varies] / variances[varies] @ axes[:, varies].T
        cross = self.cross[:, :, k:].sum(axis=0) - self.cross[:, :, k].T @ self._side_means[:, k:]
        return cross @ inverse, inverse @ scatter[k:, :k], axes[:, ~varies]

    def between(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sample's mean features and scores, and its own covariates with the constant.

        The features are net of the covariates that vary within samples.
        """
        k, (slopes, _, constant) = self.n_scores, self._adjustment
        covariates = self._side_means[:, k:]
        means = self.cross[:, :, k] / self.sizes[:, None] - covariates @ slopes.T
        return means, self._side_means[:, :k], covariates @ constant

    @cached_property
    def within(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's Z'F and F'F about its own means, net of the covariates."""
        k, (slopes, score_slopes, _) = self.n_scores, self._adjustment
        net = np.vstack([np.eye(k), -score_slopes])
        with_scores = self._scatter @ net
        # Centring and both adjustments are one linear map of each sample's Z'S, less the features' own slopes.
        maps = np.tile(net, (len(self.sizes), 1, 1))
        maps[:, k] -= self._side_means @ net
        cross = np.empty((*self.cross.shape[:2], k), np.float32)
        for own, raw, mapping, scatter in zip(cross, self.cross, maps, with_scores, strict=True):
            np.matmul(raw, mapping.astype(raw.dtype), out=own)
            if len(net) > k + 1:
                own -= slopes @ scatter[k:]
        return cross, net.T @ with_scores

    def variance_within(self) -> np.ndarray:
        """Return the share of each standardised feature's variance that the samples and the covariates leave."""
        k, slopes = self.n_scores, self._adjustment[0]
        by_samples = reciprocal(self.sizes) @ self.cross[:, :, k] ** 2
        by_covariates = (slopes @ self._scatter.sum(axis=0)[k:, k:] * slopes).sum(axis=1)
        return (1 - (by_samples + by_covariates) / self.sizes.sum()).clip(min=0)


def unit_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Average the rows of each unit; the codes are 0, 1, ..., all in use."""
    return ((_indicators(codes) @ values).T / np.bincount(codes)).T


def centred_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Subtract each group's mean from its rows."""
    codes = np.unique(groups, return_inverse=True)[1]
    return values - unit_means(values, codes)[codes]


def _indicators(codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
