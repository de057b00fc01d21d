"""Dependence analysis and dead-code elimination on blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from jax import Array

from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value, binds_size, walk
from barejax.autodiff.reading import at, called_jaxpr, read
from barejax.autodiff.running import trace
from barejax.core import jax_internals
from barejax.core.effects import RunTimeEffect
from barejax.core.jax_internals import ClosedJaxpr, Jaxpr, checkify, core, debugging, linear_util

# Effects that no result depends on, so that a function can be run again without them.
REPORTS = (
    RunTimeEffect,
    debugging.DebugEffect,
    debugging.OrderedDebugEffect,
    checkify.ErrorEffect,
    jax_internals.NoDCEEffect,
)

Item = Value | Node


class Dependence:
    """The dependence graph of a block's values and nodes, at every depth."""

    def __init__(self, block: Block) -> None:
        self._needs: dict[Item, list[Item]] = defaultdict(list)
        for node in walk(block.nodes):
            self._add(node)

    def _add(self, node: Node) -> None:
        needs = self._needs
        for output in node.outputs:
            needs[output].append(node)
        for block in node.blocks:
            for inner in block.nodes:
                needs[inner].append(node)
            needs[node] += [inner for inner in block.nodes if binds_size(inner)]
        if isinstance(node, Loop):
            carries, body = len(node.initial), node.body
            needs[node] += node.test.results if node.test else []
            for param, source in zip(body.params, node.inputs):
                needs[param] += [node, source]
            for param, result, output in zip(body.params[:carries], body.results, node.outputs):
                needs[param].append(result)
                needs[output].append(param)
            for result, output in zip(body.results[carries:], node.outputs[carries:]):
                needs[output].append(result)
            return
        needs[node] += node.inputs
        for block in node.blocks:
            for result, output in zip(block.results, node.outputs):
                needs[output].append(result)

    def of(self, roots: Iterable[Item], through: Callable[[Item], bool] = bool) -> set[Item]:
        """`roots` and all that they need, by way of the items that pass `through`."""
        found: set[Item] = set()
        pending = list(roots)
        while pending:
            item = pending.pop()
            if item not in found and through(item):
                found.add(item)
                pending += self._needs.get(item, ())
        return found


def reports(node: Node) -> bool:
    """Whether `node` itself prints or raises."""
    if not isinstance(node, Op) or node.equation is None or binds_size(node):
        return False
    return any(isinstance(effect, REPORTS) for effect in node.equation.effects)


def pruned(block: Block, results: Sequence[Value], reporting: bool = True) -> Block:
    """A copy of `block` that gives `results` and does nothing that they do not need."""
    roots: list[Item] = [*results, *filter(binds_size, block.nodes)]
    if reporting:
        roots += [node for node in walk(block.nodes) if reports(node)]
    live = Dependence(block).of(roots)

    def kept(values: Sequence[Value], like: Sequence[Value]) -> list[Value]:
        return [value for value, other in zip(values, like) if other in live]

    def copy(nodes: Sequence[Node]) -> list[Node]:
        return [copy_node(node) for node in nodes if node in live]

    def copy_node(node: Node) -> Node:
        if isinstance(node, Op):
            return _silenced(node) if reports(node) and not reporting else node
        if isinstance(node, Branch):
            blocks = [Block([], copy(b.nodes), kept(b.results, node.outputs)) for b in node.blocks]
            return replace(node, blocks=blocks, outputs=kept(node.outputs, node.outputs))
        carries, params, test = len(node.initial), node.body.params, node.test
        slots = [*params[:carries], *node.outputs[carries:]]
        return replace(
            node,
            initial=kept(node.initial, params),
            scanned=kept(node.scanned, params[carries:]),
            body=Block(kept(params, params), copy(node.body.nodes), kept(node.body.results, slots)),
            outputs=kept(node.outputs, slots),
            test=test and Block([], copy(test.nodes), list(test.results)),
        )

    return Block(list(block.params), copy(block.nodes), list(results))


def silent(jaxpr: Jaxpr | ClosedJaxpr, wanted: Iterable[bool] | None = None) -> ClosedJaxpr:
    """`jaxpr` for running a second time: its `wanted` results, with nothing printed or raised."""
    block = read(jaxpr)
    results = block.results if wanted is None else list(compress(block.results, wanted))
    return trace(pruned(block, results, reporting=False))


def _silenced(op: Op) -> Op:
    equation = op.equation
    if equation is None or op.params.keys().isdisjoint(("call_jaxpr", "jaxpr")):
        return op
    function = core.jaxpr_as_fun(silent(called_jaxpr(equation)))
    if "call_jaxpr" not in equation.params:
        return Op(function, op.inputs, op.outputs)
    return Op(partial(_with_rules_of, equation, function), op.inputs, op.outputs)


def _with_rules_of(
    equation: jax_internals.Equation, function: Callable[..., Sequence[Array]], *operands: Array
) -> Sequence[Array]:
    params = equation.primitive.get_bind_params(equation.params)
    original, *rules = params["subfuns"]
    wrapped = linear_util.wrap_init(function, debug_info=original.debug_info)
    with at(equation):
        return equation.primitive.bind(*operands, **params | {"subfuns": (wrapped, *rules)})


def steering(block: Block, nodes: Iterable[Node]) -> list[bool]:
    """For each parameter, whether it bears on the way taken through `nodes`."""
    found = Dependence(block).of(nodes)
    return [param in found for param in block.params]
