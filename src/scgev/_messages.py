"""Warnings, log lines and progress bars."""

import logging
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)

logger = logging.getLogger("scgev")
logger.setLevel(logging.INFO)
logger.addHandler(logging.StreamHandler())
logger.propagate = False


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's call, however deep in the package the cause lies."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar for work that lasts more than a second."""
    from tqdm import tqdm

    return tqdm(steps, desc=description, total=total, delay=1, leave=False)
