"""Backward elimination of features from a quadratic loss."""

import numpy as np

from ..._linalg.runtime.compilation import compiled

_kernel = compiled(fastmath={"contract"})


@_kernel
def eliminate(covariance: np.ndarray, values: np.ndarray, rank: int, prices: np.ndarray, limit: int) -> np.ndarray:
    """Zero, weakest first, the features whose Wald statistic is below their price, and any beyond `limit`.

    `values` ends with `rank` coefficients for each feature. The others adjust in place. Returns which are kept.
    """
    first = len(values) - rank * len(prices)
    kept, block, part = np.ones(len(prices), np.bool_), np.empty((rank, rank)), np.empty(rank)
    for n_left in range(len(prices), rank, -1):
        weakest, least = 0, np.inf
        for j in range(len(prices)):
            if kept[j]:
                for a in range(rank):
                    part[a] = values[first + j * rank + a]
                    for b in range(rank):
                        block[a, b] = covariance[first + j * rank + a, first + j * rank + b]
                surplus = -prices[j]
                for a in range(rank):
                    surplus += part[a] ** 2 / block[a, a]
                    _condition(block, part, a)
                if surplus < least:
                    weakest, least = j, surplus
        if least >= 0 and n_left <= limit:
            break
        kept[weakest] = False
        for a in range(rank):
            _condition(covariance, values, first + weakest * rank + a)
    return kept


@_kernel
def _condition(covariance: np.ndarray, values: np.ndarray, zero: int) -> None:
    """Condition a Gaussian on one coordinate being 0."""
    pivot = covariance[zero]
    for a in range(len(values)):
        if a != zero:
            row, slope = covariance[a], covariance[a, zero] / pivot[zero]
            values[a] -= slope * values[zero]
            for b in range(len(values)):
                row[b] -= slope * pivot[b]
    values[zero] = 0
