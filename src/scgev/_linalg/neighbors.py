"""Euclidean nearest neighbours: exact among few points, through an inverted file among many."""

import numba
import numpy as np
import torch

_EXACT_UP_TO = {"cpu": 10_000, "cuda": 200_000}
_LIST_SIZE, _MAX_LISTS, _PROBES = 256, 4096, 32
_BLOCK_ENTRIES = 2**22
_QUERY_BLOCK = 2**16


def nearest_neighbors(
    points: np.ndarray,
    k: int,
    queries: np.ndarray | None = None,
    *,
    device: torch.device | str = "cpu",
    rng: int | np.random.Generator | None = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each query's `k` nearest points and the distances to them, nearest first.

    Without `queries` every point is one, and is not its own neighbour. The search is exact among at most 10,000
    points (200,000 on CUDA). Beyond that, k-means cuts the points into lists and a query visits the 32 nearest lists.
    """
    n_found = k + (queries is None)
    if not 0 < n_found <= len(points):
        raise ValueError(f"Cannot find {k} neighbours among {len(points)} points: ask for fewer.")
    # Centring keeps |x|² - 2xy + |y|² from cancelling in float32.
    centre = points.mean(axis=0, dtype=np.float64).astype(np.result_type(points, np.float32))
    base = torch.as_tensor(np.ascontiguousarray(points - centre, np.float32))
    sought = base if queries is None else torch.as_tensor(np.ascontiguousarray(queries - centre, np.float32))
    if len(points) <= _EXACT_UP_TO.get(torch.device(device).type, 0):
        offsets, indices = (found.cpu() for found in _exact(base.to(device), sought.to(device), n_found))
    else:
        offsets, indices = _approximate(base, sought, n_found, np.random.default_rng(rng))
    distances = offsets.add_(sought.square().sum(dim=1, keepdim=True)).clamp_(min=0).sqrt_()
    if queries is not None:
        return indices.numpy(), distances.numpy()
    others = indices.numpy() != np.arange(len(points))[:, None]
    others[others.all(axis=1), -1] = False  # a point with many duplicates may have missed itself
    return indices.numpy()[others].reshape(-1, k), distances.numpy()[others].reshape(-1, k)


def _offsets(points: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    """Squared distances less the query's squared length, which does not affect the order."""
    return torch.addmm(points.square().sum(dim=1), queries, points.T, alpha=-2)


def _exact(points: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    offsets, indices = queries.new_empty(len(queries), k), queries.new_empty(len(queries), k, dtype=torch.int64)
    step = max(256, _BLOCK_ENTRIES // len(points))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        offsets[rows], indices[rows] = _offsets(points, queries[rows]).topk(k, largest=False)
    return offsets, indices


def _nearest(centres: torch.Tensor, queries: torch.Tensor) -> np.ndarray:
    blocks = queries.split(_BLOCK_ENTRIES // len(centres))
    return np.concatenate([_offsets(centres, block).numpy().argmin(axis=1) for block in blocks])


def _centres(points: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Run a few rounds of k-means on a sample."""
    n_lists = min(_MAX_LISTS, max(_PROBES, len(points) // _LIST_SIZE))
    sample = points[rng.choice(len(points), min(len(points), 64 * n_lists), replace=False)]
    centres = sample[:n_lists].clone()
    for _ in range(5):
        centres.scatter_reduce_(
            0, torch.as_tensor(_nearest(centres, sample))[:, None].expand_as(sample), sample, "mean", include_self=False
        )
    return centres


def _members(lists: np.ndarray, n_lists: int) -> list[np.ndarray]:
    """Return the positions that hold each list's number."""
    order = np.argsort(lists.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(lists, minlength=n_lists))[:-1])


def _approximate(
    points: torch.Tensor, queries: torch.Tensor, k: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    centres = _centres(points, rng)
    members = _members(_nearest(centres, points), len(centres))
    offsets, indices = np.full((len(queries), k), np.inf, np.float32), np.zeros((len(queries), k), np.int64)
    for start in range(0, len(queries), _QUERY_BLOCK):
        probes = _exact(centres, queries[start : start + _QUERY_BLOCK], min(_PROBES, len(centres)))[1].numpy()
        # The nearest lists go first, so that the others rarely improve on what was found.
        for stage in np.split(probes, [2], axis=1):
            for listed, visitors in zip(members, _members(stage.ravel(), len(centres)), strict=True):
                step = max(1, _BLOCK_ENTRIES // max(1, len(listed)))
                for first in range(0, len(visitors), step):
                    rows = start + visitors[first : first + step] // stage.shape[1]
                    block = _offsets(points[listed], queries.index_select(0, torch.as_tensor(rows)))
                    _keep_nearest(block.numpy(), rows, listed, offsets, indices)
    found = torch.as_tensor(offsets), torch.as_tensor(indices)
    short = found[0][:, -1].isinf()  # the lists held fewer than k points
    found[0][short], found[1][short] = _exact(points, queries[short], k)
    return found


@numba.njit(cache=True, nogil=True)
def _keep_nearest(
    block: np.ndarray, rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray, indices: np.ndarray
) -> None:
    """Insert the block's entries into each row's sorted list of the nearest so far."""
    last = offsets.shape[1] - 1
    for i, row in enumerate(rows):
        worst, n_nearer = offsets[row, last], 0
        for j in range(block.shape[1]):
            n_nearer += block[i, j] < worst
        if n_nearer == 0:
            continue
        for j in range(block.shape[1]):
            value = block[i, j]
            if value < worst:
                place = last
                while place > 0 and offsets[row, place - 1] > value:
                    offsets[row, place], indices[row, place] = offsets[row, place - 1], indices[row, place - 1]
                    place -= 1
                offsets[row, place], indices[row, place] = value, columns[j]
                worst = offsets[row, last]
