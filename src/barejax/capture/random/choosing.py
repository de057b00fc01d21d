"""`choice`, `shuffle` and the permutations. Each draws positions, and then picks the items."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.array_utils import normalize_axis_index

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.python import indexing
from barejax.capture.random import integers, polyfills
from barejax.capture.random import parameters as given
from barejax.capture.random.parameters import Shape, Values, fail_where
from barejax.capture.random.samplers import selections
from barejax.capture.random.streams import GENERATOR, LEGACY, Stream, method
from barejax.capture.state import symbols
from barejax.capture.state.failures import raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Dimension,
    GrowingList,
    InPool,
    Tracer,
    is_array,
    is_integer,
    is_numeric,
    traceable,
)
from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import resize, surely_at_least


def _count(size: Any) -> Values:
    """A size or an integer, as a scalar of 64 bits."""
    is_traced = isinstance(size, Tracer | Dimension)
    return jnp.asarray(traceable(size), np.int64) if is_traced else np.int64(size)


def _numbers(values: Values) -> Array:
    if not is_numeric(values):
        raise unsupported(
            f"a random selection of {values.dtype} is no array that compiled code can hold",
            "Draw positions, and use them to index a list or a tuple.",
        )
    return jnp.asarray(traceable(values))


def _taken(items: Values, positions: Array, axis: int) -> Array:
    array = _numbers(items)
    if isinstance(positions.size, int) and positions.size == 0:
        shape = (*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :])
        return jnp.zeros(shape, array.dtype)
    return jnp.take(_with_items(array, axis), positions, axis, mode="clip")


def _with_items(array: Array, *axes: int) -> Array:
    """JAX takes from no axis that may be empty."""
    sizes = enumerate(array.shape)
    return resize(array, [n + (k in axes and not surely_at_least(n, 1)) for k, n in sizes])


def _order(stream: Stream, *shape: Dim) -> Array:
    return stream.fill(selections.orders, shape, np.int64)


def _axis(axis: Any, array: Values) -> int:
    with given.as_numpy_would():
        return normalize_axis_index(axis, array.ndim)


def _weights(stream: Stream, p: object, population: Values) -> Values:
    dtype = given.values_of(p).dtype
    precision = jnp.finfo(dtype if dtype.kind == "f" else np.float64).eps
    weights = given.converted(p, np.float64)
    quote, word = ("'", "probabilities") if stream.is_legacy else ("", "Probabilities")
    if weights.ndim != 1:
        raise raised(ValueError(f"{quote}p{quote} must be 1-dimensional"))
    message = f"{quote}a{quote} and {quote}p{quote} must have same size"
    fail_where(_count(weights.shape[0]) != population, message)
    total = weights.sum()
    fail_where(total != total, f"{word} contain NaN")
    fail_where(weights < 0, f"{word} are not non-negative")
    fail_where(abs(total - 1) > math.sqrt(precision), f"{word} do not sum to 1")
    return weights


def _distinct(
    stream: Stream, population: Any, wanted: Dim, weights: Values, shuffle: bool
) -> Array:
    setting = "'replace=False'" if stream.is_legacy else "replace is False"
    message = f"Cannot take a larger sample than population when {setting}"
    fail_where(_count(wanted) > _count(population), message)
    if weights is not None:
        fail_where((weights > 0).sum() < _count(wanted), "Fewer non-zero entries in p than size")
        return stream.fill(selections.weighted_distinct, (wanted,), np.int64, weights)
    if stream.is_legacy:
        return _taken(_order(stream, symbols.count_of(population)), jnp.arange(wanted), 0)
    return stream.fill(
        selections.distinct, (wanted,), np.int64, _count(population), shuffle=shuffle
    )


def _positions(
    stream: Stream, population: Any, shape: Shape, replace: bool, p: object, shuffle: bool
) -> Array:
    weights = None if p is None else _weights(stream, p, _count(population))
    if not replace:
        return _distinct(stream, population, math.prod(shape), weights, shuffle).reshape(shape)
    if weights is not None:
        return stream.fill(selections.weighted, shape, np.int64, weights)
    return integers.between(stream, 0, population, shape, np.dtype(np.int64), False)


@method(GENERATOR)
def _choice(
    stream: Stream,
    a: object,
    size: object = None,
    replace: object = True,
    p: object = None,
    axis: int = 0,
    shuffle: object = True,
) -> object:
    options = given.flag(replace, "replace"), p, given.flag(shuffle, "shuffle")
    with given.wide():
        items, shape = given.values_of(a), () if size is None else given.shape_of(size)
        if (stream.is_legacy and items.ndim > 1) or not (items.ndim or is_integer(items)):
            raise raised(ValueError("a must be 1-dimensional or an integer"))
        if items.ndim:
            population = items.shape[axis := _axis(axis, items)]
        else:
            population = read(a) if isinstance(items, Tracer) else int(items)
        wrong = "cannot be empty" if items.ndim else "must be greater than 0"
        name = "'a'" if stream.is_legacy and items.ndim else "a"
        is_drawn = _count(math.prod(shape)) != 0
        fail_where(
            (_count(population) <= 0) & is_drawn, f"{name} {wrong} unless no samples are taken"
        )
        drawn = _positions(stream, population, shape, *options)
        is_object = not is_numeric(items) and items.ndim == 1 and size is None
        if items.ndim and not is_object:
            drawn = _taken(items, drawn, axis)
    result = given.result(drawn, is_number=size is None and (is_object or not items.ndim))
    return indexing.get_item(list(items), result) if is_object else result


@method(LEGACY, names="choice")
def _legacy_choice(
    stream: Stream, a: object, size: object = None, replace: object = True, p: object = None
) -> object:
    return _choice(stream, a, size, replace, p)


@method(GENERATOR)
def _permutation(stream: Stream, x: object, axis: int = 0) -> Array:
    with given.wide():
        if is_integer(count := read_all(x)):
            drawn = _order(stream, symbols.count_of(count))
        else:
            items = given.values_of(x)
            axis = _axis(axis, items)
            drawn = _taken(items, _order(stream, items.shape[axis]), axis)
    return given.result(drawn)


@method(LEGACY, names="permutation")
def _legacy_permutation(stream: Stream, x: object) -> Array:
    return _permutation(stream, x)


@method(GENERATOR)
def _shuffle(stream: Stream, x: object, axis: int = 0) -> None:
    if is_array(x := force(x)):
        if not any(isinstance(size, int) and size == 0 for size in x.shape):
            indexing.set_item(x, ..., _permutation(stream, x, axis))
    elif isinstance(x, tuple | str | range):
        raise raised(TypeError(f"'{type(x).__name__}' object does not support item assignment"))
    elif isinstance(x, list | GrowingList | InPool) and axis == 0:
        order = _permutation(stream, dispatch.call(len, x))
        dispatch.call(polyfills.reorder, x, order)
    else:
        raise unsupported(
            f"a {type(x).__name__} cannot be shuffled along axis {axis} in compiled code",
            "Shuffle an array of numbers, or a list.",
        )


@method(LEGACY, names="shuffle")
def _legacy_shuffle(stream: Stream, x: object) -> None:
    _shuffle(stream, x)


@method(GENERATOR)
def _permuted(stream: Stream, x: object, *, axis: int | None = None, out: object = None) -> object:
    with given.wide():
        items = _numbers(given.values_of(x))
        if axis is None and items.ndim > 1:
            raise unsupported(
                "`permuted` with no axis follows the array's order in memory, which is not fixed",
                "Use `rng.permutation(x.ravel()).reshape(x.shape)`.",
            )
        rows = jnp.moveaxis(items, along := _axis(axis or 0, items), -1)
        order, axes = _order(stream, *rows.shape), range(rows.ndim)
        picked = jnp.take_along_axis(
            _with_items(rows, *axes), _with_items(order, *axes), -1, mode="clip"
        )
        drawn = jnp.moveaxis(resize(picked, rows.shape), -1, along)
    if out is None:
        return given.result(drawn)
    indexing.set_item(out, ..., given.result(drawn))
    return out
