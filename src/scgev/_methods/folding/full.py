"""Alternating least squares under a covariance of all pq entries."""

import numpy as np
from scipy import linalg

from .factors import JITTER, Factors, column_energy, eigenvectors, row_energy, settled


class FullCovariance:
    """The shrunk covariance of flattened samples, and the samples whitened by it."""

    def __init__(self, samples: np.ndarray, shrinkage: float) -> None:
        self._shape = samples.shape[1:]
        flat = samples.reshape(len(samples), -1)
        self.matrix = (1 - shrinkage) * flat.T @ flat / len(flat) + (shrinkage + JITTER) * np.eye(flat.shape[1])
        self.root = linalg.cholesky(self.matrix, lower=True)
        self.whitened = linalg.solve_triangular(self.root, flat.T, lower=True).T

    def envelope(self, targets: np.ndarray, ranks: tuple[int, int]) -> Factors:
        """Kronecker envelope of targets that are given, one a row, in whitened coordinates."""
        moments, fits = targets @ self.root.T, []
        # The objective has local minima: start from the unconstrained solution and from the moments themselves.
        for guess in [linalg.solve_triangular(self.root.T, targets.T).T, moments]:
            matrices = guess.reshape(-1, *self._shape)
            left = eigenvectors(row_energy(matrices))[:, : ranks[0]]
            right = eigenvectors(column_energy(left.T @ matrices))[:, : ranks[1]]
            fits.append(alternate(self.matrix[None], moments[None], left, right))
        return min(fits, key=lambda fit: fit.objective[-1])


def alternate(covariances: np.ndarray, targets: np.ndarray, left: np.ndarray, right: np.ndarray) -> Factors:
    """Minimise ``sum(w'Σw / 2 - w'u)`` over ``w = vec(A F B')``, with one F for each target u.

    Each of the J covariances (J x pq x pq) has K targets (J x K x pq). The envelope has J = 1, and MAVE K = 1.
    """
    p, q = len(left), len(right)
    covariances = covariances.reshape(-1, p, q, p, q)
    targets = targets.reshape(len(covariances), -1, p, q)
    flipped = np.ascontiguousarray(covariances.transpose(0, 2, 1, 4, 3)), targets.swapaxes(2, 3)
    objective: list[float] = []
    while not settled(objective):
        left, _, _ = _left_step(covariances, targets, left, right)
        right, cores, value = _left_step(*flipped, right, left)
        objective.append(value)
    weights = (right @ cores @ left.T).reshape(-1, q, p)
    mean = covariances.mean(axis=0)
    left_metric = np.einsum("agbh,gh->ab", mean, right @ right.T)
    right_metric = np.einsum("agbh,ab->gh", mean, left @ left.T)
    left = _ordered(left, left_metric, column_energy(weights))
    return Factors(left, _ordered(right, right_metric, row_energy(weights)), objective)


def _left_step(
    covariances: np.ndarray, targets: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Solve for every F, then for A. Returns an orthonormal A, the F that go with it, and the objective."""
    (J, K, p, q), d, r = targets.shape, left.shape[1], right.shape[1]
    half = (covariances.reshape(-1, q) @ right).reshape(J, p, q, p * r)
    gram, moments = (right.T @ half).reshape(J, p * r, p * r), targets @ right
    basis = np.kron(left, np.eye(r))
    cores = np.linalg.solve(basis.T @ gram @ basis, (moments.reshape(J, K, p * r) @ basis).swapaxes(1, 2))
    outer = (cores @ cores.swapaxes(1, 2)).reshape(J, d, r, d, r)
    cores = cores.swapaxes(1, 2).reshape(J, K, d, r)
    normal = np.tensordot(gram.reshape(J, p, r, p, r), outer, axes=([0, 2, 4], [0, 2, 4]))
    normal = normal.swapaxes(1, 2).reshape(p * d, p * d)
    moment = np.tensordot(moments, cores, axes=([0, 1, 3], [0, 1, 3])).ravel()
    # A step from the current A, so that a column which no target uses stays where it is.
    damped = normal + np.eye(p * d) * (1e-13 * np.trace(normal) + np.finfo(np.float32).tiny)
    solution = left.ravel() + np.linalg.solve(damped, moment - normal @ left.ravel())
    left, triangle = np.linalg.qr(solution.reshape(p, d))
    return left, triangle @ cores, float(solution @ normal @ solution / 2 - solution @ moment)


def _ordered(basis: np.ndarray, metric: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Rotate a basis to uncorrelated directions, strongest first."""
    image = metric @ basis
    return basis @ linalg.eigh(image.T @ energy @ image, basis.T @ image)[1][:, ::-1]
