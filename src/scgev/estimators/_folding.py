"""Dimension folding on plain three-way arrays."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._linalg import torch_defaults
from .._methods.folding.cohort import Cohort
from .._methods.folding.fit import fold
from .._methods.folding.options import Method, resolve_options
from ._design import design_of

_MAX_INTEGER_CLASSES = 10


class DimensionFolding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Reduce the rows and the columns of matrix-valued samples apart, keeping what predicts a response.

    Finds ``A`` and ``B`` such that the response depends on a matrix ``X`` only through ``A'XB``. See
    :doc:`/methods/folding`.

    Parameters
    ----------
    method
        ``"sir"``, ``"save"`` or ``"dr"`` for the Kronecker envelope; ``"opg"`` or ``"mave"`` for the conditional mean.
    n_components
        The ranks ``(d, r)`` of rows and columns. By default cross-validation chooses both.
    shrinkage
        How far to shrink the covariance towards the identity, from 0 to 1. By default there is none where there are
        four samples for each entry, and otherwise cross-validation chooses.
    max_features
        Make ``B`` row-sparse, with at most this many columns of ``X`` in use.
    n_slices
        Cut a numeric response into this many slices. By default SIR uses smooth scores, and SAVE and DR use up to five.
    random_state
        Seeds the folds and the anchors of the local fits.

    Attributes
    ----------
    left_ : numpy.ndarray
        ``A``, rows x d, on the input's scale.
    right_ : numpy.ndarray
        ``B``, columns x r, on the input's scale.
    mean_ : numpy.ndarray
        The mean matrix.
    n_features_in_ : int
        The length of the second axis, as scikit-learn counts features: the rows of each matrix.
    n_components_ : tuple
        The ranks in use.
    shrinkage_ : float
        The shrinkage in use.
    objective_ : numpy.ndarray
        The objective after each iteration.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from scgev.estimators import DimensionFolding
    >>> digits = load_digits()
    >>> folding = DimensionFolding(n_components=(3, 3)).fit(digits.images, digits.target)
    >>> folding.left_.shape, folding.transform(digits.images).shape
    ((8, 3), (1797, 9))
    """

    def __init__(
        self,
        method: Method = "sir",
        n_components: tuple[int, int] | None = None,
        *,
        shrinkage: float | None = None,
        max_features: int | None = None,
        n_slices: int | None = None,
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.max_features = max_features
        self.n_slices = n_slices
        self.random_state = random_state

    @torch_defaults()
    def fit(self, X: ArrayLike, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit to samples x rows x columns.

        `y` names classes where it holds text, booleans or at most ten distinct integers; otherwise it is a number.
        Samples with a missing `y` are left out. Samples that share a value of `groups` stay in one fold.
        """
        X, y = _matrices(X), column_or_1d(y)
        check_consistent_length(X, y, groups)
        known = ~pd.isna(y)
        X, y = X[known], y[known]
        classes, codes = np.unique(y, return_inverse=True)
        nominal = y.dtype.kind not in "iuf" or (y.dtype.kind != "f" and len(classes) <= _MAX_INTEGER_CLASSES)
        if len(classes) < 2 or (nominal and len(classes) == len(y)):
            raise ValueError(
                f"y has {len(classes)} distinct values in {len(y)} samples. Pass a response that groups them."
            )
        options = resolve_options(
            X.shape,
            method=self.method,
            ranks=self.n_components,
            shrinkage=self.shrinkage,
            max_features=self.max_features,
            n_slices=self.n_slices,
        )
        response = codes if nominal else check_array(y, ensure_2d=False, dtype=float, input_name="y")
        rng, groups = np.random.default_rng(self.random_state), None if groups is None else np.asarray(groups)[known]
        design = design_of(response, "nominal" if nominal else "numeric", groups, None, rng)
        folding = fold(Cohort(X, np.ones(X.shape[:2], bool), design), options, rng, validate=False)
        self.left_, self.right_, self.mean_ = folding.factors.left, folding.factors.right, folding.mean
        self.n_components_, self.shrinkage_ = folding.setting.ranks, folding.setting.shrinkage
        self.objective_ = np.array(folding.factors.objective)
        self.n_features_in_ = X.shape[1]
        self._n_features_out = self.left_.shape[1] * self.right_.shape[1]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return ``A'(X - mean_)B`` of each sample, flattened row by row to samples x dr."""
        check_is_fitted(self)
        X = _matrices(X)
        if X.shape[1:] != self.mean_.shape:
            raise ValueError(f"X holds matrices of shape {X.shape[1:]}, but the fit is for {self.mean_.shape}.")
        return (self.left_.T @ ((X - self.mean_) @ self.right_)).reshape(len(X), -1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.target_tags.required = False, True, True
        return tags


def _matrices(X: Any) -> np.ndarray:
    X = check_array(X, allow_nd=True, ensure_all_finite=False, dtype=(np.float64, np.float32))
    if X.ndim != 3:
        raise ValueError(f"X must be samples x rows x columns, but has shape {X.shape}. Reshape it.")
    if not np.isfinite(X).all():
        sample, row, column = np.argwhere(~np.isfinite(X))[0]
        raise ValueError(f"X holds NaN or infinity, first in sample {sample}, row {row}, column {column}. Remove it.")
    return X
