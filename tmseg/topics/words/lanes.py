"""Vectors of sixteen int32 or float32 values, for use inside kernels.

numba vectorises only long, simple loops, and the samplers' are short. LLVM maps these vectors onto
whatever registers the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_INTS = ir.VectorType(ir.IntType(32), LANES)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _plain(signature: Any, build: Callable[..., Any]) -> Any:
    """An operation whose code needs only the builder and the arguments."""
    return signature, lambda _context, builder, _signature, given: build(builder, *given)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _shifted(builder: Any, vector: Any, by: int) -> Any:
    sources = _INTS([lane - by if lane >= by else LANES for lane in range(LANES)])
    return builder.shuffle_vector(vector, vector.type(None), sources)


def _add(builder: Any, first: Any, second: Any) -> Any:
    return builder.add(first, second) if first.type == _INTS else builder.fadd(first, second)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Vector number `row` of a C-contiguous array. Bounds are not checked."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, array, *given), align=4)

    return Lanes(array.dtype)(array, types.int64), build


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, array, *given[:2]), align=4)

    return types.void(array, types.int64, Lanes(array.dtype)), build


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    def build(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(
            ir.VectorType(scalar.type, LANES)(None), scalar, _INTS.element(0)
        )
        return builder.shuffle_vector(first, first, _INTS(None))

    return _plain(Lanes(value)(value), build)


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return _plain(first(first, first), _add)


@intrinsic
def subtract(_: Any, first: Any, second: Any) -> Any:
    ints = Lanes(types.int32)
    return _plain(ints(ints, ints), ir.IRBuilder.sub)


@intrinsic
def multiply(_: Any, first: Any, second: Any) -> Any:
    floats = Lanes(types.float32)
    return _plain(floats(floats, floats), ir.IRBuilder.fmul)


@intrinsic
def truncate(_: Any, floats: Any) -> Any:
    return _plain(Lanes(types.int32)(floats), lambda builder, given: builder.fptosi(given, _INTS))


@intrinsic
def less(_: Any, first: Any, second: Any) -> Any:
    """1 where the first integer is the smaller, and else 0. Neither may be negative."""

    def build(builder: Any, *given: Any) -> Any:
        # The sign of the difference costs less than a comparison's mask.
        return builder.lshr(builder.sub(*given), _INTS([31] * LANES))

    return _plain(first(first, first), build)


@intrinsic
def shift(_: Any, vector: Any) -> Any:
    """Each value one lane later, with 0 in the first."""
    return _plain(vector(vector), lambda builder, given: _shifted(builder, given, 1))


@intrinsic
def accumulate(_: Any, vector: Any) -> Any:
    """The running sums along the lanes."""

    def build(builder: Any, sums: Any) -> Any:
        for by in (1, 2, 4, 8):
            sums = _add(builder, sums, _shifted(builder, sums, by))
        return sums

    return _plain(vector(vector), build)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(builder: Any, sums: Any) -> Any:
        for by in (8, 4, 2, 1):
            partners = _INTS([lane ^ by for lane in range(LANES)])
            sums = _add(builder, sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, _INTS.element(0))

    return _plain(vector.dtype(vector), build)
