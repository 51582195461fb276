"""Cutting each kind of storage into blocks of rows."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse

from ..blocks import kernels
from ..blocks.base import Block
from ..blocks.card import placed
from ..blocks.dense import SPARSE_BELOW, DenseBlock, usual_values
from ..blocks.kernels import read_only
from ..blocks.sparse import SparseBlock, empty_csr
from ..runtime.device import free_bytes, pinned, resolve_device
from ..runtime.memory import fits
from .lazy_reader import with_height

_BLOCK_ENTRIES = 2**22
_MIN_ENTRIES_FOR_THREADS = 2**18
# Bounds the float32 sums over a block, and the dense strips of a nearly empty one.
_MAX_BLOCK_ROWS = 2**16
# Above this share, dense products are faster and can centre explicitly.
_DENSE_ABOVE = 0.5
_ROWS_TO_JUDGE_BY = 128
# What a prepared copy may take beyond the input's own size.
_SPARE_BYTES = 2**29
MAX_BACKED_CSC_BYTES = 2**30
# A block in both orders, a selection from it, and the sort between them.
_CARD_BYTES_PER_ENTRY = 64


@dataclass(frozen=True)
class Chunk:
    """How to get one block: ``load(*inputs)``. Dask resolves the inputs that are its own."""

    load: Callable[..., Block]
    inputs: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Source:
    """A matrix's chunks, the rows at which they start and end, and how to run over them."""

    chunks: Sequence[Chunk]
    bounds: np.ndarray
    storage: Literal["memory", "disk", "dask"]
    fits_a_copy: bool = False


def on_host(data: Any) -> Any:
    """Refuse a matrix that another array library holds or that hides values, and unwrap an empty mask."""
    chunk = getattr(data, "_meta", data)
    if (library := type(chunk).__module__.partition(".")[0]) in ("cupy", "cupyx", "torch", "jax", "jaxlib"):
        raise TypeError(
            f"The matrix is a {library} array, but scgev reads numpy and scipy matrices and moves them to a GPU "
            "itself. Convert it first, for CuPy with `.get()` or `rapids_singlecell.get.anndata_to_CPU`."
        )
    if not np.ma.isMaskedArray(chunk):
        return data
    if chunk is not data or np.ma.is_masked(data):
        raise ValueError(
            "The matrix is a masked array, and a masked value has no number to use. Fill them in with `.filled()`, "
            "or drop those cells or features."
        )
    return np.asarray(data)


def open_source(data: Any, request: str | torch.device) -> Source:
    """Choose the reader for ``data``. ``request`` is the user's ``device=``."""
    if hasattr(data, "__dask_graph__"):
        return _open_dask(data, pinned(request))
    source = _open_on_host(data, device := resolve_device(request))
    if device.type == "cpu":
        return source
    # A block that is kept keeps its upload.
    loads = (partial(_load_onto, device, chunk.load) for chunk in source.chunks)
    return replace(source, chunks=[Chunk(_Kept(load) if source.fits_a_copy else load) for load in loads])


def _load_onto(device: torch.device, load: Callable[[], Block]) -> Block:
    return placed(load(), device)


def _open_on_host(data: Any, device: torch.device) -> Source:
    if sparse.issparse(data):
        return _open_csc(data, device) if data.format == "csc" else _open_csr(data.tocsr(), device)
    if getattr(data, "format", None) == "csc":
        return _open_csc(_load_backed_csc(data), device)
    if isinstance(data, np.ndarray):
        return _open_dense(data, device)
    n_rows, n_columns = data.shape
    is_csr = getattr(data, "format", None) == "csr"
    before_row = data.group["indptr"][...] if is_csr else np.arange(n_rows + 1) * n_columns
    bounds = _block_bounds(before_row, n_columns, device)
    return Source(_chunks(_read_rows, data, bounds), bounds, "disk")


def _chunks(read: Callable[..., Block], data: Any, bounds: np.ndarray) -> list[Chunk]:
    return [Chunk(partial(read, data, *rows)) for rows in itertools.pairwise(bounds.tolist())]


def _block_entries(n_columns: int, device: torch.device) -> int:
    # A block's products with the transpose are as tall as the matrix is wide, so wide matrices need larger blocks.
    entries = max(_BLOCK_ENTRIES, min(320 * n_columns, 8 * _BLOCK_ENTRIES))
    if device.type == "cuda":
        room = free_bytes(device) // (_CARD_BYTES_PER_ENTRY * torch.get_num_threads())
        return max(min(max(entries, 4 * _BLOCK_ENTRIES), room), n_columns)
    return entries


def _block_bounds(before_row: np.ndarray, n_columns: int, device: torch.device) -> np.ndarray:
    """Split the rows into blocks of equal numbers of entries, given the count of entries before each row."""
    n_rows, total = len(before_row) - 1, int(before_row[-1])
    n_blocks = math.ceil(total / _block_entries(n_columns, device))
    if total > _MIN_ENTRIES_FOR_THREADS:
        n_blocks += -n_blocks % min(torch.get_num_threads(), total // _MIN_ENTRIES_FOR_THREADS)
    cuts = np.searchsorted(before_row, np.linspace(0, total, n_blocks + 1)[1:-1])
    bounds = np.unique(np.r_[0, cuts, n_rows]).astype(np.int64)
    pieces = [np.arange(start, stop, _MAX_BLOCK_ROWS) for start, stop in itertools.pairwise(bounds)]
    return np.concatenate([*pieces, [n_rows]]).astype(np.int64)


def _fits_a_copy(copy_bytes: int, input_bytes: int, device: torch.device) -> bool:
    if device.type == "cuda" and 4 * copy_bytes > free_bytes(device):
        return False
    return copy_bytes <= input_bytes + _SPARE_BYTES and fits(2 * copy_bytes)


def _open_dense(data: np.ndarray, device: torch.device) -> Source:
    fits_a_copy, is_sparse = _fits_a_copy(4 * data.size, data.nbytes, device), _is_mostly_zeros(data)
    shrinks = is_sparse or (fits_a_copy and usual_values(data) is not None)
    before_row = np.arange(len(data) + 1) * data.shape[1] * (SPARSE_BELOW / 2 if shrinks else 1)
    bounds = _block_bounds(before_row, data.shape[1], device)
    chunks = _chunks(_read_nonzeros if is_sparse else _read_rows, data, bounds)
    if is_sparse and fits_a_copy:
        chunks = [Chunk(_Kept(chunk.load)) for chunk in chunks]
    return Source(chunks, bounds, "memory", fits_a_copy)


def _is_mostly_zeros(data: np.ndarray) -> bool:
    """Tell from a sample of rows whether sparse blocks are faster, and their float32 loses no column's spread."""
    n_rows = min(len(data), _ROWS_TO_JUDGE_BY, max(_BLOCK_ENTRIES // data.shape[1], 8))
    sample = np.asarray(data[np.random.default_rng(0).choice(len(data), n_rows, replace=False)])
    if np.count_nonzero(sample) >= SPARSE_BELOW * sample.size:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        high, low = sample.max(axis=0).astype(float), sample.min(axis=0)
        return not ((high > low) & (high - low < 1e-2 * np.abs(high))).any()


@dataclass
class _Kept:
    """A block that is built on the first pass."""

    load: Callable[[], Block]
    block: Block | None = None

    def __call__(self) -> Block:
        self.block = self.block or self.load()
        return self.block


def _read_nonzeros(data: np.ndarray, start: int, stop: int) -> Block:
    rows = data[start:stop]
    return DenseBlock(np.ascontiguousarray(rows, _float_type(rows))).without(np.zeros(data.shape[1]))


def _sparse_source(data: Any, chunks: list[Chunk], bounds: np.ndarray, device: torch.device) -> Source:
    input_bytes = data.data.nbytes + data.indices.nbytes
    return Source(chunks, bounds, "memory", _fits_a_copy(8 * data.nnz, input_bytes, device))


def _open_csr(data: Any, device: torch.device) -> Source:
    bounds = _block_bounds(data.indptr, data.shape[1], device)
    chunks = []
    for start, stop in itertools.pairwise(bounds):
        entries = slice(data.indptr[start], data.indptr[stop])
        indptr = data.indptr[start : stop + 1] - entries.start
        chunks.append(Chunk(_CsrRows(indptr, data.indices[entries], data.data[entries], data.shape[1])))
    return _sparse_source(data, chunks, bounds, device)


@dataclass
class _CsrRows:
    """Rows of a CSR matrix in memory, searched for duplicate entries on the first pass only."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    n_columns: int
    has_duplicates: bool = True

    def __call__(self) -> Block:
        shape = (len(self.indptr) - 1, self.n_columns)
        indptr, indices, data = read_only(self.indptr, np.int64), read_only(self.indices, np.int32), self.data
        arguments = indptr, indices, self.n_columns
        self.has_duplicates = (
            self.has_duplicates and not kernels.is_canonical(*arguments) and kernels.has_duplicates(*arguments)
        )
        is_dense = len(data) > _DENSE_ABOVE * shape[0] * shape[1]
        if is_dense or self.has_duplicates:
            rows = sparse.csr_array((data.astype(_float_type(data)), indices.copy(), indptr.copy()), shape)
            if is_dense:
                return DenseBlock(rows.toarray())
            rows.sum_duplicates()
            indptr, indices, data = rows.indptr, rows.indices, rows.data
        return SparseBlock(indptr, indices, data.astype(np.float32, copy=False), shape)


def _open_csc(data: Any, device: torch.device) -> Source:
    # A fresh wrapper, since scipy notes the answer on the object that it is asked about.
    data = sparse.csc_array((data.data, data.indices, data.indptr), data.shape)
    if not data.has_sorted_indices:
        data = data.sorted_indices()
    evenly = np.linspace(0, data.nnz, data.shape[0] + 1)
    bounds = _block_bounds(evenly, data.shape[1], device)
    return _sparse_source(data, _chunks(_read_csc_rows, data, bounds), bounds, device)


def _read_csc_rows(data: Any, start: int, stop: int) -> Block:
    indptr, indices, values = (read_only(array) for array in (data.indptr, data.indices, data.data))
    starts, stops = (kernels.first_at_or_below(indptr, indices, row) for row in (start, stop))
    n_entries = (stops - starts).sum()
    out = (*empty_csr(stop - start, n_entries)[:2], np.empty(n_entries, _float_type(values)))
    kernels.rows_of_csc(indices, values, starts, stops, start, out)
    return _CsrRows(*out, data.shape[1])()


def _load_backed_csc(data: Any) -> Any:
    n_bytes = data.group["data"].nbytes + data.group["indices"].nbytes
    if n_bytes > MAX_BACKED_CSC_BYTES:
        raise MemoryError(
            f"The matrix on disk is stored by column (CSC), so reading it by cell needs all {n_bytes / 1e9:.1f} GB in "
            "memory, and the limit for that is 1 GiB. Load it with `to_memory()`, or write it as CSR."
        )
    return data.to_memory()


def _float_type(values: np.ndarray) -> np.dtype:
    return np.dtype(np.float64 if values.dtype == np.float64 else np.float32)


def as_block(rows: Any) -> Block:
    """Wrap a numpy or scipy matrix."""
    if sparse.issparse(rows):
        rows = rows.tocsr()
        return _CsrRows(rows.indptr, rows.indices[: rows.nnz], rows.data[: rows.nnz], rows.shape[1])()
    return DenseBlock(np.ascontiguousarray(rows, _float_type(rows)))


def _read_rows(data: Any, start: int, stop: int) -> Block:
    return as_block(data[start:stop])


def _open_dask(data: Any, request: str | torch.device) -> Source:
    n_rows, n_columns = data.shape
    first = data.blocks[0, 0]
    density = 1.0
    if sparse.issparse(data._meta):
        density = max(first.map_blocks(_count_entries, meta=np.empty((0, 0), int)).compute().item(), 1) / first.size
    height = int(np.clip(_block_entries(n_columns, torch.device("cpu")) / (density * n_columns), 1, _MAX_BLOCK_ROWS))
    if getattr(data._meta, "format", None) == "csr":
        data = with_height(data, height)
    if max(data.chunks[0]) > 4 * height:
        data = data.rechunk({0: height})
    grid, edges = data.to_delayed(), np.cumsum([0, *data.chunks[0]])
    # Whole chunks are stacked into blocks, so that none is read twice.
    cuts = np.unique(np.r_[np.searchsorted(edges, np.arange(0, n_rows, height), side="right") - 1, len(grid)])
    chunks = [Chunk(partial(_stack, request), (grid[a:b].tolist(),)) for a, b in itertools.pairwise(cuts)]
    return Source(chunks, edges[cuts], "dask")


def _count_entries(chunk: Any) -> np.ndarray:
    return np.array([[chunk.nnz]])


def _stack(request: str | torch.device, grid: list[list[Any]]) -> Block:
    """Build a block on a worker, which chooses its own device: it may have another card than the caller, or none."""
    if len(grid) == len(grid[0]) == 1:
        block = as_block(grid[0][0])
    else:
        block = as_block(sparse.block_array(grid, format="csr") if sparse.issparse(grid[0][0]) else np.block(grid))
    return placed(block, resolve_device(request, _CARD_BYTES_PER_ENTRY * len(block.stored()[1])))
