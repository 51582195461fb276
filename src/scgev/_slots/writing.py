"""Writing a call's results, all or none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .assays import Assay
from .columns import Data, modalities_of, require_data
from .fits import Keys, is_fit
from .layout import layout_of
from .stale import stale_after_fit


@dataclass
class Slots:
    """What to write to the object, or to its ``modality``. None removes what an earlier call left under that key."""

    obs: dict[str, Any] = field(default_factory=dict)
    obsm: dict[str, Any] = field(default_factory=dict)
    varm: dict[str, Any] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)
    modality: str | None = None
    var: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Projection:
    """What a method's ``project(query, fit, *, layer, device)`` returns, with a row for each cell of the query."""

    scores: np.ndarray
    prediction: Any = None
    confidence: np.ndarray | None = None
    #: More for ``obsm``, by the suffix that follows the fit's key.
    extra_obsm: dict[str, Any] = field(default_factory=dict)
    #: Scores for the ``obsm`` of single modalities, with a row for each of the modality's cells.
    modality_scores: dict[str, np.ndarray] = field(default_factory=dict)
    novel: np.ndarray | None = None
    #: More for ``obs``, by suffix.
    extra_obs: dict[str, Any] = field(default_factory=dict)

    def slots(self, keys: Keys) -> list[Slots]:
        """Place the results under ``keys``."""
        obsm = {keys.obsm: self.scores} | {f"{keys.uns}_{suffix}": value for suffix, value in self.extra_obsm.items()}
        own = [Slots(obsm={keys.obsm: scores}, modality=name) for name, scores in self.modality_scores.items()]
        obs = {keys.pred: self.prediction, keys.confidence: self.confidence, keys.novel: self.novel}
        obs |= {f"{keys.uns}_{suffix}": value for suffix, value in self.extra_obs.items()}
        return [Slots(obs=obs, obsm=obsm), *own]


def prepare(data: Data, copy: bool = False) -> Data:
    """Check that results can be written, and return the object that will take them."""
    require_data(data)
    owners = [data, *modalities_of(data).values()]
    if any(owner.isbacked and owner.is_view for owner in owners):
        raise ValueError(
            "A view of a backed object cannot be written to. Pass the whole object with `mask_obs` or `mask_var`, "
            "or load the view with `to_memory()`."
        )
    if copy and any(owner.isbacked for owner in owners):
        raise ValueError(
            "A backed object cannot be copied in memory. Pass `copy=False`, which leaves the file as it is."
        )
    return data.copy() if copy else data


def spread(values: np.ndarray, positions: np.ndarray, size: int, fill: float = np.nan) -> np.ndarray:
    """Place the rows of ``values`` at ``positions`` among ``size`` rows."""
    out = np.full((size, *values.shape[1:]), fill, values.dtype)
    out[positions] = values
    return out


def label_column(codes: np.ndarray, levels: np.ndarray, *, ordered: bool = False) -> pd.Categorical:
    """Turn codes, -1 for none, into an ``obs`` column."""
    return pd.Categorical.from_codes(codes, pd.Index(levels.tolist()), ordered=ordered)


def assay_slots(assays: Sequence[Assay], key: str, weights: Sequence[np.ndarray]) -> list[Slots]:
    """Return each assay's weights as a full-height ``varm`` entry, zero for unused features."""
    by_owner: dict[str | None, np.ndarray] = {}
    for assay, own in zip(assays, weights, strict=True):
        full = spread(own, assay.columns, assay.source.adata.n_vars, 0)
        by_owner[assay.modality] = by_owner.get(assay.modality, 0) + full
    return [Slots(varm={key: full}, modality=modality) for modality, full in by_owner.items()]


def removals(entries: Iterable[tuple[str | None, str, str]]) -> list[Slots]:
    """Return what removes each (modality, slot, key)."""
    return [replace(Slots(modality=modality), **{name: {key: None}}) for modality, name, key in entries]  # type: ignore[arg-type]


def _entries(slots: Slots) -> list[tuple[str, str]]:
    names = ("obs", "obsm", "varm", "var")
    return [(name, key) for name in names for key, value in getattr(slots, name).items() if value is not None]


def write(data: Data, *all_slots: Slots) -> None:
    """Write everything, or on any exception put back what was there.

    A fit is stored with a list of what is written with it, and all that an earlier fit under its key wrote is removed.
    """
    written = sorted({f"{name}/{key}" for slots in all_slots for name, key in _entries(slots)})
    stale: list[Slots] = []
    for slots in all_slots:
        for key in [key for key, entry in slots.uns.items() if is_fit(entry)]:
            stale += removals(stale_after_fit(data, slots.modality, key))
            slots.uns[key]["slots"] = np.array(written, object)
            slots.uns[key]["layout"] = layout_of(slots.uns[key])
    all_slots = (*stale, *all_slots)
    for owner in [data, *(data.mod[slots.modality] for slots in all_slots if slots.modality is not None)]:
        if owner.is_view:
            # Assigning obs is the public way to detach a view, whose uns may still be its parent's.
            owner.obs = owner.obs.copy()
    undo = []
    try:
        for slots in all_slots:
            owner = data if slots.modality is None else data.mod[slots.modality]
            for name in ("obsm", "varm", "uns", "obs", "var"):
                for key, value in getattr(slots, name).items():
                    undo.append((owner, name, key, getattr(owner, name).get(key)))
                    _assign(owner, name, key, value)
    except BaseException:
        for previous in reversed(undo):
            _assign(*previous)
        raise


def _assign(owner: Data, name: str, key: str, value: Any) -> None:
    slot = getattr(owner, name)
    if value is not None:
        slot[key] = value
    elif key in slot:
        # A lazy obs is an xarray Dataset in a wrapper that cannot delete.
        del (slot.ds if name in ("obs", "var") and not isinstance(slot, pd.DataFrame) else slot)[key]
