"""Sparse products on a torch device."""

from functools import cached_property

import numpy as np
import torch

from ..runtime.device import to_tensor

_Bags = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class TorchSparse:
    """A plain CSR block on a device.

    Each output row is one weighted ``embedding_bag``: a gather without atomic additions, so it repeats bit for bit.
    """

    def __init__(
        self, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, n_columns: int, device: torch.device
    ) -> None:
        self._n_columns, self._device = n_columns, device
        self._by_row = (
            to_tensor(indptr, device, np.int32),
            to_tensor(indices, device, np.int32),
            to_tensor(data, device),
        )

    @cached_property
    def _by_column(self) -> _Bags:
        indptr, indices, data = self._by_row
        columns, order = torch.sort(indices, stable=True)
        every_column = torch.arange(self._n_columns + 1, dtype=torch.int32, device=self._device)
        rows = torch.searchsorted(indptr, order.int(), right=True, out_int32=True) - 1
        return torch.searchsorted(columns, every_column, out_int32=True), rows, data[order]

    def dot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X @ right``."""
        return self._gather(self._by_row, right)

    def tdot(self, right: np.ndarray) -> np.ndarray:
        """Return ``X.T @ right``."""
        return self._gather(self._by_column, right)

    def _gather(self, bags: _Bags, right: np.ndarray) -> np.ndarray:
        indptr, indices, data = bags
        table = to_tensor(right, self._device).contiguous()
        sums = torch.nn.functional.embedding_bag(
            indices, table, indptr, mode="sum", per_sample_weights=data, include_last_offset=True
        )
        return sums.cpu().numpy()
