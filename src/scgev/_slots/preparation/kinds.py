"""Telling counts from normalised and from scaled values, where no exact form was found."""

import numpy as np

from ..._linalg import Profile
from .forms import Kind

# log2(1 + counts per million) cannot pass the first, nor muon's TF-IDF of ten million cells the second.
LARGEST_LOG = 20
LARGEST_TFIDF = 150
_MIN_CELLS_FOR_TREND = 20


def guess_kind(profile: Profile) -> Kind:
    """Say what a matrix holds. Anything on a linear scale, fractional or per million too, is "counts"."""
    if profile.minimum < 0:
        moments = profile.moments
        spread = np.sqrt(moments.variance.mean() + moments.mean.var())
        return "scaled" if moments.mean.mean() < 0.2 * spread else "normalized"
    if profile.is_integer or profile.maximum > LARGEST_TFIDF:
        return "counts"
    totals, n_detected = profile.row_sums[profile.row_sums > 0], profile.row_nonzeros[profile.row_sums > 0]
    is_large, typical = profile.maximum > LARGEST_LOG, totals / n_detected
    if len(totals) < _MIN_CELLS_FOR_TREND and is_large:
        return "counts"
    # Small counts come with zeros, or with values near zero.
    if profile.minimum > 0.1 * typical.mean():
        return "normalized"
    if len(totals) < _MIN_CELLS_FOR_TREND or n_detected.std() == 0 or typical.std() == 0:
        return "normalized" if is_large else "unknown"
    # A cell that detects more features has larger counts, but after normalising for depth its values are smaller.
    trend = np.corrcoef(np.log(n_detected), np.log(typical))[0, 1]
    if is_large:
        has_long_tail = profile.maximum > 10 * typical.mean()
        return "counts" if trend > (-0.2 if has_long_tail else 0.3) else "normalized"
    if trend < -0.3:
        return "normalized"
    # The logs of counts that were not normalised also grow with depth, but have no long tail.
    is_sparse = n_detected.mean() < 0.5 * len(profile.moments.mean)
    return "counts" if trend > 0.3 and is_sparse and profile.maximum > 5 * typical.mean() else "unknown"
