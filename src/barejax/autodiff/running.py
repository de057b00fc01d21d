"""Converts blocks back to JAX, by running them on tracers."""

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from barejax.autodiff.graph import Block, Branch, Constant, Loop, Node, Op, Value
from barejax.autodiff.reading import at
from barejax.core import jax_internals
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim
from barejax.core.sizes import retype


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
            weak = value.aval is not None and value.aval.weak_type
            self._arrays[value] = with_weakness(array, True) if weak else array

    def inner(self) -> "Scope":
        return Scope(ChainMap({}, self._arrays))


def with_weakness(array: Any, weak: bool) -> Any:
    aval = jax.typeof(array)
    if aval.weak_type == weak:
        return array
    return jax_internals.lax._convert_element_type(array, aval.dtype, weak_type=weak)


def trace(block: Block) -> ClosedJaxpr:
    avals = [param.aval for param in block.params]
    return jax_internals.trace_flat(partial(call, block, Scope()), avals)


def call(block: Block, outer: Scope, *arguments: Any) -> list[Any]:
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


def _branch(node: Branch, scope: Scope) -> Any:
    return lax.switch(scope[node.index], [partial(call, block, scope) for block in node.blocks])


def _loop(node: Loop, scope: Scope) -> Any:
    carries, test = len(node.initial), node.test

    def iteration(state: Any, rows: Any) -> Any:
        results = call(node.body, scope, *state, *rows)
        return results[:carries], results[carries:]

    def goes_on(state: Any) -> Any:
        assert test is not None
        inner = scope.inner()
        inner.set(node.body.params, state)
        return call(test, inner)[0]

    initial = scope.get(node.initial)
    if test:
        return while_loop(goes_on, lambda state: iteration(state, [])[0], initial)
    state, rows = scan(iteration, initial, scope.get(node.scanned), node.length, node.reverse)
    return [*state, *rows]


def _strong(state: Any) -> Any:
    """JAX traces a loop's body a second time when a carried value stops being weak."""
    return jax.tree.map(lambda array: with_weakness(array, False), state)


def while_loop(test: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    return lax.while_loop(test, lambda state: _strong(body(state)), _strong(state))


def scan(iteration: Callable[..., Any], state: Any, rows: Any, length: Dim, reverse: bool) -> Any:
    """`lax.scan`, which takes a symbolic length only from an array."""

    def body(state: Any, items: Any) -> Any:
        state, results = iteration(state, items[0])
        return _strong(state), results

    if jax.export.is_symbolic_dim(length):
        return lax.scan(body, _strong(state), (rows, lax.empty((length,), bool)), reverse=reverse)
    return lax.scan(body, _strong(state), (rows, None), length, reverse)


def index_aval() -> Aval:
    return jax_internals.core.ShapedArray((), jax.dtypes.canonicalize_dtype(int))


def index(value: Any) -> Any:
    return jnp.asarray(value, index_aval().dtype)


def _with_a_row(array: Any) -> Any:
    """JAX indexes only an axis that it knows not to be empty."""
    length = jax_internals.core.max_dim(array.shape[0], 1)
    return array if length == array.shape[0] else retype(array, (length, *array.shape[1:]))


def row(array: Any, position: Any) -> Any:
    array = _with_a_row(array)
    starts = [position] + [index(0)] * (array.ndim - 1)
    sizes = (1, *array.shape[1:])
    return lax.squeeze(lax.dynamic_slice_p.bind(array, *starts, slice_sizes=sizes), [0])


def with_row(array: Any, position: Any, new: Any) -> Any:
    starts = [position] + [index(0)] * (array.ndim - 1)
    result = lax.dynamic_update_slice_p.bind(_with_a_row(array), lax.expand_dims(new, [0]), *starts)
    return result if result.shape == array.shape else retype(result, array.shape)


def unflatten(values: Sequence[Any], present: Iterable[bool], missing: Any = None) -> list[Any]:
    """Spreads `values` over the places that are `present`."""
    remaining = iter(values)
    return [next(remaining) if here else missing for here in present]
