"""The training curves of scJEGNN."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from .._slots import Data, read_fit
from ._style import finish

_TITLES = {
    "reconstruction": "reconstruction loss",
    "cell_type": "cell-type loss",
    "random_batch": "random-batch loss",
    "cell_cycle": "cell-cycle loss",
    "held_out_accuracy": "held-out accuracy",
}


def training(data: Data | Mapping[str, Any], key: str | None = None, *, show: bool = True) -> Figure | None:
    """Plot each loss of a scJEGNN fit, and the accuracy on held-out labels, against the training step.

    Curves that still fall at the end call for more ``n_steps``. The accuracy stops at 70% of the steps, where the
    held-out labels join the others.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=300, n_peaks=300)
    >>> scgev.tl.scjegnn(mdata, label_key="cell_type", n_steps=40)
    >>> figure = scgev.pl.training(mdata, show=False)
    """
    curves = read_fit(data, key, methods=("scjegnn",))["model"]["curves"]
    names = [name for name in _TITLES if name in curves]
    size = (max(4, 2.4 * len(names)), 2.6)
    axes = plt.subplots(1, len(names), figsize=size, sharex=True, squeeze=False, layout="constrained")[1][0]
    for ax, name in zip(axes, names, strict=True):
        ax.plot(curves["step"][: len(curves[name])], curves[name], color="C1" if name == "held_out_accuracy" else "C0")
        ax.set_title(_TITLES[name], fontsize="medium")
        ax.set(xlabel="step", ylim=(0, 1.02 if name == "held_out_accuracy" else None))
        ax.spines[["top", "right"]].set_visible(False)
    return finish(axes[0], show)
