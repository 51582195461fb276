"""Rough principal axes, after removing something from the rows."""

from collections.abc import Callable

import numpy as np

from .matrix import Matrix
from .whitening import whitening

_ROUNDS = 3


def leading_axes(Z: Matrix, n_axes: int, net: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """Return orthonormal columns that about span the leading axes of centred rows. `net` projects rows x columns."""
    axes = np.random.default_rng(0).standard_normal((Z.shape[1], n_axes))
    for _ in range(_ROUNDS):
        if not axes.any():
            break
        axes = Z.tdot(net(Z.dot(axes)))
        axes = axes @ whitening(axes.T @ axes)
    return axes
