"""Linear scores on a few features, and how to make do where new data lack some of them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._linalg import Matrix
from .._records import Record

#: The most features whose covariance a fit keeps.
MAX_STAND_INS = 600
_LEAST_KEPT = 0.5  # of the scores' variance


@dataclass(frozen=True)
class Panel(Record):
    """Scores are the standardised `features` times `weights`. Those of weight 0 are there to stand in for the others.

    `covariance` is that of the leading features, from `n_rows` rows. Any others count as independent.
    """

    features: Annotated[np.ndarray, "panel"]
    mean: Annotated[np.ndarray, "panel"]
    scale: Annotated[np.ndarray, "panel"]
    weights: Annotated[np.ndarray, "panel comps"]
    covariance: Annotated[np.ndarray, "stand-ins stand-ins"]
    n_rows: int

    @staticmethod
    def leading(weights: np.ndarray, candidates: np.ndarray, usefulness: np.ndarray) -> np.ndarray:
        """List the features that have weight, heaviest first, then the most useful other `candidates`."""
        importance = np.linalg.norm(weights, axis=1)
        used = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
        spare = candidates[importance[candidates] == 0]
        room = max(min(MAX_STAND_INS - len(used), 2 * len(used)), 0)
        return np.r_[used, spare[np.argsort(-usefulness[spare], kind="stable")[:room]]]

    def importance(self, n_features: int) -> np.ndarray:
        """Return the length of every feature's weights."""
        return np.bincount(self.features, np.linalg.norm(self.weights, axis=1), n_features)

    def transform(self, X: Matrix, present: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected scores of rows that have the features `present`, and the covariance of their error."""
        present = np.arange(X.shape[1]) if present is None else present
        _, own, columns = np.intersect1d(self.features, present, return_indices=True)
        weights, error = self._without(np.setdiff1d(np.arange(len(self.features)), own))
        used = weights[own].any(axis=1)
        if not used.any():
            return np.zeros((X.shape[0], weights.shape[1]), np.float32), error
        own = own[used]
        return X.select(columns=columns[used]).standardized(self.mean[own], self.scale[own]).dot(weights[own]), error

    def require_enough(self, absent: np.ndarray) -> None:
        """Refuse where the scores cannot be recovered without the `absent` features."""
        is_lost, is_used = np.isin(self.features, absent), self.weights.any(axis=1)
        if not (is_lost & is_used).any():
            return
        lost, total = (self._without(np.flatnonzero(own))[1].trace() for own in (is_lost, np.ones_like(is_lost)))
        if lost > (1 - _LEAST_KEPT) * total:
            raise ValueError(
                f"The query lacks {(is_lost & is_used).sum():,} of the {is_used.sum():,} features that the fit uses, "
                f"and its others recover only {1 - lost / total:.0%} of the scores' variance. That is too little "
                "overlap; use the same names, or refit on shared features."
            )

    def _without(self, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Regress the missing features' part of the scores on the others."""
        weights, n_known = self.weights.astype(float), len(self.covariance)
        if not weights[missing].any():
            return weights, np.zeros((weights.shape[1],) * 2)
        lost = np.zeros_like(weights)
        lost[missing], weights[missing] = weights[missing], 0
        kept, image = np.setdiff1d(np.arange(n_known), missing), self.covariance @ lost[:n_known]
        ridge = len(kept) / self.n_rows + 1e-3
        slopes = np.linalg.solve(self.covariance[np.ix_(kept, kept)] + ridge * np.eye(len(kept)), image[kept])
        weights[kept] += slopes
        error = lost[:n_known].T @ image - image[kept].T @ slopes + lost[n_known:].T @ lost[n_known:]
        return weights, error
