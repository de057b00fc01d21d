"""Runs the graph of instructions on a symbolic stack, to get basic blocks of statements."""

import ast
from collections.abc import Iterator
from typing import Any

from barejax.capture.convert.bytecode.graph import BasicBlock, predecessors, reverse_postorder
from barejax.capture.convert.bytecode.nodes import (
    Unrecoverable,
    assign,
    load,
    make,
    mark,
    place,
    store,
)
from barejax.capture.convert.bytecode.opcodes import Instruction
from barejax.capture.convert.bytecode.stack import EXIT, HIDDEN, OPAQUE, Literal, Stack

Slots = list[Any]


def build_blocks(entry: Instruction, names: Iterator[str]) -> BasicBlock:
    order = reverse_postorder(entry)
    sources = predecessors(order)

    def starts_block(each: Instruction) -> bool:
        if len(sources[each]) != 1 or each.op == "for_":
            return True
        source = sources[each][0]
        return len(source.successors) > 1 or source.regions != each.regions

    blocks = {each: BasicBlock(each.offset, each.regions) for each in order if starts_block(each)}
    arrivals: dict[Instruction, list[tuple[BasicBlock, Slots]]] = {each: [] for each in blocks}
    started: dict[Instruction, Slots] = {}
    for each, block in blocks.items():
        started[each] = _join(arrivals[each], each, names)
        stack = Stack(list(started[each]), block.statements, names, each.position)
        while (ending := _run(each, stack)) is None and each.successors[0] not in blocks:
            each = each.successors[0]
        end, outgoing = ending or (ast.Pass(), [stack.slots])
        block.end = place(end, each.position)
        for target, slots in zip(each.successors, outgoing):
            if started.get(target, slots) != slots:
                raise Unrecoverable("a loop here changes the stack", each.position)
            # Each edge gets a block, to hold the assignments that a join may need.
            edge = BasicBlock(target.offset, block.regions, successors=[blocks[target]])
            block.successors.append(edge)
            arrivals[target].append((edge, slots))
    return blocks[entry]


def _join(arrivals: list[tuple[BasicBlock, Slots]], at: Instruction, names: Iterator[str]) -> Slots:
    """The stack where paths meet. Paths of unequal depth share a `raise`, and need only the top."""
    joined = []
    for column in zip(*(reversed(slots) for _, slots in arrivals)):
        if all(slot == column[0] for slot in column):
            joined.append(column[0])
        elif all(isinstance(slot, str | Literal) for slot in column):
            joined.append(next(names))
            for (edge, _), slot in zip(arrivals, column):
                value = load(slot) if isinstance(slot, str) else ast.Constant(slot.value)
                edge.statements.append(place(assign(store(joined[-1]), value), at.position))
        else:
            joined.append(OPAQUE)
    return joined[::-1]


def _run(instruction: Instruction, stack: Stack) -> tuple[ast.stmt, list[Slots]] | None:
    """For a transfer of control: the end of the block, and the stack that each successor gets."""
    stack.position = instruction.position
    slots, arg = stack.slots, instruction.arg
    match instruction.op:
        case "return_":
            return ast.Return(stack.take()), []
        case "return_none":
            return ast.Return(None), []
        case "raise_":
            return ast.Raise(*stack.take_many(arg)), []
        case "reraise":
            return ast.Raise(), []
        case "branch":
            return ast.If(stack.take(), [], []), [slots, slots]
        case "for_":
            iterable = stack.expression(slots[-1])
            loop = make(ast.For, target=stack.push_target(), iter=iterable)
            return mark(loop, "comprehension" if HIDDEN in slots else "loop"), [slots, slots[:-2]]
        case "with_":
            manager = stack.take()
            slots.append(EXIT)
            item = ast.withitem(manager, stack.push_target())
            return make(ast.With, items=[item]), [slots, slots[:-2]]
        case "try_":
            caught = next(stack.names)
            handler = ast.ExceptHandler(None, caught, [])
            return make(ast.Try, handlers=[handler]), [slots, [*slots[:arg], caught]]
    getattr(stack, instruction.op)(arg)
    return None
