"""Noticing that an embedding is scored on the labels that it was trained on."""

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

from .. import _slots
from .._messages import warn
from .._slots import Data
from ._inputs import Scored

# Two columns that agree this well are one annotation, renamed, coarsened or partly hidden.
_SAME_ANNOTATION = 0.5


def labels_seen(data: Data, key: str, scored: Scored) -> float:
    """Return the share of the scored labels that the fit behind an embedding saw, and warn unless it is 0."""
    try:
        fit = _slots.read_fit(data, key.rpartition(":")[2])
    except KeyError, ValueError:  # not one of our fits
        return 0.0
    trained_on = fit["params"].get("label_key", fit["params"].get("response"))
    if trained_on is None:
        return 0.0
    labelled = scored.labels >= 0
    cells, seen = scored.cells[labelled], np.ones(labelled.sum(), bool)
    if "label_cells" in fit:
        seen = _slots.names_of(data.obs)[cells].isin(fit["label_cells"])
    if _slots.has_column(data, trained_on):
        codes = pd.factorize(_slots.read_column(data, trained_on))[0][cells]
        known = seen & (codes >= 0)
        if known.any() and not _same_annotation(codes[known], scored.labels[labelled][known]):
            return 0.0
        seen = seen if "label_cells" in fit else known
    if seen.any():
        warn(
            f"{key!r} was trained on the labels of {seen.sum():,} of the {len(seen):,} cells that it is scored on, "
            "which flatters it. Hide some labels from the fit and pass those cells as `mask_obs`."
        )
    return float(seen.mean())


def _same_annotation(first: np.ndarray, second: np.ndarray) -> bool:
    return normalized_mutual_info_score(first, second, average_method="min") >= _SAME_ANNOTATION
