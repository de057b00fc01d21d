"""Functions that rearrange, join, split and pad arrays, and those that describe them."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.arrays.gathering import flattened, taken
from barejax.capture.numpy import indices, operands, selecting, sized
from barejax.capture.numpy.table import (
    Array,
    Arrays,
    Axes,
    Entry,
    Identity,
    Raw,
    Role,
    Shape,
    Value,
    add,
    implements,
    namesakes,
)
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import holds_traced, is_array, is_kind, traceable
from barejax.core.jax_internals import Dim, core

_TRANSPOSE, _FLIP, _RESHAPE = Identity.TRANSPOSE, Identity.FLIP, Identity.RESHAPE

namesakes("transpose", "a:array axes", identity=_TRANSPOSE)
namesakes("matrix_transpose linalg.matrix_transpose", "x:array", identity=_TRANSPOSE)
namesakes("swapaxes", "a:array axis1 axis2", identity=_TRANSPOSE)
namesakes("moveaxis", "a:array source destination", identity=_TRANSPOSE)
namesakes("rollaxis", "a:array axis start", identity=_TRANSPOSE)
namesakes("flip", "m:array axis", identity=_FLIP)
namesakes("fliplr flipud", "m:array", identity=_FLIP)
namesakes("rot90", "m:array k axes", identity=_FLIP)
namesakes("expand_dims", "a:array axis", identity=_RESHAPE)
namesakes("atleast_1d atleast_2d atleast_3d", "arys:array", identity=_RESHAPE)
namesakes("diagonal", "a:array offset axis1 axis2", identity=Identity.VIEW)
namesakes("linalg.diagonal", "x:array offset", identity=Identity.VIEW)
namesakes("broadcast_arrays", "args:array")
namesakes("broadcast_shapes", "args:sizes", identity=Identity.CONSTANT)
namesakes("append", "arr:promoted values:promoted axis")
namesakes("tile", "A:array reps:sizes")
namesakes("unpackbits", "a:array axis count bitorder")


@implements("broadcast_to", checks_itself=True, identity=Identity.VIEW)
def _broadcast_to(array: Array, shape: Shape) -> jax.Array:
    return operands.broadcast(array, shape)


@implements("squeeze", identity=_RESHAPE)
def _squeeze(a: Array, axis: Axes = None) -> jax.Array:
    if axis is None:
        axis = [k for k, size in enumerate(a.shape) if not size >= 2 and size >= 1]
    return lax.squeeze(a, operands.axes_of(axis, a.ndim))


@implements("reshape", checks_itself=True, identity=_RESHAPE)
def _reshape(a: Array, shape: Raw, order: str = "C") -> jax.Array:
    sizes = list(shape) if isinstance(shape, list | tuple) or is_array(shape) else [shape]  # type: ignore[arg-type]
    sizes = [size if holds_traced(size) else max(int(size), -1) for size in sizes]
    if order == "F":
        return _reshape(a.T, sizes[::-1]).T
    return jnp.asarray(sized.checked_reshape(a, sized.either(jnp.reshape, sized.reshape, a, sizes)))


@implements("ravel", identity=Identity.RAVEL)
def _ravel(a: Array, order: str = "C") -> jax.Array:
    return sized.either(jnp.ravel, flattened, a.T if order == "F" else a)


@implements("resize")
def _resize(a: Array, new_shape: Shape) -> jax.Array:
    shape = new_shape if isinstance(new_shape, Sequence) else [new_shape]
    if operands.has_no_items(a):
        return jnp.zeros(shape, a.dtype)
    indices.require_items(a.size)
    places = jnp.arange(math.prod(shape)) % traceable(a.size)
    return gathering.reshaped(flattened(a)[places], shape)


@implements("diag")
def _diag(v: Array, k: int = 0) -> jax.Array:
    return jnp.diag(v, k)


@implements("roll")
def _roll(a: Array, shift: Raw, axis: Axes = None) -> jax.Array:
    shift = jax.tree.map(traceable, shift)
    if holds_traced(shift):  # JAX would cut it to 32 bits before it takes the remainder.
        axes = None if axis is None else np.atleast_1d(axis)
        sizes = [a.size] if axes is None else [a.shape[k] for k in axes]
        lengths = jnp.stack([jnp.maximum(symbols.as_integer(size), 1) for size in sizes])
        shift = jnp.asarray(shift).astype(lengths.dtype) % lengths
        axis = axis if axes is None else tuple(np.broadcast_to(axes, shift.shape).tolist())
    return jnp.roll(a, shift, axis)


def _joining(
    join: Callable[..., jax.Array], arrays: Any, result: np.dtype, *axis: int | None
) -> jax.Array:
    if is_array(arrays):
        check(
            traceable(arrays.shape[0]) == 0, lambda: ValueError("need at least one array to join")
        )
    return join(jax.tree.map(lambda x: operands.converted(x, result), arrays), *axis)


@implements("concatenate")
def _concatenate(arrays: Arrays, axis: int | None = 0, *, result: np.dtype) -> jax.Array:
    return _joining(jnp.concatenate, arrays, result, axis)


@implements("stack")
def _stack(arrays: Arrays, axis: int = 0, *, result: np.dtype) -> jax.Array:
    return _joining(jnp.stack, arrays, result, axis)


def _stacking(join: Callable[..., jax.Array], /, tup: Arrays, *, result: np.dtype) -> jax.Array:
    return _joining(join, tup, result)


for _name in ("hstack", "vstack", "dstack", "column_stack"):
    implements(_name)(functools.partial(_stacking, getattr(jnp, _name)))
implements("row_stack")(functools.partial(_stacking, jnp.vstack))


@implements("block")
def _block(arrays: Raw, *, result: np.dtype) -> jax.Array:
    return _joining(jnp.block, arrays, result)


def _cuts(size: Dim, parts: Any, is_even: bool) -> list[object]:
    if isinstance(parts, list | tuple) or is_array(parts):
        return list(parts)  # type: ignore[arg-type]
    if holds_traced(parts):
        raise unsupported(
            "the number of parts must be a constant, and is known only at run time",
            "Make it a constant or a static argument, or take slices in a loop.",
        )
    each, extra = divmod(size, int(parts))
    if is_even:
        error = ValueError("array split does not result in an equal division")
        check(traceable(extra) != 0, lambda: error)
    return [k * each + (0 if is_even else core.min_dim(k, extra)) for k in range(1, int(parts))]


def _split(is_even: bool, /, ary: Array, indices_or_sections: Raw, axis: int = 0) -> list[object]:
    cuts = [None, *_cuts(ary.shape[axis], indices_or_sections, is_even), None]
    return [(*[slice(None)] * (axis % ary.ndim), slice(*ends)) for ends in pairwise(cuts)]


def _split_along(axis: int, /, ary: Array, indices_or_sections: Raw) -> list[object]:
    least = 1 if axis == 1 else axis // 2 + 2
    check(ary.ndim < least, lambda: ValueError(f"this split needs {least} or more dimensions"))
    return _split(True, ary, indices_or_sections, min(axis, ary.ndim - 1))


implements("split", checks_itself=True, identity=Identity.SUBSCRIPT)(
    functools.partial(_split, True)
)
implements("array_split", checks_itself=True, identity=Identity.SUBSCRIPT)(
    functools.partial(_split, False)
)
for _axis, _name in enumerate(("vsplit", "hsplit", "dsplit")):
    implements(_name, checks_itself=True, identity=Identity.SUBSCRIPT)(
        functools.partial(_split_along, _axis)
    )


@implements("unstack", identity=Identity.SUBSCRIPT)
def _unstack(x: Array, axis: int = 0) -> tuple[object, ...]:
    return tuple((*[slice(None)] * (axis % x.ndim), k) for k in range(x.shape[axis]))


@implements("trim_zeros", identity=Identity.SUBSCRIPT)
def _trim_zeros(filt: Array, trim: str = "fb") -> slice:
    if filt.ndim != 1:
        raise unsupported("`np.trim_zeros` takes one axis in compiled code", "Slice the array.")
    return selecting.between_zeros(filt, trim)


@implements("lib.stride_tricks.sliding_window_view", checks_itself=True, identity=Identity.VIEW)
def _sliding_windows(x: Array, window_shape: Shape, axis: Axes = None) -> jax.Array:
    sizes = window_shape if isinstance(window_shape, Sequence) else [window_shape]
    for size, along in zip(sizes, operands.axes_of(axis, x.ndim), strict=True):
        count = x.shape[along] - size + 1
        check(traceable(count) < 1, lambda: ValueError("the window is larger than the array"))
        places = jnp.arange(core.max_dim(count, 0))[:, None] + jnp.arange(size)
        x = jnp.moveaxis(taken(x, places, along), along + 1, -1)
    return x


REPEATING_MODES = ("wrap", "reflect", "symmetric")


def _pairs(widths: Dim | Sequence[Dim], rank: int) -> np.ndarray:
    return np.broadcast_to(np.array(widths, object), (rank, 2))


def repeated(array: jax.Array, pad_width: Dim | Sequence[Dim], mode: str) -> jax.Array:
    """`array`, padded in one of `REPEATING_MODES`. JAX's counts the repeats in Python."""
    for axis, (size, (before, after)) in enumerate(zip(array.shape, _pairs(pad_width, array.ndim))):
        indices.require_items(size)
        places, count = jnp.arange(before + size + after) - traceable(before), traceable(size)
        if mode == "wrap":
            places %= count
        else:
            last = 2 * count - (2 if mode == "reflect" else 1)  # It mirrors the first item.
            places %= jnp.maximum(last + (mode == "symmetric"), 1)
            places = jnp.minimum(places, last - places)
        array = taken(array, places, axis)
    return array


@implements("pad")
def _pad(
    array: Array,
    pad_width: Shape,
    mode: str = "constant",
    constant_values: Value | None = None,
    end_values: object = None,
    stat_length: object = None,
    reflect_type: str | None = None,
) -> jax.Array:
    if not isinstance(mode, str) or isinstance(pad_width, dict):
        raise unsupported("`np.pad` cannot take a function or a dict", "Name one of its modes.")
    for size, pair in zip(array.shape, _pairs(pad_width, array.ndim)):
        if mode not in ("constant", "empty") and not symbols.is_sure(lambda: size >= 1):  # noqa: B023
            is_stretched = (traceable(size) == 0) & (traceable(sum(pair)) > 0)
            check(is_stretched, lambda: ValueError(f"can't extend an empty axis in mode {mode}"))
    is_open = holds_traced((array.shape, pad_width) if mode == "wrap" else pad_width)
    is_open |= symbols.is_data_sized(array)
    if mode in REPEATING_MODES and is_open and reflect_type != "odd":
        return repeated(array, pad_width, mode)
    if is_kind(array, {"linear_ramp": "iu", "maximum": "c", "minimum": "c"}.get(mode, "")):
        raise unsupported(f'the mode "{mode}" cannot pad {array.dtype}', "Pad real floats.")
    given = {"stat_length": stat_length, "reflect_type": reflect_type, "end_values": end_values}
    if constant_values is not None:
        given["constant_values"] = operands.converted(constant_values, array.dtype)
    options = {name: value for name, value in given.items() if value is not None}
    return jnp.pad(array, pad_width, "constant" if mode == "empty" else mode, **options)  # type: ignore[arg-type]


@implements("packbits")
def _pack_bits(a: Array, axis: int | None = None, bitorder: str = "big") -> jax.Array:
    return sized.packed_bits(jnp.atleast_1d(a != 0), axis, bitorder)


@implements("shape", identity=Identity.CONSTANT)
def _shape(a: Value) -> tuple[Dim, ...]:
    return operands.shape_of(a)


@implements("size", identity=Identity.CONSTANT)
def _size(a: Value, axis: Axes = None) -> Dim:
    shape = operands.shape_of(a)
    return math.prod(shape[k] for k in operands.axes_of(axis, len(shape)))


def _of_types(names: str, parameters: str) -> None:
    """Enters functions whose results follow from types and ranks, which stand-ins have too."""
    roles = dict.fromkeys([*parameters.split(), "rehearsed"], Role.RAW)
    for name in names.split():
        add(Entry(f"numpy.{name}", lambda *_, rehearsed, **__: rehearsed, roles, Identity.CONSTANT))


_of_types("ndim", "a")
_of_types("iscomplexobj isrealobj", "x")
_of_types("isscalar", "element")
_of_types("iterable", "y")
_of_types("can_cast", "from_ to")
_of_types("common_type", "arrays")
_of_types("result_type", "arrays_and_dtypes")
