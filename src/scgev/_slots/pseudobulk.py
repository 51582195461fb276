"""The samples x (group, gene) AnnData."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from anndata import AnnData

from .assays import Assay
from .columns import Data, column_names, frame_column, modalities_of, read_column
from .groups import Groups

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
    are_counts: bool,
) -> AnnData:
    """Assemble samples x groups x features arrays, with the columns of ``obs`` that are constant within a sample."""
    obs, names = _sample_columns(data, samples), [str(level) for level in groups.levels]
    if are_counts:
        obs["total_counts"] = sums.sum(axis=(1, 2), dtype=float)
    return AnnData(
        expression.reshape(len(obs), -1),
        obs=obs,
        var=_feature_table(assays, names, prefix=bool(groups.key)),
        layers={"counts" if are_counts else "sums": sums.reshape(len(obs), -1)},
        obsm={"n_cells": pd.DataFrame(n_cells, index=obs.index, columns=[as_key(name) for name in names])},
        uns={
            "pseudobulk": {
                "group_key": groups.key,
                "pooled_away": np.array([key for key in column_names(data) if key not in obs], object)
                .astype(str)
                .astype(object),
                "modalities": np.array([assay.name for assay in assays], object),
                "layers": np.array([assay.layer or "X" for assay in assays], object),
                "input_values": np.array([assay.values for assay in assays], object),
            }
        },
    )


def as_key(name: str) -> str:
    """Files store a table's columns by name. A name there cannot hold a slash, or be one that the format reserves."""
    key = name.replace("%", "%25").replace("/", "%2F").replace("\\", "%5C")
    is_reserved = key in ("", "_index", "zarr.json") or key.startswith((".", "__"))
    return f"%{ord(key[0]) if key else 0:02X}{key[1:]}" if is_reserved else key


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


def pooling_keys(data: Data) -> list[str] | None:
    """Return the columns by which the rows were pooled, if they were."""
    noted = data.uns.get("pseudobulk")
    return (
        [str(key) for key in np.atleast_1d(noted["sample_key"])]
        if isinstance(noted, Mapping) and "sample_key" in noted
        else None
    )
