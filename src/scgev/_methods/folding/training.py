"""One training set, prepared once and then fitted at any setting."""

import math

import numpy as np

from ..._linalg.covariates import residualize
from ..._validate.responses import class_scores, slice_response, spline_scores
from .cohort import Cohort, borrow_missing_rows, standardize
from .factors import Factors
from .full import FullCovariance
from .kernels import inverse_targets
from .local import MAX_ANCHORS, minimum_average_variance, outer_product_of_gradients
from .options import LOCAL_METHODS, Options, Setting
from .separable import Axes, SeparableCovariance

_UNITS_PER_SCORE = 25
MIN_LARGE_ENTRIES = 2**21


def code_response(cohort: Cohort, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Return the whitened response scores and each sample's slice."""
    if cohort.design.kind == "nominal":
        return class_scores(cohort.design.response).astype(float), cohort.design.response
    affordable = (cohort.design.units.max() + 1) // _UNITS_PER_SCORE
    slices = slice_response(cohort.design.response, options.n_slices or int(np.clip(affordable, 2, 5)))
    if options.method in LOCAL_METHODS:
        return spline_scores(cohort.design.response, 1), slices
    if options.n_slices:
        return class_scores(slices).astype(float), slices
    return spline_scores(cohort.design.response, int(np.clip(affordable, 1, 4))), slices


class Training:
    """All samples standardised by the `train` ones, and the decompositions that several settings share."""

    def __init__(self, cohort: Cohort, options: Options, train: np.ndarray, folds: np.ndarray, seed: int) -> None:
        self.options, self.train = options, train
        rng = np.random.default_rng(seed)
        # Shrinkage drowns the rounding of float32, which halves a large fit's time and memory.
        is_rough = cohort.X.size >= MIN_LARGE_ENTRIES and options.separable and min(options.shrinkages) > 0
        self.data = standardize(cohort, train, np.float32 if is_rough else np.float64)
        if options.method != "sir":
            borrow_missing_rows(self.data.X, cohort.observed, folds, rng)
        scores, self._slices = code_response(cohort, options)
        self.scores = residualize(scores, cohort.design.basis, train)
        self._anchors = rng.permutation(train.sum())[:MAX_ANCHORS]
        self._samples = self.data.X[train]
        self._axes = Axes(self._samples) if options.separable else None
        self._targets: dict[float, np.ndarray] = {}

    def fit(self, setting: Setting) -> Factors:
        """Return the factors for the standardised samples."""
        method, scores = self.options.method, self.scores[self.train]
        covariance: FullCovariance | SeparableCovariance
        if self._axes is None:
            covariance = FullCovariance(self._samples, setting.shrinkage)
            if method in LOCAL_METHODS:
                fit = outer_product_of_gradients(self._samples, covariance, scores, setting.ranks, self._anchors)
                if method == "opg":
                    return fit
                return minimum_average_variance(self._samples, covariance, scores, fit, self._anchors)
        else:
            covariance = SeparableCovariance(self._axes, setting.shrinkage)
        if setting.shrinkage not in self._targets:
            targets = inverse_targets(method, covariance.whitened, scores, self._slices[self.train])
            self._targets[setting.shrinkage] = targets
        targets = self._targets[setting.shrinkage]
        ranks = _widened(setting.ranks, len(targets), self._samples.shape[1:])
        if isinstance(covariance, FullCovariance):
            fit = covariance.envelope(targets, ranks)
        else:
            fit = covariance.envelope(targets, ranks, self.options.budget, setting.penalty)
        return Factors(fit.left[:, : setting.ranks[0]], fit.right[:, : setting.ranks[1]], fit.objective)


def _widened(ranks: tuple[int, int], n_targets: int, shape: tuple[int, ...]) -> tuple[int, int]:
    """K targets and d rows determine only Kd columns, and the reverse: raise the smaller rank until both are."""
    d, r = max(ranks[0], math.ceil(ranks[1] / n_targets)), max(ranks[1], math.ceil(ranks[0] / n_targets))
    if d > shape[0] or r > shape[1]:
        limit = min(shape[0], n_targets * shape[1]), min(shape[1], n_targets * shape[0])
        raise ValueError(f"The ranks {ranks} exceed the limit of {limit} that this response and method can determine.")
    return d, r
