"""Finding annotations of cells, wherever in the object they are kept."""

import difflib
import re
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._linalg import Matrix

type Data = AnnData | MuData

# What `astype(str)` and text files leave of a missing value. "None" and "NA" can be real labels.
_MISSING_TEXT = ["", "nan", "NaN", "<NA>"]
_R_MISSING_INTEGER = -(2**31)


def require_data(data: object) -> None:
    """Refuse anything but an AnnData or a MuData."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"Expected an AnnData or a MuData, not {type(data).__name__}. For arrays use scgev.estimators.")


def not_found(key: object, where: str, names: Iterable[object]) -> KeyError:
    """Build the error for a missing name, with the nearest names or else the first few."""
    names = {str(name).lower(): str(name) for name in names if name is not None}
    nearest = [names[name] for name in difflib.get_close_matches(str(key).lower(), names)]
    hint = f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else f"It has {list(names.values())[:30]}."
    return KeyError(f"{key!r} is not in {where}. {hint}")


def frame_column(frame: Any, key: str) -> pd.Series:
    """Return a column of ``obs`` or ``var`` in memory, indexed by position."""
    if not isinstance(frame, pd.DataFrame):
        frame = frame[[key]].to_memory()
    return frame[key].reset_index(drop=True)


def names_of(frame: Any) -> pd.Index:
    """Return the names of ``obs`` or ``var``, also where ``read_lazy`` left them on disk."""
    return frame.index if isinstance(frame, pd.DataFrame) else frame.true_index


def within(key: str, slot: str, names: Container[Any]) -> str:
    """Drop the ``"slot."`` of an accessor's spelling, unless it is part of a name."""
    return key if key in names else key.removeprefix(f"{slot}.")


def modalities_of(data: Data) -> dict[str, AnnData]:
    """Return a MuData's modalities; an AnnData has none."""
    return dict(data.mod) if isinstance(data, MuData) else {}


def cell_positions(data: Data, name: str) -> np.ndarray:
    """Return where in ``data.obs`` each cell of a modality stands."""
    own, every = names_of(data.mod[name].obs), names_of(data.obs)
    if own.equals(every):
        return np.arange(len(own))
    if not (own.is_unique and every.is_unique):
        raise ValueError("Modalities are aligned by cell name, but the names repeat. Call `obs_names_make_unique()`.")
    positions = every.get_indexer(own)
    if (positions < 0).any():
        raise ValueError(f"Modality {name!r} has cells that the MuData does not list. Call `mdata.update()` first.")
    return positions


def column_names(data: Data) -> list[str]:
    """List the columns of ``obs`` and of each modality's ``obs``."""
    owners = [data, *modalities_of(data).values()]
    return list(dict.fromkeys(name for owner in owners for name in owner.obs.columns))


def _holders(data: Data, key: str) -> tuple[list[str], str]:
    """Return the modalities to read ``key`` from, none if the object's own ``obs`` has it, and its name there."""
    modalities = modalities_of(data)
    prefix, _, rest = key.partition(":")
    if prefix in modalities and rest in modalities[prefix].obs.columns:
        return [prefix], rest
    if key in data.obs.columns:
        return [], key
    return [name for name, modality in modalities.items() if key in modality.obs.columns], key


def has_column(data: Data, key: str) -> bool:
    """Tell whether ``key`` is a column of the object's ``obs``, or of a modality's."""
    return key in data.obs.columns or bool(_holders(data, key)[0])


def read_column(data: Data, key: str) -> pd.Series:
    """Return a column for every cell, indexed by position, with NaN where it is missing.

    The object's own ``obs`` is never filled in from a modality, so labels hidden there stay hidden.
    """
    if not isinstance(key, str):
        raise TypeError(f"Expected the name of a column in `obs`, not {type(key).__name__}.")
    key = key if has_column(data, key) else key.removeprefix("obs.")
    if not has_column(data, key):
        if (values := _read_vector(data, key)) is not None:
            return _cleaned(values).rename(key)
        raise not_found(key, "`obs`", column_names(data))
    holders, name = _holders(data, key)
    if not holders:
        return _cleaned(frame_column(data.obs, key)).rename(key)
    copies = [_cleaned(frame_column(data.mod[own].obs, name)).set_axis(cell_positions(data, own)) for own in holders]
    merged = copies[0]
    for holder, other in zip(holders[1:], copies[1:], strict=True):
        both = merged.index.intersection(other.index)
        codes = pd.factorize(np.r_[merged.loc[both].to_numpy(object), other.loc[both].to_numpy(object)])[0]
        if n_differing := int((codes[: len(both)] != codes[len(both) :]).sum()):
            raise ValueError(
                f"Modalities {holders[0]!r} and {holder!r} disagree on {key!r} for {n_differing:,} cells. "
                f"Choose one, as in '{holders[0]}:{key}'."
            )
        if len(both) < len(other):
            merged = pd.concat([merged, other.drop(both)])
    return merged.reindex(range(data.n_obs)).rename(key)


def _read_vector(data: Data, key: str) -> pd.Series | None:
    """Read one column of ``obsm``, as "obsm.X_pca.0", or one feature, as "X[:,CD4]" or "layers.counts[:,CD4]"."""
    modality, _, rest = key.partition(":")
    if modality in modalities_of(data):
        own = _read_vector(data.mod[modality], rest)
        return None if own is None else own.set_axis(cell_positions(data, modality)).reindex(range(data.n_obs))
    if found := re.fullmatch(r"obsm\.(.+)\.([^.]+)", key):
        values, cells = _find_aligned(data, "obsm", found[1])
        table = values if isinstance(values, pd.DataFrame) else pd.DataFrame(_dense(values))
        if found[2] not in (names := list(map(str, table.columns))) and not found[2].isdigit():
            raise not_found(found[2], f"`obsm[{found[1]!r}]`", names)
        column = table.iloc[:, names.index(found[2]) if found[2] in names else int(found[2])]
        return column.set_axis(cells).reindex(range(data.n_obs))
    if (found := re.fullmatch(r"(?:X|layers\.(.+))\[:, ?(.+)\]", key)) and isinstance(data, AnnData):
        if found[2] not in (names := names_of(data.var)):
            raise not_found(found[2], "`var_names`", names)
        matrix = Matrix(data.X if found[1] is None else data.layers[found[1]], "cpu")
        return pd.Series(matrix.dense(names.get_indexer_for([found[2]])[:1])[:, 0])
    return None


def _dense(values: Any) -> np.ndarray:
    values = values.compute() if hasattr(values, "__dask_graph__") else values
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def _cleaned(column: pd.Series) -> pd.Series:
    if pd.api.types.is_float_dtype(column):
        # scanpy gives unreachable cells an infinite pseudotime.
        return column.mask(column.isin([np.inf, -np.inf, _R_MISSING_INTEGER]))
    if pd.api.types.is_numeric_dtype(column):
        missing = column.to_numpy(float, na_value=np.nan) == _R_MISSING_INTEGER
        return column.astype("Int64").mask(missing) if missing.any() else column
    column = column.mask(column.isin([*_MISSING_TEXT, _R_MISSING_INTEGER, str(_R_MISSING_INTEGER)]))
    if column.dtype == object and pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
        return pd.to_numeric(column)
    return column


def as_mask(values: Any, size: int, name: str) -> np.ndarray:
    """Check a boolean mask, in which a missing value counts as False."""
    if np.shape(values) != (size,):
        raise ValueError(f"`{name}` must be a column's name or {size:,} booleans, not of shape {np.shape(values)}.")
    values = pd.Series(np.asarray(values))
    if values.dtype != bool and pd.api.types.infer_dtype(values.dropna()) not in ("boolean", "empty"):
        raise TypeError(f"`{name}` must be boolean, not {values.dtype}.")
    return values.astype("boolean").to_numpy(bool, na_value=False, copy=True)


def read_mask_obs(data: Data, mask_obs: str | np.ndarray | None) -> np.ndarray:
    """Return which cells to use."""
    if mask_obs is None:
        return np.ones(data.n_obs, bool)
    mask = as_mask(read_column(data, mask_obs) if isinstance(mask_obs, str) else mask_obs, data.n_obs, "mask_obs")
    if not mask.any():
        raise ValueError("`mask_obs` selects no cell.")
    return mask


def _find_aligned(data: Data, slot: str, key: str) -> tuple[Any, np.ndarray]:
    """Find ``key`` or ``"modality:key"`` in ``obsm`` or ``obsp``, and the cells that it covers."""
    key = within(key, slot, getattr(data, slot))
    if key in getattr(data, slot):
        return _loaded(getattr(data, slot)[key]), np.arange(data.n_obs)
    places = {f"{name}:{own}": (name, own) for name, mod in modalities_of(data).items() for own in getattr(mod, slot)}
    matches = [full for full, (_, own) in places.items() if key in (full, own)]
    if not matches:
        raise not_found(key, f"`{slot}`", [*getattr(data, slot), *places])
    if len(matches) > 1:
        raise ValueError(f"Several modalities have {key!r} in `{slot}`. Choose one of {matches}.")
    name, own = places[matches[0]]
    return _loaded(getattr(data.mod[name], slot)[own]), cell_positions(data, name)


def _loaded(values: Any) -> Any:
    return values.to_memory() if hasattr(values, "to_memory") else values


def read_embedding(data: Data, key: str) -> np.ndarray:
    """Return an entry of ``obsm`` for every cell, with NaN for cells that its modality lacks."""
    values, cells = _find_aligned(data, "obsm", key)
    values = _dense(np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values)
    embedding = np.full((data.n_obs, values[:1].size), np.nan, np.float32)
    embedding[cells] = values.reshape(len(cells), -1)
    return embedding


def read_graph(data: Data, key: str) -> sparse.csr_array:
    """Return an entry of ``obsp`` over every cell."""
    values, cells = _find_aligned(data, "obsp", key)
    edges = sparse.coo_array(values.compute() if hasattr(values, "compute") else values)
    if not (np.isfinite(edges.data) & (edges.data >= 0)).all():
        raise ValueError(f"The graph {key!r} has negative or non-finite weights. Pass connectivities.")
    return sparse.csr_array((edges.data.astype(np.float32), (cells[edges.row], cells[edges.col])), (data.n_obs,) * 2)
