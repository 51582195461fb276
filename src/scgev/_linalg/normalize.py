"""Depth normalisations, as steps on a matrix."""

import numpy as np

from .matrix import Matrix

TARGET_SUM = 1e4


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Return ``1 / values``, and 0 where a value is not positive."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0)


def log_normalized(counts: Matrix, depth: np.ndarray, target_sum: float = TARGET_SUM) -> Matrix:
    """Scale each cell from ``depth`` to ``target_sum`` and take ``log1p``."""
    return counts.rescaled(rows=target_sum * reciprocal(depth)).apply(np.log1p)


def inverse_document_frequency(counts: Matrix) -> np.ndarray:
    """Return ``log1p(cells / column sum)``, and 0 for an empty column."""
    return np.log1p(reciprocal(counts.moments().mean))


def tfidf(counts: Matrix, depth: np.ndarray, idf: np.ndarray) -> Matrix:
    """Return muon's default TF-IDF, ``log1p(10,000 x / depth) * idf``."""
    return log_normalized(counts, depth).rescaled(columns=idf)
