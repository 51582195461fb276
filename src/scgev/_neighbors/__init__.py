"""Nearest neighbours."""

from .search import nearest_neighbors

__all__ = ["nearest_neighbors"]
