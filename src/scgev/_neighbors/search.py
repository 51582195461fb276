"""Euclidean nearest neighbours: exact among few points, through an inverted file among many.

pynndescent takes over twice as long for the same recall, and compiles for a minute in every process.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from .._linalg.blocks.kernels import kernel
from .._linalg.runtime.threads import map_in_threads

_EXACT_ON_CUDA_UP_TO = 200_000
_VISITS_IN_A_TASK, _QUERIES_IN_A_PRODUCT, _POINTS_IN_A_PRODUCT = 2**22, 512, 512


@dataclass(frozen=True)
class _Effort:
    """A query visits as many lists as hold `recall` of the true neighbours, within the range `n_probes`."""

    exact_up_to: int
    list_size: int
    n_probes: tuple[int, int]
    recall: float = 0.965


# A point's own list is found among the centres in the same way.
_FOR_POINTS, _FOR_CENTRES = _Effort(10_000, 256, (32, 160)), _Effort(2_500, 64, (16, 16))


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
    points (200,000 on CUDA). Beyond that, k-means cuts the points into lists and a query visits the nearest
    lists: from 32 to 160, as many as a sample needs to find 96% of its neighbours.
    """
    n_found = k + (queries is None)
    if not 0 < n_found <= len(points):
        raise ValueError(f"Cannot find {k} neighbours among {len(points)} points: ask for fewer.")
    # Centring keeps |x|² - 2xy + |y|² from cancelling in float32.
    centre = points.mean(axis=0, dtype=np.float64).astype(np.result_type(points, np.float32))
    base = np.ascontiguousarray(points - centre, np.float32)
    sought = base if queries is None else np.ascontiguousarray(queries - centre, np.float32)
    if torch.device(device).type == "cuda" and len(points) <= _EXACT_ON_CUDA_UP_TO:
        offsets, indices = _on_device(torch.as_tensor(base).to(device), torch.as_tensor(sought).to(device), n_found)
    else:
        offsets, indices = _search(base, sought, n_found, _FOR_POINTS, np.random.default_rng(rng))
    distances = np.sqrt(np.maximum(offsets + _squared_lengths(sought)[:, None], 0))
    if queries is not None:
        return indices, distances
    others = indices != np.arange(len(points))[:, None]
    others[others.all(axis=1), -1] = False  # a point with many duplicates may have missed itself
    return indices[others].reshape(-1, k), distances[others].reshape(-1, k)


def _squared_lengths(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _on_device(points: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
    lengths, blocks = points.square().sum(dim=1), queries.split(2**26 // len(points))  # 256 MB of products each
    found = [torch.addmm(lengths, block, points.T, alpha=-2).topk(k, largest=False) for block in blocks]
    offsets, indices = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    return offsets, indices


class _Nearest:
    """Each query's nearest points so far. An offset is the squared distance less the query's squared length."""

    def __init__(self, points: np.ndarray, queries: np.ndarray, k: int) -> None:
        self.points, self.queries, self.lengths = points, queries, _squared_lengths(points)
        self.offsets = np.full((len(queries), k), np.inf, np.float32)
        self.indices = np.zeros((len(queries), k), np.int64)

    def compare(self, rows: np.ndarray, listed: np.ndarray) -> None:
        """Let some queries see some points, in products that stay in the cache."""
        for columns in _pieces(listed, _POINTS_IN_A_PRODUCT):
            points, lengths = self.points.take(columns, axis=0).T, self.lengths[columns]
            for some in _pieces(rows, _QUERIES_IN_A_PRODUCT):
                products = self.queries.take(some, axis=0) @ points
                _keep_nearest(products, lengths, some, columns, self.offsets, self.indices)

    def finished(self) -> tuple[np.ndarray, np.ndarray]:
        """Search exhaustively for the queries that saw too few points, and return the offsets and indices."""
        rows = np.flatnonzero(np.isinf(self.offsets[:, -1]))
        self.offsets[rows], everything = np.inf, np.arange(len(self.points))
        list(map_in_threads(lambda some: self.compare(some, everything), _pieces(rows, 4 * _QUERIES_IN_A_PRODUCT)))
        return self.offsets, self.indices


def _pieces(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _search(
    points: np.ndarray, queries: np.ndarray, k: int, effort: _Effort, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    nearest = _Nearest(points, queries, k)
    # Building the lists costs as much as a few thousand exhaustive queries.
    if len(points) <= effort.exact_up_to or len(queries) <= effort.exact_up_to // 4:
        return nearest.finished()
    centres = _centres(points, len(points) // effort.list_size, rng)
    homes = _closest(centres, points, rng)
    members, n_probes = _positions_by_value(homes), _count_probes(points, queries, k, centres, homes, effort, rng)
    starts = homes if queries is points else _closest(centres, queries, rng)

    def visit(rows: np.ndarray) -> None:
        probes = _nearest_centres(centres, queries[rows], starts[rows], n_probes)
        # The nearest lists go first, so that the others rarely improve on what was found.
        for stage in np.split(probes, [2], axis=1):
            for number, visitors in _positions_by_value(stage.ravel()).items():
                if number in members:
                    nearest.compare(rows[visitors // stage.shape[1]], members[number])

    # Queries of one list visit much the same others, which makes the products tall.
    order = np.argsort(starts, kind="stable")
    tasks = np.array_split(order, max(8, len(order) * n_probes // _VISITS_IN_A_TASK))
    list(map_in_threads(visit, tasks))
    return nearest.finished()


def _nearest_centres(centres: np.ndarray, queries: np.ndarray, homes: np.ndarray, count: int) -> np.ndarray:
    """Return each query's `count` nearest centres in order, from twelve times as many around its own."""
    found, lengths = np.empty((len(queries), count), np.int64), _squared_lengths(centres)
    for home, rows in _positions_by_value(homes).items():
        around = np.argsort(lengths - 2 * centres @ centres[home])[: 12 * count]
        offsets = queries[rows] @ (-2 * centres[around].T) + lengths[around]
        near = offsets.argpartition(count - 1, axis=1)[:, :count]
        found[rows] = around[np.take_along_axis(near, np.take_along_axis(offsets, near, axis=1).argsort(axis=1), 1)]
    return found


def _closest(centres: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _search(centres, points, 1, _FOR_CENTRES, rng)[1][:, 0]


def _count_probes(
    points: np.ndarray,
    queries: np.ndarray,
    k: int,
    centres: np.ndarray,
    homes: np.ndarray,
    effort: _Effort,
    rng: np.random.Generator,
) -> int:
    """Search exhaustively for a sample, and see how far down its order of the lists the true neighbours lie."""
    fewest, most = (min(own, len(centres)) for own in effort.n_probes)
    if fewest == most:
        return fewest
    sample = queries[rng.choice(len(queries), _QUERIES_IN_A_PRODUCT)]
    ranks = (_squared_lengths(centres) - 2 * sample @ centres.T).argsort(axis=1).argsort(axis=1)
    needed = np.take_along_axis(ranks, homes[_Nearest(points, sample, k).finished()[1]], axis=1) + 1
    return int(np.clip(np.quantile(needed, effort.recall), fewest, most))


def _centres(points: np.ndarray, n_lists: int, rng: np.random.Generator) -> np.ndarray:
    """Run a few rounds of k-means on a sample. The libraries' try every centre, which is quadratic here."""
    sample = points[rng.choice(len(points), min(len(points), 64 * n_lists), replace=False)]
    centres = sample[:n_lists].copy()
    for _ in range(5):
        homes = _closest(centres, sample, rng)
        sizes = np.bincount(homes, minlength=n_lists)
        means = sparse.csr_array((1 / sizes[homes], (homes, np.arange(len(homes)))), (n_lists, len(homes))) @ sample
        centres[sizes > 0] = means[sizes > 0]
    return centres


def _positions_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    # The narrowest type, since numpy sorts 16 bits in linear time.
    order = np.argsort(values.astype(np.min_scalar_type(values.max())), kind="stable")
    ends = np.cumsum(counts := np.bincount(values))
    return {value: order[ends[value] - counts[value] : ends[value]] for value in np.flatnonzero(counts).tolist()}


@kernel
def _keep_nearest(
    products: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Insert the points `columns` into the sorted list of each query in `rows`, given their products."""
    last, two = offsets.shape[1] - 1, np.float32(2)
    for i, row in enumerate(rows):
        worst, n_nearer = offsets[row, last], np.int32(0)
        for j in range(len(lengths)):
            n_nearer += lengths[j] - two * products[i, j] < worst
        if n_nearer == 0:
            continue
        for j in range(len(lengths)):
            value = lengths[j] - two * products[i, j]
            if value < worst:
                place = last
                while place > 0 and offsets[row, place - 1] > value:
                    offsets[row, place], indices[row, place] = offsets[row, place - 1], indices[row, place - 1]
                    place -= 1
                offsets[row, place], indices[row, place] = value, columns[j]
                worst = offsets[row, last]
