"""The data of a SIR or LDA fit, standardised and coded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..._linalg import Matrix, require_memory
from ..._linalg.covariates import covariate_basis, invert_covariates
from ..._linalg.robust import row_weights
from ..._solve import huber
from ..._solve.moments import FoldMoments
from ..._validate.folds import assign_folds
from ..._validate.responses import class_coding, slice_response, spline_scores
from .settings import Settings

N_SLICES = 10
N_SPLINE_SCORES = 4
MIN_CELLS = 4
MAX_CLASSES = 500


@dataclass(frozen=True)
class Study:
    """Cells with a known response, which is a number or a code 0, 1, ... with every code in use.

    `order` is a random permutation of the cells, and every random choice of cells follows from it.
    """

    X: Matrix
    response: np.ndarray
    kind: Literal["numeric", "ordered", "nominal"]
    order: np.ndarray
    samples: np.ndarray | None = None
    covariates: np.ndarray | None = None
    reference: int | None = None  # the class that the others are compared with

    @cached_property
    def n_units(self) -> int:
        """The number of samples, or of cells where there are none."""
        return len(self.response if self.samples is None else np.unique(self.samples))

    @cached_property
    def is_constant_in_samples(self) -> bool:
        """Whether there are samples, and each has one value of the response."""
        if self.samples is None:
            return False
        witness = np.empty(self.samples.max() + 1)
        witness[self.samples] = self.response
        return bool((witness[self.samples] == self.response).all())


class Design:
    """The standardised features Z, response scores F and covariates Q of a study, and each cell's weight."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, X = study, study.X
        _check_size(study, settings)
        self.classes = None
        if study.kind == "nominal" or settings.flavor == "original":
            self.classes = slice_response(study.response, MAX_CLASSES if study.kind == "nominal" else N_SLICES)
            self.coding = class_coding(np.bincount(self.classes), symmetric=not settings.group)
            self.scores, n_scores = self.coding.astype(np.float32).take(self.classes, axis=0), len(self.coding) - 1
        else:
            self.scores = spline_scores(study.response, max(N_SPLINE_SCORES, min(settings.n_comps or 0, N_SLICES - 1)))
            n_scores = self.scores.shape[1]
        self.basis = covariate_basis(study.covariates, X.shape[0])
        self.max_rank = min(n_scores, X.shape[1], X.shape[0] - self.basis.shape[1])
        self._check_left_to_explain()
        if (settings.n_comps or 1) > self.max_rank:
            raise ValueError(
                f"n_comps can be at most {self.max_rank} here, not {settings.n_comps}: the response gives {n_scores} "
                f"independent scores, and there are {X.shape[1]:,} features."
            )

        moments = X.moments()
        self.mean, self.scale = moments.mean, moments.std
        self.shrinkage = row_weights(X) if settings.robust else None
        if self.shrinkage is not None:
            self.shrinkage /= np.sqrt(np.mean(self.shrinkage**2))
            self.mean = self.mean + self.scale * (self.Z.tdot(self.weights) / X.shape[0])
            self.scale = self.scale * self.Z.rescaled(rows=self.shrinkage).moments().std

    @property
    def Z(self) -> Matrix:
        """The standardised features."""
        return self.study.X.standardized(self.mean, self.scale)

    @property
    def weights(self) -> np.ndarray:
        """Each cell's weight in every sum of squares, 1 on average."""
        return np.ones(len(self.scores)) if self.shrinkage is None else self.shrinkage**2

    def folds(self, n_folds: int, *, by_sample: bool = True) -> np.ndarray:
        """Return each cell's fold."""
        study = self.study
        samples = study.samples if by_sample else None
        return assign_folds(study.response, n_folds, study.order, nominal=study.kind == "nominal", samples=samples)

    def moments(self, folds: np.ndarray) -> FoldMoments:
        """Return the weighted moments of each fold."""
        side = np.concatenate([self.scores, self.basis], axis=1, dtype=np.float32)
        if self.shrinkage is None:
            return FoldMoments(self.Z, side, self.scores.shape[1], folds)
        side *= self.shrinkage[:, None]
        return FoldMoments(self.Z.rescaled(rows=self.shrinkage), side, self.scores.shape[1], folds)

    def _check_left_to_explain(self) -> None:
        if self.study.covariates is None:
            return
        overlap = (self.basis.T @ self.scores).astype(float)
        explained = np.trace(overlap.T @ invert_covariates((self.basis.T @ self.basis).astype(float)) @ overlap)
        if explained > (1 - 1e-3) * np.einsum("ik,ik->", self.scores, self.scores, dtype=float):
            raise ValueError(
                "The covariates determine the response, so nothing is left to explain. Where the response is constant "
                "within donors or batches, pass that column as `sample_key`, not as a covariate."
            )


def _check_size(study: Study, settings: Settings) -> None:
    n_cells, n_features = study.X.shape
    if n_cells < MIN_CELLS:
        raise ValueError(f"Cross-validation needs at least {MIN_CELLS} cells with a response, not n_samples={n_cells}.")
    if study.kind != "numeric":
        if (n_classes := int(study.response.max()) + 1) > MAX_CLASSES:
            raise ValueError(f"The response has {n_classes:,} classes and the limit is {MAX_CLASSES}. Merge some.")
        require_memory(12 * n_cells * n_classes, f"Scoring {n_classes} classes", "Fit on fewer cells with `mask_obs`.")
    if settings.loss == "huber" and n_features > huber.MAX_FEATURES:
        raise ValueError(
            f"loss='huber' needs the whole covariance and takes at most {huber.MAX_FEATURES:,} features, not "
            f"{n_features:,}. Use `mask_var`, or `robust=True`, which has no such limit."
        )
    if settings.penalty == 0 and n_features >= n_cells * (1 - 1 / settings.n_folds) - 1:
        raise ValueError(
            f"penalty=0 needs more training cells than features, but there are {n_cells:,} cells and {n_features:,} "
            "features. Leave the penalty to cross-validation, or use `mask_var`."
        )
