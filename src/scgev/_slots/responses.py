"""Reading the column that a fit is to explain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import logger
from .._validate.design import Kind
from .columns import Data, column_names, read_column
from .groups import encode, is_numeric, refuse_identifier
from .roles import role_of
from .times import UnclearOrderError, in_order_of_time

DEFAULT_RESPONSES = (
    *("dpt_pseudotime", "pseudotime", "palantir_pseudotime", "latent_time", "time", "timepoint", "day"),
    *("cell_type", "leiden", "louvain"),
)


@dataclass(frozen=True)
class Response:
    """A response: numbers, or codes into ``levels``; NaN for the cells that are left out of the fit."""

    key: str
    kind: Kind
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


def read_response(
    data: Data, key: str, mask: np.ndarray | None = None, *, labels: bool = False, unlabeled_category: object = None
) -> Response:
    """Read a response for the cells of ``mask``. With ``labels`` it is nominal, whatever its type."""
    column = read_column(data, key)
    if unlabeled_category is not None:
        column = column.mask(column.isin([unlabeled_category]))
    key, role = str(column.name), role_of(str(column.name))
    if is_numeric(column):
        labels |= role in ("type", "cluster") and bool((column.dropna() % 1 == 0).all())
    elif not labels and column.dtype.kind not in "mM":
        column = in_order_of_time(column, mask)
    if column.dtype.kind in "mM" and not labels:
        column = (column - column.min()) / pd.Timedelta(days=1)
    if is_numeric(column) and not labels:
        values = np.where(True if mask is None else mask, column.to_numpy(float, na_value=np.nan), np.nan)
        response, n_distinct = Response(key, "numeric", values, np.empty(0)), pd.Series(values).nunique()
    else:
        groups = encode(column, mask)
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered and not labels
        if not is_ordered:
            refuse_identifier(groups)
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
        except UnclearOrderError:
            if key in DEFAULT_RESPONSES:
                raise
            return None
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
