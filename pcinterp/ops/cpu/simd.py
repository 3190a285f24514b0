"""A vector of float32 lanes for numba, which LLVM maps to the registers of whatever CPU it runs on.

Array arguments must have a unit stride in their last dimension.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

from pcinterp.compiling import with_numba

# Eight accumulators of this width fill half of the vector registers, with AVX-512, AVX2 and NEON alike.
LANES = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8

intrinsic: Any = numba.extending.intrinsic
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}

_FLOAT, _INT, _BIT = ir.FloatType(), ir.IntType(32), ir.IntType(1)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_SUFFIX = f"v{LANES}f32"


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="pcinterp_vector")


vector = VectorType()
Vector = Any  # for annotations


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def kernel(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile once for all shapes, keep the result on disk, and release the GIL. Kernels allocate nothing."""
    return partial(with_numba, signature=signature, **_OPTIONS)


helper: Any = numba.njit(forceinline=True, **_OPTIONS)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """The pointer to ``array[row, column]``, and how many elements its row has from there on."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    start = cgutils.pointer_add(builder, array.data, builder.mul(row, builder.extract_value(array.strides, 0)))
    return builder.gep(start, [column]), builder.sub(builder.extract_value(array.shape, 1), column)


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    return builder.icmp_signed("<", numbers, _spread(builder, builder.trunc(count, _INT)))


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """LANES elements from ``array[row, column]`` on, all of which must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, _ = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4, typ=_VECTOR)

    return vector(array, row, column), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Write from ``array[row, column]`` on, dropping the lanes past the end of the row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, left = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(pointer, _VECTOR.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(arguments[3], pointer, align=4)
            with part:
                name, mask = f"llvm.masked.store.{_SUFFIX}.p0", _first_lanes(builder, left)
                _call(builder, name, ir.VoidType(), arguments[3], pointer, _INT(4), mask)

    return types.void(array, row, column, vector), generate


@intrinsic
def broadcast(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """``array[row, column]`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, arguments)[0], typ=_FLOAT))

    return vector(array, row, column), generate


def _primitive(signature: Any, build: Callable[..., Any]) -> Any:
    """An intrinsic of one, two or three arguments, whose code is ``build(builder, *arguments)``."""
    typed = signature, lambda context, builder, _, arguments: build(builder, *arguments)
    forms = (lambda typing, a: typed, lambda typing, a, b: typed, lambda typing, a, b, c: typed)
    return intrinsic(forms[len(signature.args) - 1])


def _choose(comparison: str) -> Any:
    return _primitive(vector(vector, vector), lambda b, x, y: b.select(b.fcmp_ordered(comparison, x, y), x, y))


def _fold(combine: Callable[..., Any]) -> Any:
    def build(builder: Any, value: Any) -> Any:
        width = LANES
        while width := width // 2:
            partner = ir.Constant(ir.VectorType(_INT, LANES), [lane ^ width for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partner))
        return builder.extract_element(value, _INT(0))

    return _primitive(types.float32(vector), build)


def _bits_at_most(builder: Any, x: Any, y: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(LANES)), ir.IntType(64))


splat = _primitive(vector(types.float32), _spread)
fma = _primitive(vector(vector, vector, vector), lambda b, *xs: _call(b, f"llvm.fmuladd.{_SUFFIX}", _VECTOR, *xs))
maximum = _choose(">")  # a NaN in the second argument passes through
minimum = _choose("<")
lane_sum = _fold(lambda b, x, y: b.fadd(x, y))
lane_max = _fold(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
lanes_at_most = _primitive(types.int64(vector, vector), _bits_at_most)  # bit l is x[l] <= y[l]
lowest_bit = _primitive(types.int64(types.int64), lambda b, x: b.cttz(x, _BIT(0)))
count_bits = _primitive(types.int64(types.int64), lambda b, x: b.ctpop(x))
float_bits = _primitive(types.int32(types.float32), lambda b, x: b.bitcast(x, _INT))
bits_float = _primitive(types.float32(types.int32), lambda b, x: b.bitcast(x, _FLOAT))


def _define_operator(function: Any, instruction: str) -> None:
    apply = _primitive(vector(vector, vector), lambda b, x, y: getattr(b, instruction)(x, y))
    overload(function)(lambda x, y: (lambda x, y: apply(x, y)) if x == y == vector else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
