"""Running one function over every block and adding up the results."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from .._messages import progress
from .blocks import Block
from .sources import Chunk
from .threads import map_in_threads

Step = Callable[[Block], Block]

_DASK_FAN_IN = 4
_READING = "Reading blocks"


@dataclass(frozen=True)
class Part:
    """One block of a matrix: where it comes from, what is done to it, and which of the matrix's rows it becomes."""

    chunk: Chunk
    rows: np.ndarray
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Part":
        """Add a step."""
        return replace(self, steps=(*self.steps, step))


def run_pass(
    parts: Sequence[Part], storage: str, function: Callable[..., Any], row_arrays: Sequence[np.ndarray]
) -> Any:
    """Sum ``function(block, *its rows of row_arrays)``: tuples by element, arrays in float64, the rest by ``+``."""
    if storage == "dask":
        return _run_on_dask(parts, function, row_arrays)

    def evaluate(part: Part) -> Any:
        rows = [array[part.rows] for array in row_arrays]
        return _evaluate(function, part.chunk.load, part.chunk.inputs, part.steps, rows)

    results = map_in_threads(evaluate, parts)
    shown = iter(progress(results, _READING, len(parts)) if storage == "disk" else results)
    return reduce(_add_into, shown, _widened(next(shown)))


def _evaluate(
    function: Callable[..., Any], load: Callable[..., Block], inputs: tuple, steps: Sequence[Step], rows: list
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
    if isinstance(value, np.ndarray):
        return value.astype(np.float64 if value.dtype.kind == "f" else np.int64, order="C")
    return list(value) if isinstance(value, list) else value


def _add_into(total: Any, value: Any) -> Any:
    if isinstance(total, tuple):
        return tuple(map(_add_into, total, value))
    total += value
    return total


def _sum(first: Any, *others: Any) -> Any:
    return reduce(_add_into, others, _widened(first))


def _run_on_dask(parts: Sequence[Part], function: Callable[..., Any], row_arrays: Sequence[np.ndarray]) -> Any:
    """Hand Dask one task a block and a tree of sums; it picks the user's Client where there is one."""
    import dask

    def opaque(value: Any) -> Any:
        return dask.delayed(value, traverse=False)

    shared = opaque(function)
    tasks = [
        dask.delayed(_evaluate)(
            shared,
            opaque(part.chunk.load),
            part.chunk.inputs,
            [opaque(step) for step in part.steps],
            [array[part.rows] for array in row_arrays],
        )
        for part in parts
    ]
    totals = tasks
    while totals is tasks or len(totals) > 1:
        totals = [dask.delayed(_sum)(*totals[i : i + _DASK_FAN_IN]) for i in range(0, len(totals), _DASK_FAN_IN)]
    if dask.config.get("scheduler", None) == "dask.distributed":
        return _compute_on_cluster(totals[0], [dask.delayed(_forget)(task) for task in tasks])
    from tqdm.dask import TqdmCallback

    with TqdmCallback(desc=_READING, delay=1, leave=False):
        return totals[0].compute()


def _forget(result: Any) -> None:
    """Mark a block as done without keeping its result on the cluster."""


def _compute_on_cluster(total: Any, markers: list[Any]) -> Any:
    from distributed import as_completed, get_client

    with warnings.catch_warnings():
        # The operands travel in the graph on purpose: scattered data is lost with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        result, *done = get_client().compute([total, *markers])
    for _ in progress(as_completed(done), _READING, len(done)):
        pass
    return result.result()
