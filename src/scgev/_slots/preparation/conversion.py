"""Bringing a query's unscaled values to the form of the reference's."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy import sparse

from ..._linalg import Block, Matrix, reciprocal
from .forms import Form, OtherPreparationError, Preparation
from .lattice import find_units, smallest_values
from .scaling import as_dense

# Totals that differ by less are the same but for rounding.
_SAME_FACTOR = 0.01
# Tissues and protocols differ by less in the share of counts that a set of features holds.
_SAME_LEVEL = np.log(10)

type Depths = Callable[[], Iterable[np.ndarray]]


def converted(
    matrix: Matrix,
    features: np.ndarray,
    n_used: int,
    own: Preparation,
    reference: Preparation,
    depths: Depths,
    is_named: bool,
) -> Matrix | None:
    """Return the first ``n_used`` columns of ``matrix`` in the reference's form, or None if they are so already.

    The columns are these ``features`` of the reference; those after ``n_used`` count only towards a cell's total.
    ``depths`` gives the cells' totals over features that may not be among them, on the scale of counts. ``is_named``
    says that the user chose the layer, which settles what the values leave open.
    """
    source, target, used = own.form, reference.form, np.arange(n_used)
    if not _can_convert(source, target):
        if _differ(own.before_scaling, reference.before_scaling, is_named):
            raise OtherPreparationError(own.wording)
        return None
    if source.name == "clr_features":
        # The factors of the other features are not known.
        assert source.inner is not None
        matrix, features = matrix.select(columns=used), features[used]
        linear = matrix.apply(source.linear).rescaled(columns=reciprocal(source.inner))
    else:
        linear = matrix.apply(partial(_linear, source))
    is_counts = source.name in ("counts", "binary", "logged", "clr_features")
    if target.name == "binary":
        return linear.select(columns=used).apply(np.sign)
    if target.name in ("total", "tfidf"):
        factors = _depth_factors(linear, features, own, target, depths if is_counts else tuple)
        is_same = (source.name, source.log_unit) == (target.name, target.log_unit)
        if is_same and (np.abs(factors[factors > 0] - 1) < _SAME_FACTOR).all():
            return None
    else:
        if not is_counts:
            linear = linear.rescaled(rows=reciprocal(_row_units(linear)))
        linear = linear.apply(np.rint) if source.has_lattice else linear
        factors = np.full(matrix.shape[0], target.factor)
    if target.name == "clr_cells":
        factors = np.exp(-_mean_of_all(linear.apply(np.log1p), features, target))
    inner, outer = (None if own is None else own[features[used]] for own in (target.inner, target.outer))
    out = linear.select(columns=used).rescaled(factors, inner).apply(target.logged)
    if target.name == "centered":
        return out.transformed(_less, _mean_of_all(linear.rescaled(factors).apply(target.logged), features, target))
    return out if outer is None else out.rescaled(columns=outer)


def _linear(form: Form, values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(form.linear(values) / form.factor, posinf=0, neginf=0)


def _less(values: np.ndarray | sparse.csr_array, centers: np.ndarray) -> np.ndarray:
    return as_dense(values) - centers[:, None].astype(values.dtype)


def _can_convert(source: Form, target: Form) -> bool:
    if source.name in ("", "tfidf", "centered") or not target.name:
        return False
    if target.name in ("total", "tfidf"):
        return target.total > 0
    if source.name == target.name in ("counts", "binary", "logged") and source.log_unit == target.log_unit:
        return not np.isclose(source.factor, target.factor, rtol=_SAME_FACTOR)
    if target.name == "counts" and source.name == "binary":
        return False
    return source.has_lattice or source.name == "counts" or target.name == "binary"


def _differ(own: Preparation, reference: Preparation, is_named: bool) -> bool:
    """Tell whether values that cannot be converted are clearly not the reference's, or might not be."""
    source, target = own.form, reference.form
    if own.min == own.max or source.name == target.name in ("counts", "binary", "tfidf", "centered", "logged"):
        return False
    if min(own.min, reference.min) < 0:
        unsigned = [side for side in (own, reference) if side.min >= 0]
        if any(side.whole for side in unsigned) or (unsigned and "scaled" in (own.kind, reference.kind)):
            return True
        # Corrected logs can be negative.
        return bool(source.name or target.name) and not is_named
    if "counts" in (own.kind, reference.kind):
        counts, other = (own, reference) if own.kind == "counts" else (reference, own)
        return other.kind != "counts" and (counts.whole or bool(other.form.name) or counts.max > 5 * other.max)
    if source.name and target.name and (source.name, source.log_unit) != (target.name, target.log_unit):
        return True
    if own.kind == "unknown" and target.has_lattice and not is_named:
        return True
    if own.level is None or reference.level is None or "tfidf" in (source.name, target.name):
        return max(own.max, reference.max) > 5 * min(own.max, reference.max) and bool(source.name or target.name)
    return abs(own.level - reference.level) > _SAME_LEVEL


def _row_sums(matrix: Matrix) -> np.ndarray:
    return matrix.map_rows(Block.row_sums)


def _depth_factors(linear: Matrix, features: np.ndarray, own: Preparation, target: Form, depths: Depths) -> np.ndarray:
    """Return what brings each cell to the reference's total, taken over the features that the reference had."""
    assert target.means is not None
    source, share = own.form, min(target.means[features].sum() / target.total, 1.0)
    is_clipped = own.scaling is not None and np.isfinite(own.scaling.limit)
    if source.total and (is_clipped or not source.is_complete):
        return np.full(linear.shape[0], target.total / source.total)
    sums = _row_sums(linear)
    if share < 1 - _SAME_FACTOR and sums.any():
        for depth in [np.full(len(sums), source.total)] if source.total else depths():
            # Totals over features like the reference's leave these ones about the share that they had there.
            found = (sums * reciprocal(depth))[sums > 0].mean()
            if share**1.5 < found < (share**0.5 if target.is_complete else 1 - _SAME_FACTOR):
                return target.total * reciprocal(depth)
    return target.total * share * reciprocal(sums)


def _mean_of_all(logs: Matrix, features: np.ndarray, target: Form) -> np.ndarray:
    """Return each cell's mean over the reference's features. Absent ones stand as far from it as they did there."""
    assert target.means is not None
    return _row_sums(logs) / len(features) + target.means.mean() - target.means[features].mean()


def _row_units(linear: Matrix) -> np.ndarray:
    units, least = linear.map_rows(_units_and_least).T
    if (np.isnan(units) & np.isfinite(least)).mean() > 0.1:
        raise OtherPreparationError("normalised values from which the counts cannot be read back")
    return np.where(np.isnan(units), np.nan_to_num(least), units)


def _units_and_least(block: Block) -> np.ndarray:
    rows = sparse.csr_array(block.to_array())
    smallest = smallest_values(rows.indptr, rows.data)
    return np.c_[find_units(smallest), smallest[:, 0]]
