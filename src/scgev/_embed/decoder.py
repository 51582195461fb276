"""Each feature's share of a cell's molecules: a log-linear model, updated by the cell's own count."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_N_STEPS = 10
# The negative binomial's size in the regression, which keeps a few bursts from deciding it.
_SIZE = 5.0
# The molecules that the model's prediction may be worth, beside the cell's own.
_STRENGTHS = torch.tensor([0.04, 0.12, 0.35, 1, 3, 9, 30, 1e4], device="cpu", dtype=torch.float32)
# Cells x features that stay in the cache through all steps.
_VALUES_AT_ONCE = 2**18
_TINY = 1e-20


@dataclass(frozen=True)
class Decoder:
    """Design columns x features of ``weights``, and each feature's gamma prior ``strengths``."""

    weights: np.ndarray
    strengths: np.ndarray

    @classmethod
    def fit(
        cls, design: np.ndarray, penalties: np.ndarray, counts: sparse.csc_array, depth: np.ndarray, n_shared: int
    ) -> Self:
        """Fit every feature. The first ``n_shared`` show which strengths are common, so the others change nothing."""
        weights, evidence = [], []
        for own in _strips(counts):
            weights.append(_regress(torch.tensor(design), torch.tensor(penalties), own, torch.tensor(depth)))
            means = (torch.tensor(design) @ weights[-1]).exp_().mul_(torch.tensor(depth)[:, None])
            evidence.append(_leave_molecule_out(own, means))
        likelihood, prior = torch.cat(evidence, dim=1), torch.zeros(len(_STRENGTHS), 1)
        for _ in range(10):
            posterior = (likelihood + prior).softmax(dim=0)
            prior = (posterior[:, :n_shared].sum(dim=1, keepdim=True) + 0.1).log()
        return cls(torch.cat(weights, dim=1).numpy(), (1 / (1 / _STRENGTHS @ posterior)).numpy())

    def shares(self, design: np.ndarray) -> np.ndarray:
        """Return cells x features from the design alone."""
        return np.exp(np.minimum(design @ self.weights, 0))

    def update(
        self, shares: np.ndarray, counts: np.ndarray, depth: np.ndarray, columns: np.ndarray | slice
    ) -> np.ndarray:
        """Return the posterior mean of some ``columns``, given their ``shares`` and ``counts``."""
        strengths = self.strengths[columns]
        return shares * (counts + strengths) / (shares * depth[:, None] + strengths)


def _strips(counts: sparse.csc_array) -> Iterator[Tensor]:
    width = max(16, _VALUES_AT_ONCE // counts.shape[0])
    for start in range(0, counts.shape[1], width):
        yield torch.tensor(counts[:, start : start + width].toarray(order="C"), dtype=torch.float32)


def _regress(design: Tensor, penalties: Tensor, counts: Tensor, depth: Tensor) -> Tensor:
    """Run preconditioned conjugate gradients for each feature. The design's first column is the intercept."""
    weights = design.new_zeros(design.shape[1], counts.shape[1])
    weights[0] = ((counts.sum(dim=0) + 1e-3) / depth.sum()).log()
    means, squares, penalties = depth[:, None] * weights[0].exp(), design.square().T, penalties[:, None]
    direction, earlier, size = torch.zeros_like(weights), torch.zeros_like(weights), torch.ones(counts.shape[1])
    for _ in range(_N_STEPS):
        trust = (means + _SIZE).reciprocal_().mul_(_SIZE)
        gradient = design.T @ (counts - means).mul_(trust) - penalties * weights
        information = trust.mul_(means)
        scaled = gradient / (squares @ information + penalties + _TINY)
        direction = scaled + (((gradient - earlier) * scaled).sum(dim=0) / size).clamp(0, 1) * direction
        earlier, size, change = gradient, (gradient * scaled).sum(dim=0) + _TINY, design @ direction
        curvature = information.mul_(change).mul_(change).sum(dim=0) + (penalties * direction.square()).sum(dim=0)
        # Newton's step overshoots where the exponential grows.
        length = ((gradient * direction).sum(dim=0) / (curvature + _TINY)).clamp(min=0)
        length = length.minimum(2 / change.amax(dim=0).clamp(min=1e-6))
        weights += length * direction
        means.mul_(change.mul_(length).exp_()).clamp_(min=1e-12)
    return weights


def _leave_molecule_out(counts: Tensor, means: Tensor) -> Tensor:
    """Return strengths x features: the Poisson log-likelihood of each molecule, given the cell's others."""
    rows, columns = counts.nonzero(as_tuple=True)
    seen, expected = counts[rows, columns], means[rows, columns]
    # Fractional counts hold less than a whole molecule.
    others = (seen - 1).clamp(min=0)
    result = []
    for strength in _STRENGTHS:
        found = seen * ((others + strength) / (expected + strength)).log()
        # The excess over the model's own means, which is small enough for float32.
        excess = ((counts - means) * (means / (means + strength))).sum(dim=0)
        result.append((-excess).index_add_(0, columns, found))
    return torch.stack(result)


def deviances(shares: np.ndarray, overall: np.ndarray, unseen: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return, for each feature, the Poisson deviance of ``unseen`` molecules under ``shares`` and ``overall``."""
    rows, columns = np.nonzero(unseen)
    counts, deviances = unseen[rows, columns], []
    for own in (shares, np.broadcast_to(overall, shares.shape)):
        terms = counts * (np.log(counts / (own[rows, columns] * depth[rows] + _TINY)) - 1)
        deviances.append(np.bincount(columns, terms, shares.shape[1]) + depth @ own)
    return np.array(deviances)
