"""The cells before and after scJEGNN."""

from collections.abc import Sequence
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from .._slots import Data, Key, has_column, public, read_column, read_embedding, read_fit
from ._scores import _MAX_LEVELS, _coloured
from ._style import finish

_MAX_CELLS, _MIN_CELLS = 5000, 16


@public
def integration(
    data: Data,
    key: str | None = None,
    *,
    color: Key | Sequence[Key] | None = None,
    basis: Literal["umap", "pca"] = "umap",
    show: bool = True,
) -> Figure | None:
    """Plot the joined LSI components beside the scJEGNN embedding, coloured by batch and by cell type.

    Batches should mix from left to right while types stay apart. At most 5,000 cells are drawn, and the object is
    not changed.

    Parameters
    ----------
    data
        The fitted object.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    color
        Columns of ``obs``, one for each row of panels. By default the fit's batches and its predicted types.
    basis
        How to get to two dimensions. The first UMAP in a process takes some time to compile.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=300, n_peaks=300)
    >>> scgev.tl.scjegnn(mdata, batch_key="batch", n_steps=40)
    >>> figure = scgev.pl.integration(mdata, color=["batch", "cell_type"], basis="pca", show=False)
    """
    if basis not in ("umap", "pca"):
        raise ValueError(f"basis must be 'umap' or 'pca', not {basis!r}.")
    fit = read_fit(data, key, methods=("scjegnn",))
    batch_keys = np.atleast_1d(fit["params"].get("batch_key", [])).tolist()
    if color is None:
        color = [name for name in (*batch_keys, f"{fit['key']}_pred") if has_column(data, name)]
    columns = [read_column(data, name) for name in ([color] if isinstance(color, str) else color)]
    columns = [column.astype("category") if column.name in batch_keys else column for column in columns]
    stages = {"before: LSI": f"{fit['key']}_lsi", "after: scJEGNN": fit["obsm_key"]}
    embeddings = [read_embedding(data, name) for name in stages.values()]
    cells = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(embeddings[1][:, 0])))[:_MAX_CELLS]
    if len(cells) < _MIN_CELLS:
        raise ValueError(f"The plot needs at least {_MIN_CELLS} embedded cells, not {len(cells)}.")
    layouts = [_two_dimensions(embedding[cells], basis) for embedding in embeddings]

    n_rows = max(len(columns), 1)
    axes = plt.subplots(n_rows, 2, figsize=(9, 3.6 * n_rows), squeeze=False, layout="constrained")[1]
    style = {"s": np.clip(12_000 / len(cells), 2, 25), "linewidths": 0, "rasterized": True}
    for row, column in zip(axes, columns or [None], strict=True):
        for ax, title, layout in zip(row, stages, layouts, strict=True):
            _coloured(ax, list(layout.T), None if column is None else column.iloc[cells], style)
            ax.set(title=title, xticks=[], yticks=[], xlabel=f"{basis.upper()} 1", ylabel=f"{basis.upper()} 2")
            ax.spines[["top", "right"]].set_visible(False)
            legend = ax.get_legend()
            if legend and (ax is row[0] or len(legend.get_texts()) > _MAX_LEVELS):
                legend.remove()
    return finish(axes[0, 0], show)


def _two_dimensions(points: np.ndarray, basis: str) -> np.ndarray:
    points = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    if basis == "pca":
        return PCA(2, svd_solver="covariance_eigh").fit_transform(points)
    import scanpy as sc

    cells = AnnData(points)
    sc.pp.neighbors(cells, use="X", transformer="sklearn")
    return sc.tl.umap(cells, maxiter=200, out=True)  # as many rounds as scanpy takes above 10,000 cells
