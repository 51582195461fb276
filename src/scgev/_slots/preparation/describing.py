"""Telling how a matrix was prepared, from a sample of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._linalg import TARGET_SUM, Matrix, reciprocal
from .forms import Form, Preparation
from .kinds import LARGEST_LOG, LARGEST_TFIDF, guess_kind
from .lattice import find_total, find_units, is_lattice, is_rounded_lattice, smallest_values
from .scaling import as_dense, find_floors, find_scaling, unscaled_values

_LOG_UNITS = (1.0, float(np.log(2)), float(np.log(10)), 0.0)
# Runs of rows, so that only some blocks of a large file are read.
_N_RUNS, _RUN_LENGTH = 24, 16
# Each hypothesis is tried on about this many values.
_VALUES_TO_TRY = 2**16


def sample_rows(n_rows: int, n_runs: int = _N_RUNS) -> np.ndarray:
    """Choose rows from all over a matrix, the same for every storage."""
    starts = np.linspace(0, max(n_rows - _RUN_LENGTH, 0), n_runs).astype(int)
    return np.unique((starts[:, None] + np.arange(_RUN_LENGTH)).clip(max=n_rows - 1))


def describe(
    every: Matrix,
    used: Matrix,
    statistics: tuple[np.ndarray, np.ndarray] | None,
    find_counts: Callable[[], Matrix | None],
) -> tuple[Preparation, sparse.csr_array]:
    """Return the preparation of ``used``, and a sample of its rows that is zero where the count was.

    ``every`` has the columns of ``used`` and then the modality's others, and ``statistics`` their means and standard
    deviations from ``var``. ``find_counts`` gives the counts of ``every``, where they might be TF-IDF values.
    """
    profile, width, rows = used.profile(), used.shape[1], sample_rows(used.shape[0])
    found = Preparation(guess_kind(profile), profile.is_integer, profile.minimum, profile.maximum)
    if profile.is_integer and profile.minimum >= 0:
        form = Form("binary" if profile.maximum == 1 else "counts", has_lattice=True)
        # Where nearly all values are zero, it takes more cells to see which features they have.
        if profile.row_nonzeros.mean() < 0.05 * width:
            rows = sample_rows(used.shape[0], 4 * _N_RUNS)
        return replace(found, form=form), sparse.csr_array(used.select(rows).to_array())
    sample = _finite(every.select(rows).to_array())
    form = _find_form(sparse.csr_array(sample)) if profile.minimum >= 0 else Form()
    if not form.name and (profile.minimum < 0 or statistics is not None):
        found, form, sample = _describe_shifted(found, as_dense(sample), used, statistics)
    sample = sparse.csr_array(sample)
    if not form.name and found.scaling is None and profile.minimum == 0 and profile.maximum <= LARGEST_TFIDF:
        form = _find_column_form(every, sample, rows, width, find_counts)
    sample = sample[:, :width]
    before = profile if found.scaling is None else Matrix(sample, "cpu").profile()
    kind = guess_kind(before)
    if form.name:
        kind = "normalized" if form.log_unit or form.name == "tfidf" else "counts"
    elif kind == "counts":
        form = Form("counts")
    found = replace(found, kind=kind, form=form, level=_level(sample))
    if found.scaling is None:
        return found, sample
    scaling = replace(found.scaling, kind=kind, min=before.minimum, max=before.maximum)
    return replace(found, kind="scaled", scaling=scaling), sample


def _finite(sample: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
    """Features that the call leaves out are not checked, and so may hold anything."""
    values = sample.data if sparse.issparse(sample) else sample
    values[~np.isfinite(values)] = 0
    return sample


def _mapped(sample: sparse.csr_array, function: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
    return sparse.csr_array((function(sample.data.astype(float)), sample.indices, sample.indptr), sample.shape)


def _thinned(sample: sparse.csr_array) -> sparse.csr_array:
    filled = np.flatnonzero(np.diff(sample.indptr))
    return sample[filled[:: max(min(sample.nnz // _VALUES_TO_TRY, len(filled) // 32), 1)]]


def _describe_shifted(
    found: Preparation, sample: np.ndarray, used: Matrix, statistics: tuple[np.ndarray, np.ndarray] | None
) -> tuple[Preparation, Form, np.ndarray]:
    """Describe values that may have been centred or scaled, and undo that in the sample."""
    width = used.shape[1]
    if found.min < 0 and np.abs(sample.mean(axis=1)).max() < 1e-4 * sample.std():
        lifted = sample - sample.min(axis=1, keepdims=True)
        if (form := _find_form(sparse.csr_array(lifted))).name == "logged":
            return found, replace(form, name="centered", means=lifted.mean(axis=0, dtype=float)), lifted
    floors = find_floors(sample[:, :width]) if found.min < 0 else None
    some = sample[:: max(min(sample.size // _VALUES_TO_TRY, len(sample) // 32), 1)]
    if (scaling := find_scaling(some, used.profile(), statistics, floors)) is None:
        return replace(found, floors=floors), Form(), sample
    values, clipped = unscaled_values(scaling, some), some >= scaling.limit
    form = Form()
    if values.min() >= 0:
        form = _find_form(sparse.csr_array(values * ~clipped), sparse.csr_array(values * clipped))
    scaling = replace(scaling, mean=scaling.mean[:width], std=scaling.std[:width])
    return replace(found, floors=floors, scaling=scaling), form, unscaled_values(scaling, sample[:, :width])


def _find_form(sample: sparse.csr_array, clipped: sparse.csr_array | None = None) -> Form:
    """Try the forms in which all of a cell's counts have one factor. ``clipped`` values are only lower bounds."""
    few = _thinned(sample)
    if few.nnz == 0 or few.data.min() < 0:
        return Form()
    smallest = smallest_values(few.indptr, few.data)
    log_units = _LOG_UNITS if few.data.max() <= 2 * LARGEST_LOG else (0.0,)
    for unit in log_units:
        form = Form("total", unit)
        linear, least = _mapped(few, form.linear), form.linear(smallest)
        units, sums = find_units(least), linear.sum(axis=1)
        form = replace(form, has_lattice=is_lattice(least, units))
        if form.has_lattice and (factor := _common_value(units)) and (len(units) > 2 or abs(factor - 1) < 1e-4):
            return replace(form, name="logged" if unit else "counts", factor=factor)
        if form.has_lattice and unit == 1 and _is_clr(linear, units):
            everything = _mapped(sample, form.linear)
            counts = _counts(everything, find_units(smallest_values(everything.indptr, everything.data)))
            return replace(form, name="clr_cells", is_complete=True, means=counts.log1p().mean(axis=0))
        total, is_complete = _constant_total(linear, sums)
        if form.has_lattice and not is_complete:
            total = find_total(least, units, sums)
        if form.has_lattice or is_complete:
            means = _mapped(sample if clipped is None else sample + clipped, form.linear).sum(axis=0)
            means /= np.count_nonzero(np.diff(sample.indptr))
            # Clipping takes a little from each cell's total.
            slack = 1e-4 if clipped is None or clipped.nnz == 0 else 0.1
            is_complete = is_complete or means.sum() > (1 - slack) * total > 0
            means *= total / means.sum() if is_complete and total else 1
            return replace(form, total=total, is_complete=bool(is_complete), means=means)
    forms = (Form("total", unit) for unit in log_units if unit)
    return next((form for form in forms if is_rounded_lattice(form.linear(smallest))), Form())


def _common_value(values: np.ndarray) -> float:
    """Return the value that most have, or 0."""
    middle = float(np.nanmedian(values))
    return middle if (np.abs(values / middle - 1) < 1e-4).mean() > 0.5 else 0.0


def _counts(linear: sparse.csr_array, units: np.ndarray) -> sparse.csr_array:
    return _mapped(linear, lambda values: np.rint(values * np.repeat(reciprocal(units), np.diff(linear.indptr))))


def _is_clr(linear: sparse.csr_array, units: np.ndarray) -> bool:
    """Tell whether each row's counts were divided by their geometric mean, as Seurat takes it."""
    return bool((np.abs(_counts(linear, units).log1p().mean(axis=1) + np.log(units)) < 1e-4).mean() > 0.5)


def _constant_total(linear: sparse.csr_array, sums: np.ndarray) -> tuple[float, bool]:
    """Return the rows' one total or 0, and whether the rows, perhaps batch by batch, were scaled to a total."""
    middle = float(np.median(sums))
    if len(sums) < 3:
        rounded = 10.0 ** np.rint(np.log10(middle))
        return (rounded, True) if np.allclose(sums, rounded, rtol=1e-5) else (0.0, False)
    independent = np.sqrt(max((linear.power(2).mean(axis=0) - linear.mean(axis=0) ** 2).sum(), 0))
    # Arrays whose quantiles were made equal have one total too, and on every scale.
    if _common_value(linear.power(2).sum(axis=1)) and linear.nnz == np.prod(linear.shape):
        return 0.0, False
    # Values that were rounded for a text file miss the total a little.
    if (np.abs(sums - middle) < min(0.1 * independent, 0.01 * middle)).mean() > 0.9:
        return middle, True
    distinct = np.unique(np.c_[sums, linear.power(2).sum(axis=1)], axis=0)[:, 0]
    return 0.0, len(distinct) > 8 and bool((np.diff(distinct) < 1e-5 * min(independent, middle)).mean() > 0.8)


def _find_column_form(
    every: Matrix, sample: sparse.csr_array, rows: np.ndarray, width: int, find_counts: Callable[[], Matrix | None]
) -> Form:
    """Try the forms that have a factor for each feature."""
    if sample.nnz == 0:
        return Form()
    by_feature = _thinned(sparse.csr_array(sample[:, :width].T))
    if by_feature.nnz and by_feature.data.max() <= LARGEST_LOG:
        least = np.expm1(smallest_values(by_feature.indptr, by_feature.data))
        if is_lattice(least, find_units(least)):
            return Form("clr_features", 1.0, has_lattice=True, inner=_feature_units(sample, width))
    for counts in _possible_counts(every, find_counts):
        if (form := _find_tfidf(every, counts, sample, rows, width)).name:
            return form
    return Form()


def _feature_units(sample: sparse.csr_array, width: int) -> np.ndarray:
    by_feature = sparse.csr_array(sample[:, :width].T)
    least = np.expm1(smallest_values(by_feature.indptr, by_feature.data))
    units = find_units(least)
    # An abundant feature has no small count, but two of its counts differ by one.
    for feature in np.flatnonzero(np.isnan(units) & np.isfinite(least[:, 1])):
        values = np.unique(np.expm1(by_feature[[feature]].data.astype(float)))
        units[feature] = values[0] / np.rint(values[0] / np.diff(values).min()).clip(min=1)
    return np.nan_to_num(units, nan=1.0)


def _possible_counts(every: Matrix, find_counts: Callable[[], Matrix | None]) -> Iterator[Matrix]:
    if (counts := find_counts()) is not None:
        yield counts
    yield every.apply(np.sign)


def _find_tfidf(every: Matrix, counts: Matrix, sample: sparse.csr_array, rows: np.ndarray, width: int) -> Form:
    """Check the values against the counts, with the features' factors outside the logarithm (muon) or in (Signac)."""
    some = sparse.csr_array(counts.select(rows).to_array(), dtype=float)
    frequencies = sparse.csr_array(some * (TARGET_SUM * reciprocal(some.sum(axis=1)))[:, None])
    if not (np.diff(frequencies.tocsc().indptr) > 1).any():
        return Form()
    for place, unit in (("outer", 1.0), ("inner", 1.0), ("outer", 0.0)):
        form = Form("tfidf", unit, total=TARGET_SUM, is_complete=True, means=frequencies.mean(axis=0))
        undo, forward = (np.asarray, form.logged) if place == "outer" else (form.linear, np.asarray)
        seen, expected = _mapped(sample, undo), _mapped(frequencies, forward)
        factors = seen.sum(axis=0) * reciprocal(expected.sum(axis=0))
        if abs(seen - expected * factors).sum() < 1e-4 * seen.sum():
            whole = counts.rescaled(rows=TARGET_SUM * reciprocal(counts.profile().row_sums)).apply(forward)
            factors = (every.apply(undo).moments().mean * reciprocal(whole.moments().mean))[:width]
            return replace(form, outer=factors) if place == "outer" else replace(form, inner=factors)
    return Form()


def _level(sample: sparse.csr_array) -> float | None:
    few = _thinned(sample)
    if few.nnz in (0, np.prod(few.shape)) or few.data.min() < 0 or few.data.max() > LARGEST_LOG:
        return None
    return float(np.log(np.median(_mapped(few, np.expm1).mean(axis=1))))
