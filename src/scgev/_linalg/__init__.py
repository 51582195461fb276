"""The matrix backend: one interface over every kind of storage and device."""

from .blocks.base import Block
from .blocks.statistics import Moments, NonFiniteError, Profile, reciprocal
from .correlation import correlate, correlate_features
from .matrix import Matrix
from .normalize import TARGET_SUM, log_normalized
from .runtime.device import resolve_device, torch_defaults, within_card_memory
from .runtime.memory import require_memory
from .runtime.threads import map_in_threads, serial_blas
from .svd import SVD, truncated_svd

__all__ = [
    "SVD",
    "TARGET_SUM",
    "Block",
    "Matrix",
    "Moments",
    "NonFiniteError",
    "Profile",
    "correlate",
    "correlate_features",
    "log_normalized",
    "map_in_threads",
    "reciprocal",
    "require_memory",
    "resolve_device",
    "serial_blas",
    "torch_defaults",
    "truncated_svd",
    "within_card_memory",
]
