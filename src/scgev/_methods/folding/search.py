"""Cross-validation of the shrinkage, the penalty and both ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._linalg import map_in_threads
from ..._validate.evidence import best_scale
from ..._validate.search import Family
from ..._validate.smoother import Smoother
from .cohort import Cohort
from .factors import Factors
from .options import Options, Setting
from .training import MIN_LARGE_ENTRIES, Training

_MAX_RANK = 4
_SMALLEST_GAIN = 0.005  # of the variance of the response scores


@dataclass
class Trial:
    """One setting's fit in each fold, its held-out predictions, and each unit's relative squared error."""

    setting: Setting
    fits: list[Factors]
    predicted: np.ndarray
    errors: np.ndarray


class Search:
    """Folding's `Learner`. Leaves the default of each parameter only for a clear gain, then climbs the ranks."""

    def __init__(self, cohort: Cohort, options: Options, folds: np.ndarray, seed: int) -> None:
        self._cohort, self._options, self._seed, self.folds = cohort, options, seed, folds
        self._map = partial(map_in_threads, worthwhile=cohort.X.size >= MIN_LARGE_ENTRIES)
        trains = [folds != fold for fold in np.unique(folds)]
        self.splits = list(self._map(lambda train: Training(cohort, options, train, folds, seed), trains))
        self.observed = np.empty_like(self.splits[0].scores)
        for split in self.splits:
            self.observed[~split.train] = split.scores[~split.train]
        self.trials: dict[Setting, Trial] = {}

    def families(self, best: Callable[[], Trial]) -> Iterator[Family[Trial]]:
        """Yield the default, other shrinkages, other penalties, and larger ranks for as long as one wins."""
        options = self._options
        yield self._family([default_setting(options)])
        yield self._family([replace(best().setting, shrinkage=value) for value in options.shrinkages])
        yield self._family([replace(best().setting, penalty=value) for value in options.penalties])
        last = None
        while options.ranks is None and best().setting != last and (larger := self._larger(last := best().setting)):
            # One at a time, so that both ranks rise only if that beats raising either.
            yield from (self._family([setting]) for setting in larger)

    def _family(self, settings: list[Setting]) -> Family[Trial]:
        trials = [self._trial(setting) for setting in settings]
        return Family(trials.__getitem__, np.array([trial.errors for trial in trials]), 1.0, _SMALLEST_GAIN)

    def _larger(self, setting: Setting) -> list[Setting]:
        (d, r), (_, p, q) = setting.ranks, self._cohort.X.shape
        n_targets = self.observed.shape[1] if self._options.method == "sir" else _MAX_RANK
        return [
            replace(setting, ranks=(rows, columns))
            for rows, columns in [(d + 1, r), (d, r + 1), (d + 1, r + 1)]
            if rows <= min(p, _MAX_RANK, n_targets * columns)
            and columns <= min(q, _MAX_RANK, n_targets * rows, self._options.budget or q)
        ]

    def _trial(self, setting: Setting) -> Trial:
        if setting not in self.trials:
            fits = list(self._map(lambda split: split.fit(setting), self.splits))
            predicted = np.empty_like(self.observed)
            for split, fit in zip(self.splits, fits, strict=True):
                scores, train = fit.scores(split.data.X), split.train
                rng = np.random.default_rng(self._seed)
                smoother = Smoother.of(
                    scores[train], split.scores[train], linear=self._options.method == "sir", rng=rng
                )
                predicted[~train] = smoother.predict(scores[~train])
            squares = np.square(self.observed - best_scale(self.observed, predicted) * predicted).sum(axis=1)
            errors = np.bincount(self._cohort.design.units, squares)
            errors *= len(errors) / np.square(self.observed).sum()
            self.trials[setting] = Trial(setting, fits, predicted, errors)
        return self.trials[setting]


def default_setting(options: Options) -> Setting:
    """Return the setting from which the search starts."""
    return Setting(options.ranks or (1, 1), options.shrinkages[0], options.penalties[0])
