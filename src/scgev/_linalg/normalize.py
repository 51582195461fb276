"""Depth normalisations, as steps on a matrix."""

import numpy as np

from .blocks.statistics import reciprocal
from .matrix import Matrix

TARGET_SUM = 1e4


def log_normalized(counts: Matrix, depth: np.ndarray, target_sum: float = TARGET_SUM) -> Matrix:
    """Scale each cell from ``depth`` to ``target_sum`` and take ``log1p``."""
    return counts.rescaled(rows=target_sum * reciprocal(depth)).apply(np.log1p)


def inverse_document_frequency(counts: Matrix) -> np.ndarray:
    """Return ``log1p(cells / column sum)``, and 0 for an empty column."""
    return np.log1p(reciprocal(counts.moments().mean))


def tfidf(counts: Matrix, depth: np.ndarray, idf: np.ndarray) -> Matrix:
    """Return muon's default TF-IDF, ``log1p(10,000 x / depth) * idf``."""
    return log_normalized(counts, depth).rescaled(columns=idf)
