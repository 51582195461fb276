"""Pearson correlations that are 0, not NaN, for a constant column."""

import numpy as np

from .blocks.base import Block
from .blocks.statistics import Moments, reciprocal
from .matrix import Matrix


def _z_scores(values: np.ndarray) -> np.ndarray:
    centered = values - values.mean(axis=0, dtype=np.float64)
    centered *= reciprocal(np.sqrt(np.einsum("i...,i...->...", centered, centered) / len(centered)))
    return centered


def correlate(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Correlate one value for each cell with each column of ``scores``."""
    return _z_scores(values) @ _z_scores(scores) / len(scores)


def correlate_features(matrix: Matrix, scores: np.ndarray) -> np.ndarray:
    """Return features x components, in one pass."""
    products, moments = matrix.reduce(_products_and_moments, _z_scores(scores).astype(np.float32))
    return np.multiply(products, reciprocal(moments.std * len(scores))[:, None], dtype=np.float32).clip(-1, 1)


def _products_and_moments(block: Block, scores: np.ndarray) -> tuple[np.ndarray, Moments]:
    return block.tdot(scores), block.moments()
