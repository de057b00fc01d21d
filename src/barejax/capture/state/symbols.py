"""Symbolic sizes for arrays whose sizes come from the data.

A bound size has a value until the end of the loop body or branch that made it. An existential size
never has: it types an array whose size changes, while a loop carries it or a branch hands it out.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from barejax.autodiff.varying_sizes import new_symbol
from barejax.capture.state import numbers
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.scopes import Scopes, TraceScope, control
from barejax.capture.state.session import LastingState
from barejax.capture.state.text import Placeholder
from barejax.capture.state.unrolling import unroll_if_within
from barejax.capture.state.values import (
    Contents,
    Dimension,
    Integer,
    Operand,
    Tracer,
    cast,
    default_dtype,
    is_from_data,
)
from barejax.core import sizes
from barejax.core.jax_internals import Dim, Trace, core, current_trace, dim_variables, trace_inputs

_T = TypeVar("_T")
_Items = TypeVar("_Items", bound=Contents)

# A loop of up to this trip count is unrolled if that gives its arrays static sizes.
SHORT_LOOP = 16


@dataclass
class SizeTable(LastingState):
    """The symbols for sizes that come from the data, by name."""

    scope: jax.export.SymbolicScope | None = None
    homes: dict[str, TraceScope | None] = field(default_factory=dict)  # Where each is bound.
    existential: set[str] = field(default_factory=set)
    sources: dict[str, set[int | str]] = field(default_factory=dict)  # What each was computed from.
    known: dict[Hashable, tuple[Trace, Any]] = field(
        default_factory=dict
    )  # With the trace that has it.
    jit_depth: int = 0  # How many calls of `jax.jit` are being traced.


class SizeInJit(BaseException):
    """Abandons a call of `jax.jit`, which reuses its jaxprs: one symbol would get two values."""


@contextlib.contextmanager
def inside_jit() -> Iterator[None]:
    SizeTable.current().jit_depth += 1
    try:
        yield
    finally:
        SizeTable.current().jit_depth -= 1


def is_sure(comparison: Callable[[], object]) -> bool:
    try:
        return bool(comparison())
    except core.InconclusiveDimensionOperation:
        return False


def is_data_sized(array: object) -> bool:
    return isinstance(array, Tracer) and any(map(is_from_data, getattr(array, "shape", ())))


def is_existential(dim: Dim) -> bool:
    return not dim_variables(dim).isdisjoint(SizeTable.current().existential)


def is_bound_in(scope: TraceScope, dim: Dim) -> bool:
    homes = SizeTable.current().homes
    return any(homes.get(name) in scope.spanned() for name in dim_variables(dim))


def _symbol() -> Dim:
    table = SizeTable.current()
    table.scope = table.scope or _scope_of_arguments() or jax.export.SymbolicScope()
    return new_symbol(table.scope)


def _scope_of_arguments() -> jax.export.SymbolicScope | None:
    traces = [*(scope.trace for scope in Scopes.current().stack), current_trace()]
    inputs = (var for trace in traces for var in trace_inputs(trace))
    dims = (dim for var in inputs for dim in getattr(var.aval, "shape", ()))
    return next((dim.scope for dim in dims if isinstance(dim, Dimension)), None)


def existential() -> Dim:
    dim = _symbol() - 1  # JAX takes every symbol to be positive.
    SizeTable.current().existential |= dim_variables(dim)
    return dim


def bound(value: jax.Array, least: int = 0, sources: Sequence[object] = ()) -> Dim:
    """A new size that equals `value`, which is not below `least`, and follows from `sources`."""
    if SizeTable.current().jit_depth:
        raise SizeInJit
    dim = _symbol() + (least - 1)
    (name,) = dim_variables(dim)
    SizeTable.current().homes[name] = control()
    SizeTable.current().sources[name] = {atom for source in sources for atom in _atoms(source)}
    sizes.bind_size(value, dim)
    return dim


def _atoms(value: object) -> set[int | str]:
    """The traced integers and the sizes from the data that `value` follows from."""
    if isinstance(value, Tracer):
        summands = [number.value for number, _ in numbers.parts(value)]
        return {a for x in summands for a in ([id(x)] if isinstance(x, Tracer) else _atoms(x))}
    sources = SizeTable.current().sources
    names = dim_variables(value) & sources.keys() if isinstance(value, Dimension) else ()
    return {atom for name in names for atom in (name, *sources[name])}


def may_stretch(size: Dim, other: Dim) -> bool:
    """Whether `size` broadcasts to `other` if it turns out to be 1.

    Allowing for that costs a branch, which keeps operations from fusing. So sizes that follow from
    the same integer, as in `x[1:k] - x[:k - 1]`, must be equal.
    """
    is_related = core.definitely_equal(size, other) or not _atoms(size).isdisjoint(_atoms(other))
    return is_from_data(size) and not is_related


def measured(array: jax.Array) -> jax.Array:
    """`array` with a bound symbol in place of each existential one."""
    if not any(map(is_existential, array.shape)):
        return array
    shape = [
        bound(sizes.actual_size(array, axis)) if is_existential(dim) else dim
        for axis, dim in enumerate(array.shape)
    ]
    return sizes.retype(array, shape)


def remembered(key: Hashable, make: Callable[[], _T]) -> _T:
    """What `make` gave for `key`, if that was in this trace or one around it."""
    trace = current_trace()
    known = SizeTable.current().known
    home = known[key][0] if key in known else None
    if home is not trace and not any(home is scope.trace for scope in Scopes.current().stack):
        known[key] = trace, make()
    return known[key][1]


def key_of(value: object) -> Hashable:
    """The same for integers that are sure to be equal."""
    if not isinstance(value, Tracer):
        return str(value)
    facts = numbers.facts(value)
    return facts.terms, facts.constant


def as_integer(value: Operand) -> jax.Array:
    return cast(value, default_dtype(int))


def count_of(value: Integer) -> Dim:
    """The size `max(value, 0)`."""
    if not isinstance(value, Tracer):
        return core.max_dim(value, 0)
    facts = numbers.facts(value)
    unroll_if_within(facts.loop, SHORT_LOOP)
    least = max(facts.bounds[0], 0) if facts.bounds else 0
    return remembered(
        ("count", key_of(value)), lambda: bound(jnp.maximum(value, 0), least, [value])
    )


def size_of(value: Integer) -> Dim:
    """The size `value`. A negative one raises."""
    bounds = numbers.facts(value).bounds
    is_natural = bounds[0] >= 0 if bounds else isinstance(value, Dimension) and _is_natural(value)
    if not is_natural:
        number = value if isinstance(value, int | Tracer) else as_integer(value)
        shown = Placeholder(number) if isinstance(number, Tracer) else number
        check(number < 0, lambda: ValueError(f"negative array size {shown}"))
    return count_of(value)


def _is_natural(dim: Dim) -> bool:
    return is_sure(lambda: dim >= 0)


def with_room(
    array: jax.Array, extents: Sequence[Dim], error: Callable[[int], Exception] | None
) -> jax.Array:
    """`array` under sizes that JAX knows to reach `extents`. Raises `error(axis)` if they don't.

    Without `error`, the running trace is one that is reached only if they do.
    """

    def widened(axis: int, size: Dim, extent: Dim) -> Dim:
        if not (is_from_data(size) or is_from_data(extent)) or is_sure(lambda: size >= extent):
            return size

        def checked() -> Dim:
            spare = as_integer(size - extent)
            if error:
                check(spare < 0, lambda: error(axis))
            return bound(spare, sources=[size, extent]) + extent

        return remembered(("room", str(size), str(extent)), checked)

    return retyped(array, [widened(i, *pair) for i, pair in enumerate(zip(array.shape, extents))])


def retyped(array: _Items, shape: Sequence[Dim]) -> _Items | jax.Array:
    """`array` under other names for the sizes that it is known to have."""
    if core.definitely_equal_shape(array.shape, shape):
        return array
    return sizes.retype(jax.numpy.asarray(array), shape)


def agreeing(value: _Items, shape: Sequence[Dim]) -> _Items | jax.Array:
    """`value`, ready to be broadcast to `shape`: sizes from the data are compared at run time."""
    wanted: list[Dim] = list(value.shape)
    for axis in range(-min(len(wanted), len(shape)), 0):
        is_open = is_from_data(wanted[axis]) or is_from_data(shape[axis])
        if is_open and not core.definitely_equal(wanted[axis], 1):
            wanted[axis] = shape[axis]
    return stretched(value, wanted)


def stretched(array: _Items, shape: Sequence[Dim]) -> _Items | jax.Array:
    """`array` under `shape`. Raises at run time unless its sizes are those, or broadcast."""
    result: _Items | jax.Array = array
    for axis, (own, size) in enumerate(zip(array.shape, shape)):
        if may_stretch(own, size):
            result = _stretched_axis(result, axis, size)
    return checked_cast(result, shape)


def _stretched_axis(array: Contents, axis: int, size: Dim) -> jax.Array:
    def having(length: Dim) -> list[Dim]:
        return [*array.shape[:axis], length, *array.shape[axis + 1 :]]

    def repeated() -> jax.Array:
        return jax.lax.broadcast_in_dim(
            checked_cast(array, having(1)), having(size), range(array.ndim)
        )

    is_single = as_integer(array.shape[axis]) == 1
    return jax.lax.cond(is_single, repeated, lambda: checked_cast(array, having(size)))
