"""Cells to one matrix for each sample."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from .. import _slots
from .._linalg import require_memory
from .._messages import warn
from .._methods.folding.aggregate import aggregate, fill_missing
from .._slots import Data, Key, MaskVar, PerModality, public
from .._slots.pooled_input import embedding_assay, layer_of_sums, read_pooled_cells, told_to_embedding
from .._slots.pseudobulk import MIN_CELLS, build_pseudobulk

_BYTES_PER_VALUE = 48


@public
def pseudobulk(
    data: Data,
    sample_key: Key | Sequence[Key],
    group_key: Key | None = None,
    *,
    min_cells: int = MIN_CELLS,
    obsm: Key | None = None,
    modalities: str | Sequence[str] | None = None,
    layer: PerModality[Key | None] = None,
    mask_var: PerModality[MaskVar] = None,
    mask_obs: Key | np.ndarray | None = None,
    device: str = "auto",
) -> AnnData:
    """Pool the cells of each sample and group, such as a donor's cells of one type.

    Counts are summed, scaled to 10,000 in each slot and modality, and logged, with a correction for the bias that few
    cells give a logarithm. Values that are already normalised are averaged. See :doc:`/methods/folding`.

    Parameters
    ----------
    data
        Cells, in memory, backed or in Dask. The features of all modalities are set side by side. Rows that decoupler or
        ``scanpy.get.aggregate`` has already pooled are taken too, with their cell counts.
    sample_key
        The column of ``obs`` that names each cell's sample, or several such as ``["donor", "condition"]``. Cells
        without one are left out.
    group_key
        The column that names each cell's group. Cells without one are left out. By default there is one group.
    min_cells
        A slot with fewer cells, in any modality, is missing.
    obsm
        Average this embedding, such as ``"X_scjegnn"``, in place of the features.
    modalities
        The modalities to use. By default all.
    layer
        The layer, or one for each modality. By default ``"counts"`` where it exists, else ``X``.
    mask_var
        The features to keep and to measure depth on. By default all; ``highly_variable`` is carried over.
    mask_obs
        The cells to use.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    A new AnnData of samples x (group, gene).

    ``X``
        Log-normalised expression. A missing slot holds its group's mean, not zero.
    ``layers["counts"]``
        The raw sums of every slot. It is named ``"sums"`` where the input is not counts.
    ``obs``
        The columns that are constant within every sample, and ``total_counts``.
    ``var``
        Each column's ``group`` and ``gene``, and its ``modality`` where there are several.
    ``obsm["n_cells"]``
        A table of samples x groups. In its column names what a file cannot hold is written as in a URL: ``%2F`` for
        ``/``, and so ``%25`` for ``%``.
    ``uns["pseudobulk"]``
        ``min_cells``, the keys, and what was read from each modality.

    Examples
    --------
    >>> import scgev
    >>> cells = scgev.datasets.simulate_cohort(n_donors=10)
    >>> donors = scgev.pp.pseudobulk(cells, "donor", "cell_type")
    >>> donors.shape, donors.obsm["n_cells"].shape
    ((10, 1800), (10, 6))
    """
    _slots.require_data(data)
    if not isinstance(min_cells, int | np.integer) or min_cells < 1:
        raise ValueError(f"min_cells must be a positive integer, not {min_cells!r}.")
    mask = _slots.read_mask_obs(data, mask_obs)
    samples = _slots.read_groups(data, sample_key, mask, allow_missing=True)
    groups = _slots.Groups("", np.zeros(data.n_obs, int), np.array(["all"]))
    if group_key is not None:
        groups = _slots.read_groups(data, group_key, samples.codes >= 0, allow_missing=True)
    shape = len(samples.levels), len(groups.levels)
    slots = np.where((samples.codes >= 0) & (groups.codes >= 0), samples.codes * shape[1] + groups.codes, -1)
    pooled = read_pooled_cells(data, slots)
    occupied = np.unique(slots[slots >= 0], return_inverse=True)[1]
    if (largest := int(np.bincount(occupied, None if pooled is None else pooled[slots >= 0]).max())) < min_cells:
        raise ValueError(
            f"No slot has min_cells={min_cells} cells; the largest has {largest}. Lower it, or check that "
            f"{sample_key!r} names samples and not single cells."
        )
    if obsm is not None:
        if not (modalities is layer is mask_var is None):
            raise ValueError(
                "`obsm` takes the place of the features, so leave out `modalities`, `layer` and `mask_var`."
            )
        assays = [embedding_assay(data, obsm, device)]
    else:
        layer = layer if pooled is None or layer is not None else layer_of_sums(data)
        assays = _slots.read_assays(
            data, modalities=modalities, layer=layer, mask_var=mask_var, device=device, prefer_counts=True
        )
    are_counts = [obsm is None and assay.values == "counts" for assay in assays]
    n_slots, n_features = shape[0] * shape[1], sum(assay.matrix.shape[1] for assay in assays)
    what = f"A pseudobulk of {shape[0]:,} samples x {shape[1]:,} groups x {n_features:,} features"
    require_memory(_BYTES_PER_VALUE * n_slots * n_features, what, "Keep fewer features with mask_var, or merge groups.")
    own_slots = [slots[assay.cells] for assay in assays]
    weights = [np.ones(len(assay.cells)) if pooled is None else pooled[assay.cells] for assay in assays]
    by_modality = [np.bincount(own + 1, size, n_slots + 1)[1:] for own, size in zip(own_slots, weights, strict=True)]
    n_cells = np.min(by_modality, axis=0).reshape(shape).astype(int)
    if not n_cells.any():
        raise ValueError("No slot has cells in every modality. Choose some with `modalities`.")
    parts = [
        aggregate(assay.matrix, own, n_slots, counts=counts, pooled=None if pooled is None else size)
        for assay, own, size, counts in zip(assays, own_slots, weights, are_counts, strict=True)
    ]
    sums, expression = (np.hstack(arrays).reshape(*shape, -1) for arrays in zip(*parts, strict=True))
    fill_missing(expression, n_cells >= min_cells)
    if n_empty := int((n_cells.max(axis=1) < min_cells).sum()):
        warn(f"{n_empty:,} samples have no slot of min_cells={min_cells} cells, so their rows hold only the means.")
    pooled_data = build_pseudobulk(
        data, assays, samples, groups, expression=expression, sums=sums, n_cells=n_cells, are_counts=all(are_counts)
    )
    notes = {
        "min_cells": min_cells,
        "sample_key": samples.key if isinstance(sample_key, str) else np.array(sample_key, object),
    }
    pooled_data.uns["pseudobulk"] |= notes | (
        {} if obsm is None else told_to_embedding(data, obsm, pooled_data.obs.columns)
    )
    return pooled_data
