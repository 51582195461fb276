"""The forward refinement: a sparse nonlinear fit that replaces the linear one where held-out error confirms it."""

import numpy as np

from ..._linalg.covariates import residualize
from ..._validate.predictors import Polynomial
from .holdout import Holdout, Model
from .index_search import Search
from .multi_index import DEGREE, MultiIndex, Sample

MAX_RANK = 3
MAX_FEATURES = 30
MIN_CELLS = 50
MIN_LEVELS = 10  # of the response; the likelihood is for continuous ones
_MAX_ROWS, MAX_ENTRIES = 4_000, 2**23
_N_STARTING_FEATURES = 12
_PRICE_OF_LINK = 4  # in deviance, for each coefficient that another direction adds


class Forward:
    """Forward fits to a dense part of the matrix: the first rows of the holdout, and the likeliest features."""

    def __init__(self, holdout: Holdout, max_features: int) -> None:
        self.holdout, self.max_features = holdout, min(max_features, MAX_FEATURES)
        coded, rows = holdout.coded, holdout.rows[:_MAX_ROWS]
        strength = np.where(coded.scale > 0, np.linalg.norm(holdout.splits[0].target, axis=1), -1)
        self.features = np.sort(np.argsort(-strength)[: min(MAX_ENTRIES // len(rows), (strength >= 0).sum())])
        self._x = coded.Z.select(rows, self.features).dense()
        self._y, self._weights = holdout.response[:_MAX_ROWS], coded.weights[rows]
        self._basis = None if coded.design.covariates is None else coded.basis[rows]

    def fit(
        self, train: np.ndarray, features: np.ndarray, linear: np.ndarray, ranks: range
    ) -> tuple[np.ndarray, np.ndarray, Polynomial]:
        """Fit to the holdout's `train` rows from linear weights; return features, directions and a predictor."""
        train = train[: len(self._y)]
        x, y, weights = self._x[train], self._y[train], self._weights[train] / self._weights[train].max()
        limits = np.array([y.min(), y.max()])
        if self._basis is not None:
            x, y = residualize(x, self._basis[train]).astype(np.float32), residualize(y, self._basis[train]) + y.mean()
        mean = np.average(y, weights=weights)
        scale = np.sqrt(np.average((y - mean) ** 2, weights=weights)) or 1.0
        search = Search(Sample(x.T, (y - mean) / scale, weights), self.max_features)
        usable = np.flatnonzero(np.isin(features, self.features) & linear.any(axis=1))
        usable = usable[np.argsort(-np.linalg.norm(linear[usable], axis=1))[:_N_STARTING_FEATURES]]
        direction = np.linalg.svd(linear[usable], full_matrices=False)[0][:, :1].ravel()
        model = search.first_direction(np.searchsorted(self.features, features[usable]), direction)
        while model.rank < ranks[-1]:
            if model.rank in ranks:  # or an unfinished fit would lose to any larger one
                model = search.improve(model)
            larger = search.next_direction(model)
            if model.rank in ranks and _cost(search, larger) > _cost(search, model):
                break
            model = larger
        model = search.improve(model)
        coefficients = scale * model.mean_link
        coefficients[0] += mean
        bounds = np.quantile(model.indices[:, weights > 0.1], [0, 1], axis=1)
        predictor = Polynomial(np.eye(model.rank), coefficients, DEGREE, bounds, limits)
        return self.features[model.features], model.directions, predictor

    def challenge(self, linear: Model, ranks: range) -> Model | None:
        """Return the forward model if it predicts held-out cells better than the linear one."""
        holdout, y = self.holdout, self._y
        allowed = self._weights * holdout.net(linear.predicted[: len(y)] - y) ** 2
        fits, lead = [], 0.0
        for s, split in enumerate(holdout.splits):
            train = split.train[holdout.folds]
            if train[: len(y)].sum() < MIN_CELLS / 2:
                return None
            fits.append(self.fit(train, linear.features, linear.weights[s], ranks))
            features, directions, predictor = fits[-1]
            ranks = range(directions.shape[1], directions.shape[1] + 1)
            predicted = predictor.predict(self._x[:, np.searchsorted(self.features, features)] @ directions)
            gains = allowed - self._weights * holdout.net(predicted - y) ** 2
            # The first fit is scored on its own cells: if it trails even there, the folds need not be run.
            lead += gains[~train[: len(y)]].sum()
            if (s == 0 and gains.sum() <= 0) or lead < -allowed.sum() / 10:
                return None
        features = np.unique(np.concatenate([own for own, _, _ in fits]))
        weights = np.zeros((len(fits), len(features), ranks[0]))
        for s, (own, directions, _) in enumerate(fits):
            weights[s, np.searchsorted(features, own)] = directions
        scores = holdout.values(features) @ weights
        predicted = holdout.out_of_fold([fit[2].predict(own) for fit, own in zip(fits, scores, strict=True)])
        if holdout.error(predicted) >= holdout.error(linear.predicted):
            return None
        return Model(features, weights, holdout.out_of_fold(scores), [fit[2] for fit in fits], predicted)


def _cost(search: Search, model: MultiIndex) -> float:
    return search.criterion(model) + _PRICE_OF_LINK * len(model.link)
