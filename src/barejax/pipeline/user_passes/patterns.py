"""Applies users' rewrite patterns until none matches.

Upstream's greedy driver counts erasing a dead operation as progress, so it never converges on a
pattern that builds something and then declines to match. That is why this one is our own.
"""

from collections.abc import Callable, Mapping
from typing import Any

from barejax.core.errors import CompileError
from barejax.lowering.registry import as_values
from barejax.mlir import ir

_ROUNDS = 100
_GROWTH = 1000  # How many times as many operations may match as did at first.


def apply_patterns(module: ir.Module, patterns: Mapping[str, Callable[..., Any]]) -> None:
    for name in patterns:
        if not module.context.is_registered_operation(name):
            raise CompileError(f"there is no operation `{name}`")
    candidates = _candidates(module, patterns)
    limit = _GROWTH * len(candidates)
    for _ in range(_ROUNDS):
        if not sum(_rewrite(x, patterns[x.name]) for x in candidates):
            return
        candidates = _candidates(module, patterns)
        if len(candidates) > limit:
            break
    raise CompileError(
        "its patterns never stop matching",
        remedy="A pattern must return None for the operations that it has made.",
    )


def _candidates(module: ir.Module, patterns: Mapping[str, Any]) -> list[ir.Operation]:
    """Inner operations first, so that erasing one never frees another that is still to come."""
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if operation.name in patterns:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.POST_ORDER)
    return found


def _rewrite(operation: ir.Operation, pattern: Callable[..., Any]) -> bool:
    with ir.InsertionPoint(operation), operation.location:
        given = pattern(operation.opview)
    if given is None:
        return False
    old, new = list(operation.results), as_values(given)
    if [getattr(x, "type", None) for x in new] != [x.type for x in old]:
        wanted = ", ".join(str(x.type) for x in old)
        raise CompileError(
            f"a pattern for `{operation.name}` must return None or values of the types "
            f"({wanted}), not {given}"
        )
    if old and all(a == b for a, b in zip(old, new)):
        return False
    for result, replacement in zip(old, new):
        result.replace_all_uses_with(replacement)
    operation.erase()
    return True
