"""Counters that compiled threads share. Each also orders the memory accesses around it."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def peek(_: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load_atomic(address, "acquire", 8, typ=values[1].type)

    return types.int64(counters, types.int64), emit


@intrinsic
def bump(_: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Add one if the counter is as expected, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, old = _address(context, builder, signature, values), values[2]
        swapped = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(swapped, 1)

    return types.boolean(counters, types.int64, types.int64), emit
