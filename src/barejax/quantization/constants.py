"""Works out all that depends on constants alone, so that each product sees its weights."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.graph import (
    Block,
    Constant,
    Loop,
    Node,
    Op,
    Value,
    binds_size,
    captured,
    walk,
)
from barejax.autodiff.pruning import pruned, reports
from barejax.autodiff.reading import SIZE_READERS, at, splice
from barejax.core.jax_internals import trace_flat
from barejax.quantization.blocks import Copier, all_blocks, compact, compiled, is_array, variables
from barejax.quantization.products import PRODUCTS

MOST_UNROLLED = 64  # Iterations of a loop over stacked weights.


def folded(block: Block) -> Block:
    block = _evaluated(block)
    while any(map(_runs_over_weights, walk(block.nodes))):
        block = _evaluated(Copier(_unrolled).block(block))
    return block


def _constant_nodes(nodes: Sequence[Node], known: set[Value]) -> list[Node]:
    """The nodes at any depth that need only constants and `known`, which gains their outputs."""
    found = []
    for node in nodes:
        is_pure = not any(reports(x) or _needs_a_size(x) for x in walk([node]))
        if is_pure and known.issuperset(variables([*node.inputs, *captured(node)])):
            known.update(node.outputs)
            found.append(node)
        else:
            found += [x for inner in node.blocks for x in _constant_nodes(inner.nodes, known)]
    return found


def _needs_a_size(node: Node) -> bool:
    """A size that comes from the data is no operand of the nodes that depend on it."""
    sizes = [n for x in node.outputs for n in getattr(x.array_type, "shape", ())]
    if isinstance(node, Loop) and node.length is not None:
        sizes.append(node.length)
    is_reader = isinstance(node, Op) and node.name in SIZE_READERS
    return is_reader or binds_size(node) or not all(isinstance(n, int) for n in sizes)


def _evaluated(block: Block) -> Block:
    known: set[Value] = set()
    nodes = _constant_nodes(block.nodes, known)
    gone = {node for node in nodes if all(map(is_array, node.outputs))}
    made = {value for node in gone for value in node.outputs}
    used = [x for node in walk(block.nodes) if node not in gone for x in node.inputs]
    used += [x for inner in all_blocks(block) for x in inner.results]
    wanted = [value for value in dict.fromkeys(used) if value in made]
    arrays = compiled(Block([], nodes, wanted))() if wanted else []
    constants = {x: Constant(x.aval, np.asarray(array)) for x, array in zip(wanted, arrays)}

    def change(node: Node) -> Block | None:
        return Block(results=[constants.get(x, x) for x in node.outputs]) if node in gone else None

    block = Copier(change).block(block)
    return pruned(block, block.results)


def with_small_constants(op: Op) -> Op:
    """`op`, given only one copy of what its constants repeat, as a folded broadcast does."""

    def small(value: Value, operand: Array) -> Array:
        if not isinstance(value, Constant) or not is_array(value) or value.aval.size < 2:
            return operand
        array = np.asarray(operand)
        # As bytes, so that -0.0 differs from 0.0.
        shape = compact(array.view(f"V{array.itemsize}")).shape
        if shape == array.shape:
            return operand
        return jnp.broadcast_to(array[tuple(map(slice, shape))].copy(), array.shape)

    def apply(*operands: Array) -> Sequence[Array]:
        return op.apply(*map(small, op.inputs, operands))

    return Op(apply, op.inputs, op.outputs, op.equation)


def _runs_over_weights(node: Node) -> bool:
    """Whether it is a short loop in which each iteration multiplies by other constants."""
    if not isinstance(node, Loop) or not isinstance(node.length, int):
        return False
    body, carries = node.body, len(node.initial)
    given = {x for x, source in zip(body.params, node.inputs) if isinstance(source, Constant)}
    while True:
        known = set(given)
        _constant_nodes(body.nodes, known)
        carried = zip(body.params[:carries], body.results)
        lost = {x for x, result in carried if not known.issuperset(variables([result]))}
        if given.isdisjoint(lost):
            break
        given -= lost
    products = (x for x in walk(body.nodes) if isinstance(x, Op) and x.name in PRODUCTS)
    has_weights = (not known.isdisjoint(x.inputs) and x.outputs[0] not in known for x in products)
    return 0 < node.length <= MOST_UNROLLED and any(has_weights)


def _unrolled(loop: Node) -> Block | None:
    if not _runs_over_weights(loop):
        return None
    assert isinstance(loop, Loop) and isinstance(loop.length, int)
    nodes: list[Node] = []

    def applied(fn: Callable[..., Array], *inputs: Value) -> Value:
        with at(loop.equation):
            return splice(trace_flat(fn, [x.aval for x in inputs]), inputs, nodes)[0]

    state, rows, order = loop.initial, [], -1 if loop.reverse else 1
    for step in range(loop.length)[::order]:
        row = partial(lax.index_in_dim, index=step, keepdims=False)
        given = [*state, *(applied(row, x) for x in loop.scanned)]
        results = Copier().call(loop.body, given, nodes)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    stacks = [applied(lambda *xs: jnp.stack(xs), *column) for column in zip(*rows[::order])]
    return Block([], nodes, [*state, *stacks])
