"""The `Learner` of local GEV: the same problem in each patch, joined by the cells' memberships."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._validate.predictors import Discriminant
from ..._validate.search import Family
from ..directions.tuning import Tuned, Tuning
from .patches import MIN_CELLS

_LEAST_MEMBERSHIP = 0.05
_MAX_CELLS, _MAX_LOADED_ENTRIES = 25_000, 2**23  # of one patch; more cells barely change a few hundred weights
_LEAST_GAIN = 0.03  # of the error: less does not repay reading twice as many genes


@dataclass(frozen=True)
class Patch:
    """One patch's regression of the response scores on `features`: splits x features x scores, and splits x scores."""

    features: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    cv: dict[str, Any]
    #: Fits it again, for resampling. The moments of every patch that is tried would fill the memory.
    tune: Callable[[], Tuned]

    @staticmethod
    def of(tune: Callable[[], Tuned]) -> Patch:
        """Take the chosen weights, with the intercepts that go with them."""
        tuned = tune()
        pairs = zip(tuned.splits, tuned.weights, strict=True)
        offsets = [split.score_slopes[0] - split.feature_slopes[tuned.features, 0] @ own for split, own in pairs]
        return Patch(tuned.features, tuned.weights, np.array(offsets), tuned.selection.record(tuned.choice), tune)

    def halfway_to(self, other: Patch) -> Patch:
        """Average with another fit."""
        features = np.union1d(self.features, other.features)
        weights = np.zeros((len(self.weights), len(features), self.weights.shape[2]))
        for own in (self, other):
            weights[:, np.searchsorted(features, own.features)] += own.weights / 2
        return replace(self, features=features, weights=weights, offsets=(self.offsets + other.offsets) / 2)


@dataclass(frozen=True)
class Patchwork:
    """Patches, every cell's `memberships`, and the joined `scores`, splits x held-out rows x scores."""

    patches: list[Patch]
    memberships: np.ndarray
    gate: Discriminant | None
    scores: np.ndarray


class LocalSearch:
    """Tries one patch if that is allowed, then each cover for as long as the last one won."""

    def __init__(
        self, whole: Tuning, covers: Iterable[tuple[Discriminant | None, np.ndarray]], *, may_be_one: bool
    ) -> None:
        self.whole, self._covers, self._may_be_one = whole, covers, may_be_one
        self._global = Patch.of(lambda: whole)
        self._global_scores = self._scores(self._global)

    def families(self, best: Callable[[], Patchwork]) -> Iterator[Family[Patchwork]]:
        """Yield each cover's own fits, and then those shrunk halfway to the global one."""
        if self._may_be_one:
            everywhere = np.ones((len(self.whole.coded.scores), 1), np.float32)
            yield self._family(Patchwork([self._global], everywhere, None, self._global_scores))
        for gate, memberships in self._covers:
            patches = [self._fit(own) for own in memberships.T]
            shares = memberships[self.whole.holdout.rows].T
            scores = np.zeros_like(self._global_scores)
            for share, patch in zip(shares, patches, strict=True):
                scores += share[:, None] * self._scores(patch)
            yield self._family(local := Patchwork(patches, memberships, gate, scores))
            shrunk = [patch.halfway_to(self._global) for patch in patches]
            yield self._family(replace(local, patches=shrunk, scores=(scores + self._global_scores) / 2))
            if best().memberships is not memberships:
                return

    def _fit(self, membership: np.ndarray) -> Patch:
        whole, rows = self.whole, np.flatnonzero(membership >= _LEAST_MEMBERSHIP)
        if is_sampled := len(rows) > _MAX_CELLS:
            order = whole.coded.design.order
            rows = np.sort(order[membership[order] >= _LEAST_MEMBERSHIP][:_MAX_CELLS])
        present, folds = np.unique(whole.moments.folds[rows], return_inverse=True)
        if len(present) < 2 or len(rows) < MIN_CELLS:  # nothing could be held out
            return self._global
        weights = membership[rows]

        def tune() -> Tuned:
            coded = whole.coded.around(rows, weights)
            if is_sampled and whole.coded.X.profile().row_nonzeros[rows].sum() <= _MAX_LOADED_ENTRIES:
                coded.X = coded.X.loaded()  # one pass over a file, in place of eight
            return Tuned(coded, whole.settings, whole.budget, folds)

        patch = Patch.of(tune)
        # A fold without cells here is held out from the fit to all of them.
        splits = np.zeros(len(whole.splits), int)
        splits[present + 1] = np.arange(len(present)) + 1
        return replace(patch, weights=patch.weights[splits], offsets=patch.offsets[splits])

    def _scores(self, patch: Patch) -> np.ndarray:
        products = self.whole.holdout.values(patch.features) @ patch.weights.astype(np.float32)
        return products + patch.offsets[:, None].astype(np.float32)

    def _family(self, candidate: Patchwork) -> Family[Patchwork]:
        holdout = self.whole.holdout
        errors = holdout.net(holdout.out_of_fold(candidate.scores) - self.whole.coded.scores[holdout.rows])
        # Smaller patches always follow a number's higher scores better, so only the number itself counts.
        squares = (errors if self.whole.coded.classes is not None else errors[:, :1]) ** 2
        costs = np.bincount(holdout.folds, holdout.weights * squares.sum(axis=1))[None] / holdout.weights.sum()
        return Family(lambda _: candidate, costs, margin=1.0, least_gain=_LEAST_GAIN * costs.mean())
