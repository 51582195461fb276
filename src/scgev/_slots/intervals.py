"""Peaks as intervals of the genome."""

import numpy as np
import pandas as pd
from scipy import sparse

INTERVAL = r"^(.+)[:_-](\d+)[_-](\d+)$"
_PEAKS_TO_CHECK = 2000


def chromosome_names(names: pd.Series) -> pd.Series:
    """Spell UCSC's and Ensembl's names the same way. pandas reads a column of numbers with a gap as floats."""
    return names.str.upper().str.replace(r"^CHR|(?<=^\d)\.0$|(?<=^\d\d)\.0$", "", regex=True).replace("MT", "M")


def parse_intervals(names: pd.Index | pd.Series) -> pd.DataFrame:
    """Return the ``chrom``, ``start`` and ``end`` of each name that is an interval, indexed by its position."""
    names = pd.Series(np.asarray(names, object), dtype="string")
    parts = names[names.str.contains(r"\d[_-]\d+$", na=False)].str.extract(INTERVAL).dropna()
    return pd.DataFrame(
        {"chrom": chromosome_names(parts[0]), "start": parts[1].astype(float), "end": parts[2].astype(float)}
    )


def along_one_line(chromosomes: pd.Series, positions: np.ndarray) -> np.ndarray:
    """Lay the chromosomes end to end, far apart. Positions stay exact in float64."""
    return (positions.T + 2.0**36 * pd.factorize(chromosomes)[0]).T


def _spans(*sides: pd.DataFrame) -> list[np.ndarray]:
    joined = pd.concat(sides)
    return np.split(along_one_line(joined["chrom"], joined[["start", "end"]].to_numpy()), [len(sides[0])])[: len(sides)]


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the bases in common, or 0 where they are less than half of the shorter interval."""
    bases = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    return np.where(2 * bases >= np.minimum(np.ptp(first, axis=-1), np.ptp(second, axis=-1)), bases, 0)


def best_overlaps(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    """Return for each of their names the position of our interval that overlaps it most, or -1."""
    targets = np.full(len(theirs), -1)
    if (other := parse_intervals(theirs)).empty or (own := parse_intervals(ours)).empty:
        return targets
    own_spans, other_spans = _spans(own, other)
    order = np.argsort(own_spans.sum(axis=1), kind="stable")
    place = np.searchsorted(own_spans[order].sum(axis=1), other_spans.sum(axis=1))
    nearest = order[(place[:, None] + np.arange(-2, 2)).clip(0, len(order) - 1)]
    bases = _shared(own_spans[nearest], other_spans[:, None])
    best = own.index.to_numpy()[nearest[np.arange(len(nearest)), bases.argmax(axis=1)]]
    targets[other.index] = np.where(bases.max(axis=1) > 0, best, -1)
    return targets


def overlapping_pairs(names: pd.Index) -> np.ndarray:
    """Return the positions of neighbours that overlap, among some of the peaks; none unless that is common."""
    some = np.asarray(names.argsort()[:_PEAKS_TO_CHECK])
    peaks = parse_intervals(names[some]).sort_values(["chrom", "start"])
    (spans,), positions = _spans(peaks), some[peaks.index]
    first = np.flatnonzero(_shared(spans[:-1], spans[1:]))
    return np.c_[positions[first], positions[first + 1]][: len(first) * (len(first) > 0.05 * len(peaks))]


def are_exclusive(sample: sparse.csr_array, pairs: np.ndarray) -> bool:
    """Tell whether no cell has both peaks of a pair, though chance would have it so many times."""
    first, second = (sample[:, side] != 0 for side in pairs.T)
    expected = first.sum(axis=0) @ second.sum(axis=0) / sample.shape[0]
    return bool(expected > 10 and first.multiply(second).sum() == 0)
