"""Sharing the cores: our own threads, without the BLAS's threads fighting them."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from ..._messages import holding_warnings, warn

# Each thread holds a block and its result, so their number bounds the memory of a pass.
_MAX_THREADS = 8


@cache
def _own_pools() -> ThreadpoolController:
    """Find the BLAS libraries that keep threads of their own, and not OpenMP's, which torch uses."""
    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run numpy's and scipy's BLAS on one thread for a while.

    Their idle threads spin, so a fit that alternates between many small products and torch runs several times slower.
    """
    with _own_pools().limit(limits=1):
        yield


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], *, worthwhile: bool = True
) -> Iterator[Result]:
    """Like ``Executor.map``, which would let finished results pile up. Short calls only queue for the GIL."""
    n_threads = min(torch.get_num_threads(), len(items), _MAX_THREADS)
    if n_threads < 2 or not worthwhile:
        yield from map(function, items)
        return
    # Libraries change the warning filters for a moment; in racing threads a change could outlast the call.
    with serial_blas(), warnings.catch_warnings(), ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future] = deque()
        for item in items:
            running.append(pool.submit(holding_warnings, function, item))
            if len(running) > n_threads:
                yield _collect(running.popleft())
        while running:
            yield _collect(running.popleft())


def _collect(future: Future) -> Any:
    result, held = future.result()
    for message, category in held:
        warn(message, category)
    return result
