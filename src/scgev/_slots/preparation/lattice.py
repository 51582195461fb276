"""Reading counts back from normalised values, which in each cell are whole multiples of one unit."""

import numpy as np

_N_SMALLEST = 6
_CELLS_FOR_TOTAL = 16
# The least count of a cell on a short panel of antibodies can be large.
_LARGEST_LEAST_COUNT = 64
# A float32 logarithm, undone, is this accurate.
_ROUNDING = 4e-7
# Scaling and unscaling add errors of their own.
_SLACK = 25 * _ROUNDING


def smallest_values(bounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the smallest distinct positive values of each segment, in order and padded with NaN."""
    out = np.full((len(bounds) - 1, _N_SMALLEST), np.nan)
    sizes = np.diff(bounds)
    filled, left = sizes > 0, np.where(values > 0, values, np.inf)
    for column in out.T if filled.any() else ():
        column[filled] = np.minimum.reduceat(left, bounds[:-1][filled])
        left[left <= np.repeat(column * (1 + _SLACK), sizes)] = np.inf
    return np.where(np.isfinite(out), out, np.nan)


def find_units(smallest: np.ndarray) -> np.ndarray:
    """Return for each row the largest unit of which its values are whole multiples, or NaN."""
    units, open_rows = np.full(len(smallest), np.nan), np.flatnonzero(np.isfinite(smallest[:, 0]))
    for least_count in range(1, _LARGEST_LEAST_COUNT + 1):
        counts = least_count * smallest[open_rows] / smallest[open_rows, :1]
        fits = ~(np.abs(counts - np.rint(counts)) > np.minimum(_SLACK * 2 * counts, 0.02)).any(axis=1)
        units[open_rows[fits]] = smallest[open_rows[fits], 0] / least_count
        open_rows = open_rows[~fits]
    return units


def is_lattice(smallest: np.ndarray, units: np.ndarray) -> bool:
    """Tell whether most rows have a unit. A row of one distinct value always has, so it does not count."""
    is_telling = np.isfinite(smallest[:, 1])
    # Two values alone are nearly in some ratio of small numbers by chance.
    is_shown = np.isfinite(units) & (np.isfinite(smallest[:, 2]) | (units == smallest[:, 0]))
    return bool(is_telling.any() and is_shown[is_telling].mean() > 0.5)


def is_rounded_lattice(smallest: np.ndarray) -> bool:
    """Tell whether values that were rounded to a few decimals are near whole multiples of the least in their row."""
    counts = smallest[np.isfinite(smallest[:, 2]), 1:3] / smallest[np.isfinite(smallest[:, 2]), :1]
    return len(counts) > 0 and bool((np.abs(counts / np.rint(counts) - 1) < 0.02).all(axis=1).mean() > 0.8)


def find_total(smallest: np.ndarray, units: np.ndarray, sums: np.ndarray) -> float:
    """Return the total that the cells were scaled to before features were dropped, or 0.

    A cell's unit is the total over its depth, and depths are whole. So each depth that the shallowest cell might have
    had is tried on the others.
    """
    n_distinct = np.isfinite(smallest).sum(axis=1) * np.isfinite(units)
    # The fewer its values, the likelier that a cell has no count of one.
    units = np.unique(units[n_distinct >= np.clip(n_distinct.max(), 1, 3)])[::-1][:_CELLS_FOR_TOTAL]
    least, allowed = sums.max() * (1 - _SLACK), len(units) // 5
    rounded = 10.0 ** np.arange(2, 8)
    # A few cells can confirm only a round total, and so can deep ones, whose depths rounding blurs.
    deepest = 0.03 / _ROUNDING if len(units) == _CELLS_FOR_TOTAL else 0
    for totals in (rounded[rounded >= least], np.arange(np.ceil(least / units[0]), deepest) * units[0]):
        misses = np.zeros(len(totals), int)
        for unit in units:
            depths = totals / unit
            misses += np.abs(depths - np.rint(depths)) > np.minimum(2 * _ROUNDING * depths, 0.15)
            totals, misses = totals[misses <= allowed], misses[misses <= allowed]
        if len(totals):
            return float(totals[0])
    return 0.0
