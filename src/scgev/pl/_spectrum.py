"""The strength of each component."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from .._linalg import reciprocal
from .._slots import Data, Fit, read_column, read_embedding, read_fit, read_response
from .._validate.responses import class_scores, spline_scores
from ._style import GEV_METHODS, as_label, finish, palette

_N_SPLINES = 4


def spectrum(
    data: Data | Mapping[str, Any], key: str | None = None, *, ax: Axes | None = None, show: bool = True
) -> Figure | None:
    """Plot a GEV fit's eigenvalues, on its own cells and on held-out ones.

    For SIR and LDA they are squared canonical correlations with the response scores, and for CCA canonical
    correlations. Components that are not reported are grey. A component is real only if it holds on held-out cells.

    For a local fit, each bar is a joined score's squared correlation with the response scores, on one patch's cells.

    Parameters
    ----------
    data
        The fitted object, or, unless the fit is local, just its ``uns[key]``.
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
    if "patches" in fit and not isinstance(data, AnnData | MuData):
        raise TypeError("The spectrum of a local fit is measured on its cells. Pass the fitted object.")
    ax = ax or plt.subplots(figsize=(6 if "patches" in fit else 4.5, 3.4), layout="constrained")[1]
    n_shown = _by_patch(ax, data, fit) if "patches" in fit else _eigenvalues(ax, fit)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    measure = "canonical correlation" if fit["method"] == "gev_cca" else "squared canonical correlation"
    ax.set(xlabel="component", ylabel=measure, xlim=(0.4, max(n_shown, 1) + 0.6))
    return finish(ax, show)


def _by_patch(ax: Axes, data: Data, fit: Fit) -> int:
    is_nominal, patches = fit["params"]["response_kind"] == "nominal", fit["patches"]
    response = read_response(data, fit["params"]["response"], labels=is_nominal).values
    scores, members = read_embedding(data, fit["obsm_key"]), read_column(data, f"{fit['key']}_patch").astype(str)
    is_known, width = np.isfinite(response) & np.isfinite(scores).all(axis=1), 0.8 / len(patches)
    for number, (patch, colour) in enumerate(zip(patches, palette(len(patches)), strict=True)):
        cells = is_known & (members.to_numpy() == str(patch))
        places = np.arange(scores.shape[1]) + 0.6 + width * (number + 0.5)
        shares = _explained(scores[cells], response[cells], is_nominal)
        ax.bar(places, shares, width, color=colour, label=f"patch {as_label(patch)}")
    ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + len(patches) // 17)
    return scores.shape[1]


def _explained(scores: np.ndarray, response: np.ndarray, is_nominal: bool) -> np.ndarray:
    """Return the share of each score's variance that classes, or smooth functions of a number, explain."""
    values, codes = np.unique(response, return_inverse=True)
    if len(values) < 2:
        return np.zeros(scores.shape[1])
    basis = class_scores(codes) if is_nominal else spline_scores(response, min(len(values) - 1, _N_SPLINES))
    scores = scores - scores.mean(axis=0)
    return np.square(np.linalg.qr(basis)[0].T @ scores).sum(axis=0) * reciprocal(np.square(scores).sum(axis=0))


def _eigenvalues(ax: Axes, fit: Fit) -> int:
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
    return max(len(numbers), len(held_out))
