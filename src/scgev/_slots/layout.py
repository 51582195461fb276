"""The list of a fit's entries and their shapes, by which a fit of any method is known to be whole."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._records import IncompleteFitError


def shapes(fit: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the path and shape of each array, number and string."""
    for name, value in fit.items():
        if isinstance(value, Mapping):
            yield from shapes(value, f"{path}{name}/")
        else:
            yield f"{path}{name}", np.shape(value)


def layout_of(fit: Mapping[str, Any]) -> np.ndarray:
    """List the entries, in one array so that `concat` keeps all of the list or none."""
    return np.array([(path, str(shape)) for path, shape in sorted(shapes(fit)) if path != "layout"], object)


def check_layout(fit: Mapping[str, Any]) -> None:
    """Raise if an entry was dropped or resized since the fit was written."""
    if np.ndim(fit.get("layout", ())) != 2:
        raise IncompleteFitError("layout", "is missing")
    found = dict(shapes(fit))
    for path, shape in fit["layout"]:
        if path not in found:
            raise IncompleteFitError(path, "is missing")
        if str(found[path]) != shape:
            raise IncompleteFitError(path, f"has the shape {found[path]} and not {shape}")
