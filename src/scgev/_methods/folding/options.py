"""What the user asks for, checked against the size of the problem."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ..._keywords import check_choice
from ..._linalg import require_memory

type Method = Literal["sir", "save", "dr", "opg", "mave"]

LOCAL_METHODS = ("opg", "mave")
MIN_SAMPLES = 4
_MAX_LOCAL_ENTRIES = 400
_MAX_FULL_ENTRIES = 1_000
_MAX_DECOMPOSED = 6_000
_DEFAULT_BUDGET = 500


@dataclass(frozen=True)
class Setting:
    """One point of the search."""

    ranks: tuple[int, int]
    shrinkage: float
    penalty: float


@dataclass(frozen=True)
class Options:
    """The parts of a fit that cross-validation does not vary, and the values that it may try, default first."""

    method: Method
    n_slices: int | None
    separable: bool
    budget: int | None
    ranks: tuple[int, int] | None
    shrinkages: tuple[float, ...]
    penalties: tuple[float, ...]


def resolve_options(
    shape: tuple[int, ...],
    *,
    method: Method,
    ranks: tuple[int, int] | None,
    shrinkage: float | None,
    max_features: int | Literal["auto"] | None,
    n_slices: int | None,
) -> Options:
    """Choose the covariance model and the grids for samples x rows x columns, or refuse with a remedy."""
    n, p, q = shape
    _check_values(method, shrinkage, max_features, n_slices)
    local = method in LOCAL_METHODS
    if local and p * q > min(n / 2, _MAX_LOCAL_ENTRIES):
        raise ValueError(
            f"method={method!r} needs at most {_MAX_LOCAL_ENTRIES} entries in a matrix and two samples for each, but "
            f"there are {p} x {q:,} entries and {n:,} samples. Use method='sir', or 'dr' for a non-monotone response."
        )
    if local and isinstance(max_features, int | np.integer):
        raise ValueError(f"method={method!r} cannot select features. Leave max_features out, or use method='sir'.")
    if shrinkage == 0 and p * q >= n:
        raise ValueError(
            f"Without shrinkage the covariance of {p} x {q:,} entries is singular for {n:,} samples. "
            "Leave shrinkage and flavor at their defaults."
        )
    full = local or (p * q <= _MAX_FULL_ENTRIES and (shrinkage == 0 or n >= 2 * p * q))
    budget = (None if full else _DEFAULT_BUDGET) if max_features == "auto" else max_features
    _check_size(shape, method, budget)
    if shrinkage is None:
        shrinkages = (0.0,) if local or n >= 4 * p * q else (0.1, 0.0, 0.4) if full else (0.9, 0.6, 0.3)
    return Options(
        method=method,
        n_slices=n_slices,
        separable=not full or budget is not None,
        budget=budget,
        ranks=None if ranks is None else _checked_ranks(ranks, p, min(q, budget or q)),
        shrinkages=shrinkages if shrinkage is None else (shrinkage,),
        penalties=(0.0,) if budget is None else (0.3, 0.1, 0.5, 0.7),
    )


def _check_values(method: str, shrinkage: float | None, max_features: int | str | None, n_slices: int | None) -> None:
    check_choice("method", method, get_args(Method.__value__))
    if shrinkage is not None and not 0 <= shrinkage <= 1:
        raise ValueError(f"shrinkage must lie between 0 and 1, not {shrinkage!r}.")
    if max_features not in ("auto", None) and not _is_at_least(max_features, 1):
        raise ValueError(f"max_features must be a positive integer, 'auto' or None, not {max_features!r}.")
    if n_slices is not None and not _is_at_least(n_slices, 2):
        raise ValueError(f"n_slices must be an integer of at least 2, not {n_slices!r}.")


def _check_size(shape: tuple[int, ...], method: Method, budget: int | None) -> None:
    n, p, q = shape
    side = max(min(n * p, q), min(q, budget or 0), p)
    remedy = "Keep fewer columns, for example the highly variable genes with mask_var."
    if side > _MAX_DECOMPOSED:
        raise ValueError(
            f"Folding would decompose {side:,} x {side:,} matrices; the limit is {_MAX_DECOMPOSED:,}. {remedy}"
        )
    if method != "sir" and min(n, p * q) > _MAX_DECOMPOSED / 2:
        raise ValueError(
            f"method={method!r} needs at most {_MAX_DECOMPOSED // 2:,} samples or entries, but there are {n:,} and "
            f"{p * q:,}. Use method='sir'."
        )
    require_memory(8 * (20 * n * p * q + 10 * side**2), f"Folding {n:,} x {p:,} x {q:,} values", remedy)


def _checked_ranks(ranks: tuple[int, int], p: int, q: int) -> tuple[int, int]:
    if np.shape(ranks) != (2,) or not all(_is_at_least(rank, 1) for rank in ranks):
        raise ValueError(f"The ranks must be two positive integers, for rows and columns, not {ranks!r}.")
    if ranks[0] > p or ranks[1] > q:
        raise ValueError(f"The ranks {tuple(ranks)} exceed the limit of ({p}, {q}), the usable rows and columns.")
    return int(ranks[0]), int(ranks[1])


def _is_at_least(value: object, lowest: int) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= lowest)
