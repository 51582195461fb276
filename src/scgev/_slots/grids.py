"""Reading a pseudobulk as one matrix for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._linalg import Matrix
from .._messages import warn
from .assays import Assay
from .columns import Data, frame_column, has_column
from .pseudobulk import MIN_CELLS, as_key


@dataclass(frozen=True)
class Grid:
    """Where each column of an assay lies in the groups x genes matrix."""

    groups: np.ndarray
    genes: np.ndarray
    modalities: np.ndarray | None
    rows: np.ndarray
    columns: np.ndarray

    def fold(self, values: np.ndarray) -> np.ndarray:
        """Turn samples x columns into samples x groups x genes. A pair that has no column is zero throughout."""
        if np.array_equal(self.rows * len(self.genes) + self.columns, np.arange(len(self.groups) * len(self.genes))):
            return values.reshape(len(values), len(self.groups), -1)
        matrices = np.zeros((len(values), len(self.groups), len(self.genes)), values.dtype)
        matrices[:, self.rows, self.columns] = values
        return matrices


def check_pseudobulk(data: Data) -> None:
    """Refuse an object that is not laid out as `pp.pseudobulk` returns it."""
    if not isinstance(data, AnnData) or not {"group", "gene"} <= set(data.var.columns):
        raise ValueError(
            "Expected samples x (group, gene), with the columns 'group' and 'gene' in `var`. "
            "Make that from cells with `scgev.pp.pseudobulk`."
        )


def read_grid(assay: Assay) -> Grid:
    """Read the group and the gene of each column."""
    var = assay.source.adata.var
    keys = [key for key in ("group", "gene", "modality") if key in var.columns]
    table = pd.DataFrame({key: frame_column(var, key).astype(str) for key in keys}).iloc[assay.columns]
    rows, groups = pd.factorize(table["group"])
    table["repeat"] = table.groupby(keys).cumcount()
    columns = table.groupby([*keys[1:], "repeat"], sort=False).ngroup().to_numpy()
    genes = table.iloc[np.unique(columns, return_index=True)[1]]
    modalities = genes["modality"].to_numpy(object) if "modality" in keys else None
    return Grid(groups.to_numpy(object), genes["gene"].to_numpy(object), modalities, rows, columns)


def check_response(data: AnnData, keys: Sequence[str]) -> None:
    """Refuse columns that were lost in pooling, and a response, the first of `keys`, that an embedding has seen."""
    noted = data.uns.get("pseudobulk", {})
    for key in keys:
        if key in list(noted.get("pooled_away", ())) and not has_column(data, key):
            kept = [*map(str, np.atleast_1d(noted["sample_key"])), key]
            raise KeyError(
                f"{key!r} differs within samples, so it was pooled away. "
                f"Keep it with `pp.pseudobulk(cells, {kept}, ...)`."
            )
    if keys[0] in list(noted.get("told_by_labels", ())):
        raise ValueError(
            f"The embedding was trained on labels that tell {keys[0]!r}, so no sample could be held out. Fit it again "
            "with plain cell types as `label_key`, or with none."
        )
    if keys[0] in list(noted.get("told_by_batches", ())):
        warn(
            f"The embedding's batches each have one value of {keys[0]!r}, so removing them has also removed what all "
            "cell types share of its effect. Use a `batch_key` that crosses it."
        )


def read_n_cells(data: AnnData, groups: np.ndarray) -> np.ndarray | None:
    """Return the cells in samples x `groups` slots, if ``obsm["n_cells"]`` tells."""
    if "n_cells" not in data.obsm:
        return None
    table, keys = data.obsm["n_cells"], [as_key(group) for group in groups]
    if unknown := [key for key in keys if key not in table.columns]:
        raise ValueError(f"`obsm['n_cells']` has no column for the groups {unknown}. Rename both alike, or rebuild it.")
    return np.column_stack([frame_column(table, key).to_numpy(float) for key in keys])


def read_observed(data: AnnData, groups: np.ndarray) -> np.ndarray:
    """Return which samples x `groups` slots have enough cells. Without ``obsm["n_cells"]`` all have."""
    if (n_cells := read_n_cells(data, groups)) is None:
        return np.ones((data.n_obs, len(groups)), bool)
    return n_cells >= int(data.uns.get("pseudobulk", {}).get("min_cells", MIN_CELLS))


def read_sums(data: AnnData, assay: Assay) -> np.ndarray | None:
    """Return the summed counts behind an assay, unless the user chose another layer."""
    if assay.layer not in (None, "counts") or "counts" not in data.layers:
        return None
    return Matrix(data.layers["counts"], "cpu").dense(assay.columns)
