"""The features behind a component."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import get
from .._slots import Data
from ._style import as_label, finish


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

    Where the fit has selection frequencies, each bar carries its own and is the paler the lower that is.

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
    table = get.loadings(data, key, component=component).query("importance > 0").head(n_features).sort_values(weight)
    ax = ax or plt.subplots(figsize=(5, 1.2 + 0.22 * max(len(table), 5)), layout="constrained")[1]
    bars = ax.barh(np.arange(len(table)), table[weight], color=np.where(table[weight] > 0, "#c2452d", "#2b6ca3"))
    names = table.index.astype(str)
    if "modality" in table:
        names = [f"{name} ({modality})" for name, modality in zip(names, table["modality"], strict=True)]
    if "patch" in table:
        names = [f"{name}, patch {patch}" for name, patch in zip(names, table["patch"], strict=True)]
    ax.set_yticks(range(len(table)), [as_label(name) for name in names], fontsize="small")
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
