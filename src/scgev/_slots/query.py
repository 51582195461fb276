"""Aligning a query's features with those of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._messages import warn
from .assays import Assay, PerModality, choose_layer, fingerprint, for_each, load_assay
from .columns import Data, names_of
from .modalities import Modality, list_modalities
from .values import check_same_scale

MIN_OVERLAP = 0.5

Record = Mapping[str, Any]


@dataclass(frozen=True)
class QueryAssay:
    """A query's matrix, whose columns are the features ``present`` among the record's ``var_names``."""

    assay: Assay
    present: np.ndarray

    def parts(self) -> list[QueryAssay]:
        """Group the cells by the features that they really have."""
        return [self]


def read_query(
    query: Data,
    records: Sequence[Record],
    *,
    importance: Sequence[np.ndarray] | None = None,
    layer: PerModality[str | None] = None,
    device: str | torch.device = "auto",
    prefer_counts: bool = False,
    optional: bool = False,
) -> list[QueryAssay | None]:
    """Find, align and check the query's matrix for each `Assay.record`.

    ``importance`` weighs each recorded feature; one of weight 0 is not needed. With ``optional``, a modality that the
    query lacks gives None. ``prefer_counts`` looks in ``layers["counts"]`` where the fit was made on counts.
    """
    available = list_modalities(query, split=not records[0]["is_whole_object"])
    sources, layers = _pair_up(available, records), for_each(available, layer, None)
    found: list[QueryAssay | None] = []
    for number, (record, source) in enumerate(zip(records, sources, strict=True)):
        if source is None:
            if not optional or not any(sources):
                raise ValueError(
                    f"The query has none of the fit's {record['name']!r} features, such as "
                    f"{list(record['var_names'][:3])}; its own begin {list(names_of(query.var)[:3])}."
                )
            found.append(None)
            continue
        columns = _align(
            source, record, np.ones(len(record["var_names"])) if importance is None else importance[number]
        )
        own_layer = choose_layer(source, layers[source.name], record["layer"] or _counts_layer(record, prefer_counts))
        assay = load_assay(source, own_layer, columns[columns >= 0], device)
        check_same_scale(record["values"], assay.matrix, "the query" if source.is_whole_object else source.label)
        found.append(QueryAssay(assay, np.flatnonzero(columns >= 0)))
    return found


def _counts_layer(record: Record, prefer_counts: bool) -> str | None:
    return "counts" if prefer_counts and record["values"]["kind"] == "counts" else None


def _pair_up(available: list[Modality], records: Sequence[Record]) -> list[Modality | None]:
    """Give each record the modality of the same name, or else the one with most of its features."""
    overlap = np.zeros((len(records), len(available)))
    for i, record in enumerate(records):
        for j, source in enumerate(available):
            shared = pd.Index(record["var_names"]).isin(names_of(source.adata.var)[source.columns]).sum()
            overlap[i, j] = np.inf if source.key == record["name"] else shared
    sources: list[Modality | None] = [None] * len(records)
    while overlap.max() > 0:
        i, j = divmod(int(overlap.argmax()), len(available))
        sources[i], overlap[i], overlap[:, j] = available[j], 0, 0
    return sources


def _align(source: Modality, record: Record, importance: np.ndarray) -> np.ndarray:
    """Return each recorded feature's position in the query's ``var``, or -1."""
    if fingerprint(names_of(source.adata.var)) == record["fingerprint"]:
        return np.asarray(record["columns"])
    names, own = pd.Index(record["var_names"]), names_of(source.adata.var)[source.columns]
    repeated, needed = own.duplicated(keep=False), importance > 0
    ambiguous = names.isin(own[repeated]) | (record["repeated"] & names.isin(own))
    if (ambiguous & needed).any():
        raise ValueError(
            f"The feature names {list(names[ambiguous & needed].unique()[:5])} occur twice in the query or the "
            "reference, so the match is ambiguous. Call `var_names_make_unique()` on both before fitting."
        )
    positions = np.where(ambiguous, -1, own[~repeated].get_indexer(names))
    lacking = needed & (positions < 0)
    if lacking.any() or (positions < 0).all():
        share = importance[lacking].sum() / importance.sum() if lacking.any() else 1.0
        report = (
            f"The query lacks {lacking.sum():,} of the {needed.sum():,} {record['name']!r} features that the fit uses, "
            f"such as {list(names[lacking][:3])}: {share:.0%} of their weight is missing."
        )
        if share > 1 - MIN_OVERLAP:
            raise ValueError(f"{report} That is too little overlap; use the same names, or refit on shared features.")
        warn(report)
    return np.append(source.columns[~repeated], -1)[positions]
