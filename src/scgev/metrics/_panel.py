"""The default panel of scib-metrics."""

import warnings

import numpy as np
import pandas as pd

from .._neighbors import nearest_neighbors
from ._clustering import connectivities, with_self
from ._extras import import_extra
from ._inputs import Expression, Scored, principal_components, sample
from ._within_types import bras, kbet

# The library's silhouettes are quadratic in cells.
MAX_PANEL_CELLS = 10_000
MIN_PANEL_CELLS = 91  # it looks at 90 neighbours

_BIOLOGY = ["isolated_labels", "kmeans_nmi", "kmeans_ari", "silhouette_label", "clisi"]
_MIXING = ["bras", "ilisi", "kbet", "graph_connectivity", "pcr_comparison"]
BATCH_COLUMNS = (*_MIXING, "batch_correction", "total")


def check_panel(scored: Scored) -> None:
    """Refuse, before any metric is computed, what the panel cannot do."""
    if (n_cells := (scored.labels >= 0).sum()) < MIN_PANEL_CELLS:
        raise ValueError(
            f"The scib-metrics panel needs {MIN_PANEL_CELLS} labelled cells, but there are {n_cells}. "
            "Pass `panel=False`."
        )
    import_extra("scib_metrics")


def scib_panel(scored: Scored, expression: Expression | None, rng: np.random.Generator) -> pd.DataFrame:
    """Return embeddings x metrics, with NaN for what does not apply."""
    rows = sample(np.flatnonzero(scored.labels >= 0), MAX_PANEL_CELLS, rng)
    labels, batches, unintegrated = scored.labels[rows], scored.batches[rows], None
    has_batches = pd.Series(batches).groupby(labels).nunique().max() > 1
    if has_batches and expression is not None and (expression.rows[rows] >= 0).all():
        unintegrated = principal_components(expression.matrix.select(expression.rows[rows]), rng)
    with warnings.catch_warnings(action="ignore"):  # the library's, about its own internals
        scores = [
            _score(own[rows], labels, batches, has_batches, unintegrated, rng) for own in scored.embeddings.values()
        ]
    table = pd.DataFrame(scores, list(scored.embeddings), [*_BIOLOGY, *_MIXING], float)
    table["bio_conservation"], table["batch_correction"] = (table[own].mean(axis=1) for own in (_BIOLOGY, _MIXING))
    return table.assign(total=0.6 * table["bio_conservation"] + 0.4 * table["batch_correction"])


def _score(
    points: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray,
    has_batches: bool,
    unintegrated: np.ndarray | None,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Call what the library's Benchmarker would, with its numbers of neighbours, which count the cell itself."""
    library = import_extra("scib_metrics")
    indices, distances = nearest_neighbors(points, 89, rng=rng)
    near = library.nearest_neighbors.NeighborsResults(*with_self(indices, distances))
    clusters = library.nmi_ari_cluster_labels_kmeans(points.copy(), labels)  # it centres its input in place
    scores = {
        "isolated_labels": library.isolated_labels(points, labels, batches),
        "kmeans_nmi": clusters["nmi"],
        "kmeans_ari": clusters["ari"],
        "silhouette_label": library.silhouette_label(points, labels),
        "clisi": library.clisi_knn(near, labels),
    }
    if has_batches:
        scores["bras"] = bras(points, labels, batches)
        scores["ilisi"] = library.ilisi_knn(near, batches)
        scores["kbet"] = kbet(connectivities(indices[:, :49], distances[:, :49]), labels, batches, rng)
        scores["graph_connectivity"] = library.graph_connectivity(near.subset_neighbors(15), labels)
    if unintegrated is not None:
        scores["pcr_comparison"] = library.pcr_comparison(unintegrated, points, batches, categorical=True)
    return {name: float(value) for name, value in scores.items()}
