"""One round of cross-validation: the linear fits, their forward challenger, and the winner."""

import numpy as np

from . import forward
from .forward import Forward
from .holdout import Holdout, Model
from .huber import huber_threshold
from .moments import cross_validation
from .path import widened
from .problem import Problem
from .selection import Budget, Selection
from .settings import Settings
from .study import Design

C=dict(ridge=6.,price=.1,e=[1,.15],lo=240)


def default_budget(design: Design) -> int:
    """Return the most features that a fit selects unless told otherwise."""
    return min(C['lo'] + 10 * design.max_rank, len(design.scores))


class Tuning:
    """Fits every candidate on every split of `folds`; `model` is the one that predicts best."""

    def __init__(self, design: Design, settings: Settings, budget: Budget, folds: np.ndarray) -> None:
        self.design, self.settings, self.budget = design, settings, budget
        self.moments = design.moments(folds)
        self.splits = cross_validation(self.moments)
        if settings.loss == "huber" or settings.penalty == 0:
            self.moments.fetch(np.arange(len(design.mean)))
        self.holdout = Holdout(design, self.splits)
        selections = [self._select(problem) for problem in self._problems()]
        models = self._linear_models(selections)
        best = 0 if len(models) == 1 else int(np.argmin([self.holdout.error(model.predicted) for model in models]))
        self.selection, self.model = selections[best], models[best]
        self.forward: Forward | None = None
        if ranks := self._forward_ranks():
            challenger = Forward(self.holdout, budget.limits.min())
            if refined := challenger.challenge(self.model, ranks):
                self.forward, self.model = challenger, refined

    def _problems(self) -> list[Problem]:
        settings, (n_cells, n_scores) = self.settings, self.design.scores.shape
        emphases = [np.ones(n_scores)]
        if settings.tuned and self.design.study.kind == "numeric" and n_scores > 1:
            # Where only the response itself can be predicted, its other scores just add noise to the selection.
            emphases=[np.r_[1, np.full(n_scores - 1, e)] for e in C['e']]
        ridge = max(C['ridge'] / n_cells, 1e-4) if settings.tuned else 0.0
        threshold = huber_threshold(self.splits[0].target) if settings.loss == "huber" else None
        return [Problem(emphasis, settings.group, ridge, threshold) for emphasis in emphases]

    def _select(self, problem: Problem) -> Selection:
        settings = self.settings
        price = C['price'] / len(self.design.scores) if settings.tuned else 0.0
        selection = Selection(self.splits, problem, self.budget, at_least=settings.n_comps or 1, feature_price=price)
        if settings.penalty is not None:
            selection.at_penalty(settings.penalty)
            return selection
        penalty, pilot = selection.along_path(max(self.budget.limits.sum(), default_budget(self.design)))
        if settings.tuned:
            selection.reweighted(penalty, pilot)
            selection.relaxed()
        return selection

    def _linear_models(self, selections: list[Selection]) -> list[Model]:
        weights = [selection.choice.weights / selection.problem.emphasis for selection in selections]
        # Where the whole data select nothing, neither may the folds: the verdict is about the fit that is returned.
        weights = [widened(own * own[0].any(), len(self.moments.working)) for own in weights]
        rows = np.flatnonzero(np.any(weights, axis=(0, 1, 3)))
        features = self.moments.working[rows]
        values = self.holdout.values(features)
        return [self.holdout.linear_model(features, own[:, rows], values) for own in weights]

    def _forward_ranks(self) -> range:
        settings, study = self.settings, self.design.study
        applies = (
            settings.refine
            and settings.tuned
            and settings.loss == "squared"
            and study.kind == "numeric"
            and study.covariates is None
            and len(study.response) >= forward.MIN_CELLS
            and len(np.unique(self.holdout.response)) >= forward.MIN_LEVELS
        )
        most = min(forward.MAX_RANK, self.design.max_rank, self.budget.limits.min(), (self.design.scale > 0).sum())
        asked = settings.n_comps or 1
        return range(asked, (most if asked == 1 else min(asked, most)) + 1) if applies else range(0)
