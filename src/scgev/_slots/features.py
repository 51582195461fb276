"""Reading a few features by name, for plots."""

from collections.abc import Sequence

import numpy as np

from .._linalg import Matrix
from .columns import Data, names_of
from .fits import Fit
from .modalities import list_modalities


def read_features(data: Data, names: Sequence[str], fit: Fit, modalities: Sequence[str | None]) -> np.ndarray:
    """Return cells x features from the layer that the fit read; NaN where a cell or the object lacks one."""
    values, is_found = np.full((data.n_obs, len(names)), np.nan, np.float32), np.zeros(len(names), bool)
    records = [*fit.get("assays", {}).values(), *(fit[side]["assay"] for side in ("first", "second") if side in fit)]
    layers = {record["name"]: record["layer"] for record in records}
    for source in list_modalities(data, split=True):
        own = names_of(source.adata.var)[source.columns]
        positions = own[~own.duplicated()].get_indexer(names)
        wanted = (positions >= 0) & ~is_found & np.array([modality in (None, source.name) for modality in modalities])
        if wanted.any():
            layer = layers.get(source.name, next(iter(layers.values()), ""))
            matrix = Matrix(
                source.adata.layers[layer] if layer and layer in source.adata.layers else source.adata.X, "cpu"
            )
            columns, repeats = np.unique(source.columns[~own.duplicated()][positions[wanted]], return_inverse=True)
            values[np.ix_(source.cells, wanted)] = matrix.dense(columns)[:, repeats]
            is_found |= wanted
    return values


def read_feature(data: Data, key: str, fit: Fit) -> np.ndarray | None:
    """Return one feature's values, named as ``"CD4"`` or ``"prot:CD4"``, or None if there is no such feature."""
    modality, _, name = key.partition(":")
    values = read_features(data, [key, name], fit, [None, modality]).T
    return next((own for own in values if np.isfinite(own).any()), None)
