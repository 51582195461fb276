"""Depth normalisations, as steps on a matrix."""

import numpy as np

from .blocks.statistics import reciprocal
from .matrix import Matrix

TARGET_SUM = 1e4


def log_normalized(counts: Matrix, depth: np.ndarray, target_sum: float = TARGET_SUM) -> Matrix:
    """Scale each cell from ``depth`` to ``target_sum`` and take ``log1p``."""
    return counts.rescaled(rows=target_sum * reciprocal(depth)).apply(np.log1p)
