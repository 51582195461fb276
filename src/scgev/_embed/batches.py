"""Removing batches, each in as much detail as its cells can show."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from .._linalg.whitening import whitening
from .._neighbors import nearest_neighbors
from .axes import leading_components
from .offsets import CELLS_FOR_CLUSTERS, cluster_means, count_clusters, remove_offsets, soft_clusters
from .settings import Settings

# Unit length, and the damping of outlying offsets, leave a remainder that fine clusters find.
_LAST_ROUNDS = (0.5, 1.0, 1.0)
_N_VOTERS = 8
# A cell is of a type of its batch alone where other batches are this much rarer around it than is usual for its batch,
_APART = 0.6
# provided that a plain shift mixes that batch at least this well.
_MIXED = 0.6


def combine(columns: np.ndarray) -> np.ndarray:
    """Give a number to each distinct row of cells x columns of batch numbers."""
    combined = np.zeros(len(columns), int)
    for column in columns.T:
        combined = np.unique(combined * (np.ptp(column) + 1) + column, return_inverse=True)[1]
    return combined


def correct(
    features: Tensor, columns: np.ndarray, settings: Settings, rng: np.random.Generator, *, onto_first: bool = False
) -> Tensor:
    """Remove each column's batches, from the column with the fewest. With ``onto_first``, batch 0 stays in place."""
    if not settings.batch_offsets:
        return features
    if settings.fixed_clustering:
        return remove_offsets(features, combine(columns), rng, onto_first=onto_first, **settings.fixed_clustering)
    for batches in sorted((combine(column[:, None]) for column in columns.T), key=np.max):
        groups = _pool(features, batches, onto_first)
        if groups.any():
            corrected = remove_offsets(features, groups, rng, onto_first=onto_first, start_in_first=onto_first)
            apart, shifted = _own_types(features, corrected, groups, settings, rng)
            corrected = normalize(corrected) if settings.unit_length else corrected
            features = remove_offsets(corrected, groups, rng, onto_first=onto_first, rounds=_LAST_ROUNDS)
            features[apart] = shifted
        if groups.max() < batches.max():
            features = _remove_shifts(features, batches, groups, rng)
        features = normalize(features) if settings.unit_length else features
    return features


def _batch_means(values: Tensor, batches: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(batches), np.float32), batches, np.arange(len(batches) + 1)))
    return members @ values.cpu().numpy() / np.bincount(batches)[:, None]


def _directions(means: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions in which whitened batch means differ beyond chance, and the variance along each."""
    scaled = means * np.sqrt(sizes)[:, None]
    values, vectors = np.linalg.eigh(scaled.T @ scaled / len(sizes))
    # The largest singular value of Gaussian noise passes this bound with a probability under 1%.
    is_real = values * len(sizes) > (len(sizes) ** 0.5 + len(values) ** 0.5 + 3) ** 2
    return vectors[:, is_real], (values[is_real] - 1) / sizes.mean()


def _pool(features: Tensor, batches: np.ndarray, onto_first: bool) -> np.ndarray:
    """Pool the batches that are too small, or too like the rest, for offsets in each cluster. Like go with like."""
    sizes = np.bincount(batches)
    if len(sizes) == 1:
        return batches
    centered = features - features.mean(dim=0)
    means = _batch_means(centered, batches) @ whitening((centered.T @ centered).double().cpu().numpy(), 1e-6)
    means *= len(features) ** 0.5
    # At twice the sampling variance, half of a mean is signal.
    is_own = (sizes >= count_clusters(len(features))) & (sizes * np.square(means).sum(axis=1) > 2 * means.shape[1])
    is_own[0] |= onto_first
    groups, pooled = np.arange(len(sizes)), np.flatnonzero(~is_own)
    if len(pooled) > 1:
        groups[pooled] = len(sizes) + _group(means[pooled], sizes[pooled], count_clusters(len(features)))
    return np.unique(groups, return_inverse=True)[1][batches]


def _group(means: np.ndarray, sizes: np.ndarray, least: float) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering

    means = means - sizes @ means / sizes.sum()
    directions = _directions(means, sizes)[0]
    # Groups that differ in r directions number at least r + 1.
    n_groups = min(directions.shape[1] + 1, int(sizes.sum() / least), len(sizes))
    if n_groups < 2:
        return np.zeros(len(sizes), int)
    return AgglomerativeClustering(n_groups).fit_predict(means @ directions)


def _remove_shifts(features: Tensor, batches: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Move each batch onto its pool by its mean residual from coarse clusters, as far as that is not sampling noise."""
    sizes, pools = np.bincount(batches), np.zeros(batches.max() + 1, int)
    pools[batches] = groups
    is_pooled = np.bincount(pools)[pools] > 1
    membership = soft_clusters(features, max(1, int(count_clusters(len(features)) / 4)), rng)
    residuals = features - membership @ cluster_means(membership, features)
    covariance = (residuals.T @ residuals).double().cpu().numpy() / len(features)
    whiten = whitening(covariance, 1e-6)
    means = (_batch_means(residuals, batches) - _batch_means(residuals, groups)[pools]) @ whiten
    directions, variances = _directions(means[is_pooled], sizes[is_pooled])
    trust = sizes[:, None] * variances / (1 + sizes[:, None] * variances)
    shifts = (means @ directions * trust) @ (covariance @ whiten @ directions).T
    return features - torch.tensor(shifts, dtype=torch.float32, device=features.device)[batches]


def _own_types(
    features: Tensor, corrected: Tensor, batches: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, Tensor]:
    """Find the cells that a shift leaves among their own batch, though it mixes the rest; return them so shifted."""
    sample = rng.permutation(len(features))[:CELLS_FOR_CLUSTERS]
    n_batches, own, k = batches.max() + 1, batches[sample], min(_N_VOTERS, len(sample) - 1)
    offsets, shifts = features[sample] - corrected[sample], features.new_zeros(n_batches, features.shape[1])
    for batch in np.unique(own):
        shifts[batch] = offsets[own == batch].median(dim=0).values
    shifted = features - shifts[batches]
    points = leading_components(normalize(shifted), settings.n_search_axes).cpu().numpy()
    nearest = nearest_neighbors(points[sample], k, device=features.device)[0]
    foreign = (own[nearest] != own[:, None]).mean(axis=1)[nearest].mean(axis=1)
    is_apart = np.zeros(len(features), bool)
    for batch in np.unique(own):
        usual = np.median(foreign[own == batch])
        found = foreign[own == batch] < _APART * usual
        if usual > _MIXED * (own != batch).mean() and found.any() and shifts[batch].any():
            cells = np.flatnonzero(batches == batch)
            closest = nearest_neighbors(points[sample[own == batch]], 1, points[cells], device=features.device)[0]
            is_apart[cells] = found[closest[:, 0]]
    return np.flatnonzero(is_apart), shifted[np.flatnonzero(is_apart)]
