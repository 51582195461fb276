"""The stored form of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .columns import Data, modalities_of, not_found
from .layout import check_layout
from .migration import migrate
from .summaries import shortened

FORMAT_VERSION = 2

type Fit = dict[str, Any]


@dataclass(frozen=True)
class Keys:
    """Where a fit is written."""

    uns: str
    obsm: str
    varm: str

    @property
    def pred(self) -> str:
        """The ``obs`` column of predictions."""
        return f"{self.uns}_pred"

    @property
    def confidence(self) -> str:
        """The ``obs`` column of confidences."""
        return f"{self.uns}_confidence"

    @property
    def novel(self) -> str:
        """The ``obs`` column that marks cells like no labelled one."""
        return f"{self.uns}_novel"


def slot_keys(data: Data, default: str, key_added: str | None) -> Keys:
    """Name the slots: ``key_added`` verbatim, or else ``default`` with "X_" before it in ``obsm``."""
    if key_added is None:
        return Keys(default, f"X_{default}", default)
    if not isinstance(key_added, str) or key_added in ("", ".", "..") or "/" in key_added or "\\" in key_added:
        raise ValueError(f"key_added={key_added!r} could not be saved to a file. Use a name without slashes.")
    if key_added in modalities_of(data):
        raise ValueError(f"key_added={key_added!r} is a modality's name, which MuData reserves in `obsm`.")
    return Keys(key_added, key_added, key_added)


def make_fit(method: str, keys: Keys, **content: Any) -> Fit:
    """Build a ``uns`` entry that any file format can hold. None is dropped, and sequences become arrays."""
    header = {"method": method, "format_version": FORMAT_VERSION, "key": keys.uns, "obsm_key": keys.obsm}
    fit = _plain(header | content | shortened(content["summary"]))
    # Files do not keep the order of keys.
    return fit | {"summary_order": _plain(list(fit["summary"]))}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | np.ndarray | pd.Index | pd.Series):
        array = np.asarray(value)
        if array.ndim == 0:
            return array.item()
        return array.astype(object) if array.dtype.kind in "UT" else array
    return value.item() if isinstance(value, np.generic) else value


def is_fit(entry: object) -> bool:
    """Tell whether an entry of ``uns`` is a fit."""
    return isinstance(entry, Mapping) and "format_version" in entry and "method" in entry


def read_fit(holder: Data | Mapping[str, Any], key: str | None = None, *, methods: tuple[str, ...] = ()) -> Fit:
    """Return a fit from an object, its ``uns`` or the entry itself. ``key=None`` takes the only one of ``methods``."""
    fit = holder if is_fit(holder) else _find_fit(holder, key, methods)
    fit = _plain(_loaded(fit))
    if fit["format_version"] > FORMAT_VERSION:
        raise ValueError(f"This fit has format version {fit['format_version']}, which needs a newer scgev.")
    if fit["format_version"] < FORMAT_VERSION:
        fit = migrate(fit)
    else:
        check_layout(fit)
    if methods and fit["method"] not in methods:
        raise ValueError(f"{fit['key']!r} is a fit of {fit['method']}, but this call needs one of {list(methods)}.")
    return fit


def _loaded(value: Any) -> Any:
    """Copy the nesting, reading what ``read_lazy`` left on disk."""
    if isinstance(value, Mapping):
        return {key: _loaded(item) for key, item in value.items()}
    return value.compute() if hasattr(value, "compute") else value


def _find_fit(holder: Data | Mapping[str, Any], key: str | None, methods: tuple[str, ...]) -> Mapping[str, Any]:
    if isinstance(holder, AnnData | MuData):
        fits = {name: entry for name, entry in holder.uns.items() if is_fit(entry)}
        for modality, adata in modalities_of(holder).items():
            fits |= {f"{modality}:{name}": entry for name, entry in adata.uns.items() if is_fit(entry)}
    elif isinstance(holder, Mapping):
        fits = {name: entry for name, entry in holder.items() if is_fit(entry)}
    else:
        raise TypeError(f"Expected an AnnData, a MuData or a fit from `uns`, not {type(holder).__name__}.")
    if key in fits:
        return fits[key]
    if key is None:
        matches = [name for name, fit in fits.items() if not methods or fit["method"] in methods]
    else:
        matches = [name for name, fit in fits.items() if key in (name.partition(":")[2], fit.get("obsm_key"))]
    if len(matches) > 1:
        raise ValueError(f"The object holds several fits. Name one of {matches}.")
    if matches:
        return fits[matches[0]]
    if key is None or not fits:
        raise KeyError(f"`uns` holds no fit of {key or ' or '.join(methods) or 'scgev'}. Run the tool first.")
    raise not_found(key, "the fits in `uns`", fits)
