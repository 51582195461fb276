"""Finding the samples among the columns of ``obs``, by how they are nested and by what they are called."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._validate.design import MIN_GROUP_SIZE, MIN_PAIRS, could_be_given, count_varying
from .columns import Data, column_names, read_column
from .roles import CELL_ROLES, SAMPLE_ROLES, Role, role_of

# With more of the cells in one sample, the fold that holds it out would have little to learn from.
_MAX_SHARE = 0.9
_ROWS_TO_GLANCE_AT = 2000


@dataclass(frozen=True)
class Column:
    """A column's codes 0, 1, ... for the cells of a fit. Cells without a value share one more code."""

    key: str
    codes: np.ndarray
    role: Role

    @property
    def size(self) -> int:
        """The number of groups."""
        return int(self.codes.max()) + 1

    def fixes(self, values: np.ndarray) -> bool:
        """Tell whether the values are constant within each group."""
        return count_varying(values, self.codes) == 0


@dataclass(frozen=True)
class Sampling:
    """The samples, the coarser batches that hold them, and whether the response was given to whole populations."""

    samples: Column | None = None
    batches: Column | None = None
    is_treatment: bool | None = None


def read_grouping(data: Data, key: str, cells: np.ndarray) -> Column:
    """Read one column for the cells."""
    return _coded(data, read_column(data, key).iloc[cells])


def _coded(data: Data, column: pd.Series) -> Column:
    key, codes = str(column.name), pd.factorize(column, use_na_sentinel=False)[0]
    role = role_of(key)
    return Column(key, codes, "cluster" if role not in SAMPLE_ROLES and _is_clustering(data, column) else role)


def _is_clustering(data: Data, column: pd.Series) -> bool:
    """Recognise what scanpy's clusterings leave under any key: their parameters, or "0", "1", ... by falling size."""
    noted = data.uns.get(str(column.name))
    if isinstance(noted, Mapping) and isinstance(noted.get("params"), Mapping) and "resolution" in noted["params"]:
        return True
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    sizes, names = column.value_counts(sort=False), list(column.cat.categories)
    # Samples fall in size by chance once in k! orders, and blocks of equal size have ties.
    return (
        len(names) >= MIN_PAIRS
        and names == list(map(str, range(len(names))))
        and sizes.is_unique
        and sizes.is_monotonic_decreasing
    )


def list_groupings(data: Data, cells: np.ndarray) -> list[Column]:
    """Return the columns that cut the cells into groups."""
    found = []
    for key in column_names(data):
        if not isinstance(key, str) or role_of(key) == "quantity":
            continue
        with suppress(ValueError, TypeError):  # modalities that disagree, or values that cannot be compared
            column = read_column(data, key).iloc[cells]
            if column.iloc[:_ROWS_TO_GLANCE_AT].is_unique and column.dtype.kind == "f":
                continue
            if 1 < (own := _coded(data, column)).size < len(cells):
                found.append(own)
    return found


def find_sampling(columns: list[Column], response: np.ndarray, role: Role, *, pooled_by: list[str] | None) -> Sampling:
    """Choose the samples for a response. With `pooled_by`, each row is already a sample, made by those columns."""
    named = [column for column in columns if column.role in SAMPLE_ROLES]
    unknown = [
        column
        for column in columns
        if column.role == "unknown"
        and (column.key in pooled_by if pooled_by else 2 * column.size <= len(response) and role not in CELL_ROLES)
    ]
    if fixing := [column for column in named if column.fixes(response)] or _nested(unknown, named, response):
        samples = min(fixing, key=lambda column: column.size)
        donors = [own for own in named + unknown if _pairs(own, samples, response)]
        return Sampling(max(donors, key=lambda column: column.size, default=samples), is_treatment=True)

    crossing = [own for own in named if np.bincount(own.codes).max() <= _MAX_SHARE * len(response)]
    if pooled_by:
        donors = [own for own in crossing if own.role != "batch"] + unknown
        return Sampling(max(donors, key=lambda column: column.size, default=None), is_treatment=True)
    is_named_treatment = role in ("treatment", "time")
    crossing = crossing or [
        own
        for own in unknown
        if (own.size >= MIN_PAIRS or is_named_treatment)
        and could_be_given(response, own.codes)
        and (is_named_treatment or len(pd.unique(response)) == 2)
    ]
    if not crossing:
        return Sampling()
    samples = min(crossing, key=lambda own: ((*SAMPLE_ROLES, "unknown").index(own.role), -own.size))
    if role in CELL_ROLES or not could_be_given(response, samples.codes):
        is_treatment: bool | None = False
    else:
        is_treatment = True if is_named_treatment else False if samples.role == "batch" else None
    coarser = [own for own in crossing if own.role == "batch" and own.size < samples.size and samples.fixes(own.codes)]
    batches = min(coarser, key=lambda column: column.size, default=None) if is_treatment is False else None
    return Sampling(samples, batches, is_treatment)


def _nested(unknown: list[Column], named: list[Column], response: np.ndarray) -> list[Column]:
    """Keep the columns that divide the response's classes further, unless their groups gather from many donors."""
    n_values = len(pd.unique(response))
    is_measured = n_values >= MIN_PAIRS and response.dtype.kind == "f"  # each sample may have a value of its own
    donors = [column for column in named if column.role != "batch"]
    return [
        column
        for column in unknown
        if column.size + is_measured > n_values
        and column.fixes(response)
        and all(column.fixes(donor.codes) for donor in donors)
    ]


def _pairs(donors: Column, samples: Column, response: np.ndarray) -> bool:
    """Tell whether `donors` gave several of the samples each, with different responses."""
    if donors.size >= samples.size or donors.fixes(response) or not samples.fixes(donors.codes):
        return False
    n_values = pd.Series(response).groupby(donors.codes).nunique()
    return donors.role == "donor" or (n_values.sum() == samples.size and donors.size >= MIN_PAIRS)


def find_pairing_samples(columns: list[Column]) -> Sampling:
    """Choose the samples where there is no response. A column of unknown use counts if it holds many populations."""
    named = [column for column in columns if column.role in SAMPLE_ROLES]
    unknown = [
        column
        for column in columns
        if column.role == "unknown" and MIN_PAIRS <= column.size <= len(column.codes) / (2 * MIN_GROUP_SIZE)
    ]
    usable = [own for own in named or unknown if np.bincount(own.codes).max() <= _MAX_SHARE * len(own.codes)]
    return Sampling(min(usable, key=lambda own: (own.role != "donor", -own.size), default=None))
