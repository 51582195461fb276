"""Reading a graph between features from ``varp``."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .columns import Data, modalities_of, not_found


def feature_positions(data: Data, modality: str | None, columns: np.ndarray) -> np.ndarray:
    """Return where some columns of a modality, or of the AnnData itself, stand in ``data.var``."""
    if modality is None:
        return columns
    # Names may repeat between modalities, so only MuData's own map tells. It counts from 1.
    numbers, own = np.ravel(data.varmap[modality]), data.mod[modality].var_names
    positions = np.flatnonzero(numbers)[np.argsort(numbers[numbers > 0])]
    if not data.var_names[positions].equals(own):
        raise ValueError(f"The features of modality {modality!r} are not those that the MuData lists. Call `update()`.")
    return positions[columns]


def read_feature_graph(data: Data, key: str, features: Sequence[tuple[str | None, np.ndarray]]) -> sparse.csr_array:
    """Return the symmetric graph, without loops, among the (modality, columns) of ``features`` side by side.

    A column of -1 is a feature that the object lacks.
    """
    edges = _find(data, key)
    positions = np.concatenate([np.where(own < 0, -1, feature_positions(data, name, own)) for name, own in features])
    places = np.full(data.n_vars, -1)
    places[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
    rows, columns = places[edges.row], places[edges.col]
    kept = (rows >= 0) & (columns >= 0) & (rows != columns) & (edges.data != 0)
    if not kept.any():
        raise ValueError(
            f"The feature graph {key!r} has no edge between two of the features used. Use the modalities and features "
            "that it joins (`modalities`, `mask_var`), or leave `feature_graph_key` out."
        )
    graph = sparse.csr_array((edges.data[kept], (rows[kept], columns[kept])), (len(positions),) * 2, dtype=np.float32)
    return sparse.csr_array((graph + graph.T) / 2)


def _find(data: Data, key: str) -> sparse.coo_array:
    """Find ``key`` or ``"modality:key"``, and return its edges over all of ``data.var``."""
    if not isinstance(key, str):
        raise TypeError(f"`feature_graph_key` must name an entry of `varp`, not be a {type(key).__name__}.")
    if key in data.varp:
        found = [(data.varp[key], np.arange(data.n_vars))]
    else:
        places = [(name, own) for name, adata in modalities_of(data).items() for own in adata.varp]
        found = [
            (data.mod[name].varp[own], feature_positions(data, name, np.arange(data.mod[name].n_vars)))
            for name, own in places
            if key in (own, f"{name}:{own}")
        ]
        if not found:
            names = [*data.varp, *(f"{name}:{own}" for name, own in places)]
            raise not_found(key, "`varp`, which `pp.feature_graph` writes", names)
    listed = []
    for values, positions in found:
        values = values.compute() if hasattr(values, "compute") else values
        if values.dtype.kind not in "biuf" or not np.isfinite((edges := sparse.coo_array(values)).data).all():
            raise ValueError(f"The feature graph {key!r} has weights that are not finite numbers. Use 0 for no edge.")
        listed.append((edges.data.astype(np.float32), positions[edges.row], positions[edges.col]))
    weights, rows, columns = map(np.concatenate, zip(*listed, strict=True))
    return sparse.coo_array((weights, (rows, columns)), (data.n_vars,) * 2)
