"""Finds the values and the loops of an LLVM function that depend on measurements."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from llvmlite.binding import ValueKind, ValueRef

_READ_RESULT = "__quantum__rt__read_result"

_Edge = tuple[int, int]  # From block to block, by their numbers.


@dataclass
class NaturalLoop:
    """A loop. One with neither mark can be unrolled before the program runs."""

    header: int
    blocks: set[int]
    ends_by_outcome: bool = False  # A measurement decides when the program goes on after it.
    fails_by_outcome: bool = False  # A measurement decides whether the shot fails in it.


class Dependence:
    """Follows outcomes through operands, and through the branches that choose a `phi`'s value.

    Each loop must have one back edge. What is read from the stack, and the arguments of the
    function, count as outcomes.
    """

    def __init__(self, function: ValueRef) -> None:
        code = {block: list(block.instructions) for block in function.blocks}
        targets = {block: _targets(instructions[-1]) for block, instructions in code.items()}
        # Numbered so that only back edges lead to a block that is no later.
        order = _reverse_postorder(next(iter(code)), targets)
        numbers = {block: number for number, block in enumerate(order)}
        self._code = [code[block] for block in order]
        self._successors = [{numbers[target] for target in targets[block]} for block in order]
        self._failures: set[int] = set()  # The blocks from which the shot can only fail.
        for number, following in reversed(list(enumerate(self._successors))):
            if following <= self._failures and (following or _fails(self._code[number][-1])):
                self._failures.add(number)
        self.loops = list(self._find_loops())
        self.values: set[ValueRef] = set()
        self._spread(list(function.arguments))

    def _find_loops(self) -> Iterator[NaturalLoop]:
        edges = self._edges_from(range(len(self._code)))
        predecessors = defaultdict(list)
        for source, target in edges:
            predecessors[target].append(source)
        for latch, header in edges:
            if header <= latch:
                blocks, pending = {header}, [latch]
                while pending:
                    if (block := pending.pop()) not in blocks:
                        blocks.add(block)
                        pending += predecessors[block]
                yield NaturalLoop(header, blocks)

    def _spread(self, pending: list[ValueRef]) -> None:
        users = defaultdict(list)
        for instruction in (x for block in self._code for x in block):
            operands = list(instruction.operands)
            for operand in operands:
                users[operand].append(instruction)
            opcode = instruction.opcode
            if opcode == "alloca" or (opcode == "call" and operands[-1].name == _READ_RESULT):
                pending.append(instruction)
        branches = {block[-1]: number for number, block in enumerate(self._code)}
        while pending:
            if (value := pending.pop()) not in self.values:
                self.values.add(value)
                pending += users[value]
                if value in branches:
                    chosen = self._chosen_by(branches[value])
                    pending += (x for k in chosen for x in self._code[k] if x.opcode == "phi")

    def _chosen_by(self, branch: int) -> set[int]:
        """The blocks whose `phi`s depend on the way that this block takes. Marks its loops."""
        joins, region = self._follow(self._edges_from([branch]))
        reached = {target for _, target in self._edges_from({branch, *region})}
        for loop in self.loops:
            outside = reached - loop.blocks if branch in loop.blocks else set()
            loop.fails_by_outcome |= bool(outside & self._failures)
            if outside - self._failures:
                loop.ends_by_outcome = True
                exits = [x for x in self._edges_from(loop.blocks) if x[1] not in loop.blocks]
                joins |= {loop.header, *self._follow(exits)[0]}
        return joins

    def _follow(self, edges: Iterable[_Edge]) -> tuple[set[int], set[int]]:
        """Until the paths from these edges are one: where some meet, and the blocks they pass."""
        origins: dict[int, _Edge] = {}
        joins: set[int] = set()
        region: set[int] = set()
        frontier: list[int] = []

        def take(source: int, target: int, origin: _Edge) -> None:
            if target <= source or target in self._failures:
                return
            if target not in origins:
                origins[target] = origin
                heapq.heappush(frontier, target)
            elif origins[target] != origin:
                origins[target] = (target, target)
                joins.add(target)

        for edge in edges:
            take(*edge, edge)
        while len(frontier) > 1:
            region.add(block := heapq.heappop(frontier))
            for target in self._successors[block]:
                take(block, target, origins[block])
        return joins, region

    def _edges_from(self, blocks: Iterable[int]) -> list[_Edge]:
        return [(block, target) for block in blocks for target in self._successors[block]]


def _targets(terminator: ValueRef) -> list[ValueRef]:
    return [x for x in terminator.operands if x.value_kind == ValueKind.basic_block]


def _fails(terminator: ValueRef) -> bool:
    return [str(operand) for operand in terminator.operands] == ["i64 1"]


def _reverse_postorder(start: ValueRef, targets: dict[ValueRef, list[ValueRef]]) -> list[ValueRef]:
    order, seen, stack = [], {start}, [(start, iter(targets[start]))]
    while stack:
        target = next((x for x in stack[-1][1] if x not in seen), None)
        if target is None:
            order.append(stack.pop()[0])
        else:
            seen.add(target)
            stack.append((target, iter(targets[target])))
    return order[::-1]
