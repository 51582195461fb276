"""Exact tests of whether any feature goes with the response. No fit enters them, so no choice of fit can bias them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from .._linalg import Matrix, map_in_threads, reciprocal
from .._linalg.covariates import residualize
from .design import Design
from .sample_moments import SampleMoments, centred_within

MAX_DRAWS = 1000
# Fewer draws are made where they would take over this many multiplications. Any number gives an exact test.
_MAX_WORK, _MIN_DRAWS = 2**30, 200
_ENTRIES_AT_A_TIME, _PRODUCTS_IN_A_PASS = 2**18, 2**24


@dataclass(frozen=True)
class Rank:
    """A p-value, and the least that the design could have given."""

    p_value: float
    least: float = 0.0


def among_rows(Z: Matrix, scores: np.ndarray, design: Design, rng: np.random.Generator) -> Rank:
    """Permute the response over the rows, within their samples.

    A second modality has its signs flipped instead, since a deep cell has large values in both.
    """
    Z, scores, basis = Z.select(design.order).cached(), scores[design.order], design.basis[design.order]
    strata = np.zeros(len(scores), int) if design.samples is None else design.samples[design.order]
    if design.samples is not None:
        basis = np.column_stack([centred_within(basis, strata), np.eye(strata.max() + 1)[strata]])
    scores, n_draws = residualize(scores, basis), _count_draws(Z.shape[1] * scores.size)
    if design.kind is None:
        drawn = scores * _signs(len(scores), n_draws, rng)[:, :, None]
    else:
        drawn = scores[_orders(scores, strata, n_draws, rng)]
    columns = _columns(drawn, basis)
    step = max(_PRODUCTS_IN_A_PASS // columns.shape[1], 1)

    def strip(start: int) -> np.ndarray:
        own = Z if step >= Z.shape[1] else Z.select(columns=np.arange(start, min(start + step, Z.shape[1])))
        products = own.tdot(columns).reshape(-1, len(drawn), scores.shape[1])
        return _statistics(products.__getitem__, len(products), columns.shape[1])

    return _rank(np.concatenate(list(map_in_threads(strip, range(0, Z.shape[1], step)))))


def between_samples(moments: SampleMoments, emphasis: np.ndarray, rng: np.random.Generator) -> Rank:
    """Permute the response over the samples' means."""
    means, scores, basis = moments.between()
    means, scores = residualize(means, basis), residualize(scores * emphasis, basis)
    spread = means.std(axis=0)
    means = (means * reciprocal(np.where(spread > 1e-5, spread, 0))).T.astype(np.float32, order="C")
    drawn = scores[_orders(scores, np.zeros(len(scores), int), _count_draws(means.size * scores.shape[1]), rng)]
    columns = _columns(drawn, basis)
    shape = -1, len(drawn), scores.shape[1]
    return _rank(_statistics(lambda own: (means[own] @ columns).reshape(shape), len(means), columns.shape[1]))


def within_samples(moments: SampleMoments, emphasis: np.ndarray, rng: np.random.Generator) -> Rank:
    """Flip the sign of each sample's own covariance between the features and the response."""
    cross, scatter = moments.within
    varies = np.einsum("ukk->u", scatter) > 1e-5 * moments.sizes
    if not varies.any():
        return Rank(1.0, 1.0)
    weights = (emphasis / moments.sizes[varies, None]).astype(np.float32)[:, None]
    signs = _signs(len(weights), _count_draws(len(weights) * cross[0].size), rng)

    def flipped(features: slice) -> np.ndarray:
        own = cross[varies, features] * weights
        lengths = np.sqrt(np.einsum("ujk,ujk->j", own, own))
        own *= reciprocal(np.where(lengths > 1e-5, lengths, 0))[:, None]
        return (own.reshape(len(own), -1).T @ signs.T).reshape(*own.shape[1:], -1).swapaxes(1, 2)

    return _rank(_statistics(flipped, cross.shape[1], len(signs) * cross.shape[2]))


def of_signs(values: np.ndarray, rng: np.random.Generator) -> Rank:
    """Test whether the values are more often, and more strongly, positive than chance has them either way."""
    sums = np.abs(_signs(len(values), MAX_DRAWS, rng) @ values)
    return Rank(float(np.mean(sums >= values.sum() * (1 - 1e-6))), float(np.mean(sums >= sums.max() * (1 - 1e-6))))


def _count_draws(work_for_one: int) -> int:
    return int(np.clip(_MAX_WORK // work_for_one, _MIN_DRAWS, MAX_DRAWS))


def _signs(size: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws x size, first all ones. Where the draws allow, every way appears once, up to a common sign."""
    if size - 1 <= np.log2(n_draws):
        return (1 - 2 * (np.arange(2 ** (size - 1))[:, None] >> np.arange(size) & 1)).astype(np.float32)
    return np.vstack([np.ones(size), rng.choice([-1, 1], (n_draws - 1, size))], dtype=np.float32)


def _orders(scores: np.ndarray, strata: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return permutations within the strata, first the identity. Where few differ, each appears once."""
    orders = np.tile(np.arange(len(strata)), (n_draws, 1))
    for stratum in np.unique(strata):
        orders[1:, strata == stratum] = rng.permuted(orders[1:, strata == stratum], axis=1)
    labels = np.unique(scores.round(5) + 0.0, axis=0, return_inverse=True)[1]
    distinct = np.unique(rng.random(len(strata)) @ labels[orders].T, return_index=True)[1]
    return orders[np.sort(distinct)] if 4 * len(distinct) < n_draws else orders


def _columns(drawn: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Lay draws x rows x scores out as columns, each draw net of the covariates and of length 1."""
    n_draws, n_rows, n_scores = drawn.shape
    columns = residualize(drawn.swapaxes(0, 1).reshape(n_rows, -1), basis).reshape(n_rows, n_draws, n_scores)
    columns *= reciprocal(np.sqrt(np.einsum("idk,idk->d", columns, columns)))[:, None]
    return columns.reshape(n_rows, -1).astype(np.float32)


def _statistics(covariances: Callable[[slice], np.ndarray], n_features: int, width: int) -> np.ndarray:
    """Return parts x statistics x draws, given some features x draws x scores at a time.

    The mean, the mean square and the maximum of the features' strengths show diffuse and sparse signals alike.
    """
    step = max(_ENTRIES_AT_A_TIME // width, 1)

    def part(start: int) -> list[np.ndarray]:
        batch = covariances(slice(start, start + step))
        strength = np.einsum("jdk,jdk->jd", batch, batch)
        return [strength.sum(axis=0), np.einsum("jd,jd->d", strength, strength), strength.max(axis=0)]

    return np.array(list(map_in_threads(part, range(0, n_features, step), worthwhile=n_features > 16 * step)), float)


def _rank(stacked: np.ndarray) -> Rank:
    """Rank the first draw by the most extreme of its statistics."""
    statistics = np.vstack([stacked[:, :2].sum(axis=0), stacked[:, 2].max(axis=0)])
    # Draws that equal the observed one must tie with it, whatever the rounding.
    statistics = np.where(np.isclose(statistics, statistics[:, :1], rtol=1e-5, atol=0), statistics[:, :1], statistics)
    ranks = np.sort(rankdata(-statistics, "max", axis=1), axis=0)
    extremes = ranks[0] + ranks[1] / (ranks.shape[1] + 1) + ranks[2] / (ranks.shape[1] + 1) ** 2
    return Rank(float(np.mean(extremes <= extremes[0])), float(np.mean(extremes <= extremes.min())))
