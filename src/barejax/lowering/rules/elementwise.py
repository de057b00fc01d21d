"""Primitives that work on each element apart. None has undefined behaviour for any input."""

import functools
import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.core.jax_internals import Dim
from barejax.emit.number import Number
from barejax.lowering.arrays import map_elements
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules import complex_math
from barejax.lowering.rules.conversions import FLOAT32, bits_of, convert, is_half
from barejax.lowering.walker import Context
from barejax.mlir import ir

Formula = Callable[..., Number]
ELEMENTWISE = {"select_n", "integer_pow", "convert_element_type"}  # And all that have a formula.


def elementwise(*names: str, as_stored: bool = False) -> Callable[[Formula], Formula]:
    """Registers `formula(*numbers, **params)`, which sees float16 and bfloat16 as float32 unless
    `as_stored`. Parameters that the formula does not name are hints, and are dropped."""

    def register(formula: Formula) -> Formula:
        code = getattr(formula, "__code__", None)
        first = code.co_argcount if code else 0
        wanted = code.co_varnames[first : first + code.co_kwonlyargcount] if code else ()

        ELEMENTWISE.update(names)

        @rule(*names)
        def lower(ctx: Context, *operands: ir.Value, **params: object) -> Results:
            dtype = ctx.aval_out.dtype

            def element(*numbers: Number) -> Number:
                if params.get("out_dtype") is not None:
                    numbers = tuple(convert(x, dtype) for x in numbers)
                if numbers[0].kind == "c" and ctx.primitive.name in complex_math.FORMULAS:
                    alike = (convert(x, numbers[0].dtype) for x in numbers)
                    return complex_math.FORMULAS[ctx.primitive.name](*alike)
                if not as_stored:
                    numbers = tuple(convert(x, FLOAT32) if is_half(x.dtype) else x for x in numbers)
                result = formula(*numbers, **{name: params[name] for name in wanted})
                return convert(result, dtype) if is_half(dtype) else result

            return map_elements(ctx, element, operands)

        return formula

    return register


def widened(formula: Formula) -> Formula:
    """`formula` for operands of one dtype, with float16 and bfloat16 computed in float32."""

    def wide(*numbers: Number) -> Number:
        if not is_half(numbers[0].dtype):
            return formula(*numbers)
        return convert(formula(*(convert(x, FLOAT32) for x in numbers)), numbers[0].dtype)

    return wide


def _math(operation: str) -> Formula:
    return lambda x, *others: x.apply(operation, *others)


for _name in (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "erf", "erfc"),
    *("sqrt", "rsqrt", "cbrt", "floor", "ceil", "fma"),
):
    elementwise(_name)(_math(f"math.{_name}"))
elementwise("population_count")(_math("math.ctpop"))
elementwise("clz")(_math("math.ctlz"))

for _name, _formula in {
    "sub": operator.sub,
    "neg": operator.neg,
    "abs": abs,
    "fmuladd": lambda x, y, z: x * y + z,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "complex": Number.complex,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "conj": lambda z: Number.complex(z.real, -z.imag) if z.kind == "c" else Number.complex(z, 0),
    "is_finite": lambda x: abs(x) < np.inf,
}.items():
    elementwise(_name)(_formula)  # type: ignore[arg-type]


@elementwise("add")
def add(x: Number, y: Number) -> Number:
    return x | y if x.kind == "b" else x + y


@elementwise("add_any")
def _add_derivatives(x: Number, y: Number) -> Number:
    """Many a term is a zero, which LLVM drops only if the sign of a zero sum does not matter."""
    return x.relaxed("nsz", "arith.addf", y) if x.kind == "f" else add(x, y)


@elementwise("mul")
def multiply(x: Number, y: Number) -> Number:
    return x & y if x.kind == "b" else x * y


@elementwise("square")
def _square(x: Number) -> Number:
    return multiply(x, x)


def _safe_divisor(x: Number, y: Number) -> Number:
    trap = y == 0
    if x.kind == "i":
        trap = trap | ((y == -1) & (x == np.iinfo(x.dtype).min))
    return trap.where(1, y)


@elementwise("div")
def _divide(x: Number, y: Number) -> Number:
    if x.kind == "c":
        return complex_math.divide(x, y)
    return x / y if x.kind == "f" else (y == 0).where(-1, x / _safe_divisor(x, y))


@elementwise("rem")
def _remainder(x: Number, y: Number) -> Number:
    return x % y if x.kind == "f" else (y == 0).where(x, x % _safe_divisor(x, y))


def _ordering(
    compare: Callable[[Number, Number], Number], strict: Callable[[Number, Number], Number]
) -> Formula:
    def formula(x: Number, y: Number) -> Number:
        if x.kind == "c":  # By real part, then by imaginary part.
            return (x.real == y.real).where(compare(x.imag, y.imag), strict(x.real, y.real))
        return compare(x, y)

    return formula


less = elementwise("lt")(_ordering(operator.lt, operator.lt))
greater = elementwise("gt")(_ordering(operator.gt, operator.gt))
elementwise("le")(_ordering(operator.le, operator.lt))
elementwise("ge")(_ordering(operator.ge, operator.gt))


@elementwise("eq")
def _equal(x: Number, y: Number) -> Number:
    return (x.real == y.real) & (x.imag == y.imag) if x.kind == "c" else x == y


@elementwise("ne")
def _unequal(x: Number, y: Number) -> Number:
    return ~_equal(x, y)


@elementwise("max")
def maximum(x: Number, y: Number) -> Number:
    return greater(x, y).where(x, y) if x.kind == "c" else x.maximum(y)


@elementwise("min")
def minimum(x: Number, y: Number) -> Number:
    return less(x, y).where(x, y) if x.kind == "c" else x.minimum(y)


@elementwise("clamp")
def _clamp(low: Number, x: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


@elementwise("sign")
def _sign(x: Number) -> Number:
    positive = (x > 0).where(1, x)
    return positive if x.kind == "u" else (x < 0).where(-1, positive)


@elementwise("round")
def _round(x: Number, *, rounding_method: lax.RoundingMethod) -> Number:
    return x.apply("math.roundeven" if rounding_method.name == "TO_NEAREST_EVEN" else "math.round")


@elementwise("barejax_logarithm")
def _logarithm(x: Number, *, base: int) -> Number:
    return x.apply(f"math.log{base}")


@elementwise("logistic")
def _logistic(x: Number) -> Number:
    return 1 / (1 + (-x).apply("math.exp"))


@elementwise("shift_left")
def _shift_left(x: Number, count: Number) -> Number:
    return (bits_of(count) < x.bits).where(x << count, 0)


@elementwise("shift_right_logical")
def _shift_right_logical(x: Number, count: Number) -> Number:
    return (bits_of(count) < x.bits).where(x.apply("arith.shrui", count), 0)


@elementwise("shift_right_arithmetic")
def _shift_right_arithmetic(x: Number, count: Number) -> Number:
    return x.apply("arith.shrsi", bits_of(count).minimum(x.bits - 1))


@elementwise("pow")
def _power(x: Number, y: Number) -> Number:
    if y.kind == "f":
        return x.apply("math.powf", y)
    # A large integer exponent would lose its parity on the way to a float.
    magnitude = abs(x).apply("math.powf", convert(y, x.dtype))
    return ((y & 1) != 0).where(magnitude.apply("math.copysign", x), magnitude)


@rule("integer_pow")
def _integer_power(ctx: Context, x: ir.Value, *, y: Dim) -> Results:
    dtype = ctx.aval_out.dtype
    if not isinstance(y, int | np.integer):
        return ctx.call(lambda base: base ** jnp.asarray(y), [x])

    def element(base: Number) -> Number:
        base = convert(base, FLOAT32) if is_half(dtype) else base
        factors = []
        for bit in bin(abs(int(y)))[:1:-1]:
            factors += [base] * int(bit)
            base = multiply(base, base)
        result = functools.reduce(multiply, factors) if factors else base.like(1)
        return convert(_divide(result.like(1), result) if y < 0 else result, dtype)

    return map_elements(ctx, element, [x])


@rule("select_n")
def _select_n(ctx: Context, *operands: ir.Value) -> Results:
    def element(which: Number, *cases: Number) -> Number:
        if which.kind == "b":
            return which.where(cases[-1], cases[0])
        result = cases[-1]
        for number in reversed(range(len(cases) - 1)):
            result = (which <= number).where(cases[number], result)
        return result

    return map_elements(ctx, element, operands)
