"""The unit of an assay's values, as far as effects and warnings need it."""

from collections.abc import Sequence

import numpy as np

from .._messages import warn
from .assays import Assay


def to_log2(assays: Sequence[Assay]) -> np.ndarray:
    """Return each feature's factor from a difference of values to a log2 fold change; 1 where they are not logs."""
    factors = []
    for assay in assays:
        base = assay.source.adata.uns.get("log1p", {}).get("base") or np.e
        factors.append(np.log2(base) if assay.values == "normalized" else 1.0)
    return np.repeat(factors, [len(assay.columns) for assay in assays])


def warn_of_counts(method: str, assays: Sequence[Assay]) -> None:
    """Say that raw counts are taken as given."""
    for assay in assays:
        if assay.values == "counts" and (profile := assay.matrix.profile()).is_integer and profile.maximum > 1:
            warn(f"{method} takes the raw counts of {assay.source.label} as given. Normalise and log them first.")
