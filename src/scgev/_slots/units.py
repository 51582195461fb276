"""The unit of an assay's values, as far as effects and warnings need it."""

from collections.abc import Sequence

import numpy as np

from .._messages import warn
from .assays import Assay


def to_log2(assays: Sequence[Assay]) -> np.ndarray:
    """Return each feature's factor from a difference of values to a log2 fold change; 1 where they are not logs."""
    return np.concatenate([np.broadcast_to(_factor(assay), len(assay.columns)) for assay in assays])


def _factor(assay: Assay) -> np.ndarray | float:
    made, uns = assay.preparation, getattr(assay.source.adata, "uns", {})
    if made.form.log_unit:
        return made.form.log_unit / np.log(2) * (1 if made.scaling is None else made.scaling.std)
    # Logs that were averaged or corrected no longer show their base, but still have scanpy's note or their zeros.
    if made.kind == "normalized" and ("log1p" in uns or made.min == 0):
        return np.log2(uns.get("log1p", {}).get("base") or np.e)
    return 1.0


def warn_of_counts(method: str, assays: Sequence[Assay]) -> None:
    """Say that raw counts are taken as given."""
    for assay in assays:
        if assay.values == "counts" and (profile := assay.matrix.profile()).is_integer and profile.maximum > 1:
            warn(f"{method} takes the raw counts of {assay.source.label} as given. Normalise and log them first.")
