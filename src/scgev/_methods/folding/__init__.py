"""Dimension folding of matrix-valued samples: kernels and Kronecker-constrained fits."""
