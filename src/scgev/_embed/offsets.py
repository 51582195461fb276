"""Batch offsets that vary from one soft cluster of cells to the next."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import threshold

from .axes import discounting
from .backends import cells_at_once

# Each round's number of clusters, as a share of the most. Coarse clusters span batches while those are still apart.
ROUNDS = (0.25, 0.25, 0.25, 0.5, 0.5, 1.0, 1.0)
_MAX_CLUSTERS = 100
# In colder clusters, rounding errors grow from round to round.
TEMPERATURE = 0.016
# An offset that rests on this many cells is believed by half.
_PRIOR_CELLS = 10.0
# An interaction this many times the typical length is believed by half.
_OUTLYING = 2.0
CELLS_FOR_CLUSTERS = 8192
_TINY = 1e-6


def count_clusters(n_cells: int) -> float:
    """Return the most clusters that the cells are cut into."""
    return min(_MAX_CLUSTERS, n_cells**0.5)


def soft_clusters(points: Tensor, n_clusters: int, rng: np.random.Generator) -> Tensor:
    """Return cells x clusters: each cell's membership."""
    points = points - points.mean(dim=0)
    points /= points.square().sum(dim=1).mean().sqrt() + _TINY
    sample = points[rng.permutation(len(points))[:CELLS_FOR_CLUSTERS]]
    centroids = _centroids(sample, sample[:, :0], n_clusters, TEMPERATURE)
    return _membership(points, centroids.T, _half_squares(centroids), TEMPERATURE)


def remove_offsets(
    features: Tensor,
    batches: np.ndarray,
    rng: np.random.Generator,
    *,
    onto_first: bool,
    rounds: tuple[float, ...] = ROUNDS,
    temperature: float = TEMPERATURE,
    first_discount: float = 2.0,
    start_in_first: bool = False,
) -> Tensor:
    """Move the batches onto their common mean in each cluster, or with ``onto_first`` onto batch 0.

    Batches are compared only within clusters that they share, so a difference in composition is not an offset. With
    ``start_in_first`` the first clusters are batch 0's: the mean of a query of one type is no batch effect.
    """
    order = np.argsort(batches, kind="stable")
    sizes = np.unique(batches, return_counts=True)[1].tolist()
    if len(sizes) == 1:
        return features
    # Sorted by batch, each batch's rows are a view.
    features, places = features.index_select(0, torch.as_tensor(order, device=features.device)), np.argsort(order)
    sample = rng.permutation(places)[:CELLS_FOR_CLUSTERS]
    most = count_clusters(len(features))
    center = features.mean(dim=0)
    means = torch.stack([(own.mean(dim=0) - center) / (1 + _PRIOR_CELLS / len(own)) for own in features.split(sizes)])
    # The first round discounts the directions in which the batches' means differ.
    metric = discounting(first_discount * means.T @ means / len(means), _variance(features[sample]))
    # Every round writes into the same two arrays, since fresh memory would cost more than the products.
    corrected, weights, room = features.clone(), features[sample, :0], features.new_empty(len(features) * int(most))
    squares = _column_squares(features)
    if start_in_first:
        metric = torch.eye(len(metric), device=metric.device)
    for number, share in enumerate(rounds, 1):
        points = (corrected[sample] - center) @ metric
        length = points.square().sum(dim=1).mean().sqrt() + _TINY
        if start_in_first and number == 1:
            points, weights = points[sample < sizes[0]], weights[sample < sizes[0]]
        centroids = _centroids(points / length, weights, max(1, int(share * most)), temperature)
        # The centroids are mapped back, which spares mapping every cell.
        directions = metric @ centroids.T / length
        thresholds, shape = center @ directions + _half_squares(centroids), (len(features), len(centroids))
        membership = _membership(
            corrected, directions, thresholds, temperature, room[: shape[0] * shape[1]].view(shape)
        )
        # Earlier rounds only improve the clusters; the last removes what the one before it left.
        start, squares = (corrected, _column_squares(corrected)) if number == len(rounds) else (features, squares)
        offsets = _fit_offsets(start, squares, membership, sizes, onto_first)
        for own, shares, offset, out in zip(
            start.split(sizes), membership.split(sizes), offsets, corrected.split(sizes), strict=True
        ):
            torch.addmm(own, shares, offset, alpha=-1, out=out)
        weights, sampled = membership[sample], corrected[sample]
        fitted = weights @ cluster_means(weights, sampled)
        residuals = features[sample] - fitted
        metric = discounting(residuals.T @ residuals / len(sample), _variance(sampled - fitted))
    return torch.index_select(corrected, 0, torch.as_tensor(places, device=features.device), out=features)


def _column_squares(values: Tensor) -> Tensor:
    return torch.stack([own.square().sum(dim=0) for own in values.split(cells_at_once(values.device))]).sum(dim=0)


def _variance(values: Tensor) -> Tensor:
    return values.var(dim=0, correction=0).mean() + _TINY


def _half_squares(centroids: Tensor) -> Tensor:
    return centroids.square().sum(dim=1) / 2


def _membership(
    points: Tensor, directions: Tensor, thresholds: Tensor, temperature: float, out: Tensor | None = None
) -> Tensor:
    out, step = points.new_empty(len(points), len(thresholds)) if out is None else out, cells_at_once(points.device)
    for own, shares in zip(points.split(step), out.split(step), strict=True):
        similarity = torch.addmm(thresholds, own, directions, beta=-1 / temperature, alpha=1 / temperature)
        # Denormal numbers would slow the exponential and every later product.
        similarity.sub_(similarity.amax(dim=1, keepdim=True)).clamp_(min=-30)
        threshold(torch.softmax(similarity, 1, out=shares), _TINY, 0, inplace=True)
    return out


def cluster_means(membership: Tensor, points: Tensor) -> Tensor:
    """Return clusters x components."""
    return membership.T @ points / (membership.sum(dim=0)[:, None] + _TINY)


def _centroids(points: Tensor, previous: Tensor, n_clusters: int, temperature: float) -> Tensor:
    """Run soft k-means on shuffled points, from the ``previous`` membership if it has as many clusters."""
    centroids = cluster_means(previous, points) if previous.shape[1] == n_clusters else points[:n_clusters]
    for _ in range(3):
        centroids = cluster_means(_membership(points, centroids.T, _half_squares(centroids), temperature), points)
    return centroids


def _fit_offsets(features: Tensor, squares: Tensor, membership: Tensor, sizes: list[int], onto_first: bool) -> Tensor:
    """Fit ``mean[batch, cluster] = center[cluster] + shift[batch] + interaction``, shrinking the last two."""
    by_batch = list(zip(membership.split(sizes), features.split(sizes), strict=True))
    counts = torch.stack([weights.sum(dim=0) for weights, _ in by_batch])[..., None]
    means = torch.stack([weights.T @ own for weights, own in by_batch]) / (counts + _TINY)
    trust = counts / (counts + _PRIOR_CELLS)
    batch_share = counts.sum(dim=1, keepdim=True) / len(features)
    shift = torch.zeros_like(means[:, :1])
    for _ in range(10):
        centers = (trust * (means - shift)).sum(dim=0) / (trust.sum(dim=0) + _TINY)
        shift = (trust * (means - centers)).sum(dim=1, keepdim=True) / (trust.sum(dim=1, keepdim=True) + 0.25)
        shift -= (batch_share * shift).sum(dim=0)
    interactions = means - shift - centers
    # Along each component, an interaction is believed as far as interactions there exceed their sampling noise.
    within = (squares - (counts * means.square()).sum(dim=(0, 1))).clamp(min=0)
    between = counts * (counts * interactions.square()).sum(dim=(0, 1))
    interactions *= between / (between + within + _TINY)
    if onto_first:
        # A query may hold any few types, so one far longer than the rest more likely compares different ones.
        lengths = torch.linalg.vector_norm(interactions, dim=2, keepdim=True) + _TINY
        typical = ((counts * lengths.log()).sum() / len(features)).exp()
        interactions /= 1 + (lengths / (_OUTLYING * typical)) ** 4
    offsets = shift + interactions
    return offsets - offsets[0] if onto_first else offsets
