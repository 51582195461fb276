"""Carrying cells between the object's modalities and scJEGNN's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from .. import _embed, _linalg, _slots
from .._embed import Backend, Cells, Embedding, Reduction, Settings
from .._slots import Assay, Data, Fit, Projection, QueryAssay

_MIN_CELLS = 3
# The graph layers, the results and the working arrays, as float32 copies of the components.
_COPIES_IN_MEMORY = 10


@dataclass(frozen=True)
class Context:
    """The batch numbers and the user's graph, over all of the object's cells, and where to compute."""

    batches: np.ndarray
    adjacency: sparse.csr_array | None
    send: Backend
    device: torch.device


@dataclass(frozen=True)
class Reduced:
    """The ``cells`` to fit, at ``positions`` in the object, and each modality's part in them."""

    positions: np.ndarray
    cells: Cells
    assays: list[Assay]
    reductions: list[Reduction]
    widths: list[int]
    covariance: np.ndarray

    def rows_of(self, assay: Assay) -> np.ndarray:
        """Return where an assay's cells stand among ours."""
        return np.searchsorted(self.positions, assay.cells)


def read_context(
    data: Data, mask: np.ndarray, batch_key: str | None, graph_key: str | None, backend: str, device: str
) -> Context:
    """Read and check what both fitting and projection take."""
    batches = np.zeros(data.n_obs, int)
    if batch_key is not None:
        n_batches = len(_slots.read_groups(data, batch_key, mask).levels)
        if n_batches > max(mask.sum() / 2, 20):
            raise ValueError(f"{batch_key!r} has {n_batches:,} values, so it is an identifier. Pass the batches.")
        batches = _slots.read_groups(data, batch_key, allow_missing=True).codes
    adjacency = None if graph_key is None else _slots.read_graph(data, graph_key)
    target = _linalg.resolve_device(device)
    return Context(batches, adjacency, _embed.choose_backend(backend, device, target), target)


def require_room(n_cells: int, n_components: int) -> None:
    """Refuse at once if the cells' components cannot be held in memory."""
    remedy = "Fit on a sample of the cells, and map the others in parts with `tl.project`."
    _linalg.require_memory(4 * _COPIES_IN_MEMORY * n_cells * n_components, f"scjegnn on {n_cells:,} cells", remedy)


def reduce_assays(
    assays: Sequence[Assay],
    mask: np.ndarray,
    sizes: Mapping[str, int | None],
    settings: Settings,
    context: Context,
    rng: np.random.Generator,
) -> Reduced:
    """Run LSI on each modality's cells within ``mask``, and join the results."""
    fitted = []
    for assay in assays:
        cells = assay.cells[mask[assay.cells] & _is_measured(assay)]
        if len(cells) < _MIN_CELLS:
            raise ValueError(
                f"Only {len(cells)} of the cells used have any value in {assay.source.label}, and {_MIN_CELLS} are "
                "needed. Pass more cells, or choose other `modalities`."
            )
        if (size := sizes[assay.name]) and size > (limit := min(len(cells) - 1, len(assay.columns))):
            raise ValueError(f"n_lsi can be at most {limit} for {assay.source.label}, not {size}.")
        fitted.append(assay if len(cells) == len(assay.cells) else assay.on(cells))
    reductions = [
        _embed.reduce_modality(
            own.matrix,
            sizes[own.name],
            settings,
            is_counts=assay.values == "counts",
            is_atac=own.kind == "atac",
            rng=rng,
        )
        for assay, own in zip(assays, fitted, strict=True)
    ]
    widths = [reduction.scores.shape[1] for reduction in reductions]
    positions = np.flatnonzero(mask)
    pieces = {number: (own.cells, reductions[number].scores) for number, own in enumerate(fitted)}
    scores, observed = _side_by_side(pieces, positions, widths)
    covariance = _embed.fusion_covariance(scores, widths, observed)
    cells_to_fit = _fused(scores, observed, widths, covariance, positions, context)
    return Reduced(positions, cells_to_fit, fitted, reductions, widths, covariance)


def embed_new_cells(assays: Mapping[int, QueryAssay], fit: Fit, context: Context) -> tuple[np.ndarray, Embedding]:
    """Embed the cells of ``assays``, which are numbered as the fit's modalities. Return their positions too."""
    pieces = {}
    for number, found in assays.items():
        scores = _embed.reduce_query(found.assay.matrix, fit["lsi"][str(number)], found.present)
        measured = _is_measured(found.assay)
        pieces[number] = found.assay.cells[measured], scores[measured]
    positions, widths = (
        np.flatnonzero(np.bincount(np.concatenate([found.assay.cells for found in assays.values()]))),
        fit["model"]["widths"].tolist(),
    )
    cells = _fused(*_side_by_side(pieces, positions, widths), widths, fit["covariance"], positions, context)
    return positions, _embed.embed_query(cells, fit["model"], send=context.send, device=context.device)


def as_projection(results: Sequence[tuple[np.ndarray, Embedding]], fit: Fit, n_obs: int) -> Projection:
    """Give each embedded cell its row; a cell with none of the modalities gets missing values."""
    positions = np.concatenate([own for own, _ in results])

    def gathered(name: str, fill: float = np.nan) -> np.ndarray:
        values = np.concatenate([getattr(embedding, name) for _, embedding in results])
        return _slots.spread(values, positions, n_obs, fill)

    extra = {"lsi": gathered("uncorrected"), "edges": gathered("edge_weights")}
    if "levels" not in fit:
        return Projection(gathered("scores"), extra_obsm=extra | {"probabilities": None})
    prediction = _slots.label_column(gathered("prediction", -1), fit["levels"])
    extra["probabilities"] = gathered("probabilities")
    return Projection(gathered("scores"), prediction, gathered("confidence"), extra)


def _is_measured(assay: Assay) -> np.ndarray:
    """Mark the cells with any value. A row of zeros is how a single AnnData holds a modality that a cell lacks."""
    return assay.matrix.profile().row_nonzeros > 0


def _side_by_side(
    pieces: Mapping[int, tuple[np.ndarray, np.ndarray]], positions: np.ndarray, widths: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    scores, observed = (
        np.zeros((len(positions), sum(widths)), np.float32),
        np.zeros((len(positions), len(widths)), bool),
    )
    for number, (cells, own) in pieces.items():
        rows, start = np.searchsorted(positions, cells), sum(widths[:number])
        scores[rows, start : start + widths[number]], observed[rows, number] = own, True
    return scores, observed


def _fused(
    scores: np.ndarray,
    observed: np.ndarray,
    widths: list[int],
    covariance: np.ndarray,
    positions: np.ndarray,
    context: Context,
) -> Cells:
    patterns = _embed.fuse(scores, widths, observed, covariance)
    # Filled-in components differ from measured ones as one batch does from another.
    batches = np.unique(context.batches[positions] * (patterns.max() + 1) + patterns, return_inverse=True)[1]
    return Cells(scores, batches, None if context.adjacency is None else context.adjacency[positions][:, positions])
