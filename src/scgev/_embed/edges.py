"""Edges between features: by distance along the genome, and by shared gene sets."""

import numpy as np
from scipy import sparse

from .._linalg import reciprocal, require_memory

# A promoter's peak lies this near to the start site.
_PROMOTER = 1000
_CONTROL_SHIFTS = (-60_000, -40_000, -20_000, 20_000, 40_000, 60_000)
_BYTES_PER_EDGE = 40


def _ranges(sites: np.ndarray, ordered: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.searchsorted(ordered, sites - window)
    return starts, np.searchsorted(ordered, sites + window, "right") - starts


def within_window(sites: np.ndarray, peaks: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """List the pairs of a site and a peak, both positions along one line, that are at most ``window`` apart."""
    order = np.argsort(peaks)
    starts, counts = _ranges(sites, peaks[order], window)
    require_memory(_BYTES_PER_EDGE * counts.sum(), f"A graph of {counts.sum():,} edges", "Use a smaller `window`.")
    places = np.arange(counts.sum()) + (starts - np.cumsum(counts) + counts).repeat(counts)
    return np.arange(len(sites)).repeat(counts), order[places]


def is_other_genome(sites: np.ndarray, peaks: np.ndarray) -> bool:
    """Tell whether peaks are about as rare at the sites as beside them, where a real genome has many times more."""
    ordered = np.sort(peaks)
    at, *beside = (np.count_nonzero(_ranges(sites + shift, ordered, _PROMOTER)[1]) for shift in (0, *_CONTROL_SHIFTS))
    chance = np.mean(beside)
    # With few chance hits, or hits nearly everywhere, twice as many could not be told.
    return bool(9 <= chance <= len(sites) / 4 and at < 2 * chance)


def shared_sets(genes: np.ndarray, sets: np.ndarray, n_features: int) -> sparse.csr_array:
    """Join the genes of each set. A set gives each of its genes a total weight of 1, so large ones count for little."""
    members = sparse.csr_array((np.ones(len(genes), np.float32), (genes, sets)), (n_features, sets.max() + 1)).sign()
    sizes = members.sum(axis=0).astype(float)
    n_edges = min(np.square(sizes).sum(), len(np.unique(genes)) ** 2)
    require_memory(_BYTES_PER_EDGE * n_edges, f"A graph of up to {n_edges:,.0f} edges", "Leave out the largest sets.")
    edges = sparse.triu(members @ sparse.diags_array(reciprocal(sizes - 1)) @ members.T, 1)
    return sparse.csr_array(edges + edges.T, dtype=np.float32)
