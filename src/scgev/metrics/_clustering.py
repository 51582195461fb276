"""Leiden clusterings of an embedding, on the graph that ``sc.pp.neighbors`` builds."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from .._neighbors import nearest_neighbors
from ._extras import import_extra

RESOLUTIONS = np.arange(1, 21) / 10
_N_NEIGHBORS = 15  # the cell itself counts as one
_MAX_CELLS_FOR_EVERY_RUN = 15_000


def connectivities(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_array:
    """Return UMAP's fuzzy graph, given each cell's nearest others."""
    indices, distances = with_self(indices, distances)
    no_points = sparse.coo_matrix((len(indices), 1))
    build = import_extra("umap.umap_").fuzzy_simplicial_set
    return sparse.csr_array(
        build(no_points, indices.shape[1], None, None, knn_indices=indices, knn_dists=distances)[0], dtype=float
    )


def with_self(indices: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put each cell first among its neighbours, as the libraries expect."""
    return np.c_[np.arange(len(indices)), indices], np.pad(distances, ((0, 0), (1, 0)))


def best_clustering(points: np.ndarray, score: Callable[[np.ndarray], float], rng: np.random.Generator) -> float:
    """Return the best score of the clusterings at `RESOLUTIONS`.

    This calls igraph itself: ``sc.tl.leiden`` builds the graph anew for each resolution, at over twice the time.
    """
    igraph = import_extra("igraph")
    weights = connectivities(*nearest_neighbors(points, min(_N_NEIGHBORS, len(points)) - 1, rng=rng))
    edges = sparse.triu(weights, format="coo")
    cells = igraph.Graph(len(points), np.column_stack(edges.coords), edge_attrs={"weight": edges.data.tolist()})

    def leiden(graph: Any, resolution: float, n_iterations: int, start: np.ndarray | None = None) -> np.ndarray:
        known = None if start is None else start.tolist()
        found = graph.community_leiden("modularity", "weight", resolution, 0.01, known, n_iterations)
        return np.array(found.membership)

    with _seeded(rng):
        if len(points) <= _MAX_CELLS_FOR_EVERY_RUN:
            return max(score(leiden(cells, resolution, 2)) for resolution in RESOLUTIONS)
        # Every run would begin by joining cells into much the same small groups, so that is done once.
        groups = leiden(cells, len(points) / 100, 1)
        merged = sparse.csr_array((edges.data, (groups[edges.row], groups[edges.col])), (groups.max() + 1,) * 2).tocoo()
        coarse = igraph.Graph(
            merged.shape[0], np.column_stack(merged.coords), edge_attrs={"weight": merged.data.tolist()}
        )
        rough = [(resolution, leiden(coarse, resolution, 2)[groups]) for resolution in RESOLUTIONS]
        distinct = {score(clusters): (resolution, clusters) for resolution, clusters in rough}
        return max(score(leiden(cells, distinct[own][0], 2, distinct[own][1])) for own in sorted(distinct)[-2:])


@contextmanager
def _seeded(rng: np.random.Generator) -> Iterator[None]:
    """Lend igraph a generator. It has one for the process and no way to read it, so its default is put back."""
    igraph = import_extra("igraph")
    igraph.set_random_number_generator(random.Random(int(rng.integers(2**32))))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)
