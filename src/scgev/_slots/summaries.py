"""Keeping a fit's summary to one screen."""

import re
from collections.abc import Mapping
from typing import Any

_MAX_CORRELATIONS, _MAX_OTHERS = 5, 2


def shortened(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Move the entries of later components to ``details``, and note the strongest correlation with depth."""
    short: dict[str, Any] = {}
    details: dict[str, Any] = {}
    for name, value in summary.items():
        found = re.fullmatch(r"(.+)_(\d+)", name)
        is_shown = not found or int(found[2]) <= (
            _MAX_CORRELATIONS if found[1] == "held_out_correlation" else _MAX_OTHERS
        )
        (short if is_shown else details)[name] = value
    if by_depth := [value for name, value in summary.items() if name.startswith("depth_correlation_")]:
        short["max_depth_correlation"] = max(by_depth, key=abs)
    return {"summary": short, "details": details}
