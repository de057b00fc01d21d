"""The stacks on which a recursive function keeps what it needs after a call."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.state import symbols, widths
from barejax.capture.state.values import cast, default_dtype, is_kind
from barejax.core import sizes
from barejax.core.jax_internals import Aval, Dim, Dimension, core

_WORDS = "words"
Stacks: TypeAlias = Mapping[str, jax.Array]


def with_open_sizes(aval: Aval) -> Aval:
    """A type for the arrays of `aval`, whatever its symbols stand for."""
    shape = [symbols.existential() if isinstance(n, Dimension) else n for n in aval.shape]
    return aval.update(shape=tuple(shape))


def blank(aval: Aval) -> jax.Array:
    """An array of this type that nothing will read."""
    shape = [0 if symbols.is_existential(size) else size for size in aval.shape]
    with widths.wide():
        make = lax.empty if shape and isinstance(aval.dtype, np.dtype) else jnp.zeros
        return as_type(make(tuple(shape), aval.dtype), aval)


def as_type(value: Any, aval: Aval) -> jax.Array:
    """`value` under the names that `aval` has for its sizes."""
    return symbols.retyped(cast(value, aval.dtype, aval.weak_type), aval.shape)


def _is_word(aval: Aval) -> bool:
    return not aval.shape and is_kind(aval, "biu")


def _open_axes(aval: Aval) -> list[int]:
    return [axis for axis, size in enumerate(aval.shape) if isinstance(size, Dimension)]


class Frames:
    """Integers, flags and sizes share a stack of words. There is one more for each other dtype."""

    def __init__(self, frames: Sequence[Sequence[Aval]]) -> None:
        """`frames` has the types of what each call saves."""
        avals = [aval for frame in frames for aval in frame]
        self.is_fixed = not any(map(_open_axes, avals))
        widest = [aval.dtype.itemsize for aval in avals if _is_word(aval)]
        widest += [] if self.is_fixed else [default_dtype(int).itemsize]
        self._word = np.dtype(f"i{max(widest, default=4)}")
        dtypes = {str(aval.dtype): aval.dtype for aval in avals if not _is_word(aval)}
        self.types = {
            name: core.ShapedArray((symbols.existential(),), dtype)
            for name, dtype in {_WORDS: self._word, **dtypes}.items()
        }
        # Each stack may have been filled by the calls that save the most on it.
        self.bytes_per_level = sum(
            max((self._fixed_items(frame, name) for frame in frames), default=0)
            * aval.dtype.itemsize
            for name, aval in self.types.items()
        )

    def _fixed_items(self, frame: Iterable[Aval], stack: str) -> int:
        if stack == _WORDS:
            return sum(_is_word(aval) + len(_open_axes(aval)) for aval in frame)
        own = (x for x in frame if not _is_word(x) and str(x.dtype) == stack and not _open_axes(x))
        return sum(math.prod(aval.shape) for aval in own)

    def push(self, stacks: Stacks, values: Sequence[jax.Array], avals: Sequence[Aval]) -> Stacks:
        numbers: dict[str, list[jax.Array]] = {name: [] for name in stacks}
        rows: dict[str, list[jax.Array]] = {name: [] for name in stacks}
        for value, aval in zip(values, avals):
            name = _WORDS if _is_word(aval) else str(aval.dtype)
            item = cast(value, self.types[name].dtype)
            if aval.shape:
                item = symbols.measured(symbols.retyped(item, with_open_sizes(aval).shape))
                extents = (symbols.as_integer(item.shape[axis]) for axis in _open_axes(aval))
                numbers[_WORDS] += [cast(extent, self._word) for extent in extents]
                rows[name].append(gathering.reshaped(item, (math.prod(item.shape),)))
            else:
                numbers[name].append(item)
        pushed = dict(stacks)
        for name, stack in stacks.items():
            with widths.wide():
                parts = [*rows[name], *([jnp.stack(numbers[name])] if numbers[name] else [])]
            if parts:
                joined = lax.concatenate([symbols.measured(stack), *parts], 0)
                pushed[name] = as_type(joined, self.types[name])
        return pushed

    def pop(self, stacks: Stacks, avals: Sequence[Aval]) -> tuple[Stacks, list[jax.Array]]:
        rest, numbers = dict(stacks), {}

        def take(name: str, count: Dim) -> jax.Array:
            below = symbols.bound(sizes.actual_size(rest[name], 0) - symbols.as_integer(count))
            whole = symbols.retyped(rest[name], [below + count])
            # The derivative of a split appends, where that of a slice would copy the stack.
            lower, top = lax.split(whole, [below, count])
            rest[name] = as_type(lower, self.types[name])
            return top

        for name in stacks:
            own = [aval for aval in avals if name == _WORDS or not aval.shape]
            if count := self._fixed_items(own, name):
                top = take(name, count)
                numbers[name] = iter([lax.index_in_dim(top, k, 0, False) for k in range(count)])
        values, shapes = {}, {}
        for k, aval in enumerate(avals):
            if aval.shape:
                shapes[k] = list(aval.shape)
                for axis in _open_axes(aval):
                    shapes[k][axis] = symbols.bound(next(numbers[_WORDS]))
            else:
                values[k] = next(numbers[_WORDS if _is_word(aval) else str(aval.dtype)])
        for k, shape in reversed(shapes.items()):
            values[k] = gathering.reshaped(take(str(avals[k].dtype), math.prod(shape)), shape)
        return rest, [as_type(values[k], aval) for k, aval in enumerate(avals)]
