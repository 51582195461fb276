"""The one graph operation, "sum weighted messages along these edges", in torch and in DGL."""

import os
import sys
import sysconfig
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._linalg import Block, Matrix

#: Receivers x senders. A dense tensor is a complete bipartite graph.
type Edges = Tensor | sparse.csr_array
type Backend = Callable[[Edges, Tensor], Tensor]

# DGL lists every edge, at several times the memory of a dense weight.
_EDGES_PER_DGL_GRAPH = 2**22


def choose_backend(name: str, requested: str | torch.device, device: torch.device) -> Backend:
    """Return the operation, or refuse at once if it cannot run on the ``requested`` device."""
    if name == "torch":
        return _send_in_torch
    if name != "dgl":
        raise ValueError(f"backend must be 'torch' or 'dgl', not {name!r}.")
    dgl = import_dgl()
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError as error:
        if requested != "auto":
            raise ValueError(
                f"This build of DGL cannot run on {device}. Install a CUDA build, or pass device='auto' or 'cpu'."
            ) from error
        device = torch.device("cpu")
    return partial(_send_in_dgl, device)


def cells_at_once(device: torch.device) -> int:
    """Return how many cells' states stay in a processor's cache, or keep a card busy."""
    return 2**11 if device.type == "cpu" else 2**17


def in_float64(send: Backend) -> Backend:
    """Sum in float64 and round once, so that the order of the sum, which each backend chooses, leaves no trace."""

    def exact(edges: Edges, states: Tensor) -> Tensor:
        return send(edges.double() if isinstance(edges, Tensor) else edges.astype(float), states.double()).float()

    return exact


def send_to_cells(send: Backend, edges: Matrix, states: np.ndarray) -> np.ndarray:
    """Send the features' states to the cells, along edges that may lie on disk."""
    return edges.dot(states) if runs_in_torch(send) else edges.map_rows(partial(_send_to_block, send, states))


def runs_in_torch(send: Backend) -> bool:
    """Tell whether a product of `Matrix` is this backend's own."""
    return send is _send_in_torch


def _send_to_block(send: Backend, states: np.ndarray, block: Block) -> np.ndarray:
    return send(sparse.csr_array(block.to_array(), dtype=np.float32), torch.tensor(states).float()).numpy()


def import_dgl() -> ModuleType:
    """Import DGL, which without the variable prints a notice and writes a file to the user's home."""
    if loaded := sys.modules.get("dgl"):
        return loaded
    os.environ.setdefault("DGLBACKEND", "pytorch")
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # in its docstrings
            import dgl
    except Exception as error:  # a mismatched build fails in many ways
        raise ImportError(
            f"DGL could not be imported ({error}). Its build for Python 3.11 runs here too. Install it with "
            "`uv pip install --no-deps --python-version 3.11 dgl==1.1.3`, or with `pip install --no-deps "
            f"--python-version 3.11 --only-binary=:all: --target {sysconfig.get_path('platlib')} dgl==1.1.3`. "
            "The default backend='torch' gives the same embedding without it."
        ) from error
    return dgl


def list_edges(edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
    """Return each edge's sender, receiver and weight."""
    if isinstance(edges, Tensor):
        receivers, senders = edges.nonzero(as_tuple=True)
        return senders, receivers, edges[receivers, senders]
    listed = edges.tocoo()
    return torch.tensor(listed.col).long(), torch.tensor(listed.row).long(), torch.tensor(listed.data)


def _send_in_torch(edges: Edges, states: Tensor) -> Tensor:
    if isinstance(edges, Tensor):
        return edges @ states
    senders, starts, weights = (
        torch.as_tensor(array, device=states.device) for array in (edges.indices, edges.indptr[:-1], edges.data)
    )
    return torch.nn.functional.embedding_bag(senders, states, starts, mode="sum", per_sample_weights=weights)


def _send_in_dgl(device: torch.device, edges: Edges, states: Tensor) -> Tensor:
    dgl, n_edges = import_dgl(), edges.numel() if isinstance(edges, Tensor) else edges.nnz
    step = max(1, _EDGES_PER_DGL_GRAPH * edges.shape[0] // max(n_edges, 1))
    received = []
    for start in range(0, edges.shape[0], step):
        block = edges[start : start + step]
        senders, receivers, weights = (part.to(device) for part in list_edges(block))
        graph = dgl.heterograph(
            {("sender", "to", "receiver"): (senders, receivers)},
            {"sender": block.shape[1], "receiver": block.shape[0]},
        )
        graph.srcdata["state"], graph.edata["weight"] = states.to(device), weights[:, None]
        graph.update_all(dgl.function.u_mul_e("state", "weight", "message"), dgl.function.sum("message", "sum"))
        received.append(graph.dstdata["sum"].to(states.device))
    return torch.cat(received)
