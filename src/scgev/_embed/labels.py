"""Class probabilities: adapted to each batch's make-up, and held out."""

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor

from .._linalg.whitening import whitening

_N_FOLDS = 5
_SHARE_ROUNDS = 20


def adapt_shares(probabilities: Tensor, batches: np.ndarray, counts: np.ndarray) -> Tensor:
    """Replace the labelled cells' shares of the types, from their ``counts``, by each batch's own, found by EM."""
    given, shares = probabilities.cpu().numpy(), (counts / counts.sum()).astype(np.float32)
    members = sparse.csr_array((np.ones(len(batches), np.float32), (batches, np.arange(len(batches)))))
    adapted = given
    for _ in range(_SHARE_ROUNDS):
        # A batch starts with √labels cells of the known make-up, so a small one keeps it.
        adapted = given * (members @ adapted / shares + np.float32(counts.sum() ** 0.5))[batches]
        adapted /= adapted.sum(axis=1, keepdims=True)
    return torch.as_tensor(adapted, device=probabilities.device)


def held_out_probabilities(
    points: np.ndarray, labels: np.ndarray, folds: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Classify each labelled cell by a linear discriminant of the other folds; ``points`` must owe nothing to labels.

    A row is NaN where the cell has no label or no other fold has any, and a type that they lack has probability 0.
    """
    known, n_types = np.flatnonzero(labels >= 0), labels.max() + 1
    folds = rng.permutation(len(known)) % _N_FOLDS if folds is None else folds[known]
    result = np.full((len(labels), n_types), np.nan, np.float32)
    everything = _moments(points[known], labels[known], n_types)
    for fold in np.unique(folds):
        cells = known[folds == fold]
        own = _moments(points[cells], labels[cells], n_types)
        counts, sums, squares = (total - part for total, part in zip(everything, own, strict=True))
        if not (seen := counts > 0).any():
            continue
        means = sums[seen] / counts[seen, None]
        within, width = (squares - means.T @ sums[seen]) / counts.sum(), points.shape[1]
        ridge = max(within.trace(), 1e-6 * squares.trace() / counts.sum()) / counts.sum() + within.trace() / width / 10
        whiten = whitening(within + 3 * ridge * np.eye(width))
        means = means @ whiten
        logits = points[cells] @ (whiten @ means.T) - np.square(means).sum(axis=1) / 2 + np.log(counts[seen])
        result[cells] = 0
        result[np.ix_(cells, seen)] = special.softmax(logits, axis=1)
    return result


def _moments(points: np.ndarray, labels: np.ndarray, n_types: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = points.astype(float)
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (n_types, len(labels)))
    return members.sum(axis=1), members @ points, points.T @ points
