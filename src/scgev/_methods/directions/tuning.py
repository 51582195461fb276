"""One round of cross-validation: the linear fit, its forward challenger, and the winner."""

import numpy as np

from ..._solve.budget import Budget, default_budget
from ..._solve.huber import huber_threshold
from ..._solve.moments import cross_validation
from ..._solve.problem import Problem
from . import forward
from .forward import Forward
from .holdout import Holdout
from .selection import Selection
from .settings import Settings
from .study import Design

_FEATURE_PRICE = 0.1  # a fit with as many features as cells must lower the error by this share
_MAX_GREEDY = 150  # the largest panel that is also picked one feature at a time
_LEAST_EMPHASIS = 0.15


class Tuning:
    """Fits every candidate on every split of `folds`; `model` is the one that predicts best."""

    def __init__(self, design: Design, settings: Settings, budget: Budget, folds: np.ndarray) -> None:
        self.design, self.settings, self.budget = design, settings, budget
        self.moments = design.moments(folds)
        self.splits = cross_validation(self.moments)
        if settings.loss == "huber" or settings.penalty == 0:
            self.moments.fetch(np.arange(len(design.mean)))
        self.holdout = Holdout(design, self.splits)
        self.selection = self._select(self._problem())
        weights = self.selection.choice.weights / self.selection.problem.emphasis
        # Where all the cells select nothing, neither may the folds: the verdict is about the fit that is returned.
        rows = np.flatnonzero(weights.any(axis=(0, 2)) & weights[0].any())
        logistic = settings.flavor == "default"
        self.model = self.holdout.linear_model(self.moments.working[rows], weights[:, rows], logistic=logistic)
        self.forward: Forward | None = None
        if ranks := self._forward_ranks():
            challenger = Forward(self.holdout, budget.limits.min())
            if refined := challenger.challenge(self.model, ranks):
                self.forward, self.model = challenger, refined

    def _problem(self) -> Problem:
        settings, target, n_cells = self.settings, self.splits[0].target, len(self.design.scores)
        study, emphasis = self.design.study, np.ones(target.shape[1])
        if settings.tuned and study.kind != "nominal":
            emphasis = _emphasis(target, study.n_units if study.is_constant_in_samples else n_cells)
        # A ridge steadies the choice among correlated features, and fades as cells become plentiful.
        ridge = max(min((25 / n_cells) ** 1.5, 0.5), 1e-4) if settings.tuned else 0.0
        threshold = huber_threshold(target * emphasis) if settings.loss == "huber" else None
        return Problem(emphasis, settings.group, ridge, threshold)

    def _select(self, problem: Problem) -> Selection:
        settings, n_cells = self.settings, len(self.design.scores)
        price = _FEATURE_PRICE / n_cells if settings.tuned else 0.0
        selection = Selection(self.splits, problem, self.budget, at_least=settings.n_comps or 1, feature_price=price)
        if settings.penalty is not None:
            selection.at_penalty(settings.penalty)
            return selection
        penalty, pilot = selection.along_path(
            max(self.budget.limits.sum(), default_budget(n_cells, self.design.max_rank))
        )
        if settings.tuned:
            selection.reweighted(penalty, pilot)
            if settings.group and settings.loss == "squared":
                selection.screened()
            is_tight = self.budget.limits.min() < min(pilot[0].any(axis=1).sum(), _MAX_GREEDY)
            if settings.max_features is not None and is_tight:
                selection.greedy(penalty, pilot)
            selection.relaxed()
        return selection

    def _forward_ranks(self) -> range:
        settings, study = self.settings, self.design.study
        applies = (
            settings.refine
            and settings.tuned
            and settings.loss == "squared"
            and study.kind == "numeric"
            and study.covariates is None
            and self.model.weights[0].any(axis=1).sum() <= 3 * forward.MAX_FEATURES
            and len(study.response) >= forward.MIN_CELLS
            and len(np.unique(self.holdout.response)) >= forward.MIN_LEVELS
        )
        most = min(forward.MAX_RANK, self.design.max_rank, self.budget.limits.min(), (self.design.scale > 0).sum())
        asked = settings.n_comps or 1
        return range(asked, (most if asked == 1 else min(asked, most)) + 1) if applies else range(0)


def _emphasis(target: np.ndarray, n_units: int) -> np.ndarray:
    """Weigh each response score by how far its best features exceed chance: the others only add noise to selection."""
    n_best = min(10, len(target))
    best = -np.partition(-(target**2), n_best - 1, axis=0)[:n_best].mean(axis=0)
    signal = np.maximum(best - (2 * np.log(len(target) / n_best) + 1) / n_units, 1e-12)
    signal[0] = max(signal[0], 1 / n_units)  # without evidence, the response itself leads
    return np.maximum((signal / signal.max()) ** 0.75, _LEAST_EMPHASIS)
