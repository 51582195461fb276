"""The simulation designs for sliced inverse regression and discriminant analysis of Molho (2022)."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.signal import lfilter

from .._keywords import check_choice

Tails = Literal["gaussian", "t5"]

_N_BLOCKS = 5
_N_NEIGHBORS = 5
_N_SHIFTED = 20


def simulate_sir(
    n_obs: int = 200,
    n_vars: int = 50,
    *,
    model: int = 1,
    categorical: bool = False,
    features: Tails = "gaussian",
    errors: Tails = "gaussian",
    noise: float = 0.5,
    disjoint: bool = False,
    outliers: float = 0.0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate a response that depends on two sparse directions.

    Features i and j have correlation 0.5^|i - j|. The index ``a`` is the sum of the first six features over √6, and
    ``b`` the same with alternating signs.

    Parameters
    ----------
    n_obs, n_vars
        The numbers of cells and features.
    model
        The response, with the error ``e``. 1: ``a / (0.5 + (b + 1.5)²) + e``. 2: ``a + 2 + exp(b) + e |a + 2|``.
        3: ``(a + 1)² + (b + 1)² + e``. 4: ``(a + 3)² + 2 |b + 3| + e |b|``.
    categorical
        Draw one of three classes instead, with odds ``f(a) : f(b) : 1``. Model 1 has ``f(z) = sin(z / 4) + 1`` and
        model 2 has ``f = exp``.
    features, errors
        Gaussian, or (multivariate) Student's t with five degrees of freedom.
    noise
        The scale of the error.
    disjoint
        Put ``b`` on the last six features instead.
    outliers
        The share of rows that is afterwards replaced by independent noise of ten times the scale.
    rng
        The seed.

    Returns
    -------
    An AnnData with the response in ``obs["y"]`` and the true directions in ``varm["truth"]``.

    Examples
    --------
    >>> import scgev
    >>> scgev.datasets.simulate_sir(model=3).varm["truth"].shape
    (50, 2)
    """
    check_choice("model", model, (1, 2) if categorical else (1, 2, 3, 4))
    check_choice("features", features, ("gaussian", "t5"))
    check_choice("errors", errors, ("gaussian", "t5"))
    if n_vars < (needed := 12 if disjoint else 6):
        raise ValueError(f"The two directions need at least {needed} features, but n_vars is {n_vars}.")
    if not 0 <= outliers <= 1:
        raise ValueError(f"outliers is a share and must lie between 0 and 1, not {outliers}.")
    rng = np.random.default_rng(rng)
    X = _autoregressive(rng.normal(size=(n_obs, n_vars)), 0.5)
    if features == "t5":
        X /= np.sqrt(rng.chisquare(5, (n_obs, 1)) / 5)
    truth = np.zeros((n_vars, 2))
    truth[:6, 0] = 1 / np.sqrt(6)
    truth[slice(-6, None) if disjoint else slice(6), 1] = np.tile([1, -1], 3) / np.sqrt(6)
    indices = X @ truth
    if categorical:
        odds = np.column_stack([np.sin(indices / 4) + 1 if model == 1 else np.exp(indices), np.ones(n_obs)])
        y = pd.Categorical(rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).argmax(axis=1).astype(str))
    else:
        a, b = indices.T
        e = noise * (rng.standard_t(5, n_obs) if errors == "t5" else rng.normal(size=n_obs))
        y = {
            1: a / (0.5 + (b + 1.5) ** 2) + e,
            2: a + 2 + np.exp(b) + e * np.abs(a + 2),
            3: (a + 1) ** 2 + (b + 1) ** 2 + e,
            4: (a + 3) ** 2 + 2 * np.abs(b + 3) + e * np.abs(b),
        }[model]
    replaced = rng.choice(n_obs, round(outliers * n_obs), replace=False)
    X[replaced] = 10 * rng.normal(size=(len(replaced), n_vars))
    return annotated(X, truth, y=y)


def simulate_lda(
    n_per_class: int = 100,
    n_vars: int = 500,
    *,
    n_classes: Literal[2, 3] = 2,
    covariance: Literal["toeplitz", "network"] = "toeplitz",
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate Gaussian classes with a common covariance and means that differ in a few features.

    Class 0 has mean 0. Class 1 has means drawn from N(0.3, 0.5²) on features 1 to 20, and class 2 from
    N(-0.5, 0.5²) on features 21 to 40.

    Parameters
    ----------
    n_per_class
        The number of cells in each class.
    n_vars
        The number of features.
    n_classes
        Two or three.
    covariance
        ``"toeplitz"``: five blocks with correlations 0.7^|i - j|. ``"network"``: the features are random points in a
        square, and the precision matrix links each to its five nearest neighbours with a weight of ±U(0.5, 1). Its
        diagonal lifts the smallest eigenvalue to 0.2, and the covariance is scaled to correlations.
    rng
        The seed.

    Returns
    -------
    An AnnData with the class in ``obs["y"]``, the class by the Bayes rule in ``obs["oracle"]`` and the true
    discriminant directions in ``varm["truth"]``.

    Examples
    --------
    >>> import scgev
    >>> scgev.datasets.simulate_lda(n_classes=3).shape
    (300, 500)
    """
    check_choice("n_classes", n_classes, (2, 3))
    check_choice("covariance", covariance, ("toeplitz", "network"))
    if not (needed := _N_SHIFTED * (n_classes - 1)) <= n_vars <= 5_000:
        raise ValueError(f"This design holds a dense covariance and needs n_vars from {needed} to 5,000, not {n_vars}.")
    rng = np.random.default_rng(rng)
    means = np.zeros((n_classes, n_vars))
    for k, centre in enumerate([0.3, -0.5][: n_classes - 1]):
        means[k + 1, k * _N_SHIFTED : (k + 1) * _N_SHIFTED] = rng.normal(centre, 0.5, _N_SHIFTED)
    position = np.arange(n_vars)
    if covariance == "toeplitz":
        block = position * _N_BLOCKS // n_vars
        sigma = 0.7 ** np.abs(position - position[:, None]) * (block == block[:, None])
    else:
        sigma = network_correlations(n_vars, rng)
    classes = np.repeat(np.arange(n_classes), n_per_class)
    X = means[classes] + rng.normal(size=(len(classes), n_vars)) @ np.linalg.cholesky(sigma).T
    slopes = np.linalg.solve(sigma, means.T)
    oracle = (X @ slopes - (means.T * slopes).sum(axis=0) / 2).argmax(axis=1)
    names = np.arange(n_classes).astype(str)
    y, bayes = (pd.Categorical.from_codes(codes, names) for codes in (classes, oracle))
    return annotated(X, slopes[:, 1:], y=y, oracle=bayes)


def network_correlations(n_vars: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the correlations of a nearest-neighbour network, as `simulate_lda` describes."""
    points = rng.random(n_vars) + 1j * rng.random(n_vars)
    nearest = np.argsort(np.abs(points - points[:, None]), axis=1)[:, 1 : _N_NEIGHBORS + 1]
    linked = np.zeros((n_vars, n_vars), bool)
    np.put_along_axis(linked, nearest, True, axis=1)
    precision = np.triu((linked | linked.T) * rng.uniform(0.5, 1, linked.shape) * rng.choice([-1, 1], linked.shape))
    precision += precision.T
    sigma = np.linalg.inv(precision + (0.2 - np.linalg.eigvalsh(precision)[0]) * np.eye(n_vars))
    return sigma / np.sqrt(np.outer(sigma.diagonal(), sigma.diagonal()))


def _autoregressive(noise: np.ndarray, correlation: float) -> np.ndarray:
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def annotated(X: np.ndarray, truth: np.ndarray, **columns: np.ndarray | pd.Categorical) -> AnnData:
    """Wrap simulated values, their true directions and columns of ``obs``."""
    obs = pd.DataFrame(columns, index=[f"cell{i}" for i in range(len(X))])
    var = pd.DataFrame(index=[f"gene{j}" for j in range(X.shape[1])])
    return AnnData(X.astype(np.float32), obs=obs, var=var, varm={"truth": truth})
