"""Turns the list of instructions into a graph that is as close to the source as can be.

CPython copies code: the test of a `while` to the bottom of the loop, and short exits to each jump
that leads to them. Merging the copies gives every loop one test and every expression one end.
"""

from collections.abc import Hashable
from dataclasses import replace

from barejax.capture.convert.bytecode.graph import reverse_postorder
from barejax.capture.convert.bytecode.nodes import Unrecoverable
from barejax.capture.convert.bytecode.opcodes import Handler, Instruction, ProtectedRange


def flow_graph(instructions: list[Instruction], is_lambda: bool) -> Instruction:
    """The entry of a graph with no jumps, in which `try_` and `with_` open each region."""
    first = instructions[0]
    entry = Instruction("nop", None, first.position, -1, successors=[first])
    at = {each.offset: each for each in reversed(instructions)}
    _assign_regions(instructions, at)
    for each in instructions:  # A branch and `not` take the truth of their operand themselves.
        user = _skip_nops(each.successors[0]) if each.op == "truth" else None
        if user and (user.op == "branch" or (user.op, user.arg) == ("unary", "not")):
            each.op = "nop"
    for each in (entry, *instructions):
        each.successors = [_skip_nops(successor) for successor in each.successors]
    for each in instructions:
        returned = each.op == "constant" and each.successors[0].op == "return_"
        if returned and each.arg is None and not is_lambda:
            each.op, each.successors = "return_none", []
    _open_regions(entry, at)
    _merge_copies(entry, is_lambda)
    _unshare_chain_exits(entry)
    return entry


def _skip_nops(instruction: Instruction) -> Instruction:
    seen = set()  # `while True: pass` is a cycle of them.
    while instruction.op == "nop" and instruction not in seen:
        seen.add(instruction)
        instruction = instruction.successors[0]
    return instruction


def _assign_regions(instructions: list[Instruction], at: dict[int, Instruction]) -> None:
    """A handler that starts with `catch` is the user's, and has one of its own for its clauses.

    The rest only undo what the tree expresses by scope, such as a comprehension's variables.
    """
    handlers = {each.handler for each in instructions if each.handler}
    clauses = {at[h.offset].handler: h for h in handlers if at[h.offset].op == "catch"}

    def regions(handler: Handler | None) -> tuple[ProtectedRange, ...]:
        if handler is None:
            return ()
        first = at[handler.offset]
        if first.op == "catch":
            return (*regions(first.handler)[:-1], ProtectedRange(handler, True))
        if handler in clauses:
            return (*regions(first.handler), ProtectedRange(clauses[handler], False))
        return regions(first.handler)

    known = {handler: regions(handler) for handler in (None, *handlers)}
    for each in instructions:
        each.regions = known[each.handler]


def _open_regions(entry: Instruction, at: dict[int, Instruction]) -> None:
    """Puts an opening instruction on the edges into each region, and links it to the handler."""
    openings: dict[ProtectedRange, tuple[Instruction, Instruction]] = {}

    def enter(target: Instruction, source: Instruction) -> Instruction:
        while target.regions and target.regions[-1] not in source.regions:
            region = target.regions[-1]
            if region not in openings:
                openings[region] = _opening(target, at[region.handler.offset]), target
            opening, inside = openings[region]
            if inside is not target or not region.is_body:
                raise Unrecoverable("this `try` or `with` has two ways in", target.position)
            target = opening
        return target

    seen, waiting = {entry}, [entry]
    while waiting:
        each = waiting.pop()
        linked = {"try_": 2, "with_": 1}.get(each.op, 0)
        each.successors[linked:] = [enter(target, each) for target in each.successors[linked:]]
        waiting += [target for target in each.successors if target not in seen]
        seen.update(each.successors)


def _opening(body: Instruction, handler: Instruction) -> Instruction:
    op, other = "try_", handler
    if handler.successors[0].op == "exit_with":
        # Past `catch`, `exit_with`, the branch on its result, and the four pops that follow.
        op = "with_"
        for _ in range(7):
            other = other.successors[0]
    depth = body.regions[-1].handler.depth
    return Instruction(
        op, depth, body.position, body.offset, None, body.regions[:-1], [body, other]
    )


def _merge_copies(entry: Instruction, is_lambda: bool) -> None:
    """Merges instructions from one source position that do the same from there on."""
    order = reverse_postorder(entry)

    def label(each: Instruction) -> Hashable:
        anywhere = each.op == "return_none" or (is_lambda and each.op == "return_")
        arg = id(each.arg) if each.op == "constant" else each.arg  # 1 == 1.0 == True
        return each.op, arg, each.regions, None if anywhere else each.position

    def classes(keys: list[Hashable]) -> dict[Instruction, int]:
        numbers: dict[Hashable, int] = {}
        return {each: numbers.setdefault(key, len(numbers)) for each, key in zip(order, keys)}

    kind, previous = classes([label(each) for each in order]), None
    while kind != previous:
        previous = kind
        kind = classes([(kind[each], *map(kind.get, each.successors)) for each in order])
    # The original of a copied exit comes last, and `placement` goes by its offset.
    kept = {kind[each]: each for each in sorted(order, key=lambda each: each.offset)}
    for each in order:
        each.successors = [kept[kind[successor]] for successor in each.successors]


def _unshare_chain_exits(entry: Instruction) -> None:
    """Each link of `a < b < c < d` gets its own way out, which makes it look like an `and`."""
    for each in reverse_postorder(entry):
        if each.op == "branch":
            swap = each.successors[1]
            if swap.op == "swap" and swap.successors[0].op == "pop":
                each.successors[1] = replace(swap, successors=[replace(swap.successors[0])])
