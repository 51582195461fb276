"""The scib-metrics panel, through that library's Benchmarker."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData

from .._neighbors import nearest_neighbors
from ._extras import import_extra
from ._inputs import Expression, Scored, principal_components, sample

# The library's silhouettes are quadratic in cells.
MAX_PANEL_CELLS = 10_000
MIN_PANEL_CELLS = 91  # it looks at 90 neighbours

#: The library's names, and ours, in the order of the table.
COLUMNS = {
    "Isolated labels": "isolated_labels",
    "KMeans NMI": "kmeans_nmi",
    "KMeans ARI": "kmeans_ari",
    "Silhouette label": "silhouette_label",
    "cLISI": "clisi",
    "BRAS": "bras",
    "iLISI": "ilisi",
    "KBET": "kbet",
    "Graph connectivity": "graph_connectivity",
    "PCR comparison": "pcr_comparison",
    "Bio conservation": "bio_conservation",
    "Batch correction": "batch_correction",
    "Total": "total",
}
BATCH_COLUMNS = ("bras", "ilisi", "kbet", "graph_connectivity", "pcr_comparison", "batch_correction", "total")


def check_panel(scored: Scored) -> None:
    """Refuse, before any metric is computed, what the panel cannot do."""
    if (n_cells := (scored.labels >= 0).sum()) < MIN_PANEL_CELLS:
        raise ValueError(
            f"The scib-metrics panel needs {MIN_PANEL_CELLS} labelled cells, but there are {n_cells}. "
            "Pass `panel=False`."
        )
    import_extra("scib_metrics")


@contextmanager
def _quiet_library() -> Iterator[None]:
    """Hold back its warnings about its own internals, and its log lines, which name labels by our codes."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for handler in logging.getLogger("scib_metrics").handlers:
            handler.addFilter(_is_a_warning)
            stack.callback(handler.removeFilter, _is_a_warning)
        yield


def _is_a_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def scib_panel(scored: Scored, expression: Expression | None, rng: np.random.Generator) -> pd.DataFrame:
    """Return embeddings x `COLUMNS`, with NaN for what does not apply."""
    library, results = import_extra("scib_metrics.benchmark"), import_extra("scib_metrics.nearest_neighbors")
    rows = sample(np.flatnonzero(scored.labels >= 0), MAX_PANEL_CELLS, rng)
    obs = pd.DataFrame({"label": scored.labels[rows], "batch": scored.batches[rows]}, index=rows.astype(str))
    obsm = {f"X_{number}": points[rows] for number, points in enumerate(scored.embeddings.values())}
    keys, unintegrated, batch_metrics = list(obsm), "X_0", None
    if obs.groupby("label")["batch"].nunique().max() > 1:
        if expression is not None and (expression.rows[rows] >= 0).all():
            unintegrated = "X_pca"
            obsm[unintegrated] = principal_components(expression.matrix.select(expression.rows[rows]), rng)
        batch_metrics = library.BatchCorrection(pcr_comparison=unintegrated == "X_pca")

    def neighbors(points: np.ndarray, k: int) -> object:
        indices, distances = nearest_neighbors(points, k - 1, rng=rng)
        return results.NeighborsResults(np.c_[np.arange(len(points)), indices], np.pad(distances, ((0, 0), (1, 0))))

    benchmarker = library.Benchmarker(
        AnnData(obs=obs, obsm=obsm),
        "batch",
        "label",
        keys,
        batch_correction_metrics=batch_metrics,
        pre_integrated_embedding_obsm_key=unintegrated,
        progress_bar=False,
    )
    with _quiet_library():
        benchmarker.prepare(neighbors)
        benchmarker.benchmark()
        table = benchmarker.get_results(min_max_scale=False).loc[keys]
    return table.reindex(columns=COLUMNS).rename(columns=COLUMNS).astype(float).set_axis(list(scored.embeddings))
