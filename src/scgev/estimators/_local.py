"""Local GEV on plain arrays."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._keywords import check_count
from .._linalg import Matrix, reciprocal, torch_defaults
from .._methods.directions.settings import Flavor, Loss, Sparsity
from .._methods.local.fit import Patching, fit_local
from .._methods.local.report import frequencies
from ._supervised import FORMATS, SupervisedGEV


class GEVLocal(RegressorMixin, SupervisedGEV):
    """Sparse directions for each patch of the data, joined to one embedding and one prediction.

    This is :func:`scgev.tl.gev_local` for dense or sparse arrays. Text and booleans in ``y`` are labels.

    Parameters
    ----------
    n_components
        The number of joined directions. By default held-out rows choose it.
    n_patches, max_features, penalty, sparsity, loss, robust, refine, flavor, n_folds, n_subsamples, device
        As in :func:`scgev.tl.gev_local`.
    random_state
        The seed of the folds, the patches and the permutations.

    Attributes
    ----------
    n_patches_
        The number of patches.
    labels_
        The patch to which each row of the fit belongs most.
    components_
        Patches x directions x features, on the input's scale.
    support_
        Patches x features: which were selected.
    frequency_, mean_, summary_
        As in :class:`GEVSIR`, the first for each patch.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_branches(1000, 200, n_arms=2)
    >>> model = scgev.estimators.GEVLocal().fit(adata.X[:800], adata.obs["time"][:800])
    >>> model.n_patches_, model.score(adata.X[800:], adata.obs["time"][800:]) > 0.85
    (2, True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_patches: int | None = None,
        max_features: int | None = None,
        penalty: float | None = None,
        sparsity: Sparsity | None = None,
        loss: Loss = "squared",
        robust: bool = False,
        refine: bool = True,
        flavor: Flavor = "default",
        n_folds: int = 5,
        n_subsamples: int = 0,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        device: str = "auto",
    ) -> None:
        self.n_patches, self.refine = n_patches, refine
        solver: dict[str, Any] = {"max_features": max_features, "penalty": penalty, "sparsity": sparsity, "loss": loss}
        super().__init__(
            n_components, robust=robust, flavor=flavor, n_folds=n_folds, n_subsamples=n_subsamples, **solver
        )
        self.random_state, self.device = random_state, device

    @torch_defaults()
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """Fit. `groups` names each row's independent unit, and `covariates` are numbers or codes to partial out."""
        if self.n_patches is not None:
            check_count("n_patches", self.n_patches, 1)
        X, y = self._validated(X, y)
        are_labels = pd.api.types.infer_dtype(y) in ("string", "boolean")
        self._classes = np.unique(y) if are_labels else None
        response = y.astype(float) if self._classes is None else np.searchsorted(self._classes, y)
        matrix, design, settings, rng = self._prepared(
            X, response, "nominal" if are_labels else "numeric", groups, covariates
        )
        local = fit_local(matrix, design, settings, Patching(self.n_patches), rng)
        self._model, self.mean_, self.summary_ = local.fit, local.coded.mean, pd.Series(local.summary, dtype=object)
        self.components_ = local.weights.swapaxes(1, 2) * reciprocal(local.coded.scale)
        self.support_, self.labels_ = local.weights.any(axis=2), local.memberships.argmax(axis=1)
        self.frequency_ = frequencies(local, self.n_subsamples, rng) if self.n_subsamples else None
        self.n_patches_, self.n_components_ = self.components_.shape[:2]
        self._n_features_out = self.n_components_
        return self

    @torch_defaults()
    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        matrix = Matrix(validate_data(self, X, accept_sparse=FORMATS, reset=False), self.device)
        outputs, error = self._model.panel.transform(matrix)
        return self._model.join(outputs, error, self._model.memberships(outputs))[0]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the joined float32 scores."""
        inputs = self._scores(X)
        return self._model.embedding(inputs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted response."""
        inputs = self._scores(X)
        values = self._model.head.predict(inputs).values
        return values if self._classes is None else self._classes[values]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², or for labels the accuracy."""
        predicted = self.predict(X)
        return (r2_score if self._classes is None else accuracy_score)(y, predicted, sample_weight=sample_weight)
