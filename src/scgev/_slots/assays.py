"""Reading the matrix of an AnnData, or of each modality."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._linalg import Matrix, NonFiniteError
from .._messages import logger, warn
from .._records import Record
from .calls import Key
from .columns import Data, as_mask, frame_column, names_of, not_found, within
from .intervals import are_exclusive, overlapping_pairs
from .layers import RAW, choose_layer, counts_layers, has_matrix, layer_label, open_layer, raw_positions
from .modalities import Modality, choose_modalities, list_modalities
from .padding import detection_rates
from .preparation import Form, Kind, Preparation, describe, sample_rows
from .preparation.kinds import guess_kind
from .spelling import other_spellings

type PerModality[T] = T | Mapping[str, T]
type MaskVar = Key | np.ndarray | None

#: The default of ``mask_var``: ``var["highly_variable"]`` where it exists.
AUTO = "auto"


@dataclass(frozen=True)
class AssayRecord(Record):
    """What a fit keeps of a matrix, to find and prepare the same features in a query."""

    name: str
    kind: str
    is_whole_object: bool
    layer: str
    var_names: Annotated[np.ndarray, "features"]
    columns: Annotated[np.ndarray, "features"]
    repeated: Annotated[np.ndarray, "features"]
    fingerprint: str
    values: Preparation
    #: Features that the fit leaves out, but that counted when cells were normalised.
    other_names: Annotated[np.ndarray, "others"]
    other_columns: Annotated[np.ndarray, "others"]
    #: The symbols or IDs in ``var``, of the features and then the others.
    spellings: Annotated[np.ndarray, "spellings all_features"] | None = None
    detection: Annotated[np.ndarray, "cell_kinds features"] | None = None


@dataclass(frozen=True)
class Assay:
    """One checked matrix: ``cells`` of the whole object by ``columns`` of ``source.adata``."""

    source: Modality
    matrix: Matrix
    cells: np.ndarray
    columns: np.ndarray
    layer: str | None
    #: The layer as it is stored, with every cell of the modality and every column of its ``var``.
    stored: Matrix
    #: The reference's preparation, in a query that was brought to it.
    brought_to: Preparation | None = None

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

    @property
    def values(self) -> Kind:
        """Whether the matrix holds "counts", "normalized" or "scaled" values, or else "unknown"."""
        profile = self.matrix.profile()
        return "counts" if profile.is_integer and profile.minimum >= 0 else self.preparation.kind

    @property
    def preparation(self) -> Preparation:
        """How the values were made from counts."""
        return self.brought_to or self._described[0]

    @property
    def sample(self) -> sparse.csr_array:
        """Some rows, unscaled where that can be done."""
        return self._described[1]

    @cached_property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(self.source.columns, self.columns, assume_unique=True)

    @cached_property
    def _described(self) -> tuple[Preparation, sparse.csr_array]:
        if self.layer is None and "pseudobulk" in getattr(self.source.adata, "uns", ()):
            # Pooled expression has none of the forms of single cells, and its rows are too long to search for them.
            own = self.matrix.profile()
            found = Preparation(guess_kind(own), own.is_integer, own.minimum, own.maximum)
            rows = sample_rows(len(self.cells))
            rows = rows[:: 1 + len(rows) * len(self.columns) // 2**24]
            return found, sparse.csr_array(self.matrix.select(rows).to_array())
        columns = np.r_[self.columns, self._others]

        def find_counts() -> Matrix | None:
            for layer in _places_of_counts(self.source):
                if layer != self.layer:
                    return self.select(columns, open_layer(self.source, layer, self.stored.device))
            return None

        found, sample = describe(self.select(columns), self.matrix, self.statistics(columns), find_counts)
        if found.kind == "unknown" and self.layer in counts_layers(self.source):
            found = replace(found, kind="counts", form=Form("counts"))
        elif found.kind == "unknown" and self.layer is None and "log1p" in getattr(self.source.adata, "uns", ()):
            found = replace(found, kind="normalized")
        return found, sample

    def select(self, columns: np.ndarray, stored: Matrix | None = None) -> Matrix:
        """Return any columns of ``var`` for these cells, unchecked and as they are stored."""
        rows = pd.Index(self.source.cells).get_indexer(self.cells)
        return (stored or self.stored).select(rows, columns)

    def statistics(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the means and standard deviations that `scanpy.pp.scale` left for these columns."""
        var = self.source.adata.var
        if not all(key in var.columns and pd.api.types.is_float_dtype(var[key].dtype) for key in ("mean", "std")):
            return None
        mean, std = (frame_column(var, key).to_numpy(float, na_value=np.nan)[columns] for key in ("mean", "std"))
        return mean, std

    def on(self, cells: np.ndarray) -> Assay:
        """Keep these cells, positions in the whole object that this assay has, in this order."""
        rows = pd.Index(self.cells).get_indexer(cells)
        assert (rows >= 0).all()
        return replace(self, matrix=self.matrix.select(rows), cells=cells)

    def record(self) -> dict[str, Any]:
        """Return what `read_query` needs; store it in the fit."""
        var = self.source.adata.var
        others = self._others[: 0 if self.preparation.form.means is None else None]
        spellings = other_spellings(var, np.r_[self.columns, others])
        return AssayRecord(
            name=self.name,
            kind=self.kind,
            is_whole_object=self.source.is_whole_object,
            layer=self.layer or "",
            var_names=self.var_names,
            columns=self.columns,
            repeated=self.source.repeated_names()[self.columns],
            fingerprint=fingerprint(names_of(var)),
            values=self.preparation,
            other_names=names_of(var)[others].to_numpy(object),
            other_columns=others,
            spellings=np.array(spellings) if spellings else None,
            detection=detection_rates(self.sample),
        ).to_record()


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

    ``split`` cuts an AnnData by ``var["feature_types"]``. ``prefer_counts`` looks for counts where no layer is named.
    """
    available = list_modalities(data, split=split)
    chosen = choose_modalities(available, modalities)
    if modalities is None:
        chosen = list(filter(has_matrix, chosen)) or chosen
    _check_linked(chosen)
    layers, masks = for_each(available, layer, None), for_each(available, mask_var, AUTO)
    # Every name is checked before the first pass.
    plans = []
    for source in chosen:
        is_sought = prefer_counts and layers[source.name] is None
        places = (is_sought and _places_of_counts(source)) or [choose_layer(source, layers[source.name], None)]
        plans.append((source, places, choose_columns(source, masks[source.name]), is_sought))
    assays = [
        _load_counts(source, places, columns, device) if is_sought else load_assay(source, places[0], columns, device)
        for source, places, columns, is_sought in plans
    ]
    for assay in assays:
        _check_one_peak_set(assay)
    return assays


def _places_of_counts(source: Modality) -> list[str | None]:
    return [
        *counts_layers(source),
        *[None] * (source.adata.X is not None),
        *[RAW] * (raw_positions(source) is not None),
    ]


def _load_counts(source: Modality, places: list[str | None], columns: np.ndarray, device: str | torch.device) -> Assay:
    """Load the first matrix that holds counts, or else the one that is nearest to them."""
    tried = []
    for layer in places:
        tried.append(load_assay(source, layer, columns, device))
        if tried[-1].values == "counts" and tried[-1].preparation.form.name != "total":
            break
    order = ["counts", "normalized", "unknown", "scaled"]
    best = min(tried, key=lambda assay: (order.index(assay.values), assay.preparation.form.name != "counts"))
    where = f"{layer_label(best.layer)} of {source.label}"
    if best is not tried[0]:
        logger.info("%s is read, since %s holds %s.", where, layer_label(places[0]), tried[0].preparation.wording)
    if best.values == "unknown":
        warn(
            f"{where} holds {best.preparation.wording}; that cannot be told, so they are not normalised. If they are "
            "counts, put them in `layers['counts']`. If they are normalised, name the `layer`, or pass `layer='X'`."
        )
    return best


def _check_one_peak_set(assay: Assay) -> None:
    if assay.kind != "atac":
        return
    names = names_of(assay.source.adata.var)[assay.source.columns]
    if len(pairs := overlapping_pairs(names)) == 0:
        return
    some = assay.select(assay.source.columns).select(sample_rows(len(assay.cells)))
    if are_exclusive(sparse.csr_array(some.to_array()), pairs):
        raise ValueError(
            f"The batches of {assay.source.label} were joined on the union of their own peak sets: overlapping peaks, "
            f"such as {' and '.join(names[pairs[0]])}, never occur in one cell, so the peaks would tell only the "
            "batch. Merge the peak sets, and count every batch's fragments in the merged peaks."
        )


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
    if modality is None and len(available := list(filter(has_matrix, available)) or available) > 1:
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


def choose_columns(source: Modality, mask_var: MaskVar) -> np.ndarray:
    """Return the positions in ``var`` of the modality's features that the mask keeps."""
    var, columns = source.adata.var, source.columns
    is_default = isinstance(mask_var, str) and mask_var == AUTO
    if mask_var is None or (is_default and "highly_variable" not in var.columns):
        return columns
    if isinstance(mask_var, str):
        name = "highly_variable" if is_default else within(mask_var, "var", var.columns)
        if name not in var.columns:
            raise not_found(name, f"`var` of {source.label}", var.columns)
        mask_var = _as_flags(frame_column(var, name))
    if np.shape(mask_var) == columns.shape:
        kept = columns[as_mask(mask_var, len(columns), "mask_var")]
    else:
        kept = columns[as_mask(mask_var, source.adata.n_vars, "mask_var")[columns]]
    if len(kept) == 0 and not is_default:
        raise ValueError(f"`mask_var` selects no feature of {source.label}.")
    # In a joint AnnData, variable features are often marked among the genes alone.
    return kept if len(kept) else columns


def _as_flags(column: pd.Series) -> pd.Series:
    """Read a mask that R, a text file or an outer join turned into zeros and ones, or into words."""
    if column.dtype == bool:
        return column
    words = column.dropna().astype(str).str.lower()
    flags = words.map({"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True})
    return column if flags.isna().any() else flags.astype("boolean").reindex(column.index, fill_value=False)


def load_assay(source: Modality, layer: str | None, columns: np.ndarray, device: str | torch.device) -> Assay:
    """Open a matrix and check its values."""
    adata, stored = source.adata, open_layer(source, layer, device)
    matrix = stored.select(columns=columns)
    try:
        matrix.profile()
    except NonFiniteError as error:
        raise ValueError(
            f"{layer_label(layer)} of {source.label} has NaN or infinity, first at cell "
            f"{names_of(adata.obs)[error.row]!r} and feature {names_of(adata.var)[columns[error.column]]!r}. "
            "Remove or impute those values, or leave the features out with `mask_var`."
        ) from None
    return Assay(source, matrix, source.cells, columns, layer, stored)
