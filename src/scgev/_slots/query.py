"""Reading a query as a fit needs it: the same features, prepared in the same way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._linalg import Block, Matrix
from .._messages import logger, warn
from .alignment import Match, align, pair_up
from .assays import Assay, AssayRecord, PerModality, for_each, load_assay
from .columns import Data, frame_column, names_of
from .depth import noted_depth
from .intervals import are_exclusive
from .layers import RAW, choose_layer, counts_layers, has_matrix, layer_label, layer_names, raw_modality
from .modalities import Modality, list_modalities
from .padding import find_padding
from .preparation import OtherPreparationError, Preparation, converted, needs_scaling, scaled, unscaled

MIN_OVERLAP = 0.5
_MAX_BATCHES = 200
_MIN_CELLS_OF_A_BATCH = 10


@dataclass(frozen=True)
class QueryAssay:
    """A query's matrix, whose columns are the features ``present`` among the record's ``var_names``.

    Where the cells differ in their features, these are the ones that all have, and `parts` gives the rest.
    """

    assay: Assay
    present: np.ndarray
    #: Whether some features are absent although the query lists them.
    is_padded: bool = False
    pieces: tuple[QueryAssay, ...] = ()

    def parts(self) -> list[QueryAssay]:
        """Group the cells by the features that they really have."""
        return list(self.pieces) or [self]


def read_query(
    query: Data,
    records: Sequence[Mapping[str, Any] | AssayRecord],
    *,
    importance: Sequence[np.ndarray] | None = None,
    layer: PerModality[str | None] = None,
    device: str | torch.device = "auto",
    prefer_counts: bool = False,
    optional: bool = False,
    min_overlap: float = MIN_OVERLAP,
    require_enough: Callable[[int, np.ndarray], None] | None = None,
) -> list[QueryAssay | None]:
    """Find and align the query's matrix for each `Assay.record`, and prepare it as the reference's was.

    ``importance`` weighs each recorded feature; one of weight 0 is not needed. Cells with less than ``min_overlap`` of
    that weight are an error, unless ``require_enough(record's number, features absent)`` decides that. With
    ``optional``, a modality that the query lacks gives None. ``prefer_counts``
    looks in ``layers["counts"]`` first where the fit was made on counts.
    """
    stored = [own if isinstance(own, AssayRecord) else AssayRecord.from_record(own) for own in records]
    available = list_modalities(query, split=not stored[0].is_whole_object)
    sources = pair_up(list(filter(has_matrix, available)) or available, stored)
    layers, empty = for_each(available, layer, None), []
    found: list[list[QueryAssay]] = []
    weights = [np.ones(len(record.var_names)) for record in stored] if importance is None else importance
    for record, source, weight in zip(stored, sources, weights, strict=True):
        places = [] if source is None else _places(source, record, layers[source.name], prefer_counts)
        if not (places := [place for place in places if len(place[2].used.columns) or len(place[2].ambiguous)]):
            if not optional or sum(own is not None for own in sources) <= (source is not None):
                raise ValueError(
                    f"The query has none of the fit's {record.name!r} features, such as "
                    f"{list(record.var_names[:3])}; its own begin {list(names_of(query.var)[:3])}."
                )
            found.append([])
            empty.append(np.empty(0, int))
            continue
        assert source is not None
        parts, blank = _read_first(query, places, record, weight, device, is_named=layers[source.name] is not None)
        found.append(parts)
        empty.append(blank)
    if len(stored) > 1:
        found = _without_blank_batches(found, empty, optional)
    for number, (parts, record, weight) in enumerate(zip(found, stored, weights, strict=True)):
        if require_enough:
            for part in parts:
                require_enough(number, np.setdiff1d(np.arange(len(weight)), part.present))
        if parts:
            _report_missing(parts, record, weight, 0 if require_enough else min_overlap)
    return [_joined(parts) if parts else None for parts in found]


type Place = tuple[Modality, str | None, Match]


def _places(source: Modality, record: AssayRecord, layer: str | None, prefer_counts: bool) -> list[Place]:
    """List the matrices that may serve, the likeliest first."""
    layers: list[str | None]
    if layer is not None:
        layers = [choose_layer(source, layer, None)]
    else:
        counts, values = counts_layers(source), record.values
        # TF-IDF values of the query's own have other weights than the reference's.
        is_first = (prefer_counts and values.kind == "counts") or values.form.name == "tfidf"
        layers = [
            *(own for own in layer_names(source) if own == record.layer and values.form.name != "tfidf"),
            *(counts if is_first else []),
            *[None] * (source.adata.X is not None),
            *counts,
            *[RAW] * (getattr(source.adata, "raw", None) is not None),
            # Layers of other names may hold anything, such as unspliced counts.
            *(own for own in layer_names(source) if own == record.layer or "log" in own or "norm" in own),
        ] or [choose_layer(source, None, None)]
    match = align(source, record)
    places = [(source, own, match) for own in dict.fromkeys(layers)]
    if RAW in layers:
        raw = raw_modality(source)
        places[list(dict.fromkeys(layers)).index(RAW)] = (raw, None, align(raw, record))
    return places


def _read_first(
    query: Data,
    places: list[Place],
    record: AssayRecord,
    importance: np.ndarray,
    device: str | torch.device,
    is_named: bool,
) -> tuple[list[QueryAssay], np.ndarray]:
    """Read the first matrix that can be brought to the reference's values. Also return its cells without values."""
    refusals = []
    # `.raw` often keeps the features that `X` has lost.
    places = sorted(places, key=lambda place: -round(importance[np.unique(place[2].used.features)].sum(), 9))
    for source, layer, match in places:
        if len(names := match.ambiguous.intersection(record.var_names[importance > 0])) or not len(match.used.columns):
            raise ValueError(
                f"The feature names {list((names if len(names) else match.ambiguous)[:5])} occur twice in the query or "
                "the reference, so the match is ambiguous. Call `var_names_make_unique()` on both before fitting."
            )
        assay = load_assay(source, layer, match.used.columns, device)
        label = layer_label(RAW if source.raw_of else layer)
        try:
            parts = _prepared_parts(query, assay, match, record, is_named)
        except OtherPreparationError as error:
            refusals.append(f"{label} holds {error}")
            continue
        if refusals:
            logger.info("%s of the query is read, since %s.", label, refusals[0])
        return [replace(part, assay=_in_own_var(part.assay)) for part in parts], _blank_batch(assay)
    where = "the query" if source.is_whole_object else f"the query's {source.label}"
    raise ValueError(
        f"The fit was made on {record.values.wording}, but in {where} {'; '.join(refusals)}. "
        + (
            "Pass its raw counts or its unscaled values, in `X`, `layers['counts']` or `.raw`, or name their `layer`."
            if record.values.is_repeatable
            else "How the reference was prepared cannot be repeated. Process the query as the reference was, scaling "
            "them together, or fit on log-normalised values."
        )
    )


def _in_own_var(assay: Assay) -> Assay:
    """Count the columns that were read from ``.raw`` in ``var``; -1 is one that only ``.raw`` has."""
    if (source := assay.source.raw_of) is None:
        return assay
    names = names_of(source.adata.var)
    is_first = ~names.duplicated()
    columns = np.append(np.flatnonzero(is_first), -1)[names[is_first].get_indexer(assay.var_names)]
    return replace(assay, source=source, layer=RAW, columns=columns)


def _prepared_parts(query: Data, assay: Assay, match: Match, record: AssayRecord, is_named: bool) -> list[QueryAssay]:
    """Split the cells by their padding, and bring each part to the reference's values."""
    match = _mergeable(assay, match)
    if len(match.used.columns) < len(assay.columns):
        assay = load_assay(assay.source, assay.layer, match.used.columns, assay.matrix.device)
    reference, own = record.values, assay.preparation
    _check_one_scale(assay, reference)
    is_ready = not needs_scaling(reference, assay.preparation, assay.matrix, match.used.features)
    matrix = assay.matrix if len(match.columns) == len(assay.columns) else assay.select(match.columns)
    if own.scaling is not None and not is_ready and (statistics := assay.statistics(match.columns)) is not None:
        matrix = unscaled(matrix, *statistics)
    features, first, merged = np.unique(match.features, return_index=True, return_inverse=True)
    if len(features) < len(merged):
        sums = sparse.csr_array((np.ones(len(merged), np.float32), (np.arange(len(merged)), merged)))
        matrix = matrix.transformed(partial(_product, sums), width=len(features))
    n_used = np.count_nonzero(features < match.n_used)
    splits = [(np.arange(len(assay.cells)), np.zeros(n_used, bool))]
    if record.detection is not None:
        # No scaled value is exactly zero.
        rates = np.full((1, n_used), 255) if is_ready else record.detection[:, features[:n_used]]
        splits = find_padding(matrix.select(columns=np.arange(n_used)), rates, _groupings(query, assay))
    parts = []
    for rows, padded in splits:
        part, values = assay if len(splits) == 1 else assay.on(assay.cells[rows]), matrix.select(rows)
        kept, n_kept = np.r_[~padded, np.ones(len(features) - n_used, bool)], int((~padded).sum())
        if padded.any() and len(features) > n_used:
            kept[n_used:] = values.moments().variance[n_used:] > 0
        values, present = values.select(columns=kept), features[kept][:n_kept]
        out = values.select(columns=np.arange(n_kept))
        if not is_ready:
            told = own if own.scaling else part.preparation
            told = replace(told, form=told.form.of_features(~padded))
            depths = partial(_depths, query, part)
            out = converted(values, features[kept], n_kept, told, reference, depths, is_named) or out
            out = out if reference.scaling is None else scaled(out, reference.scaling, present)
        columns = match.columns[first][kept][:n_kept]
        parts.append(
            QueryAssay(replace(part, matrix=out, columns=columns, brought_to=reference), present, bool(padded.any()))
        )
    return parts


def _mergeable(assay: Assay, match: Match) -> Match:
    """Of several peaks that overlap one of the reference's, keep those whose values add up."""
    is_first = np.diff(match.features, prepend=-1) > 0
    if is_first.all():
        return match
    later = np.flatnonzero(~is_first[: len(assay.columns)])
    if assay.preparation.min >= 0 and are_exclusive(assay.sample, np.c_[later - 1, later]):
        return match
    # Pieces of a peak add up as counts. A peak that has the reference's own ends needs no other.
    are_pieces = match.by_overlap[is_first][np.cumsum(is_first) - 1] & (assay.preparation.form.name == "counts")
    return match.where(is_first | are_pieces)


def _product(right: sparse.csr_array, values: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
    return values @ right


def _check_one_scale(assay: Assay, reference: Preparation) -> None:
    if assay.preparation.whole or assay.preparation.min < 0 or reference.form.name in ("", "counts"):
        return
    sample = assay.sample[np.diff(assay.sample.indptr) > 10]
    n_whole = np.count_nonzero((sample != sample.rint()).sum(axis=1) == 0)
    # A cell whose depth is the total of a linear normalisation stays whole.
    if 0.02 * sample.shape[0] + 1 < n_whole < sample.shape[0]:
        raise OtherPreparationError("raw counts for some cells and other values for the rest")


def _depths(query: Data, assay: Assay) -> Iterator[np.ndarray]:
    if (noted := noted_depth(query, assay)) is not None:
        yield noted
    form = assay.preparation.form
    if form.name in ("counts", "binary", "logged") and assay.preparation.scaling is None:
        yield assay.select(assay.source.columns).apply(form.linear).map_rows(Block.row_sums) / form.factor


def _groupings(query: Data, assay: Assay) -> Iterator[np.ndarray]:
    """Yield the codes of each column of ``obs`` that might name the cells' batches."""
    frames = [(query.obs, assay.cells), *[(assay.source.adata.obs, slice(None))] * (assay.modality is not None)]
    for frame, rows in frames:
        for key in frame.columns:
            if not pd.api.types.is_float_dtype(frame[key].dtype):
                column = frame_column(frame, key).iloc[rows]
                column = column.astype(str) if column.dtype == object else column
                if column.iloc[: 10 * _MAX_BATCHES].nunique() <= _MAX_BATCHES:
                    codes = pd.factorize(column, use_na_sentinel=False)[0]
                    yield from [codes] * bool(0 < codes.max() < _MAX_BATCHES)


def _blank_batch(assay: Assay) -> np.ndarray:
    """Return the cells without values, if they are many and no other cell comes near to that."""
    n_values = assay.matrix.profile().row_nonzeros
    is_blank = n_values == 0
    stands_apart = is_blank.sum() >= _MIN_CELLS_OF_A_BATCH and is_blank.sum() > 10 * np.isin(n_values, (1, 2, 3)).sum()
    return assay.cells[is_blank & stands_apart]


def _without_blank_batches(
    found: list[list[QueryAssay]], blanks: list[np.ndarray], optional: bool
) -> list[list[QueryAssay]]:
    """Take a modality away from the cells that were padded with all of it and that have another."""
    pairs = list(zip(found, blanks, strict=True))
    measured = np.concatenate([np.setdiff1d(part.assay.cells, blank) for parts, blank in pairs for part in parts])
    kept = []
    for parts, blank in pairs:
        lacking = np.intersect1d(blank, measured)
        cells = [part.assay.cells[~np.isin(part.assay.cells, lacking)] for part in parts]
        left = [replace(part, assay=part.assay.on(own)) for part, own in zip(parts, cells, strict=True) if len(own)]
        if parts and not left and not optional:
            raise ValueError(f"The query's {parts[0].assay.source.label} is all zeros, but the fit needs it.")
        kept.append(left if len(lacking) else parts)
    return kept


def _report_missing(parts: list[QueryAssay], record: AssayRecord, importance: np.ndarray, min_overlap: float) -> None:
    worst = min(parts, key=lambda part: importance[part.present].sum())
    lacking = importance > 0
    lacking[worst.present] = False
    if not lacking.any():
        return
    share = importance[lacking].sum() / importance.sum()
    subject = "The query" if len(parts) == 1 else f"A batch of {len(worst.assay.cells):,} cells of the query"
    report = (
        f"{subject} lacks {lacking.sum():,} of the {np.count_nonzero(importance):,} {record.name!r} features that the "
        f"fit uses, such as {list(record.var_names[lacking][:3])}: {share:.0%} of their weight is missing."
    )
    if worst.is_padded:
        report += " Features that are zero in all of these cells, as an outer join leaves them, count as missing."
    if share > 1 - min_overlap:
        raise ValueError(f"{report} That is too little overlap; use the same names, or refit on shared features.")
    warn(report)


def _joined(parts: list[QueryAssay]) -> QueryAssay:
    if len(parts) == 1:
        return parts[0]
    first, present = parts[0], reduce(np.intersect1d, [part.present for part in parts])
    cells = first.assay.source.cells[np.isin(first.assay.source.cells, np.concatenate([p.assay.cells for p in parts]))]
    matrix = Matrix.interleave(
        [part.assay.matrix.select(columns=np.isin(part.present, present)) for part in parts],
        [pd.Index(cells).get_indexer(part.assay.cells) for part in parts],
    )
    columns = first.assay.columns[np.isin(first.present, present)]
    return QueryAssay(replace(first.assay, matrix=matrix, cells=cells, columns=columns), present, pieces=tuple(parts))
