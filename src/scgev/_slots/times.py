"""Times that are written as text, such as "3h" or "D14"."""

import re

import numpy as np
import pandas as pd

from .roles import role_of

_UNITS = {
    1 / 3600: "s sec second",
    1 / 60: "min minute",
    1: "h hr hour hpi hpf",
    24: "d day dpi dpf",
    168: "w wk week",
    730.5: "mo month",
    8766: "y yr year yo",
}
_HOURS = {name + plural: hours for hours, names in _UNITS.items() for name in names.split() for plural in ("", "s")}
_TIME = re.compile(r"(?P<before>[^\W\d_]*)[\s_]*(?P<number>-?\d+(?:\.\d+)?)[\s_-]*(?P<after>[^\W\d_]*)")


class UnclearOrderError(ValueError):
    """A column holds times whose order cannot be told."""


def in_order_of_time(column: pd.Series, mask: np.ndarray | None) -> pd.Series:
    """Make text that spells times an ordered category, and leave any other column as it is."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return column
    levels = list((column if mask is None else column[mask]).dropna().unique())
    is_named = role_of(str(column.name)) == "time"
    found = [_TIME.fullmatch(str(level).strip().lower()) for level in levels]
    with_unit = sum(bool(own and own["after"] in _HOURS and not own["before"]) for own in found)
    is_stage = "stage" in str(column.name).lower() and all(found)
    if not (is_named or is_stage or 2 * with_unit > len(levels)):
        return column
    times = _times([own for own in found if own]) if all(found) else None
    if times is not None and len(set(times)) == len(levels):
        order = [levels[number] for number in np.argsort(times)]
        return column.astype(object).where(column.isin(order)).astype(pd.CategoricalDtype(order, ordered=True))
    if len(levels) <= 2:  # either order gives the same fit
        return column
    raise UnclearOrderError(
        f"{column.name!r} seems to hold times, but the order of {[str(level) for level in levels[:8]]} is unclear. "
        "Give it with `pd.Categorical(values, categories=[...], ordered=True)`, or use `gev_lda` for plain classes."
    )


def _times(found: list[re.Match[str]]) -> list[float] | None:
    """Return the numbers, if all are spelled alike or all have a known unit. Zero needs none."""
    numbers = [float(own["number"]) for own in found]
    units = [own["before"] + own["after"] for own in found]
    if len({unit for unit, number in zip(units, numbers, strict=True) if number or unit}) <= 1:
        return numbers
    if all(unit in _HOURS or not (number or unit) for unit, number in zip(units, numbers, strict=True)):
        return [number * _HOURS.get(unit, 0) for unit, number in zip(units, numbers, strict=True)]
    return None
