"""The stages after LSI, run in order: to fit a reference, and with its stored state to embed a query."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from .._records import IncompleteFitError, Record
from .._validate.evidence import Evidence
from .._validate.head import Prediction
from .annotation import Annotator, assess
from .axes import principal_axes, type_metric
from .backends import Backend, in_float64
from .batches import combine, correct
from .cycle import CycleShare, with_cycle_share
from .graph import ComponentNodes, cell_edges, convolve, diffuse
from .inputs import Cells, Context, Targets
from .labels import adapt_shares, sample_evenly
from .landmarks import familiarity
from .network import INPUT_LENGTH, Autoencoder
from .settings import Settings
from .training import Examples, train

_MAX_ANCHORS = 10_000
# In a large query, neighbours among this many cells average the noise away as well as the very nearest do.
_SENDERS = 4096
_UNSUPERVISED_AXES = 32
# The probabilities of a classifier with this many examples count by half.
_LABELS_FOR_HALF = 300


@dataclass(frozen=True)
class Embedding:
    """Results for each cell. The last two need labels."""

    scores: np.ndarray
    uncorrected: np.ndarray
    corrected: np.ndarray
    probabilities: np.ndarray | None = None
    prediction: Prediction | None = None


@dataclass(frozen=True)
class State(Record):
    """What a query needs of the stages after LSI. The network numbers the types as ``type_order`` lists them."""

    settings: dict[str, Any]
    widths: Annotated[np.ndarray, "modalities"]
    gains: Annotated[np.ndarray, "modalities"]
    type_order: Annotated[np.ndarray, "types"]
    type_counts: Annotated[np.ndarray, "types"]
    n_batches: int
    anchors: Annotated[np.ndarray, "anchors components"]
    layer_scale: float
    input_scale: float
    network: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]
    center: Annotated[np.ndarray, "unrotated"]
    axes: Annotated[np.ndarray, "unrotated comps"]
    seed: int
    annotator: Annotator | None = None
    component_nodes: dict[str, np.ndarray] | None = None
    landmarks: dict[str, np.ndarray] | None = None

    def restore_network(self, device: torch.device) -> Autoencoder:
        """Rebuild the trained network."""
        sizes = self.widths.tolist(), len(self.type_order), self.n_batches
        network = Autoencoder(*sizes, Settings(**self.settings), torch.Generator(device))
        try:
            network.load_state_dict({name: torch.tensor(values) for name, values in self.network.items()})
        except RuntimeError as error:
            raise IncompleteFitError("model/network", "lacks weights, or has some of another shape") from error
        return network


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
) -> tuple[Embedding, State, Evidence | None]:
    """Embed the cells, and return what a query will need."""
    # Types are numbered as they appear, so that renaming them changes nothing.
    labels, type_order = pd.factorize(np.where(targets.labels < 0, np.nan, targets.labels))
    n_cells, n_types, batches, device = len(labels), len(type_order), combine(cells.batches), context.device
    cycle = targets.cycle
    n_labelled = np.count_nonzero(labels >= 0)
    settings = replace(settings, label_gain=settings.label_gain * float(n_labelled / (n_labelled + _LABELS_FOR_HALF)))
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
    layer_scale, input_scale = _scales(layers, uncorrected, settings)
    examples = Examples(
        layers.contiguous() if settings.unit_length else layers.mul_(layer_scale),
        uncorrected if settings.unit_length else uncorrected * input_scale,
        torch.tensor(labels, device=device),
        # Scores on a larger scale than scanpy's would drown the other losses.
        torch.tensor(cycle / max(1, np.nan_to_num(cycle).std()), dtype=torch.float32, device=device),
    )
    curves = train(network, examples, n_steps or settings.count_steps(n_cells))

    gains, counts = settings.cross_modal_gain * _balance(np.array(plan.worths)), np.bincount(labels[labels >= 0])
    unrotated, probabilities = _represent(network, layers, examples.uncorrected, batches, gains, counts)
    center = unrotated.mean(dim=0)
    axes = _choose_axes(unrotated.sub_(center), examples.labels, plan, settings, n_axes)
    state = State(
        settings=asdict(settings),
        widths=np.array(plan.widths),
        gains=gains,
        type_order=type_order.astype(int),
        type_counts=counts,
        n_batches=int(batches.max()) + 1,
        anchors=_array(corrected[sample_evenly(labels, _MAX_ANCHORS, rng)]),
        layer_scale=layer_scale,
        input_scale=input_scale,
        network={name: _array(values) for name, values in network.state_dict().items()},
        curves=curves,
        center=_array(center),
        axes=_array(axes),
        seed=int(rng.integers(2**31)),
        component_nodes={"degrees": _array(nodes.degrees), "states": _array(nodes.states)} if nodes else None,
    )
    embedding = Embedding(_array(unrotated @ axes), _array(uncorrected), _array(corrected))
    if targets.design is None:
        return embedding, state, None
    del examples, unrotated  # the peak of memory comes next
    last, known, unknown = _array(layers[-1]), np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    annotator, held_out, evidence = assess(targets.design, last[known], embedding.corrected[known], rng)
    by_code, parts = _by_code(probabilities, state), [Prediction.of(held_out)]
    by_code[known] = held_out
    if len(unknown):
        inputs = by_code[unknown], last[unknown], embedding.corrected[unknown], rng.permutation(len(unknown))
        by_code[unknown], new = annotator.predict(*inputs)
        parts.append(new)
    prediction = Prediction.joined(parts, [known, unknown][: len(parts)], n_cells)
    embedding = replace(embedding, probabilities=by_code, prediction=prediction)
    return embedding, replace(state, annotator=annotator), evidence


def embed_query(cells: Cells, state: State, context: Context) -> Embedding:
    """Move new batches onto the reference's anchor cells, join their graph, and apply the trained network."""
    device, batches, network = context.device, combine(cells.batches), state.restore_network(context.device)
    anchors, center, axes = (torch.tensor(own, device=device) for own in (state.anchors, state.center, state.axes))
    settings, n_anchors, rng = network.settings, len(anchors), np.random.default_rng(state.seed)
    uncorrected, columns = _prepared(cells, settings, device), np.r_[np.zeros(n_anchors, int), batches + 1][:, None]
    joint = correct(torch.cat([anchors, uncorrected]), columns, settings, rng, onto_first=True)
    adjacency, nodes = cells.adjacency, None
    if adjacency is not None:
        adjacency = sparse.block_diag([sparse.csr_array((n_anchors, n_anchors)), adjacency], "csr")
    if stored := state.component_nodes:
        nodes = ComponentNodes(**{name: torch.tensor(values, device=device) for name, values in stored.items()})
    senders, n_senders = None, max(_SENDERS, 4 * settings.n_neighbors)
    if nodes is None and len(joint) > 8 * n_senders:
        senders = rng.choice(len(joint), n_senders, replace=False)
    layers, inputs = _run_graph(joint, adjacency, settings, context.send, nodes, senders)[0][:, n_anchors:], uncorrected
    if not settings.unit_length:
        layers, inputs = layers.mul_(state.layer_scale), uncorrected * state.input_scale
    unrotated, probabilities = _represent(network, layers, inputs, batches, state.gains, state.type_counts)
    embedding = Embedding(_array(unrotated.sub_(center) @ axes), _array(uncorrected), _array(joint[n_anchors:]))
    if len(state.type_order) == 0:
        return embedding
    by_code = _by_code(probabilities, state)
    if state.annotator is not None:
        order = rng.permutation(len(by_code))
        by_code, prediction = state.annotator.predict(by_code, _array(layers[-1]), embedding.corrected, order)
    elif state.landmarks is not None:
        guesses = _array(probabilities.argmax(dim=1))
        prediction = Prediction.of(by_code).doubted(
            familiarity(embedding.scores, guesses, state.landmarks, device, state.seed)
        )
    else:
        raise IncompleteFitError("model/annotator", "is missing")
    return replace(embedding, probabilities=by_code, prediction=prediction)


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
    senders: np.ndarray | None = None,
) -> tuple[Tensor, ComponentNodes | None]:
    features = diffuse(features, adjacency, settings.diffusion_steps, send)
    neighbors = cell_edges(features, settings, adjacency, senders) if settings.neighbor_weight else None
    return convolve(features, neighbors, settings, send, frozen)


def _balance(worths: np.ndarray) -> np.ndarray:
    """Compare each modality's signal with the others'. Agreement between unequal ones is mostly the weaker's noise."""
    others = worths.sum() - worths
    return np.minimum(worths, others) / np.maximum(worths, others)


def _scales(layers: Tensor, uncorrected: Tensor, settings: Settings) -> tuple[float, float]:
    """Return the factors that bring the network's two inputs into its working range."""
    if settings.unit_length:
        return 1.0, 1.0
    length, input_length = (float(own.square().sum(dim=1).mean().sqrt()) for own in (layers[-1], uncorrected))
    if settings.residual:
        return 1 / length, 1 / input_length
    entry = float(layers[0].square().mean().sqrt())
    return 1 / (INPUT_LENGTH * entry), 1 / (INPUT_LENGTH * input_length)


def _represent(
    network: Autoencoder,
    layers: Tensor,
    uncorrected: Tensor,
    batches: np.ndarray,
    gains: np.ndarray,
    counts: np.ndarray,
) -> tuple[Tensor, Tensor]:
    """Return the embedding before its rotation, and the class probabilities."""
    settings = network.settings
    latent, refined = network.represent(layers, uncorrected, gains.tolist())
    probabilities = latent[:, network.types].softmax(dim=1)
    if settings.adapt_shares and network.types.stop:
        probabilities = adapt_shares(probabilities, batches, counts)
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


def _choose_axes(centered: Tensor, labels: Tensor, plan: Plan, settings: Settings, n_axes: int) -> Tensor:
    basis = torch.eye(centered.shape[1], device=centered.device)
    if settings.residual:
        width = sum(plan.widths)
        basis[:width, :width] = type_metric(centered[:, :width], labels, settings.type_discount)
        basis[-2:] *= _cycle_weight(centered, plan.cycle.share if plan.cycle else 0)
    axes = principal_axes(centered.T @ centered, basis, n_axes)
    return with_cycle_share(centered, axes, plan.cycle) if plan.cycle else axes


def _by_code(probabilities: Tensor, state: State) -> np.ndarray:
    by_code = np.zeros((len(probabilities), state.type_order.max() + 1), np.float32)
    by_code[:, state.type_order] = _array(probabilities)
    return by_code
