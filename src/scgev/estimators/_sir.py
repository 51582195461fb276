"""Sparse sliced inverse regression on plain arrays."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._methods.directions.settings import Flavor, Loss, Sparsity
from ._supervised import SupervisedGEV


class GEVSIR(RegressorMixin, SupervisedGEV):
    """Sparse directions that carry a numeric response, and a regression on them.

    This is :func:`scgev.tl.gev_sir` for dense or sparse arrays. For labels use :class:`GEVLDA`.

    Parameters
    ----------
    n_components
        The number of directions. By default cross-validation chooses it.
    max_features, penalty, sparsity, loss, robust, refine, flavor, n_folds, n_subsamples, device
        As in :func:`scgev.tl.gev_sir`.
    random_state
        The seed of the folds and the permutations.

    Attributes
    ----------
    components_
        Directions x features, on the input's scale.
    mean_
        The features' means.
    eigenvalues_
        The squared canonical correlations with the response scores.
    support_
        Which features were selected.
    frequency_
        Each feature's selection frequency, or None without ``n_subsamples``.
    summary_
        The evidence, as :func:`scgev.get.summary` gives it.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_sir(model=3)
    >>> model = scgev.estimators.GEVSIR().fit(adata.X, adata.obs["y"])
    >>> model.support_.nonzero()[0].tolist(), model.n_components_
    ([0, 1, 2, 3, 4, 5], 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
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
        super().__init__(
            n_components,
            max_features=max_features,
            penalty=penalty,
            sparsity=sparsity,
            loss=loss,
            robust=robust,
            flavor=flavor,
            n_folds=n_folds,
            n_subsamples=n_subsamples,
            random_state=random_state,
            device=device,
        )
        self.refine = refine

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """Fit. `groups` names each row's independent unit, and `covariates` are numbers or codes to partial out."""
        X, y = self._validated(X, y)
        self._fit(X, y.astype(float), "numeric", groups, covariates, choose_rank=True)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted response."""
        scores = self._scores(X)
        return self._predictor.predict(scores)
