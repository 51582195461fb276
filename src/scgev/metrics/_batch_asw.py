"""How well batches mix within each cell type."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from .._messages import warn
from .._slots import Data, Key, public
from ._inputs import Scored, read_scored, sample

MAX_SILHOUETTES_PER_TYPE = 2_000
_BLOCK_CELLS = 2_048


@public
def batch_asw(
    data: Data,
    embedding: Key,
    *,
    label_key: Key,
    batch_key: Key,
    mask_obs: Key | np.ndarray | None = None,
    rng: int | np.random.Generator | None = 0,
) -> float:
    """Measure batch mixing as one minus the absolute silhouette width of batches, averaged within and over cell types.

    This is scib's ``silhouette_batch``. A random embedding scores near 1, so read it beside :func:`nmi`. In a type of
    over 2,000 cells, a seeded sample of 2,000 is measured against all of the type's cells.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    embedding
        A key in ``obsm``, or ``"modality:key"``.
    label_key, batch_key
        The columns of ``obs`` with the cell types and the batches. Cells without a label are left out.
    mask_obs
        The cells to score, as a boolean array or column of ``obs``.
    rng
        The seed.

    Returns
    -------
    A number from 0, for separate batches, to 1. Where no type spans two batches, NaN and a warning that says so.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(500, 200, 500)
    >>> scgev.pp.lsi(mdata, 10)
    >>> 0.5 < scgev.metrics.batch_asw(mdata, "X_lsi", label_key="cell_type", batch_key="batch") < 1
    True
    """
    scored = read_scored(data, [embedding], label_key, batch_key, mask_obs)
    if reason := why_no_batch_metrics(scored):
        warn(f"Batch ASW is not applicable: {reason}.")
    return batch_mixing(scored.embeddings[embedding], scored.labels, scored.batches, np.random.default_rng(rng))


def why_no_batch_metrics(scored: Scored) -> str | None:
    """Say why batches cannot be compared within cell types, if so."""
    labelled = scored.labels >= 0
    table = pd.crosstab(scored.labels[labelled], scored.batches[labelled]).to_numpy()
    if table.shape[1] == 1:
        return "the scored cells come from one batch"
    if not (spans := (table > 0).sum(axis=1) > 1).any():
        return "no cell type occurs in two batches"
    return None if (table[spans] > 1).any() else "no cell type that spans batches has two cells in one of them"


def types_across_batches(labels: np.ndarray, batches: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the cells and their renumbered batches, for each type that has several batches and not one cell in each."""
    for label in range(labels.max() + 1):
        rows = np.flatnonzero(labels == label)
        present, codes = np.unique(batches[rows], return_inverse=True)
        if 1 < len(present) < len(rows):
            yield rows, codes


def batch_mixing(points: np.ndarray, labels: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> float:
    """Average over the types that have a silhouette."""
    scores = []
    for rows, codes in types_across_batches(labels, batches):
        measured = sample(np.arange(len(rows)), MAX_SILHOUETTES_PER_TYPE, rng)
        scores.append(1 - np.abs(_silhouettes(points[rows], codes, measured)).mean())
    return float(np.mean(scores)) if scores else np.nan


def _silhouettes(points: np.ndarray, groups: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Measure some cells against all. The libraries measure every cell, in five times as long for a type of 10,000."""
    centred, counts = torch.as_tensor(points - points.mean(axis=0, dtype=float)), np.bincount(groups)
    sums = torch.zeros(len(counts), len(measured), dtype=torch.float64)
    for block, own in zip(centred.split(_BLOCK_CELLS), torch.as_tensor(groups).split(_BLOCK_CELLS), strict=True):
        sums.index_add_(0, own, torch.cdist(block, centred[measured]))
    means, home = sums.numpy() / counts[:, None], (groups[measured], np.arange(len(measured)))
    size = counts[home[0]]
    within = means[home] * size / np.maximum(size - 1, 1)
    means[home] = np.inf
    between = means.min(axis=0)
    widest = np.maximum(within, between)
    return np.divide(between - within, widest, out=np.zeros(len(measured)), where=(size > 1) & (widest > 0))
