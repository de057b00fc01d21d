"""The meaning of a function that Numba itself has decorated, where that is not NumPy's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import read
from barejax.capture.calls import dispatch, registry
from barejax.capture.numba import arithmetic, promotion
from barejax.capture.numba.arithmetic import held, plainly, strong, typed
from barejax.capture.numba.promotion import Dtypes
from barejax.capture.python import iteration, sources
from barejax.capture.python.array_methods import Method
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import is_array, is_traced

_Run = Callable[..., object]
_Values = Sequence[object]

_INT64, _UINT64, _FLOAT32, _FLOAT64 = map(np.dtype, (np.int64, np.uint64, np.float32, np.float64))
# These functions of NumPy's give `float64` for `float32`.
_IN_DOUBLES = frozenset(
    "cond det linspace logspace median nanmean nanmedian nanpercentile nanquantile nanstd "  # noqa: SIM905
    "nanvar percentile quantile slogdet std trace trapezoid trapz unwrap var".split()
)
_ROUNDINGS = ("floor", "ceil", "trunc")


@dataclass(frozen=True)
class NumbaDialect:
    """The dialect inside such a function, and in the plain ones that it calls."""

    def operate(self, name: str, *operands: object) -> object:
        return arithmetic.operate(name, *operands)

    def stored(self, value: object, dtype: np.dtype) -> object:
        """NumPy refuses an integer that does not fit, and Numba wraps it round."""
        found = typed([value]) if dtype.kind in "iu" else None
        return value if found is None or is_array(found[0][0]) else strong(found[0][0], dtype)

    def call(
        self, run: _Run, callee: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        if isinstance(callee, Method) and callee.name == "item" and not args:
            items = dispatch.call(np.reshape, callee.array, ())
            return _result_as(items, arithmetic.dtype_of(read(items)))
        if isinstance(callee, Method) and callee.name in (*_IN_DOUBLES, "clip"):
            callee, args = getattr(np, callee.name), (callee.array, *args)
        name, module = getattr(callee, "__name__", ""), registry.module_of(callee)
        if module.partition(".")[0] == "numpy":
            with plainly():
                return _call_numpy(partial(run, callee, **kwargs), callee, args)
        if name in ("min", "max") and module == "builtins" and _is_one_tuple(args):
            args = args[0]  # type: ignore[assignment]
        handler = _BUILTINS.get(name) if module == "builtins" else None
        if module in ("math", "cmath"):
            handler = partial(_math if module == "math" else _cmath, name)
        if handler is None or kwargs or (found := typed(args)) is None:
            return run(callee, *args, **kwargs)
        if callee is not sum and any(map(is_array, found[0])):
            return run(callee, *args)
        return handler(partial(run, callee), *found)


def _is_one_tuple(args: tuple[object, ...]) -> bool:
    return len(args) == 1 and isinstance(args[0], tuple) and len(args[0]) > 1


def _result_as(result: object, dtype: np.dtype | None) -> object:
    """`result`, with `dtype` for each number in it that is of the same sort."""
    if type(result) is tuple:
        return tuple(_result_as(part, dtype) for part in result)
    own = arithmetic.dtype_of(read(result))
    if own is None or dtype is None or promotion.are_whole([own]) != promotion.are_whole([dtype]):
        return result
    return held(result, dtype)


def _call_numpy(run: _Run, callee: object, args: tuple[object, ...]) -> object:
    name = getattr(callee, "__name__", "")
    if isinstance(callee, np.ufunc) and not callee.signature:
        found = typed(args[: callee.nin])
        if found is None or (loop := promotion.loop(callee, found[1])) is None:
            return run(*args)
        arithmetic.require_unwrapped(found[0])
        return run(*arithmetic.as_inputs(found[0], loop), *args[callee.nin :])
    if name == "where" and len(args) == 3 and (found := typed(args[1:])):
        return run(args[0], *map(strong, *found))
    if (found := typed(args[:1])) is None:
        return run(*args)
    (first,), (dtype,) = found
    if isinstance(callee, type) and issubclass(callee, np.number) and not is_array(first):
        return strong(first, np.dtype(callee))
    if name == "clip":
        return _clip(run, args, dtype)
    if name == "ptp":
        return run(strong(first, _INT64 if dtype.kind == "i" else _FLOAT64), *args[1:])
    if name == "roots" or (name == "sinc" and dtype.kind in "biu"):
        raise unsupported(
            f"Numba's `np.{name}` gives another type than NumPy's for {dtype}",
            "Call it outside the function that Numba has decorated.",
        )
    if name in _IN_DOUBLES or (name == "norm" and getattr(first, "ndim", 0) == 2):
        return run(*map(_as_double, args))
    return run(*args)


def _as_double(value: object) -> object:
    found = typed([value])
    return strong(found[0][0], _FLOAT64) if found and found[1] == (_FLOAT32,) else value


def _clip(run: _Run, args: tuple[object, ...], dtype: np.dtype) -> object:
    """The result has the type of the array, whatever the bounds are."""
    bounds = [strong(x[0][0], x[1][0]) if (x := typed([arg])) else arg for arg in args[1:3]]
    result = run(args[0], *bounds, *args[3:])
    return result if getattr(result, "dtype", dtype) == dtype else strong(read(result), dtype)


def _math(name: str, run: _Run, values: _Values, given: Dtypes) -> object:
    if name in _ROUNDINGS and promotion.are_whole(given):
        return held(values[0], _UINT64 if given[0].kind == "u" else _INT64)
    if name == "gcd" and (case := promotion.best_case(name, given)):
        return held(dispatch.call(np.gcd, *map(strong, values, case)), case[0])
    try:
        result = run(*values)
    except (ValueError, OverflowError):
        if name in _ROUNDINGS or any(map(is_traced, values)):
            raise
        # The code for a traced number gives NaN or infinity, where Python raises.
        result = run(fresh(held(values[0], _FLOAT64)), *values[1:])  # type: ignore[type-var]
    is_single = given[0] == _FLOAT32 and name == "ldexp"
    is_single |= _FLOAT32 in (promotion.best_case("math", given) or ())
    return _result_as(result, _FLOAT32) if is_single else result


def _cmath(name: str, run: _Run, values: _Values, given: Dtypes) -> object:
    """Numba's own formulas have other answers at the poles, where Python's raise."""
    result = run(*values)
    is_single = given == (np.complex64,) and arithmetic.dtype_of(read(result)) == np.complex128
    return held(result, given[0]) if is_single else result


def _extreme(run: _Run, values: _Values, given: Dtypes) -> object:
    return run(*(held(x, promotion.unified(given)) for x in values))


def _sum(run: _Run, values: _Values, given: Dtypes) -> object:
    """Each item is added to the total as a scalar, and the default start is an `int64`."""
    dtype = promotion.of_operator("add", (given[1] if given[1:] else _INT64, given[0]))
    return run(*values) if dtype is None else run(strong(values[0], dtype), *values[1:])


def _keeping(kinds: str, run: _Run, values: _Values, given: Dtypes) -> object:
    """`int` and `float` leave a number of their own kind with the width that it has."""
    return values[0] if len(given) == 1 and given[0].kind in kinds else run(*values)


def _complex(run: _Run, values: _Values, given: Dtypes) -> object:
    is_single = all(x in (np.float32, np.complex64) for x in given)
    return held(run(*values), np.dtype(np.complex64 if is_single else complex))


def _divmod(run: _Run, values: _Values, given: Dtypes) -> object:
    if (case := promotion.best_case("divmod", given)) is None:
        return run(*values)
    left, right = map(held, values, case)
    return arithmetic.operate("floordiv", left, right), arithmetic.operate("mod", left, right)


def _operator(name: str, run: _Run, values: _Values, given: Dtypes) -> object:
    result = arithmetic.operate(name, *values) if len(values) < 3 else NotImplemented
    return run(*values) if result is NotImplemented else result


def _range(run: _Run, values: _Values, given: Dtypes) -> object:
    items = run(*values)
    is_unsigned = _UINT64 in (promotion.best_case("range", given) or ())
    inner = iteration.as_indexable(items) if is_unsigned else None
    return items if inner is None else sources.Mapped(inner, partial(strong, dtype=_UINT64))


_BUILTINS: dict[str, Callable[[_Run, _Values, Dtypes], object]] = {
    "abs": partial(_operator, "abs"),
    "complex": _complex,
    "divmod": _divmod,
    "float": partial(_keeping, "f"),
    "int": partial(_keeping, "iu"),
    "max": _extreme,
    "min": _extreme,
    "pow": partial(_operator, "pow"),
    "range": _range,
    "sum": _sum,
}
