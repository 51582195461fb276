"""One pass as a Dask graph: a task for each block, and a tree of sums."""

import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from tqdm.dask import TqdmCallback

from ..._messages import progress

_FAN_IN = 4


def sum_on_dask(
    tasks: Sequence[tuple[Callable[..., Any], tuple]], shared: Any, add: Callable[..., Any], description: str
) -> Any:
    """Add up ``task(shared, inputs)``, where the inputs are nested lists of Delayed objects.

    Dask picks the user's Client where there is one. The graph is written out, since `dask.delayed` would optimise the
    whole graph of the inputs once for each block.
    """
    token, sources = uuid.uuid4().hex, {}
    layer: dict[Any, Any] = {f"operands-{token}": DataNode(f"operands-{token}", shared)}

    def refer(inputs: Any) -> Any:
        if not isinstance(inputs, Delayed):
            return List(*map(refer, inputs))
        sources[id(inputs.dask)] = inputs
        return TaskRef(inputs.key)

    def put(name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{name}-{token}", len(layer))
        layer[key] = Task(key, function, *arguments)
        return TaskRef(key)

    totals = blocks = [put("block", task, TaskRef(f"operands-{token}"), refer(inputs)) for task, inputs in tasks]
    while totals is blocks or len(totals) > 1:
        totals = [put("sum", add, *totals[i : i + _FAN_IN]) for i in range(0, len(totals), _FAN_IN)]
    markers = [put("done", _forget, block).key for block in blocks]
    graph = HighLevelGraph.from_collections(token, layer, list(sources.values()))
    if dask.config.get("scheduler", None) == "dask.distributed":
        return _compute_on_cluster(graph, totals[0].key, markers, description)
    with TqdmCallback(desc=description, delay=1, leave=False):
        return Delayed(totals[0].key, graph, layer=token).compute()


def _forget(result: Any) -> None:
    """Mark a block as done without keeping its result on the cluster."""


def _compute_on_cluster(graph: HighLevelGraph, total: Any, markers: list[Any], description: str) -> Any:
    from distributed import as_completed, get_client

    with warnings.catch_warnings():
        # The operands travel in the graph on purpose: scattered data is lost with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        result, *done = get_client().get(graph, [total, *markers], sync=False)
    for _ in progress(as_completed(done), description, len(done)):
        pass
    return result.result()
