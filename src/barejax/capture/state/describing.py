"""From a value to its kind."""

from typing import Any

import jax

from barejax.capture.sized import symbols
from barejax.capture.state import numbers
from barejax.capture.state.buffers import buffer_of
from barejax.capture.state.kinds import (
    Array,
    Kind,
    OneOf,
    Opaque,
    Optional,
    Tree,
)
from barejax.capture.state.region import Region
from barejax.capture.state.structures import take_apart
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    NOTHING,
    PYTHON_NUMBERS,
    Choice,
    Conflict,
    Dimension,
    GrowingList,
    Maybe,
    Tracer,
    default_dtype,
    is_array,
    is_numeric,
)
from barejax.core.errors import caller_location
from barejax.core.jax_internals import dtypes


def describe(value: Any, region: Region | None = None, outer: tuple[int, ...] = ()) -> Kind:
    """The kind of `value`, as the code after `region` may know it."""
    if isinstance(value, GrowingList):
        value = value.value
    if isinstance(value, Maybe):
        is_inner = region is not None and region.made(value.present)
        inner = describe(value.value, region, outer)
        return Optional(NOTHING if is_inner else value, inner, value.absent)
    if isinstance(value, Choice):
        is_inner = region is not None and region.made(value.index)
        return OneOf(NOTHING if is_inner else value, value.options, value.conflict)
    if is_numeric(value):
        return _describe_array(value, region)
    if is_marked(value):
        cause = "a string that holds a run-time value cannot leave the branch or loop that made it"
        return Opaque(
            Conflict(cause, "Print it there, or keep the value itself.", caller_location())
        )
    children, structure = take_apart(value) if id(value) not in outer else ([], None)
    if structure is None:
        return Opaque(value)
    kinds = tuple(describe(child, region, (*outer, id(value))) for child in children)
    return Tree(value, structure, kinds)


def _describe_array(value: Any, region: Region | None) -> Kind:
    if is_array(value):
        buffer = buffer_of(value)
        if isinstance(buffer.root.value, Conflict):
            return Opaque(buffer.root.value)
        is_inner = region is not None and any(map(region.made, (value, buffer, buffer.root)))
        dtype = (
            value.dtype
            if isinstance(value, Tracer)
            else dtypes.canonicalize_dtype(value.dtype, True)
        )
        weak = bool(getattr(value, "weak_type", False))
        origin = NOTHING if is_inner else buffer.origin
        shape = tuple(
            symbols.loose() if region is not None and symbols.is_bound_in(region, dim) else dim
            for dim in value.shape
        )
        is_tagged = buffer.tag is not None
        return Array(origin, shape, dtype, weak, is_numpy=buffer.root.is_numpy, is_tagged=is_tagged)
    if isinstance(value, Dimension):
        return Array(value, (), default_dtype(int), True, is_python=True)
    if type(value) in PYTHON_NUMBERS:
        return Array(value, (), default_dtype(type(value)), type(value) is not bool, is_python=True)
    aval = jax.typeof(value)
    origin = NOTHING if region is not None and region.made(value) else value
    return Array(origin, (), aval.dtype, aval.weak_type, numbers.facts(value).is_python)
