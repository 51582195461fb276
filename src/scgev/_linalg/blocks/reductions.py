"""The per-block halves of `Matrix`'s passes. They are module-level so that Dask workers can import them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .base import Block
from .kernels import read_only
from .statistics import Moments, Pending, Rough


def listed(function: Callable[..., Any], block: Block, *rows: np.ndarray) -> list[Any]:
    """Wrap a result in a list, so that a pass collects it and does not add it up."""
    return [function(block, *rows)]


def _split(block: Block, groups: np.ndarray) -> Iterator[tuple[int, np.ndarray, Block]]:
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    for group, rows in zip(present, np.split(order, starts[1:]), strict=True):
        if group >= 0:
            yield group, rows, block if len(present) == 1 else block.select(rows)


def powers_by_group(n_groups: int, block: Block, groups: np.ndarray) -> np.ndarray | Pending:
    """Return groups x columns x (sum, sum of squares), or leave that to the total where the block is the smaller."""
    powers = Pending((n_groups, block.shape[1], 2), partial(block.host.add_powers, read_only(groups, np.int64)))
    return powers if 8 * n_groups * block.shape[1] > len(block.stored()[1]) else powers.on_its_own()


def dot_by_group(rights: np.ndarray, block: Block, groups: np.ndarray) -> np.ndarray:
    """Return ``X @ rights[group]`` for each row."""
    out = np.zeros((block.shape[0], rights.shape[2]), np.float32)
    for group, rows, members in _split(block, groups):
        out[rows] = members.dot(rights[group])
    return out


def tdot(block: Block, right: np.ndarray) -> np.ndarray:
    """Return ``X.T @ right``."""
    return block.tdot(right)


def rough_tdot(block: Block, right: np.ndarray) -> Rough:
    """Return ``X.T @ right``, to be summed in float32."""
    return Rough(block.tdot(right))


def tdot_by_group(n_groups: int, block: Block, right: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return ``X.T @ right`` over each group's rows."""
    out = np.zeros((n_groups, block.shape[1], right.shape[1]), np.float32)
    for group, rows, members in _split(block, groups):
        out[group] = members.tdot(right[rows])
    return out


def gram_by_group(
    shape: tuple[int, int, int], left: np.ndarray | None, right: np.ndarray | None, block: Block, groups: np.ndarray
) -> np.ndarray:
    """Return ``X[:, left].T @ X[:, right]`` over each group's rows."""
    if left is not None and left is right:
        block, left, right = block.select(columns=left), None, None
    out = np.zeros(shape, np.float32)
    for group, _, members in _split(block, groups):
        out[group] = members.gram(left, right)
    return out


def gram_dot(right: np.ndarray, block: Block) -> np.ndarray:
    """Return ``X.T @ X @ right``."""
    return block.tdot(block.dot(right))


def profile(block: Block) -> tuple[Moments, list[tuple[np.ndarray, float, float, bool]]]:
    """Return the moments, and each row's sum and nonzeros, the extremes and whether every value is whole."""
    values, rows = block.stored()[1], block.row_summaries()
    implicit_zero = 0 if values.size < block.shape[0] * block.shape[1] else values.flat[0]
    extremes = values.min(initial=implicit_zero), values.max(initial=implicit_zero)
    with np.errstate(invalid="ignore", over="ignore"):
        return block.moments(), [(rows[:, :2], *extremes, not rows[:, 2].any())]
