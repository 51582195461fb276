"""The joint embedding of several modalities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import _embed, _slots
from .._keywords import check_choice, check_count
from .._messages import logger, warn
from .._slots import AUTO, Assay, Data, Fit, MaskVar, PerModality, Projection, QueryAssay, Slots
from .._slots.assays import for_each
from .._slots.modalities import choose_modalities, list_modalities
from ._scjegnn_cells import as_projection, embed_new_cells, read_context, reduce_assays, require_room
from ._scjegnn_report import describe_features, summarize


def scjegnn(
    data: Data,
    *,
    batch_key: str | None = None,
    label_key: str | None = None,
    unlabeled_category: object = None,
    modalities: str | Sequence[str] | None = None,
    layer: PerModality[str | None] = None,
    mask_var: PerModality[MaskVar] = AUTO,
    mask_obs: str | np.ndarray | None = None,
    n_comps: int | None = None,
    n_lsi: PerModality[int | None] = None,
    n_neighbors: int | None = None,
    graph_key: str | None = None,
    cell_cycle: bool = True,
    n_steps: int | None = None,
    flavor: Literal["default", "original"] = "default",
    backend: Literal["torch", "dgl"] = "torch",
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Embed cells from all their modalities at once, remove batch effects, and annotate the unlabelled cells.

    Each modality is reduced by LSI, the components are convolved over a graph of cells and components, and an
    autoencoder gives the embedding. Pass counts; values that are already normalised are not normalised again. Cells
    that lack a modality are embedded with the rest. :func:`~scgev.tl.project` maps new cells, and takes ``batch_key``,
    ``graph_key`` (by default the fit's, where the query has them) and ``backend``.

    Parameters
    ----------
    data
        A MuData, an AnnData with several ``var["feature_types"]``, or an AnnData of one modality.
    batch_key
        The column of ``obs`` with the batches to remove.
    label_key
        The column of ``obs`` with cell types. Cells with a missing value are unlabelled.
    unlabeled_category
        A value of ``label_key`` that also means unlabelled.
    modalities
        The modalities or feature types to use. By default all.
    layer
        The matrix to use, or a dict by modality. By default ``layers["counts"]`` where it exists, else ``X``.
    mask_var
        A boolean array or column of ``var``, or a dict by modality. By default ``highly_variable`` where it exists.
    mask_obs
        The cells to fit on, as a boolean array or column of ``obs``. The others are mapped as a query would be.
    n_comps
        The embedding's dimension. By default 32 plus the number of types, or fewer where the data have fewer.
    n_lsi
        The LSI components to compute, or a dict by modality. By default 56 for peaks and 88 for other features, or
        fewer in a small matrix. The last one marks the noise floor.
    n_neighbors
        The nearest neighbours that each cell is linked to: 15, or none in the original flavor.
    graph_key
        An entry of ``obsp``, such as spatial adjacency, with further edges between cells.
    cell_cycle
        Whether to preserve the cell cycle, from ``obs["S_score"]`` and ``obs["G2M_score"]`` or else from the genes.
    n_steps
        Training steps of 256 cells. By default 5 √cells, within 150 (original flavor: 1,000) and 4,000.
    flavor
        ``"original"`` is the published method.
    backend
        The library that runs the graph convolutions.
    key_added
        The key in ``obsm`` and ``uns``, and the prefix of the other slots.
    rng
        The seed.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_scjegnn"]``
        The embedding, for ``scanpy.pp.neighbors(use_rep="X_scjegnn")``.
    ``obsm["scjegnn_lsi"]``, ``obsm["scjegnn_edges"]``
        The joined LSI components before and after batch correction. The latter weigh the cell-feature edges.
    ``obs["scjegnn_pred"]``, ``obs["scjegnn_confidence"]``, ``obsm["scjegnn_probabilities"]``
        With labels: each cell's predicted type, a confidence that is low for a type never seen, and the probabilities
        in the order of the prediction's categories.
    ``uns["scjegnn"]``
        The fit, with the network's weights.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(400, n_genes=500, n_peaks=1000)
    >>> scgev.tl.scjegnn(mdata, batch_key="batch", label_key="cell_type", n_comps=20, n_steps=100)
    >>> mdata.obsm["X_scjegnn"].shape
    (400, 20)
    """
    settings = _choose_settings(flavor, n_neighbors, n_comps=n_comps, n_steps=n_steps, n_lsi=n_lsi)
    data = _slots.prepare(data, copy)
    keys, mask = _slots.slot_keys(data, "scjegnn", key_added), _slots.read_mask_obs(data, mask_obs)
    context = read_context(data, mask, batch_key, graph_key, backend, device)
    response = None
    available = list_modalities(data, split=True)
    sizes = for_each(available, n_lsi, None)
    mask = mask & np.isin(
        np.arange(data.n_obs), np.concatenate([own.cells for own in choose_modalities(available, modalities)])
    )
    if label_key is not None:
        response = _slots.read_response(data, label_key, mask, labels=True, unlabeled_category=unlabeled_category)
    assays = _slots.read_assays(
        data, modalities=modalities, layer=layer, mask_var=mask_var, device=device, prefer_counts=True
    )
    require_room(mask.sum(), sum(sizes[assay.name] or settings.n_lsi(assay.kind == "atac") for assay in assays))
    cycle = _read_cycle(data, assays, device) if cell_cycle else None

    generator = np.random.default_rng(rng)
    reduced = reduce_assays(assays, mask, sizes, settings, context, generator)
    used = reduced.positions
    labels = np.full(len(used), -1) if response is None else response.codes[used]
    embedding, state = _embed.fit_model(
        reduced.cells,
        reduced.widths,
        labels,
        None if cycle is None else cycle[used],
        settings,
        n_comps=n_comps,
        n_steps=n_steps,
        send=context.send,
        device=context.device,
        rng=generator,
    )
    columns = {"batch_key": batch_key, "label_key": label_key, "graph_key": graph_key}
    fit = _slots.make_fit(
        "scjegnn",
        keys,
        params=columns | {"flavor": flavor, "backend": backend, "n_comps": embedding.scores.shape[1]},
        assays={number: assay.record() for number, assay in enumerate(assays)},
        lsi={number: reduction.recipe for number, reduction in enumerate(reduced.reductions)},
        covariance=reduced.covariance,
        model=state,
        levels=None if response is None else response.levels,
        label_cells=None if response is None else data.obs_names[used[labels >= 0]].to_numpy(object),
        features=describe_features(reduced, embedding.scores),
        summary=summarize(data, reduced, labels, embedding.scores, state),
    )
    results = [(used, embedding)]
    if others := _masked_out(assays, mask):
        results.append(embed_new_cells(others, fit, context))
    _slots.write(data, *as_projection(results, fit, data.n_obs).slots(keys), Slots(uns={keys.uns: fit}))
    return data if copy else None


def project(
    query: Data,
    fit: Fit,
    *,
    layer: PerModality[str | None],
    device: str,
    batch_key: str | None = None,
    graph_key: str | None = None,
    backend: str = "torch",
) -> Projection:
    """Embed and annotate new cells, from whichever of the fit's modalities they have."""
    params = fit["params"]
    if batch_key is None and "batch_key" in params and _slots.has_column(query, params["batch_key"]):
        batch_key = params["batch_key"]
    if graph_key is None and "graph_key" in params:
        try:
            _slots.read_graph(query, params["graph_key"])
            graph_key = params["graph_key"]
        except KeyError:
            warn(f"The query has no graph {params['graph_key']!r}, which the fit used. Pass its own as `graph_key`.")
    require_room(query.n_obs, fit["model"]["widths"].sum())
    context = read_context(query, np.ones(query.n_obs, bool), batch_key, graph_key, backend, device)
    records = [fit["assays"][str(number)] for number in range(len(fit["assays"]))]
    ends = np.cumsum([len(record["var_names"]) for record in records])
    importance = np.split(np.square(fit["features"]["weights"]).sum(axis=1), ends[:-1])
    found = _slots.read_query(
        query, records, importance=importance, layer=layer, device=device, prefer_counts=True, optional=True
    )
    assays = {number: own for number, own in enumerate(found) if own is not None}
    if lacking := [record["name"] for record, own in zip(records, found, strict=True) if own is None]:
        logger.info("The query has no %s, so it is mapped from the other modalities.", " or ".join(map(repr, lacking)))
    return as_projection([embed_new_cells(assays, fit, context)], fit, query.n_obs)


def _choose_settings(flavor: str, n_neighbors: int | None, **sizes: PerModality[int | None]) -> _embed.Settings:
    check_choice("flavor", flavor, tuple(_embed.FLAVORS))
    for name, given in (sizes | {"n_neighbors": n_neighbors}).items():
        least = 0 if name == "n_neighbors" else 1
        for value in given.values() if isinstance(given, Mapping) else [given]:
            if value is not None:
                check_count(name, value, least)
    settings = _embed.FLAVORS[flavor]
    return settings if n_neighbors is None else replace(settings, n_neighbors=n_neighbors)


def _read_cycle(data: Data, assays: list[Assay], device: str) -> np.ndarray | None:
    genes = next((assay for assay in assays if assay.kind == "rna"), None)
    if genes is None and any(source.kind == "rna" for source in list_modalities(data, split=True)):
        return None  # scores in `obs`, too, come from the RNA that was left out
    scores = _slots.read_cell_cycle(data, layer=genes.layer if genes else None, device=device)
    if scores is None:
        logger.info("Too few cell-cycle genes were found, so scjegnn runs without its cell-cycle loss.")
    return scores


def _masked_out(assays: list[Assay], mask: np.ndarray) -> dict[int, QueryAssay]:
    return {
        number: QueryAssay(assay.on(assay.cells[~mask[assay.cells]]), np.arange(len(assay.columns)))
        for number, assay in enumerate(assays)
        if not mask[assay.cells].all()
    }
