"""Naming the modalities of a MuData, or of an AnnData with several feature types."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .columns import Data, cell_positions, frame_column, modalities_of, names_of, not_found
from .intervals import INTERVAL

_ALIASES = {
    "rna": ("rna", "gex", "gene expression", "mrna", "genes", "expression"),
    "atac": ("atac", "peaks", "peak", "chromatin accessibility", "accessibility", "chromatin"),
    "protein": ("protein", "proteins", "prot", "adt", "antibody capture", "cite"),
}
_KINDS = {alias: kind for kind, aliases in _ALIASES.items() for alias in aliases}


@dataclass(frozen=True)
class Modality:
    """Some columns of an AnnData, whose rows are ``cells`` of the whole object. ``key`` is its key in a MuData."""

    name: str
    kind: str
    adata: AnnData
    key: str | None
    cells: np.ndarray
    columns: np.ndarray
    #: The modality itself, where ``adata`` stands for its ``.raw``.
    raw_of: Modality | None = None

    @property
    def is_whole_object(self) -> bool:
        """Whether this is all of a plain AnnData."""
        return self.key is None and len(self.columns) == self.adata.n_vars

    @property
    def label(self) -> str:
        """How messages refer to it."""
        return "the AnnData" if self.is_whole_object else f"modality {self.name!r}"

    def repeated_names(self) -> np.ndarray:
        """Mark, over all of ``var``, the features whose name occurs twice within this modality."""
        repeated = np.zeros(self.adata.n_vars, bool)
        repeated[self.columns] = names_of(self.adata.var)[self.columns].duplicated(keep=False)
        return repeated


def _feature_types(adata: AnnData) -> dict[str, np.ndarray]:
    if "feature_types" not in adata.var.columns:
        return {}
    codes, names = pd.factorize(frame_column(adata.var, "feature_types"), use_na_sentinel=False)
    return {str(name): np.flatnonzero(codes == code) for code, name in enumerate(names)}


def _kind(names: Sequence[str], var_names: pd.Index, default: str) -> str:
    for name in names:
        if name.lower() in _KINDS:
            return _KINDS[name.lower()]
    return "atac" if len(var_names) and var_names[:50].astype(str).str.fullmatch(INTERVAL).all() else default


def list_modalities(data: Data, *, split: bool) -> list[Modality]:
    """List a MuData's modalities, an AnnData's feature types if ``split``, or else the AnnData as one."""
    found = []
    for name, adata in modalities_of(data).items():
        if not isinstance(adata, AnnData):
            raise TypeError(f"Modality {name!r} is itself a MuData. Pass it alone, or flatten the object.")
        kind = _kind([name, *_feature_types(adata)], names_of(adata.var), "other")
        found.append(Modality(name, kind, adata, name, cell_positions(data, name), np.arange(adata.n_vars)))
    if found:
        return found
    cells, types = np.arange(data.n_obs), _feature_types(data)
    if split and len(types) > 1:
        return [
            Modality(name, _kind([name], names_of(data.var)[columns], "other"), data, None, cells, columns)
            for name, columns in types.items()
        ]
    kind = _kind(list(types), names_of(data.var), "rna")
    return [Modality(kind, kind, data, None, cells, np.arange(data.n_vars))]


def choose_modalities(available: list[Modality], names: str | Sequence[str] | None) -> list[Modality]:
    """Look modalities up by name or, as "rna" finds "GEX", by kind."""
    if names is None:
        return available
    chosen: dict[str, Modality] = {}
    for name in [names] if isinstance(names, str) else names:
        matches = [source for source in available if source.name == name]
        matches = matches or [source for source in available if source.kind == _KINDS.get(str(name).lower())]
        if len(matches) != 1:
            raise not_found(name, "the object's modalities", [source.name for source in available])
        if matches[0].name in chosen:
            raise ValueError(f"Modality {matches[0].name!r} is named twice.")
        chosen[matches[0].name] = matches[0]
    if not chosen:
        raise ValueError("Name at least one modality.")
    return list(chosen.values())
