"""A fit's scores against its response."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .._slots import Data, Fit, Key, has_column, public, read_column, read_embedding, read_fit
from .._slots.features import read_feature
from .._slots.roles import SAMPLE_ROLES, role_of
from ._style import GEV_METHODS, as_label, as_typed, finish, height_for, palette

_MAX_POINTS = 20_000
_MAX_LEVELS = 60  # a column with more distinct values is a measurement or an identifier
_FEW_VALUES = 12  # a numeric response with no more is drawn as groups
_MISSING = "0.8"


@public
def scores(
    data: Data,
    key: str | None = None,
    *,
    components: int | tuple[int, int] | None = None,
    color: Key | None = None,
    ax: Axes | None = None,
    show: bool = True,
) -> Figure | None:
    """Plot the scores of a GEV fit, or of a query projected with one.

    One component is drawn against the response, and two against each other, coloured by it. For CCA, one component
    is drawn as one modality's score against the other's. At most 20,000 cells are shown.

    Parameters
    ----------
    data
        The fitted object, or a projected query.
    key
        The fit's key. It can be left out where ``uns`` holds only one.
    components
        One component or two, counted from 1. By default the first two where there are two, and for CCA the first.
    color
        A column of ``obs``, or a feature, in place of the response. For a query the default is its prediction, and for
        a fit of several patches the patch.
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
    >>> scgev.tl.gev_sir(adata, "y")
    >>> figure = scgev.pl.scores(adata, show=False)
    """
    fit = _fit_or_projection(data, key)
    embedding, key = read_embedding(data, fit["obsm_key"]), fit["key"]
    sides = [name for name in getattr(data, "mod", ()) if fit["obsm_key"] in data.mod[name].obsm]
    if components is None:
        components = 1 if len(sides) == 2 or embedding.shape[1] == 1 else (1, 2)
    chosen = np.atleast_1d(components)
    if len(chosen) not in (1, 2) or not np.isin(chosen, np.arange(embedding.shape[1]) + 1).all():
        raise ValueError(f"components must be one or two numbers from 1 to {embedding.shape[1]}, not {components!r}.")
    axes = {f"{key} {k}": embedding[:, k - 1] for k in chosen}
    if len(chosen) == 1 and len(sides) == 2:
        axes = {
            f"{name} {chosen[0]}": read_embedding(data, f"{name}:{fit['obsm_key']}")[:, chosen[0] - 1] for name in sides
        }
    if color is None:
        color = _default_color(data, fit)
    column = None if color is None else _read_color(data, color, fit)
    if column is not None and not _is_numeric(column) and column.nunique() > _MAX_LEVELS:
        raise ValueError(f"{color!r} has {column.nunique():,} classes; at most {_MAX_LEVELS} can be told apart.")

    names = [] if column is None or _is_numeric(column) else list(map(as_label, column.dropna().unique()))
    n_columns, n_lines = (1, len(names)) if len(axes) == 1 else (1 + len(names) // 21, min(len(names), 20))
    size = 5 + n_columns * (0.5 + 0.07 * max(map(len, names), default=7)), height_for(n_lines, 4.2)
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    rng = np.random.default_rng(0)
    cells = rng.permutation(len(embedding))[:_MAX_POINTS]
    style = {"s": np.clip(8_000 / len(cells), 1.5, 25), "linewidths": 0, "rasterized": True}
    points, values = [own[cells] for own in axes.values()], None if column is None else column.iloc[cells]
    ax.set_xlabel(as_typed(next(iter(axes))))
    if len(points) == 2:
        ax.set_ylabel(as_typed(list(axes)[1]))
        _coloured(ax, points, values, style)
    elif values is None:
        ax.hist(points[0][np.isfinite(points[0])], bins=50)
    else:
        _against(ax, points[0], values, style, rng)
    return finish(ax, show)


def _fit_or_projection(data: Data, key: str | None) -> Fit:
    """Read the fit, or stand in for it in a query, which has only scores."""
    if key is not None and key not in data.uns:
        for obsm_key in (f"X_{key}", key):
            if obsm_key in data.obsm:
                return {"key": key.removeprefix("X_"), "obsm_key": obsm_key, "params": {}}
    return read_fit(data, key, methods=GEV_METHODS)


def _default_color(data: Data, fit: Fit) -> str | None:
    if has_column(data, patch := f"{fit['key']}_patch") and read_column(data, patch).nunique() > 1:
        return patch
    return next(
        (own for own in (fit["params"].get("response"), f"{fit['key']}_pred") if own and has_column(data, own)), None
    )


def _read_color(data: Data, key: str, fit: Fit) -> pd.Series:
    if not has_column(data, key) and (values := read_feature(data, key, fit)) is not None:
        return pd.Series(values, name=key)
    column = read_column(data, key)
    if key == fit["params"].get("response"):
        are_classes = fit["params"].get("response_kind") == "nominal"
    else:
        is_a_name = role_of(key) in ("type", "cluster", *SAMPLE_ROLES)
        are_classes = column.dtype.kind in "iu" and (is_a_name or column.nunique() <= _FEW_VALUES)
    return column.astype("category") if are_classes else column


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iufmM"


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":
        column = (column - column.min()) / pd.Timedelta(days=1)
    return column.to_numpy(float, na_value=np.nan)


def _classes(column: pd.Series) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Return the codes, the names, and a colour for each class and last for missing values."""
    classes = pd.Categorical(column).remove_unused_categories()
    size = len(classes.categories)
    if classes.ordered or _is_numeric(column):
        colours = plt.get_cmap("viridis")(np.linspace(0, 0.95, size))
    else:
        colours = palette(size)
    return classes.codes, [as_label(name) for name in classes.categories], np.vstack([colours, to_rgba(_MISSING)])


def _coloured(ax: Axes, points: list[np.ndarray], values: pd.Series | None, style: dict) -> None:
    x, y = points
    if values is None:
        ax.scatter(x, y, **style)
    elif _is_numeric(values):
        scale = plt.get_cmap("viridis").with_extremes(bad=_MISSING)
        drawn = ax.scatter(x, y, c=_numbers(values), cmap=scale, plotnonfinite=True, **style)
        ax.figure.colorbar(drawn, ax=ax, label=as_typed(values.name))
    else:
        codes, names, colours = _classes(values)
        ax.scatter(x, y, c=colours[codes], **style)
        handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[:-1]]
        layout: dict = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 1 + len(names) // 21}
        ax.legend(handles, names, title=as_typed(values.name), frameon=False, fontsize="small", **layout)


def _against(ax: Axes, score: np.ndarray, values: pd.Series, style: dict, rng: np.random.Generator) -> None:
    ax.set_ylabel(as_typed(values.name))
    if _is_numeric(values) and values.nunique() > _FEW_VALUES:
        ax.scatter(score, _numbers(values), **style)
        return
    codes, names, colours = _classes(values)
    known = (codes >= 0) & np.isfinite(score)
    codes, score = codes[known], score[known]
    ax.scatter(score, codes + rng.uniform(-0.3, 0.3, len(codes)), c=colours[codes], **style)
    medians = pd.Series(score).groupby(codes).median()
    ax.vlines(medians, medians.index - 0.4, medians.index + 0.4, color="black")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(-0.6, len(names) - 0.4)
