"""Reading what a test of peak-gene links needs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from .assays import AUTO, Assay, choose_columns
from .columns import Data, has_column
from .feature_graph import feature_positions, read_feature_graph
from .fits import is_fit
from .groups import read_groups
from .intervals import along_one_line
from .modalities import Modality, choose_modalities, list_modalities
from .priors import locate_in

# Fewer leave nothing to test once depth is removed.
_MIN_CELLS = 30


def genes_and_peaks(data: Data, modalities: Sequence[str] | None) -> list[Modality]:
    """Return the two modalities, genes first."""
    available = list_modalities(data, split=True)
    if modalities is not None:
        chosen = sorted(choose_modalities(available, modalities), key=lambda source: source.kind == "atac")
    else:
        others = [source for source in available if source.kind != "atac"]
        genes = [source for source in others if source.kind == "rna"] or others
        peaks = [source for source in available if source.kind == "atac"]
        chosen = genes + peaks if len(genes) == len(peaks) else []
    if len(chosen) != 2:
        raise ValueError(
            "Links need one modality of genes and one of peaks, but the object has "
            f"{[source.name for source in available]}. Name the two, genes first, in `modalities`."
        )
    return chosen


def read_edges(data: Data, key: str, genes: Modality, peaks: Modality) -> tuple[np.ndarray, np.ndarray]:
    """Return the gene and the peak of each edge between the two, counted within their modalities."""
    graph = read_feature_graph(data, key, [(source.key, source.columns) for source in (genes, peaks)])
    edges = graph[: len(genes.columns), len(genes.columns) :].tocoo()
    if edges.nnz == 0:
        raise ValueError(f"The feature graph {key!r} joins no peak to a gene. Give `pp.feature_graph` the `tss` table.")
    return edges.row.astype(np.int64), edges.col.astype(np.int64)


def batch_keys(data: Data, batch_key: str | Sequence[str] | Literal[False] | None) -> list[str]:
    """Return the columns of batches: as given, or else those of a scJEGNN fit, or else "batch"."""
    if batch_key is not None:
        return [batch_key] if isinstance(batch_key, str) else list(batch_key or ())
    for entry in data.uns.values():
        if is_fit(entry) and entry["method"] == "scjegnn" and "batch_key" in entry.get("params", {}):
            keys = np.atleast_1d(entry["params"]["batch_key"]).tolist()
            if all(has_column(data, key) for key in keys):
                return keys
    return ["batch"] * has_column(data, "batch")


def batch_indicators(data: Data, keys: list[str], cells: np.ndarray) -> np.ndarray:
    """Return cells x batches, and refuse cells that are too few for them."""
    mask = np.bincount(cells, minlength=data.n_obs) > 0
    codes = read_groups(data, keys, mask).codes[cells] if keys and len(cells) else np.zeros(len(cells), int)
    if len(cells) - codes.max(initial=0) < _MIN_CELLS:
        raise ValueError(
            f"Links need at least {_MIN_CELLS} cells with both modalities, and one more for each further batch; there "
            f"are {len(cells):,} in {codes.max(initial=0) + 1:,} batches."
        )
    return (codes[:, None] == np.arange(1, codes.max() + 1)).astype(np.float32)


def variable_genes(genes: Assay) -> np.ndarray:
    """Mark the columns of an assay that ``var["highly_variable"]`` keeps."""
    return np.isin(genes.columns, choose_columns(genes.source, AUTO))


def read_loci(data: Data, peaks: Modality) -> pd.DataFrame:
    """Return each peak's ``chrom``, its middle ``position`` and that along one ``line``, all missing where unknown."""
    found = locate_in(data, peaks).set_index("feature")
    found["line"] = along_one_line(found["chrom"], found["position"].to_numpy(float))
    return found.reindex(feature_positions(data, peaks.key, peaks.columns))
