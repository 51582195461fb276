"""Bringing a fit of format 1 to the present format. Nothing else knows of format 1."""

from typing import Any

from . import assays, linear, scjegnn

_MODELS = {
    "gev_sir": linear.upgrade_directions,
    "gev_lda": linear.upgrade_directions,
    "gev_cca": linear.upgrade_cca,
    "dimension_folding": linear.upgrade_folding,
    "scjegnn": scjegnn.upgrade,
}


def migrate(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit in format 2."""
    return _MODELS.get(fit["method"], dict)(assays.upgrade(fit)) | {"format_version": 2}
