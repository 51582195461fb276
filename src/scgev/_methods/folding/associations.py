"""Tests of each group's genes, and of each group's abundance."""

import numpy as np

from ..._linalg import map_in_threads, reciprocal
from ..._validate.design import Design
from ..._validate.feature_tests import Associations, across_samples, outcome_of
from ..._validate.sample_moments import unit_means

_PSEUDO_COUNT = 0.5


def log_counts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return samples x features log2 counts at a common size, and the samples' own sizes.

    A size is the median ratio to the geometric mean (Anders and Huber 2010). The total would not do: where some
    features rise, all the others would seem to fall.
    """
    sizes, ordered = counts.sum(axis=1, dtype=float), np.sort(counts.T.astype(np.float32, order="C"))
    plenty = (
        ordered[:, len(counts) // 2] + ordered[:, (len(counts) - 1) // 2]
    ) / 2  # several times as fast as np.median
    # A median of small counts follows the pseudo-count and not the size.
    steady = (plenty >= min(5, np.quantile(plenty, 0.9))) & (plenty > 0)
    if steady.sum() > 2:
        logs = np.log(counts.compress(steady, axis=1) + _PSEUDO_COUNT)
        sizes = np.exp(np.median(logs - logs.mean(axis=0), axis=1))
    sizes = np.where(sizes > 0, sizes, 1) / np.exp(np.log(sizes[sizes > 0]).mean() if sizes.any() else 0)
    return np.log2(counts / sizes[:, None] + _PSEUDO_COUNT), sizes


def across_rows(design: Design, rows: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> Associations:
    """Test the values of some `rows`, pooling or pairing those of one unit as the design has it."""
    outcome, nuisance = outcome_of(design, rows), design.basis[rows].astype(float)
    units = np.unique(design.units[rows], return_inverse=True)[1]
    if design.scheme == "between":
        values, outcome, nuisance = (unit_means(own, units) for own in (values, outcome, nuisance))
        sizes = np.bincount(units) * reciprocal(unit_means(1 / sizes, units))
    elif design.samples is not None:
        nuisance = np.hstack([nuisance, np.eye(units.max() + 1)[units]])
    return across_samples(design, values, outcome, nuisance, sizes, values.mean(axis=0))


def gene_tests(
    design: Design, values: np.ndarray, observed: np.ndarray, n_cells: np.ndarray | None, parts: np.ndarray | None
) -> Associations:
    """Test samples x groups x genes values. With `parts`, each gene's modality, they are counts, sized part by part."""
    masks = [] if parts is None else [parts == part for part in np.unique(parts)[::-1]]

    def test(group: int) -> Associations:
        rows = np.flatnonzero(observed[:, group])
        own, sizes = values[rows, group].astype(float), np.ones(len(rows)) if n_cells is None else n_cells[rows, group]
        for part in masks:
            logs, sizes = log_counts(own.compress(part, axis=1))
            own[:, slice(None) if len(masks) == 1 else part] = logs
        return across_rows(design, rows, own, sizes)

    groups = np.flatnonzero(observed.any(axis=0))
    return Associations.joined(list(map_in_threads(test, groups.tolist())), group=groups)
