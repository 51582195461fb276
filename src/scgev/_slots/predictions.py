"""Applying a linear fit to an object's cells, and laying its predictions out as columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._linalg import Matrix
from .._validate.head import Head, Prediction
from .._validate.novelty import Familiar
from .._validate.panel import Panel
from .assays import Assay
from .columns import Data, names_of
from .design import shuffled
from .query import QueryAssay
from .writing import Projection, label_column


@dataclass(frozen=True)
class Measured:
    """Some `cells` of an object, and their matrix of the fit's features `present`."""

    cells: np.ndarray
    matrix: Matrix
    present: np.ndarray


def measured_alike(n_obs: int, found: Sequence[QueryAssay], sizes: Sequence[int]) -> Iterator[Measured]:
    """Group the cells by the features that they have, of modalities of these `sizes` side by side."""
    parts, starts = [own.parts() for own in found], np.cumsum([0, *sizes])
    patterns = np.zeros((len(found), n_obs), int)
    for pattern, own in zip(patterns, parts, strict=True):
        for number, part in enumerate(own, 1):
            pattern[part.assay.cells] = number
    codes = np.ravel_multi_index(tuple(patterns), tuple(patterns.max(axis=1) + 1))
    for code in np.flatnonzero(np.bincount(codes)[1:]) + 1:
        cells = np.flatnonzero(codes == code)
        had = [(parts[k][number - 1], starts[k]) for k, number in enumerate(patterns[:, cells[0]]) if number]
        matrix = Matrix.hstack([part.assay.on(cells).matrix for part, _ in had])
        yield Measured(cells, matrix, np.concatenate([start + part.present for part, start in had]))


def as_fitted(n_obs: int, assays: Sequence[Assay]) -> Iterator[Measured]:
    """Group the cells of the very assays that a fit was made on."""
    sizes = [len(assay.columns) for assay in assays]
    return measured_alike(
        n_obs, [QueryAssay(own, np.arange(size)) for own, size in zip(assays, sizes, strict=True)], sizes
    )


def predict_cells(
    data: Data,
    panel: Panel,
    head: Head,
    groups: Iterator[Measured],
    own: tuple[np.ndarray, Prediction] | None = None,
    join: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
) -> tuple[np.ndarray, Prediction]:
    """Score and predict every cell. `own` has the fit's own cells and their held-out predictions, which stand.

    ``join(cells, scores, error)`` stands between the panel and the head.
    """
    scores, is_new = np.full((data.n_obs, head.n_scores), np.nan, np.float32), np.ones(data.n_obs, bool)
    if own is not None:
        is_new[own[0]] = False
    placed = []
    for group in groups:
        outputs = panel.transform(group.matrix, group.present)
        scores[group.cells], error = outputs if join is None else join(group.cells, *outputs)
        if len(rows := np.flatnonzero(is_new[group.cells])):
            new = Measured(group.cells[rows], group.matrix.select(rows), group.present)
            placed.append((new.cells, doubt(data, head.predict(scores[new.cells], error), head.familiar, new)))
    cells, parts = zip(*placed, *([own] if own else []), strict=True)
    return scores, Prediction.joined(list(parts), list(cells), data.n_obs)


def doubt(data: Data, prediction: Prediction, familiar: Familiar | None, new: Measured) -> Prediction:
    """Lower the confidence in cells that are like no labelled ones."""
    if familiar is None:
        return prediction
    order = shuffled(names_of(data.obs)[new.cells], np.random.default_rng(0))
    return prediction.doubted(familiar.chance_known(new.matrix, new.present, prediction.values, order))


def projection(scores: np.ndarray, prediction: Prediction, kind: str, levels: np.ndarray) -> Projection:
    """Turn codes into labels. An ordered response that was predicted as a number takes the nearest."""
    column: np.ndarray | pd.Categorical = prediction.values
    if kind != "numeric":
        codes = np.nan_to_num(np.rint(column).clip(0 if prediction.confidence is None else -1, len(levels) - 1), nan=-1)
        column = label_column(codes.astype(int), levels, ordered=kind == "ordered")
    return Projection(np.ascontiguousarray(scores), column, prediction.confidence, novel=prediction.novel)
