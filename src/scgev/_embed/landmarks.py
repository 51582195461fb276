"""How much a cell resembles the labelled ones, for fits that store landmarks and no `Annotator`."""

import numpy as np
import pandas as pd
import torch

from .._neighbors import nearest_neighbors

_N_NEAREST, _N_VOTERS = 5, 20
# A cell of a known type lies up to this much further from its landmarks than they do from theirs.
_USUAL_RATIO, _DECAY = 1.15, 0.3
# Around such a cell, landmarks and their rivals are equally common, give or take chance.
_USUAL_SHARE = 0.35


def familiarity(
    scores: np.ndarray, guesses: np.ndarray, landmarks: dict[str, np.ndarray], device: torch.device, seed: int
) -> np.ndarray:
    """Return 1 for a cell among the landmarks, and less if it is far from them or amid unlabelled cells only.

    ``guesses`` is the predicted type of each unlabelled cell, and -1 for a labelled one.
    """
    points = landmarks["scores"]
    k = min(_N_VOTERS, len(points) - 1)
    radii = nearest_neighbors(points, min(k, _N_NEAREST), device=device)[1].mean(axis=1)
    nearest, distances = nearest_neighbors(points, k, scores, device=device)
    usual = radii[nearest[:, :_N_NEAREST]].mean(axis=1) + 1e-3 * points.std() + 1e-12
    result = np.exp(-(distances[:, :_N_NEAREST].mean(axis=1) / usual - _USUAL_RATIO).clip(min=0) / _DECAY)

    rivals = _draw_rivals(guesses, landmarks["types"], np.random.default_rng(seed))
    if len(rivals) >= k:
        unlabelled = guesses >= 0
        to_rivals = nearest_neighbors(scores[rivals], k, scores[unlabelled], device=device)[1]
        # Both lists are sorted, so this counts the landmarks among the k nearest of their union.
        votes = (distances[unlabelled] <= to_rivals[:, ::-1]).sum(axis=1)
        result[unlabelled] *= ((votes + 1) / (k + 1) / _USUAL_SHARE).clip(max=1)
    return result


def _draw_rivals(guesses: np.ndarray, types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw as many unlabelled cells of each predicted type as it has landmarks, so that composition does not count."""
    cells = rng.permutation(np.flatnonzero(guesses >= 0))
    ranks = pd.Series(cells).groupby(guesses[cells]).cumcount().to_numpy()
    return cells[ranks < np.bincount(types, minlength=guesses.max() + 1)[guesses[cells]]]
