"""What the SIR and LDA estimators share."""

from dataclasses import fields
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._linalg import Matrix, reciprocal, torch_defaults
from .._methods.directions.fit import fit_directions
from .._methods.directions.settings import Flavor, Loss, Settings, Sparsity
from .._validate.design import Design
from ._design import design_of

FORMATS = ("csr", "csc")


class SupervisedGEV(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Sparse directions for a response."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_features: int | None = None,
        penalty: float | None = None,
        sparsity: Sparsity | None = None,
        loss: Loss = "squared",
        robust: bool = False,
        flavor: Flavor = "default",
        n_folds: int = 5,
        n_subsamples: int = 0,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.max_features = max_features
        self.penalty = penalty
        self.sparsity = sparsity
        self.loss = loss
        self.robust = robust
        self.flavor = flavor
        self.n_folds = n_folds
        self.n_subsamples = n_subsamples
        self.random_state = random_state
        self.device = device

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[Any, np.ndarray]:
        return validate_data(self, X, y, accept_sparse=FORMATS, ensure_min_samples=2)

    def _prepared(
        self,
        X: Any,
        response: np.ndarray,
        kind: Literal["numeric", "nominal"],
        groups: ArrayLike | None,
        covariates: ArrayLike | None,
    ) -> tuple[Matrix, Design, Settings, np.random.Generator]:
        parameters = {"refine": False} | self.get_params() | {"n_comps": self.n_components}
        settings = Settings(**{field.name: parameters[field.name] for field in fields(Settings)})
        if np.ptp(response) == 0:
            raise ValueError("y has one class or value. Pass a response with at least two.")
        rng = np.random.default_rng(self.random_state)
        return Matrix(X, self.device).kept(), design_of(response, kind, groups, covariates, rng), settings, rng

    @torch_defaults()
    def _fit(self, *arguments: Any, choose_rank: bool) -> None:
        fit = fit_directions(*self._prepared(*arguments), choose_rank=choose_rank, annotate=False)
        self._panel, self._predictor = fit.fit.panel, fit.fit.head.predictor
        self.mean_, self.eigenvalues_, self.summary_ = fit.mean, fit.eigenvalues, pd.Series(fit.summary, dtype=object)
        self.components_ = fit.weights[:, : fit.n_comps].T * reciprocal(fit.scale)
        self.support_, self.frequency_ = fit.weights.any(axis=1), fit.frequency
        self.n_components_ = self._n_features_out = fit.n_comps

    @torch_defaults()
    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=FORMATS, reset=False)
        return self._panel.transform(Matrix(X, self.device))[0]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the float32 scores, ``(X - mean_) @ components_.T``."""
        return self._scores(X)[:, : self.n_components_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
