"""Draw a sparse count matrix molecule by molecule, without a dense matrix of rates.

Cell i has a Poisson count of feature j with the mean ``depth[i] * profile[batch, type, j] * expit(logit)``, where
``logit = programs[i] @ loadings[j] + noise``. The first two factors propose molecules and the third thins them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from .._linalg.runtime.compilation import compiled

_CHUNK_ENTRIES = 2**24
# Uniform noise on the logit of each entry makes the counts overdispersed.
_NOISE_WIDTH = 2.5


@dataclass(frozen=True)
class CountModel:
    """The rates of one modality. Cells are sorted by batch."""

    batches: np.ndarray
    types: np.ndarray
    depth: np.ndarray
    profiles: Callable[[int], np.ndarray]  # batch -> types x features, each row summing to 1
    programs: np.ndarray
    loadings: np.ndarray


def draw_counts(model: CountModel, density: float, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw float32 counts at the sequencing depth that leaves about `density` of the entries non-zero."""
    n_cells, n_features = len(model.types), len(model.loadings)
    depth = model.depth * _depth_for(model, density, rng)
    programs, loadings = model.programs.astype(np.float32), model.loadings.astype(np.float32)
    chunk = min(n_cells, max(1, _CHUNK_ENTRIES // n_features))
    new_indices, new_data = np.empty(chunk * n_features, np.int32), np.empty(chunk * n_features, np.float32)
    indices, data, indptr = np.empty(0, np.int32), np.empty(0, np.float32), np.zeros(n_cells + 1, np.int64)
    for batch in np.unique(model.batches):
        cumulative = np.cumsum(model.profiles(batch), axis=1).astype(np.float32)
        first, last = np.searchsorted(model.batches, [batch, batch + 1])
        for start in range(first, last, chunk):
            rows = slice(start, min(start + chunk, last))
            ends = _draw_rows(
                cumulative, model.types[rows], depth[rows], programs[rows], loadings, new_indices, new_data, rng
            )
            indptr[rows.start + 1 : rows.stop + 1] = len(data) + ends
            for whole, new in ((indices, new_indices), (data, new_data)):
                # Growing in place keeps the peak memory at the size of the result.
                whole.resize(indptr[rows.stop], refcheck=False)
                whole[indptr[start] :] = new[: ends[-1]]
    return sparse.csr_matrix((data, indices, indptr), shape=(n_cells, n_features))


def _depth_for(model: CountModel, density: float, rng: np.random.Generator) -> float:
    """Solve for the factor on depth, on a sample of the entries."""
    cells = np.sort(rng.integers(len(model.types), size=2000))
    features = rng.integers(len(model.loadings), size=(len(cells), 100))
    logits = np.einsum("ik,ijk->ij", model.programs[cells], model.loadings[features])
    rates = model.depth[cells, None] * special.expit(logits + _NOISE_WIDTH * (rng.random(logits.shape) - 0.5))
    for batch in np.unique(model.batches[cells]):
        within = model.batches[cells] == batch
        rates[within] *= model.profiles(batch)[model.types[cells[within], None], features[within]]
    return float(np.exp(optimize.brentq(lambda x: -np.expm1(-np.exp(x) * rates).mean() - density, -40, 40, xtol=1e-3)))


@compiled(fastmath=True)
def _draw_rows(
    cumulative: np.ndarray,
    types: np.ndarray,
    depth: np.ndarray,
    programs: np.ndarray,
    loadings: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Walk a Poisson process along each cell's cumulative profile, which yields the features in sorted order."""
    ends = np.empty(len(types), np.int64)
    size = 0
    for i in range(len(types)):
        edges, gap, j = cumulative[types[i]], 1 / depth[i], 0
        position = gap * rng.standard_exponential()
        while position < edges[-1]:
            while j + 16 < len(edges) and edges[j + 16] <= position:
                j += 16
            while edges[j] <= position:
                j += 1
            logit = _NOISE_WIDTH * (rng.random() - 0.5)
            for k in range(programs.shape[1]):
                logit += programs[i, k] * loadings[j, k]
            keep, count = 1 / (1 + np.exp(-logit)), 0
            while position < edges[j]:
                count += rng.random() < keep
                position += gap * rng.standard_exponential()
            indices[size], data[size] = j, count
            size += count > 0
        ends[i] = size
    return ends
