"""What all plots share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

GEV_METHODS = ("gev_sir", "gev_lda", "gev_cca")


def as_typed(text: object) -> str:
    """Escape the user's text, which matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def finish(ax: Axes, show: bool) -> Figure | None:
    """Drop the frame's top and right, then show the figure or return it."""
    ax.spines[["top", "right"]].set_visible(False)
    if show:
        plt.show()
        return None
    return ax.figure.figure
