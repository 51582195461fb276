"""Keeping numpy's and scipy's thread pools from fighting torch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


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
