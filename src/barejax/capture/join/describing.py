"""From a value to its kind."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from barejax.capture.arrays.references import reference_of
from barejax.capture.join.abstract import (
    AbstractValue,
    Array,
    Either,
    OneOf,
    Opaque,
    Optional,
    Tree,
)
from barejax.capture.join.structures import take_apart
from barejax.capture.state import allocation, numbers, symbols, tagging, widths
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
    Tagged,
    Tracer,
    default_dtype,
    is_array,
    is_integer,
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
    if isinstance(value, Tagged):
        is_inner = scope is not None and any(map(scope.made, (value.index, *value.options)))
        options = (replace(_describe_number(x, None), origin=NOTHING) for x in value.options)
        return Either(NOTHING if is_inner else value, tuple(options), tagging.BY_CASE)
    if isinstance(value, Choice):
        is_inner = scope is not None and scope.made(value.index)
        return OneOf(NOTHING if is_inner else value, value.options, value.poison)
    if is_numeric(value):
        return (_describe_array if is_array(value) else _describe_number)(value, scope)
    if is_marked(value):
        cause = "a string that holds a run-time value cannot leave the branch or loop that made it"
        return Opaque(Poison(cause, "Print it there, or keep the value itself.", caller_location()))
    children, structure = take_apart(value) if id(value) not in outer else ([], None)
    if structure is None:
        return Opaque(value)
    numbers_seen: dict[int, AbstractValue] = {}  # As in `[True] * n`, one may fill a long list.

    def kind_of(child: object) -> AbstractValue:
        if type(child) not in PYTHON_NUMBERS:
            return describe(child, scope, (*outer, id(value)))
        if id(child) not in numbers_seen:
            numbers_seen[id(child)] = _describe_number(child, scope)
        return numbers_seen[id(child)]

    return Tree(value, structure, tuple(map(kind_of, children)), allocation.sites_of(value))


def _describe_array(value: Any, scope: TraceScope | None) -> AbstractValue:
    reference = reference_of(value)
    roots = reference.roots()
    for root in roots:
        if isinstance(root.value, Poison):
            return Opaque(root.value)
    is_inner = scope is not None and any(map(scope.made, (value, reference.handle, *roots)))
    dtype = (
        value.dtype if isinstance(value, Tracer) else dtypes.canonicalize_dtype(value.dtype, True)
    )
    weak = bool(getattr(value, "weak_type", False))
    origin = NOTHING if is_inner else reference.handle
    shape = tuple(
        symbols.existential() if scope is not None and symbols.is_bound_in(scope, dim) else dim
        for dim in value.shape
    )
    kind = Array(origin, shape, dtype, weak, is_numpy=reference.is_numpy)
    return replace(kind, is_contiguous=all(root.is_contiguous for root in roots))


def _describe_number(value: Any, scope: TraceScope | None) -> Array:
    known = numbers.facts(value)
    origin = NOTHING if scope is not None and scope.made(value) else value
    if (
        isinstance(value, Dimension)
        or type(value) is int
        or (known.is_python and is_integer(value))
    ):
        dtype = (
            default_dtype(int) if numbers.fits(value, default_dtype(int)) else np.dtype(np.int64)
        )
        return Array(
            origin, (), dtype, True, True, is_exact=True, bounds=known.bounds, union=known.union
        )
    is_exact = widths.is_exact(value)
    with widths.wide() if is_exact else nullcontext():
        aval = jax.typeof(widths.exact(value))
    return Array(
        origin,
        (),
        aval.dtype,
        aval.weak_type,
        known.is_python,
        is_exact=is_exact,
        union=known.union,
    )
