"""The stored description of a matrix's preparation."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np

from ..._records import Record

type Kind = Literal["counts", "normalized", "scaled", "unknown"]
type PerFeature = Annotated[np.ndarray, "features"]

_NAMES = {
    "counts": "raw counts",
    "binary": "binary values",
    "logged": "the logarithm of raw counts",
    "total": "values normalised for depth",
    "clr_cells": "CLR values within cells",
    "clr_features": "CLR values within features",
    "centered": "logs centred within cells",
    "tfidf": "TF-IDF values",
    "normalized": "normalised values of a kind that cannot be told",
    "scaled": "scaled values",
    "unknown": "small fractional values, which could be counts or logs",
}


class OtherPreparationError(ValueError):
    """A query's values cannot be brought to the reference's."""


@dataclass(frozen=True)
class Form(Record):
    """The map from counts ``c`` to unscaled values: ``outer * log(1 + inner * row factor * c) / log_unit``."""

    #: A key of `_NAMES`, or "" where the values do not tell.
    name: str = ""
    #: The natural logarithm of the base, or 0 where no logarithm is taken.
    log_unit: float = 0.0
    #: The row factor, where all cells have the same.
    factor: float = 1.0
    #: What each cell was scaled to, or 0 where that is not known.
    total: float = 0.0
    #: Whether the object still has every feature that was normalised with the others.
    is_complete: bool = False
    #: Whether the values lie on a lattice from which whole counts can be read.
    has_lattice: bool = False
    inner: PerFeature | None = None
    outer: PerFeature | None = None
    #: Each feature's mean term in a cell's total or geometric mean: the fit's features, and then the object's others.
    means: Annotated[np.ndarray, "all_features"] | None = None

    def of_features(self, kept: np.ndarray) -> Form:
        """Keep the factors of some features."""
        return self if self.inner is None else replace(self, inner=self.inner[kept])

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Undo the logarithm."""
        return np.expm1(values * self.log_unit) if self.log_unit else values

    def logged(self, values: np.ndarray) -> np.ndarray:
        """Take the logarithm."""
        return np.log1p(values) / self.log_unit if self.log_unit else values


@dataclass(frozen=True)
class Scaling(Record):
    """``(values - mean) / std``, clipped at ``limit``."""

    mean: PerFeature
    std: PerFeature
    limit: float
    #: What the values were before, and their range in a sample.
    kind: Kind = "unknown"
    min: float = 0.0
    max: float = 0.0


@dataclass(frozen=True)
class Preparation(Record):
    """What a matrix holds: the values of a `Form`, perhaps scaled."""

    kind: Kind
    whole: bool
    min: float
    max: float
    form: Form = field(default_factory=Form)
    scaling: Scaling | None = None
    #: In scaled values, what a count of zero became. NaN for a feature without zeros.
    floors: PerFeature | None = None
    #: For logs with zeros, the logarithm of a typical cell's mean value before its logarithm was taken.
    level: float | None = None

    @property
    def before_scaling(self) -> Preparation:
        """The preparation up to its last step."""
        if (own := self.scaling) is None:
            return self
        return Preparation(own.kind, self.form.name == "counts", own.min, own.max, self.form, level=self.level)

    @property
    def is_repeatable(self) -> bool:
        """Whether counts can be prepared in the same way."""
        return bool(self.form.name) and (self.form.name != "total" or self.form.total > 0)

    @property
    def wording(self) -> str:
        """How messages refer to the values."""
        if self.scaling is not None:
            return _NAMES["scaled"] + (f" from {_NAMES[self.form.name]}" if self.form.name else "")
        unknown_total = ", to a total that cannot be told" * (self.form.name == "total" and not self.form.total)
        return _NAMES[self.form.name or self.kind] + unknown_total
