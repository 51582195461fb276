"""Leiden clusterings of an embedding, on the graph that ``sc.pp.neighbors`` builds."""

import random
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._linalg.neighbors import nearest_neighbors
from ._extras import import_extra

RESOLUTIONS = np.arange(1, 21) / 10
_N_NEIGHBORS = 15  # the cell itself counts as one


def connectivities(points: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Return UMAP's fuzzy neighbour graph (McInnes, Healy and Melville, 2018)."""
    k = min(_N_NEIGHBORS, len(points)) - 1
    indices, distances = nearest_neighbors(points, k, rng=rng)
    nearest = np.where(distances > 0, distances, distances[:, -1:]).min(axis=1, keepdims=True)
    gaps = np.maximum(distances - nearest, 0) / max(distances.mean(), 1e-30)
    # Bisect on the logarithm of each cell's bandwidth until its weights sum to log2 of the neighbourhood's size.
    log_width = np.zeros((len(points), 1), np.float32)
    for step in (4 / 2**i for i in range(16)):
        weights = np.exp(-gaps / np.exp(log_width))
        log_width -= step * np.sign(weights.sum(axis=1, keepdims=True) - np.float32(np.log2(k + 1)))
    shape = (len(points),) * 2
    graph = sparse.csr_array((weights.ravel(), indices.ravel(), k * np.arange(len(points) + 1)), shape, dtype=float)
    return graph + graph.T - graph * graph.T


def clusterings(points: np.ndarray, rng: np.random.Generator) -> Iterator[list[int]]:
    """Yield the cluster of each cell at each resolution."""
    igraph = import_extra("igraph")
    edges = sparse.triu(connectivities(points, rng), format="coo")
    graph = igraph.Graph(n=len(points), edges=np.column_stack(edges.coords))
    weights = edges.data.tolist()
    # igraph has one generator for the process, and no way to read it: lend it ours, then put its default back.
    igraph.set_random_number_generator(random.Random(int(rng.integers(2**32))))
    try:
        for resolution in RESOLUTIONS:
            yield graph.community_leiden("modularity", weights, resolution, n_iterations=2).membership
    finally:
        igraph.set_random_number_generator(random)
