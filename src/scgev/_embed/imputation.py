"""Choosing a decoder on held-out molecules, and applying it to blocks of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import normalize

from .._linalg import TARGET_SUM, Matrix
from .batches import correct
from .decoder import Decoder, deviances
from .inputs import View
from .lsi import reduce_modality
from .regressors import Regressors
from .sample import Sample
from .settings import Settings

#: Rows of a block, their counts, and the positions of those columns among the fit's features.
type Observed = tuple[np.ndarray, sparse.csr_array, np.ndarray]

MIN_CELLS = 20
_HELD_OUT = 0.2
_RIDGES = (1.0, 3.0, 10.0, 100.0, 1e9)
_CELLS_FOR_VALIDATION, _FEATURES_FOR_SEARCH, _FEATURES_AT_ONCE = 4096, 128, 512
# A cell's total comes from this many features and one pool of the rest, so that it is the same whichever are asked for.
_ALWAYS_MODELLED = 4096


@dataclass(frozen=True)
class Columns:
    """The modelled features: a pool of the rare ones, the ``common`` ones, and any rare ones that were asked for."""

    features: np.ndarray
    n_common: int
    places: np.ndarray
    overall: np.ndarray

    @classmethod
    def choose(cls, sample: Sample, wanted: np.ndarray) -> Columns:
        """Lay the columns out, with the ``places`` of the ``wanted`` features among them."""
        totals = np.bincount(sample.columns, sample.values, sample.n_features)
        common = np.sort(np.argsort(-totals, kind="stable")[:_ALWAYS_MODELLED])
        features, places = np.r_[common, np.setdiff1d(wanted, common)], np.zeros(len(totals), int)
        places[features] = 1 + np.arange(len(features))
        return cls(features, len(common), places[wanted], totals / totals.sum())

    def gather(self, present: np.ndarray | slice) -> sparse.csr_array:
        """Return the map from the features ``present`` to the columns."""
        n_features = len(self.overall)
        rare = np.setdiff1d(np.arange(n_features), self.features[: self.n_common])
        ends = np.r_[rare, self.features], np.r_[0 * rare, 1 + np.arange(len(self.features))]
        return sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), (n_features, 1 + len(self.features)))[
            present
        ]


@dataclass(frozen=True)
class Imputer:
    """A decoder of some ``columns``, with the held-out ``gain`` of the features asked for."""

    columns: Columns
    decoder: Decoder
    gain: np.ndarray

    def __call__(self, design: np.ndarray, observed: Sequence[Observed] = ()) -> np.ndarray:
        """Return the expected counts of a block of cells."""
        shares = self.decoder.shares(design)
        for rows, counts, present in observed:
            gather = self.columns.gather(present)
            own = np.flatnonzero(gather.sum(axis=0) == self.columns.gather(slice(None)).sum(axis=0))
            depth = (counts.sum(axis=1) / self.columns.overall[present].sum()).astype(np.float32)
            cut = rows if len(own) == shares.shape[1] else np.ix_(rows, own)
            shares[cut] = self.decoder.update(shares[cut], (counts @ gather[:, own]).toarray(), depth, own)
        totals = shares[:, : 1 + self.columns.n_common].sum(axis=1, keepdims=True)
        return shares[:, self.columns.places] * (np.float32(TARGET_SUM) / totals)


def learn(
    sample: Sample,
    wanted: np.ndarray,
    batch: np.ndarray,
    others: np.ndarray,
    *,
    kind: str | None,
    uses_counts: bool,
) -> tuple[Regressors, Imputer]:
    """Fit the decoder of the ``wanted`` features. ``others`` marks the components of other modalities.

    ``kind`` is that of the modality, or None to read only the ``others``, for cells that lack it.
    """
    columns, counts, rng = Columns.choose(sample, wanted), sample.counts, np.random.default_rng(0)
    trial = _Trial(
        sample.of(np.sort(rng.permutation(counts.shape[0])[:_CELLS_FOR_VALIDATION])), others, kind, batch, rng
    )
    gather, n_shared = columns.gather(slice(None)), 1 + columns.n_common
    ridge = trial.choose_ridge(uses_counts, rng)
    gain = trial.gain(gather, ridge, n_shared, uses_counts)[columns.places]
    depth = counts.sum(axis=1)
    regressors = Regressors(sample.points if kind else sample.points[:, others], sample.batches, depth, batch)
    design = regressors.design if kind else _without_depth(regressors.design)
    decoder = Decoder.fit(design, regressors.penalties(ridge), sparse.csc_array(counts @ gather), depth, n_shared)
    return regressors, Imputer(columns, decoder, gain)


def _without_depth(design: np.ndarray) -> np.ndarray:
    return design * (np.arange(design.shape[1]) != 1)


class _Trial:
    """The same fit with a fifth of the molecules hidden, from the components too, which would else leak them."""

    def __init__(
        self, sample: Sample, others: np.ndarray, kind: str | None, batch: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.seen, self.unseen = sample.counts, sample.counts
        whole, fraction = np.divmod(self.seen.data, 1)
        hidden = rng.binomial(whole.astype(int), _HELD_OUT) + fraction * (rng.random(len(whole)) < _HELD_OUT)
        self.unseen.data = hidden.astype(np.float32)
        self.seen = sparse.csr_array(self.seen - self.unseen)
        self.depth, self.unseen_depth = self.seen.sum(axis=1).clip(min=1e-3), self.unseen.sum(axis=1)
        points = sample.points[:, others]
        if kind:
            view = View(Matrix(self.seen, "cpu"), np.arange(len(points)), "the modality", kind, is_counts=True)
            scores = torch.tensor(reduce_modality(view, Settings(), rng).scores)
            fresh = correct(normalize(scores), sample.batches, Settings(), rng).numpy()
            points = np.c_[points, fresh * (np.linalg.norm(sample.points[:, ~others]) / np.linalg.norm(fresh) or 1)]
        self.regressors = Regressors(points, sample.batches, self.depth, batch)
        self.design = self.regressors.design if kind else _without_depth(self.regressors.design)

    def choose_ridge(self, uses_counts: bool, rng: np.random.Generator) -> float:
        """Try the penalties on features drawn by their molecules."""
        totals = self.seen.sum(axis=0, dtype=float)
        size = min(_FEATURES_FOR_SEARCH, int(np.count_nonzero(totals)))
        chosen = rng.choice(len(totals), size, replace=False, p=totals / totals.sum())
        gather = sparse.eye_array(len(totals), dtype=np.float32, format="csc")[:, chosen]
        return min(_RIDGES, key=lambda ridge: self._deviances(gather, ridge, size, uses_counts)[0].sum())

    def gain(self, gather: sparse.csr_array, ridge: float, n_shared: int, uses_counts: bool) -> np.ndarray:
        """Return the share of each column's deviance, around one profile for all cells, that the decoder removes."""
        ours, flat = self._deviances(gather, ridge, n_shared, uses_counts)
        return np.where(self.unseen.sum(axis=0) @ gather > 0, 1 - ours / flat.clip(min=1e-9), 0).astype(np.float32)

    def _deviances(self, gather: sparse.csr_array, ridge: float, n_shared: int, uses_counts: bool) -> np.ndarray:
        seen, unseen = sparse.csc_array(self.seen @ gather), sparse.csc_array(self.unseen @ gather)
        decoder = Decoder.fit(self.design, self.regressors.penalties(ridge), seen, self.depth, n_shared)
        overall, found = (seen.sum(axis=0) + 1e-3) / self.depth.sum(), []
        for start in range(0, seen.shape[1], _FEATURES_AT_ONCE):
            own = slice(start, start + _FEATURES_AT_ONCE)
            part = Decoder(decoder.weights[:, own], decoder.strengths[own])
            shares = part.shares(self.design)
            if uses_counts:
                shares = part.update(shares, seen[:, own].toarray(), self.depth, slice(None))
            found.append(deviances(shares, overall[own], unseen[:, own].toarray(), self.unseen_depth))
        return np.hstack(found)
