"""The stored model of a scJEGNN fit, from format 1 to format 2."""

from typing import Any


def upgrade(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit with its model in the present form."""
    settings = fit["model"]["settings"]
    settings = {name: value for name, value in settings.items() if name not in ("offset_noise", "consistency")}
    return fit | {"model": fit["model"] | {"settings": settings}}
