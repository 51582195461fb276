"""The convolution over edges between features, which moves each loading towards what its neighbours predict."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import linalg, sparse

from .._linalg import reciprocal
from .._linalg.whitening import whitening
from .backends import Backend, runs_in_torch
from .lsi import Reduction


def messages(prior: sparse.csr_array, states: np.ndarray, send: Backend) -> np.ndarray:
    """Sum the senders' states, scaled so that their noise is the same however many there are."""
    edges = sparse.diags_array(reciprocal(np.sqrt(prior.power(2).sum(axis=1)))) @ prior
    return send(sparse.csr_array(edges, dtype=np.float32), torch.tensor(states)).numpy()


def convolve_features(
    reductions: Sequence[Reduction], prior: sparse.csr_array | None, send: Backend
) -> list[Reduction]:
    """Update the feature nodes along the ``prior``'s edges, over all modalities, and send their states to the cells."""
    changes = [np.zeros(1, np.float32)] * len(reductions)
    if prior is not None:
        states = [reduction.correlations() for reduction in reductions]
        ends = np.cumsum([len(own) for own in states])[:-1]
        received = np.split(messages(prior, linalg.block_diag(*states), send), ends)
        changes = [_change(*own) for own in zip(reductions, states, received, strict=True)]
    # With unchanged states, the SVD has already computed this product.
    return [
        reduction
        if runs_in_torch(send) and not change.any()
        else reduction.with_loadings(reduction.recipe.loadings + change, send)
        for reduction, change in zip(reductions, changes, strict=True)
    ]


def _change(reduction: Reduction, states: np.ndarray, received: np.ndarray) -> np.ndarray:
    """Return what to add to the loadings: the prior mean, weighted by sampling noise over the remaining signal."""
    linked, change = received.any(axis=1) & (reduction.spread > 0), np.zeros_like(states)
    if linked.sum() > 2:
        predicted = _held_out_prediction(received[linked], states[linked])
        # A correlation has the sampling variance 1 / n. The prior never counts for more than the data.
        signal = len(reduction.scores) * (states[linked] - predicted).var(axis=0) - 1
        change[linked] = predicted / signal.clip(min=1)
    loadings = reduction.recipe.loadings
    factors = np.square(loadings).sum(axis=0) * reciprocal(reduction.scores.std(axis=0))
    return np.multiply(change * factors, reduction.spread[:, None], dtype=np.float32)


def _held_out_prediction(received: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Predict each feature's state by a regression fitted to the other features, and scale it by how well that works.

    Edges that say nothing therefore predict zero.
    """
    received, states = received - received.mean(axis=0, dtype=float), states - states.mean(axis=0)
    gram = received.T @ received
    design = received @ whitening(gram + np.eye(len(gram)) * gram.trace() / len(gram))
    leverage = np.square(design).sum(axis=1, keepdims=True)
    predicted = (design @ (design.T @ states) - leverage * states) / (1 - leverage)
    agreement = predicted * states
    # Less the usual bound on the largest of that many chance agreements.
    excess = agreement.sum(axis=0) - np.sqrt(2 * np.log(1 + states.shape[1]) * 2 * np.square(agreement).sum(axis=0))
    return predicted * (excess * reciprocal(np.square(predicted).sum(axis=0))).clip(0, 1)
