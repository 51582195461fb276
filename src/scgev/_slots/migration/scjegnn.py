"""The stored model of a scJEGNN fit, from format 1 to format 2."""

from typing import Any


def upgrade(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit with its model in the present form."""
    return fit
