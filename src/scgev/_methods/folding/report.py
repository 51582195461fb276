"""Which rows a fit can estimate, and what it reports of its rows, columns and samples."""

import numpy as np

from ..._linalg import correlate
from .cohort import Cohort
from .fit import Folding
from .options import MIN_SAMPLES

_MIN_IN_COHORT = 6


def estimable_rows(cohort: Cohort) -> np.ndarray:
    """Mark the rows that enough samples show, with two classes of two samples each or with a response that varies."""
    estimable, least = [], 2 if cohort.design.kind == "nominal" else 1
    for seen in cohort.observed.T:
        counts = np.unique(cohort.design.response[seen], return_counts=True)[1]
        # In a cohort of some size, a slope from a handful of samples would only add noise.
        estimable.append(
            (counts >= least).sum() >= 2 and seen.sum() >= np.clip(len(seen) - 2, MIN_SAMPLES, _MIN_IN_COHORT)
        )
    return np.array(estimable)


def held_out_scores(folding: Folding) -> np.ndarray:
    """Return each sample's scores under the fold that held it out, mapped onto the final scores."""
    final = folding.standardized.scores(folding.training.data.X)
    held_out = np.empty_like(final)
    for split, fit in folding.by_fold():
        scores = fit.scores(split.data.X)
        held_out[~split.train] = scores[~split.train] @ np.linalg.lstsq(scores[split.train], final[split.train])[0]
    return held_out


def correlations(folding: Folding, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Correlate each row (p x d) and each column (q x r), folded on its other side, with the score of its direction."""
    X, left, right = (
        folding.training.data.X * observed[:, :, None],
        folding.standardized.left,
        folding.standardized.right,
    )

    def side(matrices: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        folded = (matrices @ other.astype(matrices.dtype)).astype(float)
        scores = own.T @ folded
        partners = scores.var(axis=0).argmax(axis=1)
        return np.column_stack([correlate(scores[:, k, j], folded[:, :, j]) for k, j in enumerate(partners)])

    return side(X, left, right), side(X.swapaxes(1, 2), right, left)
