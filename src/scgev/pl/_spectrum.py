"""The strength of each component."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._slots import Data, read_fit
from ._style import GEV_METHODS, finish


def spectrum(
    data: Data | Mapping[str, Any], key: str | None = None, *, ax: Axes | None = None, show: bool = True
) -> Figure | None:
    """Plot a GEV fit's eigenvalues, on its own cells and on held-out ones.

    For SIR and LDA they are squared canonical correlations with the response scores, and for CCA canonical
    correlations. Components that are not reported are grey. A component is real only if it holds on held-out cells.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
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
    >>> adata = scgev.datasets.simulate_lda(n_classes=3)
    >>> scgev.tl.gev_lda(adata, "y")
    >>> figure = scgev.pl.spectrum(adata, show=False)
    """
    fit = read_fit(data, key, methods=GEV_METHODS)
    ax = ax or plt.subplots(figsize=(4.5, 3.4), layout="constrained")[1]
    numbers, held_out = np.arange(len(fit["eigenvalues"])) + 1, fit.get("held_out_eigenvalues", [])
    colours = np.where(numbers <= fit["features"]["weights"].shape[1], "#7fa9cf", "0.8")
    bars = ax.bar(numbers, fit["eigenvalues"], color=colours)
    if len(numbers) == 0:
        ax.set_title("No direction was found")
    elif len(held_out):
        (points,) = ax.plot(np.arange(len(held_out)) + 1, held_out, "o", color="black", markersize=5)
        ax.legend(
            [bars, points], ["fitted", "held out"], frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1)
        )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    measure = "canonical correlation" if fit["method"] == "gev_cca" else "squared canonical correlation"
    ax.set(xlabel="component", ylabel=measure, xlim=(0.4, max(len(numbers), len(held_out), 1) + 0.6))
    return finish(ax, show)
