"""A sparse forward model: y = g(B'x) + exp(h(B'x)) e, with g cubic, h quadratic and e from Student's t.

Slice means miss a direction that acts symmetrically, through an interaction or on the spread. This likelihood does not.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..._validate.polynomial import derivatives, exponents, monomials

DEGREE = 3
_SPREAD_DEGREE = 2
_FREEDOM = 6.0
_MEAN_INFORMATION, _SPREAD_INFORMATION = (_FREEDOM + 1) / (_FREEDOM + 3), 2 * _FREEDOM / (_FREEDOM + 3)
_LOG_SPREAD_RANGE = (-4.0, 2.0)  # of a standardised response; tied values would otherwise drive it to zero
# Prior precisions of the coefficients, by degree.
_MEAN_PRIOR, _SPREAD_PRIOR = np.array([0, 1, 10, 100.0]), np.array([0, 10, 100.0])


@dataclass(frozen=True)
class Sample:
    """Standardised features (features x rows), a standardised response, and each row's weight."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @cached_property
    def squares(self) -> np.ndarray:
        """The features, squared."""
        return self.x**2


class MultiIndex:
    """One value of the parameters, with its likelihood. `link` joins the coefficients of g and of h."""

    def __init__(self, sample: Sample, features: np.ndarray, directions: np.ndarray, link: np.ndarray) -> None:
        self.sample, self.features, self.directions, self.link = sample, features, directions, link
        self.indices = directions.T @ sample.x[features]
        self.terms = monomials(self.indices, DEGREE)
        self.mean_link, self.spread_link = link[: len(self.terms)], link[len(self.terms) :]
        log_spread = np.clip(self.spread_link @ self.terms[: len(self.spread_link)], *_LOG_SPREAD_RANGE)
        self.precision = np.exp(-log_spread)
        self.errors = (sample.y - self.mean_link @ self.terms) * self.precision
        surprise = (_FREEDOM + 1) * np.log1p(self.errors**2 / _FREEDOM) + 2 * log_spread
        self.deviance = float(sample.weights @ surprise + _prior(self.rank) @ link**2)

    @classmethod
    def start(cls, sample: Sample, features: np.ndarray, directions: np.ndarray, weights: np.ndarray) -> MultiIndex:
        """Whiten the directions, and fit g by weighted least squares and h as a constant."""
        indices = directions.T @ sample.x[features]
        variances, axes = np.linalg.eigh((indices * sample.weights) @ indices.T / sample.weights.sum())
        whitening = axes / np.sqrt(np.maximum(variances, 1e-12))
        terms, prior = monomials(whitening.T @ indices, DEGREE), _prior(len(indices))
        weighted, link = terms * weights, np.zeros(len(prior))
        link[: len(terms)] = np.linalg.solve(weighted @ terms.T + np.diag(prior[: len(terms)]), weighted @ sample.y)
        link[len(terms)] = np.log(np.average(np.abs(sample.y - link[: len(terms)] @ terms), weights=sample.weights))
        return cls(sample, features, directions @ whitening, link)

    @property
    def rank(self) -> int:
        """The number of directions."""
        return self.directions.shape[1]

    @cached_property
    def trust(self) -> np.ndarray:
        """The weight that the t distribution leaves to each row."""
        return self.sample.weights * (_FREEDOM + 1) / (_FREEDOM + self.errors**2)

    @cached_property
    def scores(self) -> np.ndarray:
        """The log-likelihood's derivatives by the scaled mean and by the log spread: 2 x rows."""
        return np.array([self.trust * self.errors, self.trust * self.errors**2 - self.sample.weights])

    @cached_property
    def information(self) -> np.ndarray:
        """The Fisher information that goes with `scores`."""
        return np.outer([_MEAN_INFORMATION, _SPREAD_INFORMATION], self.sample.weights)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The derivatives of the scaled mean and of the log spread by the indices: indices x 2 x rows."""
        mean = derivatives(self.rank, DEGREE) @ self.mean_link @ self.terms * self.precision
        spread = derivatives(self.rank, _SPREAD_DEGREE) @ self.spread_link @ self.terms[: len(self.spread_link)]
        return np.stack([mean, spread], axis=1)

    def score_statistics(self) -> np.ndarray:
        """Return every feature's score statistic for entering the directions, ignoring the other features."""
        slopes = self.slopes.reshape(self.rank, -1)
        variances, axes = np.linalg.eigh((slopes * self.information.ravel()) @ slopes.T)
        gradients = (axes / np.sqrt(np.maximum(variances, 1e-12))).T @ (self.slopes * self.scores).sum(axis=1)
        return ((self.sample.x @ gradients.T.astype(np.float32)) ** 2).sum(axis=1)

    def fisher_system(self, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the information and the gradient, for the link and then each pool feature's row of B."""
        x, n_link, n_terms = self.sample.x[pool], len(self.link), len(self.terms)
        jacobian = np.zeros((n_link + len(pool) * self.rank, *self.scores.shape), np.float32)
        root = np.sqrt(self.information)
        jacobian[:n_terms, 0] = self.terms * (self.precision * root[0])
        jacobian[n_terms:n_link, 1] = self.terms[: n_link - n_terms] * root[1]
        by_feature = jacobian[n_link:].reshape(len(pool), *self.slopes.shape)
        np.multiply(x[:, None, None], (self.slopes * root).astype(np.float32), out=by_feature)
        jacobian = jacobian.reshape(len(jacobian), -1)
        information = (jacobian @ jacobian.T).astype(float)
        gradient = (jacobian @ (self.scores / root).ravel().astype(np.float32)).astype(float)
        prior = _prior(self.rank)
        gradient[:n_link] -= prior * self.link
        diagonal = np.einsum("ii->i", information)
        diagonal *= 1 + 1e-4
        diagonal[:n_link] += prior
        diagonal[n_link:] += 1
        # Mixing the indices changes nothing that the link cannot undo, so steps of that kind are held back.
        covariances = (x * self.sample.weights) @ self.indices.T
        gauge = information[n_link:, n_link:]
        for k in range(self.rank):
            gauge[k :: self.rank, k :: self.rank] += covariances @ covariances.T / x.shape[1]
        return information, gradient


@cache
def _prior(rank: int) -> np.ndarray:
    degrees = exponents(rank, DEGREE).sum(axis=1)
    return np.r_[_MEAN_PRIOR[degrees], _SPREAD_PRIOR[degrees[degrees <= _SPREAD_DEGREE]]]
