"""Who is independent of whom."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._linalg.covariates import covariate_basis
from .folds import assign_folds

type Kind = Literal["numeric", "ordered", "nominal"]
#: What a test counts: rows (within their samples, if there are any), whole samples, or samples as their own controls.
type Scheme = Literal["rows", "between", "within"]

#: Flipping fewer samples cannot give p below 0.05: the two extreme ways of five have the chance 2/32.
MIN_PAIRS = 6
#: A group with fewer rows than this holds replicates or single measurements, not a population of cells.
MIN_GROUP_SIZE = 5
_MAX_ARBITRARY_CODES = 12


@dataclass(frozen=True)
class Design:
    """The rows of a fit. Codes run 0, 1, ... with every one in use.

    `order` is a random permutation of the rows, and every random choice of rows follows from it. Without a
    `response`, what is tested is the pairing of two modalities.
    """

    order: np.ndarray
    response: np.ndarray
    kind: Kind | None
    samples: np.ndarray | None = None
    covariates: np.ndarray | None = None
    #: Coarser groups of whole samples, to hold out in their place.
    batches: np.ndarray | None = None
    #: Whether the response was given to whole samples, or to parts of them. None lets its values decide.
    is_treatment: bool | None = None
    #: Whether the response was computed from the features, as clusters and pseudotimes are.
    is_derived: bool = False
    depth: np.ndarray | None = None
    #: The class that the others are compared with.
    reference: int | None = None
    row_name: str = "cell"
    sample_name: str = "groups"
    batch_name: str = ""

    @cached_property
    def basis(self) -> np.ndarray:
        """The constant and the covariates, as orthogonal columns of mean square 1."""
        return covariate_basis(self.covariates, len(self.order))

    @property
    def units(self) -> np.ndarray:
        """Each row's sample, or the row itself where there are none."""
        return np.arange(len(self.order)) if self.samples is None else self.samples

    @cached_property
    def scheme(self) -> Scheme:
        """Count samples wherever they can show something, and for a treatment always."""
        if self.samples is None:
            return "rows"
        n_samples = self.samples.max() + 1
        if self.kind is None:
            is_populated = len(self.order) >= MIN_GROUP_SIZE * n_samples
            return "between" if not is_populated else "within" if n_samples >= MIN_PAIRS else "rows"
        n_varying = count_varying(self.response, self.samples)
        is_treatment = self.is_treatment
        if is_treatment is None:
            is_treatment = could_be_given(self.response, self.samples) and (
                self.kind != "nominal" or self.response.max() == 1
            )
        if is_treatment or n_varying == 0:
            return "within" if 2 * n_varying >= n_samples else "between"
        return "within" if n_varying >= MIN_PAIRS else "rows"

    @property
    def unit(self) -> str:
        """The name of what the test counts."""
        return self.row_name if self.scheme == "rows" else self.sample_name

    @property
    def n_units(self) -> int:
        """How many of them there are."""
        return len(self.order) if self.scheme == "rows" else int(self.units.max()) + 1

    @property
    def held_out_name(self) -> str:
        """The name of what a fold holds out whole."""
        return self.row_name if self.samples is None else self.batch_name if self._by_batch else self.sample_name

    @cached_property
    def _by_batch(self) -> bool:
        return self.batches is not None and self.can_predict(self.batches)

    def can_predict(self, groups: np.ndarray) -> bool:
        """Tell whether most rows are of a class that some other group has too."""
        return bool(self._confined(groups).mean() < 0.5)

    def _confined(self, groups: np.ndarray) -> np.ndarray:
        """Mark the rows of classes that only one group has."""
        if self.kind in ("numeric", None):
            return np.zeros(len(groups), bool)
        witness = np.empty(int(self.response.max()) + 1, int)
        witness[codes := self.response.astype(int)] = groups
        return (np.bincount(codes, witness[codes] != groups) == 0)[codes]

    def with_covariates(self, more: np.ndarray) -> Design:
        """Adjust for some more columns."""
        if more.size == 0:
            return self
        return replace(self, covariates=more if self.covariates is None else np.hstack([self.covariates, more]))

    def of_rows(self, rows: np.ndarray) -> Design:
        """Keep some rows. The response keeps its codes."""
        codes = {"samples": self.samples, "batches": self.batches, "order": np.argsort(self.order)}
        kept: dict[str, Any] = {
            name: None if own is None else np.unique(own[rows], return_inverse=True)[1] for name, own in codes.items()
        }
        values = {"response": self.response, "covariates": self.covariates, "depth": self.depth}
        kept |= {name: None if own is None else own[rows] for name, own in values.items()}
        kept["order"] = np.argsort(kept["order"])
        return replace(self, **kept)

    def folds(self, n_folds: int, *, by: Literal["batch", "sample", "row"] = "batch") -> np.ndarray:
        """Return each row's fold. It holds whole batches or samples, as far as they are known.

        A cell type that would be in one fold alone is dealt to all, or no fold could learn it.
        """
        whole = {"batch": self.batches if self._by_batch else self.samples, "sample": self.samples, "row": None}
        nominal = self.kind in ("nominal", None)
        folds = assign_folds(self.response, n_folds, self.order, nominal=nominal, samples=whole[by])
        if self.scheme == "between" or self.is_treatment or not (confined := self._confined(folds)).any():
            return folds
        return np.where(confined, assign_folds(self.response, folds.max() + 1, self.order, nominal=True), folds)


def count_varying(values: np.ndarray, groups: np.ndarray) -> int:
    """Count the groups within which the values differ."""
    witness = np.empty(groups.max() + 1, values.dtype)
    witness[groups] = values
    return int(np.count_nonzero(np.bincount(groups, witness[groups] != values)))


def could_be_given(response: np.ndarray, samples: np.ndarray) -> bool:
    """Tell whether whole populations of a sample share each value, as under a treatment and unlike a measurement."""
    codes = pd.factorize(response)[0]
    return MIN_GROUP_SIZE * len(pd.unique(codes * (samples.max() + 1) + samples)) <= len(response)


def are_codes(values: np.ndarray) -> bool:
    """Tell whole numbers that name groups, such as batches 0 to 5, from counts and measurements."""
    levels = np.unique(values)
    if len(levels) <= 2 or (levels != np.round(levels)).any() or 2 * len(levels) > len(values):
        return False
    is_numbering = levels[0] in (0, 1) and np.ptp(levels) < 2 * len(levels)
    return bool(is_numbering or len(levels) <= min(_MAX_ARBITRARY_CODES, len(values) / MIN_GROUP_SIZE))
