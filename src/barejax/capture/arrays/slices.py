"""Python's rules for a slice whose bounds, step or axis are known only at run time."""

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.state import numbers, symbols
from barejax.capture.state.failures import check
from barejax.capture.state.unrolling import unroll_if_within
from barejax.capture.state.values import Tracer, default_dtype, is_integer, is_traced
from barejax.core.jax_internals import Dim, core


def is_whole(part: object) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


def has_unit_step(part: slice) -> bool:
    return part.step is None or (not is_traced(part.step) and part.step == 1)


def _integer(value: object) -> int | jax.Array:
    if not is_integer(value) and not isinstance(value, bool):
        raise TypeError("slice indices must be integers or None")
    largest = int(np.iinfo(default_dtype(int)).max)
    if not is_traced(value):
        return max(-largest, min(int(value), largest))
    if isinstance(value, Tracer) and np.iinfo(value.dtype).max > largest:
        value = jnp.minimum(value, value.dtype.type(largest))
    return symbols.as_integer(value)


def limits(part: slice, size: Dim) -> tuple[jax.Array, jax.Array, int | jax.Array]:
    """What `part.indices(size)` gives."""
    step = 1 if part.step is None else _integer(part.step)
    check(step == 0, lambda: ValueError("slice step cannot be zero"))
    length = symbols.as_integer(size)
    low = jnp.where(step > 0, 0, -1) if is_traced(step) else -(step < 0)

    def place(value: object, is_start: bool) -> jax.Array:
        if value is None:
            return jnp.where((step > 0) == is_start, low, length + low)
        bounds, value = numbers.facts(value).bounds, _integer(value)
        if bounds is None or bounds[0] < 0:
            value = jnp.maximum(jnp.where(value < 0, value + length, value), low)
        return jnp.minimum(value, length + low)

    return place(part.start, True), place(part.stop, False), step


def span(part: slice, size: Dim) -> tuple[int | jax.Array, Dim, int | jax.Array]:
    """The first position, the number of items and the step."""
    bounds = part.start, part.stop, part.step
    if is_whole(part):
        return 0, size, 1
    if has_unit_step(part) and not any(map(is_traced, bounds)):
        first, last = (None if bound is None else _integer(bound) for bound in bounds[:2])
        # In these forms `x[1:]` and `x[:-1]` get one size.
        if (first or 0) >= 0 and (last is None or last < 0):
            return first or 0, core.max_dim(size - (first or 0) + (last or 0), 0), 1
        if not first and last is not None and last >= 0:
            return 0, core.min_dim(size, last), 1
    unroll_if_within(numbers.common_loop(*bounds), symbols.SHORT_LOOP)

    def measure() -> tuple[jax.Array, Dim, int | jax.Array]:
        start, stop, step = limits(part, size)
        count = stop - start
        if not has_unit_step(part):
            count = (count - jnp.sign(step)) // step + 1
        taken = symbols.bound(jnp.maximum(count, 0), sources=[*bounds, size])
        return start, core.min_dim(taken, size), step

    return symbols.remembered(("slice", *map(symbols.key_of, (*bounds, size))), measure)


def places(part: slice, size: Dim) -> jax.Array:
    start, count, step = span(part, size)
    return start + step * jnp.arange(count)
