"""The graph of a fit, for users of DGL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .._linalg import Block, require_memory
from .backends import Edges, import_dgl, list_edges
from .graph import cell_edges
from .inputs import QueryView
from .lsi import weigh_query
from .pipeline import JointFit
from .settings import Settings

# Two directions, each with two int64 ends and a weight, and as much again while they are listed.
_BYTES_PER_EDGE = 80


def feature_edges(views: Sequence[QueryView], record: JointFit, n_cells: int) -> Edges:
    """Return cells x the fit's features: the weighted values, before centring."""
    n_edges = int(sum(own.view.matrix.profile().row_nonzeros.sum() for own in views))
    require_memory(_BYTES_PER_EDGE * n_edges, f"A DGL graph of {n_edges:,} edges", "Pass a subset of the cells.")
    starts = np.cumsum([0, *(len(recipe.center) for recipe in record.lsi)])
    listed = []
    for number, view, present in views:
        weighted = weigh_query(view.matrix, record.lsi[number], present)
        for cells, columns, weights in weighted.reduce(_list_entries, view.cells):
            listed.append((cells, starts[number] + present[columns], weights))
    cells, features, weights = map(np.concatenate, zip(*listed, strict=True))
    return sparse.csr_array((weights, (cells, features)), (n_cells, starts[-1]), dtype=np.float32)


def _list_entries(block: Block, cells: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    entries = sparse.coo_array(block.to_array())
    return [(cells[entries.row], entries.col, entries.data)]


def dgl_graph(
    record: JointFit,
    corrected: np.ndarray,
    features: Edges | None,
    adjacency: sparse.csr_array | None,
    prior: sparse.csr_array | None,
) -> Any:
    """Build the heterograph of "cell" and "feature" nodes. Without ``features``, the components are the nodes."""
    dgl, settings = import_dgl(), Settings(**record.model.settings)
    components = torch.tensor(np.nan_to_num(corrected), dtype=torch.float32)
    features = components if features is None else features
    relations: dict[tuple[str, str, str], Edges | None] = {
        ("feature", "feature_to_cell", "cell"): features,
        ("cell", "cell_to_feature", "feature"): features.T,
        ("cell", "cell_to_cell", "cell"): cell_edges(components, settings, adjacency),
        ("feature", "feature_to_feature", "feature"): prior,
    }
    listed = {relation: list_edges(edges) for relation, edges in relations.items() if edges is not None}
    sizes = {"cell": features.shape[0], "feature": features.shape[1]}
    graph = dgl.heterograph({relation: edges[:2] for relation, edges in listed.items()}, sizes)
    for relation, edges in listed.items():
        graph.edges[relation].data["weight"] = edges[2]
    return graph
