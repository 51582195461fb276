"""How much a cell resembles the labelled ones. A classifier alone is confident about types that it never saw."""

import numpy as np
import torch

from .._linalg.neighbors import nearest_neighbors

_MAX_LANDMARKS = 4000
_N_NEAREST = 5
# A cell of a known type lies up to this much further from its landmarks than they do from theirs.
_USUAL_RATIO = 1.15
_DECAY = 0.3


def sample_evenly(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to ``size`` cells, favouring small classes so that none is lost."""
    weights = np.bincount(labels + 1)[labels + 1] ** -0.5
    return np.sort(rng.choice(len(labels), min(size, len(labels)), replace=False, p=weights / weights.sum()))


def choose_landmarks(embedding: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the coordinates of a sample of the labelled cells."""
    labelled = np.flatnonzero(labels >= 0)
    return embedding[labelled[sample_evenly(labels[labelled], _MAX_LANDMARKS, rng)]]


def familiarity(embedding: np.ndarray, landmarks: np.ndarray, device: torch.device) -> np.ndarray:
    """Return 1 for a cell as near to the landmarks as they are to each other, falling to 0 further out."""
    k = min(_N_NEAREST, len(landmarks) - 1)
    radii = nearest_neighbors(landmarks, k, device=device)[1].mean(axis=1)
    nearest, distances = nearest_neighbors(landmarks, k, embedding, device=device)
    ratios = distances.mean(axis=1) / (radii[nearest].mean(axis=1) + 1e-3 * landmarks.std() + 1e-12)
    return np.exp(-(ratios - _USUAL_RATIO).clip(min=0) / _DECAY)
