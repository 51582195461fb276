"""The matrix backend: one interface over every kind of storage and device."""

from .blocks import Block
from .correlation import correlate, correlate_features
from .device import resolve_device
from .matrix import Matrix
from .memory import require_memory
from .normalize import TARGET_SUM, inverse_document_frequency, log_normalized, tfidf
from .statistics import Moments, NonFiniteError, Profile, reciprocal
from .svd import SVD, truncated_svd
from .threads import map_in_threads, serial_blas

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
    "inverse_document_frequency",
    "log_normalized",
    "map_in_threads",
    "reciprocal",
    "require_memory",
    "resolve_device",
    "serial_blas",
    "tfidf",
    "truncated_svd",
]
