"""How a matrix was prepared from counts: telling it from the values, and repeating it on a query."""

from .conversion import converted
from .describing import describe, sample_rows
from .forms import Form, Kind, OtherPreparationError, Preparation
from .scaling import needs_scaling, scaled, unscaled

__all__ = [
    "Form",
    "Kind",
    "OtherPreparationError",
    "Preparation",
    "converted",
    "describe",
    "needs_scaling",
    "sample_rows",
    "scaled",
    "unscaled",
]
