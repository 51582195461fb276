"""A sparse block, laid out as `kernels` describes, times a float32 array in C order.

A row of the array is one value here, held in vector registers. Plain numba loops load it again for every use, and take
two to four times as long in `dot`, as in `tdot` on a few columns. No bounds are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .kernels import Array, kernel

_LANES = 16


class _Row(types.Type):
    """Up to 16 values, or a multiple of 16 in that many vectors: LLVM handles one long vector badly."""

    def __init__(self, width: int) -> None:
        super().__init__(f"Row{width}")
        self.vector = ir.VectorType(ir.FloatType(), min(width, _LANES))
        self.vectors = ir.ArrayType(self.vector, max(1, width // _LANES))


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, row.vectors)


def _addresses(context: Any, builder: Any, array_type: Any, array: Any, number: Any, row: _Row) -> list[Any]:
    start = builder.bitcast(context.make_array(array_type)(context, builder, array).data, row.vectors.as_pointer())
    return [builder.gep(start, [number, ir.IntType(32)(k)]) for k in range(row.vectors.count)]


@intrinsic
def _load(_: Any, array: Any, number: Any, lanes: Any) -> Any:
    """Return ``array[number]``. The length of the tuple ``lanes`` makes the width a compile-time constant."""
    row = _Row(len(lanes))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, array, values[0], values[1], row)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return row(array, types.uint64, lanes), generate


@intrinsic
def _store(_: Any, array: Any, number: Any, row: Any) -> Any:
    """Set ``array[number] = row``."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        for k, address in enumerate(_addresses(context, builder, array, values[0], values[1], row)):
            builder.store(builder.extract_value(values[2], k), address, align=4)

    return types.void(array, types.uint64, row), generate


@intrinsic
def _add_scaled(_: Any, total: Any, factor: Any, row: Any) -> Any:
    """Return ``total + factor * row``."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(row.vector(None), values[1], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), row.vector.count)(None))
        totals, terms = (cgutils.unpack_tuple(builder, value) for value in (values[0], values[2]))
        products = (builder.fmul(factors, term, flags=["contract"]) for term in terms)
        sums = [builder.fadd(*pair, flags=["contract"]) for pair in zip(totals, products, strict=True)]
        return cgutils.pack_array(builder, sums)

    return row(row, types.float32, row), generate


@kernel
def dot(indptr: Array, indices: Array, data: Array, right: Array, out: Array, lanes: tuple[int, ...]) -> None:
    """Add ``X @ right`` to ``out``. Both are as wide as ``lanes`` is long."""
    for first in range(0, len(indptr) - 1, len(out)):
        for row in range(len(out)):
            total = _load(out, row, lanes)
            for p in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                total = _add_scaled(total, data[p], _load(right, indices[p], lanes))
            _store(out, row, total)


@kernel
def tdot(indptr: Array, indices: Array, data: Array, right: Array, out: Array, lanes: tuple[int, ...]) -> None:
    """Add ``X.T @ right`` to ``out``."""
    for first in range(0, len(indptr) - 1, len(right)):
        for row in range(len(right)):
            own = _load(right, row, lanes)
            for p in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                column = indices[p]
                _store(out, column, _add_scaled(_load(out, column, lanes), data[p], own))
