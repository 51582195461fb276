"""From the modalities' matrices to the embedding, for a reference and for new cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._linalg import require_memory
from .._records import IncompleteFitError, Record
from .._validate.evidence import Evidence
from .batches import combine
from .bridge import Bridge, fit_bridges
from .cycle import CycleShare, measure_share
from .features import convolve_features, messages
from .fusion import fuse, fusion_covariance
from .inputs import Cells, Context, QueryView, Targets, View
from .lsi import Recipe, Reduction, reduce_modality, reduce_query
from .model import Embedding, Plan, State, embed_query, fit_model
from .settings import Settings

#: A modality's number, the positions of some of its cells, and their components.
type Pieces = Sequence[tuple[int, np.ndarray, np.ndarray]]

_MIN_CELLS = 3
# The graph layers, the results and the working arrays, as float32 copies of the components.
_COPIES_IN_MEMORY = 10


@dataclass(frozen=True)
class JointFit(Record):
    """The stored model: each modality's LSI, the components' second moments, and the later stages."""

    lsi: list[Recipe]
    covariance: Annotated[np.ndarray, "components components"]
    model: State
    bridges: list[Bridge] = field(default_factory=list)

    def __post_init__(self) -> None:
        if [self.lsi[number].loadings.shape[1] for number in self.main] != self.model.widths.tolist():
            raise IncompleteFitError("lsi", "does not have the model's components")

    @property
    def main(self) -> np.ndarray:
        """The numbers of the modalities that have components of their own in the model."""
        return np.setdiff1d(np.arange(len(self.lsi)), [bridge.number for bridge in self.bridges])


@dataclass(frozen=True)
class Fitted:
    """The ``embedding`` of the cells at ``positions``, each modality's part in it, and the ``record`` to store."""

    positions: np.ndarray
    embedding: Embedding
    views: list[View]
    reductions: list[Reduction]
    components: np.ndarray
    record: JointFit
    evidence: Evidence | None

    def rows_of(self, view: View) -> np.ndarray:
        """Return where a view's cells stand among ours."""
        return np.searchsorted(self.positions, view.cells)


def require_room(n_cells: int, n_components: int) -> None:
    """Refuse at once if the cells' components cannot be held in memory."""
    remedy = "Fit on a sample of the cells, and map the others in parts with `tl.project`."
    require_memory(4 * _COPIES_IN_MEMORY * n_cells * n_components, f"scjegnn on {n_cells:,} cells", remedy)


def fit(
    views: Sequence[View],
    mask: np.ndarray,
    targets: Targets,
    settings: Settings,
    context: Context,
    *,
    prior: sparse.csr_array | None = None,
    n_comps: int | None = None,
    n_steps: int | None = None,
    rng: np.random.Generator,
) -> Fitted:
    """Embed the cells of ``mask``. The ``prior`` is symmetric, over the views' columns side by side."""
    positions = np.flatnonzero(mask)
    require_room(len(positions), sum(view.n_lsi or settings.n_lsi(view.kind == "atac") for view in views))
    settings = settings.adapted(len(positions), has_graph=context.adjacency is not None)
    views = [_fitted_cells(view, mask) for view in views]
    families = _families(views, len(mask), prior)
    reductions = [reduce_modality(view, settings, rng) for view in views]
    share = _cycle_share(views, positions, targets, context, rng) if settings.residual else None
    if not settings.component_nodes:
        reductions = convolve_features(reductions, prior, context.send)

    # Modalities that share no cell with the strongest family are translated into its components.
    is_main = families == np.bincount(families, [own.worth for own in reductions]).argmax()
    widths = [own.scores.shape[1] for own, main in zip(reductions, is_main, strict=True) if main]
    pieces = [(number, view.cells, reductions[number].scores) for number, view in enumerate(views)]
    scores, observed = _side_by_side(pieces, positions, np.flatnonzero(is_main), widths)
    covariance = fusion_covariance(scores, widths, observed)
    patterns = fuse(scores, widths, observed, covariance)
    bridges = []
    for number in np.flatnonzero(~is_main).tolist():
        assert prior is not None
        cross = _linked_covariance(views, reductions, number, np.flatnonzero(is_main), prior, context)
        bridges += fit_bridges(number, reductions[number].scores, scores[observed.any(axis=1)], cross, rng)
    cells = _cells(scores, patterns, pieces, bridges, positions, context)

    plan = Plan(widths, [own.worth for own, main in zip(reductions, is_main, strict=True) if main], share)
    embedding, state, evidence = fit_model(
        cells, plan, targets.of(positions), settings, context, n_comps=n_comps, n_steps=n_steps, rng=rng
    )
    record = JointFit([reduction.recipe for reduction in reductions], covariance, state, bridges)
    return Fitted(positions, embedding, views, reductions, cells.components, record, evidence)


def project(views: Sequence[QueryView], record: JointFit, context: Context) -> tuple[np.ndarray, Embedding]:
    """Embed new cells, and return their positions too."""
    positions = np.flatnonzero(np.bincount(np.concatenate([own.view.cells for own in views])))
    widths, bridges, pieces = record.model.widths.tolist(), record.bridges, []
    for number, view, present in views:
        own = reduce_query(view.matrix, record.lsi[number], present)
        pieces.append((number, view.cells[view.is_measured], own[view.is_measured]))
    scores, observed = _side_by_side(pieces, positions, record.main, widths)
    patterns = fuse(scores, widths, observed, record.covariance)
    cells = _cells(scores, patterns, pieces, bridges, positions, context)
    return positions, embed_query(cells, record.model, context)


def _fitted_cells(view: View, mask: np.ndarray) -> View:
    rows = np.flatnonzero(mask[view.cells] & view.is_measured)
    if len(rows) < _MIN_CELLS:
        raise ValueError(
            f"Only {len(rows)} of the cells used have any value in {view.label}, and {_MIN_CELLS} are needed. "
            "Pass more cells, or choose other `modalities`."
        )
    if view.n_lsi and view.n_lsi > (limit := min(len(rows) - 1, view.matrix.shape[1])):
        raise ValueError(f"n_lsi can be at most {limit} for {view.label}, not {view.n_lsi}.")
    if len(rows) == len(view.cells):
        return view
    return replace(view, matrix=view.matrix.select(rows), cells=view.cells[rows])


def _columns(views: Sequence[View], numbers: Sequence[int] | np.ndarray) -> np.ndarray:
    owners = np.arange(len(views)).repeat([view.matrix.shape[1] for view in views])
    return np.flatnonzero(np.isin(owners, numbers))


def _families(views: Sequence[View], n_cells: int, prior: sparse.csr_array | None) -> np.ndarray:
    """Find the sets of modalities that shared cells join, and check that edges join the sets."""
    observed = np.array([np.bincount(view.cells, minlength=n_cells) > 0 for view in views])
    families = connected_components(observed @ observed.T)[1]
    for number, view in enumerate(views):
        for family in set(families) - {families[number]}:
            others = np.flatnonzero(families == family)
            if prior is None or not prior[_columns(views, [number])][:, _columns(views, others)].nnz:
                raise ValueError(
                    f"{views[others[0]].label} and {view.label} share no cell, and no edge between features joins "
                    "them. Cells are aligned by `obs_names`: check that the barcodes are written the same way in each, "
                    "or build edges with `pp.feature_graph(tss=)` and pass `feature_graph_key`."
                )
    return families


def _linked_covariance(
    views: Sequence[View],
    reductions: Sequence[Reduction],
    number: int,
    main: np.ndarray,
    prior: sparse.csr_array,
    context: Context,
) -> np.ndarray:
    """Return how one modality's components covary with the main ones, over linked features."""
    states, blocks = reductions[number].correlations(), []
    for other in main:
        edges = prior[_columns(views, [other])][:, _columns(views, [number])]
        blocks.append(messages(edges, states, context.send).T @ reductions[other].correlations())
    return np.hstack(blocks)


def _cycle_share(
    views: Sequence[View], positions: np.ndarray, targets: Targets, context: Context, rng: np.random.Generator
) -> CycleShare | None:
    if targets.cycle is None:
        return None
    view = next((view for view in views if view.kind == "rna"), views[0])
    found = measure_share(
        view.matrix, view.is_counts, targets.cycle[view.cells], combine(context.batches[view.cells]), rng
    )
    return found and replace(found, cells=np.searchsorted(positions, view.cells[found.cells]))


def _side_by_side(
    pieces: Pieces, positions: np.ndarray, main: np.ndarray, widths: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.zeros((len(positions), sum(widths)), np.float32)
    observed = np.zeros((len(positions), len(widths)), bool)
    for number, cells, own in pieces:
        if number in main:
            place = main.tolist().index(number)
            rows, start = np.searchsorted(positions, cells), sum(widths[:place])
            scores[rows, start : start + widths[place]], observed[rows, place] = own, True
    return scores, observed


def _cells(
    scores: np.ndarray,
    patterns: np.ndarray,
    pieces: Pieces,
    bridges: Sequence[Bridge],
    positions: np.ndarray,
    context: Context,
) -> Cells:
    """Give the cells that have only translated modalities their components, and gather the rest of a `Cells`."""
    is_empty = ~scores.any(axis=1)
    for number, cells, own in pieces:
        for bridge in (bridge for bridge in bridges if bridge.number == number):
            rows = np.searchsorted(positions, cells)
            scores[rows[is_empty[rows]]] += bridge.translate(own[is_empty[rows]])
    batches = context.batches[positions]
    # Filled-in components differ from measured ones as one batch does from another.
    batches[:, 0] = combine(np.c_[batches[:, 0], patterns])
    return Cells(scores, batches, None if context.adjacency is None else context.adjacency[positions][:, positions])
