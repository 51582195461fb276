"""Sparse canonical correlation analysis on plain arrays."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from .._linalg import Matrix, correlate, torch_defaults
from .._methods.cca.fit import CCAOptions, fit_cca
from .._validate.depth import depth_terms, signs_of_depth
from ._design import design_of

_CHECKS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


class GEVCCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Sparse canonical correlation analysis of two dense or sparse matrices.

    This is :func:`scgev.tl.gev_cca` for arrays: the second matrix is passed as ``y``. See :doc:`/methods/gev_cca`.

    Parameters
    ----------
    n_components
        The number of canonical pairs. By default as many as hold on held-out rows, from one to five.
    max_features
        The most features to select in each matrix, or a pair. By default 100 for each component, up to 1,000.
    penalty
        A fixed lasso penalty on the standardised features; 0 gives classical CCA. By default cross-validation chooses.
    n_subsamples
        Refit on this many random halves, for the selection frequencies.
    robust
        Shrink outlying rows.
    loss
        ``"huber"`` solves for the weights under the Huber loss.
    flavor
        ``"original"`` is the published estimator.
    random_state
        The seed of the folds, the screening and the test.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.

    Attributes
    ----------
    x_weights_, y_weights_ : numpy.ndarray
        Features x components, on the input's scale.
    x_mean_, y_mean_ : numpy.ndarray
        What is subtracted before the weights are applied.
    x_frequency_, y_frequency_ : numpy.ndarray or None
        The share of the subsamples that selected each feature.
    correlations_, held_out_correlations_ : numpy.ndarray
        The canonical correlations on the training rows and under cross-validation.
    p_value_ : float
        The p-value of the null that the matrices are unrelated, given depth, the covariates and the groups.
    supported_ : bool
        The verdict; see :doc:`/methods/evidence`.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_cca()
    >>> cca = scgev.estimators.GEVCCA(2).fit(mdata["x"].X, mdata["y"].X)
    >>> x_scores, y_scores = cca.transform(mdata["x"].X, mdata["y"].X)
    >>> x_scores.shape, cca.supported_
    ((300, 2), True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_features: int | tuple[int | None, int | None] | None = None,
        penalty: float | None = None,
        n_subsamples: int = 0,
        robust: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        flavor: Literal["default", "original"] = "default",
        random_state: int | np.random.Generator | None = 0,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.max_features = max_features
        self.penalty = penalty
        self.n_subsamples = n_subsamples
        self.robust = robust
        self.loss = loss
        self.flavor = flavor
        self.random_state = random_state
        self.device = device

    @torch_defaults()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, covariates: Any = None) -> Self:
        """Fit to two matrices of the same rows.

        `groups` names each row's independent unit. `covariates`, numbers or codes, are removed from both.
        """
        X, y = validate_data(self, X, y, validate_separately=(_CHECKS, _CHECKS | {"ensure_2d": False}))
        check_consistent_length(X, y)
        budgets = np.broadcast_to(np.array(self.max_features, object), 2).tolist()
        options = CCAOptions(
            self.n_components, budgets, self.penalty, self.flavor, self.loss, self.robust, self.n_subsamples
        )
        rng, matrices = (
            np.random.default_rng(self.random_state),
            [Matrix(X, self.device), Matrix(_columns(y), self.device)],
        )
        design = design_of(np.zeros(matrices[0].shape[0]), None, groups, covariates, rng)
        fit = fit_cca(
            matrices,
            design,
            depth_terms([sign for own in matrices for sign in signs_of_depth(own)], matrices[0].shape[0]),
            options,
            rng,
        )
        self._panels = fit.panels
        (self.x_weights_, self.y_weights_), (self.x_mean_, self.y_mean_) = fit.weights, fit.means
        frequencies: Any = fit.frequencies or (None, None)
        self.x_frequency_, self.y_frequency_ = frequencies
        self.correlations_, self.held_out_correlations_ = fit.correlations, fit.held_out_correlations
        self.p_value_, self.supported_, self._n_features_out = (
            fit.evidence.p_value,
            fit.evidence.supported,
            len(fit.correlations),
        )
        return self

    @torch_defaults()
    def transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the scores of `X`, or with `y` the scores of both."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_CHECKS)
        x_scores = self._panels[0].transform(Matrix(X, self.device))[0].astype(float)
        if y is None:
            return x_scores
        second = _columns(check_array(y, ensure_2d=False, input_name="y", **_CHECKS))
        if second.shape[1] != len(self.y_mean_):
            raise ValueError(f"y has {second.shape[1]} features, but GEVCCA was fitted to {len(self.y_mean_)}.")
        return x_scores, self._panels[1].transform(Matrix(second, self.device))[0].astype(float)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the mean correlation between the two matrices' scores."""
        check_consistent_length(X, y)
        x_scores, y_scores = map(np.asarray, self.transform(X, y))
        return float(np.mean([correlate(own, y_scores)[k] for k, own in enumerate(x_scores.T)]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _columns(array: Any) -> Any:
    return array.reshape(-1, 1) if array.ndim == 1 else array
