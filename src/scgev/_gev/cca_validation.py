"""Held-out scores of canonical pairs, and the evidence in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scgev._linalg import reciprocal

from .cca_pairs import Pairs
from .cca_views import View
from .covariates import residualize
from .evidence import permutation_p_value
from .folds import assign_folds

MAX_VALIDATION_CELLS = 30_000
_FEW_CELLS = 2_000


def validation_folds(n_cells: int, samples: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Return each cell's fold, and -1 for the cells beyond a random `MAX_VALIDATION_CELLS`."""
    used, folds = rng.permutation(n_cells)[:MAX_VALIDATION_CELLS], np.full(n_cells, -1)
    n_folds = 5 if n_cells < _FEW_CELLS else 3
    own = None if samples is None else samples[used]
    folds[used] = assign_folds(np.zeros(len(used)), n_folds, np.arange(len(used)), nominal=True, samples=own)
    return folds


@dataclass(frozen=True)
class HeldOut:
    """`scores` is views x choices x cells x components, each cell scored by the fits that left its fold out."""

    scores: np.ndarray
    folds: np.ndarray
    samples: np.ndarray | None

    @staticmethod
    def of(
        views: Sequence[View],
        fits: Sequence[Sequence[Pairs]],
        basis: np.ndarray,
        folds: np.ndarray,
        samples: np.ndarray | None,
    ) -> "HeldOut":
        """Score with every fit, folds x choices, in one pass over each view."""
        rows, every = np.flatnonzero(folds >= 0), [pairs for own in fits for pairs in own]
        n_comps = len(every[0].correlations)
        scores = np.zeros((2, len(fits[0]), len(rows), n_comps))
        for side, view in enumerate(views):
            union = np.unique(np.concatenate([[0], *(pairs.features[side] for pairs in every)]))
            weights = np.zeros((len(union), len(every), n_comps), np.float32)
            for number, pairs in enumerate(every):
                weights[np.searchsorted(union, pairs.features[side]), number] = pairs.weights[side]
            products = view.select(union).select(rows).dot(weights.reshape(len(union), -1))
            products = residualize(products, basis[rows]).reshape(len(rows), len(fits), -1, n_comps)
            scores[side] = products[np.arange(len(rows)), folds[rows]].transpose(1, 0, 2)
        return HeldOut(scores, folds[rows], None if samples is None else samples[rows])

    def correlations(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return choices x components."""
        x, y = self.scores[:, :, rows]
        return (x * y).sum(axis=1) * reciprocal(np.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=1)))

    def errors(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each choice's criterion: one minus the mean squared correlation, a negative one counting as 0."""
        return 1 - (np.maximum(self.correlations(rows), 0) ** 2).mean(axis=1)

    def standard_errors(self) -> np.ndarray:
        """Return the standard errors of `errors` over the folds."""
        by_fold = [self.errors(self.folds == fold) for fold in range(self.folds.max() + 1)]
        return np.std(by_fold, axis=0, ddof=1) / np.sqrt(len(by_fold))

    def p_value(self, rng: np.random.Generator, components: slice = slice(None)) -> float:
        """Test some components together, the k-th of them with a weight of 1 / k.

        The test pools every choice of penalty, so that having chosen the best does not flatter it.
        """
        x, y = self.scores[..., components]
        return permutation_p_value(np.hstack(x / np.arange(1, x.shape[-1] + 1)), np.hstack(y), rng, self.samples)

    def p_values(self, rng: np.random.Generator) -> np.ndarray:
        """Test each component alone."""
        return np.array([self.p_value(rng, slice(k, k + 1)) for k in range(self.scores.shape[-1])])
