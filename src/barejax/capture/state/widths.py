"""Keeps Python's and NumPy's 64 bits for their own values, in a program that has JAX's meaning.

Such a value is traced twice over. The one that variables hold has JAX's width, so JAX and the rest
of capture take it as they would any other. Its *exact* twin serves arithmetic with more of its
kind. Whichever the program does not use is dead code.
"""

import functools
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np

from barejax.capture.state import intervals, meaning, numbers
from barejax.capture.state.failures import check
from barejax.capture.state.session import current
from barejax.capture.state.text import Placeholder
from barejax.capture.state.values import (
    Dimension,
    Operand,
    Tracer,
    Typed,
    cast,
    default_dtype,
    is_integer,
    is_kind,
    is_traced,
)
from barejax.core.jax_internals import aval_of, x64_enabled

_T = TypeVar("_T")


def wide() -> AbstractContextManager[object]:
    """A context in which JAX computes in 64 bits."""
    return nullcontext() if x64_enabled() else jax.enable_x64(True)


def is_exact(value: object) -> bool:
    """Whether `value` is Python's or NumPy's, with all the bits that it has there."""
    if meaning.is_numpy() or not isinstance(value, jax.Array):
        return True
    known = numbers.facts(value)
    # A Python float from 32-bit data stays so, since a microcontroller would have to emulate more.
    return bool(known.exact) or (known.is_python and (x64_enabled() or is_kind(value, "bi")))


def exact(value: _T) -> _T | jax.Array:
    """`value` with all of its bits, for use in the context `wide`."""
    if not isinstance(value, Tracer | Dimension):
        return value
    known = numbers.facts(value)
    if known.exact is None and isinstance(value, Tracer):
        return value
    with wide():
        # A size has JAX's width again when its trace is replayed, so the casts must be operations.
        twin = known.exact() if known.exact else cast(cast(value, np.int64), np.int64, weak=True)
    if twin is not value:
        numbers.note(twin, is_python=known.is_python, bounds=known.bounds)
    return twin


def dtype_of(value: Typed) -> np.dtype:
    """The type of the items of `exact(value)`."""
    known = numbers.facts(value).exact_dtype
    return exact(value).dtype if known is None else known


def paired(twin: jax.Array, narrow: jax.Array | None = None) -> jax.Array:
    """The value to hold for the exact `twin`. That is `narrow`, if its low bits are at hand."""
    if meaning.is_numpy() or not isinstance(twin, Tracer):
        return twin
    if narrow is None:
        narrow = cast(twin, default_dtype(twin.dtype), aval_of(twin).weak_type)
    known = numbers.facts(twin)
    return numbers.amend(narrow, exact=lambda: twin, bounds=known.bounds)


def by_numpy(function: Callable[..., _T], /, *args: object, **kwargs: object) -> _T:
    """`function` under NumPy's meaning, on values that are all exact."""
    if meaning.is_numpy():
        return function(*args, **kwargs)
    origin = numbers.origin(*jax.tree.leaves((args, kwargs)))
    args, kwargs = _mapped(exact, (args, kwargs))
    with meaning.switched(replace(current().semantics, name="numpy", is_guess=False)):
        result = function(*args, **kwargs)
    return _mapped(lambda twin: numbers.amend(paired(twin), **origin), result)


def has_twin(value: object) -> bool:
    """Whether `value` is NumPy's, and has been given a twin."""
    known = numbers.facts(value)
    return known.exact is not None and not known.is_python


def _mapped(function: Callable[..., object], tree: _T) -> _T:
    return jax.tree.map(lambda x: function(x) if isinstance(x, Tracer) else x, tree)


def converted(value: Operand, dtype: np.dtype, weak: bool = False) -> jax.Array:
    """`value` as `dtype`, from its twin where that makes a difference."""
    return cast(exact(value) if _needs_twin(value, dtype) else value, dtype, weak)


def _needs_twin(value: object, dtype: np.dtype) -> bool:
    if isinstance(value, Dimension):
        return not numbers.fits(value, default_dtype(int))
    if not isinstance(value, Tracer) or (is_kind(value, "iu") and numbers.fits(value, value.dtype)):
        return False
    kinds = "iu" if is_kind(value, "iu") else getattr(value.dtype, "kind", "V")
    return getattr(dtype, "kind", "V") not in kinds or dtype.itemsize > value.dtype.itemsize


def may_not_fit(value: object, dtype: np.dtype) -> bool:
    """Whether `value` is a Python integer that may be beyond `dtype`, a type of integer."""
    is_whole = is_integer(value) and numbers.facts(value).is_python
    return is_whole and getattr(dtype, "kind", "V") in "iu" and not numbers.fits(value, dtype)


def require_fit(
    value: object, dtype: np.dtype, error: Callable[[], BaseException] | None = None
) -> None:
    """Raises if `value` is a Python integer that `dtype` cannot hold, as NumPy and JAX do."""
    if not may_not_fit(value, dtype) or not is_integer(value):
        return
    low, high = intervals.limits_of(dtype)
    least, greatest = numbers.facts(value).bounds or (low - 1, high + 1)
    with wide():
        twin = cast(exact(value), np.int64, weak=True) if is_traced(value) else value
        sides = [twin < low] if least < low else []
        sides += [twin > high] if greatest > high else []
        shown = Placeholder(twin) if is_traced(twin) else twin
        check(
            functools.reduce(operator.or_, sides),
            error or (lambda: OverflowError(f"Python integer {shown} out of bounds for {dtype}")),
        )


def fitted(value: Operand, dtype: np.dtype, weak: bool = False) -> jax.Array:
    """`converted`, but a Python integer that `dtype` cannot hold raises."""
    require_fit(value, dtype)
    return converted(value, dtype, weak)


def for_jax(value: _T) -> _T:
    """`value`, which JAX is about to take. A Python integer beyond JAX's own raises."""
    if isinstance(value, Tracer) and numbers.is_noted(value) and numbers.facts(value).exact:
        require_fit(value, value.dtype)
    return value
