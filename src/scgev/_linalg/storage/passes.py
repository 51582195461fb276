"""Running one function over every block and adding up the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._messages import progress
from ..blocks.base import Block
from ..blocks.statistics import Pending, Rough
from ..runtime.threads import map_in_threads
from .sources import Chunk

Step = Callable[[Block], Block]

_READING = "Reading blocks"


@dataclass(frozen=True)
class Part:
    """One block of a matrix: where it comes from, what is done to it, and which of the matrix's rows it becomes."""

    chunk: Chunk
    rows: np.ndarray
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Part:
        """Add a step."""
        return replace(self, steps=(*self.steps, step))


def run_pass(
    parts: Sequence[Part], storage: str, function: Callable[..., Any], row_arrays: Sequence[np.ndarray]
) -> Any:
    """Sum ``function(block, *its rows of row_arrays)``: tuples by element, arrays in float64, the rest by ``+``."""
    if storage == "dask":
        from .dask_graph import sum_on_dask

        tasks = [(_task(part, row_arrays), part.chunk.inputs) for part in parts]
        return sum_on_dask(tasks, function, _sum, _READING)
    results = map_in_threads(lambda part: _task(part, row_arrays)(function, part.chunk.inputs), parts)
    shown = iter(progress(results, _READING, len(parts)) if storage == "disk" else results)
    return reduce(_add_into, shown, _widened(next(shown)))


def _task(part: Part, row_arrays: Sequence[np.ndarray]) -> Callable[[Callable[..., Any], tuple], Any]:
    return partial(_evaluate, part.chunk.load, part.steps, [array.take(part.rows, axis=0) for array in row_arrays])


def _evaluate(
    load: Callable[..., Block], steps: Sequence[Step], rows: list, function: Callable[..., Any], inputs: tuple
) -> Any:
    return function(build_block(load, inputs, steps), *rows)


def build_block(load: Callable[..., Block], inputs: tuple, steps: Sequence[Step]) -> Block:
    """Load a block and run its steps."""
    block = load(*inputs)
    for step in steps:
        block = step(block)
    return block


def _widened(value: Any) -> Any:
    """Return a copy that later results can be added into."""
    if isinstance(value, tuple):
        return tuple(map(_widened, value))
    if isinstance(value, Pending):
        return value.on_its_own()
    if isinstance(value, np.ndarray):
        return value.astype(np.float64 if value.dtype.kind == "f" else np.int64, order="C")
    return list(value) if isinstance(value, list) else value


def _add_into(total: Any, value: Any) -> Any:
    if isinstance(total, tuple):
        return tuple(map(_add_into, total, value, strict=True))
    if isinstance(value, Pending):
        value.add_to(total)
    else:
        total += value
    return total


def _sum(first: Any, *others: Any) -> Any:
    # A task may run again, so it must leave its inputs as they are.
    return reduce(_add_into, others, Rough(first.values.copy()) if isinstance(first, Rough) else _widened(first))
