"""One round of cross-validation: the linear fit, its forward challenger, and the winner."""

import numpy as np

from ..._solve.budget import Budget
from ..._solve.huber import huber_threshold
from ..._solve.moments import cross_validation
from ..._solve.problem import Problem
from ..._validate.search import search
from . import forward
from .coding import Coded
from .forward import Forward
from .holdout import Holdout, Model
from .selection import Selection
from .settings import Settings

_LEAST_EMPHASIS = 0.15


class Tuned:
    """Fits every linear candidate on every split of `folds`. The best has `weights`, splits x `features` x scores."""

    def __init__(self, coded: Coded, settings: Settings, budget: Budget, folds: np.ndarray) -> None:
        self.coded, self.settings, self.budget = coded, settings, budget
        self.by_sample, self.moments = coded.moments(folds)
        self.splits = cross_validation(self.moments)
        if settings.loss == "huber" or settings.penalty == 0:
            self.moments.fetch(np.arange(len(coded.mean)))
        self.selection = Selection(self.splits, self._problem(), budget, settings, coded.max_rank)
        self.choice, self.n_tried = search(self.selection)
        weights = self.choice.weights / self.selection.problem.emphasis
        # Where all the cells select nothing, neither may the folds: the verdict is about the fit that is returned.
        rows = np.flatnonzero(weights.any(axis=(0, 2)) & weights[0].any())
        self.features, self.weights = self.moments.working[rows], weights[:, rows]

    def _problem(self) -> Problem:
        settings, target, n_cells = self.settings, self.splits[0].target, len(self.coded.scores)
        design, emphasis = self.coded.design, np.ones(target.shape[1])
        if settings.tuned and design.kind != "nominal":
            emphasis = _emphasis(target, design.n_units if design.scheme == "between" else n_cells)
        # A ridge steadies the choice among correlated features, and fades as each class's cells become plentiful.
        n_contrasts = self.coded.max_rank if design.kind == "nominal" else 1
        ridge = max(min((25 * n_contrasts / n_cells) ** 1.5, n_contrasts / 2), 1e-4) if settings.tuned else 0.0
        threshold = huber_threshold(target * emphasis) if settings.loss == "huber" else None
        return Problem(emphasis, settings.group, ridge, threshold)


class Tuning(Tuned):
    """Adds a predictor and the forward challenger; `model` is the one that predicts best."""

    def __init__(self, coded: Coded, settings: Settings, budget: Budget, folds: np.ndarray) -> None:
        super().__init__(coded, settings, budget, folds)
        self.holdout = Holdout(coded, self.splits)
        scores = self.holdout.values(self.features) @ self.weights.astype(np.float32)
        predictors, predicted = self.holdout.predictors(scores, logistic=settings.flavor == "default")
        self.model = Model(self.features, self.weights, self.holdout.out_of_fold(scores), predictors, predicted)
        self.forward: Forward | None = None
        if ranks := self._forward_ranks():
            challenger = Forward(self.holdout, budget.limits.min())
            if refined := challenger.challenge(self.model, ranks):
                self.forward, self.model = challenger, refined

    def _forward_ranks(self) -> range:
        settings, design = self.settings, self.coded.design
        applies = (
            settings.refine
            and settings.tuned
            and settings.loss == "squared"
            and design.kind == "numeric"
            and self.model.weights[0].any(axis=1).sum() <= 3 * forward.MAX_FEATURES
            and len(design.response) >= forward.MIN_CELLS
            and len(np.unique(self.holdout.response)) >= forward.MIN_LEVELS
        )
        most = min(forward.MAX_RANK, self.coded.max_rank, self.budget.limits.min(), (self.coded.scale > 0).sum())
        asked = settings.n_comps or 1
        return range(asked, (most if asked == 1 else min(asked, most)) + 1) if applies else range(0)


def _emphasis(target: np.ndarray, n_units: int) -> np.ndarray:
    """Weigh each response score by how far its best features exceed chance: the others only add noise to selection."""
    n_best = min(10, len(target))
    best = -np.partition(-(target**2), n_best - 1, axis=0)[:n_best].mean(axis=0)
    signal = np.maximum(best - (2 * np.log(len(target) / n_best) + 1) / n_units, 1e-12)
    signal[0] = max(signal[0], 1 / n_units)  # without evidence, the response itself leads
    return np.maximum((signal / signal.max()) ** 0.75, _LEAST_EMPHASIS)
