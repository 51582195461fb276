"""The data of a SIR or LDA fit, standardised and coded."""

from copy import copy

import numpy as np

from ..._linalg import Matrix, require_memory
from ..._linalg.covariates import invert_covariates
from ..._linalg.robust import row_weights
from ..._solve import huber
from ..._solve.moments import FoldMoments
from ..._validate.design import Design
from ..._validate.responses import class_coding, slice_response, spline_scores
from ..._validate.sample_moments import SampleMoments
from .settings import Settings

N_SLICES = 10
N_SPLINE_SCORES = 4
MIN_CELLS = 4
MAX_CLASSES = 500


class Coded:
    """The standardised features Z and the response scores F of a design, and each cell's weight."""

    def __init__(self, X: Matrix, design: Design, settings: Settings) -> None:
        self.X, self.design, self.basis = X, design, design.basis
        _check_size(X, design, settings)
        self.classes = None
        if design.kind == "nominal" or settings.flavor == "original":
            self.classes = slice_response(design.response, MAX_CLASSES if design.kind == "nominal" else N_SLICES)
            self.coding = class_coding(np.bincount(self.classes), symmetric=not settings.group)
            self.scores, n_scores = self.coding.astype(np.float32).take(self.classes, axis=0), len(self.coding) - 1
        else:
            self.scores = spline_scores(design.response, max(N_SPLINE_SCORES, min(settings.n_comps or 0, N_SLICES - 1)))
            n_scores = self.scores.shape[1]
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
        return self.X.standardized(self.mean, self.scale)

    def around(self, rows: np.ndarray, weights: np.ndarray) -> Coded:
        """Keep and weigh some rows, with the same scaling and scores."""
        part, weights = copy(self), weights * self.weights[rows]
        part.X, part.design = self.X.select(rows).kept(), self.design.of_rows(rows)
        part.scores, part.basis, part.shrinkage = self.scores[rows], self.basis[rows], np.sqrt(weights / weights.mean())
        return part

    def standardized(self, features: np.ndarray) -> Matrix:
        """Return some columns of Z, without touching the others."""
        return self.X.select(columns=features).standardized(self.mean[features], self.scale[features])

    @property
    def weights(self) -> np.ndarray:
        """Each cell's weight in every sum of squares, 1 on average."""
        return np.ones(len(self.scores)) if self.shrinkage is None else self.shrinkage**2

    def moments(self, folds: np.ndarray) -> tuple[SampleMoments, FoldMoments]:
        """Return the weighted moments of each sample and of each fold, from one pass."""
        Z, side = self.Z, np.concatenate([self.scores, self.basis], axis=1, dtype=np.float32)
        if self.shrinkage is not None:
            Z, side = Z.rescaled(rows=self.shrinkage), side * self.shrinkage[:, None].astype(np.float32)
        by_sample = SampleMoments.of(Z, side, self.scores.shape[1], self.design, folds)
        return by_sample, FoldMoments(Z, side, self.scores.shape[1], folds, by_sample.by_fold)

    def outcome_coding(self) -> np.ndarray:
        """Return the map from the scores and the constant to the classes' indicators, or to the response."""
        if self.design.kind == "nominal":
            shares = np.bincount(self.design.response) / len(self.scores)
            return np.vstack([self.coding.T * shares, shares])
        response = self.design.response.astype(float)
        return np.r_[(response - response.mean()) @ self.scores / len(response), response.mean()][:, None]

    def _check_left_to_explain(self) -> None:
        if self.design.covariates is None:
            return
        overlap = (self.basis.T @ self.scores).astype(float)
        explained = np.trace(overlap.T @ invert_covariates((self.basis.T @ self.basis).astype(float)) @ overlap)
        if explained > (1 - 1e-3) * np.einsum("ik,ik->", self.scores, self.scores, dtype=float):
            raise ValueError(
                "The covariates determine the response, so nothing is left to explain. Where the response is constant "
                "within donors or batches, pass that column as `sample_key`, not as a covariate."
            )


def _check_size(X: Matrix, design: Design, settings: Settings) -> None:
    n_cells, n_features = X.shape
    if n_cells < MIN_CELLS:
        raise ValueError(f"Cross-validation needs at least {MIN_CELLS} cells with a response, not n_samples={n_cells}.")
    if design.kind != "numeric":
        if (n_classes := int(design.response.max()) + 1) > MAX_CLASSES:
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
