"""One matrix interface over dense, sparse, backed and Dask storage."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .blocks import reductions
from .blocks.base import Block, Elementwise
from .blocks.card import placed
from .blocks.statistics import Moments, NonFiniteError, Profile, reciprocal
from .runtime.device import resolve_device
from .runtime.memory import require_memory
from .storage.joining import join_parts
from .storage.passes import Part, Step, build_block, run_pass
from .storage.sources import Chunk, as_block, on_host, open_source

# A float64 total, and a float32 result in flight for each of a few threads.
_BYTES_PER_REDUCED_VALUE = 24


class Matrix:
    """A cells x features matrix, visited in blocks of rows and never changed.

    `select`, `rescaled`, `apply` and `standardized` only record a step; every other method is one pass. Products run
    in float32 and add up over blocks in float64. ``groups`` gives each row a number from 0, or -1 to leave it out, and
    adds a first axis to the result.
    """

    def __init__(self, data: Any, device: str | torch.device = "auto") -> None:
        data = on_host(data)
        if len(data.shape) != 2 or 0 in data.shape:
            raise ValueError(f"Expected a matrix with at least one row and one column, not shape {data.shape}.")
        if data.dtype.kind not in "biuf":
            raise TypeError(f"The matrix must hold real numbers, not {data.dtype}.")
        self.device = resolve_device(device)
        self.shape: tuple[int, int] = (int(data.shape[0]), int(data.shape[1]))
        source = open_source(data, device)
        self._storage, self._fits_a_copy = source.storage, source.fits_a_copy
        spans = zip(source.chunks, source.bounds[:-1], source.bounds[1:], strict=True)
        self._parts = [Part(chunk, np.arange(start, stop)) for chunk, start, stop in spans]
        self._profile: Profile | None = None

    @staticmethod
    def hstack(matrices: Sequence[Matrix]) -> Matrix:
        """Put matrices of the same rows side by side. Centre afterwards: a centred block would be filled in."""
        guide = max(matrices, key=lambda matrix: len(matrix._parts))
        if len(matrices) == 1:
            return guide
        # The blocks of the others rarely line up with the guide's, so each is visited more than once.
        sides = [matrix if matrix is guide else matrix.kept() for matrix in matrices]
        parts = [
            join_parts([[part] if side is guide else side._select_rows(part.rows)._parts for side in sides], part.rows)
            for part in guide._parts
        ]
        joined = guide._with(parts, (guide.shape[0], sum(side.shape[1] for side in sides)))
        joined._storage = max((side._storage for side in sides), key=["memory", "disk", "dask"].index)
        joined._fits_a_copy = all(side._fits_a_copy for side in sides)
        return joined

    @staticmethod
    def interleave(matrices: Sequence[Matrix], rows: Sequence[np.ndarray]) -> Matrix:
        """Join matrices that were cut from one by rows; ``rows`` says where each one's go."""
        pairs = zip(matrices, rows, strict=True)
        parts = [replace(part, rows=own[part.rows]) for matrix, own in pairs for part in matrix._parts]
        return matrices[0]._with(parts, (sum(map(len, rows)), matrices[0].shape[1]))

    def _with(self, parts: Iterable[Part], shape: tuple[int, int] | None = None) -> Matrix:
        derived = copy.copy(self)
        derived._parts, derived.shape, derived._profile = list(parts), shape or self.shape, None
        return derived

    def _then(self, method: str, *arguments: Any) -> Matrix:
        return self.stepped(methodcaller(method, *arguments))

    def stepped(self, step: Step) -> Matrix:
        """Replace each block by ``step(block)``, of the same shape."""
        return self._with(part.then(step) for part in self._parts)

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
        """Keep some rows and some distinct columns, given by mask or by position in any order."""
        rows, columns = _positions(rows, self.shape[0]), self._distinct_columns(columns)
        selected = self if rows is None else self._select_rows(rows)
        if columns is not None:
            selected = selected._then("select", None, columns)
            selected.shape = (selected.shape[0], len(columns))
        return selected

    def _select_rows(self, rows: np.ndarray) -> Matrix:
        if len(rows) == 0:
            raise ValueError("No rows are selected.")
        owner, within = np.empty((2, self.shape[0]), np.int64)
        for number, part in enumerate(self._parts):
            owner[part.rows], within[part.rows] = number, np.arange(len(part.rows))
        order = np.argsort(owner[rows], kind="stable")
        numbers, starts = np.unique(owner[rows[order]], return_index=True)
        parts = []
        for number, new_rows in zip(numbers, np.split(order, starts[1:]), strict=True):
            part = self._parts[number]
            kept = _positions(within[rows[new_rows]], len(part.rows))
            parts.append(Part(part.chunk, new_rows, (*part.steps, methodcaller("select", kept))))
        return self._with(parts, (len(rows), self.shape[1]))

    def _distinct_columns(self, columns: np.ndarray | None) -> np.ndarray | None:
        columns = _positions(columns, self.shape[1])
        if columns is not None and np.bincount(columns, minlength=1).max() > 1:
            raise ValueError("A column can be selected only once.")
        return columns

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
        """Multiply by a factor for each row and for each column."""
        return self._with(
            part.then(methodcaller("rescaled", None if rows is None else rows[part.rows], columns))
            for part in self._parts
        )

    def apply(self, function: Elementwise) -> Matrix:
        """Apply an elementwise function that maps 0 to 0, such as ``np.log1p``."""
        return self._then("apply", function)

    def transformed(self, function: Callable[..., Any], *row_arrays: np.ndarray, width: int | None = None) -> Matrix:
        """Replace each block by ``function(its numpy or scipy array, *its rows of row_arrays)``."""
        steps = [partial(_transformed, function, [own[part.rows] for own in row_arrays]) for part in self._parts]
        changed = self._with(map(Part.then, self._parts, steps, strict=True), (self.shape[0], width or self.shape[1]))
        changed._fits_a_copy = False  # the blocks may be filled in
        return changed

    def standardized(self, center: np.ndarray | None = None, scale: np.ndarray | None = None) -> Matrix:
        """Return ``(X - center) / scale``, implicitly for sparse blocks. A column whose scale is 0 becomes 0."""
        width = self.shape[1]
        factor = np.ones(width) if scale is None else reciprocal(scale)
        return self._then("standardized", np.zeros(width) if center is None else np.asarray(center, float), factor)

    def cached(self) -> Matrix:
        """Lay the blocks out for repeated products, and keep them."""
        prepared = self._then("prepared")
        prepared._profile = self._profile
        return prepared.kept()

    def kept(self) -> Matrix:
        """In memory, run the steps so far once and keep the blocks. Plain CSR and truly dense input is not copied."""
        if not self._fits_a_copy:
            return self
        pairs = zip(self.reduce(partial(reductions.listed, methodcaller("compact"))), self._parts, strict=True)
        kept = self._with(Part(Chunk(partial(_itself, block)), part.rows) for block, part in pairs)
        kept._profile = self._profile
        return kept

    def loaded(self) -> Matrix:
        """Read a few rows into the host's memory in one pass, wherever they lie. Centre afterwards."""
        return Matrix(self.to_array(), "cpu")

    def to_array(self) -> np.ndarray | sparse.csr_array:
        """Return a copy of a few rows."""
        blocks = self.reduce(partial(reductions.listed, methodcaller("to_array")))
        return _stacked([part.rows for part in self._parts], *blocks)

    def delayed(self) -> Any:
        """Return `to_array` as a Dask task."""
        from dask import delayed

        loads = [delayed(partial(_read, part.chunk.load, part.steps))(part.chunk.inputs) for part in self._parts]
        return delayed(partial(_stacked, [part.rows for part in self._parts]))(*loads)

    def reduce(self, function: Callable[..., Any], *row_arrays: np.ndarray) -> Any:
        """Sum ``function(block, *its rows of row_arrays)``, an array or a tuple of them, over the blocks."""
        for array in row_arrays:
            _check_height(array, self.shape[0])
        return run_pass(self._parts, self._storage, function, row_arrays)

    def map_rows(self, function: Callable[..., np.ndarray], *row_arrays: np.ndarray) -> np.ndarray:
        """Stack ``function(block, *its rows of row_arrays)``, which has one entry for each of the block's rows."""
        return self._in_row_order(self.reduce(partial(reductions.listed, function), *row_arrays))

    def _in_row_order(self, pieces: list[np.ndarray]) -> np.ndarray:
        out = np.empty((self.shape[0], *pieces[0].shape[1:]), pieces[0].dtype)
        for part in reversed(self._parts):
            out[part.rows] = pieces.pop()
        return out

    def profile(self) -> Profile:
        """Describe the values, and raise `NonFiniteError` for NaN or infinity. The answer is remembered."""
        if self._profile is None:
            with np.errstate(invalid="ignore", over="ignore"):
                moments, per_block = self.reduce(reductions.profile)
            sums, minima, maxima, whole = zip(*per_block, strict=True)
            row_sums, nonzeros = self._in_row_order(list(sums)).T
            if not np.isfinite(row_sums).all():
                row = np.flatnonzero(~np.isfinite(row_sums))[:1]
                raise NonFiniteError(int(row[0]), int(np.argmin(np.isfinite(self.select(row).dense()[0]))))
            self._profile = Profile(row_sums, nonzeros, moments, float(min(minima)), float(max(maxima)), all(whole))
        return self._profile

    def moments(self) -> Moments:
        """Return the columns' means and variances. A known profile saves the pass."""
        return self._profile.moments if self._profile else self.reduce(methodcaller("moments"))

    def powers(self, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's column sums and sums of squares, in float64 throughout."""
        need = 2 * _BYTES_PER_REDUCED_VALUE * n_groups * self.shape[1]
        require_memory(need, f"The sums of {n_groups:,} groups", "Use fewer features (`mask_var=`).")
        total = self.reduce(partial(reductions.powers_by_group, n_groups), groups)
        return total[..., 0], total[..., 1]

    def squared_row_norms(self) -> np.ndarray:
        """Return each row's sum of squares."""
        return self.map_rows(methodcaller("squared_row_norms"))

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        """Return a few columns as a float32 array."""
        columns = self._distinct_columns(columns)
        self._require_rows(self.shape[1] if columns is None else len(columns))
        return self.map_rows(methodcaller("dense", columns)).astype(np.float32, copy=False)

    def dot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X @ right`` in float32."""
        _check_height(right, self.shape[1])
        operand = _as_columns(right)
        self._require_rows(operand.shape[1])
        product = self.map_rows(methodcaller("dot", operand))
        return product.astype(np.float32, copy=False).reshape(-1, *right.shape[1:])

    def dot_by_group(self, rights: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Multiply each row by ``rights[its group]``."""
        _check_height(rights[0], self.shape[1])
        self._require_rows(rights.shape[2])
        return self.map_rows(partial(reductions.dot_by_group, np.ascontiguousarray(rights, np.float32)), groups)

    def _require_rows(self, width: int) -> None:
        what = f"A dense {self.shape[0]:,} x {width:,} result"
        require_memory(8 * self.shape[0] * width, what, "Ask for fewer components, or use fewer cells.")

    def tdot(self, right: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Return ``X.T @ right``."""
        operand = _as_columns(right)
        n_groups = _count_groups(groups, self.shape[1] * operand.shape[1], "The cross-products")
        if groups is None:
            product = self.reduce(reductions.tdot, operand)
        else:
            product = self.reduce(partial(reductions.tdot_by_group, n_groups), operand, groups)
        return product[..., 0] if right.ndim == 1 else product

    def rough_tdot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X.T @ right`` summed in float32, which on a wide matrix saves a third of the time."""
        return self.reduce(reductions.rough_tdot, _as_columns(right)).values

    def gram_dot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X.T @ X @ right``."""
        _check_height(right, self.shape[1])
        return self.reduce(partial(reductions.gram_dot, _as_columns(right))).reshape(right.shape)

    def gram(
        self, left: np.ndarray | None = None, right: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Return ``X[:, left].T @ X[:, right]``; None stands for every column."""
        is_square = left is right
        left = self._distinct_columns(left)
        right = left if is_square else self._distinct_columns(right)
        height, width = (self.shape[1] if columns is None else len(columns) for columns in (left, right))
        n_groups = _count_groups(groups, height * width, f"A {height:,} x {width:,} covariance")
        if groups is None:
            return self.reduce(methodcaller("gram", left, right))
        return self.reduce(partial(reductions.gram_by_group, (n_groups, height, width), left, right), groups)


def _transformed(function: Callable[..., Any], rows: list[np.ndarray], block: Block) -> Block:
    return placed(as_block(function(block.to_array(), *rows)), block.device)


def _read(load: Callable[..., Block], steps: Sequence[Step], inputs: tuple) -> np.ndarray | sparse.csr_array:
    return build_block(load, inputs, steps).to_array()


def _stacked(rows: list[np.ndarray], *blocks: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
    is_sparse = any(map(sparse.issparse, blocks))
    stacked = sparse.vstack(list(map(sparse.csr_array, blocks)), "csr") if is_sparse else np.vstack(blocks)
    return stacked[np.argsort(np.concatenate(rows))]


def _itself(block: Block) -> Block:
    return block


def _positions(selection: np.ndarray | None, size: int) -> np.ndarray | None:
    """Turn a mask or positions into positions, or into None if that is everything in order."""
    if selection is None:
        return None
    everything = np.arange(size)
    positions = everything[selection] if len(selection) else everything[:0]
    return None if np.array_equal(positions, everything) else positions


def _as_columns(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array, np.float32)


def _check_height(array: np.ndarray, expected: int) -> None:
    # The sparse kernels check no bounds.
    if len(array) != expected:
        raise ValueError(f"Expected an array of {expected} rows, not {len(array)}.")


def _count_groups(groups: np.ndarray | None, values_per_group: int, what: str) -> int:
    """Count the groups, and refuse a result that cannot fit."""
    n_groups = 1 if groups is None else int(groups.max()) + 1
    what = what if groups is None else f"{what} of {n_groups:,} groups"
    require_memory(_BYTES_PER_REDUCED_VALUE * n_groups * values_per_group, what, "Use fewer features (`mask_var=`).")
    return n_groups
