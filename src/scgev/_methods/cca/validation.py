"""Held-out scores of canonical pairs, and the evidence in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._linalg import reciprocal
from ..._linalg.covariates import residualize
from ..._validate.design import Design
from ..._validate.evidence import HeldOut
from ..._validate.search import Family
from .pairs import Pairs
from .views import View

MAX_VALIDATION_CELLS = 30_000
_FEW_CELLS = 2_000


def validation_folds(design: Design) -> np.ndarray:
    """Return each cell's fold, and -1 for the cells beyond a random `MAX_VALIDATION_CELLS`."""
    folds = design.folds(5 if len(design.order) < _FEW_CELLS else 3)
    folds[design.order[MAX_VALIDATION_CELLS:]] = -1
    return folds


@dataclass(frozen=True)
class Validation:
    """`scores` is views x choices x cells x components, each cell scored by the fits that left its fold out."""

    scores: np.ndarray
    rows: np.ndarray
    folds: np.ndarray

    @staticmethod
    def of(
        views: Sequence[View],
        fits: Sequence[Sequence[Pairs]],
        basis: np.ndarray,
        folds: np.ndarray,
    ) -> Validation:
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
            for fold, own in enumerate(np.split(products, len(fits), axis=1)):
                held = folds[rows] == fold
                # Slopes from the training rows are alike in both views, and would pass for held-out correlation.
                is_large = held.sum() > 3 * basis.shape[1] + 1
                net = residualize(own[held], basis[rows[held]]) if is_large else residualize(own, basis[rows])[held]
                scores[side][:, held] = net.reshape(len(net), -1, n_comps).transpose(1, 0, 2)
        return Validation(scores, rows, folds[rows])

    def correlations(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return choices x components."""
        x, y = self.scores[:, :, rows]
        return (x * y).sum(axis=1) * reciprocal(np.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=1)))

    def errors(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each choice's criterion: one minus the mean squared correlation, a negative one counting as 0."""
        return 1 - (np.maximum(self.correlations(rows), 0) ** 2).mean(axis=1)

    def costs(self) -> np.ndarray:
        """Return choices x folds errors, whose mean over the folds is that of all cells."""
        by_fold = np.column_stack([self.errors(self.folds == fold) for fold in range(self.folds.max() + 1)])
        return by_fold + (self.errors() - by_fold.mean(axis=1))[:, None]

    def families(self, best: Callable[[], int]) -> Iterator[Family[int]]:
        """Offer every choice at once: this is CCA's `Learner`."""
        yield Family(int, self.costs())

    def held_out(self, choice: int, n_tried: int) -> HeldOut:
        """Let one view's scores predict the other's, the k-th pair with a weight of 1 / k."""
        x, y = self.scores[:, choice] / np.sqrt(np.arange(1, self.scores.shape[-1] + 1))
        return HeldOut(self.rows, self.folds, y, x, n_tried=n_tried)

    def aligned(self, side: int, choice: int, final: np.ndarray) -> np.ndarray:
        """Turn one view's held-out scores, which each fold orders and orients in its own way, to the `final` ones."""
        scores, aligned = self.scores[side, choice], np.zeros((len(self.rows), final.shape[1]))
        for own in (self.folds == fold for fold in range(self.folds.max() + 1)):
            left, _, right = np.linalg.svd(scores[own].T @ final[self.rows[own]], full_matrices=False)
            aligned[own] = scores[own] @ left @ right
        return aligned
