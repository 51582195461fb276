"""A whole fit: folds, search, and the final factors on the input's own scale."""

from dataclasses import dataclass

import numpy as np

from ..._linalg import correlate
from ..._linalg.whitening import leading_signs
from ..._validate.search import search
from .cohort import Cohort
from .factors import Factors
from .options import MIN_SAMPLES, Options, Setting
from .search import Search, Trial, default_setting
from .training import Training

_N_FOLDS = 5


@dataclass
class Folding:
    """The factors for the input as given and for the standardised input, and how they were found."""

    factors: Factors
    standardized: Factors
    mean: np.ndarray
    setting: Setting
    training: Training
    search: Search | None
    chosen: Trial | None

    def by_fold(self) -> list[tuple[Training, Factors]]:
        """Return each fold's training set, with its fit at the chosen setting."""
        return list(zip(self.search.splits, self.chosen.fits, strict=True)) if self.search and self.chosen else []


def fold(cohort: Cohort, options: Options, rng: np.random.Generator, *, validate: bool) -> Folding:
    """Fit to all samples. Without `validate`, cross-validation runs only where there is something to choose."""
    n, design = len(cohort.X), cohort.design
    if n < MIN_SAMPLES:
        raise ValueError(f"Dimension folding needs at least {MIN_SAMPLES} samples, but there are {n}.")
    # Where each value of the response has one batch, no fold could learn it. The verdict then says so.
    can_hold_out = design.scheme != "between" or (design.n_units >= MIN_SAMPLES and design.can_predict(design.units))
    folds = design.folds(_N_FOLDS, by="batch" if can_hold_out else "row")
    seed = int(rng.integers(2**32))
    training = Training(cohort, options, np.ones(n, bool), folds, seed)
    if not training.data.X.any():
        raise ValueError("No entry varies between the samples, so there is nothing to fold. Check the input.")
    if np.square(training.scores).mean() < 1e-8:
        raise ValueError("The covariates explain the response completely. Leave out the one that is confounded.")
    undecided = options.ranks is None or len(options.shrinkages) * len(options.penalties) > 1
    learner = Search(cohort, options, folds, seed) if validate or undecided else None
    chosen = search(learner)[0] if learner else None
    setting = chosen.setting if chosen else default_setting(options)
    fit = _normalized(training.fit(setting), training, cohort.design.response)
    data = training.data
    factors = Factors(fit.left * data.row_factor[:, None], fit.right * data.column_factor[:, None], fit.objective)
    mean = np.stack([cohort.X[seen, row].mean(axis=0, dtype=float) for row, seen in enumerate(cohort.observed.T)])
    return Folding(factors, fit, mean, setting, training, learner, chosen)


def _normalized(fit: Factors, training: Training, response: np.ndarray) -> Factors:
    """Give A columns of length 1, and each column's strongest score variance 1 and a rise with the response."""
    left = fit.left / np.linalg.norm(fit.left, axis=0) * leading_signs(fit.left)
    scores = left.T @ (training.data.X @ fit.right.astype(training.data.X.dtype))
    spread = scores.std(axis=0)
    strongest = scores[:, spread.argmax(axis=0), np.arange(scores.shape[2])]
    trend = correlate(response, strongest)
    signs = np.where(np.abs(trend) > 1e-4, np.sign(trend), leading_signs(fit.right))
    return Factors(left, fit.right * signs / np.maximum(spread.max(axis=0), 1e-6 * spread.max() or 1), fit.objective)
