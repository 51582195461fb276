"""The joint embedding of several modalities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import _embed, _slots
from .._keywords import check_choice, check_count
from .._slots import AUTO, Data, Fit, Key, MaskVar, PerModality, Projection, Slots, joint, public
from .._slots.assays import for_each
from .._slots.feature_graph import read_feature_graph
from .._slots.modalities import list_modalities


@public
def scjegnn(
    data: Data,
    *,
    batch_key: Key | Sequence[Key] | None = None,
    label_key: Key | None = None,
    unlabeled_category: object = None,
    sample_key: Key | Literal[False] | None = None,
    modalities: str | Sequence[str] | None = None,
    layer: PerModality[Key | None] = None,
    mask_var: PerModality[MaskVar] = AUTO,
    mask_obs: Key | np.ndarray | None = None,
    n_comps: int | None = None,
    n_lsi: PerModality[int | None] = None,
    n_neighbors: int | None = None,
    graph_key: Key | None = None,
    feature_graph_key: Key | None = None,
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

    LSI gives each gene, peak and protein a state, the states are convolved over a graph of features and cells, and an
    autoencoder gives the embedding. Pass counts; values that are already normalised are not normalised again. Cells
    that lack a modality are embedded with the rest. :func:`~scgev.tl.project` maps new cells, and takes ``batch_key``,
    ``graph_key`` (by default the fit's, where the query has them) and ``backend``.

    Parameters
    ----------
    data
        A MuData, an AnnData with several ``var["feature_types"]``, or an AnnData of one modality.
    batch_key
        The column of ``obs`` with the batches to remove, or several, such as ``["site", "donor"]``.
    label_key
        The column of ``obs`` with cell types. Cells with a missing value are unlabelled.
    unlabeled_category
        A value of ``label_key`` that also means unlabelled.
    sample_key
        The column with the independent samples, which the labels' evidence counts. By default it is looked for.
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
        Also link each cell to this many nearest cells, which smooths the embedding. By default none.
    graph_key
        An entry of ``obsp``, such as spatial adjacency. Cells are averaged over it, so the embedding shows regions.
    feature_graph_key
        An entry of ``varp`` with edges between features, as from :func:`~scgev.pp.feature_graph`. Edges count as far
        as the data bear them out. With it, modalities need share no cell.
    cell_cycle
        Whether to preserve the cell cycle, from ``obs["S_score"]`` and ``obs["G2M_score"]`` or else from the genes.
    n_steps
        Training steps of 256 cells. By default 3 √cells, from 150 (original flavor: 5 √cells, from 1,000) to 4,000.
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
        The joined LSI components before and after batch correction. The cell-cell edges follow the latter.
    ``obs["scjegnn_pred"]``, ``obs["scjegnn_confidence"]``, ``obs["scjegnn_novel"]``
        With labels: each cell's predicted type, the probability that it is right, and whether the cell is like no
        labelled one. Labelled cells are predicted from the others.
    ``obsm["scjegnn_probabilities"]``
        With labels: the probabilities, in the order of the prediction's categories.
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
    if feature_graph_key is not None and settings.component_nodes:
        raise ValueError("The original flavor has no nodes for features. Leave out `flavor` or `feature_graph_key`.")
    data = _slots.prepare(data, copy)
    keys, mask = _slots.slot_keys(data, "scjegnn", key_added), _slots.read_mask_obs(data, mask_obs)
    context = joint.read_context(data, mask, batch_key, graph_key, backend, device)
    sizes, mask = for_each(list_modalities(data, split=True), n_lsi, None), mask & joint.has_modality(data, modalities)
    generator, labels, study, prior = np.random.default_rng(rng), np.full(data.n_obs, -1), None, None
    if label_key is not None:
        response = _slots.read_response(data, label_key, mask, labels=True, unlabeled_category=unlabeled_category)
        # A generator of its own, so that labels leave the stages before them as they are.
        study = _slots.read_study(data, np.flatnonzero(mask), response, generator.spawn(1)[0], sample_key=sample_key)
        labels[study.cells] = study.design.response
    assays = joint.read_counts(data, modalities, layer, mask_var, device)
    if feature_graph_key is not None:
        prior = read_feature_graph(data, feature_graph_key, [(assay.modality, assay.columns) for assay in assays])
    targets = _embed.Targets(
        labels, joint.read_cycle(data, assays, device) if cell_cycle else None, study.design if study else None
    )

    views = [joint.as_view(assay, sizes[assay.name]) for assay in assays]
    fitted = _embed.fit(
        views, mask, targets, settings, context, prior=prior, n_comps=n_comps, n_steps=n_steps, rng=generator
    )

    depths = joint.read_depths(data, assays, fitted.views)
    batch_keys = joint.batch_columns(batch_key)
    params = {
        "batch_key": batch_keys[0] if len(batch_keys) == 1 else batch_keys or None,
        "label_key": label_key,
        "sample_key": study and study.sample_key,
        "graph_key": graph_key,
        "feature_graph_key": feature_graph_key,
        "flavor": flavor,
        "backend": backend,
        "n_comps": fitted.embedding.scores.shape[1],
    }
    fit = _slots.make_fit(
        "scjegnn",
        keys,
        params=params,
        assays={number: assay.record() for number, assay in enumerate(assays)},
        levels=study and study.levels,
        label_cells=_slots.names_of(data.obs)[study.cells] if study and len(study.cells) < data.n_obs else None,
        features=joint.name_features(assays) | _embed.describe_features(fitted),
        summary=_embed.summarize(fitted, depths),
        batches=joint.name_batches(data, batch_key),
        **fitted.record.to_record(),
    )
    fit["samples"] = joint.draw_samples(data, fit, fitted)
    results = [(fitted.positions, fitted.embedding)]
    if others := joint.masked_out(assays, mask):
        results.append(_embed.project(joint.query_views(others), fitted.record, context))
    _slots.write(data, *joint.as_projection(results, fit, data.n_obs).slots(keys), Slots(uns={keys.uns: fit}))
    return data if copy else None


def project(
    query: Data,
    fit: Fit,
    *,
    layer: PerModality[str | None],
    device: str,
    batch_key: str | Sequence[str] | None = None,
    graph_key: str | None = None,
    backend: str = "torch",
) -> Projection:
    """Embed and annotate new cells, from whichever of the fit's modalities they have."""
    model = joint.read_model(fit)
    _embed.require_room(query.n_obs, model.model.widths.sum())
    context = joint.read_query_context(query, fit, batch_key, graph_key, backend, device)
    views = joint.query_views(joint.find_modalities(query, fit, layer, device))
    return joint.as_projection([_embed.project(views, model, context)], fit, query.n_obs)


def _choose_settings(flavor: str, n_neighbors: int | None, **sizes: PerModality[int | None]) -> _embed.Settings:
    check_choice("flavor", flavor, tuple(_embed.FLAVORS))
    for name, given in (sizes | {"n_neighbors": n_neighbors}).items():
        least = 0 if name == "n_neighbors" else 1
        for value in given.values() if isinstance(given, Mapping) else [given]:
            if value is not None:
                check_count(name, value, least)
    settings = _embed.FLAVORS[flavor]
    return settings if n_neighbors is None else replace(settings, n_neighbors=n_neighbors)
