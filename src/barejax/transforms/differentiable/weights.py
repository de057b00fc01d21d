"""Cheaper derivatives by values that stay the same throughout a loop, such as weights."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from barejax.transforms.differentiable.cotangents import Cotangent, accumulate, either, unused
from barejax.transforms.differentiable.graph import Block, Loop, Node, Op, Value
from barejax.transforms.differentiable.reading import at
from barejax.transforms.differentiable.running import index, with_row
from barejax.transforms.differentiable.steps import Step, Sweep

_ROWS = 32
_LEAST_WEIGHTS = 256


def hoist_invariants(block: Block, varied: Container[Value]) -> None:
    """Moves before its loop what every trip would compute, and differentiate, alike."""
    original, block.nodes = block.nodes, []
    for node in original:
        for inner in node.blocks:
            hoist_invariants(inner, varied)
        if isinstance(node, Loop):
            body, inside = node.body, set(node.body.params)
            nodes, body.nodes = body.nodes, []
            for each in nodes:
                if inside.isdisjoint(each.inputs) and _can_move(each, varied):
                    block.nodes.append(each)
                else:
                    body.nodes.append(each)
                    inside.update(each.outputs)
        block.nodes.append(node)


def _can_move(node: Node, varied: Container[Value]) -> bool:
    """It does no harm if the loop makes no trip, and makes nothing larger than it was."""
    if (
        not isinstance(node, Op)
        or node.equation.effects
        or node.name.startswith(("custom_", "remat"))
    ):
        return False
    before, after = ([x.aval.size for x in side] for side in (node.inputs, node.outputs))
    static = all(isinstance(size, int) for size in before + after)
    return static and any(x in varied for x in node.outputs) and max(after) <= max(before)


def weights_operand(op: Op, invariant: Container[Value]) -> int | None:
    """Which operand is the matrix, if `op` is a product of one from `invariant` with a vector."""
    if op.name != "dot_general" or op.equation.params["dimension_numbers"][1][0]:
        return None
    for side in (0, 1):
        matrix, vector = op.inputs[side].aval, op.inputs[1 - side].aval
        is_large = isinstance(matrix.size, int) and matrix.size >= _LEAST_WEIGHTS
        is_product = (matrix.ndim, vector.ndim, op.outputs[0].aval.ndim) == (2, 1, 1)
        if op.inputs[side] in invariant and is_large and is_product:
            return side
    return None


@dataclass(eq=False)
class OuterProducts(Step):
    """The derivative of a matrix-vector product. It needs the vector.

    Adding an outer product on each trip would read and write the whole sum each time. The factors
    of many trips are gathered instead, and added as one product of matrices.
    """

    op: Op
    side: int
    by_vector: Step | None

    def start(self) -> Any:
        avals = self.needs[0].aval, self.outputs[0].aval
        rows = [jnp.zeros((_ROWS, *aval.shape), aval.dtype) for aval in avals]
        return index(0), rows, jnp.zeros(self.inputs[0].aval.shape, self.inputs[0].aval.dtype)

    def pull(self, sweep: Sweep) -> None:
        ((count, rows, total),) = sweep.playback.cursors([self])
        cotangent, used = sweep.sums[self.outputs[0]]
        vector = sweep.scope[self.needs[0]]
        if used is not None:
            vector = lax.select(used, vector, jnp.zeros_like(vector))
        rows = [with_row(x, count, new) for x, new in zip(rows, (vector, cotangent))]
        full = count == _ROWS - 1
        with at(self.op.equation):
            total = lax.cond(full, lambda: total + self._product(*rows), lambda: total)
        matrix = self.inputs[0]
        others = sweep.sums.get(matrix) or unused(matrix.aval)
        sweep.sums[matrix] = Cotangent(others.array, either([others.used, used]))
        sweep.playback.move([self], [(jnp.where(full, 0, count + 1), rows, total)])
        if self.by_vector:
            self.by_vector.pull(sweep)
        sweep.take(self.outputs)

    def finish(self, state: Any) -> Any:
        count, rows, total = state
        fresh = jnp.arange(_ROWS)[:, None] < count
        return total + self._product(*(jnp.where(fresh, x, 0) for x in rows))

    def _product(self, vectors: Any, cotangents: Any) -> Any:
        def products(matrix: Any) -> Any:
            def one(vector: Any) -> Any:
                operands = (vector, matrix) if self.side else (matrix, vector)
                return self.op.apply(*operands)[0]

            return jax.vmap(one)(vectors)

        return jax.linear_transpose(products, self.inputs[0].aval)(cotangents)[0]


@dataclass(eq=False)
class Gathering(Step):
    """An outermost loop, with the outer products that are gathered in it."""

    loop: Step
    products: list[OuterProducts]

    def pull(self, sweep: Sweep) -> None:
        sweep.playback.move(self.products, [each.start() for each in self.products])
        self.loop.pull(sweep)
        for each, state in zip(self.products, sweep.playback.cursors(self.products)):
            # The loop has left a sum for the matrix, with a flag that these products have set.
            matrix = each.inputs[0]
            accumulate(sweep.sums, matrix, Cotangent(each.finish(state), sweep.sums[matrix].used))

    def mark_used(self, used: set[Value]) -> None:
        self.loop.mark_used(used)
