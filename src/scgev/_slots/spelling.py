"""Matching features that two objects name differently."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .columns import frame_column

_ROWS_TO_JUDGE_BY = 200


def other_spellings(var: Any, columns: np.ndarray) -> list[np.ndarray]:
    """Return these features' entries in each column of ``var`` that names features, such as symbols or IDs."""
    found = []
    # A pseudobulk's columns name a gene without its group.
    for key in [] if {"group", "gene"} <= set(var.columns) else var.columns:
        if pd.api.types.is_numeric_dtype(var[key].dtype) or not isinstance(key, str):
            continue
        column = frame_column(var, key).iloc[columns]
        some = column.dropna().iloc[:: max(len(column) // _ROWS_TO_JUDGE_BY, 1)].astype(str)
        if some.nunique() > 0.8 * len(some) > 1 and some.str.contains(r"[^\d.]").mean() > 0.5:
            found.append(column.astype("string").fillna("").to_numpy(object))
    return found


def _folded(names: pd.Index) -> pd.Index:
    """Drop what programs change in a name: letter case, separators, and an Ensembl ID's version."""
    folded = names.astype(str).str.strip().str.upper().str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True)
    return folded.str.replace(r"[_.: ]", "-", regex=True)


def match_respelled(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Complete ``targets``, the position of each of their features among ours or -1, where the match is unambiguous.

    Each side lists its spellings, the names first.
    """
    targets = targets.copy()
    exact = [[pd.Index(names, dtype=str) for names in side] for side in (ours, theirs)]
    for sides in (exact, [[_folded(names) for names in side] for side in exact]):
        for own, other in product(*sides):
            is_open = ~np.isin(np.arange(len(own)), targets) & ~own.duplicated(keep=False) & (own != "")
            free = np.flatnonzero((targets < 0) & ~other.duplicated(keep=False))
            targets[free] = np.append(np.flatnonzero(is_open), -1)[own[is_open].get_indexer(other[free])]
    return targets
