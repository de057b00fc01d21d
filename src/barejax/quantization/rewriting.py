"""Puts the int8 layers in the place of the operations that they stand for.

Each layer's result is defined both in int8 and as a float, and so is its error. Pruning then
leaves whichever is read.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.autodiff.graph import Block, Branch, Node, Op, Value
from barejax.autodiff.reading import at
from barejax.autodiff.running import Scope, run
from barejax.core.jax_internals import core
from barejax.quantization.blocks import append, variables
from barejax.quantization.constants import with_small_constants
from barejax.quantization.grids import Coded, Grid
from barejax.quantization.layers import Calibration, Layer, Move
from barejax.quantization.planning import Plan

_SQUARES = core.ShapedArray((2,), np.dtype(np.float32))


class Rewriter:
    """Rewrites a block and those within it."""

    def __init__(self, plans: Mapping[Block, Plan], found: Mapping[Block, Calibration]) -> None:
        self._plans, self._found = plans, found
        # In each new block: for a layer, the sums of the squares of its error and of its result.
        self.errors: dict[Block, dict[Value, Layer]] = defaultdict(dict)
        self.origins: dict[Node, Op | Layer] = {}  # What each new node stands for.

    def block(self, block: Block) -> Block:
        plan, found, new = self._plans[block], self._found[block], Block()
        coded: dict[Value, Value] = {}

        def in_int8(value: Value, reader: Op | None = None) -> Value:
            if value not in coded:
                coded[value] = append(_at(reader, found.grids[value].quantize), [value], new.nodes)
            return coded[value]

        for param in block.params:
            if param in plan.ends:
                new.params.append(Value(core.ShapedArray(param.aval.shape, np.dtype(np.int8))))
                code = partial(Coded, grid=found.grids[param])
                coded[param] = append(code, new.params[-1:], new.nodes)
                new.nodes.append(_as_float(coded[param], param, None))
            else:
                new.params.append(param)
        layers = {layer.ops[-1]: layer for layer in plan.layers}
        for node in block.nodes:
            if isinstance(node, Op) and (layer := layers.get(node)):
                operands = [in_int8(x, layer.ops[0]) for x in layer.inputs]
                coded |= self._layer(layer, operands, found, new)
            else:
                new.nodes.append(self._node(node))
        new.results = [
            append(lambda y: y.array, [in_int8(x)], new.nodes) if x in plan.ends else x
            for x in block.results
        ]
        return new

    def _node(self, node: Node) -> Node:
        if isinstance(node, Op):
            op = with_small_constants(node)
            self.origins[op] = node
            return op
        blocks = list(map(self.block, node.blocks))
        if isinstance(node, Branch):
            return replace(node, blocks=blocks)
        return replace(node, body=blocks[0], test=node.test and blocks[1])

    def _layer(
        self, layer: Layer, operands: list[Value], found: Calibration, new: Block
    ) -> dict[Value, Value]:
        """Appends the layer to `new`, and gives those of its outputs that have a grid, in int8."""
        first, results, coded = layer.ops[0], [Value() for _ in layer.outputs], {}

        def compute(*given: Any) -> Sequence[object]:
            return layer.compute(given[: len(operands)], given[len(operands) :], found)

        new.nodes.append(Op(_at(first, compute), [*operands, *layer.indices], results))
        self.origins[new.nodes[-1]] = layer
        for result, output in zip(results, layer.outputs):
            new.nodes.append(_as_float(result, output, first))
            if grid := found.grids.get(output):
                coded[output] = append(_at(first, partial(_as_int8, grid)), [result], new.nodes)
        if not (isinstance(layer, Move) and layer.is_exact):
            error, indices = Value(_SQUARES), variables(layer.indices)
            inputs = [coded.get(layer.outputs[0], results[0]), *layer.inputs, *indices]
            squares = partial(_squares, layer, inputs[1:], layer.outputs[0] in found.trimmed)
            new.nodes.append(Op(squares, inputs, [error]))
            self.errors[new][error] = layer
        return coded


def _at(op: Op | None, fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, with its operations put down to the user's line of `op`."""

    def located(*arguments: object) -> object:
        with at(op.equation if op else None):
            return fn(*arguments)

    return located


def _as_int8(grid: Grid, result: Coded) -> Coded:
    return result.as_int8(grid)


def _as_float(result: Value, output: Value, source: Op | None) -> Op:
    return Op(_at(source, lambda x: [x.as_float(output.aval.dtype)]), [result], [output])


def _squares(
    layer: Layer, inputs: list[Value], is_trimmed: bool, result: Coded, *arrays: Array
) -> list[Array]:
    scope = Scope()
    scope.set(inputs, arrays)
    run(layer.ops, scope)
    exact = scope[layer.outputs[0]].astype(np.float32)
    if is_trimmed:
        exact = jnp.clip(exact, *result.grid.points()[[0, -1]].astype(np.float32))
    error = result.as_float(np.float32) - exact
    return [jnp.stack([jnp.sum(error**2), jnp.sum(exact**2)])]
