"""The optional dependencies of the metrics."""

import importlib
from types import ModuleType


def import_extra(name: str) -> ModuleType:
    """Import a module of the ``scib`` extra, or say how to get it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f"This metric needs {error.name}. Install it with `pip install 'scgev[scib]'`.") from error
