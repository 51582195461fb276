"""Compiling loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for loops that release the GIL, and are cached on disk where a folder can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        loop = njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):
            loop.enable_caching()
        return loop

    return decorate
