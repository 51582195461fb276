"""Stages 2 and 3: the graph of cells and components, and its parameter-free convolutions."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from .._linalg import reciprocal
from .._neighbors import nearest_neighbors
from .backends import Backend

N_LAYERS = 3


@dataclass(frozen=True)
class FeatureNodes:
    """The feature nodes' degrees, and their states before each layer. With these frozen, new cells can be added."""

    degrees: Tensor
    states: Tensor


def cell_edges(features: Tensor, n_neighbors: int, adjacency: sparse.csr_array | None) -> sparse.csr_array | None:
    """Link each cell to its nearest neighbours and its neighbours in ``adjacency``, with weights that sum to 1."""
    n_cells, k = len(features), min(n_neighbors, len(features) // 4)
    graphs = [] if adjacency is None else [_row_normalized(adjacency)]
    if k:
        nearest = nearest_neighbors(normalize(features).cpu().numpy(), k, device=features.device)[0]
        weights, starts = np.full(nearest.size, 1 / k, np.float32), np.arange(n_cells + 1) * k
        graphs.append(sparse.csr_array((weights, nearest.ravel(), starts), (n_cells, n_cells)))
    return _row_normalized(sum(graphs[1:], graphs[0])) if graphs else None


def _row_normalized(graph: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(reciprocal(graph.sum(axis=1))) @ graph, dtype=np.float32)


def convolve(
    features: Tensor, neighbors: sparse.csr_array | None, send: Backend, frozen: FeatureNodes | None, *, denoise: bool
) -> tuple[Tensor, FeatureNodes]:
    """Return the cells' states after each residual layer, layers x cells x components, and the feature nodes."""
    # LSI weights are signed, so degrees add up absolute values.
    degrees = features.abs().sum(dim=0) if frozen is None else frozen.degrees
    edges = features * _inverse_root(features.abs().sum(dim=1, keepdim=True)) * _inverse_root(degrees)
    # One-hot nodes would flatten the spectrum that denoising has just set; the degree's root cancels that.
    states = (
        [torch.diag(degrees.sqrt() if denoise else torch.ones_like(degrees))] if frozen is None else [*frozen.states]
    )
    layers = features.new_empty(N_LAYERS, *features.shape)
    layers[0] = send(edges, states[0])  # the cell nodes start at zero, so they send nothing yet
    if frozen is None:
        states.append(states[0])
    for layer in range(1, N_LAYERS):
        cells = layers[layer - 1]
        layers[layer] = send(edges, states[layer]).add_(cells)
        if neighbors is not None:
            layers[layer] += send(neighbors, cells)
        if len(states) < N_LAYERS:
            states.append(states[-1] + send(edges.T, cells))
    if denoise:
        normalize(layers, dim=2, out=layers)
    return layers, FeatureNodes(degrees, torch.stack(states))


def _inverse_root(degrees: Tensor) -> Tensor:
    return torch.where(degrees > 0, degrees.rsqrt(), 0)
