"""Carrying cells between the object's modalities and scJEGNN's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import _embed
from .._embed import Context, Embedding, JointFit, QueryView, View
from .._embed.sample import Sample
from .._linalg import resolve_device
from .._messages import logger, warn
from .._records import IncompleteFitError
from .._validate.head import Prediction
from .assays import Assay, MaskVar, PerModality, read_assays
from .columns import Data, has_column, read_embedding, read_graph
from .cycle import read_cell_cycle
from .depth import read_depth
from .feature_graph import read_feature_graph
from .fits import Fit
from .groups import read_groups
from .modalities import choose_modalities, list_modalities
from .predictions import projection
from .query import QueryAssay, read_query
from .writing import Projection, spread

type BatchKey = str | Sequence[str] | None


def batch_columns(batch_key: BatchKey | np.ndarray) -> list[str]:
    """List the distinct columns that ``batch_key`` names."""
    if batch_key is None:
        return []
    return list(dict.fromkeys(batch_key)) if np.ndim(batch_key) == 1 else [batch_key]  # type: ignore[list-item]


def read_context(
    data: Data, mask: np.ndarray, batch_key: BatchKey, graph_key: str | None, backend: str, device: str
) -> Context:
    """Read and check what both fitting and projection take."""
    batches = []
    for key in batch_columns(batch_key):
        n_batches = len(read_groups(data, key, mask).levels)
        if n_batches > max(mask.sum() / 2, 20):
            raise ValueError(f"{key!r} has {n_batches:,} values, so it is an identifier. Pass the batches.")
        batches.append(read_groups(data, key, allow_missing=True).codes)
    adjacency, target = None if graph_key is None else read_graph(data, graph_key), resolve_device(device)
    columns = np.column_stack(batches or [np.zeros(data.n_obs)]).astype(int)
    return Context(columns, adjacency, _embed.choose_backend(backend, device, target), target)


def read_query_context(
    query: Data, fit: Fit, batch_key: BatchKey, graph_key: str | None, backend: str, device: str
) -> Context:
    """Read a query's batches and graph, by default under the fit's names where it has them."""
    params = fit["params"]
    if batch_key is None:
        batch_key = [key for key in batch_columns(params.get("batch_key")) if has_column(query, key)]
    if graph_key is None and "graph_key" in params:
        try:
            read_graph(query, params["graph_key"])
            graph_key = params["graph_key"]
        except KeyError:
            warn(f"The query has no graph {params['graph_key']!r}, which the fit used. Pass its own as `graph_key`.")
    return read_context(query, np.ones(query.n_obs, bool), batch_key, graph_key, backend, device)


def name_batches(data: Data, batch_key: BatchKey) -> dict[str, np.ndarray] | None:
    """List the ``levels`` of all batch columns as text, and the number of each one's column."""
    levels = [read_groups(data, key, allow_missing=True).levels.astype(str) for key in batch_columns(batch_key)]
    if not levels:
        return None
    return {"levels": np.concatenate(levels), "columns": np.arange(len(levels)).repeat(list(map(len, levels)))}


def number_batches(data: Data, fit: Fit) -> np.ndarray:
    """Return cells x columns: each batch's place among those of `name_batches`, or -1."""
    keys = batch_columns(fit["params"].get("batch_key"))
    numbers = np.full((data.n_obs, max(1, len(keys))), -1)
    for column, key in enumerate(keys):
        if "batches" in fit and has_column(data, key):
            groups, places = (
                read_groups(data, key, allow_missing=True),
                np.flatnonzero(fit["batches"]["columns"] == column),
            )
            found = pd.Index(fit["batches"]["levels"][places]).get_indexer(groups.levels.astype(str))
            numbers[:, column] = np.r_[np.r_[places, -1][found], -1][groups.codes]
    return numbers


def draw_samples(data: Data, fit: Fit, fitted: _embed.Fitted) -> dict[str, Any]:
    """Keep a bounded sample of each modality's counts, from which `get.imputed` can decode without the object."""
    batches, n_views = number_batches(data, fit), np.bincount(np.concatenate([view.cells for view in fitted.views]))
    return {
        str(number): Sample.draw(
            view, fitted.embedding.corrected[fitted.rows_of(view)], batches[view.cells], n_views[view.cells] > 1
        ).to_record()
        for number, view in enumerate(fitted.views)
        if view.is_counts
    }


def has_modality(data: Data, modalities: str | Sequence[str] | None) -> np.ndarray:
    """Mark the cells that any of the modalities lists."""
    chosen = choose_modalities(list_modalities(data, split=True), modalities)
    return np.bincount(np.concatenate([source.cells for source in chosen]), minlength=data.n_obs) > 0


def read_counts(
    data: Data,
    modalities: str | Sequence[str] | None,
    layer: PerModality[str | None],
    mask_var: PerModality[MaskVar],
    device: str,
) -> list[Assay]:
    """Read the modalities one by one, since they need share no cell."""
    return [
        read_assays(data, modalities=own.name, layer=layer, mask_var=mask_var, device=device, prefer_counts=True)[0]
        for own in choose_modalities(list_modalities(data, split=True), modalities)
    ]


def as_view(assay: Assay, n_lsi: int | None = None) -> View:
    """Strip an assay down to its arrays."""
    return View(assay.matrix, assay.cells, assay.source.label, assay.kind, assay.values == "counts", n_lsi)


def read_cycle(data: Data, assays: Sequence[Assay], device: str) -> np.ndarray | None:
    """Return the cell-cycle scores, unless they would come from RNA that was left out."""
    genes = next((assay for assay in assays if assay.kind == "rna"), None)
    if genes is None and any(source.kind == "rna" for source in list_modalities(data, split=True)):
        return None
    scores = read_cell_cycle(data, layer=genes.layer if genes else None, device=device)
    if scores is None:
        logger.info("Too few cell-cycle genes were found, so scjegnn runs without its cell-cycle loss.")
    return scores


def masked_out(assays: Sequence[Assay], mask: np.ndarray) -> dict[int, QueryAssay]:
    """Return the cells outside ``mask`` as a query, by the modality's number."""
    return {
        number: QueryAssay(assay.on(assay.cells[~mask[assay.cells]]), np.arange(len(assay.columns)))
        for number, assay in enumerate(assays)
        if not mask[assay.cells].all()
    }


def find_modalities(query: Data, fit: Fit, layer: PerModality[str | None], device: str) -> dict[int, QueryAssay]:
    """Return whichever of the fit's modalities the query has, by their numbers."""
    records = [fit["assays"][str(number)] for number in range(len(fit["assays"]))]
    ends = np.cumsum([len(record["var_names"]) for record in records])
    importance = np.split(np.square(fit["features"]["weights"]).sum(axis=1), ends[:-1])
    found = read_query(
        query, records, importance=importance, layer=layer, device=device, prefer_counts=True, optional=True
    )
    if lacking := [record["name"] for record, own in zip(records, found, strict=True) if own is None]:
        logger.info("The query has no %s, so it is mapped from the other modalities.", " or ".join(map(repr, lacking)))
    return {number: own for number, own in enumerate(found) if own is not None}


def query_views(found: Mapping[int, QueryAssay]) -> list[QueryView]:
    """Strip a query's assays down to their arrays."""
    return [
        QueryView(number, as_view(part.assay), part.present) for number, own in found.items() for part in own.parts()
    ]


def read_depths(data: Data, assays: Sequence[Assay], fitted: Sequence[View]) -> list[np.ndarray]:
    """Return each modality's log depth in the cells that were fitted."""
    pairs = zip(assays, fitted, strict=True)
    return [read_depth(data, replace(assay, matrix=view.matrix, cells=view.cells)) for assay, view in pairs]


def name_features(assays: Sequence[Assay]) -> dict[str, np.ndarray]:
    """Return the name and the modality of every feature."""
    return {
        "names": np.concatenate([assay.var_names for assay in assays]),
        "modality": np.concatenate([np.full(len(assay.columns), assay.name, object) for assay in assays]),
    }


def as_projection(results: Sequence[tuple[np.ndarray, Embedding]], fit: Fit, n_obs: int) -> Projection:
    """Give each embedded cell its row; a cell with none of the modalities gets missing values."""
    positions = np.concatenate([own for own, _ in results])

    def gathered(name: str) -> np.ndarray:
        return spread(np.concatenate([getattr(embedding, name) for _, embedding in results]), positions, n_obs)

    extra = {"lsi": gathered("uncorrected"), "edges": gathered("corrected")}
    parts = [embedding.prediction for _, embedding in results if embedding.prediction is not None]
    if not parts:
        return Projection(gathered("scores"), extra_obsm=extra | {"probabilities": None})
    prediction = Prediction.joined(parts, [own for own, _ in results], n_obs)
    labelled = projection(gathered("scores"), prediction, "nominal", fit["levels"])
    return replace(labelled, extra_obsm=extra | {"probabilities": gathered("probabilities")})


def read_model(fit: Fit) -> JointFit:
    """Return the stored model, checked against the rest of the fit."""
    model = JointFit.from_record(fit)
    sizes = [len(fit["assays"][number]["var_names"]) for number in sorted(fit["assays"], key=int)]
    if [len(recipe.center) for recipe in model.lsi] != sizes:
        raise IncompleteFitError("lsi", "does not have the features of the fit's modalities")
    if len(model.model.type_order) > len(fit.get("levels", ())):
        raise IncompleteFitError("levels", "does not name every type")
    return model


def read_dgl_graph(data: Data, fit: Fit) -> Any:
    """Gather the edges of a fit's graph from the object."""
    _embed.import_dgl()
    params, model, features, prior = fit["params"], read_model(fit), None, None
    corrected = read_embedding(data, f"{fit['key']}_edges")
    adjacency = read_graph(data, params["graph_key"]) if "graph_key" in params else None
    if not model.model.settings["component_nodes"]:
        found = find_modalities(data, fit, None, "cpu")
        features = _embed.feature_edges(query_views(found), model, data.n_obs)
        if "feature_graph_key" in params:
            sizes = [len(fit["assays"][str(number)]["var_names"]) for number in range(len(fit["assays"]))]
            columns: list[tuple[str | None, np.ndarray]] = [(None, np.full(size, -1)) for size in sizes]
            for number, own in found.items():
                columns[number] = own.assay.modality, spread(own.assay.columns, own.present, sizes[number], -1)
            prior = read_feature_graph(data, params["feature_graph_key"], columns)
    return _embed.dgl_graph(model, corrected, features, adjacency, prior)
