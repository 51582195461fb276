"""Sparse generalised eigenvectors: targets, solvers, penalty path and cross-validation."""
