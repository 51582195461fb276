"""The stored form of a local fit."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..._records import Record
from ..._validate.head import Head
from ..._validate.panel import Panel
from ..._validate.predictors import Discriminant

_ROWS_AT_A_TIME = 2**16


def through_gate(gate: Discriminant, points: np.ndarray) -> np.ndarray:
    """Return float32 memberships, without a float64 copy of all points."""
    chunks = np.split(points, range(_ROWS_AT_A_TIME, len(points), _ROWS_AT_A_TIME))
    return np.concatenate([gate.probabilities(chunk).astype(np.float32) for chunk in chunks])


@dataclass(frozen=True)
class LocalFit(Record):
    """The `panel` gives each patch's scores and then the principal components, on which the first gate works.

    A second gate works on the user's own space, and `agreement` is the share of cells that both put in one patch.
    """

    panel: Panel
    offsets: Annotated[np.ndarray, "patches scores"]
    gates: list[Discriminant]
    agreement: float
    rotation: Annotated[np.ndarray, "scores reported"]
    centre: Annotated[np.ndarray, "scores"]
    head: Head

    def memberships(self, outputs: np.ndarray) -> np.ndarray:
        """Return rows x patches, from the panel's outputs."""
        return through_gate(self.gates[0], outputs[:, self.offsets.size :])

    def join(self, outputs: np.ndarray, error: np.ndarray, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what the head reads, which starts with the joined scores, and the covariance of its error."""
        n_local, n_scores = self.offsets.size, self.offsets.shape[1]
        scores = np.einsum("ip,ipk->ik", memberships, outputs[:, :n_local].reshape(-1, *self.offsets.shape))
        scores += memberships @ self.offsets.astype(np.float32)
        inputs = scores if self.head.smoother is None else np.hstack([scores, outputs[:, n_local:]])
        joined = np.zeros((self.head.n_scores,) * 2)
        for patch, share in enumerate(memberships.mean(axis=0)):
            own = np.r_[patch * n_scores + np.arange(n_scores), np.arange(n_local, len(error))][: len(joined)]
            joined += share * error[np.ix_(own, own)]
        return inputs, joined

    def embedding(self, inputs: np.ndarray) -> np.ndarray:
        """Turn what `join` returned to uncorrelated scores of variance 1."""
        return ((inputs[:, : len(self.centre)] - self.centre) @ self.rotation).astype(np.float32)
