"""Held-out scores of canonical pairs, and the evidence in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._linalg import reciprocal
from ..._linalg.covariates import residualize
from ..._validate.evidence import N_PERMUTATIONS, tail_probability
from ..._validate.folds import assign_folds
from .pairs import Pairs
from .views import View

MAX_VALIDATION_CELLS = 30_000
_FEW_CELLS = 2_000
_MAX_UNITS = 1_000  # more are flipped in blocks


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
    ) -> HeldOut:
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

    def ranking(self) -> list[int]:
        """Return the choices, from the least error."""
        return np.argsort(self.errors(), kind="stable").tolist()

    def p_value(self, rng: np.random.Generator) -> float:
        """Test all components together, the k-th with a weight of 1 / k.

        The test pools every choice of penalty, so that having chosen the best does not flatter it.
        """
        x, y = self.scores
        return self._flip_test((x * y).sum(axis=0) @ (1 / np.arange(1, x.shape[-1] + 1)), rng)

    def p_values(self, choice: int, rng: np.random.Generator) -> np.ndarray:
        """Test each component of one choice."""
        x, y = self.scores[:, choice]
        return np.array([self._flip_test(products, rng) for products in (x * y).T])

    def _flip_test(self, products: np.ndarray, rng: np.random.Generator) -> float:
        """Flip the sign of one view's scores in each unit.

        Shuffling cells would be wrong: folds order and orient their components differently, and deep cells have large
        scores in both views.
        """
        units = np.arange(len(products)) if self.samples is None else np.unique(self.samples, return_inverse=True)[1]
        means = np.bincount(units, products) / np.bincount(units)
        sums = np.bincount(np.arange(len(means)) % _MAX_UNITS, means)
        return tail_probability(sums.sum(), rng.choice([-1.0, 1.0], (N_PERMUTATIONS, len(sums))) @ sums)
