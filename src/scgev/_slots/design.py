"""Building the one `Design` of a fit from ``obs``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from .._keywords import check_choice
from .._linalg import require_memory
from .._messages import logger
from .._validate.design import Design, are_codes, could_be_given
from .assays import Assay
from .columns import Data, names_of, read_column
from .depth import read_depth
from .groups import is_numeric, read_groups, refuse_identifier
from .pseudobulk import pooling_keys
from .responses import Response
from .roles import CELL_ROLES, SAMPLE_ROLES, role_of
from .samples import Column, Sampling, find_pairing_samples, find_sampling, list_groupings, read_grouping

type VariesBy = Literal["sample", "cell"] | None


@dataclass(frozen=True)
class Study:
    """The `cells` of a fit, as positions in the object, their design, and the names of the response's codes."""

    cells: np.ndarray
    design: Design
    levels: np.ndarray

    @property
    def sample_key(self) -> str | None:
        """The column that names the samples."""
        return None if self.design.samples is None else self.design.sample_name


def read_study(
    data: Data,
    cells: np.ndarray,
    response: Response | None,
    rng: np.random.Generator,
    *,
    covariates: str | Sequence[str] | None = None,
    sample_key: str | Literal[False] | None = None,
    varies_by: VariesBy = None,
    reference: int | None = None,
) -> Study:
    """Read the design of those `cells` that have the response. ``sample_key=None`` looks for the samples."""
    check_choice("varies_by", varies_by, (None, "sample", "cell"))
    values, levels = np.zeros(len(cells)), np.empty(0)
    if response is not None:
        cells = cells[response.observed[cells]]
        values, levels, reference = _observed(response, cells, reference)
    pooled_by = pooling_keys(data)
    columns = list_groupings(data, cells)
    own = next((column for column in columns if response and column.key == response.key), None)
    columns = [column for column in columns if column is not own]
    role = own.role if own else role_of(response.key if response else "")
    if sample_key is False:
        sampling = Sampling()
    elif sample_key is not None:
        sampling = _named_sampling(read_grouping(data, sample_key, cells), columns, values, role, pooled_by)
    else:
        sampling = (
            find_sampling(columns, values, role, pooled_by=pooled_by) if response else find_pairing_samples(columns)
        )
        if sampling.samples is not None:
            logger.info("Taking %r as the samples. `sample_key` overrides that.", sampling.samples.key)
    samples, batches = sampling.samples, sampling.batches
    clusters = [column for column in columns if column.role == "cluster"]
    design = Design(
        shuffled(names_of(data.obs)[cells], rng),
        values,
        response.kind if response else None,
        None if samples is None else samples.codes,
        _read_covariates(data, covariates, cells),
        batches=None if batches is None else batches.codes,
        is_treatment=sampling.is_treatment if varies_by is None else varies_by == "sample",
        is_derived=response is not None
        and (role in ("cluster", "computed") or any(own.fixes(values) for own in clusters)),
        reference=reference,
        row_name=" x ".join(pooled_by) if pooled_by else "cell",
        sample_name=samples.key if samples else "",
        batch_name=batches.key if batches else "",
    )
    return Study(cells, design, levels)


def with_depth(study: Study, data: Data, assay: Assay) -> Study:
    """Add the log depth of the study's cells in one assay."""
    depth = np.zeros(data.n_obs)
    depth[assay.cells] = read_depth(data, assay)
    return replace(study, design=replace(study.design, depth=depth[study.cells]))


def _named_sampling(
    samples: Column, columns: list[Column], values: np.ndarray, role: str, pooled_by: list[str] | None
) -> Sampling:
    """Take the user's samples, and tell whether the response was given to parts of them."""
    if samples.size < 2:
        raise ValueError(f"{samples.key!r} has one sample, so nothing can be held out. Pass `sample_key=False`.")
    if pooled_by or any(own.role in SAMPLE_ROLES and own.fixes(values) for own in columns):
        return Sampling(samples, is_treatment=True)
    if role in ("treatment", "time") and could_be_given(values, samples.codes):
        return Sampling(samples, is_treatment=True)
    return Sampling(samples, is_treatment=False if role in CELL_ROLES else None)


def _observed(
    response: Response, cells: np.ndarray, reference: int | None
) -> tuple[np.ndarray, np.ndarray, int | None]:
    """Return the response of these cells, coded without the levels that they lack."""
    present, codes = np.unique(response.values[cells], return_inverse=True)
    if len(present) < 2 or (reference is not None and reference not in present):
        raise ValueError(
            f"The {len(cells):,} cells that have every modality lack the values of {response.key!r} that are to be "
            "compared. Choose fewer `modalities`."
        )
    if response.kind == "numeric":
        return response.values[cells], response.levels, None
    return (
        codes,
        response.levels[present.astype(int)],
        None if reference is None else int(present.searchsorted(reference)),
    )


def shuffled(names: pd.Index, rng: np.random.Generator) -> np.ndarray:
    """Order the cells by a seeded hash of their names, so that the order in the object does not matter."""
    hashes = pd.util.hash_array(names.to_numpy(object), hash_key=rng.bytes(8).hex(), categorize=False)
    return np.argsort(hashes, kind="stable")


def _read_covariates(data: Data, keys: str | Sequence[str] | None, cells: np.ndarray) -> np.ndarray | None:
    """Return cells x columns: numbers centred, and classes, also those coded by integers, as indicators."""
    columns, mask = [], np.bincount(cells, minlength=data.n_obs) > 0
    for key in [keys] if isinstance(keys, str) else [] if keys is None else keys:
        column, groups, role = read_column(data, key), read_groups(data, key, mask), role_of(key)
        if is_numeric(column):
            values = column.to_numpy(float, na_value=np.nan)[cells]
            is_named = role in (*SAMPLE_ROLES, "type", "cluster") and 2 * len(groups.levels) <= len(cells)
            if not is_named and (role in ("time", "quantity") or not are_codes(values)):
                columns.append((values - values.mean())[:, None].astype(np.float32))
                continue
        refuse_identifier(groups)
        require_memory(32 * len(cells) * len(groups.levels), f"The covariate {key!r}", "Merge its levels.")
        columns.append(groups.codes[cells, None] == np.arange(len(groups.levels)))
    return np.hstack(columns, dtype=np.float32) if columns else None
