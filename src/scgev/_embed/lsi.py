"""Stage 1: from one modality's matrix to a few components."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._linalg import Matrix, correlate_features
from .._linalg.lsi import Weighting, fit_lsi
from .settings import Settings

# Components with less signal than this, in units of the noise variance, are dropped.
_MIN_SIGNAL = 0.05
# Undoing more would mostly magnify noise.
_MIN_SHRINKAGE = 0.5


@dataclass(frozen=True)
class Reduction:
    """A modality's ``scores``, the ``weighted`` matrix that they come from, and the ``recipe`` for new cells."""

    scores: np.ndarray
    weighted: Matrix
    spread: np.ndarray
    recipe: dict[str, Any]

    def explain(self, embedding: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features' standardised weights in ``scores @ coefficients``, and correlations with the axes."""
        weights = np.multiply(self.recipe["loadings"] @ coefficients, self.spread[:, None], dtype=np.float32)
        return weights, correlate_features(self.weighted, embedding)


def reduce_modality(
    matrix: Matrix, n_comps: int | None, settings: Settings, *, is_counts: bool, is_atac: bool, rng: np.random.Generator
) -> Reduction:
    """Weigh the matrix and take its truncated SVD."""
    recipe: dict[str, Any] = {"is_counts": is_counts, "denoise": settings.denoise}
    # The last component marks the noise floor, and the very smallest of a narrow matrix lie far below it.
    room = max(1, 3 * min(matrix.shape) // 4) if settings.denoise else min(matrix.shape)
    weighting = _weighting(settings.denoise, is_counts, is_atac)
    fitted = fit_lsi(matrix, weighting, n_comps or min(settings.n_lsi(is_atac), room), rng)
    svd, weighted, moments = fitted.svd, fitted.weighted, fitted.moments or fitted.weighted.moments()
    center = moments.mean if settings.denoise else np.zeros(matrix.shape[1])
    recipe["feature_weights"] = fitted.feature_weights
    if svd.rank == 0:
        raise ValueError("A modality is the same in every cell once depth is removed. Leave it out with `modalities`.")
    if svd.rank < (n_comps or 1):
        raise ValueError(f"A modality has rank {svd.rank}, so n_lsi can be at most {svd.rank}, not {n_comps}.")
    deviations = svd.singular_values[: svd.rank] / np.sqrt(matrix.shape[0])
    factors = (_signal_factors(deviations) if settings.denoise else np.ones(svd.rank)).astype(np.float32)
    kept = len(factors)
    shrinkage = _shrinkage(deviations**2, moments.variance.sum(), matrix.shape) if settings.denoise else np.ones(kept)
    recipe |= {"center": center, "loadings": svd.loadings[:, :kept] * factors, "shrinkage": shrinkage[:kept]}
    return Reduction(svd.scores[:, :kept] * factors, weighted, moments.std, recipe)


def reduce_query(matrix: Matrix, recipe: dict[str, Any], present: np.ndarray) -> np.ndarray:
    """Score new cells whose columns are the features ``present``; the others count as average."""
    weighting = _weighting(recipe["denoise"], recipe["is_counts"], is_atac=False)
    centered = weighting.apply(matrix, recipe["feature_weights"][present]).standardized(recipe["center"][present])
    return centered.dot(recipe["loadings"][present] / recipe["shrinkage"])


def _weighting(denoise: bool, is_counts: bool, is_atac: bool) -> Weighting:
    if not denoise:
        return Weighting("per_10k" if is_counts else "none", "deviation")
    # Normalised peaks are TF-IDF values already.
    features: Literal["none", "detection"] = "none" if is_atac and not is_counts else "detection"
    return Weighting("counts" if is_counts else "none", features, spherical=True)


def _signal_factors(deviations: np.ndarray) -> np.ndarray:
    """Scale each component to the variance of its signal, in units of the noise. That also weighs the modalities."""
    signal = (deviations / deviations[-1]) ** 2 - 1
    kept = max(1, np.count_nonzero(signal > _MIN_SIGNAL))
    return np.sqrt(signal[:kept].clip(min=_MIN_SIGNAL)) / deviations[:kept]


def _shrinkage(variances: np.ndarray, total: float, shape: tuple[int, int]) -> np.ndarray:
    """Return how much smaller new cells score than the fitted ones, whose noise is part of the loadings.

    In the spiked covariance model, a spike ``s`` (in noise units) shows as the variance ``s + γs / (s - 1)``.
    """
    aspect = shape[1] / shape[0]
    is_spike = variances > total / shape[1] * (1 + aspect**0.5) ** 2
    noise = max(total - variances[is_spike].sum(), 1e-6 * total) / shape[1]
    half = (variances / noise + 1 - aspect) / 2
    spikes = (half + np.sqrt((half**2 - variances / noise).clip(min=0))).clip(min=1 + aspect**0.5)
    return ((spikes - 1) / (spikes - 1 + aspect)).clip(min=_MIN_SHRINKAGE)
