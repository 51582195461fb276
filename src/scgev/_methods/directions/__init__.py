"""Sparse SIR and LDA."""
