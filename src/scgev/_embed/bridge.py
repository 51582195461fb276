"""Translating a modality into the components of others with which it shares no cell, through the feature graph."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from scipy import special

from .._linalg import reciprocal
from .._linalg.whitening import whitening
from .._records import Record
from .offsets import cluster_means, count_clusters, soft_clusters

# The edges' evidence enters only at the start, and many more rounds drift away from it.
_ROUNDS = 4
# Each clustering mismatches a few clusters, and not the same ones.
_N_CLUSTERINGS = 5
_RIDGE = 3
_MAX_CELLS = 20_000


@dataclass(frozen=True)
class Bridge(Record):
    """A classifier from the components of modality ``number`` to clusters of the others, which have ``centroids``."""

    number: int
    slopes: Annotated[np.ndarray, "source clusters"]
    intercepts: Annotated[np.ndarray, "clusters"]
    centroids: Annotated[np.ndarray, "clusters target"]

    def translate(self, scores: np.ndarray) -> np.ndarray:
        """Return this bridge's part of each cell's expected target components."""
        assigned = special.softmax(_unit(scores) @ self.slopes + self.intercepts, axis=1)
        return (assigned @ self.centroids).astype(np.float32)


def fit_bridges(
    number: int, source: np.ndarray, target: np.ndarray, cross: np.ndarray, rng: np.random.Generator
) -> list[Bridge]:
    """Return bridges to several clusterings, whose translations add up to their mean."""
    bridges = (_fit(number, source, target, cross, rng) for _ in range(_N_CLUSTERINGS))
    return [replace(bridge, centroids=bridge.centroids / _N_CLUSTERINGS) for bridge in bridges]


def _fit(number: int, source: np.ndarray, target: np.ndarray, cross: np.ndarray, rng: np.random.Generator) -> Bridge:
    """Model the ``source`` cells as a Gaussian mixture with the clusters, and cluster sizes, of the ``target`` cells.

    ``cross`` is the covariance of source and target components over linked features. It gives the first assignment.
    """
    source, target = (_unit(own[rng.permutation(len(own))[:_MAX_CELLS]]) for own in (source, target))
    membership = soft_clusters(torch.tensor(target), int(count_clusters(len(target))), rng)
    membership = membership[:, membership.sum(dim=0) > 0]
    centroids, shares = cluster_means(membership, torch.tensor(target)).numpy(), membership.mean(dim=0).numpy()

    left, strengths, right = np.linalg.svd(source.std(axis=0)[:, None] * cross * target.std(axis=0), False)
    ours, theirs = (_unit(_z_scores(own) * strengths**0.5) for own in (source @ left, target @ right.T))
    means = cluster_means(membership, torch.tensor(theirs)).numpy()
    variance = (1 - shares @ np.square(means).sum(axis=1)) / 2
    assigned = _balanced((ours @ means.T - np.square(means).sum(axis=1) / 2) / max(variance, 1e-3), shares)[0]

    center = source.mean(axis=0)
    source, design = source - center, centroids - shares @ centroids
    for _ in range(_ROUNDS):
        # A cluster's mean is linear in its centroid, so that small clusters borrow from those like them.
        gram, products = design.T * shares @ design, (assigned @ design).T @ source / len(source)
        ridge = whitening(gram + np.eye(len(gram)) * gram.trace() / len(gram) / 4)
        mapping = ridge @ (ridge.T @ products)
        noise = source.T @ source / len(source) - mapping.T @ products - products.T @ mapping
        noise += mapping.T @ gram @ mapping
        # With few cells the rounds would otherwise fit the noise of the weak components.
        whiten = whitening(noise + np.eye(len(noise)) * noise.trace() * _RIDGE / len(source), 1e-6)
        slopes = whiten @ (design @ mapping @ whiten).T
        assigned, intercepts = _balanced(source @ slopes, shares)
    return Bridge(number, slopes, intercepts - center @ slopes, centroids)


def _unit(values: np.ndarray) -> np.ndarray:
    return np.multiply(values, reciprocal(np.linalg.norm(values, axis=1))[:, None], dtype=np.float32)


def _z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) * reciprocal(values.std(axis=0))


def _balanced(logits: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the memberships, and the intercepts at which the clusters have these shares (Sinkhorn's scaling)."""
    offsets = special.logsumexp(logits - special.logsumexp(logits, axis=1, keepdims=True), axis=0)
    kernel, factors = special.softmax((logits - offsets).astype(float), axis=1), shares.astype(float)
    for _ in range(50):
        factors = shares * len(kernel) / (kernel.T @ (1 / (kernel @ factors)))
    return kernel * factors / (kernel @ factors)[:, None], np.log(factors) - offsets
