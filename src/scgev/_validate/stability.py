"""The subsamples on which a selection is repeated."""

from collections.abc import Iterator

import numpy as np


def halves(n_units: int, n_subsamples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield masks of random halves of the units, each followed by its complement."""
    for subsample in range(n_subsamples):
        if subsample % 2 == 0:
            half = rng.permutation(n_units) < n_units // 2
        yield ~half if subsample % 2 else half
