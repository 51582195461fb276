"""The graph of a fit, for users of DGL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .backends import Edges, import_dgl, list_edges
from .graph import cell_edges


def dgl_graph(fit: Mapping[str, Any], weights: np.ndarray, adjacency: sparse.csr_array | None = None) -> Any:
    """Build the heterograph of "cell" and "feature" nodes from the cell-feature ``weights`` that the fit wrote."""
    dgl = import_dgl()
    features = torch.tensor(weights, dtype=torch.float32)
    relations: dict[tuple[str, str, str], Edges | None] = {
        ("feature", "feature_to_cell", "cell"): features,
        ("cell", "cell_to_feature", "feature"): features.T,
        ("cell", "cell_to_cell", "cell"): cell_edges(features, fit["model"]["settings"]["n_neighbors"], adjacency),
    }
    listed = {relation: list_edges(edges) for relation, edges in relations.items() if edges is not None}
    sizes = {"cell": features.shape[0], "feature": features.shape[1]}
    graph = dgl.heterograph({relation: edges[:2] for relation, edges in listed.items()}, sizes)
    for relation, edges in listed.items():
        graph.edges[relation].data["weight"] = edges[2]
    return graph
