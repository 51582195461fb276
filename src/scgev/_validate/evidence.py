"""The permutation test of held-out predictions, counted in independent units."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm

LEVEL = 0.05
N_PERMUTATIONS = 999
_NORMAL_FROM = 1_000  # units; beyond this the permutation distribution is normal


def permutation_p_value(
    observed: np.ndarray,
    predicted: np.ndarray,
    rng: np.random.Generator,
    samples: np.ndarray | None = None,
    *,
    discount: float = 1.0,
) -> float:
    """Test whether out-of-fold predictions covary with the response scores; both are rows x scores.

    Samples are permuted where the response is constant within them. Otherwise the sign of each sample's
    covariance is flipped. Under cross-validation each pair of units counts twice, as either is predicted from the
    other, which doubles the null variance that permuting fixed predictions shows: the statistic is divided by √2.
    Predictions that were chosen among many need a further `discount`.
    """
    if samples is not None:
        codes = pd.factorize(samples)[0]
        means, predicted_means = unit_means(observed, codes), unit_means(predicted, codes)
        deviations = observed - means[codes]
        if (deviations**2).sum() > (means - means.mean(axis=0))[codes].var(axis=0).sum() * len(codes) / 10:
            covariances = unit_means((deviations * (predicted - predicted_means[codes])).sum(axis=1), codes)
            signs = rng.choice([-1, 1], (N_PERMUTATIONS, len(covariances)))
            return tail_probability(covariances.sum() / discount, signs @ covariances)
        observed, predicted = means, predicted_means
    observed, predicted = observed - observed.mean(axis=0), predicted - predicted.mean(axis=0)
    n_units, statistic = len(observed), float((observed * predicted).sum()) / discount
    if n_units > _NORMAL_FROM:
        spread = np.sqrt(((observed.T @ observed) * (predicted.T @ predicted)).sum() / (n_units - 1))
        return tail_probability(statistic, spread * norm.ppf(np.arange(1, N_PERMUTATIONS + 1) / (N_PERMUTATIONS + 1)))
    shuffles = rng.permuted(np.tile(np.arange(n_units), (N_PERMUTATIONS, 1)), axis=1)
    return tail_probability(statistic, (observed @ predicted.T)[np.arange(n_units), shuffles].sum(axis=1))


def unit_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Average the rows of each unit; the codes are 0, 1, ..., all in use."""
    return sparse.csr_array((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes))))) @ values


def tail_probability(statistic: float, null: np.ndarray) -> float:
    """Return the p-value of a cross-validated statistic against its permuted values."""
    return float((1 + (null >= statistic / np.sqrt(2)).sum()) / (1 + len(null)))
