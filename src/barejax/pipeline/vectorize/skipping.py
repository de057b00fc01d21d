"""Finds the costly work that only one side of a choice needs, so that a vector can skip it.

Vector code computes both sides of a choice. With a cutoff, a mask or a piecewise function, most
vectors have no lane that takes the costly one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import Accumulator, Apply, Load, Node

# A condition, and the value that it has where something is needed.
Need = tuple[Node, bool]
# The node that uses a value, if any does, and when it needs that value, if not always.
_Use = tuple[Node | None, Need | None]


@dataclass(frozen=True, eq=False)
class Skippable:
    """Steps whose `results` matter only in lanes where `condition` is `taken`."""

    condition: Node
    taken: bool
    inputs: list[Node]
    steps: list[Step]
    results: list[Node]


Step = Node | Skippable


class Formulas:
    """Some values, and the steps that compute them. Addresses are left to their loads.

    A value that has a guard is needed only where that holds. The guards are roots too, since all
    is read before anything is written.
    """

    def __init__(self, values: Sequence[Node], guards: Sequence[Node | None], skips: bool) -> None:
        self.roots = [*values, *filter(None, guards)]
        order = expression.postorder(self.roots)
        nodes = [
            x
            for x in order
            if isinstance(x, Load) or not (x.type is None or isinstance(x, Accumulator))
        ]
        self.steps: Sequence[Step] = nodes
        if skips:
            self.steps = _gathered(nodes, _uses(order, self.roots, guards), set())


def _uses(
    nodes: list[Node], roots: Sequence[Node], guards: Sequence[Node | None]
) -> dict[Node, list[_Use]]:
    uses: dict[Node, list[_Use]] = defaultdict(list)
    for root, guard in zip_longest(roots, guards):
        uses[root].append((None, (guard, True) if guard else None))
    for node in nodes:
        needs: list[Need | None] = [None] * len(node.operands)
        if isinstance(node, Apply) and node.name == "arith.select":
            needs[1:] = (node.operands[0], True), (node.operands[0], False)
        for operand, need in zip(node.operands, needs):
            uses[operand].append((node, need))
    return uses


def _gathered(nodes: list[Node], uses: dict[Node, list[_Use]], known: set[Need]) -> list[Step]:
    if expression.cost(nodes) < cost_model.WORTH_SKIPPING:
        return list(nodes)
    steps: list[Step] = list(nodes)
    # The last choices come first, since their sides may hold the others.
    for need in dict.fromkeys(need for x in reversed(nodes) for _, need in uses[x]):
        if need is None or need in known:
            continue
        own = _only_for(need, [x for x in steps if isinstance(x, Node)], uses)
        if expression.cost(own) < cost_model.WORTH_SKIPPING:
            continue
        inside = set(own)
        inputs = list(dict.fromkeys(x for node in own for x in node.operands if x not in inside))
        results = [x for x in own if any(user not in inside for user, _ in uses[x])]
        early, late = _split(steps, inside)
        if _made_by(late).union(inside).isdisjoint(expression.postorder([need[0], *inputs])):
            part = Skippable(*need, inputs, _gathered(own, uses, known | {need}), results)
            steps = [*early, part, *late]
    return steps


def _only_for(need: Need, nodes: list[Node], uses: dict[Node, list[_Use]]) -> list[Node]:
    """A node that depends on fewer loops than the condition is shared by other choices."""
    own: dict[Node | None, None] = {}
    for node in reversed(nodes):
        is_own = isinstance(node, Apply) and node.axes and need[0].axes <= node.axes
        if is_own and all(user in own or when == need for user, when in uses[node]):
            own[node] = None
    return [node for node in nodes if node in own]


def _split(steps: list[Step], inside: set[Node]) -> tuple[list[Step], list[Step]]:
    """The other steps: those that do not depend on `inside`, and those that do."""
    early: list[Step] = []
    late: list[Step] = []
    waiting = set(inside)
    for step in (x for x in steps if x not in inside):
        operands = step.operands if isinstance(step, Node) else [step.condition, *step.inputs]
        # Indices are no steps, so what they hold counts too.
        indices = (x for x in operands if x.type is None)
        if waiting.isdisjoint([*operands, *expression.postorder(indices)]):
            early.append(step)
        else:
            late.append(step)
            waiting |= _made_by([step])
    return early, late


def _made_by(steps: list[Step]) -> set[Node]:
    return {x for step in steps for x in ([step] if isinstance(step, Node) else step.results)}
