"""Folded OPG and MAVE: the conditional mean from local linear fits."""

import numpy as np

from .factors import Factors, RowSpace
from .full import FullCovariance, alternate

# Local fits are made around this many samples, which keeps the cost linear in the number of samples.
MAX_ANCHORS = 200
_REFINEMENTS = 6
_RIDGE = 0.1
_WIDTH = 1.2
_SMALLEST_WEIGHT = 1e-4


def outer_product_of_gradients(
    samples: np.ndarray, covariance: FullCovariance, response: np.ndarray, ranks: tuple[int, int], anchors: np.ndarray
) -> Factors:
    """Kronecker envelope of the local gradients, with neighbourhoods refined in the folded space."""
    flat, position = samples.reshape(len(samples), -1), covariance.whitened
    for _ in range(_REFINEMENTS):
        local, moments = _local_moments(flat, covariance, response, position, anchors)
        gradients = np.linalg.solve(local, moments.swapaxes(1, 2)).swapaxes(1, 2).reshape(-1, flat.shape[1])
        factors = covariance.envelope(gradients @ covariance.root / np.sqrt(len(anchors)), ranks)
        position = factors.scores(samples)
    return factors


def minimum_average_variance(
    samples: np.ndarray, covariance: FullCovariance, response: np.ndarray, start: Factors, anchors: np.ndarray
) -> Factors:
    """Minimise the local fits' residual variance; the objective is that of the last neighbourhoods."""
    flat, factors = samples.reshape(len(samples), -1), start
    for _ in range(_REFINEMENTS):
        local, moments = _local_moments(flat, covariance, response, factors.scores(samples), anchors)
        left, right = np.linalg.qr(factors.left)[0], np.linalg.qr(factors.right)[0]
        factors = alternate(local / len(anchors), moments / len(anchors), left, right)
    return factors


def _local_moments(
    flat: np.ndarray, covariance: FullCovariance, response: np.ndarray, position: np.ndarray, anchors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Covariance of the entries, and with the response, under a Gaussian window around each anchor."""
    space = RowSpace(position)
    position = space.coordinates * np.sqrt(len(flat) / space.energy)
    dimension = position.shape[1]
    width = _WIDTH * len(flat) ** (-1 / (dimension + 6)) * dimension**0.25
    local = np.empty((len(anchors), flat.shape[1], flat.shape[1]))
    moments = np.empty((len(anchors), response.shape[1], flat.shape[1]))
    for j, anchor in enumerate(anchors):
        distances = np.square(position - position[anchor]).sum(axis=1)
        # The anchor counts as its nearest neighbour does, or it would fill the window alone in many dimensions.
        distances[anchor] = np.partition(distances, 1)[1]
        weights = np.exp((distances[anchor] - distances) / (2 * width**2))
        near = weights > _SMALLEST_WEIGHT
        weights, members = weights[near] / weights[near].sum(), flat[near]
        root = np.sqrt(weights)[:, None]
        weighted = (members - weights @ members) * root
        # A window that holds few samples for its entries leans on the global covariance.
        ridge = _RIDGE * flat.shape[1] * (weights @ weights)
        local[j] = weighted.T @ weighted + ridge * covariance.matrix
        moments[j] = (response[near] * root).T @ weighted
    return local, moments
