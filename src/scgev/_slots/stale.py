"""Finding what an earlier call left under a key."""

from collections.abc import Iterable

import numpy as np

from .columns import Data, modalities_of
from .fits import Keys, is_fit

type Entry = tuple[str | None, str, str]

# What any method's projection may add to its key.
_SUFFIXES = {
    "obs": ("pred", "confidence", "novel", "patch"),
    "obsm": ("first", "second", "lsi", "edges", "probabilities"),
}


def _by_convention(key: str, obsm_key: str) -> list[str]:
    return [f"obsm/{obsm_key}", *(f"{slot}/{key}_{suffix}" for slot, own in _SUFFIXES.items() for suffix in own)]


def _present(data: Data, modality: str | None, key: str, paths: Iterable[str]) -> list[Entry]:
    """Look in the object and its modalities, except those with a fit of their own under the key."""
    owners: dict[str | None, Data] = {None: data} if modality is None else {modality: data.mod[modality]}
    if modality is None:
        owners |= {name: own for name, own in modalities_of(data).items() if not is_fit(own.uns.get(key))}
    entries = [path.split("/", 1) for path in paths]
    return [
        (name, slot, own)
        for name, owner in owners.items()
        for slot, own in entries
        # A fit under a longer key, such as "scjegnn_lsi", keeps its own slots.
        if own in getattr(owner, slot) and (own == key or not is_fit(owner.uns.get(own)))
    ]


def stale_after_fit(data: Data, modality: str | None, key: str) -> list[Entry]:
    """List what the fit under ``key`` wrote, in the object or in its ``modality``."""
    earlier = (data if modality is None else data.mod[modality]).uns.get(key)
    if not is_fit(earlier):
        return []
    by_convention = [*_by_convention(key, str(earlier.get("obsm_key", key))), f"varm/{key}"]
    return _present(data, modality, key, np.asarray(earlier.get("slots", by_convention)).tolist())


def stale_after_projection(query: Data, keys: Keys) -> list[Entry]:
    """List the scores and predictions that an earlier fit or projection gave the cells under these keys."""
    entries = _present(query, None, keys.uns, _by_convention(keys.uns, keys.obsm))
    # Other packages write a modality's "X_lsi" too.
    return [entry for entry in entries if entry[0] is None or keys.obsm != "X_lsi"]
