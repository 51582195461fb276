"""The table of embedding scores as a picture."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ._style import as_typed, finish

_GROUPS = {
    "NeurIPS 2021": ("nmi", "cell_cycle_conservation", "batch_asw", "average"),
    "Bio conservation": ("isolated_labels", "kmeans_nmi", "kmeans_ari", "silhouette_label", "clisi"),
    "Batch correction": ("bras", "ilisi", "kbet", "graph_connectivity", "pcr_comparison"),
    "scIB aggregates": ("bio_conservation", "batch_correction", "total"),
}
_SPELLING = {"nmi": "NMI", "asw": "ASW", "ari": "ARI", "clisi": "cLISI", "ilisi": "iLISI", "kbet": "kBET"}
_SPELLING |= {"bras": "BRAS", "pcr": "PCR", "kmeans": "k-means"}


def benchmark(table: pd.DataFrame, *, show: bool = True) -> Figure | None:
    """Draw the table of :func:`scgev.metrics.benchmark`, shaded from 0 to 1, with each column's best in bold.

    An embedding that was trained on the labels that it is scored on gets an asterisk. There is one overall score:
    scIB's ``total`` where the table has it, and otherwise the ``average`` of the first three metrics.

    Parameters
    ----------
    table
        The table, or some of its rows and columns.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> table = scgev.metrics.benchmark(adata, ["X_pca", "X_umap"], label_key="bulk_labels", panel=False)
    >>> figure = scgev.pl.benchmark(table, show=False)
    """
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected the table that scgev.metrics.benchmark returns, not {type(table).__name__}.")
    if "total" in table and table["total"].notna().all():
        table = table.drop(columns="average", errors="ignore")
    groups = {title: own for title, names in _GROUPS.items() if (own := [name for name in names if name in table])}
    if not groups or table.empty:
        raise ValueError("The table has no scores. Pass the table that scgev.metrics.benchmark returns.")
    widths, names = [len(own) for own in groups.values()], _row_names(table)
    size = (0.5 + 0.075 * max(map(len, names)) + 0.62 * sum(widths), 1.5 + 0.32 * len(table))
    figure, axes = plt.subplots(
        1, len(groups), figsize=size, width_ratios=widths, sharey=True, squeeze=False, layout="constrained"
    )
    for ax, (title, columns) in zip(axes[0], groups.items(), strict=True):
        values, best = table[columns].to_numpy(float), table[columns].max().to_numpy(float)
        ax.imshow(values, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            style = {"color": "white" if value > 0.68 else "black", "weight": "bold" if value == best[column] else None}
            ax.text(
                column, row, "n/a" if np.isnan(value) else f"{value:.3f}", ha="center", va="center", size=9, **style
            )
        labels = [" ".join(_SPELLING.get(word, word) for word in name.split("_")) for name in columns]
        ax.set_xticks(range(len(columns)), labels, rotation=35, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(table)), names)
        ax.set_title(title, size=10)
        ax.tick_params(length=0, labelsize=9)
        ax.grid(False)
        ax.spines[:].set_visible(False)
    notes = [f"n/a: {reason}" for reason in dict.fromkeys(table.attrs.get("not_applicable", {}).values())]
    if any(table.get("labels_seen", ())):
        notes.append("* trained on labels that it is scored on")
    if notes:
        figure.supxlabel("\n".join(notes), size=8, x=0.01, ha="left")
    return finish(figure.axes[0], show)


def _row_names(table: pd.DataFrame) -> list[str]:
    return [
        as_typed(name)
        + ("*" if row.get("labels_seen") else "")
        + (f" ({row['n_dims']:.0f}-d)" if "n_dims" in row else "")
        for name, row in table.iterrows()
    ]
