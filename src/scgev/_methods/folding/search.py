"""Cross-validation of the shrinkage, the penalty and both ranks."""

from dataclasses import dataclass, replace

import numpy as np

from .cohort import Cohort
from .factors import Factors
from .head import calibrating_slope, fit_head
from .options import Options, Setting
from .training import Training

_MAX_RANK = 4
_SMALLEST_GAIN = 0.005  # of the variance of the response scores


@dataclass
class Trial:
    """One setting's fit in each fold, its held-out predictions, and each unit's share of their squared error."""

    setting: Setting
    fits: list[Factors]
    predicted: np.ndarray
    errors: np.ndarray

    def beats(self, other: Trial) -> bool:
        """Whether the error is lower by more than the standard error of the paired difference."""
        gain = other.errors - self.errors
        return bool(gain.sum() > gain.std(ddof=1) * np.sqrt(len(gain)) + _SMALLEST_GAIN)


class Search:
    """Leaves the default of each parameter only for a clear gain, then climbs through the ranks in the same way."""

    def __init__(self, cohort: Cohort, options: Options, folds: np.ndarray, seed: int) -> None:
        self._cohort, self._options, self._seed = cohort, options, seed
        self.splits = [Training(cohort, options, folds != fold, folds, seed) for fold in np.unique(folds)]
        self.observed = np.empty_like(self.splits[0].scores)
        for split in self.splits:
            self.observed[~split.train] = split.scores[~split.train]
        self.trials: dict[Setting, Trial] = {}
        start = default_setting(options)
        shrinkage = self._best(start, [replace(start, shrinkage=value) for value in options.shrinkages]).shrinkage
        penalty = self._best(start, [replace(start, penalty=value) for value in options.penalties]).penalty
        # No result has guided the choice of these settings, so their mean can be tested without a correction.
        self.unselected = np.mean([trial.predicted for trial in self.trials.values()], axis=0)
        setting = Setting(start.ranks, shrinkage, penalty)
        while options.ranks is None and (larger := self._best(setting, self._larger(setting))) != setting:
            setting = larger
        self.chosen = self._trial(setting)

    def _larger(self, setting: Setting) -> list[Setting]:
        (d, r), (_, p, q) = setting.ranks, self._cohort.X.shape
        n_targets = self.observed.shape[1] if self._options.method == "sir" else _MAX_RANK
        return [
            replace(setting, ranks=(rows, columns))
            for rows, columns in [(d + 1, r), (d, r + 1), (d + 1, r + 1)]
            if rows <= min(p, _MAX_RANK, n_targets * columns)
            and columns <= min(q, _MAX_RANK, n_targets * rows, self._options.budget or q)
        ]

    def _best(self, current: Setting, rivals: list[Setting]) -> Setting:
        best = self._trial(current)
        for trial in map(self._trial, rivals):
            if trial.beats(best):
                best = trial
        return best.setting

    def _trial(self, setting: Setting) -> Trial:
        if setting not in self.trials:
            fits, predicted = [split.fit(setting) for split in self.splits], np.empty_like(self.observed)
            for split, fit in zip(self.splits, fits, strict=True):
                scores, train = fit.scores(split.data.X), split.train
                rng = np.random.default_rng(self._seed)
                head = fit_head(scores[train], split.scores[train], linear=self._options.method == "sir", rng=rng)
                predicted[~train] = head.predict(scores[~train])
            squares = np.square(self.observed - calibrating_slope(self.observed, predicted) * predicted).sum(axis=1)
            errors = np.bincount(self._cohort.units, squares) / np.square(self.observed).sum()
            self.trials[setting] = Trial(setting, fits, predicted, errors)
        return self.trials[setting]


def default_setting(options: Options) -> Setting:
    """Return the setting from which the search starts."""
    return Setting(options.ranks or (1, 1), options.shrinkages[0], options.penalties[0])
