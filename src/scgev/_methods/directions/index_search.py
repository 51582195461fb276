"""Choosing the features and the directions of the forward model, by Fisher scoring on a penalised deviance."""

from itertools import count, islice

import numpy as np

from .elimination import eliminate
from .multi_index import MultiIndex, Sample

_N_ENTRANTS = 6
_SETTLED = 1.0  # a smaller fall in deviance ends the search
_TRIAL_STEPS = 2  # given to each start before the best is chosen
_N_PROPOSED = 3  # features that each kind of evidence adds to a new direction


class Search:
    """Stepwise fits of the forward model to one sample.

    A feature must lower the deviance by about the most that chance gives any of its rivals. Features that correlate
    with the response on their own are few, so they compete only with each other and enter more cheaply.
    """

    def __init__(self, sample: Sample, max_features: int) -> None:
        self.sample, self.max_features = sample, max_features
        weighted = (sample.weights * sample.y).astype(np.float32)
        self.is_marked = (sample.x @ weighted) ** 2 / sample.weights.sum() > 2 * np.log(len(sample.x))

    def prices(self, rank: int) -> np.ndarray:
        """Return what each feature adds to the criterion."""
        marked = 2 * np.log1p(self.is_marked.sum() / 3) + 1.5 * (rank - 1)
        return np.where(self.is_marked, marked, 2 * np.log1p(len(self.is_marked) / 3) + 5 * rank - 2)

    def criterion(self, model: MultiIndex) -> float:
        """Return the deviance plus the price of the features."""
        return model.deviance + self.prices(model.rank)[model.features].sum()

    def first_direction(self, features: np.ndarray, direction: np.ndarray) -> MultiIndex:
        """Fit one index, from the linear fit's or else from the feature on which the response bends most."""
        sample = self.sample
        bends = np.abs(sample.squares @ (sample.weights * sample.y).astype(np.float32))
        starts = [(bends.argmax(keepdims=True), np.ones(1)), *([(features, direction)] if len(features) else [])]
        models = [MultiIndex.start(sample, own, weights[:, None], sample.weights) for own, weights in starts]
        return self.improve(min(models, key=self.criterion), _TRIAL_STEPS + 1)

    def next_direction(self, model: MultiIndex) -> MultiIndex:
        """Add the index that the residuals ask for most."""
        features, proposals = self._proposals(model)
        starts = []
        for direction in proposals:
            directions = np.column_stack([_padded(model.directions, len(features)), direction])
            start = MultiIndex.start(self.sample, features, directions, model.trust * model.precision**2)
            for _ in range(_TRIAL_STEPS):  # until the link uses the new index, its features would all look idle
                start = self._step(start, features[:0], np.zeros(len(self.is_marked)), len(features)) or start
            starts.append(self.improve(start, _TRIAL_STEPS))
        return min(starts, key=self.criterion)

    def improve(self, model: MultiIndex, n_steps: int | None = None) -> MultiIndex:
        """Take scoring steps, in each of which features may enter and leave; by default until they gain nothing."""
        prices, limit = self.prices(model.rank), self.max_features
        for _ in islice(count(), n_steps):
            entrants = _largest(model.score_statistics() - prices, _N_ENTRANTS, model.features)
            better = self._step(model, entrants, prices, limit) or self._step(model, entrants[:0], 0 * prices, limit)
            if better is None:
                break
            gain, model = self.criterion(model) - self.criterion(better), better
            if 0 <= gain < _SETTLED:
                break
        return model

    def _step(self, model: MultiIndex, entrants: np.ndarray, prices: np.ndarray, limit: int) -> MultiIndex | None:
        pool, n_link = np.concatenate([model.features, entrants]), len(model.link)
        information, gradient = model.fisher_system(pool)
        covariance = np.linalg.inv(information)
        current = np.concatenate([model.link, _padded(model.directions, len(pool)).ravel()])
        goal = current + covariance @ gradient
        kept = eliminate(covariance, goal, model.rank, prices[pool], limit)
        to_beat = model.deviance + prices[model.features].sum() if len(model.features) <= limit else np.inf
        for share in (1, 0.5, 0.2):
            values = current + share * (goal - current)
            trial = MultiIndex(self.sample, pool[kept], values[n_link:].reshape(len(pool), -1)[kept], values[:n_link])
            if trial.deviance + prices[trial.features].sum() < to_beat:
                return trial
        return None

    def _proposals(self, model: MultiIndex) -> tuple[np.ndarray, list[np.ndarray]]:
        """Propose three directions: one that interacts with the indices, one of curvature and one of spread."""
        sample, prices = self.sample, self.prices(model.rank + 1)
        residual = model.scores[0] * model.precision
        residual = _unit(residual - residual.mean())
        pulls = _unit(np.vstack([model.indices * residual, model.scores[1]]))
        statistics = (sample.x @ pulls.T.astype(np.float32)) ** 2
        curvature = (sample.squares @ residual.astype(np.float32)) ** 2 / 2
        pool = model.features
        for statistic in (statistics[:, :-1].sum(axis=1), curvature, statistics[:, -1]):
            pool = np.concatenate([pool, _largest(statistic - prices, _N_PROPOSED, pool)])
        x, weighted = sample.x[pool].astype(float), model.indices * sample.weights
        x -= np.linalg.lstsq(weighted @ model.indices.T, weighted @ x.T)[0].T @ model.indices
        variances, axes = np.linalg.eigh((x * sample.weights) @ x.T)
        whitening = axes * (variances > 1e-6 * variances[-1]) / np.sqrt(np.maximum(variances, 1e-12))
        x = whitening.T @ x
        interaction = np.linalg.svd(x @ pulls[:-1].T, full_matrices=False)[0][:, 0]
        bends, bend_axes = np.linalg.eigh((x * residual) @ x.T)
        return pool, [whitening @ v for v in (interaction, bend_axes[:, np.abs(bends).argmax()], x @ pulls[-1])]


def _largest(statistics: np.ndarray, size: int, excluded: np.ndarray) -> np.ndarray:
    statistics[excluded] = -np.inf
    size = min(size, len(statistics) - len(excluded))
    return np.argpartition(-statistics, size - 1)[:size]


def _padded(directions: np.ndarray, n_rows: int) -> np.ndarray:
    return np.concatenate([directions, np.zeros((n_rows - len(directions), directions.shape[1]))])


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)
