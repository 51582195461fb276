"""A folding as a linear fit to the entries of the matrices."""

from dataclasses import replace

import numpy as np

from ..._linalg import Matrix, reciprocal
from ..._validate.design import Design
from ..._validate.head import Head
from ..._validate.linear import LinearFit
from ..._validate.novelty import Familiar
from ..._validate.panel import MAX_STAND_INS, Panel

# Samples of one class differ by a variance on average, so a sample that lies twice as far is like none of them.
_USUAL_DISTANCE = 1.0


def linear_fit(values: np.ndarray, mean: np.ndarray, weights: np.ndarray, head: Head, design: Design) -> LinearFit:
    """Describe samples x entries `values`, in which a missing slot holds the `mean`, and their raw `weights`."""
    scale = values.std(axis=0, dtype=float)
    scale = np.where(scale > 0, scale, 1)
    weights = weights * scale[:, None]
    features = Panel.leading(weights, np.zeros(0, int), np.zeros(0))
    known = features[:MAX_STAND_INS]
    Z = ((values[:, known] - mean[known]) * reciprocal(scale[known])).astype(np.float32)
    panel = Panel(features, mean[features], scale[features], weights[features], Z.T @ Z / len(Z), len(Z))
    if not head.is_numeric:
        familiar = Familiar.of(Matrix(values, "cpu"), design.response, design.order)
        head = replace(head, familiar=replace(familiar, usual=_USUAL_DISTANCE))
    return LinearFit(panel, head)
