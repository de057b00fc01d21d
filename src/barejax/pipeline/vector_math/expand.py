"""The pass: replaces each operation that LLVM would hand to libm with a call to our own."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.mlir._mlir_libs._mlir import rewrite
from barejax.pipeline.vector_math import (
    error_function,
    exponential,
    logarithm,
    power,
    rounding,
    trigonometric,
)
from barejax.pipeline.vector_math.arithmetic import Arithmetic
from barejax.pipeline.vector_math.library import Library
from barejax.pipeline.vector_math.narrow_floats import BFLOAT, HALF, narrow, widen

Function = Callable[..., Number]
Functions = dict[str, Function]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_NARROW = (HALF, BFLOAT)


def _math(*functions: Function) -> Functions:
    return {f"math.{function.__name__}": function for function in functions}


_EVERYWHERE: Functions = {
    **_math(exponential.exp, exponential.exp2, exponential.expm1),
    **_math(exponential.sinh, exponential.cosh, exponential.tanh),
    **_math(logarithm.log, logarithm.log2, logarithm.log10, logarithm.log1p),
    **_math(logarithm.asinh, logarithm.acosh, logarithm.atanh),
    **_math(trigonometric.sin, trigonometric.cos, trigonometric.tan),
    **_math(trigonometric.asin, trigonometric.acos, trigonometric.atan, trigonometric.atan2),
    **_math(error_function.erf, error_function.erfc),
    **_math(power.powf, power.fpowi, power.cbrt),
    "math.round": rounding.round_away,
    "arith.remf": rounding.remainder,
    "arith.maxnumf": rounding.maximum_number,
    "arith.minnumf": rounding.minimum_number,
}
_EXTREMA: Functions = {
    "arith.maximumf": rounding.maximum,
    "arith.minimumf": rounding.minimum,
}


def _functions(target: Target) -> Functions:
    functions = dict(_EVERYWHERE)
    if not target.has_rounding:
        functions |= _math(rounding.floor, rounding.ceil, rounding.trunc, rounding.roundeven)
    if not target.has_sqrt:
        functions |= _math(rounding.sqrt, power.rsqrt)
    if not target.has_fma:
        functions |= _math(rounding.fma)
    if (
        target.small_code or not target.vector_bits
    ):  # Every large vector unit has them, or the means to make them.
        functions |= _EXTREMA
    return functions


def expand_math(module: ir.Module, target: Target) -> None:
    """Run it last: the functions that it adds hold `scf` and `llvm` operations."""
    functions = _functions(target)
    library = Library(module)
    formats = {dtype: Arithmetic(dtype, target, library) for dtype in (_SINGLE, _DOUBLE)}
    with module.context:
        for conversion in _find(module, ["arith.sitofp", "arith.uitofp"]):
            if _dtype(conversion.result) in _NARROW:
                _go_through_single(conversion)
        if target.small_code:
            _share_reductions(module, formats)
        for operation in _find(module, [*functions, "arith.extf", "arith.truncf"]):
            function = functions.get(operation.name)
            ends = {_dtype(operation.operands[0]), _dtype(operation.result)}
            if function is None and ends <= formats.keys():
                continue
            with ir.InsertionPoint(operation), operation.location:
                result = _expand(operation, function, formats)
            operation.result.replace_all_uses_with(result)
            operation.erase()


def _share_reductions(module: ir.Module, formats: dict[np.dtype, Arithmetic]) -> None:
    """Computes the sine and the cosine of one angle together."""
    found: dict[tuple[ir.Value, ir.Block], dict[str, ir.Operation]] = defaultdict(dict)
    for operation in _find(module, ["math.sin", "math.cos"]):
        found[operation.operands[0], operation.block].setdefault(operation.name, operation)
    for pair in (x for x in found.values() if len(x) == 2):
        sine, cosine = pair["math.sin"], pair["math.cos"]
        if (m := formats.get(_dtype(sine.result))) is None or sine.result.type != types.element(
            m.dtype
        ):
            continue
        first = sine if sine.is_before_in_block(cosine) else cosine
        with ir.InsertionPoint(first), first.location:
            body = functools.partial(trigonometric.sincos, m)
            results = m.library.call("sincos", body, [_number(first.operands[0])])
        for operation, result in zip((sine, cosine), results):
            operation.result.replace_all_uses_with(result.value)
            operation.erase()


def _go_through_single(conversion: ir.Operation) -> None:
    """Upstream merges an integer's conversion with the narrowing after it: part them again."""
    lanes = types.lanes_of(conversion.result.type)
    with ir.InsertionPoint(conversion), conversion.location:
        single = types.with_lanes(types.element(_SINGLE), lanes)
        wide = ops.value(conversion.name, list(conversion.operands), single)
        narrowed = ops.value("arith.truncf", [wide], conversion.result.type)
    conversion.result.replace_all_uses_with(narrowed)
    conversion.erase()


def _find(module: ir.Module, names: list[str]) -> list[ir.Operation]:
    """Patterns match by name in C++, so Python sees only the operations that it wants."""
    found = []

    def note(operation: ir.OpView, rewriter: object) -> bool:
        found.append(operation.operation)
        return True  # Tells the driver that nothing changed.

    patterns = rewrite.RewritePatternSet()
    for name in names:
        patterns.add(name, note)
    rewrite.walk_and_apply_patterns(module.operation, patterns.freeze())
    return found


def _expand(
    operation: ir.Operation, function: Function | None, formats: dict[np.dtype, Arithmetic]
) -> ir.Value:
    """Widens the operands, applies `function` if there is one, and rounds to the result's type."""
    single, dtype = formats[_SINGLE], _dtype(operation.result)
    arguments = [_number(operand) for operand in operation.operands]
    arguments = [_call(single, widen, x) if x.dtype in _NARROW else x for x in arguments]
    result = arguments[0]
    if function is not None:
        result = _call(formats[result.dtype], function, *arguments)
    if dtype in _NARROW:
        (result,) = single.library.call(dtype.name, lambda x: [narrow(single, x, dtype)], [result])
    value, wanted = result.cast("arith.extf", dtype).value, operation.result.type
    return value if value.type == wanted else ops.value("vector.broadcast", [value], wanted)


def _call(m: Arithmetic, function: Function, *arguments: Number) -> Number:
    return m.library.call(function.__name__, lambda *xs: [function(m, *xs)], arguments)[0]


def _dtype(value: ir.Value) -> np.dtype:
    element = types.scalar_of(value.type)
    if isinstance(element, ir.BF16Type):
        return BFLOAT
    return np.dtype(f"{'float' if isinstance(element, ir.FloatType) else 'int'}{element.width}")


def _number(value: ir.Value) -> Number:
    """A vector of one lane becomes a scalar."""
    element = types.scalar_of(value.type)
    if value.type != element and types.lanes_of(value.type) == 1:
        first = ops.constant(0, types.integer(32))
        value = ops.value("llvm.extractelement", [value, first], element)
    return Number(value, _dtype(value))
