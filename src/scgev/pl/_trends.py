"""The leading features along a response or a score."""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from warnings import catch_warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import get
from .._keywords import check_choice, check_count
from .._linalg import reciprocal
from .._slots import Data, Fit, has_column, read_column, read_embedding, read_fit, read_response
from .._slots.columns import not_found
from .._slots.features import read_features
from .._validate.sample_moments import unit_means
from ._style import GEV_METHODS, as_label, as_typed, finish, height_for, palette, patches_of

_N_POINTS, _WIDTH = 100, 0.05  # of the grid, and the smoothing kernel's share of its range
_FEW_VALUES = 12  # a numeric response with no more is averaged at each
_DEFAULT_FEATURES = {"heatmap": (30, 15), "curves": (6, 6)}  # for one panel, and for each of several
_MOST_COLUMNS = 4


class _Panel(NamedTuple):
    """For each name, the ``means`` at the positions of its grid."""

    title: str
    names: list[str]
    grids: list[np.ndarray]
    means: list[np.ndarray]


def trends(
    data: Data,
    key: str | None = None,
    *,
    features: str | Sequence[str] | None = None,
    n_features: int | None = None,
    component: int | None = None,
    kind: Literal["heatmap", "curves"] = "heatmap",
    ax: Axes | None = None,
    show: bool = True,
) -> Figure | None:
    """Plot the leading features of a GEV fit, smoothed along the response or a score.

    Classes, and a response with a few values, get their means. A local fit gets a panel for each patch; curves
    of given ``features`` get a panel for each feature, with a line for each patch.

    Parameters
    ----------
    data
        The fitted object.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    features
        The features to show. By default those that go most with the response, for each class in turn, or with the
        score.
    n_features
        How many to choose: by default 6 for curves, and for a heatmap 30, or 15 a patch, but at least one a class.
    component
        Go along this score, counted from 1, and not along the response. For CCA the default is the first.
    kind
        A ``"heatmap"`` of standardised values in the order of their peaks, or ``"curves"`` on the data's own scale.
    ax
        The axes to draw on, for a single panel.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_sir(model=1)
    >>> scgev.tl.gev_sir(adata, "y")
    >>> figure = scgev.pl.trends(adata, kind="curves", n_features=3, show=False)
    """
    check_choice("kind", kind, tuple(_DEFAULT_FEATURES))
    fit = read_fit(data, key, methods=GEV_METHODS)
    patches = patches_of(fit)
    component = component or (1 if fit["method"] == "gev_cca" else None)
    along, levels, label = _read_axis(data, fit, component)
    if n_features is None:
        n_features = max(_DEFAULT_FEATURES[kind][bool(patches)], len(levels) * (kind == "heatmap"))
    check_count("n_features", n_features, 1)
    members = read_column(data, f"{fit['key']}_patch").astype(str).to_numpy() if patches else None
    panels = []
    for patch in [*patches] if patches else (None,):
        if features is None:
            chosen = _leading(fit, component, patch).head(n_features)
        else:
            chosen = pd.DataFrame({"feature": np.atleast_1d(np.array(features, object))})
        names, modalities = chosen["feature"].tolist(), chosen.get("modality", [None] * len(chosen))
        values = read_features(data, names, fit, list(modalities))
        if len(absent := np.flatnonzero(np.isnan(values).all(axis=0))):
            raise not_found(names[absent[0]], "the object's features", fit["features"]["names"])
        cells = np.isfinite(along) & np.isfinite(values).all(axis=1) & (members is None or members == str(patch))
        if names and cells.any():
            grid, means = _smoothed(along[cells], values[cells], len(levels) > 0)
            title = "" if patch is None else f"patch {as_label(patch)}"
            panels.append(_Panel(title, list(map(as_label, names)), [grid] * len(names), list(means.T)))
    if not panels:
        raise ValueError("There is nothing to draw: no cell has both the features and the response.")
    if by_feature := bool(patches) and kind == "curves" and features is not None:
        panels = _by_feature(panels)
    if ax is not None and len(panels) > 1:
        raise ValueError(f"The plot has {len(panels)} panels. Leave `ax` out.")

    axes = [ax] if ax else _lay_out(panels, levels, has_own_names=not by_feature)
    for own, panel in zip(axes, panels, strict=True):
        (_heatmap if kind == "heatmap" else _curves)(own, panel, levels)
        own.set(xlabel=as_typed(label), title=panel.title)
        own.spines[["top", "right"]].set_visible(False)
    if kind == "heatmap":
        _share_scale(axes)
    elif by_feature and len(axes) > 1:
        axes[0].figure.legend(axes[0].lines, panels[0].names, frameon=False, loc="outside right center")
    else:
        for own, panel in zip(axes, panels, strict=True):
            lines = own.lines[-len(panel.names) :]
            own.legend(lines, panel.names, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return finish(axes[0], show)


def _share_scale(axes: list[Axes]) -> None:
    images = [ax.images[-1] for ax in axes]
    limit = max(np.abs(np.asarray(image.get_array())).max(initial=1) for image in images)
    for image in images:
        image.set_clim(-limit, limit)
    shrink = 0.6 if len(axes) <= _MOST_COLUMNS else 0.3
    axes[0].figure.colorbar(images[0], ax=axes if len(axes) > 1 else axes[0], label="standardised mean", shrink=shrink)


def _by_feature(panels: list[_Panel]) -> list[_Panel]:
    """Turn a panel for each patch into one for each feature."""
    return [
        _Panel(name, [own.title for own in panels], [own.grids[j] for own in panels], [own.means[j] for own in panels])
        for j, name in enumerate(panels[0].names)
    ]


def _lay_out(panels: list[_Panel], levels: np.ndarray, *, has_own_names: bool) -> list[Axes]:
    names, n_rows = [name for panel in panels for name in panel.names], -(-len(panels) // _MOST_COLUMNS)
    n_columns, is_single = -(-len(panels) // n_rows), len(panels) == 1
    labels = 0.07 * max(map(len, names))
    width = max(3.4 if is_single else 2.7, 0.19 * len(levels)) + 0.4 + labels * has_own_names
    height = height_for(max(len(panel.names) for panel in panels) * has_own_names, 3.2 if is_single else 2.6)
    height += 0.07 * max(map(len, map(as_label, levels))) if _are_turned(levels) else 0
    size = width * n_columns + 0.8 + labels * (not has_own_names), height * n_rows
    figure = plt.figure(figsize=size, layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, number + 1) for number in range(len(panels))]


def _read_axis(data: Data, fit: Fit, component: int | None) -> tuple[np.ndarray, np.ndarray, str]:
    """Return each cell's position, the names of the positions if they are classes, and the axis's name."""
    name, kind = fit["params"].get("response"), fit["params"].get("response_kind")
    if component is None:
        name = name if has_column(data, name) else f"{fit['key']}_pred"
        response = read_response(data, name, labels=kind == "nominal")
        return response.values, response.levels, name
    scores = read_embedding(data, fit["obsm_key"])
    check_choice("component", component, tuple(range(1, scores.shape[1] + 1)))
    return scores[:, component - 1], np.empty(0), f"{fit['key']} {component}"


def _leading(fit: Fit, component: int | None, patch: object) -> pd.DataFrame:
    """Rank the features. Each class takes its turn with those that are highest in it."""
    if component is not None or "associations" not in fit:
        table = get.loadings(fit, component=component or 1).reset_index()
        table = table if patch is None else table[table["patch"] == patch]
        return table.sort_values(f"correlation_{component or 1}", key=np.abs, ascending=False, kind="stable")
    with catch_warnings(action="ignore"):  # of p-values, which the plot does not show
        table = get.associations(fit)
    table = table if patch is None else table[table["patch"] == patch]
    if "level" in table and table["level"].nunique() > 1:
        table = table.sort_values("stat", ascending=False, kind="stable")
        table = table.iloc[table.groupby("level").cumcount().argsort(kind="stable")]
    return table.drop_duplicates([name for name in ("feature", "modality") if name in table])


def _smoothed(along: np.ndarray, values: np.ndarray, are_classes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return positions, and the mean values there or, for many positions, around there."""
    grid, codes = np.unique(along, return_inverse=True)
    if are_classes or len(grid) <= _FEW_VALUES:
        return grid, unit_means(values, codes)
    grid = np.linspace(np.quantile(along, 0.005), np.quantile(along, 0.995), _N_POINTS)
    steps, codes = np.unique(np.searchsorted((grid[1:] + grid[:-1]) / 2, along), return_inverse=True)
    distances = ((np.arange(_N_POINTS)[:, None] - steps) / (_WIDTH * _N_POINTS)) ** 2
    kernel = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2) * np.bincount(codes)
    return grid, kernel @ unit_means(values, codes) / kernel.sum(axis=1, keepdims=True)


def _are_turned(names: Sequence[object] | np.ndarray) -> bool:
    return len(names) * max(map(len, map(as_label, names)), default=0) > 36


def _mark(ax: Axes, positions: np.ndarray, names: Sequence[object] | np.ndarray) -> None:
    ax.set_xticks(positions, list(map(as_label, names)), rotation=90 * _are_turned(names), fontsize="small")


def _heatmap(ax: Axes, panel: _Panel, levels: np.ndarray) -> None:
    grid, means = panel.grids[0], np.transpose(panel.means)
    scaled = (means - means.mean(axis=0)) * reciprocal(means.std(axis=0))
    order = np.lexsort((np.arange(len(grid)) @ scaled, scaled.argmax(axis=0)))
    is_discrete = len(levels) or len(grid) < _N_POINTS
    ends = (-0.5, len(grid) - 0.5) if is_discrete else (grid[0], grid[-1])
    extent = (ends[0], ends[1], len(order) - 0.5, -0.5)
    ax.imshow(scaled.T[order], "RdBu_r", aspect="auto", interpolation="nearest", extent=extent)
    ax.set_yticks(range(len(order)), [panel.names[row] for row in order], fontsize="small")
    ax.grid(False)
    if is_discrete:
        _mark(ax, np.arange(len(grid)), levels[grid.astype(int)] if len(levels) else [f"{value:g}" for value in grid])


def _curves(ax: Axes, panel: _Panel, levels: np.ndarray) -> None:
    for grid, means, colour in zip(panel.grids, panel.means, palette(len(panel.names)), strict=True):
        ax.plot(grid, means, color=colour, marker="o" if len(grid) < _N_POINTS else "")
    if len(levels):
        shown = np.unique(np.concatenate(panel.grids))
        _mark(ax, shown, levels[shown.astype(int)])
    ax.set_ylabel("mean value")
