"""Columns of ``obs`` as codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from .columns import Data, read_column


@dataclass(frozen=True)
class Groups:
    """A column as codes into ``levels``, -1 where it is missing or masked. Every level is in use."""

    key: str
    codes: np.ndarray
    levels: np.ndarray


def is_numeric(column: pd.Series) -> bool:
    """Tell numbers from booleans, text and categories."""
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def encode(column: pd.Series, mask: np.ndarray | None) -> Groups:
    """Code the cells of ``mask``, in the order of the categories."""
    categorical = pd.Categorical(column if mask is None else column.astype("category").where(mask))
    categorical = categorical.remove_unused_categories()
    levels = categorical.categories.infer_objects()
    plain = levels.tolist() if pd.api.types.is_numeric_dtype(levels) else np.array(levels.map(str), object)
    return Groups(str(column.name), categorical.codes.astype(np.int64), np.asarray(plain))


def refuse_identifier(groups: Groups) -> None:
    """Refuse a column whose classes have fewer than two cells on average."""
    n_used = int((groups.codes >= 0).sum())
    if len(groups.levels) > max(n_used / 2, 3):
        raise ValueError(
            f"{groups.key!r} has {len(groups.levels):,} distinct values among {n_used:,} cells, so it is an "
            "identifier or a measurement, not a grouping. Pass a column of classes, or store numbers as numbers."
        )


def read_groups(
    data: Data, key: str | Sequence[str], mask: np.ndarray | None = None, *, allow_missing: bool = False
) -> Groups:
    """Read batches, samples or cell types for the cells of ``mask``. Several columns give their combinations."""
    groups = encode(read_column(data, key), mask) if isinstance(key, str) else _combined(data, list(key), mask)
    missing = groups.codes < 0 if mask is None else mask & (groups.codes < 0)
    if len(groups.levels) == 0 or (missing.any() and not allow_missing):
        raise ValueError(f"{key!r} is missing for {missing.sum():,} cells. Fill it in or leave those cells out.")
    return groups


def _combined(data: Data, keys: list[str], mask: np.ndarray | None) -> Groups:
    if not keys:
        raise ValueError("Name at least one column of `obs`.")
    parts = [encode(read_column(data, key), mask) for key in keys]
    table = np.column_stack([part.codes for part in parts])
    known, codes = (table >= 0).all(axis=1), np.full(len(table), -1)
    sizes = [max(len(part.levels), 1) for part in parts]
    present, codes[known] = np.unique(np.ravel_multi_index(tuple(table[known].T), sizes), return_inverse=True)
    names = zip(
        *(part.levels[own] for part, own in zip(parts, np.unravel_index(present, sizes), strict=True)), strict=True
    )
    levels = make_index_unique(pd.Index(["_".join(map(str, own)) for own in names], dtype=object))
    return Groups(" x ".join(part.key for part in parts), codes, levels.to_numpy(object))
