"""The picture of a dimension folding fit."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._slots import Data, Fit, read_fit
from ._style import as_label, as_typed, finish, height_for

_UP, _DOWN, _UNCERTAIN = "#c2452d", "#2b6ca3", "0.6"


def folding(
    donors: Data | Mapping[str, Any],
    key: str | None = None,
    *,
    component: tuple[int, int] | None = None,
    n_features: int = 20,
    show: bool = True,
) -> Figure | None:
    """Plot a fit's cell-type weights with their 95% bootstrap intervals, its gene weights and the samples' scores.

    Each score comes from the fold that held the sample out: on the samples that it saw, a wide fit separates anything.

    Parameters
    ----------
    donors
        The object fitted by :func:`~scgev.tl.dimension_folding`, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    component
        Which direction of the groups and which of the genes to show, counted from 1. By default there is a row of
        panels for each pair.
    n_features
        How many genes to show.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scgev
    >>> donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(), "donor", "cell_type")
    >>> scgev.tl.dimension_folding(donors, "condition")
    >>> figure = scgev.pl.folding(donors, show=False)
    """
    fit = read_fit(donors, key, methods=("dimension_folding",))
    d, r = fit["params"]["n_comps"]
    pairs = [(row, column) for row in range(1, d + 1) for column in range(1, r + 1)]
    if component is not None and (np.shape(component) != (2,) or tuple(component) not in pairs):
        raise ValueError(f"component must be a pair from (1, 1) to ({d}, {r}), not {component!r}.")
    if n_features < 1:
        raise ValueError(f"n_features must be at least 1, not {n_features}.")
    pairs = pairs if component is None else [component]
    n_lines = max(len(fit["groups"]["names"]), min(n_features, fit["summary"]["n_selected"]), len(fit["levels"]), 10)
    longest = sum(
        max(map(len, map(as_label, names)), default=0)
        for names in (fit["groups"]["names"], fit["features"]["names"], fit["levels"])
    )
    size = 8.5 + 0.07 * longest, len(pairs) * height_for(n_lines, 0)
    axes = plt.subplots(len(pairs), 3, figsize=size, layout="constrained", squeeze=False)[1]
    for (groups, genes, samples), (row, column) in zip(axes, pairs, strict=True):
        _groups(groups, fit["groups"], row - 1)
        _genes(genes, fit["features"], column - 1, n_features)
        _samples(samples, fit, (row - 1) * r + column - 1)
        if d * r > 1:
            groups.set_ylabel(f"component ({row}, {column})", fontweight="bold")
    for ax in axes.flat:
        ax.grid(False)
        ax.tick_params(labelsize=9)
        ax.title.set_fontsize(11)
        ax.spines[["top", "right"]].set_visible(False)
    return finish(axes[0, 2], show)


def _groups(ax: Axes, groups: Mapping[str, np.ndarray], k: int) -> None:
    order = np.argsort(-groups["weights"][:, k], kind="stable")
    for line, group in enumerate(order):
        if not groups["estimable"][group]:
            ax.annotate(
                "not estimable", (0, line), (4, 0), textcoords="offset points", va="center", color="0.4", size=8
            )
            continue
        weight, lower, upper = (groups[name][group, k] for name in ("weights", "lower", "upper"))
        color = _UP if lower > 0 else _DOWN if upper < 0 else _UNCERTAIN
        ax.hlines(line, lower, upper, color=color)
        ax.plot(weight, line, "o", color=color)
    _name_lines(ax, [f"{as_label(groups['names'][group])} ({groups['n_samples'][group]})" for group in order])
    ax.set(title="Groups (samples observed)", xlabel="weight, with 95% interval")


def _genes(ax: Axes, features: Mapping[str, np.ndarray], k: int, n_features: int) -> None:
    weights, names = features["weights"][:, k], features["names"]
    top = np.argsort(-np.abs(weights), kind="stable")[: min(n_features, np.count_nonzero(weights))]
    top = top[np.argsort(-weights[top], kind="stable")]
    ax.barh(np.arange(len(top)), weights[top], color=np.where(weights[top] > 0, _UP, _DOWN))
    _name_lines(
        ax, [as_label(f"{names[j]} ({features['modality'][j]})" if "modality" in features else names[j]) for j in top]
    )
    ax.set(title=f"Features ({len(top)} of {np.count_nonzero(weights):,} in use)", xlabel="standardised weight")


def _name_lines(ax: Axes, names: list[str]) -> None:
    ax.locator_params(axis="x", nbins=4)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _samples(ax: Axes, fit: Fit, k: int) -> None:
    scores, response, levels = fit["held_out"]["scores"][:, k], fit["held_out"]["response"], fit["levels"]
    if len(levels):
        jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(scores))
        ax.scatter(scores, response + jitter, s=18, color=[f"C{int(code)}" for code in response])
        _name_lines(ax, list(map(as_label, levels)))
    else:
        ax.scatter(scores, response, s=18)
    verdict = "Supported" if fit["summary"]["supported"] else "Not supported"
    ax.set_title(f"{verdict}, p = {fit['summary']['p_value']:.2g}")
    ax.set(xlabel="held-out score", ylabel=as_typed(fit["params"]["response"]))
