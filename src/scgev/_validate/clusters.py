"""A few rounds of k-means."""

from warnings import catch_warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq


def k_means(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the centres that are nearest to some point."""
    with catch_warnings(action="ignore"):  # of the empty clusters that are dropped here
        centres = kmeans2(points, starts, minit="matrix", check_finite=False)[0]
    return centres[np.unique(vq(points, centres)[0])]
