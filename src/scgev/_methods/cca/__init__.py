"""Sparse canonical correlation analysis of two matrices."""
