"""Lets an innermost loop add up its terms in any order, so that LLVM can vectorise it."""

from barejax.core.target import Target
from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import is_short_loop
from barejax.pipeline.ir.traversal import SUMS
from barejax.pipeline.kernel import cost_model


def reorder_sums(function: ir.Operation, target: Target) -> None:
    for loop in (x for x in traversal.nested(function) if _may_have_lanes(x, target)):
        _, arguments, _ = traversal.loop_carries(loop)
        chains = {
            k: _chain(argument, k)
            for k, argument in enumerate(arguments)
            if isinstance(argument.type, ir.FloatType | ir.ComplexType)
        }
        # Where another number makes each iteration wait for the last, Python's order costs nothing.
        if all(chain is not None for chain in chains.values()):
            for k, chain in chains.items():
                if chain and not _only_steps(chain, loop):
                    _add_once(loop, k, chain)


def _may_have_lanes(loop: ir.Operation, target: Target) -> bool:
    """Those of hardware serve a short loop too, and one that may raise."""
    inside = traversal.nested(loop)[1:] if loop.name == "scf.for" else None
    if inside is None or any(len(x.regions) and x.name != "scf.if" for x in inside):
        return False
    is_short = is_short_loop(loop, 2 * cost_model.SHORT_LOOP)
    return bool(target.lanes) or not (is_short or any(x.name == "func.call" for x in inside))


def _chain(total: ir.Value, number: int) -> list[ir.Operation] | None:
    """The sums by which a carried value gets to the next iteration, if nothing else reads it."""
    body, versions, sums = traversal.home(total), [total], []
    for version in versions:
        for use in version.uses:
            user, k = use.owner.operation, use.operand_number
            if user.name == "scf.yield" and user.block == body and k == number:
                continue
            if user.name == "scf.yield" and user.parent.name == "scf.if":
                result = user.parent.results[k]
            elif user.name in ("arith.addf", "arith.select") or (user.name in SUMS and k == 0):
                result = user.result
                sums += [user] * (user.name in SUMS)
            else:
                return None
            versions += [result] * (result not in versions)
    # On every path the next value must hold this one exactly once.
    is_closed = all(x in versions for version in versions[1:] for x in _choices(version))
    is_once = all(sum(x in versions for x in each.operands) == 1 for each in sums)
    is_yielded = traversal.terminator(body).operands[number] in versions
    return sums if is_closed and is_once and is_yielded else None


def _choices(value: ir.Value) -> list[ir.Value]:
    maker = traversal.defining_operation(value)
    if maker.name == "scf.if":
        return [
            traversal.terminator(x).operands[value.result_number] for x in traversal.blocks(maker)
        ]
    return list(maker.operands)[1:] if maker.name == "arith.select" else []


def _only_steps(sums: list[ir.Operation], loop: ir.Operation) -> bool:
    """As `time += step` does, whose last bits a program may well compare with another's."""
    body = traversal.body_of(loop)
    is_plain = sums[0].result in traversal.terminator(body).operands
    return is_plain and sum(traversal.home(x) == body for x in sums[0].operands) == 1


def _add_once(loop: ir.Operation, number: int, sums: list[ir.Operation]) -> None:
    """Has the sums start from zero, and adds what they come to. LLVM knows no other form."""
    body = traversal.body_of(loop)
    total, last = body.arguments[1 + number], traversal.terminator(body)
    with ir.InsertionPoint.at_block_begin(body), sums[0].location:
        total.replace_all_uses_with(ops.constant(-0.0, total.type))
    may_fuse = all("contract" in ops.fastmath_flags(x) for x in sums)
    flags = ops.fastmath("reassoc", *["contract"] * may_fuse)
    with ir.InsertionPoint(last), sums[0].location:
        last.operands[number] = ops.value(
            "arith.addf", [total, last.operands[number]], fastmath=flags
        )
