"""Testing each view's features against the other view's held-out scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._linalg import Matrix
from ..._validate.feature_tests import Associations, from_moments
from ..._validate.sample_moments import SampleMoments
from .fit import CCAFit


def associations(matrices: Sequence[Matrix], fit: CCAFit, scores: Sequence[np.ndarray]) -> Associations:
    """Return a block for each component, over both views' features. `scores` are the final ones of each view."""
    rows, n_comps, parts = fit.validation.rows, len(fit.correlations), []
    for side, matrix in enumerate(matrices):
        other = fit.validation.aligned(1 - side, fit.choice, scores[1 - side])
        design = replace(fit.evidence.design.of_rows(rows), response=other[:, 0], kind="numeric", is_treatment=False)
        mean, scale = fit.means[side], fit.scales[side]
        Z, side_columns = (
            matrix.select(rows).standardized(mean, scale),
            np.hstack([other, design.basis], dtype=np.float32),
        )
        moments = SampleMoments.of(Z, side_columns, n_comps, design, np.zeros(len(rows), int))
        parts.append(from_moments(design, moments, np.eye(n_comps + 1, n_comps), mean, scale))
    return Associations(
        np.hstack([part.effect for part in parts]),
        np.hstack([part.stat for part in parts]),
        np.minimum(parts[0].freedom, parts[1].freedom),
        {"component": np.arange(1, n_comps + 1)},
        parts[0].reason,
    ).unless_circular(fit.evidence)
