"""Targets of the inverse methods: a factor U of each kernel, with UU' = Ω, from whitened samples."""

import numpy as np

from .factors import RowSpace, spectrum

# The solvers' cost grows with the number of targets; the trailing ones hold sampling noise.
_MAX_TARGETS = 100


def inverse_targets(method: str, whitened: np.ndarray, scores: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """Targets, one a row, of centred and flattened samples: from response scores for SIR, else from slices."""
    if method == "sir":
        return scores.T @ whitened / len(whitened)
    space = RowSpace(whitened)
    values, vectors = spectrum(_second_moment_kernel(method, space.coordinates, slices))
    return space.lift((vectors * np.sqrt(values)).T[:_MAX_TARGETS])


def _second_moment_kernel(method: str, samples: np.ndarray, slices: np.ndarray) -> np.ndarray:
    # Slices are compared with the samples' own covariance, which shrinkage leaves unequal to the identity.
    total = samples.T @ samples / len(samples)
    spread, between = np.zeros_like(total), np.zeros_like(total)
    for label in np.unique(slices):
        members = samples[slices == label]
        share, mean = len(members) / len(samples), members.mean(axis=0)
        if method == "save":
            members = members - mean
        gap = total - members.T @ members / len(members)
        spread += share * gap @ gap
        between += share * np.outer(mean, mean)
    return spread if method == "save" else spread + between @ between + np.trace(between) * between
