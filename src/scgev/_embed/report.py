"""What `get.loadings` and `get.summary` show of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._linalg import correlate
from .pipeline import Fitted


def describe_features(fitted: Fitted) -> dict[str, np.ndarray]:
    """Trace the embedding's best linear approximation back through LSI to the genes and peaks."""
    scores, ends = fitted.embedding.scores, np.cumsum(fitted.record.model.widths)[:-1]
    joint = np.split(_regress(fitted.components, scores), ends)
    coefficients, explained = dict(zip(fitted.record.main, joint, strict=True)), []
    for number, (view, reduction) in enumerate(zip(fitted.views, fitted.reductions, strict=True)):
        own = scores[fitted.rows_of(view)]
        explained.append(
            reduction.explain(own, coefficients[number] if number in coefficients else _regress(reduction.scores, own))
        )
    weights, correlations = zip(*explained, strict=True)
    return {"weights": np.concatenate(weights), "correlations": np.concatenate(correlations)}


def _regress(components: np.ndarray, scores: np.ndarray) -> np.ndarray:
    total = components.sum(axis=0, dtype=float)
    gram = components.T @ components - np.outer(total, total) / len(components)
    products = components.T @ scores - np.outer(total, scores.mean(axis=0))
    return np.linalg.lstsq(gram, products, rcond=1e-6)[0].astype(np.float32)


def summarize(fitted: Fitted, depths: Sequence[np.ndarray]) -> dict[str, Any]:
    """Return the evidence for any labels, the sizes, and each axis's strongest correlation with a view's depth."""
    scores, state = fitted.embedding.scores, fitted.record.model
    summary = (fitted.evidence.summary() if fitted.evidence else {}) | {
        "n_cells": len(scores),
        "n_labelled": int(state.type_counts.sum()),
        "n_features": sum(view.matrix.shape[1] for view in fitted.views),
        "input": ", ".join("counts" if view.is_counts else "normalized" for view in fitted.views),
        "n_lsi_components": int(state.widths.sum()),
        "n_comps": scores.shape[1],
        "cell_cycle_used": bool(state.settings["cell_cycle"]),
    }
    by_modality = np.array(
        [correlate(depth, scores[fitted.rows_of(view)]) for depth, view in zip(depths, fitted.views, strict=True)]
    )
    strongest = np.take_along_axis(by_modality, np.abs(by_modality).argmax(axis=0)[None], axis=0)[0]
    return summary | {f"depth_correlation_{k}": value for k, value in enumerate(strongest, 1)}
