"""Allowing for the shares of the types."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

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


def sample_evenly(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to ``size`` cells, favouring small classes so that none is lost."""
    weights = np.bincount(labels + 1)[labels + 1] ** -0.5
    return np.sort(rng.choice(len(labels), min(size, len(labels)), replace=False, p=weights / weights.sum()))
