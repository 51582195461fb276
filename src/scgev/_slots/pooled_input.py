"""What `pp.pseudobulk` can pool besides cells' features: rows that are pooled already, and embeddings."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from anndata import AnnData

from .._linalg import Matrix
from .._validate.design import MIN_GROUP_SIZE, count_varying
from .assays import Assay
from .columns import Data, has_column, read_column, read_embedding
from .fits import read_fit
from .groups import is_numeric, read_groups
from .modalities import Modality

# As decoupler 2 and 1, scanpy and muscat name it.
_CELL_COUNTS = ("psbulk_cells", "psbulk_n_cells", "n_obs_aggregated", "n_cells", "ncells")


def read_pooled_cells(data: Data, slots: np.ndarray) -> np.ndarray | None:
    """Return the cells behind each row, or None where the rows are cells."""
    rows_per_slot = np.median(np.unique(slots[slots >= 0], return_counts=True)[1])
    for key in _CELL_COUNTS:
        # Single cells may carry a column `n_cells` too, with the size of their sample.
        if has_column(data, key) and (key not in ("n_cells", "ncells") or _are_not_cells(data, key, rows_per_slot)):
            return read_column(data, key).to_numpy(float, na_value=0)
    return None


def _are_not_cells(data: Data, key: str, rows_per_slot: float) -> bool:
    column = read_column(data, key)
    return is_numeric(column) and (rows_per_slot < MIN_GROUP_SIZE or column.nunique() > len(column) / MIN_GROUP_SIZE)


def layer_of_sums(data: Data) -> str | None:
    """Return the layer in which ``scanpy.get.aggregate`` left its result."""
    if not isinstance(data, AnnData) or data.X is not None:
        return None
    return next((name for name in ("sum", "mean") if name in data.layers), None)


def embedding_assay(data: Data, key: str, device: str) -> Assay:
    """Read an embedding as features named by their number. Cells that lack it are left out."""
    values = read_embedding(data, key)
    cells = np.flatnonzero(np.isfinite(values).all(axis=1))
    if len(cells) == 0:
        raise ValueError(f"`obsm[{key!r}]` has no cell with finite values.")
    holder = AnnData(shape=(0, values.shape[1]))
    holder.var_names = [f"dimension{number}" for number in range(1, values.shape[1] + 1)]
    source = Modality(key, "other", holder, None, cells, np.arange(values.shape[1]))
    matrix = Matrix(values[cells], device)
    return Assay(source, matrix, cells, source.columns, None, matrix)


def told_to_embedding(data: Data, key: str, columns: Iterable[str]) -> dict[str, str | np.ndarray]:
    """Note which of the samples' `columns` follow from the labels, or the batches, that a scJEGNN fit was given."""
    notes: dict[str, str | np.ndarray] = {"obsm": key}
    with suppress(KeyError):  # an embedding from elsewhere
        params = read_fit(data, key.rpartition(":")[2].removeprefix("obsm."))["params"]
        for name, given in {
            "labels": params.get("label_key", params.get("response")),
            "batches": params.get("batch_key"),
        }.items():
            keys = [] if given is None else [str(own) for own in np.atleast_1d(given)]
            told = [column for column in columns if any(_tells(data, own, column) for own in keys)]
            notes[f"told_by_{name}"] = np.array(told, object)
    return notes


def _tells(data: Data, given: str, column: str) -> bool:
    if not (has_column(data, given) and has_column(data, column)):
        return False
    first, second = (read_groups(data, key, allow_missing=True).codes for key in (given, column))
    known = (first >= 0) & (second >= 0)
    # One label may stand for "unknown", and so span every value.
    return bool(known.any() and count_varying(second[known], first[known]) <= (len(np.unique(first[known])) > 2))
