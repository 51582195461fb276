"""Moderated t tests of many features over a few samples."""

import numpy as np
from scipy.optimize import brentq, nnls
from scipy.special import digamma, polygamma

from .._linalg import reciprocal
from .._linalg.covariates import residualize
from .._linalg.whitening import whitener

# Features of like abundance share their weights and their prior, which takes about this many to estimate.
_BIN_SIZE, _MAX_BINS = 100, 12
_BISQUARE = 4.685  # Tukey's constant, for 95% efficiency on null features
_ROUNDS = 10


def moderated_t(
    values: np.ndarray,
    tested: np.ndarray,
    nuisance: np.ndarray,
    contrasts: np.ndarray,
    sizes: np.ndarray,
    abundance: np.ndarray,
    *,
    find_unwanted: bool = True,
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Regress samples x features `values` on the `tested` and `nuisance` columns, and test contrasts of the former.

    A sample's variance is a + b / size, with a and b estimated among features of like `abundance`. Variances are
    shrunk towards those features' too (Smyth 2004). Returns contrasts x features effects and statistics, NaN where a
    contrast cannot be estimated, then the degrees of freedom with half the prior's, and without.
    """
    values, nuisance = values.astype(float, copy=False), nuisance.astype(float)
    nuisance = nuisance @ whitener(nuisance.T @ nuisance, 1e-6)
    net = residualize(tested, nuisance)
    net *= (net**2).sum(axis=0) > 1e-8 * (tested**2).sum(axis=0)
    white = whitener(net.T @ net, 1e-6)
    is_estimable = np.isclose(net.T @ net @ white @ white.T @ contrasts, contrasts, atol=1e-4).all(axis=0)
    tested, contrasts = net @ white, white.T @ contrasts
    model = np.hstack([tested, nuisance])  # orthonormal
    effects, statistics = np.zeros((2, contrasts.shape[1], values.shape[1]))
    n_free, prior_freedom = len(model) - model.shape[1], 0.0
    total = np.einsum("ij,ij->j", values, values)
    varying = np.flatnonzero(total - np.square(nuisance.T @ values).sum(axis=0) > 1e-12 * total)
    if n_free < 1 or len(varying) == 0 or tested.shape[1] == 0:
        effects[:, varying] = contrasts.T @ tested.T @ values[:, varying]
        statistics = effects * reciprocal(np.abs(effects).mean(axis=1, keepdims=True))
    else:
        n_bins = int(np.clip(len(varying) // _BIN_SIZE, 1, _MAX_BINS))
        bins = np.array_split(varying[np.argsort(abundance[varying], kind="stable")], n_bins)
        if find_unwanted and len(varying) >= 2 * _BIN_SIZE:
            model = np.hstack(
                [model, _unwanted(values.take(np.concatenate(bins[n_bins // 3 :]), axis=1), model, tested)]
            )
        fits = [_weighted_fit(values.take(own, axis=1), model, contrasts, sizes) for own in bins]
        prior_freedom, priors = _prior([variances for _, _, variances in fits], len(model) - model.shape[1])
        trust = 1 / (1 + prior_freedom / (len(model) - model.shape[1]))
        for own, prior, (estimates, factors, variances) in zip(bins, priors, fits, strict=True):
            effects[:, own] = estimates
            errors = np.sqrt(np.outer(factors, trust * variances + (1 - trust) * prior))
            statistics[:, own] = estimates * reciprocal(np.maximum(errors, 1e-6 * np.abs(estimates)))
    effects[~is_estimable] = statistics[~is_estimable] = np.nan
    # Real variances follow the prior only roughly. At its full worth, shuffled donors give twice too many p < 1e-4.
    return effects, statistics, len(model) - model.shape[1] + prior_freedom / 2, n_free


def _weighted_fit(
    values: np.ndarray, model: np.ndarray, contrasts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the contrasts' estimates, their variances for a residual variance of 1, and the residual variances."""
    trend, root = np.column_stack([np.ones(len(sizes)), np.median(sizes) / sizes]), np.ones(len(sizes))
    for is_last in (False, False, True):
        basis, triangle = np.linalg.qr(model * root[:, None])
        squares = values * root[:, None]
        coordinates = basis.T @ squares
        squares -= basis @ coordinates
        np.square(squares, out=squares)
        if is_last or np.ptp(sizes) == 0:
            break
        # A residual mixes the samples' errors, so its expected square mixes their variances.
        mixing = (np.eye(len(basis)) - basis @ basis.T) ** 2
        shares = nnls(mixing @ (trend * root[:, None] ** 2), squares @ reciprocal(squares.sum(axis=0)))[0]
        root = (trend @ (shares / shares.sum())) ** -0.5 if shares.any() else root
    along = np.linalg.solve(triangle.T, np.pad(contrasts, ((0, model.shape[1] - len(contrasts)), (0, 0))))
    return along.T @ coordinates, (along**2).sum(axis=0), squares.sum(axis=0) / (len(model) - model.shape[1])


def _prior(variances: list[np.ndarray], freedom: int) -> tuple[float, list[float]]:
    """Match the moments of the log variances: the prior's degrees of freedom, and its scale in each bin."""
    logs = [np.log(own[own > 1e-9 * own.max()]) for own in variances]
    n_free = sum(max(len(own) - 1, 0) for own in logs)
    if n_free < 10 or not all(map(len, logs)):
        return 0.0, [0.0] * len(logs)
    excess = sum(own.var() * len(own) for own in logs) / n_free - polygamma(1, freedom / 2)
    # The excess is known only to within its standard error, which bounds what the prior can be worth.
    excess = max(excess, np.sqrt(2 / n_free) * polygamma(1, freedom / 2))
    half = brentq(lambda own: polygamma(1, own) - excess, 1e-3, 1e12)
    shift = digamma(half) - np.log(half) - digamma(freedom / 2) + np.log(freedom / 2)
    return 2 * half, [float(np.exp(own.mean() + shift)) for own in logs]


def _unwanted(values: np.ndarray, model: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return the factors of variation that stand above the noise, with the part of each that is confounded by chance.

    That part shows as an effect on every feature in proportion to its loading. A robust regression finds it from the
    features that look null (Gagnon-Bartsch, Jacob and Speed 2013).
    """
    n_free, n_features = len(model) - model.shape[1], values.shape[1]
    residuals = values - model @ (model.T @ values)
    variances = (residuals**2).sum(axis=0) / n_free
    scale = np.sqrt(reciprocal(variances + 1e-3 * np.median(variances)))
    residuals *= scale
    strengths, axes = (own[..., ::-1] for own in np.linalg.eigh(residuals @ residuals.T / n_features))
    noise = np.cumsum(strengths[::-1])[::-1][:n_free] / np.arange(n_free, 0, -1)
    is_clear = strengths[:n_free] > noise * (1 + np.sqrt(n_free / n_features)) ** 2  # the Marchenko-Pastur edge
    axes = axes[:, : min(int(np.cumprod(is_clear).sum()), n_free // 3)]
    if axes.shape[1] == 0:
        return axes
    loadings = axes.T @ residuals
    left = ((residuals**2).sum(axis=0) - (loadings**2).sum(axis=0)) / (n_free - len(loadings))
    sharper = np.sqrt(reciprocal(left + 0.2 * np.median(left)))
    loadings, estimates = loadings * sharper, tested.T @ values * (scale * sharper)
    return axes + tested @ np.array([_robust_slopes(loadings, own) for own in estimates])


def _robust_slopes(loadings: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    slopes = np.zeros(len(loadings))
    for _ in range(_ROUNDS):
        errors = (estimates - slopes @ loadings) / np.sqrt(1 + slopes @ slopes)
        limit = _BISQUARE * 1.4826 * np.median(np.abs(errors)) + 1e-12
        weighted = loadings * (1 - np.minimum((errors / limit) ** 2, 1)) ** 2
        slopes = np.linalg.lstsq(weighted @ loadings.T, weighted @ estimates)[0]
    return slopes
