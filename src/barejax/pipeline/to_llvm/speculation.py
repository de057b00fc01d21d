"""Keeps a choice as a real branch where its condition comes much later than what it chooses.

An adaptive solver knows its next state long before it knows whether to accept it. LLVM would make
that `if` a conditional move, and every iteration would then wait for the error estimate. With a
branch the processor guesses and runs ahead, which costs less even if half the guesses are wrong.
"""

from collections import defaultdict

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import is_short_loop, made_by
from barejax.pipeline.kernel import cost_model


def keep_late_branches(function: ir.Operation) -> None:
    for loop in [x for x in traversal.nested(function) if x.name in traversal.LOOPS]:
        # If a loop carries no number, its iterations overlap anyway, and it may yet be vectorised.
        if any(map(_is_real, traversal.loop_carries(loop)[0])):
            _visit(traversal.blocks(loop)[-1], defaultdict(int))
            _keep_record_branches(loop)


def _keep_record_branches(loop: ir.Operation) -> None:
    """`if x > best: best, where = x, i` is seldom taken. As moves, it would be one long chain."""
    if loop.name != "scf.for" or is_short_loop(loop, cost_model.FEWEST_RECORD_STEPS):
        return
    body = traversal.body_of(loop)
    _, arguments, yielded = traversal.loop_carries(loop)
    choices: dict[ir.Value, list[ir.Operation]] = defaultdict(list)
    for old, new in zip(arguments, yielded):
        if (
            (choice := made_by(new, "arith.select"))
            and choice.block == body
            and old in choice.operands
        ):
            choices[choice.operands[0]].append(choice)
    for condition, group in choices.items():
        is_record = any(_compares(condition, x.operands[1], x.operands[2]) for x in group)
        is_last = all(len(list(x.result.uses)) == 1 for x in group)
        if len(group) > 1 and is_record and is_last:
            sides = [[x.operands[k] for x in group] for k in (1, 2)]
            with ir.InsertionPoint(traversal.terminator(body)), group[0].location:
                results = ops.branch(
                    condition, sides[0].copy, sides[1].copy, [x.type for x in sides[0]]
                )
            for choice, result in zip(group, results):
                choice.result.replace_all_uses_with(result)
                choice.erase()
            _as_branch(traversal.defining_operation(results[0]))


def _compares(condition: ir.Value, first: ir.Value, second: ir.Value, depth: int = 3) -> bool:
    maker = traversal.producer(condition)
    if maker is None or not depth or not maker.name.startswith("arith."):
        return False
    if maker.name == "arith.cmpf":
        return {*maker.operands} == {first, second}
    return any(_compares(operand, first, second, depth - 1) for operand in maker.operands)


def _is_real(value: ir.Value) -> bool:
    return isinstance(value.type, ir.FloatType | ir.ComplexType)


def _visit(block: ir.Block, ready: dict[ir.Value, int]) -> None:
    """`ready` gets the cycle of the iteration at which each value is known."""
    for operation in traversal.operations(block):
        name, operands = operation.name, list(operation.operands)
        start = max((ready[value] for value in operands), default=0)
        chosen = None
        if name == "scf.if" and len(traversal.blocks(operation)) == 2:
            for side in traversal.blocks(operation):
                _visit(side, ready)
            chosen = [x for inner in traversal.nested(operation)[1:] for x in inner.operands]
        elif name == "arith.select" and _is_real(operation.result):
            chosen = operands[1:]
        if chosen is not None:
            early = max((ready[value] for value in chosen), default=0)
            if ready[operands[0]] - early >= cost_model.WORTH_SPECULATING:
                operation, start = _as_branch(operation), early
            start = max(start, early)
        ready.update(dict.fromkeys(operation.results, start + cost_model.latency(name)))


def _as_branch(choice: ir.Operation) -> ir.Operation:
    if choice.name == "arith.select":
        condition, *sides = choice.operands
        with ir.InsertionPoint(choice), choice.location:
            (result,) = ops.branch(condition, lambda: sides[:1], lambda: sides[1:], [sides[0].type])
        choice.result.replace_all_uses_with(result)
        choice.erase()
        choice = traversal.defining_operation(result)
    # This emits no instruction, but LLVM may not run it ahead of the condition.
    with ir.InsertionPoint.at_block_begin(traversal.body_of(choice)), choice.location:
        attributes = {
            "intrin": ir.StringAttr.get("llvm.sideeffect"),
            "operandSegmentSizes": ops.segments(0, 0),
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
        }
        ops.create("llvm.call_intrinsic", attributes=attributes)
    return choice
