"""The numbers that cross between Python and Numba's functions or containers."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists
from barejax.capture.join import cases
from barejax.capture.numba import casts
from barejax.capture.numba.casts import Fit
from barejax.capture.numba.types import ArrayType, Optional, Scalar, Tuple, Type
from barejax.capture.python import operators, polyfills, sources, truth
from barejax.capture.state.session import current
from barejax.capture.state.values import (
    GrowingList,
    Maybe,
    holds_traced,
    is_traced,
)
from barejax.core.errors import ArgumentError, caller_location


def as_item(value: object, kind: Type) -> object:
    """`value` as an item of `kind`: a number of that type in compiled code, and else Python's."""
    if not isinstance(kind, Scalar | ArrayType | Tuple | Optional):
        return value
    if cases.has_choice(value):
        return cases.by_case(as_item, value, kind)
    if casts.fit(given := casts.typeof(value), kind) is Fit.IMPOSSIBLE:
        cause = f"a typed container of {kind} cannot hold {given}"
        raise ArgumentError(cause, caller_location(), "Convert the value, or declare another type.")
    if isinstance(kind, Tuple):
        parts: tuple[object, ...] = force(value)  # type: ignore[assignment]
        return tuple.__new__(type(parts), map(as_item, parts, kind.types))
    if not isinstance(kind, Scalar):
        return casts.as_variable(value, kind)
    number = casts.as_dtype(value, kind.dtype)
    return number.item() if current().plain else casts.widened(number)


def as_key(value: object, kind: Type) -> object:
    """A constant key is Python's, since the dict may outlive the call."""
    key = as_item(value, kind)
    return key if current().plain or holds_traced(key) else boxed(key)


def each_item(contents: list[object], kind: Type) -> Iterable[object]:
    """An iterator that gives `as_item` of each, or what a run-time loop takes in place of one."""
    convert = partial(as_item, kind=kind)
    if current().plain:
        return map(convert, contents)
    source = sources.Mapped(sources.Listed(contents), convert)
    return map(convert, contents) if sources.is_for_python(source) else source


def boxed(value: object, arguments: Sequence[object] = ()) -> object:
    """`value` as Numba returns it to Python. A container among `arguments` stays as it is."""
    if isinstance(value, Maybe) and value.absent is None:
        present = value.value
        return truth.choose(value.present, lambda: boxed(present, arguments), lambda: None)
    value = force(value)
    own = value.value if isinstance(value, GrowingList) else value
    if isinstance(own, list | dict) and any(own is x for x in arguments):
        return own
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [boxed(x, arguments) for x in value])
    if isinstance(value, list):
        return [boxed(x, arguments) for x in value]
    if isinstance(value, dict):
        return {key: boxed(x, arguments) for key, x in value.items()}
    if isinstance(value, GrowingList):
        columns = lists.rows_of(value).value
        has_numpys = any(x.ndim == 1 and not x.weak_type for x in columns)
        return dispatch.call(polyfills.mapped, boxed, value) if has_numpys else own
    if casts.typeof(value) != Scalar(np.dtype(np.uint64)):
        return casts.as_python(value)
    if not is_traced(number := read(value)):
        return dispatch.call(int, number)
    # A Python integer cannot be larger at run time.
    fits = operators.compare("lt", number, 2**63)
    return truth.choose(fits, lambda: dispatch.call(int, number), lambda: number)
