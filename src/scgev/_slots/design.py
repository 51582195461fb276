"""Responses, labels, batches, samples and covariates as arrays over all cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from .._linalg import require_memory
from .._messages import logger
from .assays import Assay
from .columns import Data, column_names, has_column, read_column

DEFAULT_RESPONSES = (
    *("dpt_pseudotime", "pseudotime", "palantir_pseudotime", "latent_time", "time", "timepoint", "day"),
    *("cell_type", "leiden", "louvain"),
)
_SAMPLE_NAMES = [f"{unit}{suffix}" for unit in ("donor", "patient", "sample") for suffix in ("", "_id", "id")]
_DEPTH_NAMES = ("total_counts", "n_counts")


@dataclass(frozen=True)
class Groups:
    """A column as codes into ``levels``, -1 where it is missing or masked. Every level is in use."""

    key: str
    codes: np.ndarray
    levels: np.ndarray


@dataclass(frozen=True)
class Response:
    """A response: numbers, or codes into ``levels``; NaN for the cells that are left out of the fit."""

    key: str
    kind: Literal["numeric", "ordered", "nominal"]
    values: np.ndarray
    levels: np.ndarray

    @property
    def observed(self) -> np.ndarray:
        """Which cells the fit may use."""
        return ~np.isnan(self.values)

    @property
    def codes(self) -> np.ndarray:
        """The codes as integers, with -1 for a cell left out."""
        return np.nan_to_num(self.values, nan=-1).astype(np.int64)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _encode(column: pd.Series, mask: np.ndarray | None) -> Groups:
    categorical = pd.Categorical(column if mask is None else column.astype("category").where(mask))
    categorical = categorical.remove_unused_categories()
    levels = categorical.categories.infer_objects()
    plain = levels.tolist() if pd.api.types.is_numeric_dtype(levels) else np.array(levels.map(str), object)
    return Groups(str(column.name), categorical.codes.astype(np.int64), np.asarray(plain))


def _refuse_identifier(groups: Groups) -> None:
    n_used = int((groups.codes >= 0).sum())
    if len(groups.levels) > max(n_used / 2, 3):
        raise ValueError(
            f"{groups.key!r} has {len(groups.levels):,} distinct values among {n_used:,} cells, so it is an "
            "identifier or a measurement, not a grouping. Pass a column of classes, or store numbers as numbers."
        )


def read_groups(data: Data, key: str, mask: np.ndarray | None = None, *, allow_missing: bool = False) -> Groups:
    """Read batches, samples or cell types for the cells of ``mask``."""
    groups = _encode(read_column(data, key), mask)
    missing = groups.codes < 0 if mask is None else mask & (groups.codes < 0)
    if len(groups.levels) == 0 or (missing.any() and not allow_missing):
        raise ValueError(f"{key!r} is missing for {missing.sum():,} cells. Fill it in or leave those cells out.")
    return groups


def read_response(
    data: Data, key: str, mask: np.ndarray | None = None, *, labels: bool = False, unlabeled_category: object = None
) -> Response:
    """Read a response for the cells of ``mask``. With ``labels`` it is nominal, whatever its type."""
    column = read_column(data, key)
    if unlabeled_category is not None:
        column = column.mask(column.isin([unlabeled_category]))
    if column.dtype.kind in "mM" and not labels:
        column = (column - column.min()) / pd.Timedelta(days=1)
    if _is_numeric(column) and not labels:
        values = np.where(True if mask is None else mask, column.to_numpy(float, na_value=np.nan), np.nan)
        response, n_distinct = Response(key, "numeric", values, np.empty(0)), pd.Series(values).nunique()
    else:
        groups = _encode(column, mask)
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered and not labels
        if not is_ordered:
            _refuse_identifier(groups)
        values, n_distinct = np.where(groups.codes < 0, np.nan, groups.codes), len(groups.levels)
        response = Response(key, "ordered" if is_ordered else "nominal", values, groups.levels)
    if n_distinct < 2:
        state = "is constant (one class or value)" if n_distinct else "is missing"
        raise ValueError(f"{key!r} {state} among the cells used. Pass a column with at least two values.")
    return response


def find_response(data: Data, mask: np.ndarray | None = None) -> Response:
    """Read the first of `DEFAULT_RESPONSES` that is usable and filled for most cells, and say which."""
    n_cells = data.n_obs if mask is None else mask.sum()

    def usable(key: str) -> Response | None:
        try:
            return read_response(data, key, mask)
        except KeyError, TypeError, ValueError:
            return None

    for key in DEFAULT_RESPONSES:
        if (response := usable(key)) and 2 * response.observed.sum() > n_cells:
            logger.info("Using obs[%r] as the response, on %s cells.", key, f"{response.observed.sum():,}")
            return response
    raise ValueError(
        f"No response was given, and none of {list(DEFAULT_RESPONSES)} is present and mostly filled. "
        f"Name one of the usable columns: {[key for key in column_names(data) if usable(key)]}."
    )


def read_samples(data: Data, sample_key: str | Literal[False] | None, response: Response | None) -> Groups | None:
    """Read the independent units, or return None where each cell is one. Cells of no sample count as one more.

    ``sample_key=None`` takes the coarsest usual column within which the response is constant; False takes none.
    """
    if sample_key is False or (sample_key is None and response is None):
        return None
    used = np.ones(data.n_obs, bool) if response is None else response.observed
    if sample_key is None:
        assert response is not None
        usual = [key for key in column_names(data) if str(key).lower() in _SAMPLE_NAMES]
        found = [_encode(read_column(data, key), used) for key in usual]
        found = [groups for groups in found if 1 < len(groups.levels) < used.sum() and _fixes(groups, response)]
        if not found:
            return None
        samples = min(found, key=lambda groups: len(groups.levels))
        logger.info("%r is constant within %r, so evidence is counted in those samples.", response.key, samples.key)
    else:
        samples = read_groups(data, sample_key, used, allow_missing=True)
    if (unassigned := used & (samples.codes < 0)).any():
        codes = np.where(unassigned, len(samples.levels), samples.codes)
        samples = Groups(samples.key, codes, np.append(samples.levels.astype(str).astype(object), "unassigned"))
    if len(samples.levels) < 2:
        raise ValueError(f"{samples.key!r} has one sample, so nothing can be held out. Pass `sample_key=False`.")
    return samples


def _fixes(groups: Groups, response: Response) -> bool:
    known = groups.codes >= 0
    return bool(pd.Series(response.values[known]).groupby(groups.codes[known]).nunique().max() == 1)


def read_covariates(data: Data, keys: str | Sequence[str] | None, mask: np.ndarray) -> np.ndarray | None:
    """Return cells x columns: numbers centred, classes as indicators, and zeros outside ``mask``."""
    columns = []
    for key in [keys] if isinstance(keys, str) else [] if keys is None else keys:
        column, groups = read_column(data, key), read_groups(data, key, mask)
        if _is_numeric(column):
            values = column.to_numpy(float, na_value=np.nan)
            columns.append(np.where(mask, values - values[mask].mean(), 0)[:, None].astype(np.float32))
        else:
            _refuse_identifier(groups)
            require_memory(32 * data.n_obs * len(groups.levels), f"The covariate {key!r}", "Merge its levels.")
            columns.append(groups.codes[:, None] == np.arange(len(groups.levels)))
    return np.hstack(columns, dtype=np.float32) if columns else None


def read_depth(data: Data, assay: Assay) -> np.ndarray:
    """Return the log depth of an assay's cells: from ``obs`` where scanpy noted it, or else from the row sums."""
    depth = assay.matrix.profile().row_sums
    for key in _DEPTH_NAMES:
        key = key if assay.modality is None else f"{assay.modality}:{key}"
        if (
            has_column(data, key)
            and _is_numeric(column := read_column(data, key))
            and column.iloc[assay.cells].notna().all()
        ):
            depth = column.to_numpy(float, na_value=np.nan)[assay.cells]
            break
    return np.log1p(depth) if depth.min() >= 0 else depth
