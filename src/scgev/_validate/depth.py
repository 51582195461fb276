"""Sequencing depth as covariates. Two modalities of one cell share it, and that is no finding."""

from collections.abc import Sequence

import numpy as np

from .._linalg import Matrix

# The share of values above zero up to which detection tells depth: in counts or logs, and in centred values.
_MOSTLY_DETECTED, _SKEWED = 0.9, 0.4
_MIN_FEATURES = 50  # among fewer, one programme cannot be told from depth
_CELLS_PER_COVARIATE = 10


def signs_of_depth(matrix: Matrix) -> list[np.ndarray]:
    """Return each row's number of detected features and its sum, if they measure depth.

    They do where the typical feature is detected more often when the others are, and not only those of one programme.
    """
    profile, detected, (n_rows, n_features) = matrix.profile(), matrix.apply(_is_positive), matrix.shape
    if n_features < _MIN_FEATURES or profile.minimum > 0:
        return []
    counts = profile.row_nonzeros if profile.minimum == 0 else detected.dot(np.ones(n_features))
    if counts.mean() > n_features * (_MOSTLY_DETECTED if profile.minimum == 0 else _SKEWED) or counts.std() == 0:
        return []
    shares, covariances = detected.tdot(np.column_stack([np.ones(n_rows), counts - counts.mean()])).T / n_rows
    varies = (shares > 0) & (shares < 1)
    elasticities = (covariances[varies] / shares[varies] - 1 + shares[varies]) * counts.mean() / counts.var()
    if np.median(elasticities) < 0.25:  # depth alone would give 1
        return []
    return [counts, profile.row_sums - profile.row_sums.min() * (profile.minimum < 0)]


def _is_positive(values: np.ndarray) -> np.ndarray:
    return np.sign(values).clip(min=0)


def depth_terms(signs: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Return rows x cubics in the logarithm of each sign."""
    logs = [np.log1p(values.clip(min=0)) for values in signs]
    scaled = [(values - values.mean()) / values.std() for values in logs if values.std() > 1e-4]
    # Each covariate costs a cell, so a small study gets lines.
    degrees = (1, 2, 3) if n_rows >= _CELLS_PER_COVARIATE * 3 * len(scaled) else (1,)
    return np.column_stack([np.empty((n_rows, 0)), *(values**degree for values in scaled for degree in degrees)])
