"""Reads, copies and compiles the blocks that quantisation works on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.graph import Block, Branch, Constant, Node, Op, Value, walk
from barejax.autodiff.reading import is_wider_than_set
from barejax.autodiff.running import trace
from barejax.core.errors import Location
from barejax.core.jax_internals import core, equation_location, x64_enabled
from barejax.jitted.function import Jitted
from barejax.jitted.options import JitOptions

# For a node, None to keep it, or the block without parameters that stands for it.
Change = Callable[[Node], Block | None]


def is_array(value: Value) -> bool:
    """Whether NumPy could hold it: it has a fixed shape, and is no key or token."""
    aval = value.array_type
    if not isinstance(aval, core.ShapedArray) or not isinstance(aval.dtype, np.dtype):
        return False
    return all(isinstance(size, int) for size in aval.shape)


def is_float(value: Value) -> bool:
    aval = value.array_type
    return isinstance(aval, core.ShapedArray) and jnp.issubdtype(aval.dtype, jnp.floating)


def is_quantizable(value: Value) -> bool:
    return is_float(value) and is_array(value) and value.aval.size > 0


def numbers(constant: Value) -> np.ndarray:
    assert isinstance(constant, Constant)
    return np.asarray(constant.data, constant.aval.dtype).astype(np.float64)


def variables(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not isinstance(value, Constant)]


def location(node: Node) -> Location | None:
    return equation_location(node.equation)


def all_blocks(block: Block) -> list[Block]:
    return [block, *(inner for node in walk(block.nodes) for inner in node.blocks)]


def append(fn: Callable[..., object], inputs: Sequence[Value], nodes: list[Node]) -> Value:
    """Adds a call of `fn` to `nodes`, and gives its result, which need not be an array."""
    result = Value()
    nodes.append(Op(lambda *operands: [fn(*operands)], list(inputs), [result]))
    return result


def compact(array: np.ndarray) -> np.ndarray:
    """`array` with a size of 1 along each axis on which it does not vary."""
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if (array == first).all():
            array = first
    return array


class Copier:
    """Copies blocks with new values, and replaces the nodes that `change` picks."""

    def __init__(self, change: Change = lambda _: None) -> None:
        self._change = change
        self._names: dict[Value, Value] = {}

    def block(self, block: Block) -> Block:
        copy = Block(self._fresh(block.params))
        copy.results = self.call(block, copy.params, copy.nodes)
        return copy

    def call(self, block: Block, arguments: Sequence[Value], nodes: list[Node]) -> list[Value]:
        """Appends to `nodes` what `block` does with `arguments`, and gives its results."""
        self._names.update(zip(block.params, arguments, strict=True))
        for node in block.nodes:
            if instead := self._change(node):
                self._names.update(zip(node.outputs, self.call(instead, [], nodes), strict=True))
            else:
                nodes.append(self._node(node))
        return self._named(block.results)

    def _node(self, node: Node) -> Node:
        inputs, outputs = self._named(node.inputs), self._fresh(node.outputs)
        if isinstance(node, Op):
            return replace(node, inputs=inputs, outputs=outputs)
        blocks = list(map(self.block, node.blocks))
        if isinstance(node, Branch):
            return replace(node, index=inputs[0], blocks=blocks, outputs=outputs)
        count, test = len(node.initial), node.test and blocks[1]
        initial, scanned = inputs[:count], inputs[count:]
        return replace(
            node, initial=initial, scanned=scanned, body=blocks[0], test=test, outputs=outputs
        )

    def _named(self, values: Sequence[Value]) -> list[Value]:
        return [self._names.get(value, value) for value in values]

    def _fresh(self, values: Sequence[Value]) -> list[Value]:
        self._names.update({value: Value(value.array_type) for value in values})
        return self._named(values)


def compiled(block: Block) -> Jitted[..., list[Any]]:
    """`block` as a function from `barejax.jit`, which gives the leaves of its results."""
    jaxpr = trace(block)
    dtypes = [aval.dtype for aval in jaxpr.in_avals]
    run = core.jaxpr_as_fun(jaxpr)

    def quantized(*arguments: ArrayLike) -> list[Array]:
        return run(
            *(
                lax.convert_element_type(x, dtype) if isinstance(dtype, np.dtype) else x
                for x, dtype in zip(arguments, dtypes, strict=True)
            )
        )

    x64 = x64_enabled() or is_wider_than_set(jaxpr)
    return Jitted(quantized, JitOptions(capture="trace", shapes="static", x64=x64))
