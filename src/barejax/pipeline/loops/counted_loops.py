"""Canonicalizes counted loops: each becomes an `scf.for` with one induction variable."""

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import (
    cast_integer,
    constant_of,
    integer_bits,
    is_true,
    made_by,
    predicate_of,
)
from barejax.pipeline.kernel.shapes import Shapes


def stride_of(value: ir.Value, last: ir.Value) -> int | None:
    """The constant `c`, where `last` is `value + c`."""
    maker = traversal.producer(last) if integer_bits(value) else None
    if (
        maker is None
        or maker.name not in ("arith.addi", "arith.subi")
        or maker.operands[0] != value
    ):
        return None
    amount = constant_of(maker.operands[1])
    return amount and amount * (1 if maker.name == "arith.addi" else -1)


def settle_flags(function: ir.Operation) -> bool:
    """A flag that a `while` tests is true in its body. Returns whether any was used there.

    Capture hands such flags to inner loops and checks, for the sake of `vmap`.
    """
    changed = False
    for loop in [x for x in traversal.nested(function) if x.name == "scf.while"]:
        before, after = traversal.blocks(loop)
        condition, *passed = traversal.terminator(before).operands
        flags = [condition]
        for flag in flags:
            flags += both.operands if (both := made_by(flag, "arith.andi")) else ()
        for value, inside in zip(passed, after.arguments):
            if value in flags and traversal.is_used(inside):
                with ir.InsertionPoint.at_block_begin(after), loop.location:
                    inside.replace_all_uses_with(ops.constant(1, inside.type))
                changed = True
        # One that the body sets is true throughout, unless the loop does not run.
        for initial, argument, last in zip(*traversal.loop_carries(loop)):
            if argument in flags and is_true(last):
                argument.replace_all_uses_with(initial)
                changed = True
    return changed


def normalize_counted_loops(function: ir.Operation, index_bits: int) -> None:
    shapes = Shapes(function)
    loops = [x for x in traversal.nested(function) if x.name in traversal.LOOPS]
    # Upstream's folders assume that an `scf.for` keeps the shapes of what it carries.
    steady = [
        loop
        for loop in loops
        if not any(
            traversal.is_tensor(x) and shapes.is_resized(x) for x in traversal.loop_carries(loop)[1]
        )
    ]
    for loop in steady:
        with loop.location:
            counted = loop if loop.name == "scf.for" else _as_for(loop, index_bits)
            if counted is not None:
                _derive_counters(counted)


def counting_of(loop: ir.Operation, index_bits: int) -> tuple[int, ir.Value] | None:
    """Which carried value is `i`, and the limit, of a `while i < limit` that adds 1 to `i`."""
    before, after = traversal.blocks(loop)
    _, arguments, yielded = traversal.loop_carries(loop)
    *tests, condition = traversal.operations(before)
    flag, *passed = condition.operands
    if len(tests) != 1 or tests[0].name != "arith.cmpi" or flag != tests[0].result:
        return None
    moving, limit = tests[0].operands
    if predicate_of(tests[0]) != "slt" or limit in arguments or moving not in passed:
        return None
    if not set(passed) <= set(arguments) or not 0 < integer_bits(moving) <= index_bits:
        return None
    number = arguments.index(moving)
    is_unit = stride_of(after.arguments[passed.index(moving)], yielded[number]) == 1
    return (number, limit) if is_unit else None


def _as_for(loop: ir.Operation, index_bits: int) -> ir.Operation | None:
    if (found := counting_of(loop, index_bits)) is None:
        return None
    (number, limit), (before, after) = found, traversal.blocks(loop)
    initial, arguments, _ = traversal.loop_carries(loop)
    passed = list(traversal.terminator(before).operands)[1:]

    def body(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        for old, source in zip(after.arguments, passed):
            old.replace_all_uses_with(carried[arguments.index(source)])
        *computation, last = traversal.operations(after)
        for operation in computation:
            ir.InsertionPoint.current.insert(operation.detach_from_parent())
        return list(last.operands)

    with ir.InsertionPoint(loop):
        start, stop = (cast_integer(x, types.index()) for x in (initial[number], limit))
        results = ops.for_loop(start, stop, 1, initial, body)
    for old, source in zip(loop.results, passed):
        old.replace_all_uses_with(results[arguments.index(source)])
    loop.erase()
    return traversal.producer(results[0])


def _derive_counters(loop: ir.Operation) -> None:
    """A carried value that only steps by a constant is computed from the loop's own counter."""
    start, _, step = list(loop.operands)[:3]
    body = traversal.body_of(loop)
    if constant_of(step) != 1 or not isinstance(start.type, ir.IndexType):
        return
    for initial, argument, last in zip(*traversal.loop_carries(loop)):
        stride = stride_of(argument, last)
        if stride:
            with ir.InsertionPoint.at_block_begin(body):
                iterations = cast_integer(
                    ops.value("arith.subi", [body.arguments[0], start]), argument.type
                )
                advance = ops.value("arith.muli", [iterations, ops.constant(stride, argument.type)])
                argument.replace_all_uses_with(ops.value("arith.addi", [initial, advance]))
