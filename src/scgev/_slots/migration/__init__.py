"""Bringing a fit of format 1 to the present format. Nothing else knows of format 1."""

from typing import Any

from . import assays, scjegnn


def migrate(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit in format 2."""
    fit = assays.upgrade(fit)
    return (scjegnn.upgrade(fit) if fit["method"] == "scjegnn" else fit) | {"format_version": 2}
