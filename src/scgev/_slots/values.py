"""Telling counts from normalised and from scaled values."""

from typing import Any, Literal

import numpy as np

from .._linalg import Matrix

Kind = Literal["counts", "normalized", "scaled"]

# log2(1 + counts per million) cannot pass the first, nor muon's TF-IDF of ten million cells the second.
_LARGEST_LOG = 20
_LARGEST_TFIDF = 150
_MIN_CELLS_FOR_TREND = 20
_CELLS_TO_CHECK = 500


def classify(matrix: Matrix) -> Kind:
    """Say what a matrix holds. Anything on a linear scale, fractional or per million too, is "counts"."""
    profile = matrix.profile()
    if profile.minimum < 0:
        moments = profile.moments
        spread = np.sqrt(moments.variance.mean() + moments.mean.var())
        return "scaled" if moments.mean.mean() < 0.2 * spread else "normalized"
    totals = profile.row_sums[profile.row_sums > 0]
    if profile.is_integer or profile.maximum > _LARGEST_TFIDF:
        return "counts"
    if len(totals) < _MIN_CELLS_FOR_TREND:
        return "counts" if profile.maximum > _LARGEST_LOG else "normalized"
    if totals.std() < 1e-4 * totals.mean():
        return "counts"
    # A cell that detects more features has larger counts, but after normalising for depth its values are smaller.
    n_detected = profile.row_nonzeros[profile.row_sums > 0]
    if n_detected.std() == 0 or (typical := totals / n_detected).std() == 0:
        return "normalized"
    trend = np.corrcoef(np.log(n_detected), np.log(typical))[0, 1]
    if profile.maximum > _LARGEST_LOG:
        has_long_tail = profile.maximum > 10 * typical.mean()
        return "counts" if trend > (-0.2 if has_long_tail else 0.3) else "normalized"
    if trend < 0.3 or n_detected.mean() > 0.5 * matrix.shape[1]:
        return "normalized"
    # Counts that were logged without normalising still grow with depth.
    some = matrix.select(np.flatnonzero(profile.row_sums > 0)[:_CELLS_TO_CHECK])
    return "normalized" if some.apply(_gap_to_logged_count).profile().maximum < 1e-4 else "counts"


def _gap_to_logged_count(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.log1p(np.rint(np.expm1(values))))


def describe(matrix: Matrix) -> dict[str, Any]:
    """Note what a later query's values are compared with."""
    profile = matrix.profile()
    return {"kind": classify(matrix), "whole": profile.is_integer, "min": profile.minimum, "max": profile.maximum}


def check_same_scale(reference: dict[str, Any], matrix: Matrix, where: str) -> None:
    """Refuse a query whose values are clearly not processed as the reference's were."""
    query = describe(matrix)
    sides = {side["kind"]: side for side in (reference, query)}
    if len(sides) == 1 or query["min"] == query["max"]:
        return
    if "scaled" in sides:
        # A handful of scaled values can all be positive by chance.
        differs = max(reference["min"], query["min"]) >= 0 and np.prod(matrix.shape) >= 50
    else:
        differs = sides["counts"]["whole"] or sides["counts"]["max"] > 5 * sides["normalized"]["max"]
    if differs:
        names = {"counts": "raw counts", "normalized": "log-normalised values", "scaled": "scaled values"}
        raise ValueError(
            f"The fit was made on {names[reference['kind']]}, but {where} holds {names[query['kind']]}. "
            "Process the query as the reference was, or name the right `layer`."
        )
