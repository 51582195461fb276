"""Covering the cells with patches. No response enters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq

from ..._linalg.axes import leading_axes
from ..._linalg.covariates import residualize
from ..._validate.clusters import k_means
from ..._validate.predictors import Discriminant
from ..._validate.sample_moments import unit_means
from ..directions.coding import Coded

MAX_PATCHES = 50
MIN_CELLS = 10  # of a patch that is asked for
_MOST_TRIED, _CELLS_PER_TRIED = 12, 100
_N_AXES, _FEATURES_FOR_AXES = 30, 2000
_CELLS_FOR_AXES, _CELLS_FOR_TREE = 20_000, 1_000
_SHARPNESS = 6  # the log odds between two patches, where their squared distances differ by a typical cell's own


def principal_axes(coded: Coded) -> np.ndarray:
    """Return weights on the standardised features that give principal components, of total variance 1."""
    rows = np.sort(coded.design.order[:_CELLS_FOR_AXES])
    features = np.sort(np.argsort(-coded.scale, kind="stable")[:_FEATURES_FOR_AXES])
    centred = coded.X.select(rows, features).loaded().standardized(coded.mean[features])
    axes = leading_axes(centred, min(_N_AXES, *centred.shape), partial(residualize, basis=coded.basis[rows]))
    weights = np.zeros((len(coded.scale), axes.shape[1]))
    weights[features] = axes * coded.scale[features, None] / (np.sqrt(centred.dot(axes).var(axis=0).sum()) or 1)
    return weights


@dataclass(frozen=True)
class Cover:
    """Cuts `points` into patches, from Ward's tree of some of them. `order` is a random permutation of the points."""

    points: np.ndarray
    order: np.ndarray

    def gates(self, n_patches: int | None) -> Iterator[Discriminant]:
        """Yield the patches that are asked for, or else the clearest cut of the tree and then ever twice as many."""
        sample = self.points[self.order[:_CELLS_FOR_TREE]]
        tree, most = linkage(sample, "ward"), min(_MOST_TRIED, len(self.points) // _CELLS_PER_TRIED)
        heights = tree[::-1, 2] + 1e-12
        if n_patches is not None:
            sizes = [n_patches]
        else:
            first = int(np.argmax(heights[: most - 1] / heights[1:most])) + 2 if most > 1 else np.inf
            sizes = [int(first * factor) for factor in (1, 2, 4) if first * factor <= most]
        for size in sizes:
            yield self._gate(unit_means(sample, fcluster(tree, size, "maxclust") - 1))

    def _gate(self, starts: np.ndarray) -> Discriminant:
        points = self.points[self.order[:_CELLS_FOR_AXES]].astype(float)
        centres = k_means(points, starts)
        labels, distances = vq(points, centres)
        centres = centres[np.argsort(-np.bincount(labels), kind="stable")]
        factor = _SHARPNESS / (np.mean(distances**2) + 1e-12)
        return Discriminant(
            2 * factor * centres.T, -factor * (centres**2).sum(axis=1), np.zeros(len(centres)), np.arange(len(centres))
        )
