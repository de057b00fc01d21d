"""Derivatives of reading and writing part of an array, at the cost of that part.

JAX's own rules build a whole array for each, which in a loop would make the cost quadratic.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.graph import Accumulation, Constant, Op
from barejax.core.jax_internals import Aval, Dim, Equation, aval_of
from barejax.core.sizes import retype, retype_p

# Takes the array's cotangent so far, the part's, the indices and the equation's parameters.
Read = Callable[..., Array]
# Takes the result's cotangent, the part's type, the indices and the equation's parameters.
# Gives the cotangents of the old array and of the part.
Write = Callable[..., tuple[Array, Array]]

_COMBINERS = {"scatter-mul": lax.mul, "scatter-min": lax.min, "scatter-max": lax.max}


class IndexPromises(TypedDict):
    """What a gather or scatter may assume of its indices."""

    unique_indices: bool
    indices_are_sorted: bool
    mode: str | lax.GatherScatterMode


def _dynamic_slice(total: Array, part: Array, starts: Sequence[Array], **_: object) -> Array:
    before = lax.dynamic_slice_p.bind(total, *starts, slice_sizes=part.shape)
    return lax.dynamic_update_slice_p.bind(total, before + part, *starts)


def _slice(
    total: Array, part: Array, _: Sequence[object], *, start_indices: Sequence[Dim], **__: object
) -> Array:
    return _dynamic_slice(total, part, [jnp.asarray(start, int) for start in start_indices])


def _gather(
    total: Array,
    part: Array,
    indices: Sequence[Array],
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    **params: Any,
) -> Array:
    numbers = lax.ScatterDimensionNumbers(*dimension_numbers)
    return lax.scatter_add(total, indices[0], part, numbers, **_promises(params))


def _dynamic_update_slice(total: Array, aval: Aval, starts: Sequence[Array]) -> tuple[Array, Array]:
    part = lax.dynamic_slice_p.bind(total, *starts, slice_sizes=aval.shape)
    return lax.dynamic_update_slice_p.bind(total, jnp.zeros_like(part), *starts), part


def _most_of_array(total: Array, aval: Aval, starts: Sequence[Array]) -> tuple[Array, Array]:
    """Stores no zeros, so that what is added to the array next makes it in a single pass."""
    spare = [n - size for n, size in zip(total.shape, aval.shape)]
    corner = [min(max(int(at), 0), most) for at, most in zip(starts, spare)]
    margins = [(at, most - at, 0) for at, most in zip(corner, spare)]
    is_written = lax.pad(jnp.ones(aval.shape, bool), False, margins)
    limits = [at + size for at, size in zip(corner, aval.shape)]
    return lax.select(is_written, jnp.zeros_like(total), total), lax.slice(total, corner, limits)


def _accumulation(total: Array, aval: Aval, starts: Sequence[Array]) -> tuple[Array, Array]:
    return total, lax.dynamic_slice_p.bind(total, *starts, slice_sizes=aval.shape)


def _scatter(
    total: Array, aval: Aval, indices: Sequence[Array], **params: Any
) -> tuple[Array, Array]:
    numbers, promises = params["dimension_numbers"], _promises(params)

    def read(array: Array) -> Array:
        return scattered_to(array, indices[0], aval.shape, params)

    def write(array: Array, part: Array) -> Array:
        return lax.scatter(array, indices[0], part, numbers, **promises)

    part = read(total)
    if not params["unique_indices"]:
        # Of writes to one place only the last counts. Find it by writing serial numbers there.
        serial = jnp.arange(1, aval.size + 1).reshape(aval.shape).astype(aval.dtype)
        total = write(total, serial)
        part = jnp.where(read(total) == serial, part, 0)
    return write(total, jnp.zeros_like(part)), part


def scattered_to(
    array: Array, indices: Array, shape: Sequence[int], params: dict[str, Any]
) -> Array:
    """The elements that a scatter of a part of this shape would reach."""
    numbers, promises = params["dimension_numbers"], _promises(params)
    windows = iter(shape[axis] for axis in numbers.update_window_dims)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = [1 if axis in single else next(windows) for axis in range(array.ndim)]
    gather_numbers = lax.GatherDimensionNumbers(*map(tuple, numbers))
    return lax.gather(array, indices, gather_numbers, window, fill_value=0, **promises)


def as_read_and_write(equation: Equation) -> Callable[..., Array] | None:
    """`x.at[i].max(v)` and its kin in steps that have rules here, if no place is updated twice."""
    combine, params = _COMBINERS.get(equation.primitive.name), equation.params
    if combine is None or not params["unique_indices"]:
        return None
    if not jnp.issubdtype(aval_of(equation.outvars[0]).dtype, jnp.floating):
        return None
    numbers, promises = params["dimension_numbers"], _promises(params)

    def update(array: Array, indices: Array, part: Array) -> Array:
        new = combine(scattered_to(array, indices, part.shape, params), part)
        return lax.scatter(array, indices, new, numbers, **promises)

    return update


def is_view(op: Op) -> bool:
    """Whether the result has the operand's elements, in the same order."""
    is_reshape = op.name == "reshape" and op.params["dimensions"] is None
    return is_reshape or op.name in (retype_p.name, "copy", "squeeze")


def undo_view(view: Op, array: Array) -> Array:
    undo = retype if view.name == retype_p.name else lax.reshape
    return array if view.name == "copy" else undo(array, view.inputs[0].aval.shape)


def _promises(params: dict[str, Any]) -> IndexPromises:
    return IndexPromises(
        unique_indices=params["unique_indices"],
        indices_are_sorted=params["indices_are_sorted"],
        mode=params["mode"],
    )


def read_rule(op: Op) -> Read | None:
    if op.name == "slice":
        strides = op.params["strides"] or ()
        return _slice if all(stride == 1 for stride in strides) and _is_small_part(op) else None
    rules: dict[str, Read] = {"dynamic_slice": _dynamic_slice, "gather": _gather}
    return rules.get(op.name)


def write_rule(op: Op) -> Write | None:
    if op.name == "dynamic_update_slice":
        if isinstance(op, Accumulation):
            return _accumulation
        whole, part = (value.aval.size for value in op.inputs[:2])
        is_most = isinstance(whole, int) and isinstance(part, int) and 2 * part > whole
        starts = op.inputs[2:]
        is_fixed = all(isinstance(x, Constant) and not isinstance(x.data, Array) for x in starts)
        return _most_of_array if is_most and is_fixed else _dynamic_update_slice
    if op.name != "scatter":
        return None
    part = op.inputs[2].aval
    exact_integers = 2 ** jnp.finfo(part.dtype).nmant
    countable = isinstance(part.size, int | np.integer) and part.size < exact_integers
    return _scatter if op.params["unique_indices"] or countable else None


def written_part(op: Op) -> int:
    """Which operand of a write holds the new elements."""
    return 2 if op.name == "scatter" else 1


def _is_small_part(op: Op) -> bool:
    """The padded copies of large parts, as in a stencil, fuse into a single pass."""
    whole, part = op.inputs[0].aval.size, op.outputs[0].aval.size
    return isinstance(part, int) and (not isinstance(whole, int) or 2 * part <= whole)
