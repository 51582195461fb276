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

from .axes import principal_axes, type_metric
from .backends import Backend, in_float64
from .batches import combine, correct
from .cycle import CycleShare, with_cycle_share
from .familiarity import choose_landmarks, familiarity, sample_evenly
from .graph import ComponentNodes, cell_edges, convolve, diffuse
from .inputs import Cells, Context, Targets
from .labels import adapt_shares, held_out_probabilities
from .network import INPUT_LENGTH, Autoencoder
from .settings import Settings
from .training import Examples, train

type State = dict[str, Any]

_MAX_ANCHORS = 10_000
_UNSUPERVISED_AXES = 32
_MAX_STEPS = 4000


@dataclass(frozen=True)
class Embedding:
    """Results for each cell. Those that can be None need labels, and ``held_out`` probabilities a fit's own cells."""

    scores: np.ndarray
    uncorrected: np.ndarray
    corrected: np.ndarray
    probabilities: np.ndarray | None = None
    prediction: np.ndarray | None = None
    confidence: np.ndarray | None = None
    held_out: np.ndarray | None = None


@dataclass(frozen=True)
class Plan:
    """What the reduction decided: each modality's components and worth, and the cycle's share of the expression."""

    widths: Sequence[int]
    worths: Sequence[float]
    cycle: CycleShare | None


def fit_model(
    cells: Cells,
    plan: Plan,
    targets: Targets,
    settings: Settings,
    context: Context,
    *,
    n_comps: int | None,
    n_steps: int | None,
    rng: np.random.Generator,
) -> tuple[Embedding, State]:
    """Embed the cells, and return what a query will need."""
    # Types are numbered as they appear, so that renaming them changes nothing.
    labels, type_order = pd.factorize(np.where(targets.labels < 0, np.nan, targets.labels))
    n_cells, n_types, batches, device = len(labels), len(type_order), combine(cells.batches), context.device
    cycle = targets.cycle
    if cycle is None:
        settings, cycle = replace(settings, cell_cycle=0.0), np.zeros((n_cells, 2))
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    network = Autoencoder(plan.widths, n_types, int(batches.max()) + 1, settings, generator)
    n_axes = _count_axes(network, n_cells, n_comps)

    uncorrected = _prepared(cells, settings, device)
    corrected = correct(uncorrected, cells.batches, settings, rng)
    # ReLU's kink lets a difference in the last bit steer the training.
    send = in_float64(context.send) if settings.activation == "relu" else context.send
    layers, nodes = _run_graph(corrected, cells.adjacency, settings, send)
    state: State = {
        "settings": asdict(settings),
        "widths": np.array(plan.widths),
        "gains": settings.cross_modal_gain * _balance(np.array(plan.worths)),
        "type_order": type_order.astype(int),
        "type_counts": np.bincount(labels[labels >= 0]),
        "n_batches": int(batches.max()) + 1,
        "anchors": _array(corrected[sample_evenly(labels, _MAX_ANCHORS, rng)]),
        "component_nodes": nodes and {"degrees": _array(nodes.degrees), "states": _array(nodes.states)},
        **_scales(layers, uncorrected, settings),
    }
    examples = Examples(
        layers.mul_(state["layer_scale"]),
        uncorrected if settings.unit_length else uncorrected * state["input_scale"],
        torch.tensor(labels, device=device),
        # Scores on a larger scale than scanpy's would drown the other losses.
        torch.tensor(cycle / max(1, np.nan_to_num(cycle).std()), dtype=torch.float32, device=device),
    )
    n_steps = n_steps or int(np.clip(5 * n_cells**0.5, settings.min_steps, _MAX_STEPS))
    state["curves"], state["n_held_out"] = train(network, examples, n_steps)

    unrotated, probabilities = _represent(network, layers, examples.uncorrected, batches, state)
    center = unrotated.mean(dim=0)
    unrotated -= center
    basis = torch.eye(len(center), device=device)
    if settings.residual:
        width = sum(plan.widths)
        basis[:width, :width] = type_metric(unrotated[:, :width], examples.labels, settings.type_discount)
        basis[-2:] *= _cycle_weight(unrotated, plan.cycle.share if plan.cycle else 0)
    axes = principal_axes(unrotated.T @ unrotated, basis, n_axes)
    if settings.residual and plan.cycle:
        axes = with_cycle_share(unrotated, axes, plan.cycle)
    scores = _array(unrotated @ axes)
    state |= {
        "network": {name: _array(values) for name, values in network.state_dict().items()},
        "center": _array(center),
        "axes": _array(axes),
        "landmarks": choose_landmarks(scores, labels, rng) if n_types else None,
        "seed": int(rng.integers(2**31)),
    }
    held_out = held_out_probabilities(_array(layers[-1]), targets.labels, targets.folds, rng) if n_types else None
    embedding = _embedding(scores, probabilities, uncorrected, corrected, labels >= 0, state)
    return replace(embedding, held_out=held_out), state


def embed_query(cells: Cells, state: State, context: Context) -> Embedding:
    """Move new batches onto the reference's anchor cells, join their graph, and apply the trained network."""
    settings, device, batches = Settings(**state["settings"]), context.device, combine(cells.batches)
    anchors, center, axes = (torch.tensor(state[name], device=device) for name in ("anchors", "center", "axes"))
    uncorrected, n_anchors = _prepared(cells, settings, device), len(anchors)
    columns, rng = np.r_[np.zeros(n_anchors, int), batches + 1][:, None], np.random.default_rng(state["seed"])
    joint = correct(torch.cat([anchors, uncorrected]), columns, settings, rng, onto_first=True)
    adjacency, nodes = cells.adjacency, None
    if adjacency is not None:
        adjacency = sparse.block_diag([sparse.csr_array((n_anchors, n_anchors)), adjacency], "csr")
    if stored := state.get("component_nodes"):
        nodes = ComponentNodes(**{name: torch.tensor(values, device=device) for name, values in stored.items()})
    layers = _run_graph(joint, adjacency, settings, context.send, nodes)[0][:, n_anchors:].mul_(state["layer_scale"])
    generator = torch.Generator(device)
    network = Autoencoder(state["widths"], len(state["type_order"]), state["n_batches"], settings, generator)
    network.load_state_dict({name: torch.tensor(values) for name, values in state["network"].items()})
    unrotated, probabilities = _represent(network, layers, uncorrected * state["input_scale"], batches, state)
    scores = _array(unrotated.sub_(center) @ axes)
    return _embedding(scores, probabilities, uncorrected, joint[n_anchors:], np.zeros(len(scores), bool), state)


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def _prepared(cells: Cells, settings: Settings, device: torch.device) -> Tensor:
    components = torch.as_tensor(cells.components, device=device)
    return normalize(components) if settings.unit_length else components


def _run_graph(
    features: Tensor,
    adjacency: sparse.csr_array | None,
    settings: Settings,
    send: Backend,
    frozen: ComponentNodes | None = None,
) -> tuple[Tensor, ComponentNodes | None]:
    features = diffuse(features, adjacency, settings.diffusion_steps, send)
    neighbors = cell_edges(features, settings, adjacency) if settings.neighbor_weight else None
    return convolve(features, neighbors, settings, send, frozen)


def _balance(worths: np.ndarray) -> np.ndarray:
    """Compare each modality's signal with the others'. Agreement between unequal ones is mostly the weaker's noise."""
    others = worths.sum() - worths
    return np.minimum(worths, others) / np.maximum(worths, others)


def _scales(layers: Tensor, uncorrected: Tensor, settings: Settings) -> dict[str, float]:
    """Return the factors that bring the network's two inputs into its working range."""
    if settings.unit_length:
        return {"layer_scale": 1.0, "input_scale": 1.0}
    length, input_length = (float(own.square().sum(dim=1).mean().sqrt()) for own in (layers[-1], uncorrected))
    if settings.residual:
        return {"layer_scale": 1 / length, "input_scale": 1 / input_length}
    entry = float(layers[0].square().mean().sqrt())
    return {"layer_scale": 1 / (INPUT_LENGTH * entry), "input_scale": 1 / (INPUT_LENGTH * input_length)}


def _represent(
    network: Autoencoder, layers: Tensor, uncorrected: Tensor, batches: np.ndarray, state: State
) -> tuple[Tensor, Tensor]:
    """Return the embedding before its rotation, and the class probabilities."""
    settings = network.settings
    latent, refined = network.represent(layers, uncorrected, state["gains"].tolist())
    probabilities = latent[:, network.types].softmax(dim=1)
    if settings.adapt_shares and network.types.stop:
        probabilities = adapt_shares(probabilities, batches, state["type_counts"])
    if not settings.residual:
        return latent, probabilities
    return torch.cat([refined, settings.label_gain * probabilities, latent[:, network.cycle]], dim=1), probabilities


def _cycle_weight(centered: Tensor, share: float) -> float:
    """Return the weight at which the predicted scores, the last two columns, supply half of the cycle's share."""
    squares = centered.square().sum(dim=0)
    return float(share / 2 * squares[:-2].sum() / squares[-2:].sum().clamp(min=1e-12)) ** 0.5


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
