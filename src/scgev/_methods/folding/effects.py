"""How far each row moves along the column directions, from its observed samples alone, with bootstrap intervals.

The factor A is a filter: it discounts noisy and often missing rows, so among cell types it ranks abundance. The
effect is the row's own slope, in the input's units, on held-out samples.
"""

import numpy as np

from ..._linalg.covariates import residualize
from .cohort import Cohort
from .fit import Folding

_N_BOOTSTRAPS = 1000
_MAX_BOOTSTRAP_UNITS = 2000


def row_effects(cohort: Cohort, folding: Folding, rng: np.random.Generator) -> np.ndarray:
    """Return the rows x d effects, in columns of length 1, and the ends of their 95% intervals, stacked."""
    own, training = _held_out_row_scores(folding), folding.training
    n, (d, r) = len(own), folding.setting.ranks
    reference = folding.standardized.scores(training.data.X)
    if training.options.method == "sir":  # keep the part that the response explains
        reference = training.scores @ np.linalg.lstsq(training.scores, reference)[0]
    # Very many units are resampled in blocks, which bounds the table of counts.
    blocks = rng.permutation(cohort.design.units.max() + 1)[cohort.design.units] % _MAX_BOOTSTRAP_UNITS
    size = blocks.max() + 1
    counts = np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), _N_BOOTSTRAPS)])
    slopes = np.empty((len(counts), own.shape[1], d))
    for row, seen in enumerate(cohort.observed.T):
        latent = residualize(reference, cohort.design.basis, seen).reshape(n, d, r)
        both = np.concatenate([latent, own[:, row, None]], axis=1)[seen]
        covariance = _weighted_covariances(both, blocks[seen], counts)
        inverse = np.linalg.pinv(covariance[:, :d, :d], rcond=1e-8, hermitian=True)
        slopes[:, row] = (inverse @ covariance[:, :d, d:])[..., 0]
    length = np.linalg.norm(slopes[0], axis=0)
    slopes /= np.where(length > 0, length, 1)
    return np.concatenate([slopes[:1], np.quantile(slopes[1:], [0.025, 0.975], axis=0)])


def _held_out_row_scores(folding: Folding) -> np.ndarray:
    """Score every row with the B of the fold that held its sample out, turned to match the final B."""
    final = folding.standardized.right
    own = np.zeros((*folding.training.data.X.shape[:2], final.shape[1]))
    for split, fit in folding.by_fold():
        right = fit.right @ np.linalg.lstsq(fit.right, final, rcond=1e-6)[0]
        factor = split.data.row_factor
        own[~split.train] = (
            split.data.X[~split.train]
            @ right.astype(split.data.X.dtype)
            / np.where(factor > 0, factor, np.inf)[:, None]
        )
    return own


def _weighted_covariances(matrices: np.ndarray, blocks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return ``sum(w (M - mean)(M - mean)')`` under each row of `counts`, which weighs the blocks."""

    def total(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((counts.shape[1], *values.shape[1:]))
        np.add.at(sums, blocks, values)
        return np.tensordot(counts, sums, 1)

    first, second = total(matrices), total(matrices @ matrices.swapaxes(1, 2))
    weight = np.maximum(total(np.ones(len(matrices))), 1)[:, None, None]
    centred = second - first @ first.swapaxes(1, 2) / weight
    # A resample with one class has no spread, only rounding error.
    return np.where(np.abs(centred) > 1e-9 * np.abs(second), centred, 0)
