"""The simulation design for sparse canonical correlation analysis of Molho (2022)."""

from typing import Literal

import numpy as np
from mudata import MuData

from .._keywords import check_choice
from ._designs import annotated, network_correlations

_SUPPORT = 6


def simulate_cca(
    n_obs: int = 300,
    n_vars: int = 50,
    *,
    covariance: Literal["identity", "toeplitz", "network"] = "toeplitz",
    correlations: tuple[float, float] = (1.0, 0.7),
    rng: int | np.random.Generator | None = 0,
) -> MuData:
    """Simulate two Gaussian modalities that share two sparse canonical pairs.

    Each direction has six weights from ±U(0.5, 1): on the first twelve features of ``"x"``, and on the last twelve
    of ``"y"``. The directions of a modality are then made orthonormal under its covariance.

    Parameters
    ----------
    n_obs, n_vars
        The number of cells, and of features in each modality.
    covariance
        The covariance within each modality: the identity, ``"toeplitz"`` with correlations 0.3^|i - j|, or
        ``"network"`` as in :func:`simulate_lda`.
    correlations
        The two canonical correlations.
    rng
        The seed.

    Returns
    -------
    A MuData with the modalities ``"x"`` and ``"y"``, each with its true directions in ``varm["truth"]``.

    Examples
    --------
    >>> import scgev
    >>> scgev.datasets.simulate_cca()["y"].varm["truth"].shape
    (50, 2)
    """
    check_choice("covariance", covariance, ("identity", "toeplitz", "network"))
    if not 2 * _SUPPORT <= n_vars <= 5_000:
        raise ValueError(f"This design holds a dense covariance and needs n_vars from 12 to 5,000, not {n_vars}.")
    rho = np.asarray(correlations, float)
    if rho.shape != (2,) or not ((rho >= 0) & (rho <= 1)).all():
        raise ValueError(f"correlations must be two numbers from 0 to 1, not {correlations!r}.")
    rng = np.random.default_rng(rng)
    position = np.arange(n_vars)
    if covariance == "network":
        sigma = network_correlations(n_vars, rng)
    else:
        sigma = (0.3 if covariance == "toeplitz" else 0.0) ** np.abs(position - position[:, None])
    U, V = (_directions(order, sigma, rng) for order in (position, position[::-1]))
    X, Y = rng.normal(size=(2, n_obs, n_vars)) @ np.linalg.cholesky(sigma).T
    # Y is drawn given X, since a correlation of 1 makes the joint covariance singular.
    Y += (X @ U * rho + Y @ V * (np.sqrt(1 - rho**2) - 1)) @ (sigma @ V).T
    second = annotated(Y, V)
    second.var_names = [f"peak{j}" for j in position]
    return MuData({"x": annotated(X, U), "y": second})


def _directions(order: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights = np.zeros((len(sigma), 2))
    values = rng.uniform(0.5, 1, 2 * _SUPPORT) * rng.choice([-1, 1], 2 * _SUPPORT)
    weights[order[: 2 * _SUPPORT], np.repeat([0, 1], _SUPPORT)] = values
    variances, axes = np.linalg.eigh(weights.T @ sigma @ weights)
    return weights @ (axes / np.sqrt(variances)) @ axes.T
