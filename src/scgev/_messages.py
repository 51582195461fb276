"""Warnings, log lines and progress bars."""

import contextlib
import logging
import os
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from importlib.util import find_spec

logger = logging.getLogger("scgev")

# Frames between the user's line and ours: decorators, and scikit-learn's wrappers of `fit` and `transform`.
_NOT_THE_USERS = (
    os.path.dirname(__file__) + os.sep,
    contextlib.__file__.removesuffix(".py"),
    *(folder + os.sep for folder in getattr(find_spec("sklearn"), "submodule_search_locations", ())),
)

type Held = list[tuple[str, type[Warning]]]
_held: ContextVar[Held | None] = ContextVar("held", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's call, however deep in the package the cause lies."""
    if (held := _held.get()) is None:
        warnings.warn(message, category, stacklevel=2, skip_file_prefixes=_NOT_THE_USERS)
    else:
        held.append((message, category))


def holding_warnings[Item, Result](function: Callable[[Item], Result], item: Item) -> tuple[Result, Held]:
    """Return a call's warnings with its result. A worker thread has no line of the user's to point at."""
    held: Held = []
    with _held.set(held):
        return function(item), held


def progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar for work that lasts more than a second."""
    from tqdm import tqdm

    return tqdm(steps, desc=description, total=total, delay=1, leave=False)
