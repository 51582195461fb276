"""The cells, embeddings and expression that the metrics read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _linalg, _slots
from .._linalg import Matrix
from .._messages import warn
from .._slots import Data
from .._slots.modalities import list_modalities

N_PCS = 50


@dataclass(frozen=True)
class Scored:
    """The cells that are scored, as positions in the object, and their rows of everything else."""

    cells: np.ndarray
    embeddings: dict[str, np.ndarray]
    labels: np.ndarray  # codes, -1 where missing
    batches: np.ndarray


def read_scored(
    data: Data, keys: Sequence[str], label_key: str | None, batch_key: str | None, mask_obs: str | np.ndarray | None
) -> Scored:
    """Read the masked cells that every embedding covers."""
    _slots.require_data(data)
    if len(keys) == 0 or not all(isinstance(key, str) for key in keys):
        raise TypeError("Name at least one embedding by its key in `obsm`.")
    mask = _slots.read_mask_obs(data, mask_obs)
    embeddings = {key: _slots.read_embedding(data, key) for key in keys}
    for key, points in embeddings.items():
        lacking = mask & np.isnan(points).all(axis=1)
        if (broken := mask & ~lacking & ~np.isfinite(points).all(axis=1)).any():
            raise ValueError(
                f"The embedding {key!r} has NaN or infinity, first at cell "
                f"{_slots.names_of(data.obs)[broken.argmax()]!r}. Leave those cells out with `mask_obs`."
            )
        if lacking.any():
            warn(f"{key!r} does not cover {lacking.sum():,} cells, so no embedding is scored on them.")
        mask = mask & ~lacking
    if mask.sum() < 3:
        raise ValueError(f"Only {mask.sum()} cells are left to score, and at least 3 are needed. Widen `mask_obs`.")
    labels = batches = np.zeros(data.n_obs, np.int64)
    if label_key is not None:
        labels = _slots.read_response(data, label_key, mask, labels=True).codes
    if batch_key is not None:
        batches = _slots.read_groups(data, batch_key, mask).codes
    return Scored(
        np.flatnonzero(mask), {key: own[mask] for key, own in embeddings.items()}, labels[mask], batches[mask]
    )


def sample(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Keep at most `size` of the rows, in their order."""
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


@dataclass(frozen=True)
class Expression:
    """The unintegrated values. `rows` gives each scored cell's row of `matrix`, or -1 where the cell has none."""

    matrix: Matrix
    rows: np.ndarray


def read_expression(data: Data, cells: np.ndarray, layer: str | None, device: str) -> Expression | None:
    """Read every feature of the RNA modality, or else of the first, log-normalised if it holds counts."""
    sources = list_modalities(data, split=True)
    source = next((source for source in sources if source.kind == "rna"), sources[0])
    if len(source.columns) == 0:
        return None
    assay = _slots.read_assay(data, modality=source.name, layer=layer, mask_var=None, device=device)
    matrix = assay.matrix
    if assay.values == "counts":
        matrix = _linalg.log_normalized(matrix, matrix.profile().row_sums)
    return Expression(matrix, _slots.spread(np.arange(len(assay.cells)), assay.cells, data.n_obs, -1)[cells])


def principal_components(matrix: Matrix, rng: np.random.Generator) -> np.ndarray:
    """Return the scores on the first `N_PCS` components."""
    centred = matrix.standardized(matrix.moments().mean).cached()
    return _linalg.truncated_svd(centred, min(N_PCS, *matrix.shape), rng=rng, tol=0.005).scores.astype(float)
