"""A block whose products run on a CUDA card."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from ..runtime.device import to_tensor
from .base import Block, Elementwise
from .sparse import SparseBlock
from .statistics import Moments
from .tensors import DenseTensor, SparseTensor


def placed(block: Block, device: torch.device) -> Block:
    """Have a plain dense or CSR block's products run on ``device``."""
    return (
        block if device.type == "cpu" else CardBlock(block.shape, device, lambda: block, lambda: _sent(block, device))
    )


def _sent(block: Block, device: torch.device) -> DenseTensor | SparseTensor:
    if not isinstance(block, SparseBlock):
        return DenseTensor(to_tensor(values := block.dense(), device, values.dtype))
    indptr, indices = (to_tensor(own, device, np.int32) for own in (block.indptr, block.indices))
    no_shifts = (torch.zeros((size, 0), dtype=torch.float64, device=device) for size in block.shape)
    return SparseTensor(indptr, indices, to_tensor(block.data, device), *no_shifts)


@dataclass(frozen=True)
class CardBlock(Block):
    """The same rows on the host and on the card, each made when first needed.

    Products use the card. Sums of one pass stay on the host, where they cost less than the upload would.
    """

    shape: tuple[int, int]
    card: torch.device
    make_host: Callable[[], Block]
    make_tensor: Callable[[], DenseTensor | SparseTensor]

    @property
    def device(self) -> torch.device:
        return self.card

    @cached_property
    def host(self) -> Block:  # type: ignore[override]
        return self.make_host()

    @cached_property
    def _tensor(self) -> DenseTensor | SparseTensor:
        return self.make_tensor()

    def _then(self, step: str, dtype: type, *arrays: np.ndarray | None, shape: tuple[int, int] | None = None) -> Block:
        def on_card() -> DenseTensor | SparseTensor:
            tensors = (None if own is None else to_tensor(np.asarray(own), self.device, dtype) for own in arrays)
            return getattr(self._tensor, step)(*tensors)

        return CardBlock(shape or self.shape, self.device, lambda: getattr(self.host, step)(*arrays), on_card)

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        if rows is None and columns is None:
            return self
        shape = (self.shape[0] if rows is None else len(rows), self.shape[1] if columns is None else len(columns))
        return self._then("select", np.int64, rows, columns, shape=shape)

    def rescaled(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        return self._then("rescaled", np.float64, rows, columns)

    def standardized(self, center: np.ndarray, factor: np.ndarray) -> Block:
        return self._then("standardized", np.float64, center, factor)

    def apply(self, function: Elementwise) -> Block:
        return placed(self.host.apply(function), self.device)

    def dot(self, right: np.ndarray) -> np.ndarray:
        return self._tensor.dot(to_tensor(right, self.device)).cpu().numpy()

    def tdot(self, right: np.ndarray) -> np.ndarray:
        return self._tensor.tdot(to_tensor(right, self.device)).cpu().numpy()

    def gram(self, left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray:
        left_tensor = self._tensor.select(None, None if left is None else to_tensor(left, self.device, np.int64))
        columns = to_tensor(np.arange(self.shape[1]) if right is None else right, self.device, np.int64)
        strips = (self._tensor.select(None, own).dense() for own in columns.split(2**24 // self.shape[0]))
        return np.hstack([left_tensor.tdot(strip).cpu().numpy() for strip in strips], dtype=np.float32)

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        return self.host.dense(columns)

    def moments(self) -> Moments:
        return self.host.moments()

    def row_sums(self) -> np.ndarray:
        return self.host.row_sums()

    def squared_row_norms(self) -> np.ndarray:
        return self.host.squared_row_norms()

    def to_array(self) -> np.ndarray | sparse.csr_array:
        return self.host.to_array()

    def stored(self) -> tuple[np.ndarray, np.ndarray]:
        return self.host.stored()

    def add_powers(self, groups: np.ndarray, out: np.ndarray) -> None:
        self.host.add_powers(groups, out)
