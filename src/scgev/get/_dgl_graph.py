"""The graph of a scJEGNN fit."""

from typing import Any

from .._slots import Data, public, read_fit


@public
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
    A heterogeneous ``DGLGraph``. Its ``"cell"`` nodes are the object's cells in order. Its ``"feature"`` nodes are the
    genes, peaks and proteins of ``uns[key]["features"]["names"]``, or in the original flavor the LSI components. The
    edge types are ``"feature_to_cell"``, ``"cell_to_feature"`` and, where the fit had them, ``"cell_to_cell"`` and
    ``"feature_to_feature"``, each with ``edata["weight"]``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300)
    >>> scgev.tl.scjegnn(mdata)
    >>> scgev.get.dgl_graph(mdata).num_nodes("cell")
    300
    """
    from .._slots.joint import read_dgl_graph

    return read_dgl_graph(data, read_fit(data, key, methods=("scjegnn",)))
