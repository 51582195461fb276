"""The cross-validation behind a fit's penalty."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from .._slots import Data, read_fit
from ._style import GEV_METHODS, as_label, finish, palette, patches_of


def cv_curve(
    data: Data | Mapping[str, Any], key: str | None = None, *, ax: Axes | None = None, show: bool = True
) -> Figure | None:
    """Plot a GEV fit's held-out error, with one standard error over the folds, and mark the choice.

    For SIR and LDA each family of solutions is drawn against its number of features, which shows what a smaller
    panel would cost. For CCA the error is drawn against the penalty. A local fit has a colour for each patch, whose
    error is that of its own sparse fit on its own cells, before the patches are joined.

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
    >>> adata = scgev.datasets.simulate_lda()
    >>> scgev.tl.gev_lda(adata, "y")
    >>> figure = scgev.pl.cv_curve(adata, show=False)
    """
    fit = read_fit(data, key, methods=GEV_METHODS)
    ax, patches = ax or plt.subplots(figsize=(5.5, 3.8), layout="constrained")[1], patches_of(fit)
    if patches:
        for number, (patch, colour) in enumerate(zip(patches, palette(len(patches)), strict=True)):
            _of_patch(ax, fit["cv"][str(number)], f"patch {as_label(patch)}", colour)
        ax.plot([], "o", color="black", fillstyle="none", markersize=11, label="chosen")
    cv = fit["cv"]["0"] if "patches" in fit else fit["cv"]
    if not patches:
        _families(ax, cv, is_refined=fit["summary"].get("solution") == "forward")
    if by_size := "chosen_point" in cv:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.set_xlim(left=-0.2)
    ax.set(xlabel="features selected" if by_size else "penalty", ylabel=cv["measure"])
    ax.legend(frameon=False, fontsize="small", ncols=1 + len(patches) // 12)
    return finish(ax, show)


def _of_patch(ax: Axes, cv: Mapping[str, Any], label: str, colour: np.ndarray) -> None:
    """Draw the path, and the later families dotted."""
    ax.plot(cv["n_features"][0], cv["errors"][0], ".-", color=colour, label=label)
    ax.plot(cv["n_features"][1:].T, cv["errors"][1:].T, ":", color=colour)
    ax.plot(*cv["chosen_point"], "o", color=colour, fillstyle="none", markersize=11)


def _families(ax: Axes, cv: Mapping[str, Any], *, is_refined: bool) -> None:
    by_size = "chosen_point" in cv
    errors, spreads = np.atleast_2d(cv["errors"], cv["standard_errors"])
    positions = np.broadcast_to(cv["n_features" if by_size else "penalties"], errors.shape)
    names = cv.get("curves", ["path"] * len(errors))
    for name, x, y, spread in zip(names, positions, errors, spreads, strict=True):
        (line,) = ax.plot(x, y, ".-", label=name)
        ax.fill_between(x, y - spread, y + spread, color=line.get_color(), alpha=0.15, linewidth=0)
    if by_size:
        label = "start of the forward fit" if is_refined else "chosen"
        ax.plot(*cv["chosen_point"], "o", color="black", fillstyle="none", markersize=11, label=label)
    else:
        for line, chosen in zip(list(ax.lines), np.broadcast_to(cv["chosen"], len(errors)), strict=True):
            ax.axvline(chosen, color=line.get_color(), linestyle=":")
        ax.set_xscale("log" if np.nanmax(positions) > 10 * np.nanmin(positions) else "linear")
