"""Leiden clusterings of an embedding, on the graph that ``sc.pp.neighbors`` builds."""

import numpy as np
import torch
from joblib import Parallel, delayed
from scipy import sparse

from .._neighbors import nearest_neighbors
from ._extras import import_extra
from ._leiden import leiden

RESOLUTIONS = np.arange(1, 21) / 10
_N_NEIGHBORS = 15  # the cell itself counts as one
_MIN_CELLS_FOR_PROCESSES, _MAX_PROCESSES = 15_000, 10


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


def clusterings(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the cluster of each cell at each resolution, in no fixed order."""
    import_extra("igraph")
    edges = sparse.triu(connectivities(points, rng), format="coo")
    runs = list(zip(RESOLUTIONS.tolist(), rng.integers(2**32, size=len(RESOLUTIONS)).tolist(), strict=True))
    # igraph holds the GIL, so only processes can share the work. With `max_nbytes` joblib would write to disk.
    n_jobs = min(torch.get_num_threads(), _MAX_PROCESSES) if len(points) >= _MIN_CELLS_FOR_PROCESSES else 1
    jobs = (delayed(leiden)(len(points), edges.coords, edges.data, runs[job::n_jobs]) for job in range(n_jobs))
    return [clusters for found in Parallel(n_jobs, max_nbytes=None)(jobs) for clusters in found]
