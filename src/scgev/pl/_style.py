"""What all plots share."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._slots import Fit

GEV_METHODS = ("gev_sir", "gev_lda", "gev_cca", "gev_local")
_LONGEST_LABEL = 40


def as_typed(text: object) -> str:
    """Escape the user's text, which matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def as_label(text: object) -> str:
    """Escape a name for a tick or a legend, and cut the middle out of one that would crowd out the plot."""
    text, half = str(text), _LONGEST_LABEL // 2
    return as_typed(text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}")


def patches_of(fit: Fit) -> list[str]:
    """Return the patches to tell apart: none unless the fit is local and has several."""
    return list(names) if len(names := fit.get("patches", ())) > 1 else []


def palette(size: int) -> np.ndarray:
    """Return a colour for each of this many classes."""
    names = ["tab10"] if size <= 10 else ["tab20", "tab20b", "tab20c"]
    return np.resize(np.vstack([plt.get_cmap(name)(np.arange(20)) for name in names]), (size, 4))


def height_for(n_labels: int, least: float) -> float:
    """Return the inches in which this many labels, one above the other, do not touch."""
    return max(1.2 + 0.19 * n_labels, least)


def finish(ax: Axes, show: bool) -> Figure | None:
    """Drop the frame's top and right, then show the figure or return it."""
    ax.spines[["top", "right"]].set_visible(False)
    if show:
        plt.show()
        return None
    return ax.figure.figure
