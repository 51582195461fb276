"""Sparse directions that change along a manifold."""
