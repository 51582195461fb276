"""The samples x (group, gene) AnnData: building it from cells, and reading it as one matrix for each sample."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .assays import Assay
from .columns import Data, column_names, frame_column, modalities_of, read_column
from .design import Groups

MIN_CELLS = 10


def build_pseudobulk(
    data: Data,
    assays: Sequence[Assay],
    samples: Groups,
    groups: Groups,
    *,
    expression: np.ndarray,
    sums: np.ndarray,
    n_cells: np.ndarray,
    min_cells: int,
) -> AnnData:
    """Assemble samples x groups x features arrays, with the columns of ``obs`` that are constant within a sample."""
    obs, names = _sample_columns(data, samples), [str(level) for level in groups.levels]
    are_counts = all(assay.values == "counts" for assay in assays)
    if are_counts:
        obs["total_counts"] = sums.sum(axis=(1, 2), dtype=float)
    return AnnData(
        expression.reshape(len(obs), -1),
        obs=obs,
        var=_feature_table(assays, names, prefix=bool(groups.key)),
        layers={"counts" if are_counts else "sums": sums.reshape(len(obs), -1)},
        obsm={"n_cells": pd.DataFrame(n_cells, index=obs.index, columns=[_as_key(name) for name in names])},
        uns={
            "pseudobulk": {
                "sample_key": samples.key,
                "group_key": groups.key,
                "min_cells": min_cells,
                "modalities": np.array([assay.name for assay in assays], object),
                "layers": np.array([assay.layer or "X" for assay in assays], object),
                "input_values": np.array([assay.values for assay in assays], object),
            }
        },
    )


def _as_key(name: str) -> str:
    """Files store a table's columns by name, and a name there cannot hold a slash."""
    return name.replace("%", "%25").replace("/", "%2F").replace("\\", "%5C")


def _sample_columns(data: Data, samples: Groups) -> pd.DataFrame:
    columns = {}
    for key in column_names(data):
        if not isinstance(key, str) or key.partition(":")[0] in modalities_of(data):
            continue
        with suppress(ValueError):  # modalities that disagree on a column leave it without one value
            column = read_column(data, key)
            codes = pd.factorize(column)[0]
            cells = np.flatnonzero((samples.codes >= 0) & (codes >= 0))
            witness = np.full(len(samples.levels), -1)
            witness[samples.codes[cells]] = cells
            if len(cells) and (codes[cells] == codes[witness[samples.codes[cells]]]).all():
                columns[key] = column.reindex(witness).array
    return pd.DataFrame(columns, index=[str(level) for level in samples.levels])


def _feature_table(assays: Sequence[Assay], groups: list[str], *, prefix: bool) -> pd.DataFrame:
    tables = []
    for assay in assays:
        var = assay.source.adata.var
        table = pd.DataFrame({"gene": assay.var_names}, index=pd.Index(assay.var_names).astype(str))
        if len(assays) > 1:
            table = table.assign(modality=assay.name).add_prefix(f"{assay.name}:", axis=0)
        if "highly_variable" in var.columns:
            marked = frame_column(var, "highly_variable").isin([True]).to_numpy()[assay.columns]
            table["highly_variable"] = marked | ~marked.any()
        tables.append(table)
    features = pd.concat(tables)
    if "highly_variable" in features:
        features["highly_variable"] = ~features["highly_variable"].isin([False])
    var = pd.concat([features.add_prefix(f"{group}:" if prefix else "", axis=0) for group in groups])
    var.insert(0, "group", pd.Categorical.from_codes(np.repeat(np.arange(len(groups)), len(features)), groups))
    return var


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


def read_observed(data: AnnData, groups: np.ndarray) -> np.ndarray:
    """Return which samples x `groups` slots have enough cells. Without ``obsm["n_cells"]`` all have."""
    if "n_cells" not in data.obsm:
        return np.ones((data.n_obs, len(groups)), bool)
    table, keys = data.obsm["n_cells"], [_as_key(group) for group in groups]
    if unknown := [key for key in keys if key not in table.columns]:
        raise ValueError(f"`obsm['n_cells']` has no column for the groups {unknown}. Rename both alike, or rebuild it.")
    n_cells = np.column_stack([frame_column(table, key).to_numpy(float) for key in keys])
    return n_cells >= int(data.uns.get("pseudobulk", {}).get("min_cells", MIN_CELLS))
