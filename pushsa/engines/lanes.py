"""Vectors of doubles for Numba, which LLVM maps to the CPU's own vector instructions.

Numba vectorises only long loops, and a θ of a few entries is not one.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8  # unless a kernel is compiled for another number

_INDEX = ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"pushsa_lanes_{count}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


def _address(context: Any, builder: Any, kind: Any, array: Any, values: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


@cache
def of_width(count: int) -> dict[str, Any]:
    """The two functions that make a vector, for vectors of so many lanes."""
    vector, kind = _Vector(count), ir.VectorType(ir.DoubleType(), count)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """array[index : index + LANES], of a flat array."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, kind, array, values), align=8, typ=kind)

        return vector(array, types.intp), emit

    @intrinsic
    def spread(_: Any, scalar: Any) -> Any:
        """The same number in every lane."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first = builder.insert_element(ir.Constant(kind, None), values[0], _INDEX(0))
            zeros = ir.Constant(ir.VectorType(_INDEX, count), None)
            return builder.shuffle_vector(first, first, zeros)

        return vector(types.float64), emit

    return {"load": load, "spread": spread}


load, spread = of_width(LANES).values()


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, values[2].type, array, values), align=8)

    return types.void(array, types.intp, value), emit


@intrinsic(prefer_literal=True)
def on_stack(_: Any, array: Any, length: Any) -> Any:
    """Room for a constant number of doubles, which LLVM may keep in registers. For 0, `array`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = context.make_array(array)(context, builder, values[0])
        if length.literal_value:
            kind = ir.ArrayType(ir.DoubleType(), length.literal_value)
            room.data = builder.bitcast(cgutils.alloca_once(builder, kind), room.data.type)
        return room._getvalue()

    return array(array, length), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, fused where the CPU can."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{a.count}f64")
        return builder.call(fused, values)

    return a(a, b, c), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, of which there are a multiple of four."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def part(vector: Any, first: int, count: int) -> Any:
            lanes = ir.Constant(ir.VectorType(_INDEX, count), [*range(first, first + count)])
            return builder.shuffle_vector(vector, vector, lanes)

        four = part(values[0], 0, 4)
        for first in range(4, value.count, 4):
            four = builder.fadd(four, part(values[0], first, 4))
        two = builder.fadd(part(four, 0, 2), part(four, 2, 2))
        return builder.fadd(*(builder.extract_element(two, _INDEX(lane)) for lane in range(2)))

    return types.float64(value), emit


@intrinsic
def transpose(_: Any, out: Any, at: Any, table: Any, rows: Any) -> Any:
    """out[at + 4 i + j] = table[rows[j] + i], for i and j below four."""
    four = ir.VectorType(ir.DoubleType(), 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(one: Any, other: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(_INDEX, 4), lanes))

        starts = cgutils.unpack_tuple(builder, values[3])
        places = (_address(context, builder, four, table, (values[2], each)) for each in starts)
        a, b, c, d = (builder.load(place, align=8, typ=four) for place in places)
        pairs = [(pick(a, b, *lanes), pick(c, d, *lanes)) for lanes in ((0, 4, 2, 6), (1, 5, 3, 7))]
        place = values[1]
        for lanes in ((0, 1, 4, 5), (2, 3, 6, 7)):
            for pair in pairs:
                address = _address(context, builder, four, out, (values[0], place))
                builder.store(pick(*pair, *lanes), address, align=8)
                place = builder.add(place, place.type(4))

    return types.void(out, types.intp, table, types.UniTuple(types.intp, 4)), emit
