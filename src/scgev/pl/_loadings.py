"""The features behind a component."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import get
from .._slots import Data, read_fit
from ._style import as_label, finish, patches_of


def loadings(
    data: Data | Mapping[str, Any],
    key: str | None = None,
    *,
    component: int = 1,
    n_features: int = 20,
    ax: Axes | None = None,
    show: bool = True,
) -> Figure | None:
    """Plot the largest standardised weights of one component, for any fit.

    Where the fit has selection frequencies, each bar carries its own and is the paler the lower that is. A fit of
    several patches is drawn as a table of features x patches, for which each patch in turn gives its leading feature.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    component
        The component, counted from 1.
    n_features
        The most features to show.
    ax
        The axes to draw on.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_sir(model=3)
    >>> scgev.tl.gev_sir(adata, "y", n_subsamples=10)
    >>> figure = scgev.pl.loadings(adata, show=False)
    """
    if n_features < 1:
        raise ValueError(f"n_features must be at least 1, not {n_features}.")
    weight = f"weight_{component}"
    table, patches = get.loadings(data, key, component=component), patches_of(read_fit(data, key))
    if patches and table["importance"].any():
        return finish(_by_patch(table, patches, component, n_features, ax), show)
    table = table.query("importance > 0").head(n_features).sort_values(weight)
    names = list(map(as_label, _names(table)))
    size = 4.4 + 0.07 * max(map(len, names), default=0), 1.2 + 0.22 * max(len(table), 5)
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    bars = ax.barh(np.arange(len(table)), table[weight], color=np.where(table[weight] > 0, "#c2452d", "#2b6ca3"))
    ax.set_yticks(range(len(table)), names, fontsize="small")
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(f"standardised weight on component {component}")
    ax.axvline(0, color="black", linewidth=0.8)
    ax.margins(x=0.15, y=0.02)
    if "frequency" in table:
        for bar, frequency in zip(bars, table["frequency"], strict=True):
            bar.set_alpha(0.15 + 0.85 * frequency)
        ax.bar_label(bars, [f"{frequency:.0%}" for frequency in table["frequency"]], padding=2, fontsize="x-small")
        ax.set_title("with the share of subsamples that select each", fontsize="small")
    if table.empty:
        ax.set_title("No feature was selected")
    return finish(ax, show)


def _names(table: pd.DataFrame) -> list[str]:
    if "modality" not in table:
        return list(table.index.astype(str))
    return [f"{name} ({modality})" for name, modality in zip(table.index, table["modality"], strict=True)]


def _by_patch(table: pd.DataFrame, patches: list[str], component: int, n_features: int, ax: Axes | None) -> Axes:
    table = table.assign(name=_names(table)).query("importance > 0").drop_duplicates(["name", "patch"])
    turns = table.groupby("patch").cumcount().to_numpy()
    names = table["name"].iloc[turns.argsort(kind="stable")].unique()[:n_features]
    grid = table.pivot(index="name", columns="patch").reindex(names)
    weights = grid[f"weight_{component}"].reindex(columns=patches).fillna(0).to_numpy(float)
    leading = np.abs(weights).argmax(axis=1)
    order, limit = np.lexsort((weights[np.arange(len(names)), leading], leading)), np.abs(weights).max()

    labels = list(map(as_label, patches))
    size = 3 + 0.45 * len(patches), 1.2 + 0.22 * max(len(names), 8)
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    image = ax.imshow(weights[order], "RdBu_r", aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, label=f"standardised weight on component {component}", shrink=0.8)
    ax.set_xticks(range(len(patches)), labels, rotation=90 * (max(map(len, labels)) > 4), fontsize="small")
    ax.set_yticks(range(len(names)), [as_label(names[row]) for row in order], fontsize="small")
    ax.set_xlabel("patch")
    ax.grid(False)
    if "frequency" in table:
        for (row, column), share in np.ndenumerate(grid["frequency"].reindex(columns=patches).to_numpy(float)[order]):
            colour = "white" if abs(weights[order[row], column]) > 0.6 * limit else "black"
            ax.text(column, row, f"{share:.0%}" if share > 0 else "", color=colour, ha="center", va="center", size=7)
        ax.set_title("with the share of subsamples that select each", fontsize="small")
    return ax
