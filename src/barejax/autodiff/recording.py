"""Makes the forward sweep fill the tapes, by threading them through its loops and branches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value, captured
from barejax.autodiff.pruning import pruned
from barejax.autodiff.running import Scope, call
from barejax.autodiff.tapes import State, Tape
from barejax.core import effects, jax_internals
from barejax.core.sites import Failure

_MISCOUNTED = (
    "this loop made many more iterations when it was recorded for a higher derivative than when it "
    "was counted, because rounding decides when it ends"
)


def recording(node: Node, tapes: Mapping[Block, Tape]) -> tuple[list[Node], dict[Tape, Value]]:
    """Nodes that do what `node` does and fill the tapes of its blocks, and the full tapes."""
    mine = _tapes_in(node, tapes)
    counts = {tape: Value() for tape in mine if tape.is_counted}
    nodes: list[Node] = [_counting(node, tapes, counts)] if counts else []
    states = {tape: Value() for tape in mine}
    for tape, state in states.items():
        nodes.append(Op(tape.allocate, [counts[tape]] if tape in counts else [], [state]))
    nodes.append(_threaded(node, tapes, states, Tape.push))
    full = {tape: Value() for tape in mine}
    nodes += [Op(partial(_close, tape, node), [states[tape]], [full[tape]]) for tape in mine]
    return nodes, full


def _counting(node: Node, tapes: Mapping[Block, Tape], counts: Mapping[Tape, Value]) -> Op:
    cursors = {tape: Value() for tape in counts}
    start = Op(lambda: [tape.start() for tape in counts], [], list(cursors.values()))
    inputs = list(dict.fromkeys([*node.inputs, *captured(node)]))
    block = Block(inputs, [start, _threaded(node, tapes, cursors, Tape.count)])
    block = pruned(block, list(cursors.values()), reporting=False)
    return Op(partial(call, block, Scope()), inputs, list(counts.values()))


def _close(tape: Tape, node: Node, state: State) -> Sequence[State]:
    if tape.is_counted:
        location = jax_internals.equation_location(node.equation)
        effects.raise_if(tape.overflowed(*state), Failure(RuntimeError, (_MISCOUNTED,), location))
    return [tape.close(*state)]


def _tapes_in(node: Node, tapes: Mapping[Block, Tape]) -> list[Tape]:
    found = []
    for block in node.blocks:
        found += [tapes[block]] if block in tapes else []
        found += [tape for inner in block.nodes for tape in _tapes_in(inner, tapes)]
    return found


def _threaded(
    node: Node,
    tapes: Mapping[Block, Tape],
    states: dict[Tape, Value],
    visit: Callable[[Tape, Value, Value], Op],
) -> Node:
    """A copy of `node` through which the `states` of tapes pass. Updates `states`."""
    mine = [tape for tape in _tapes_in(node, tapes) if tape in states]
    if not mine:
        return node

    def copy(block: Block, current: dict[Tape, Value]) -> Block:
        nodes = [_threaded(inner, tapes, current, visit) for inner in block.nodes]
        if (tape := tapes.get(block)) in current:
            before, current[tape] = current[tape], Value()
            nodes.append(visit(tape, before, current[tape]))
        return Block(list(block.params), nodes, list(block.results))

    outputs = {tape: Value() for tape in mine}
    if isinstance(node, Branch):
        blocks = []
        for block in node.blocks:
            current = dict(states)
            blocks.append(copy(block, current))
            blocks[-1].results += [current[tape] for tape in mine]
        node = replace(node, blocks=blocks, outputs=[*node.outputs, *outputs.values()])
    else:
        assert isinstance(node, Loop)
        params = {tape: Value() for tape in mine}
        current = dict(params)
        node = replace(node.copy(), body=copy(node.body, current))
        for tape in mine:
            node.carry(states[tape], params[tape], current[tape], outputs[tape])
    states.update(outputs)
    return node
