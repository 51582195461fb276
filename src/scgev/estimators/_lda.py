"""Sparse linear discriminant analysis on plain arrays."""

from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from .._validate.predictors import Discriminant
from ._supervised import SupervisedGEV


class GEVLDA(ClassifierMixin, SupervisedGEV):
    """Sparse directions that separate classes, and a calibrated classifier on them.

    This is :func:`scgev.tl.gev_lda` for dense or sparse arrays.

    Parameters
    ----------
    n_components
        The number of directions that :meth:`transform` returns; by default all. Predictions always use all.
    max_features, penalty, sparsity, loss, robust, flavor, n_folds, n_subsamples, device
        As in :func:`scgev.tl.gev_lda`.
    random_state
        The seed of the folds and the permutations.

    Attributes
    ----------
    classes_
        The labels.
    components_, mean_, eigenvalues_, support_, frequency_, summary_
        As in :class:`GEVSIR`.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_lda(300, 100, n_classes=3)
    >>> model = scgev.estimators.GEVLDA().fit(adata.X[::2], adata.obs["y"][::2])
    >>> model.score(adata.X[1::2], adata.obs["y"][1::2]) > 0.8
    True
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """Fit. `groups` names each row's independent unit, and `covariates` are numbers or codes to partial out."""
        X, y = self._validated(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        self._fit(X, codes, "nominal", groups, covariates, choose_rank=False)
        self.classes_ = classes
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return rows x classes probabilities."""
        scores = self._scores(X)
        return cast(Discriminant, self._predictor).probabilities(scores)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]
