"""Converts blocks back to JAX, by running them on tracers."""

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.graph import Block, Branch, Constant, Loop, Node, Op, Value
from barejax.autodiff.reading import at
from barejax.core import jax_internals
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Dimension, convert_element_type
from barejax.core.sizes import retype

_T = TypeVar("_T")
_Carry = TypeVar("_Carry")
_Rows = TypeVar("_Rows")
_Results = TypeVar("_Results")


class Scope:
    """An environment: the array that each value stands for in one block."""

    def __init__(self, arrays: MutableMapping[Value, Any] | None = None) -> None:
        self._arrays = {} if arrays is None else arrays

    def __getitem__(self, value: Value) -> Any:
        return value.data if isinstance(value, Constant) else self._arrays[value]

    def get(self, values: Iterable[Value]) -> list[Any]:
        return [self[value] for value in values]

    def set(self, values: Iterable[Value], arrays: Iterable[Any]) -> None:
        for value, array in zip(values, arrays, strict=True):
            # A custom rule is traced later, and promotes types by whether they are weak.
            weak = value.array_type is not None and value.array_type.weak_type
            self._arrays[value] = with_weakness(array, True) if weak else array

    def inner(self) -> "Scope":
        return Scope(ChainMap({}, self._arrays))


def with_weakness(array: Array, weak: bool) -> Array:
    aval = jax.typeof(array)
    if aval.weak_type == weak:
        return array
    return convert_element_type(array, aval.dtype, weak)


def trace(block: Block) -> ClosedJaxpr:
    avals = [param.aval for param in block.params]
    return jax_internals.trace_flat(partial(call, block, Scope()), avals)


def call(block: Block, outer: Scope, *arguments: object) -> list[Array]:
    scope = outer.inner()
    scope.set(block.params, arguments)
    run(block.nodes, scope)
    return scope.get(block.results)


def run(nodes: Iterable[Node], scope: Scope) -> None:
    for node in nodes:
        if isinstance(node, Op):
            arrays = node.apply(*scope.get(node.inputs))
        else:
            with at(node.equation):
                arrays = _branch(node, scope) if isinstance(node, Branch) else _loop(node, scope)
        scope.set(node.outputs, arrays)


def _branch(node: Branch, scope: Scope) -> Sequence[Array]:
    return lax.switch(scope[node.index], [partial(call, block, scope) for block in node.blocks])


def _loop(node: Loop, scope: Scope) -> Sequence[Array]:
    carries, test = len(node.initial), node.test

    def iteration(state: Sequence[Array], rows: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        results = call(node.body, scope, *state, *rows)
        return results[:carries], results[carries:]

    def goes_on(state: Sequence[Array]) -> Array:
        assert test is not None
        inner = scope.inner()
        inner.set(node.body.params, state)
        return call(test, inner)[0]

    initial = scope.get(node.initial)
    if node.length is None:
        return while_loop(goes_on, lambda state: iteration(state, [])[0], initial)
    state, rows = scan(iteration, initial, scope.get(node.scanned), node.length, node.reverse)
    return [*state, *rows]


def _strong(state: _Carry) -> _Carry:
    """JAX traces a loop's body a second time when a carried value stops being weak."""
    return jax.tree.map(lambda array: with_weakness(array, False), state)


def while_loop(
    test: Callable[[_Carry], ArrayLike], body: Callable[[_Carry], _Carry], state: _Carry
) -> _Carry:
    return lax.while_loop(test, lambda state: _strong(body(state)), _strong(state))


def scan(
    iteration: Callable[[_Carry, _Rows], tuple[_Carry, _Results]],
    state: _Carry,
    rows: _Rows,
    length: Dim,
    reverse: bool,
) -> tuple[_Carry, _Results]:
    """`lax.scan`, which takes a symbolic length only from an array."""

    def body(state: _Carry, items: tuple[_Rows, object]) -> tuple[_Carry, _Results]:
        state, results = iteration(state, items[0])
        return _strong(state), results

    if isinstance(length, Dimension):
        return lax.scan(body, _strong(state), (rows, lax.empty((length,), bool)), reverse=reverse)
    return lax.scan(body, _strong(state), (rows, None), length, reverse)


def index_aval() -> Aval:
    return jax_internals.core.ShapedArray((), jax.dtypes.canonicalize_dtype(int))


def index(value: ArrayLike | Dim) -> Array:
    return jnp.asarray(value, index_aval().dtype)


def _with_a_row(array: Array, count: int) -> Array:
    """JAX indexes only an axis that it knows not to be empty."""
    shape = (*(jax_internals.core.max_dim(n, 1) for n in array.shape[:count]), *array.shape[count:])
    return array if shape == array.shape else retype(array, shape)


def _starts(array: Array, place: Sequence[Array]) -> list[Array]:
    return [*place, *[index(0)] * (array.ndim - len(place))]


def row(array: Array, place: Sequence[Array]) -> Array:
    """`array[*place]`."""
    array, sizes = _with_a_row(array, len(place)), (*[1] * len(place), *array.shape[len(place) :])
    block = lax.dynamic_slice_p.bind(array, *_starts(array, place), slice_sizes=sizes)
    return lax.squeeze(block, range(len(place)))


def with_row(array: Array, place: Sequence[Array], new: Array) -> Array:
    roomy, block = _with_a_row(array, len(place)), lax.expand_dims(new, range(len(place)))
    result = lax.dynamic_update_slice_p.bind(roomy, block, *_starts(array, place))
    return result if result.shape == array.shape else retype(result, array.shape)


def unflatten(values: Sequence[_T], present: Iterable[bool]) -> list[_T | None]:
    """Spreads `values` over the places that are `present`, with None in the others."""
    remaining = iter(values)
    return [next(remaining) if here else None for here in present]
