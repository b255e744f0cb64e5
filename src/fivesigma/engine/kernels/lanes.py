"""A SIMD number for Numba: ``LANES`` doubles that behave as one.

The type is an LLVM vector, so its arithmetic is vectorised by construction, at the processor's width, and sums stay
in registers. ``rows(array)`` views an ``[item, LANES]`` array as a sequence of such numbers. A comparison gives a mask,
for ``where``, ``any_lane`` and ``all_lanes``. Plain numbers are broadcast.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16

Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Rows: TypeAlias = Any

_REALS = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_FUSE = ("contract",)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


class _LanesType(types.Type):
    ir_type: ir.Type = _REALS


class _MaskType(types.Type):
    ir_type: ir.Type = _BITS


class _RowsType(types.Type):
    ir_type: ir.Type = _REALS.as_pointer()


@register_model(_LanesType)
@register_model(_MaskType)
@register_model(_RowsType)
class _Representation(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.ir_type)


_LANES, _MASK, _ROWS = _LanesType("Lanes"), _MaskType("Mask"), _RowsType("Rows")
_NUMBER = (_LanesType, types.Number)


def _define(function: Callable, result: types.Type, operands: Sequence[Any], emit: Callable) -> None:
    """Teach Numba that ``function`` of such operands is ``emit(builder, *values)``, with numbers made vectors."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple, keywords: dict) -> Any:
            fits = len(arguments) == len(operands) and all(map(isinstance, arguments, operands))
            return result(*arguments) if fits else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> Any:
        def convert(value: Any, actual: types.Type, expected: Any) -> Any:
            if expected is types.Integer:
                return context.cast(builder, value, actual, types.intp)
            if isinstance(actual, types.Number):
                return _broadcast(builder, context.cast(builder, value, actual, types.float64))
            if isinstance(actual, types.Array):
                return context.make_array(actual)(context, builder, value).data
            return value

        emitted = emit(builder, *map(convert, values, signature.args, operands))
        return context.get_dummy_value() if result is types.none else emitted

    infer_global(function, types.Function(Typing))
    lower_builtin(function, *(types.Any if kind is _NUMBER else kind for kind in operands))(lower)


def _builtin(result: types.Type, *operands: Any) -> Callable[[Callable], Callable[..., Any]]:
    """Make the decorated emitter callable from kernels under its own name."""

    def register(emit: Callable) -> Callable:
        _define(emit, result, operands, emit)
        return emit

    return register


def _broadcast(builder: ir.IRBuilder, scalar: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(_REALS(ir.Undefined), scalar, index(0))
    return builder.shuffle_vector(first, _REALS(ir.Undefined), ir.VectorType(index, LANES)([0] * LANES))


def _reals(value: float) -> ir.Constant:
    return _REALS([value] * LANES)


def _words(value: int) -> ir.Constant:
    return _WORDS([value] * LANES)


def _llvm(builder: ir.IRBuilder, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_REALS, [_REALS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), [value])


def _fused(builder: ir.IRBuilder, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _polynomial(builder: ir.IRBuilder, x: Any, coefficients: Sequence[float]) -> Any:
    total = _reals(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = _fused(builder, total, x, _reals(coefficient))
    return total


def _binary(function: Callable, result: types.Type, emit: Callable) -> None:
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        _define(function, result, operands, emit)


for _name in ("add", "sub", "mul", "truediv"):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _binary(_function, _LANES, lambda b, x, y, name=_name: getattr(b, f"f{name[-3:]}")(x, y, flags=_FUSE))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _binary(getattr(operator, _name), _MASK, lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))
_define(operator.neg, _LANES, [_LanesType], lambda b, x: b.fneg(x))
_define(abs, _LANES, [_LanesType], lambda b, x: _llvm(b, "fabs", x))
_define(operator.and_, _MASK, [_MaskType, _MaskType], lambda b, x, y: b.and_(x, y))
_define(operator.or_, _MASK, [_MaskType, _MaskType], lambda b, x, y: b.or_(x, y))
_define(operator.invert, _MASK, [_MaskType], lambda b, x: b.xor(x, _BITS([1] * LANES)))
_define(operator.getitem, _LANES, [_RowsType, types.Integer], lambda b, p, i: b.load(b.gep(p, [i]), align=8))
_define(
    operator.setitem,
    types.none,
    [_RowsType, types.Integer, _NUMBER],
    lambda b, p, i, x: b.store(x, b.gep(p, [i]), align=8),
)


@_builtin(_ROWS, types.Array)
def rows(builder: ir.IRBuilder, data: Any) -> Rows:
    """A contiguous array of doubles as a sequence of lanes. Indices are not checked."""
    return builder.bitcast(data, _RowsType.ir_type)


@_builtin(_ROWS, _RowsType, types.Integer)
def after(builder: ir.IRBuilder, sequence: Rows, count: int) -> Rows:
    """The rows that follow the first ``count``."""
    return builder.gep(sequence, [count])


@_builtin(_LANES, _NUMBER)
def lanes(builder: ir.IRBuilder, value: Lanes) -> Lanes:
    """A number in every lane."""
    return value


@_builtin(_LANES, _MaskType, _NUMBER, _NUMBER)
def where(builder: ir.IRBuilder, mask: Mask, chosen: Lanes, other: Lanes) -> Lanes:
    return builder.select(mask, chosen, other)


@_builtin(types.boolean, _MaskType)
def any_lane(builder: ir.IRBuilder, mask: Mask) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))


@_builtin(types.boolean, _MaskType)
def all_lanes(builder: ir.IRBuilder, mask: Mask) -> Any:
    return builder.icmp_unsigned("==", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(-1))


@_builtin(_LANES, _NUMBER, _NUMBER)
def minimum(builder: ir.IRBuilder, a: Lanes, b: Lanes) -> Lanes:
    """The smaller; ``a`` if either is not a number."""
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


@_builtin(_LANES, _NUMBER, _NUMBER)
def maximum(builder: ir.IRBuilder, a: Lanes, b: Lanes) -> Lanes:
    """The larger; ``a`` if either is not a number."""
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@_builtin(_LANES, _NUMBER, _NUMBER, _NUMBER)
def clip(builder: ir.IRBuilder, x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(builder, maximum(builder, x, low), high)


@_builtin(_LANES, _NUMBER)
def sqrt(builder: ir.IRBuilder, x: Lanes) -> Lanes:
    return _llvm(builder, "sqrt", x)


@_builtin(_LANES, _NUMBER)
def exp(builder: ir.IRBuilder, x: Lanes) -> Lanes:
    """``e ** x`` to rounding, with ``x`` held within 300 of zero so that products stay finite."""
    x = clip(builder, x, _reals(-300.0), _reals(300.0))
    shifted = _fused(builder, x, _reals(1 / math.log(2)), _reals(_ROUNDER))
    octaves = builder.fsub(shifted, _reals(_ROUNDER))
    rest = _fused(builder, octaves, _reals(-_LN2_LOW), _fused(builder, octaves, _reals(-_LN2_HIGH), x))
    power = builder.shl(builder.add(builder.bitcast(shifted, _WORDS), _words(1023)), _words(52))
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(13)])
    return builder.fmul(series, builder.bitcast(power, _REALS))


@_builtin(_LANES, _NUMBER, _NUMBER)
def log_ratio(builder: ir.IRBuilder, a: Lanes, b: Lanes) -> Lanes:
    """``ln(a / b)``, to full relative precision even when they are close. Both are held above 1e-100."""
    a, b = (maximum(builder, value, _reals(1e-100)) for value in (a, b))
    a_bits, b_bits = builder.bitcast(a, _WORDS), builder.bitcast(b, _WORDS)
    octaves = builder.ashr(builder.add(builder.sub(a_bits, b_bits), _words(1 << 51)), _words(52))
    near = builder.bitcast(builder.add(b_bits, builder.shl(octaves, _words(52))), _REALS)
    s = builder.fdiv(builder.fsub(a, near), builder.fadd(a, near))
    atanh = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(11)]))
    shifted = builder.bitcast(builder.add(octaves, builder.bitcast(_reals(_ROUNDER), _WORDS)), _REALS)
    return _fused(builder, builder.fsub(shifted, _reals(_ROUNDER)), _reals(math.log(2)), atanh)
