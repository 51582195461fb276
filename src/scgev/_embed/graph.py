"""Stages 2 and 3: the edges between cells, and the parameter-free convolutions over them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from .._linalg import reciprocal
from .._neighbors import nearest_neighbors
from .axes import leading_components
from .backends import Backend
from .settings import Settings

N_LAYERS = 3


@dataclass(frozen=True)
class ComponentNodes:
    """The published graph's nodes: their degrees, and their states before each layer. Frozen, they take new cells."""

    degrees: Tensor
    states: Tensor


def cell_edges(
    features: Tensor, settings: Settings, adjacency: sparse.csr_array | None, senders: np.ndarray | None = None
) -> sparse.csr_array | None:
    """Link each cell to its nearest neighbours and its neighbours in ``adjacency``, with weights that sum to 1.

    The nearest are sought among the ``senders``, or all other cells.
    """
    n_cells, k = len(features), min(settings.n_neighbors, len(features) // 4)
    graphs = [] if adjacency is None else [_row_normalized(adjacency)]
    if k:
        points = leading_components(normalize(features), settings.n_search_axes).cpu().numpy()
        among, queries = (points, None) if senders is None else (points[senders], points)
        nearest, distances = nearest_neighbors(among, k + settings.fading_edges, queries, device=features.device)
        nearest = nearest if senders is None else senders[nearest]
        # A weight that fades to nothing at the next neighbour keeps rounding from switching an edge on or off.
        weights = (distances[:, k:] - distances[:, :k] + 1e-6) if settings.fading_edges else np.ones((n_cells, k))
        edges = weights.ravel(), nearest[:, :k].ravel(), np.arange(n_cells + 1) * k
        graphs.append(_row_normalized(sparse.csr_array(edges, (n_cells, n_cells))))
    return _row_normalized(sum(graphs[1:], graphs[0])) if graphs else None


def _row_normalized(graph: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(reciprocal(graph.sum(axis=1))) @ graph, dtype=np.float32)


def diffuse(features: Tensor, adjacency: sparse.csr_array | None, n_steps: int, send: Backend) -> Tensor:
    """Average each cell with its neighbours in the user's graph, ``n_steps`` times."""
    if adjacency is None:
        return features
    # A cell counts as one of its own neighbours, so one without any stays as it is.
    own = reciprocal(np.diff(adjacency.indptr)) + (adjacency.sum(axis=1) == 0)
    edges = _row_normalized(_row_normalized(adjacency) + sparse.diags_array(own))
    for _ in range(n_steps):
        features = send(edges, features)
    return features


def convolve(
    features: Tensor,
    neighbors: sparse.csr_array | None,
    settings: Settings,
    send: Backend,
    frozen: ComponentNodes | None = None,
) -> tuple[Tensor, ComponentNodes | None]:
    """Return the cells' states after each residual layer, layers x cells x components, and any component nodes.

    ``features`` is what the cells receive from genes and peaks, or else the weights of their edges to component nodes.
    """
    if settings.unit_length and neighbors is None and not settings.component_nodes:  # each layer is a multiple
        return normalize(features).expand(N_LAYERS, -1, -1), None
    states: list[Tensor] = []
    if settings.component_nodes:
        # LSI weights are signed, so degrees add up absolute values.
        degrees = features.abs().sum(dim=0) if frozen is None else frozen.degrees
        edges = features * _inverse_root(features.abs().sum(dim=1, keepdim=True)) * _inverse_root(degrees)
        # The cells start at zero and send nothing at first, so the nodes enter two layers in the same state.
        states = [torch.eye(len(degrees), device=degrees.device)] * 2 if frozen is None else [*frozen.states]
    layers = features.new_empty(N_LAYERS, *features.shape)
    for layer in range(N_LAYERS):
        layers[layer] = send(edges, states[layer]) if states else features
        if layer:
            cells = layers[layer - 1]
            layers[layer] += cells
            if neighbors is not None:
                layers[layer].add_(send(neighbors, cells), alpha=settings.neighbor_weight)
            if 0 < len(states) < N_LAYERS:
                states.append(states[-1] + send(edges.T, cells))
    if settings.unit_length:
        normalize(layers, dim=2, out=layers)
    return layers, ComponentNodes(degrees, torch.stack(states)) if states else None


def _inverse_root(degrees: Tensor) -> Tensor:
    return torch.where(degrees > 0, degrees.rsqrt(), 0)
