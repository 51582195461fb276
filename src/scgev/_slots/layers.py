"""Where a modality keeps its matrices: ``X``, the layers and ``.raw``."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from .._linalg import Matrix
from .columns import frame_column, names_of, not_found, within
from .modalities import Modality

#: Stands for ``.raw`` where a layer is named.
RAW = ".raw"
_COUNTS_NAME = re.compile(r"(raw|umi)s?|((raw|umi)[_. -]?)?counts?", re.IGNORECASE)


@dataclass(frozen=True)
class _RawView:
    """What is read of an AnnData, for its ``.raw``."""

    X: Any
    obs: Any
    var: Any
    n_vars: int
    layers: dict[str, Any] = field(default_factory=dict)


def raw_modality(source: Modality) -> Modality:
    """Return the modality as ``.raw`` has it, often with more features."""
    raw = source.adata.raw
    columns = np.arange(raw.n_vars)
    if len(source.columns) < source.adata.n_vars and "feature_types" in raw.var.columns:
        columns = columns[frame_column(raw.var, "feature_types").astype(str) == source.name]
    return replace(source, adata=_RawView(raw.X, source.adata.obs, raw.var, raw.n_vars), columns=columns, raw_of=source)


def raw_positions(source: Modality) -> np.ndarray | None:
    """Return where each feature of ``var`` stands in ``.raw``, or None unless all can be found."""
    if (raw := getattr(source.adata, "raw", None)) is None or raw.X is None:
        return None
    own, theirs = names_of(source.adata.var), names_of(raw.var)
    if own.equals(theirs):
        return np.arange(len(own))
    positions = theirs.get_indexer(own) if own.is_unique and theirs.is_unique else np.array([-1])
    return positions if (positions >= 0).all() else None


def layer_names(source: Modality) -> list[str]:
    """List the layers, without ``X``."""
    return [name for name in source.adata.layers if name is not None]


def counts_layers(source: Modality) -> list[str]:
    """List the layers whose names promise counts, ``"counts"`` first."""
    return sorted(filter(_COUNTS_NAME.fullmatch, layer_names(source)), key=lambda name: name != "counts")


def has_matrix(source: Modality) -> bool:
    """Tell whether the modality has features with values. One of receptor sequences, say, has none."""
    stores = source.adata.X is not None or layer_names(source) or getattr(source.adata, "raw", None) is not None
    return bool(stores) and len(source.columns) > 0


def choose_layer(source: Modality, layer: str | None, preferred: str | None) -> str | None:
    """Return the layer asked for, else the preferred one where it exists, else None for ``X``.

    Without ``X``, the only matrix that the modality has stands for it.
    """
    layers, raw = layer_names(source), [RAW] * (getattr(source.adata, "raw", None) is not None)
    if layer is None:
        if preferred and preferred in layers:
            return preferred
        if source.adata.X is None and len(layers or raw) == 1:
            return (layers or raw)[0]
    elif layer not in layers:
        if raw and layer in ("raw", RAW):
            return RAW
        layer = None if layer == "X" else within(layer, "layers", layers)
        if layer is not None and layer not in layers:
            raise not_found(layer, f"the layers of {source.label}", layers)
    if layer is None and source.adata.X is None:
        raise ValueError(f"`X` is empty in {source.label}. Name a `layer`" + (f" of {layers}." if layers else "."))
    return layer


def open_layer(source: Modality, layer: str | None, device: str | torch.device) -> Matrix:
    """Open a matrix whose columns are those of ``var``."""
    if layer != RAW:
        return Matrix(source.adata.X if layer is None else source.adata.layers[layer], device)
    if (positions := raw_positions(source)) is None:
        raise ValueError(f"`.raw` of {source.label} lacks some of its features. Pass `raw.to_adata()` instead.")
    return Matrix(source.adata.raw.X, device).select(columns=positions)


def layer_label(layer: str | None) -> str:
    """Say how messages refer to a matrix."""
    return "X" if layer is None else "`.raw`" if layer == RAW else f"Layer {layer!r}"
