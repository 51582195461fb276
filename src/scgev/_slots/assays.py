"""Reading the matrix of an AnnData, or of each modality."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._linalg import Matrix, NonFiniteError
from .calls import Key
from .columns import Data, as_mask, frame_column, names_of, not_found, within
from .modalities import Modality, choose_modalities, list_modalities
from .values import Kind, classify, describe

type PerModality[T] = T | Mapping[str, T]
type MaskVar = Key | np.ndarray | None

#: The default of ``mask_var``: ``var["highly_variable"]`` where it exists.
AUTO = "auto"


@dataclass(frozen=True)
class Assay:
    """One checked matrix: ``cells`` of the whole object by ``columns`` of ``source.adata``."""

    source: Modality
    matrix: Matrix
    cells: np.ndarray
    columns: np.ndarray
    layer: str | None

    @property
    def name(self) -> str:
        """The modality's name or feature type. It is the user's text."""
        return self.source.name

    @property
    def modality(self) -> str | None:
        """The key in ``mdata.mod``, or None in an AnnData."""
        return self.source.key

    @property
    def kind(self) -> str:
        """One of "rna", "atac", "protein" and "other"."""
        return self.source.kind

    @property
    def var_names(self) -> np.ndarray:
        """The names of the matrix's columns."""
        return names_of(self.source.adata.var)[self.columns].to_numpy(object)

    @cached_property
    def values(self) -> Kind:
        """Whether the matrix holds "counts", "normalized" or "scaled" values."""
        return classify(self.matrix)

    def on(self, cells: np.ndarray) -> Assay:
        """Keep these cells, positions in the whole object that this assay has, in this order."""
        rows = pd.Index(self.cells).get_indexer(cells)
        assert (rows >= 0).all()
        return replace(self, matrix=self.matrix.select(rows), cells=cells)

    def record(self) -> dict[str, Any]:
        """Return what `read_query` needs; store it in the fit."""
        every_name = names_of(self.source.adata.var)
        return {
            "name": self.name,
            "kind": self.kind,
            "is_whole_object": self.source.is_whole_object,
            "layer": self.layer or "",
            "var_names": self.var_names,
            "columns": self.columns,
            "repeated": self.source.repeated_names()[self.columns],
            "fingerprint": fingerprint(every_name),
            "values": describe(self.matrix),
        }


def fingerprint(names: pd.Index) -> str:
    """Identify a list of names and their order."""
    return hashlib.sha256("\0".join(map(str, names.tolist())).encode()).hexdigest()


def read_assays(
    data: Data,
    *,
    modalities: str | Sequence[str] | None = None,
    layer: PerModality[str | None] = None,
    mask_var: PerModality[MaskVar] = AUTO,
    device: str | torch.device = "auto",
    prefer_counts: bool = False,
    split: bool = True,
) -> list[Assay]:
    """Read each modality, or those named and in that order; one pass over each.

    ``split`` cuts an AnnData by ``var["feature_types"]``. ``prefer_counts`` makes ``layers["counts"]`` the default.
    """
    available = list_modalities(data, split=split)
    chosen = choose_modalities(available, modalities)
    _check_linked(chosen)
    layers, masks = for_each(available, layer, None), for_each(available, mask_var, AUTO)
    # Every name is checked before the first pass.
    plans = [
        (
            source,
            choose_layer(source, layers[source.name], "counts" if prefer_counts else None),
            _choose_columns(source, masks[source.name]),
        )
        for source in chosen
    ]
    return [load_assay(*plan, device) for plan in plans]


def read_assay(
    data: Data,
    *,
    kind: str | None = None,
    modality: str | None = None,
    layer: str | None = None,
    mask_var: MaskVar = AUTO,
    device: str | torch.device = "auto",
    prefer_counts: bool = False,
) -> Assay:
    """Read the one matrix that a call works on: ``modality``, else the only one, else the one of this ``kind``."""
    split = kind is not None or modality is not None
    available = list_modalities(data, split=split)
    if modality is None and len(available) > 1:
        fitting = [source.name for source in available if source.kind == kind]
        if len(fitting) != 1:
            names = [source.name for source in available]
            raise ValueError(f"This call takes one modality, but the object has {names}. Pass one of them alone.")
        modality = fitting[0]
    return read_assays(
        data,
        modalities=modality,
        layer=layer,
        mask_var=mask_var,
        device=device,
        prefer_counts=prefer_counts,
        split=split,
    )[0]


def shared_cells(assays: Sequence[Assay | Modality]) -> np.ndarray:
    """Return the positions of the cells that every assay has."""
    cells = np.flatnonzero(np.bincount(np.concatenate([assay.cells for assay in assays])) == len(assays))
    if len(cells) == 0:
        raise ValueError(
            f"The modalities {[assay.name for assay in assays]} share no cell. They are aligned by `obs_names`; "
            "check that the barcodes are written the same way in each."
        )
    return cells


def _check_linked(sources: list[Modality]) -> None:
    for source in sources:
        others = [other for other in sources if other is not source]
        if others and not any(np.isin(source.cells, other.cells).any() for other in others):
            shared_cells([source, others[0]])


def for_each(available: list[Modality], value: Any, default: Any) -> dict[str, Any]:
    """Expand a keyword that is given once, or in a dict by modality."""
    if not isinstance(value, Mapping):
        return {source.name: value for source in available}
    given = {choose_modalities(available, name)[0].name: own for name, own in value.items()}
    return {source.name: given.get(source.name, default) for source in available}


def choose_layer(source: Modality, layer: str | None, preferred: str | None) -> str | None:
    """Return the layer asked for, else the preferred one where it exists, else None for ``X``."""
    layers = source.adata.layers
    if layer is None:
        layer = preferred if preferred and preferred in layers else None
    elif layer == "X" and layer not in layers:
        layer = None
    elif (layer := within(layer, "layers", layers)) not in layers:
        raise not_found(layer, f"the layers of {source.label}", layers)
    if layer is None and source.adata.X is None:
        raise ValueError(f"`X` is empty in {source.label}. Name a `layer`.")
    return layer


def _choose_columns(source: Modality, mask_var: MaskVar) -> np.ndarray:
    var, columns = source.adata.var, source.columns
    is_default = isinstance(mask_var, str) and mask_var == AUTO
    if mask_var is None or (is_default and "highly_variable" not in var.columns):
        return columns
    if isinstance(mask_var, str):
        name = "highly_variable" if is_default else within(mask_var, "var", var.columns)
        if name not in var.columns:
            raise not_found(name, f"`var` of {source.label}", var.columns)
        mask_var = frame_column(var, name)
    if np.shape(mask_var) == columns.shape:
        kept = columns[as_mask(mask_var, len(columns), "mask_var")]
    else:
        kept = columns[as_mask(mask_var, source.adata.n_vars, "mask_var")[columns]]
    if len(kept) == 0 and not is_default:
        raise ValueError(f"`mask_var` selects no feature of {source.label}.")
    # In a joint AnnData, variable features are often marked among the genes alone.
    return kept if len(kept) else columns


def load_assay(source: Modality, layer: str | None, columns: np.ndarray, device: str | torch.device) -> Assay:
    """Open a matrix and check its values."""
    adata = source.adata
    matrix = Matrix(adata.X if layer is None else adata.layers[layer], device).select(columns=columns)
    try:
        matrix.profile()
    except NonFiniteError as error:
        raise ValueError(
            f"{'X' if layer is None else f'Layer {layer!r}'} of {source.label} has NaN or infinity, first at cell "
            f"{names_of(adata.obs)[error.row]!r} and feature {names_of(adata.var)[columns[error.column]]!r}. "
            "Remove or impute those values, or leave the features out with `mask_var`."
        ) from None
    return Assay(source, matrix, source.cells, columns, layer)
