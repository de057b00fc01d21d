"""Cheaper derivatives by values that stay the same throughout a loop, such as weights."""

from collections.abc import Container
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from barejax.autodiff.cotangents import Cotangent, either, unused
from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value
from barejax.autodiff.reading import at
from barejax.autodiff.running import index, with_row
from barejax.autodiff.steps import BackwardStep, Sweep
from barejax.autodiff.varying_sizes import Sizes
from barejax.decompositions.linalg.arrays import surely_at_least

# How many pairs of factors are waiting, the rows that hold them, and the sum of those before.
_Gathered = tuple[Array, list[Array], Array]

_ROWS = 32
_LEAST_WEIGHTS = 256
# They may leave a branch, since they cost little and their derivatives make no NaN.
_REARRANGEMENTS = frozenset(("copy", "gather", "reshape", "rev", "slice", "squeeze", "transpose"))


def hoist_invariants(block: Block, active: Container[Value], sizes: Sizes) -> None:
    """Moves before its loop what every iteration would compute, and differentiate, alike."""

    def lift(part: Block, inside: set[Value], in_branch: bool) -> None:
        nodes, part.nodes = part.nodes, []
        for node in nodes:
            if inside.isdisjoint(node.inputs) and _can_move(node, active, sizes, in_branch):
                block.nodes.append(node)
                continue
            for branch in node.blocks if isinstance(node, Branch) else ():
                lift(branch, inside, True)
            part.nodes.append(node)
            inside.update(node.outputs)

    original, block.nodes = block.nodes, []
    for node in original:
        for inner in node.blocks:
            hoist_invariants(inner, active, sizes)
        if isinstance(node, Loop):
            lift(node.body, set(node.body.params), False)
        block.nodes.append(node)


def _can_move(node: Node, active: Container[Value], sizes: Sizes, in_branch: bool) -> bool:
    """It does no harm if the loop makes no iteration, and makes nothing larger than it was."""
    if (
        not isinstance(node, Op)
        or node.equation is None
        or node.equation.effects
        or node.name.startswith(("custom_", "remat"))
    ):
        return False
    before, after = ([x.aval.size for x in side] for side in (node.inputs, node.outputs))
    if sizes.varies([*before, *after, *jax.tree.leaves(node.params)]):
        return False
    if not any(x in active for x in node.outputs):
        return all(map(_may_be_indices, node.outputs))
    if in_branch and node.name not in _REARRANGEMENTS:
        return False
    return all(any(surely_at_least(old, new) for old in before) for new in after)


def _may_be_indices(value: Value) -> bool:
    """JAX takes a slice of symbolic size by a vector of them."""
    is_vector = value.aval.size in (1, *value.aval.shape)
    return is_vector and jnp.issubdtype(value.aval.dtype, jnp.signedinteger)


def weights_operand(op: Op, invariant: Container[Value]) -> int | None:
    """Which operand is the matrix, if `op` is a product of one from `invariant` with a vector."""
    if op.name != "dot_general" or op.params["dimension_numbers"][1][0]:
        return None
    for side in (0, 1):
        matrix, vector = op.inputs[side].aval, op.inputs[1 - side].aval
        is_large = isinstance(matrix.size, int) and matrix.size >= _LEAST_WEIGHTS
        is_product = (matrix.ndim, vector.ndim, op.outputs[0].aval.ndim) == (2, 1, 1)
        if op.inputs[side] in invariant and is_large and is_product:
            return side
    return None


@dataclass(eq=False)
class OuterProducts(BackwardStep):
    """The derivative of a matrix-vector product. It needs the vector.

    Adding an outer product on each iteration would read and write the whole sum each time. The
    factors of many iterations are gathered instead, and added as one product of matrices.
    """

    op: Op
    side: int
    by_vector: BackwardStep | None

    def start(self) -> _Gathered:
        avals = self.needs[0].aval, self.outputs[0].aval
        rows = [jnp.zeros((_ROWS, *aval.shape), aval.dtype) for aval in avals]
        return index(0), rows, jnp.zeros(self.inputs[0].aval.shape, self.inputs[0].aval.dtype)

    def pull(self, sweep: Sweep) -> None:
        ((count, rows, total),) = sweep.playback.cursors([self])
        cotangent, used = sweep.sums[self.outputs[0]]
        vector = sweep.scope[self.needs[0]]
        if used is not None:
            vector = lax.select(used, vector, jnp.zeros_like(vector))
        rows = [with_row(x, [count], new) for x, new in zip(rows, (vector, cotangent))]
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

    def finish(self, state: _Gathered) -> Array:
        count, rows, total = state
        fresh = jnp.arange(_ROWS)[:, None] < count
        return total + self._product(*(jnp.where(fresh, x, 0) for x in rows))

    def _product(self, vectors: Array, cotangents: Array) -> Array:
        def products(matrix: Array) -> Array:
            def one(vector: Array) -> Array:
                operands = (vector, matrix) if self.side else (matrix, vector)
                return self.op.apply(*operands)[0]

            return jax.vmap(one)(vectors)

        return jax.linear_transpose(products, self.inputs[0].aval)(cotangents)[0]
