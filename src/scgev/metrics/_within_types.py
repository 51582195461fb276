"""The panel's two metrics that look at one cell type at a time.

They equal those of scib-metrics, which compiles anew for each size of type and so takes over ten times as long.
"""

import numpy as np
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from sklearn.preprocessing import normalize

from .._neighbors import nearest_neighbors
from ._batch_asw import types_across_batches


def bras(points: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float:
    """Return the batch-removal-adapted silhouette (Rautenstrauch and Ohler, 2025)."""
    scores = []
    for rows, codes in types_across_batches(labels, batches):
        unit, sizes = normalize(points[rows].astype(float)), np.bincount(codes)
        # A sum of cosine distances needs only the sum of the unit vectors.
        sums = sizes - unit @ (unit.T @ np.eye(len(sizes))[codes])
        own, size = sums[np.arange(len(rows)), codes], sizes[codes]
        within, between = own / np.maximum(size - 1, 1), (sums.sum(axis=1) - own) / (len(rows) - size)
        widest = np.maximum(np.maximum(within, between), 1e-12)
        scores.append(1 - np.mean(np.abs(between - within) / widest * (size > 1)))
    return float(np.mean(scores)) if scores else np.nan


def kbet(graph: sparse.csr_array, labels: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> float:
    """Return kBET's acceptance rate (Büttner et al., 2019) among each type's diffusion neighbours, averaged."""
    scores, n_comps = [], 100
    for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        n_batches = len(np.unique(batches[rows]))
        if len(rows) < 10 or n_batches == 1:
            continue
        k = int(np.clip(len(rows) / n_batches // 4, 10, 70))
        n_parts, parts = connected_components(graph[rows][:, rows])
        kept = rows if n_parts == 1 else rows[np.bincount(parts)[parts] >= 3 * k]
        present, codes = np.unique(batches[kept], return_inverse=True)
        if len(kept) < 0.75 * len(rows) or len(present) == 1 or len(kept) <= k:
            scores.append(0.0)
            continue
        n_comps = min(n_comps, len(kept) - 1)  # in the library too, a small type lowers it for those that follow
        nearest = nearest_neighbors(_diffusion_map(graph[kept][:, kept], n_comps, rng), k, rng=rng)[0]
        observed = (np.c_[codes, codes[nearest]][:, :, None] == np.arange(len(present))).sum(axis=1)
        expected = (k + 1) * np.bincount(codes) / len(codes)
        scores.append(np.mean(stats.chisquare(observed, expected, axis=1).pvalue >= 0.05))
    return float(np.mean(scores)) if scores else np.nan


def _diffusion_map(graph: sparse.csr_array, n_comps: int, rng: np.random.Generator) -> np.ndarray:
    for power in (1, 0.5):  # remove the density, then make the transitions symmetric
        factors = sparse.diags_array(graph.sum(axis=0) ** -power)
        graph = factors @ graph @ factors
    values, vectors = eigsh(graph, n_comps, v0=rng.normal(size=graph.shape[0]))
    return vectors * np.divide(values, 1 - values, out=np.ones(n_comps), where=values.astype(np.float32) < 1)
