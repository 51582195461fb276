"""What `get.loadings` and `get.summary` show of a scJEGNN fit."""

from typing import Any

import numpy as np
from scipy import stats

from .. import _linalg, _slots
from .._embed import State
from .._slots import Data
from ._scjegnn_cells import Reduced

_SIGNIFICANCE = 0.01


def describe_features(reduced: Reduced, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Trace the embedding's best linear approximation back through LSI to the genes and peaks."""
    components = reduced.cells.components
    total = components.sum(axis=0, dtype=float)
    gram = components.T @ components - np.outer(total, total) / len(components)
    coefficients = np.linalg.lstsq(gram, components.T @ scores, rcond=1e-6)[0].astype(np.float32)
    by_modality = zip(
        reduced.assays, reduced.reductions, np.split(coefficients, np.cumsum(reduced.widths)), strict=False
    )
    weights, correlations = zip(
        *(reduction.explain(scores[reduced.rows_of(assay)], own) for assay, reduction, own in by_modality), strict=True
    )
    return {
        "names": np.concatenate([assay.var_names for assay in reduced.assays]),
        "modality": np.concatenate([np.full(len(assay.columns), assay.name, object) for assay in reduced.assays]),
        "weights": np.concatenate(weights),
        "correlations": np.concatenate(correlations),
    }


def summarize(data: Data, reduced: Reduced, labels: np.ndarray, scores: np.ndarray, state: State) -> dict[str, Any]:
    """Return the fit's sizes, its accuracy on held-out labels, and each axis's strongest correlation with depth."""
    summary = {
        "n_cells": len(scores),
        "n_labelled": int((labels >= 0).sum()),
        "n_features": sum(len(assay.columns) for assay in reduced.assays),
        "input": ", ".join(
            "counts" if reduction.recipe["is_counts"] else "normalized" for reduction in reduced.reductions
        ),
        "n_lsi_components": sum(reduced.widths),
        "n_comps": scores.shape[1],
        "cell_cycle_used": bool(state["settings"]["cell_cycle"]),
    }
    if n_held_out := state["n_held_out"]:
        accuracy, baseline = float(state["curves"]["held_out_accuracy"][-1]), np.bincount(labels[labels >= 0]).max()
        baseline /= summary["n_labelled"]
        p_value = stats.binom.sf(round(accuracy * n_held_out) - 1, n_held_out, baseline)
        summary |= {"held_out_accuracy": accuracy, "baseline_accuracy": baseline, "supported": p_value < _SIGNIFICANCE}
    by_modality = np.array(
        [_linalg.correlate(_slots.read_depth(data, assay), scores[reduced.rows_of(assay)]) for assay in reduced.assays]
    )
    strongest = np.take_along_axis(by_modality, np.abs(by_modality).argmax(axis=0)[None], axis=0)[0]
    return summary | {f"depth_correlation_{k}": value for k, value in enumerate(strongest, 1)}
