"""Finding, undoing and repeating the scaling of features."""

from functools import partial

import numpy as np
from scipy import sparse

from ..._linalg import Matrix, Profile, reciprocal
from .forms import OtherPreparationError, Preparation, Scaling

# A handful of scaled values can all be positive by chance.
_MIN_VALUES_TO_JUDGE = 50


def as_dense(values: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Fill in the zeros of a block."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def find_floors(sample: np.ndarray) -> np.ndarray | None:
    """Return each feature's least value where several cells have it, or None if few features have one."""
    least = sample.min(axis=0)
    has_floor = ((sample == least).sum(axis=0) > 1) & (least != 0)
    return np.where(has_floor, least, np.nan) if has_floor.sum() > 0.25 * np.count_nonzero(least) else None


def find_scaling(
    sample: np.ndarray, profile: Profile, statistics: tuple[np.ndarray, np.ndarray] | None, floors: np.ndarray | None
) -> Scaling | None:
    """Return the scaling by the statistics in ``var``, if the values bear them out. They may be of another layer."""
    if statistics is None:
        return None
    top = max(profile.maximum, float(sample.max()))
    limit = top if top == round(top, 1) else np.inf
    mean, std = (np.nan_to_num(own) for own in statistics)
    variance = np.median(profile.moments.variance[profile.moments.variance > 0]) if len(sample) > 1 else 1
    if profile.minimum >= 0:
        return Scaling(0 * mean, std, limit) if abs(variance - 1) < 0.05 and np.ptp(std) > 0.1 else None
    scaling = Scaling(mean, std, limit)
    values = unscaled_values(scaling, sample)
    if values.min() >= 0 and ((values == 0) & (sample != 0)).any():
        return scaling
    # Residuals were centred before they were scaled, so their statistics undo nothing.
    has_location = np.median(np.abs(mean) * reciprocal(std)) > 1e-3
    return scaling if floors is None and has_location and 0.25 < variance < 4 else None


def unscaled_values(scaling: Scaling, values: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Undo the scaling. What rounding left of a zero is zero again, and zeros that padded the matrix stay."""
    values = as_dense(values)
    mean, std = scaling.mean.astype(values.dtype), scaling.std.astype(values.dtype)
    out = values * std + mean
    out[(np.abs(out) < 1e-4 * np.abs(mean)) | (values == 0)] = 0
    return out


def unscaled(matrix: Matrix, mean: np.ndarray, std: np.ndarray) -> Matrix:
    """Undo the scaling of a matrix."""
    return matrix.transformed(partial(unscaled_values, Scaling(np.nan_to_num(mean), np.nan_to_num(std), np.inf)))


def scaled(matrix: Matrix, scaling: Scaling, features: np.ndarray) -> Matrix:
    """Scale and clip the columns, which are these ``features`` of the reference."""
    lowest = -scaling.limit if scaling.mean.any() else 0
    return matrix.transformed(partial(_scaled, scaling.mean[features], scaling.std[features], lowest, scaling.limit))


def _scaled(
    mean: np.ndarray, std: np.ndarray, lowest: float, highest: float, values: np.ndarray | sparse.csr_array
) -> np.ndarray:
    values = as_dense(values)
    out = (values - mean.astype(values.dtype)) * reciprocal(std).astype(values.dtype)
    return out.clip(lowest, highest, out=out)


def needs_scaling(reference: Preparation, own: Preparation, matrix: Matrix, features: np.ndarray) -> bool:
    """Tell whether the query has yet to be brought to the reference's values, or is scaled alike already.

    ``matrix`` holds the query's values of these ``features`` of the reference. Raises where they are scaled in another
    way that cannot be undone.
    """
    if _is_scaled_alike(reference, own, matrix, features):
        return False
    if own.scaling is not None and (reference.scaling is not None or reference.kind != "scaled"):
        return True
    if own.min < 0 and own.form.name != "centered":
        has_other_floors = own.floors is not None and (reference.floors is not None or reference.kind != "scaled")
        is_standard = own.scaling is not None or _is_centered(matrix.profile())
        if (is_standard or has_other_floors) and (is_standard or own.kind == "scaled"):
            raise OtherPreparationError("values scaled by their own means, which hides how its cells differ")
        if reference.scaling is not None:
            return _looks_unscaled(matrix.profile(), reference.scaling, features)
    elif reference.kind == "scaled" and reference.scaling is None:
        if np.prod(matrix.shape) >= _MIN_VALUES_TO_JUDGE:
            raise OtherPreparationError(f"{own.wording}, and the reference had no `var['mean']` and `var['std']`")
        return False
    return True


def _is_scaled_alike(reference: Preparation, own: Preparation, matrix: Matrix, features: np.ndarray) -> bool:
    if own.min == own.max == 0:
        return True
    if reference.kind != "scaled" and reference.floors is None:
        return False
    # The cells of the fit themselves, or all the cells that were scaled with them.
    if any(ours == theirs != round(ours, 1) for ours, theirs in ((own.min, reference.min), (own.max, reference.max))):
        return True
    if reference.floors is not None and own.min < 0:
        least = matrix.select(np.arange(min(matrix.shape[0], 16))).dense().min(axis=0)
        known = np.isfinite(floors := reference.floors[features]) & (least != 0)
        if np.isclose(least, floors, rtol=1e-5, atol=0).sum() > 0.25 * known.sum():
            return True
    if reference.scaling is None or own.scaling is None:
        return False
    return np.allclose(own.scaling.mean, reference.scaling.mean[features]) and np.allclose(
        own.scaling.std, reference.scaling.std[features]
    )


def _is_centered(profile: Profile) -> bool:
    """Tell whether means are far nearer to zero than sampling leaves them. Clipping moves those of rare features."""
    moments = profile.moments
    errors = np.abs(moments.mean[moments.std > 0]) / moments.std[moments.std > 0] * np.sqrt(moments.count)
    return len(errors) > 0 and bool(np.quantile(errors, 0.1, method="higher") < 1e-3)


def _looks_unscaled(profile: Profile, scaling: Scaling, features: np.ndarray) -> bool:
    """Compare the Gaussian likelihoods of the values as the reference's before and after its scaling."""
    moments, mean, std = profile.moments, scaling.mean[features], scaling.std[features].clip(min=1e-12)
    before = np.log(std) + (moments.variance + (moments.mean - mean) ** 2) / (2 * std**2)
    return bool(np.median(before - (moments.variance + moments.mean**2) / 2) < 0)
