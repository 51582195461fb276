"""Leiden clustering, in a module that a worker process imports quickly."""

import random
from collections.abc import Sequence

import numpy as np


def leiden(
    n_cells: int, ends: Sequence[np.ndarray], weights: np.ndarray, runs: Sequence[tuple[float, int]]
) -> list[np.ndarray]:
    """Return each cell's cluster for each resolution and seed."""
    import igraph

    graph = igraph.Graph(n_cells, zip(*(end.tolist() for end in ends), strict=True))
    graph.es["weight"], found = weights.tolist(), []
    # igraph has one generator for the process, and no way to read it: lend it ours, then put its default back.
    try:
        for resolution, seed in runs:
            igraph.set_random_number_generator(random.Random(seed))
            found.append(
                np.array(graph.community_leiden("modularity", "weight", resolution, n_iterations=2).membership)
            )
    finally:
        igraph.set_random_number_generator(random)
    return found
