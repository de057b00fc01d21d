"""Recovers a conditional store from `a[i] = select(c, v, a[i])`.

Storing an item's old value again is harmless in memory of our own. In the caller's, it would undo
what another thread has just stored there.
"""

from collections.abc import Collection
from dataclasses import replace

from barejax.mlir import ir
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Load, Node
from barejax.pipeline.kernel.kernel import Kernel


def guard_stores(kernel: Kernel, shared: Collection[ir.Value]) -> Kernel:
    """Gives a guard to each conditional store to one of the `shared` arrays."""
    if kernel.accumulators:
        return kernel
    targets, values = [], []
    for target, value in zip(kernel.targets, kernel.values):
        value, guard = split_guard(value, target) if target.source in shared else (value, None)
        targets.append(Load(target.source, target.indices, target.type, guard) if guard else target)
        values.append(value)
    return replace(kernel, targets=tuple(targets), values=tuple(values))


def split_guard(value: Node, old: Load) -> tuple[Node, Node | None]:
    """What `value` is where it is not just `old`, and where that is. None means everywhere."""
    if not isinstance(value, Apply) or value.name != "arith.select":
        return value, None
    condition, *sides = value.operands
    for taken, side, other in zip((condition, expression.negated(condition)), sides, sides[::-1]):
        if isinstance(other, Load) and (other.source, other.operands) == (old.source, old.operands):
            side, guard = split_guard(side, old)
            return side, expression.both(guard, taken)
    changed, guards = zip(*(split_guard(side, old) for side in sides))
    if not any(guards):
        return value, None
    always = expression.constant(1, condition.type)
    guard = expression.select(condition, *(guard or always for guard in guards))
    return expression.select(condition, *changed), guard
