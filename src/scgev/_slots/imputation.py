"""Gathering what `get.imputed` needs from an object and a fit, and laying its result out in blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._embed import JointFit
from .._embed.imputation import MIN_CELLS, Imputer, learn
from .._embed.sample import Sample
from .._linalg import require_memory
from .alignment import pair_up
from .assays import AssayRecord
from .columns import Data, not_found
from .fits import Fit
from .joint import as_view, batch_columns, number_batches, read_model
from .modalities import _KINDS, list_modalities
from .query import QueryAssay, read_query

_VALUES_IN_A_BLOCK = 2**23


@dataclass(frozen=True)
class Request:
    """Some ``features`` of the fit's modality ``number``, as if in ``batch`` (for each column a number, or -1)."""

    number: int
    features: np.ndarray
    batch: np.ndarray


def read_request(fit: Fit, modality: str | None, features: str | Sequence[str] | None, batch: Any) -> Request:
    """Check the names against the fit."""
    records = [fit["assays"][str(number)] for number in range(len(fit["assays"]))]
    names = None if features is None else pd.Index([features] if isinstance(features, str) else features)
    if names is not None and (len(names) == 0 or names.has_duplicates):
        raise ValueError("`features` must name at least one feature, and each once.")
    number = _choose_modality(records, modality, names)
    record, known = records[number], pd.Index(records[number]["var_names"])
    if record["values"]["kind"] != "counts":
        raise ValueError(f"Imputation needs counts, but {record['name']!r} was fitted on other values. Fit on counts.")
    if names is None:
        return Request(number, np.arange(len(known)), _choose_batch(fit, batch))
    if len(lacking := names.difference(known)):
        raise not_found(lacking[0], f"the {record['name']!r} features that the fit used (see its `mask_var`)", known)
    if len(positions := known.get_indexer_for(names)) > len(names):
        raise ValueError("A name in `features` occurs twice in the fit. Call `var_names_make_unique()` and fit again.")
    return Request(number, positions, _choose_batch(fit, batch))


def _choose_modality(records: list[dict[str, Any]], modality: str | None, features: pd.Index | None) -> int:
    names = [record["name"] for record in records]
    if modality in names:
        return names.index(modality)
    found = list(range(len(records)))
    if modality is None and features is not None:
        found = [number for number in found if features.isin(records[number]["var_names"]).all()] or found
    if modality is not None or len(found) > 1:
        kind = "rna" if modality is None else _KINDS.get(str(modality).lower())
        found = [number for number in found if records[number]["kind"] == kind]
    if len(found) == 1:
        return found[0]
    if modality is None:
        raise ValueError(f"The fit has the modalities {names}. Name one as `modality`.")
    raise not_found(modality, "the fit's modalities", names)


def _choose_batch(fit: Fit, batch: Any) -> np.ndarray:
    keys = batch_columns(fit["params"].get("batch_key"))
    chosen = np.full(max(1, len(keys)), -1)
    if batch is None:
        return chosen
    if "batches" not in fit:
        raise ValueError("The fit records no batches. Fit with `batch_key`, or leave `batch` out.")
    levels, columns = fit["batches"]["levels"], fit["batches"]["columns"]
    for key, level in batch.items() if isinstance(batch, Mapping) else [(None, batch)]:
        if key is not None and key not in keys:
            raise not_found(key, "the fit's `batch_key`", keys)
        found = np.flatnonzero((levels == str(level)) & (key is None or columns == keys.index(key)))
        if len(found) == 0:
            raise not_found(level, "the fit's batches", levels)
        if len(found) > 1:
            raise ValueError(f"{level!r} is in several of {keys}. Pass `batch` as a dict by column.")
        chosen[columns[found[0]]] = found[0]
    return chosen


def impute(data: Data, fit: Fit, request: Request, *, is_query: bool) -> AnnData:
    """Learn the decoders and apply them, at once or as a Dask array."""
    record, is_lazy = fit["assays"][str(request.number)], _is_lazy(data)
    if not is_lazy:
        what, size = f"{data.n_obs:,} x {len(request.features):,} imputed values", data.n_obs * len(request.features)
        require_memory(4 * size, what, "Pass fewer `features`, or open the data with `anndata.experimental.read_lazy`.")
    if (key := f"{fit['key']}_edges") not in data.obsm:
        raise KeyError(f"`obsm` has no {key!r}. Map the cells with `tl.project` first, under the fit's own key.")
    points = np.asarray(data.obsm[key], np.float32)
    if points.shape[1] != (model := read_model(fit)).model.widths.sum():
        raise ValueError(f"obsm[{key!r}] is not from this fit. Map the cells with `tl.project` again.")
    batches = np.full((data.n_obs, len(request.batch)), -1) if is_query else number_batches(data, fit)
    parts, depth, others = _read_counts(data, fit, request.number), np.zeros(data.n_obs), _others(model, request.number)
    sample = _choose_sample(data, fit, request.number, [] if is_query else parts, points, batches)
    if not np.isin(request.batch[request.batch >= 0], sample.batches).all():
        raise ValueError(f"No sampled cell of that `batch` has {record['name']!r} counts. Choose another.")
    overall = np.bincount(sample.columns, sample.values, sample.n_features)
    for part in parts:
        depth[part.assay.cells] = part.assay.matrix.profile().row_sums * overall.sum() / overall[part.present].sum()
    is_measured, is_own_batch = depth > 0, bool((request.batch < 0).all())
    if not is_own_batch:
        batches, depth, parts = np.tile(request.batch, (data.n_obs, 1)), 0 * depth, []

    # Cells that lack the modality get a decoder of their own, if paired cells can teach it.
    can_cross = others.any() and sample.is_paired.sum() >= MIN_CELLS
    is_placed, stages, var = np.isfinite(points).all(axis=1), [], {}
    for cells, is_crossed in (
        (is_placed & (is_measured | ~can_cross), False),
        (is_placed & ~is_measured & can_cross, True),
    ):
        if cells.any():
            regressors, imputer = learn(
                sample.of(np.flatnonzero(sample.is_paired)) if is_crossed else sample,
                request.features,
                request.batch,
                others,
                kind=None if is_crossed else record["kind"],
                uses_counts=is_own_batch and not is_crossed,
            )
            own = points[cells][:, others] if is_crossed else points[cells]
            stages.append((np.flatnonzero(cells), regressors(own, batches[cells], depth[cells]), imputer))
            var["gain_unmeasured" if is_crossed else "gain"] = imputer.gain
    if not is_measured.any() or (not can_cross and not is_measured[is_placed].all()):
        var.setdefault("gain_unmeasured", np.full(len(request.features), np.nan, np.float32))
    if not is_measured.any():
        var["gain"] = var["gain_unmeasured"]
    values = _in_blocks(stages, parts, (data.n_obs, len(request.features)), is_lazy)
    obs = data.obs.copy() if isinstance(data.obs, pd.DataFrame) else data.obs.to_memory()
    return AnnData(values, obs.assign(measured=is_measured), pd.DataFrame(var, record["var_names"][request.features]))


def _is_lazy(data: Data) -> bool:
    owners = [source.adata for source in list_modalities(data, split=False)]
    on_disk = any(own.isbacked or any(hasattr(layer, "compute") for layer in own.layers.values()) for own in owners)
    return on_disk and find_spec("dask") is not None


def _read_counts(data: Data, fit: Fit, number: int) -> list[QueryAssay]:
    """Read one modality, if the object has it. The others are not touched."""
    records = [AssayRecord.from_record(fit["assays"][str(own)]) for own in range(len(fit["assays"]))]
    if pair_up(list_modalities(data, split=not records[0].is_whole_object), records)[number] is None:
        return []
    found = read_query(data, [records[number]], device="cpu", prefer_counts=True, min_overlap=0)[0]
    return [] if found is None else found.parts()


def _others(model: JointFit, number: int) -> np.ndarray:
    """Mark the components that owe nothing to this modality."""
    return (model.main.repeat(model.model.widths) != number) & (number in model.main)


def _choose_sample(
    data: Data, fit: Fit, number: int, parts: list[QueryAssay], points: np.ndarray, batches: np.ndarray
) -> Sample:
    """Return the fit's sample, or a larger one of the object's own cells."""
    stored = fit.get("samples", {}).get(str(number))
    sample, n_features = stored and Sample.from_record(stored), len(fit["assays"][str(number)]["var_names"])
    for part in parts:
        cells = part.assay.cells
        if len(part.present) == n_features and (sample is None or len(cells) > len(sample.points)):
            listed = np.bincount(np.concatenate([own.cells for own in list_modalities(data, split=True)]))
            sample = Sample.draw(as_view(part.assay), points[cells], batches[cells], listed[cells] > 1, scale=3)
    if sample is None:
        raise ValueError("This fit is from a version that stored no counts to decode with. Fit the reference again.")
    if len(sample.points) < MIN_CELLS:
        raise ValueError(f"Only {len(sample.points)} cells have this modality, and imputation needs {MIN_CELLS}.")
    return sample


type Stage = tuple[np.ndarray, np.ndarray, Imputer]


def _in_blocks(stages: list[Stage], parts: list[QueryAssay], shape: tuple[int, int], is_lazy: bool) -> Any:
    width = max((len(imputer.columns.features) for *_, imputer in stages), default=1)
    step, tasks = max(1, _VALUES_IN_A_BLOCK // width), []
    for start in range(0, shape[0], step):
        stop = min(start + step, shape[0])
        own = [
            (cells[rows] - start, design[rows], imputer)
            for cells, design, imputer in stages
            for rows in [slice(*np.searchsorted(cells, [start, stop]))]
        ]
        inside = [(part, np.flatnonzero((part.assay.cells >= start) & (part.assay.cells < stop))) for part in parts]
        inside = [(part, rows) for part, rows in inside if len(rows)]
        places = [(part.assay.cells[rows] - start, part.present) for part, rows in inside]
        decode = partial(_decode, (stop - start, shape[1]), own, places)
        tasks.append((start, stop, decode, [part.assay.matrix.select(rows) for part, rows in inside]))
    if is_lazy:
        import dask
        import dask.array

        blocks = [
            dask.array.from_delayed(
                dask.delayed(decode)(*(own.delayed() for own in matrices)), (stop - start, shape[1]), np.float32
            )
            for start, stop, decode, matrices in tasks
        ]
        return dask.array.concatenate(blocks)
    values = np.empty(shape, np.float32)
    for start, stop, decode, matrices in tasks:
        values[start:stop] = decode(*(own.to_array() for own in matrices))
    return values


def _decode(
    shape: tuple[int, int], stages: list[Stage], places: list[tuple[np.ndarray, np.ndarray]], *counts: Any
) -> np.ndarray:
    """Impute one block. A cell that the fit could not place stays NaN."""
    values = np.full(shape, np.nan, np.float32)
    for cells, design, imputer in stages:
        observed = []
        for (rows, present), own in zip(places, counts, strict=True):
            if (is_ours := np.isin(rows, cells)).any():
                observed.append((np.searchsorted(cells, rows[is_ours]), sparse.csr_array(own[is_ours]), present))
        values[cells] = imputer(design, observed)
    return values
