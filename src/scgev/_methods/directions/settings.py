"""What a user can choose about a SIR or LDA fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ..._keywords import check_choice, check_count

type Flavor = Literal["default", "original"]
type Loss = Literal["squared", "huber"]
type Sparsity = Literal["features", "entries"]


@dataclass(frozen=True)
class Settings:
    """The checked keywords, and the steps that they switch on."""

    n_comps: int | None = None
    max_features: int | Mapping[str, int] | None = None
    penalty: float | None = None
    sparsity: Sparsity | None = None
    loss: Loss = "squared"
    robust: bool = False
    refine: bool = True
    flavor: Flavor = "default"
    n_folds: int = 5
    n_subsamples: int = 0

    def __post_init__(self) -> None:
        choices = {
            "flavor": ("default", "original"),
            "loss": ("squared", "huber"),
            "sparsity": (None, "features", "entries"),
        }
        for name, allowed in choices.items():
            check_choice(name, getattr(self, name), allowed)
        budgets = self.max_features.values() if isinstance(self.max_features, Mapping) else [self.max_features]
        for name, value in [("n_comps", self.n_comps), *(("max_features", budget) for budget in budgets)]:
            if value is not None:
                check_count(name, value, 1)
        check_count("n_folds", self.n_folds, 2)
        check_count("n_subsamples", self.n_subsamples, 0)
        if self.penalty is not None and not (isinstance(self.penalty, Real) and 0 <= self.penalty < float("inf")):
            raise ValueError(f"penalty must be a number of at least 0, or None to choose it, not {self.penalty!r}.")

    @property
    def group(self) -> bool:
        """Whether the penalty selects whole features."""
        return self.flavor == "default" if self.sparsity is None else self.sparsity == "features"

    @property
    def tuned(self) -> bool:
        """Whether cross-validation may go beyond the plain path, with a ridge, reweighting and relaxation."""
        return self.flavor == "default" and self.penalty is None
