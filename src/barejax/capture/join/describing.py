"""From a value to its kind."""

from typing import Any

import jax

from barejax.capture.arrays.references import reference_of
from barejax.capture.join.abstract import AbstractValue, Array, OneOf, Opaque, Optional, Tree
from barejax.capture.join.structures import take_apart
from barejax.capture.state import numbers, symbols
from barejax.capture.state.scopes import TraceScope
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    NOTHING,
    PYTHON_NUMBERS,
    Choice,
    Dimension,
    GrowingList,
    Maybe,
    Poison,
    Tracer,
    default_dtype,
    is_array,
    is_numeric,
)
from barejax.core.errors import caller_location
from barejax.core.jax_internals import dtypes


def describe(
    value: object, scope: TraceScope | None = None, outer: tuple[int, ...] = ()
) -> AbstractValue:
    """The kind of `value`, as the code after `scope` may know it."""
    if isinstance(value, GrowingList):
        value = value.value
    if isinstance(value, Maybe):
        is_inner = scope is not None and scope.made(value.present)
        inner = describe(value.value, scope, outer)
        return Optional(NOTHING if is_inner else value, inner, value.absent)
    if isinstance(value, Choice):
        is_inner = scope is not None and scope.made(value.index)
        return OneOf(NOTHING if is_inner else value, value.options, value.poison)
    if is_numeric(value):
        return _describe_array(value, scope)
    if is_marked(value):
        cause = "a string that holds a run-time value cannot leave the branch or loop that made it"
        return Opaque(Poison(cause, "Print it there, or keep the value itself.", caller_location()))
    children, structure = take_apart(value) if id(value) not in outer else ([], None)
    if structure is None:
        return Opaque(value)
    kinds = tuple(describe(child, scope, (*outer, id(value))) for child in children)
    return Tree(value, structure, kinds)


def _describe_array(value: Any, scope: TraceScope | None) -> AbstractValue:
    if is_array(value):
        reference = reference_of(value)
        roots = reference.roots()
        for root in roots:
            if isinstance(root.value, Poison):
                return Opaque(root.value)
        is_inner = scope is not None and any(map(scope.made, (value, reference.handle, *roots)))
        dtype = (
            value.dtype
            if isinstance(value, Tracer)
            else dtypes.canonicalize_dtype(value.dtype, True)
        )
        weak = bool(getattr(value, "weak_type", False))
        origin = NOTHING if is_inner else reference.handle
        shape = tuple(
            symbols.existential() if scope is not None and symbols.is_bound_in(scope, dim) else dim
            for dim in value.shape
        )
        return Array(origin, shape, dtype, weak, is_numpy=reference.is_numpy)
    if isinstance(value, Dimension):
        return Array(value, (), default_dtype(int), True, is_python=True)
    if type(value) in PYTHON_NUMBERS:
        return Array(value, (), default_dtype(type(value)), type(value) is not bool, is_python=True)
    aval = jax.typeof(value)
    origin = NOTHING if scope is not None and scope.made(value) else value
    return Array(origin, (), aval.dtype, aval.weak_type, numbers.facts(value).is_python)
