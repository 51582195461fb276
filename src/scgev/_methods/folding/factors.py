"""The result of an alternating fit, and the linear algebra that the solvers share."""

from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._messages import warn

# Keeps constant and duplicate entries solvable; entries have about unit variance.
JITTER = 1e-9
MAX_ITERATIONS = 2000
_TOLERANCE = 1e-7
_NEGLIGIBLE = 1e-10


@dataclass
class Factors:
    """Row weights (p x d), column weights (q x r), and the objective after each iteration."""

    left: np.ndarray
    right: np.ndarray
    objective: list[float]

    def scores(self, samples: np.ndarray) -> np.ndarray:
        """``A'XB`` of each sample, flattened row by row."""
        return (self.left.T @ (samples @ self.right.astype(samples.dtype))).reshape(len(samples), -1)


def settled(objective: list[float]) -> bool:
    """Whether to stop; warns where that is only because the iterations have run out."""
    if len(objective) > 1 and objective[-2] - objective[-1] <= _TOLERANCE * abs(objective[-1]):
        return True
    if len(objective) == MAX_ITERATIONS:
        warn(f"Dimension folding did not converge in {MAX_ITERATIONS} iterations. Lower the ranks.", ConvergenceWarning)
    return len(objective) == MAX_ITERATIONS


def eigenvectors(symmetric: np.ndarray) -> np.ndarray:
    """Eigenvectors by falling eigenvalue."""
    return np.linalg.eigh(symmetric)[1][:, ::-1]


def spectrum(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues that are not zero, falling, and their vectors; always at least one."""
    values, vectors = np.linalg.eigh(symmetric.astype(float))
    values, vectors = values[::-1], vectors[:, ::-1]
    rank = max(1, np.count_nonzero(values > max(_NEGLIGIBLE, np.finfo(symmetric.dtype).eps) * values[0]))
    return np.maximum(values[:rank], np.finfo(np.float32).tiny), vectors[:, :rank]


class RowSpace:
    """Principal axes of the rows of a matrix, from the smaller of its two Gram matrices."""

    def __init__(self, rows: np.ndarray) -> None:
        self._wide_rows = rows if len(rows) < rows.shape[1] else None
        if self._wide_rows is None:
            self.energy, self._axes = spectrum(rows.T @ rows)
            self.coordinates = rows @ self._axes.astype(rows.dtype)
        else:
            self.energy, vectors = spectrum(rows @ rows.T)
            self._axes = vectors / np.sqrt(self.energy)
            self.coordinates = vectors * np.sqrt(self.energy)

    def lift(self, coordinates: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Express directions, one a row, in the matrix's own columns."""
        if self._wide_rows is None:
            return coordinates @ self._axes[columns].T
        return ((coordinates @ self._axes.T).astype(self._wide_rows.dtype) @ self._wide_rows[:, columns]).astype(float)


def row_energy(matrices: np.ndarray) -> np.ndarray:
    """``sum(M M')`` over a stack of matrices."""
    if matrices.shape[2] > matrices.shape[1]:  # tensordot would copy the stack twice
        return (matrices @ matrices.swapaxes(1, 2)).sum(axis=0)
    return np.tensordot(matrices, matrices, axes=([0, 2], [0, 2]))


def column_energy(matrices: np.ndarray) -> np.ndarray:
    """``sum(M' M)`` over a stack of matrices."""
    return row_energy(matrices.transpose(0, 2, 1))
