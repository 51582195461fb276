"""An exact permutation test of whether any feature is associated with the response, counted in independent units."""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from ..._linalg import Matrix, reciprocal
from ..._linalg.covariates import residualize
from ..._validate.evidence import N_PERMUTATIONS, unit_means
from .study import Design

MAX_UNITS = 1_000
_BATCH_ENTRIES = 2**23
_TOP_SHARE = 0.02

# Takes a slice of the permutations, of which the first is the identity; returns features x permutations x scores.
Covariances = Callable[[slice], np.ndarray]


def association_p_value(design: Design, rng: np.random.Generator) -> float:
    """Compare the features' association with the response to that under permutations.

    The strongest feature, the strongest few and all features each give a statistic, so that sparse and diffuse
    signals both show. The most extreme of the three is itself referred to the permutations.
    """
    study, scores = design.study, residualize(design.scores, design.basis)
    if study.kind != "nominal" and design.classes is None:
        scores = scores * 0.5 ** np.arange(scores.shape[1])
    is_paired = study.samples is not None and not study.is_constant_in_samples
    covariances = (_flipped if is_paired else _permuted)(design, scores, rng)
    n_features = study.X.shape[1]
    step, n_top = max(_BATCH_ENTRIES // (n_features * scores.shape[1]), 1), int(np.ceil(_TOP_SHARE * n_features))
    statistics = []
    for start in range(0, N_PERMUTATIONS + 1, step):
        batch = covariances(slice(start, start + step))
        strength = np.einsum("jpk,jpk->pj", batch, batch, order="C")
        top = np.partition(strength, -n_top, axis=1)[:, -n_top:]
        statistics.append(np.column_stack([top.max(axis=1), top.mean(axis=1), strength.mean(axis=1)]))
    stacked = np.vstack(statistics)
    # Permutations that equal the observed one must tie with it, whatever the rounding.
    stacked = np.where(np.isclose(stacked, stacked[0], rtol=1e-4, atol=0), stacked[0], stacked)
    extremes = rankdata(-stacked, "max", axis=0).min(axis=1)
    return float(np.mean(extremes <= extremes[0]))


def _permuted(design: Design, scores: np.ndarray, rng: np.random.Generator) -> Covariances:
    """Permute the response over the cells, or over the samples' means."""
    study = design.study
    if study.samples is None:
        root = np.sqrt(design.weights)
        units = design.Z.rescaled(rows=root).select(study.order).cached()
        scores, basis = (values[study.order] * root[study.order, None] for values in (scores, design.basis))
    else:
        codes = np.unique(study.samples, return_inverse=True)[1]
        scores, basis = unit_means(scores, codes), unit_means(design.basis, codes)
        means = study.X.powers(codes, len(basis))[0] / np.bincount(codes)[:, None]
        means = residualize((means - design.mean) * reciprocal(design.scale), basis)
        units = Matrix(means * reciprocal(np.where(means.std(axis=0) > 1e-5, means.std(axis=0), 0)), study.X.device)
    orders = np.tile(np.arange(len(scores)), (N_PERMUTATIONS + 1, 1))
    orders[1:] = rng.permuted(orders[1:], axis=1)

    def covariances(batch: slice) -> np.ndarray:
        permuted = residualize(scores[orders[batch].T].reshape(len(scores), -1), basis).reshape(len(scores), -1, k)
        permuted *= reciprocal(np.linalg.norm(permuted, axis=(0, 2)))[:, None]
        return units.tdot(permuted.reshape(len(scores), -1)).reshape(units.shape[1], -1, k)

    k = scores.shape[1]
    return covariances


def _flipped(design: Design, scores: np.ndarray, rng: np.random.Generator) -> Covariances:
    """Flip the sign of each sample's own covariance between the features and the response."""
    assert design.study.samples is not None
    codes = np.unique(design.study.samples, return_inverse=True)[1]
    within = (scores - unit_means(scores, codes)[codes]) * (design.weights / np.bincount(codes)[codes])[:, None]
    own = design.Z.tdot(within, groups=codes).transpose(1, 0, 2)
    own = (own * reciprocal(np.linalg.norm(own, axis=(1, 2)))[:, None, None]).astype(np.float32)
    signs = np.vstack([np.ones(own.shape[1]), rng.choice([-1, 1], (N_PERMUTATIONS, own.shape[1]))]).astype(np.float32)
    return lambda batch: signs[batch] @ own
