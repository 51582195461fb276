"""Whether new cells are like any labelled ones. A classifier alone is confident about types that it never saw.

The genes that mark an unseen type are in no panel, and one cell shows too few of them. So new cells are pooled into
small clusters, and each cluster's mean is compared with its predicted class on every feature.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from scipy.cluster.vq import vq
from scipy.special import expit

from .._linalg import Matrix, reciprocal
from .._linalg.axes import leading_axes
from .._records import Record
from .class_moments import ClassMoments
from .clusters import k_means
from .sample_moments import centred_within, unit_means

_MAX_CELLS = 4000  # that give the axes, or the clusters
_MAX_FEATURES = 5000
_N_AXES = 20  # of the variation within classes, which is not news
_N_COMPONENTS = 30  # in which new cells are clustered
# The rest were set on the six sets of benchmarks/confidence.py.
_VARIANCE_FLOOR = 0.15  # of the mean variance: a gene that a class never shows is not infinitely telling
_CHOSEN = 4  # summed over features, what clustering finds in noise
_USUAL, _OTHER_BATCH = 0.017, 0.03  # the distance of a known type in the reference's own batches, and in another
_SHIFTED, _LIKENESS = 1.45, 0.6
_ONE_CELL = 0.3  # what a single odd cell adds to the distance, times the size of its cluster
_STEEPNESS = 10
_FALSE_ALARMS = 0.02


@dataclass(frozen=True)
class Familiar(Record):
    """The labelled classes' moments on the `watched` features, and the axes along which all of them vary."""

    watched: Annotated[np.ndarray, "watched"]
    classes: ClassMoments
    axes: Annotated[np.ndarray, "watched axes"]
    #: The distance that a known class may have.
    usual: float = _USUAL

    @staticmethod
    def of(X: Matrix, codes: np.ndarray, order: np.ndarray, classes: ClassMoments | None = None) -> Familiar:
        """Describe the labelled rows X. `order` is a random permutation of them."""
        classes = classes or ClassMoments.of(X, codes)
        watched = np.sort(np.argsort(-classes.pooled - classes.means.var(axis=0), kind="stable")[:_MAX_FEATURES])
        # A class of a few cells takes its spread from the others.
        variances = ((classes.sizes[:, None] - 1) * classes.variances + classes.pooled) / classes.sizes[:, None]
        means, variances = (own[:, watched].astype(np.float32) for own in (classes.means, variances))
        classes = ClassMoments(means, variances, classes.sizes)
        rows = np.sort(order[:_MAX_CELLS])
        scale = np.sqrt(classes.pooled + _VARIANCE_FLOOR * classes.pooled.mean())
        Z = X.select(rows, watched).loaded().standardized(classes.means.mean(axis=0), scale)
        axes = leading_axes(
            Z, min(_N_AXES, len(watched) // 4, len(rows) // 4), partial(centred_within, groups=codes[rows])
        )
        return Familiar(watched, classes, axes.astype(np.float32))

    def chance_known(self, X: Matrix, present: np.ndarray, guesses: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return each row's chance of being of a known class, given its predicted one.

        The columns of X are the features `present` among the fit's, and `order` is a random permutation of its rows.
        """
        _, columns, watched = np.intersect1d(present, self.watched, return_indices=True)
        if len(columns) == 0 or not self.classes.pooled.any():
            return np.ones(len(guesses))
        X = X.select(columns=columns)
        distances, sizes, of_majority, clusters, resemblance = self._compare(X, watched, guesses, order)
        # Another batch moves every cluster. Their usual distance tells how far only if they resemble their classes.
        trust = np.clip(resemblance / _LIKENESS, 0, 1) ** 2
        by_cell = distances.repeat(sizes).clip(min=0)
        nearer = by_cell[by_cell <= 5 * max(np.quantile(by_cell, 0.15), self.usual)]  # new types may be the majority
        shift = np.quantile(nearer, 0.4) / np.clip(resemblance, _LIKENESS, 1) ** 2
        allowed = max(self.usual, _SHIFTED * (trust * shift + (1 - trust) * _OTHER_BATCH)) + _CHOSEN / len(columns)
        # A rare type shares its cluster with other cells, which pull the mean away from it.
        excess = (np.minimum(distances, of_majority) - _ONE_CELL / sizes).clip(min=1e-9) / allowed
        return expit(-_STEEPNESS * np.log(excess))[clusters]

    def calibrated(self, X: Matrix, guesses: np.ndarray, folds: np.ndarray, order: np.ndarray) -> Familiar:
        """Allow the distance that few labelled cells exceed, taking each fold as a query.

        On a few components, unlike on thousands of genes, known types differ widely in their distance.
        """
        found = []
        for rows in (order[folds[order] == fold][:_MAX_CELLS] for fold in np.unique(folds)):
            own = X.select(rows, self.watched), np.arange(len(self.watched)), guesses[rows], np.arange(len(rows))
            distances, sizes, *_ = self._compare(*own)
            found.append((distances - _ONE_CELL / sizes).repeat(sizes))
        return replace(self, usual=max(self.usual, float(np.quantile(np.concatenate(found), 1 - _FALSE_ALARMS))))

    def _compare(
        self, X: Matrix, watched: np.ndarray, guesses: np.ndarray, order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        """Return the clusters' distances, sizes and majorities' distances, each row's cluster, and the likeness."""
        sample = X.select(rows := np.sort(order[:_MAX_CELLS])).loaded()
        clusters = _clusters(X, sample, rows, order)
        votes = unit_means(np.eye(len(self.classes.sizes))[guesses[rows]], clusters[rows]).argmax(axis=1)
        found = ClassMoments.of(sample, clusters[rows])
        distances, resemblance = self._distances(found, votes, watched)
        agreeing = ClassMoments.of(sample, np.where(guesses[rows] == votes[clusters[rows]], clusters[rows], -1))
        return distances, found.sizes, self._distances(agreeing, votes, watched)[0], clusters, resemblance

    def _distances(self, found: ClassMoments, votes: np.ndarray, watched: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each cluster's mean squared difference from its class, net of noise, and the layouts' likeness."""
        known, sizes = self.classes, found.sizes[:, None]
        expected, spread = known.means[:, watched][votes], known.variances[:, watched][votes]
        variances = ((sizes - 1) * found.variances + spread) / sizes
        floor = _VARIANCE_FLOOR * known.pooled.mean()
        scale, axes = np.sqrt(known.pooled[watched] + floor), self.axes[watched]
        residuals = (found.means - expected) / scale
        residuals = (residuals - np.linalg.lstsq(axes, residuals.T)[0].T @ axes.T) * scale
        noise = variances / sizes + spread / known.sizes[votes, None]
        distances = ((residuals**2 - noise) / ((spread + variances) / 2 + floor)).mean(axis=1)
        ours, theirs = ((own - found.sizes @ own / sizes.sum()) / scale for own in (found.means, expected))
        return distances, float((sizes * ours * theirs).sum() / ((sizes * theirs**2).sum() + 1e-9))


def _clusters(X: Matrix, sample: Matrix, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Cluster the `sample`, which is those `rows`, by direction from its mean, and let all rows join the nearest."""
    mean = sample.moments().mean
    axes = leading_axes(sample.standardized(mean), min(_N_COMPONENTS, *sample.shape))
    if not axes.any():
        return np.zeros(len(order), int)
    points = X.standardized(mean).dot(axes)
    points *= reciprocal(np.linalg.norm(points, axis=1))[:, None].astype(np.float32)
    centres = k_means(points[rows], points[order[: max(int(0.6 * len(rows) ** 0.5), 1)]])
    return vq(points, centres)[0].astype(int)
