"""Finding a fit's modalities and features in a query."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .assays import AssayRecord, fingerprint
from .columns import names_of
from .intervals import best_overlaps
from .modalities import Modality
from .spelling import match_respelled, other_spellings


@dataclass(frozen=True)
class Match:
    """Pairs of a column of the query's ``var`` and a feature of the record, in the record's order.

    Features from ``n_used`` on are the record's others. A peak can have several columns.
    """

    columns: np.ndarray
    features: np.ndarray
    #: Whether a pair only overlaps on the genome.
    by_overlap: np.ndarray
    n_used: int
    #: The names of the record's features that occur twice on either side.
    ambiguous: pd.Index

    @cached_property
    def used(self) -> Match:
        """The pairs of the fit's own features."""
        return self.where(self.features < self.n_used)

    def where(self, kept: np.ndarray) -> Match:
        """Keep some pairs."""
        return Match(self.columns[kept], self.features[kept], self.by_overlap[kept], self.n_used, self.ambiguous)


def align(source: Modality, record: AssayRecord) -> Match:
    """Match by position where ``var_names`` are the reference's, else by name, else by another spelling."""
    var, n_used = source.adata.var, len(record.var_names)
    names = pd.Index(np.r_[record.var_names, record.other_names], dtype=str)
    if fingerprint(names_of(var)) == record.fingerprint:
        columns = np.r_[record.columns, record.other_columns]
        return Match(columns, np.arange(len(names)), np.zeros(len(names), bool), n_used, names[:0])
    own = names_of(var)[source.columns].astype(str)
    is_repeated = names.duplicated(keep=False) | np.r_[record.repeated, np.zeros(len(record.other_names), bool)]
    targets = np.append(np.flatnonzero(~is_repeated), -1)[names[~is_repeated].get_indexer(own)]
    targets[own.duplicated(keep=False)] = -1
    if (targets < 0).any() and np.count_nonzero(targets >= 0) < len(names):
        ours = [names.to_numpy(object), *(() if record.spellings is None else record.spellings)]
        targets = match_respelled(ours, [own.to_numpy(object), *other_spellings(var, source.columns)], targets)
    by_overlap = (targets < 0) & ~own.isin(names)
    targets[by_overlap] = best_overlaps(names, own[by_overlap])
    order = np.lexsort((by_overlap, targets))[np.count_nonzero(targets < 0) :]
    unmatched = names[np.setdiff1d(np.arange(n_used), targets)]
    return Match(
        source.columns[order], targets[order], by_overlap[order], n_used, unmatched[unmatched.isin(own)].unique()
    )


def pair_up(available: list[Modality], records: Sequence[AssayRecord]) -> list[Modality | None]:
    """Give each record the modality of the same name, or else the one with most of its features."""
    if len(available) == len(records) == 1:
        return [available[0]]
    keys, overlap = [source.key for source in available], np.zeros((len(records), len(available)))
    for i, record in enumerate(records):
        if record.name in keys:
            overlap[i, keys.index(record.name)] = np.inf
        else:
            matches = [(align(source, record), source.columns) for source in available]
            overlap[i] = [np.isin(own.used.columns, columns).sum() + len(own.ambiguous) for own, columns in matches]
    sources: list[Modality | None] = [None] * len(records)
    while overlap.max(initial=0) > 0:
        i, j = divmod(int(overlap.argmax()), len(available))
        sources[i], overlap[i], overlap[:, j] = available[j], 0, 0
    return sources
