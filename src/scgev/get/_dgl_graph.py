"""The graph of a scJEGNN fit."""

from typing import Any

from .._slots import Data, read_embedding, read_fit, read_graph


def dgl_graph(data: Data, key: str | None = None) -> Any:
    """Return the graph of a :func:`~scgev.tl.scjegnn` fit for use in DGL, which must be installed.

    Parameters
    ----------
    data
        The fitted object.
    key
        The fit's key in ``uns``. It can be left out where there is only one.

    Returns
    -------
    A heterogeneous ``DGLGraph``. Its ``"cell"`` nodes are the object's cells in order, and its ``"feature"`` nodes the
    LSI components. The edge types are ``"feature_to_cell"``, ``"cell_to_feature"`` and, except in the original flavor,
    ``"cell_to_cell"``, each with ``edata["weight"]``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300)
    >>> scgev.tl.scjegnn(mdata)
    >>> scgev.get.dgl_graph(mdata).num_nodes("cell")
    300
    """
    from .. import _embed

    fit = read_fit(data, key, methods=("scjegnn",))
    graph_key = fit["params"].get("graph_key")
    adjacency = read_graph(data, graph_key) if graph_key else None
    return _embed.dgl_graph(fit, read_embedding(data, f"{fit['key']}_edges"), adjacency)
