"""The pass: replaces each operation that LLVM would hand to libm with a call to our own."""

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

Functions = dict[str, Callable[..., Number]]


def _math(*functions: Callable[..., Number]) -> Functions:
    return {f"math.{function.__name__}": function for function in functions}


_EVERYWHERE = {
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
}
_EXTREMA: Functions = {
    "arith.maximumf": rounding.maximum,
    "arith.minimumf": rounding.minimum,
    "arith.maxnumf": rounding.maximum_number,
    "arith.minnumf": rounding.minimum_number,
}


def _functions(target: Target) -> Functions:
    functions = dict(_EVERYWHERE)
    if not target.has_rounding:
        functions |= _math(rounding.floor, rounding.ceil, rounding.trunc, rounding.roundeven)
    if not target.has_sqrt:
        functions |= _math(rounding.sqrt, power.rsqrt)
    if not target.has_fma:
        functions |= _math(rounding.fma)
    if not target.vector_bits:  # Every vector unit has them, or the means to make them.
        functions |= _EXTREMA
    return functions


def expand_math(module: ir.Module, target: Target) -> None:
    """Run it last: the functions that it adds hold `scf` and `llvm` operations."""
    functions = _functions(target)
    library = Library(module)
    with module.context:
        for operation in _find(module, functions):
            with ir.InsertionPoint(operation), operation.location:
                result = _expand(operation, functions[operation.name], target, library)
            operation.result.replace_all_uses_with(result)
            operation.erase()


def _find(module: ir.Module, functions: Functions) -> list[ir.Operation]:
    """Patterns match by name in C++, so Python sees only the operations that it wants."""
    found = []

    def note(operation: ir.OpView, rewriter: object) -> bool:
        found.append(operation.operation)
        return True  # Tells the driver that nothing changed.

    patterns = rewrite.RewritePatternSet()
    for name in functions:
        patterns.add(name, note)
    rewrite.walk_and_apply_patterns(module.operation, patterns.freeze())
    return found


def _expand(
    operation: ir.Operation, function: Callable[..., Number], target: Target, library: Library
) -> ir.Value:
    arguments = [_widen(operand) for operand in operation.operands]
    m = Arithmetic(arguments[0].dtype, target, library)
    (number,) = library.call(function.__name__, lambda *xs: [function(m, *xs)], arguments)
    result, wanted = number.value, operation.result.type
    element = types.scalar_of(wanted)
    if element.width < m.width:
        narrow = types.with_lanes(element, types.lanes_of(wanted))
        result = ops.value("arith.truncf", [result], narrow)
    return result if result.type == wanted else ops.value("vector.broadcast", [result], wanted)


def _widen(operand: ir.Value) -> Number:
    """A vector of one lane becomes a scalar, and a narrow float an f32."""
    element = types.scalar_of(operand.type)
    if operand.type != element and types.lanes_of(operand.type) == 1:
        first = ops.constant(0, types.integer(32))
        operand = ops.value("llvm.extractelement", [operand, first], element)
    if not isinstance(element, ir.FloatType):
        return Number(operand, np.dtype(f"int{element.width}"))
    if element.width == 64:
        return Number(operand, np.dtype(np.float64))
    return Number(operand, np.dtype(np.float32)).cast("arith.extf", np.float32)
