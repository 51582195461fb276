"""A block's values on a torch device. What is selected or scaled from them is made there, so nothing is sent twice."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from .statistics import FAR_FROM_ZERO

_Bags = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class DenseTensor:
    """Dense rows."""

    values: Tensor

    def dot(self, right: Tensor) -> Tensor:
        return self.values @ right.to(self.values.dtype)

    def tdot(self, right: Tensor) -> Tensor:
        return self.values.T @ right.to(self.values.dtype)

    def dense(self) -> Tensor:
        return self.values

    def select(self, rows: Tensor | None, columns: Tensor | None) -> DenseTensor:
        values = self.values if columns is None else self.values[:, columns]
        return DenseTensor(values if rows is None else values[rows])

    def rescaled(self, rows: Tensor | None, columns: Tensor | None) -> DenseTensor:
        values = self.values if rows is None else self.values * rows[:, None]
        return DenseTensor((values if columns is None else values * columns).to(self.values.dtype))

    def standardized(self, center: Tensor, factor: Tensor) -> DenseTensor:
        return DenseTensor(((self.values - center) * factor).float())


@dataclass(frozen=True)
class SparseTensor:
    """CSR rows less ``row_shifts @ column_shifts.T``, which centres them.

    Each row of a product is one weighted ``embedding_bag``: a gather without atomic additions, so it repeats bit for
    bit, as torch's own sparse products need not.
    """

    indptr: Tensor
    indices: Tensor
    data: Tensor
    row_shifts: Tensor
    column_shifts: Tensor

    @cached_property
    def _rows(self) -> Tensor:
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.data))

    @cached_property
    def _by_column(self) -> _Bags:
        columns, order = torch.sort(self.indices, stable=True)
        every_column = torch.arange(len(self.column_shifts) + 1, dtype=torch.int32, device=self.data.device)
        return torch.searchsorted(columns, every_column, out_int32=True), self._rows[order], self.data[order]

    def dot(self, right: Tensor) -> Tensor:
        return _product((self.indptr, self.indices, self.data), self.row_shifts, self.column_shifts, right)

    def tdot(self, right: Tensor) -> Tensor:
        return _product(self._by_column, self.column_shifts, self.row_shifts, right)

    def dense(self) -> Tensor:
        values = (-self.row_shifts @ self.column_shifts.T).to(self.data.dtype)
        values[self._rows, self.indices] += self.data
        return values.float()

    def select(self, rows: Tensor | None, columns: Tensor | None) -> SparseTensor:
        own = self
        if rows is not None:
            lengths = own.indptr.diff()[rows]
            indptr = _bounds(lengths)
            kept = (own.indptr[rows] - indptr[:-1]).repeat_interleave(lengths)
            kept += torch.arange(len(kept), dtype=torch.int32, device=kept.device)
            own = SparseTensor(indptr, own.indices[kept], own.data[kept], own.row_shifts[rows], own.column_shifts)
        if columns is not None:
            new_column = own.indices.new_full((len(own.column_shifts),), -1)
            new_column[columns] = torch.arange(len(columns), dtype=torch.int32, device=columns.device)
            indices = new_column[own.indices]
            kept = indices >= 0
            indptr, shifts = _bounds(kept)[own.indptr], own.column_shifts[columns]
            own = SparseTensor(indptr, indices[kept], own.data[kept], own.row_shifts, shifts)
        return own

    def rescaled(self, rows: Tensor | None, columns: Tensor | None) -> SparseTensor:
        own, dtype = self, self.data.dtype
        if rows is not None:
            own = replace(own, data=own.data * rows.to(dtype)[own._rows], row_shifts=own.row_shifts * rows[:, None])
        if columns is not None:
            shifts = own.column_shifts * columns[:, None]
            own = replace(own, data=own.data * columns.to(dtype)[own.indices], column_shifts=shifts)
        return own

    def standardized(self, center: Tensor, factor: Tensor) -> SparseTensor:
        data = self.data.double() if (center * factor).abs().max() > FAR_FROM_ZERO else self.data
        row_shifts = torch.nn.functional.pad(self.row_shifts, (0, 1), value=1)
        column_shifts = torch.column_stack([self.column_shifts, center])
        return SparseTensor(self.indptr, self.indices, data, row_shifts, column_shifts).rescaled(None, factor)


def _bounds(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))


def _product(bags: _Bags, outer: Tensor, inner: Tensor, right: Tensor) -> Tensor:
    indptr, indices, data = bags
    table = right.to(data.dtype).contiguous()
    sums = torch.nn.functional.embedding_bag(
        indices, table, indptr, mode="sum", per_sample_weights=data, include_last_offset=True
    )
    return (sums - outer @ (inner.T @ right.double()) if inner.numel() else sums).float()
