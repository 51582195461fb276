"""Blocks of rows, and the kernels on them."""
