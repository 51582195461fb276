"""The stages after LSI, run in order: to fit a reference, and with its stored state to embed a query."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from .axes import principal_axes, residual_axes, type_metric
from .backends import Backend, in_float64
from .batches import remove_offsets
from .familiarity import choose_landmarks, familiarity, sample_evenly
from .graph import FeatureNodes, cell_edges, convolve
from .network import INPUT_LENGTH, Autoencoder
from .settings import Settings
from .training import Examples, train

type State = dict[str, Any]

_MAX_ANCHORS = 10_000
_UNSUPERVISED_AXES = 32
_MAX_STEPS = 4000


@dataclass(frozen=True)
class Cells:
    """The fused ``components``, a batch number for each cell, and the user's own graph."""

    components: np.ndarray
    batches: np.ndarray
    adjacency: sparse.csr_array | None


@dataclass(frozen=True)
class Embedding:
    """Results for each cell. The last three need labels."""

    scores: np.ndarray
    uncorrected: np.ndarray
    edge_weights: np.ndarray
    probabilities: np.ndarray | None = None
    prediction: np.ndarray | None = None
    confidence: np.ndarray | None = None


def fit_model(
    cells: Cells,
    widths: Sequence[int],
    labels: np.ndarray,
    cycle: np.ndarray | None,
    settings: Settings,
    *,
    n_comps: int | None,
    n_steps: int | None,
    send: Backend,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[Embedding, State]:
    """Embed the cells, whose ``labels`` are -1 where unknown, and return what a query will need."""
    # Types are numbered as they appear, so that renaming them changes nothing.
    codes, type_order = pd.factorize(np.where(labels < 0, np.nan, labels))
    labels, n_cells, n_batches = codes, len(codes), int(cells.batches.max()) + 1
    n_types = len(type_order)
    if cycle is None:
        settings, cycle = replace(settings, cell_cycle=0.0), np.zeros((n_cells, 2))
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    network = Autoencoder(widths, n_types, n_batches, settings, generator)
    uncorrected = _prepared(cells, settings, device)
    n_axes = _count_axes(network, n_cells, n_comps)

    corrected = uncorrected
    if settings.batch_offsets:
        corrected = remove_offsets(uncorrected, cells.batches, rng, onto_first=False)
    neighbors = cell_edges(corrected, settings.n_neighbors, cells.adjacency)
    # ReLU's kink lets a difference in the last bit steer the training.
    send = in_float64(send) if settings.activation == "relu" else send
    layers, nodes = convolve(corrected, neighbors, send, None, denoise=settings.denoise)
    layer_scale = 1.0 if settings.denoise else _scale_for_network(layers[0])
    input_scale = 1.0 if settings.denoise else _scale_for_network(uncorrected) / sum(widths) ** 0.5
    examples = Examples(
        layers.mul_(layer_scale),
        uncorrected if settings.denoise else uncorrected * input_scale,
        torch.tensor(labels, device=device),
        # Scores on a larger scale than scanpy's would drown the other losses.
        torch.tensor(cycle / max(1, np.nan_to_num(cycle).std()), dtype=torch.float32, device=device),
    )
    n_steps = n_steps or int(np.clip(5 * n_cells**0.5, settings.min_steps, _MAX_STEPS))
    curves, n_held_out = train(network, examples, n_steps)
    unrotated, probabilities = network.represent(layers, uncorrected)
    center = unrotated.mean(dim=0)
    unrotated -= center
    if settings.residual:
        metric = type_metric(unrotated[:, : sum(widths)], examples.labels, settings.type_discount)
        axes = residual_axes(unrotated, metric, examples.cycle, n_axes)
    else:
        axes = principal_axes(unrotated.T @ unrotated, torch.eye(len(center), device=device), n_axes)
    scores = _array(unrotated @ axes)

    state = {
        "settings": asdict(settings),
        "widths": np.array(widths),
        "type_order": type_order.astype(int),
        "n_batches": n_batches,
        "anchors": _array(corrected[sample_evenly(labels, _MAX_ANCHORS, rng)]),
        "feature_degrees": _array(nodes.degrees),
        "feature_states": _array(nodes.states),
        "layer_scale": layer_scale,
        "network": {name: _array(values) for name, values in network.state_dict().items()},
        "center": _array(center),
        "axes": _array(axes),
        "landmarks": choose_landmarks(scores, labels, rng) if n_types else None,
        "curves": curves,
        "n_held_out": n_held_out,
        "seed": int(rng.integers(2**31)),
    }
    return _embedding(scores, probabilities, uncorrected, corrected, labels >= 0, state), state


def embed_query(cells: Cells, state: State, *, send: Backend, device: torch.device) -> Embedding:
    """Move new batches onto the reference's anchor cells, join their graph, and apply the trained network."""
    settings = Settings(**state["settings"])
    stored = {
        name: torch.tensor(state[name], device=device)
        for name in ("anchors", "feature_degrees", "feature_states", "center", "axes")
    }
    uncorrected, n_anchors = _prepared(cells, settings, device), len(state["anchors"])
    joint = torch.cat([stored["anchors"], uncorrected])
    if settings.batch_offsets:
        batches = np.r_[np.zeros(n_anchors, int), cells.batches + 1]
        joint = remove_offsets(joint, batches, np.random.default_rng(state["seed"]), onto_first=True)
    adjacency = cells.adjacency
    if adjacency is not None:
        adjacency = sparse.block_diag([sparse.csr_array((n_anchors, n_anchors)), adjacency], "csr")
    nodes = FeatureNodes(stored["feature_degrees"], stored["feature_states"])
    neighbors = cell_edges(joint, settings.n_neighbors, adjacency)
    layers = convolve(joint, neighbors, send, nodes, denoise=settings.denoise)[0][:, n_anchors:]
    network = Autoencoder(
        state["widths"], len(state["type_order"]), state["n_batches"], settings, torch.Generator(device)
    )
    network.load_state_dict({name: torch.tensor(values) for name, values in state["network"].items()})
    unrotated, probabilities = network.represent(layers.mul_(state["layer_scale"]), uncorrected)
    scores = _array(unrotated.sub_(stored["center"]) @ stored["axes"])
    return _embedding(scores, probabilities, uncorrected, joint[n_anchors:], np.zeros(len(scores), bool), state)


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def _prepared(cells: Cells, settings: Settings, device: torch.device) -> Tensor:
    components = torch.as_tensor(cells.components, device=device)
    return normalize(components) if settings.denoise else components


def _scale_for_network(values: Tensor) -> float:
    """Return the factor at which the network sees entries of mean square 1."""
    return 1 / (INPUT_LENGTH * float(values.square().mean().sqrt()))


def _count_axes(network: Autoencoder, n_cells: int, n_comps: int | None) -> int:
    limit = max(1, min(network.n_axes, n_cells - 1))
    if n_comps is None:
        return min(limit, _UNSUPERVISED_AXES + network.types.stop) if network.settings.residual else limit
    if n_comps > limit:
        raise ValueError(f"n_comps can be at most {limit} for these data, not {n_comps}. Lower it or raise `n_lsi`.")
    return n_comps


def _embedding(
    scores: np.ndarray,
    probabilities: Tensor,
    uncorrected: Tensor,
    corrected: Tensor,
    labelled: np.ndarray,
    state: State,
) -> Embedding:
    embedding, order = Embedding(scores, _array(uncorrected), _array(corrected)), state["type_order"]
    if len(order) == 0:
        return embedding
    by_code = np.zeros((len(scores), order.max() + 1), np.float32)
    by_code[:, order] = _array(probabilities)
    guesses = np.where(labelled, -1, _array(probabilities.argmax(dim=1)))
    confidence = by_code.max(axis=1)
    confidence *= familiarity(scores, guesses, state["landmarks"], probabilities.device, state["seed"])
    return replace(embedding, probabilities=by_code, prediction=by_code.argmax(axis=1), confidence=confidence)
