"""Stage 1: from one modality's matrix to a few components. A feature node's state is its row of the loadings."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import numpy as np

from .._linalg import TARGET_SUM, Matrix, reciprocal
from .._linalg.lsi import Weighting, fit_lsi
from .._records import Record
from .backends import Backend, send_to_cells
from .inputs import View
from .settings import Settings

# Components with less signal than this, in units of the noise variance, are dropped.
_MIN_SIGNAL = 0.05
# Undoing more would mostly magnify noise.
_MIN_SHRINKAGE = 0.5


@dataclass(frozen=True)
class Recipe(Record):
    """How to score new cells. They score lower than the fitted ones by the factor ``shrinkage``."""

    weighting: dict[str, Any]
    feature_weights: Annotated[np.ndarray, "features"]
    center: Annotated[np.ndarray, "features"]
    loadings: Annotated[np.ndarray, "features components"]
    shrinkage: Annotated[np.ndarray, "components"]


@dataclass(frozen=True)
class Reduction:
    """A modality's ``scores``, the ``weighted`` matrix that they come from, and the ``recipe`` for new cells.

    ``spread`` is each feature's standard deviation, and ``worth`` the signal that can be told from noise.
    """

    scores: np.ndarray
    weighted: Matrix
    spread: np.ndarray
    worth: float
    recipe: Recipe

    def correlations(self) -> np.ndarray:
        """Return features x components. For singular vectors that needs no pass over the cells."""
        loadings = self.recipe.loadings
        factors = self.scores.std(axis=0) * reciprocal(np.square(loadings).sum(axis=0))
        return np.multiply(loadings * factors, reciprocal(self.spread)[:, None], dtype=np.float32)

    def with_loadings(self, loadings: np.ndarray, send: Backend) -> Reduction:
        """Send other states from the features to the cells. Each component keeps its variance."""
        scores = send_to_cells(send, self.weighted, loadings) - (self.recipe.center @ loadings).astype(np.float32)
        factors = (self.scores.std(axis=0) * reciprocal(scores.std(axis=0))).astype(np.float32)
        return replace(self, scores=scores * factors, recipe=replace(self.recipe, loadings=loadings * factors))

    def explain(self, embedding: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features' standardised weights in ``scores @ coefficients``, and correlations with the axes."""
        weights = np.multiply(self.recipe.loadings @ coefficients, self.spread[:, None], dtype=np.float32)
        centered = embedding - embedding.mean(axis=0)
        products = self.weighted.rough_tdot(centered * reciprocal(centered.std(axis=0) * len(centered)))
        return weights, np.multiply(products, reciprocal(self.spread)[:, None], dtype=np.float32).clip(-1, 1)


def reduce_modality(view: View, settings: Settings, rng: np.random.Generator) -> Reduction:
    """Weigh the matrix and take its truncated SVD."""
    shape, weighting = view.matrix.shape, _weighting(view, settings)
    # The last component marks the noise floor, and the very smallest of a narrow matrix lie far below it.
    room = max(1, 3 * min(shape) // 4) if settings.denoise else min(shape)
    fitted = fit_lsi(view.matrix, weighting, view.n_lsi or min(settings.n_lsi(view.kind == "atac"), room), rng)
    svd, moments = fitted.svd, fitted.moments or fitted.weighted.moments()
    if svd.rank == 0:
        raise ValueError("A modality is the same in every cell once depth is removed. Leave it out with `modalities`.")
    if svd.rank < (view.n_lsi or 1):
        raise ValueError(f"A modality has rank {svd.rank}, so n_lsi can be at most {svd.rank}, not {view.n_lsi}.")
    variances = svd.singular_values[: svd.rank] ** 2 / shape[0]
    # Units of the noise also weigh the modalities.
    signal = variances / variances[-1] - 1
    signal = signal[: max(1, np.count_nonzero(signal > _MIN_SIGNAL))].clip(min=_MIN_SIGNAL)
    worth = float((signal**2 / (1 + signal)).sum())
    factors, shrinkage = np.ones(svd.rank), np.ones(svd.rank)
    if settings.denoise:
        damped = signal / np.sqrt(1 + signal) if settings.flatten else signal
        # Damping must not raise a weak modality towards a strong one.
        factors = np.sqrt(damped * (worth / damped.sum()) / variances[: len(signal)])
        shrinkage = _shrinkage(variances, moments.variance.sum(), shape)
    kept, factors = len(factors), factors.astype(np.float32)
    center = moments.mean if weighting.centered else np.zeros(shape[1])
    recipe = Recipe(
        asdict(weighting), fitted.feature_weights, center, svd.loadings[:, :kept] * factors, shrinkage[:kept]
    )
    return Reduction(svd.scores[:, :kept] * factors, fitted.weighted, moments.std, worth, recipe)


def weigh_query(matrix: Matrix, recipe: Recipe, present: np.ndarray) -> Matrix:
    """Return the cell-feature edges of cells whose columns are the features ``present``."""
    return Weighting(**recipe.weighting).apply(matrix, recipe.feature_weights[present])


def reduce_query(matrix: Matrix, recipe: Recipe, present: np.ndarray) -> np.ndarray:
    """Score new cells whose columns are the features ``present``; the others count as average."""
    centered = weigh_query(matrix, recipe, present).standardized(recipe.center[present])
    return centered.dot(recipe.loadings[present] / recipe.shrinkage)


def _weighting(view: View, settings: Settings) -> Weighting:
    if not settings.denoise:
        return Weighting(TARGET_SUM * view.is_counts, view.is_counts, "deviation")
    if view.matrix.shape[1] == 1:  # without its depth nothing would be left
        return Weighting(0, view.is_counts, "none", centered=True)
    if view.kind == "atac":  # normalised peaks are TF-IDF values already
        return Weighting(0, view.is_counts, "detection" if view.is_counts else "none", unit_cells=True, centered=True)
    if settings.unit_length:
        return Weighting(0, view.is_counts, "detection", unit_cells=True, centered=True)
    depth = float(np.median(view.matrix.profile().row_sums)) if view.is_counts else 0
    return Weighting(depth, view.is_counts, "none", centered=True)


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
