"""Putting the blocks of several matrices side by side."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ..blocks.base import Block
from ..blocks.card import placed
from .passes import Part, build_block
from .sources import Chunk, as_block


def join_parts(sides: list[list[Part]], rows: np.ndarray) -> Part:
    """Make one part of ``rows`` from, for each side, the parts that hold those rows."""
    inputs = [[part.chunk.inputs for part in side] for side in sides]
    # Dask looks for its own objects among the inputs only.
    bare = [[replace(part, chunk=Chunk(part.chunk.load)) for part in side] for side in sides]
    return Part(Chunk(partial(_join, bare), (inputs,)), rows)


def _join(sides: list[list[Part]], inputs: list[list[tuple]]) -> Block:
    arrays = []
    for parts, own_inputs in zip(sides, inputs, strict=True):
        blocks = [build_block(part.chunk.load, own, part.steps) for part, own in zip(parts, own_inputs, strict=True)]
        stacked = _concatenate([block.to_array() for block in blocks], axis=0)
        order = np.argsort(np.concatenate([part.rows for part in parts]))
        arrays.append(stacked if (np.diff(order) == 1).all() else stacked[order])
    return placed(as_block(_concatenate(arrays, axis=1)), blocks[0].device)


def _concatenate(arrays: list, axis: int) -> np.ndarray | sparse.csr_array:
    if len(arrays) == 1:
        return arrays[0]
    if not any(map(sparse.issparse, arrays)):
        return np.concatenate(arrays, axis)
    return (sparse.vstack, sparse.hstack)[axis]([sparse.csr_array(array) for array in arrays], format="csr")
