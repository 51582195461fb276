"""The leading features along a response or a score."""

from collections.abc import Sequence
from typing import Literal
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
from ._style import GEV_METHODS, as_label, as_typed, finish, height_for

_N_POINTS, _WIDTH = 100, 0.05  # of the grid, and the smoothing kernel's share of its range
_FEW_VALUES = 12  # a numeric response with no more is averaged at each
_DEFAULT_FEATURES = {"heatmap": 30, "curves": 6}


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

    Classes, and a response with a few values, get their means. A local fit gets a panel for each patch.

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
        How many to choose: by default 30 for a heatmap and 6 for curves.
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
    check_count("n_features", n_features := _DEFAULT_FEATURES[kind] if n_features is None else n_features, 1)
    fit = read_fit(data, key, methods=(*GEV_METHODS, "gev_local"))
    component = component or (1 if fit["method"] == "gev_cca" else None)
    along, levels, label = _read_axis(data, fit, component)
    patches = read_column(data, f"{fit['key']}_patch").astype(str).to_numpy() if "patches" in fit else None
    panels = []
    for patch in [None] if patches is None else fit["patches"]:
        cells = np.isfinite(along) & (patches is None or patches == str(patch))
        if features is None:
            chosen = _leading(fit, component, patch).head(n_features)
        else:
            chosen = pd.DataFrame({"feature": np.atleast_1d(np.array(features, object))})
        names, modalities = chosen["feature"].tolist(), chosen.get("modality", [None] * len(chosen))
        values = read_features(data, names, fit, list(modalities))
        if len(absent := np.flatnonzero(np.isnan(values).all(axis=0))):
            raise not_found(names[absent[0]], "the object's features", fit["features"]["names"])
        if (cells := cells & np.isfinite(values).all(axis=1)).any():
            panels.append((patch, list(map(as_label, names)), *_smoothed(along[cells], values[cells], len(levels) > 0)))
    if not panels or (ax is not None and len(panels) > 1):
        raise ValueError(
            f"The plot has {len(panels)} panels." + (" Leave `ax` out." if panels else " No cell has the values.")
        )

    longest = [max(map(len, own), default=0) for own in (panels[0][1], list(map(as_label, levels)))]
    width = max(3.4, 0.19 * len(levels)) + 1.2 + 0.07 * longest[0]
    height = height_for(len(panels[0][1]), 3.2) + (0.07 * longest[1] if _are_turned(levels) else 0)
    n_rows = -(-len(panels) // 4)
    n_columns = -(-len(panels) // n_rows)
    axes = (
        [ax]
        if ax
        else list(
            plt.subplots(
                n_rows, n_columns, figsize=(width * n_columns, height * n_rows), layout="constrained", squeeze=False
            )[1].flat
        )
    )
    for own, (patch, names, grid, curves) in zip(axes, panels, strict=False):
        (_heatmap if kind == "heatmap" else _curves)(own, names, grid, curves, levels)
        own.set(xlabel=as_typed(label), title="" if patch is None else f"patch {as_label(patch)}")
        own.spines[["top", "right"]].set_visible(False)
    for spare in axes[len(panels) :]:
        spare.set_visible(False)
    return finish(axes[0], show)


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
    if patch is None and (component is not None or "associations" not in fit):
        table = get.loadings(fit, component=component or 1).reset_index()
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


def _heatmap(ax: Axes, names: list[str], grid: np.ndarray, curves: np.ndarray, levels: np.ndarray) -> None:
    scaled = (curves - curves.mean(axis=0)) * reciprocal(curves.std(axis=0))
    order, limit = np.lexsort((np.arange(len(grid)) @ scaled, scaled.argmax(axis=0))), max(np.abs(scaled).max(), 1)
    is_discrete = len(levels) or len(grid) < _N_POINTS
    ends = (-0.5, len(grid) - 0.5) if is_discrete else (grid[0], grid[-1])
    extent = (ends[0], ends[1], len(names) - 0.5, -0.5)
    image = ax.imshow(
        scaled.T[order], "RdBu_r", aspect="auto", interpolation="nearest", extent=extent, vmin=-limit, vmax=limit
    )
    ax.set_yticks(range(len(names)), [names[row] for row in order], fontsize="small")
    ax.grid(False)
    if is_discrete:
        _mark(ax, np.arange(len(grid)), levels[grid.astype(int)] if len(levels) else [f"{value:g}" for value in grid])
    ax.figure.colorbar(image, ax=ax, label="standardised mean", shrink=0.6)


def _curves(ax: Axes, names: list[str], grid: np.ndarray, curves: np.ndarray, levels: np.ndarray) -> None:
    lines = ax.plot(grid, curves, marker="o" if len(grid) < _N_POINTS else "")
    if len(levels):
        _mark(ax, grid, levels[grid.astype(int)])
    ax.set_ylabel("mean value")
    ax.legend(lines, names, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
