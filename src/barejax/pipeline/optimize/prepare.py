"""Brings a module into the few forms that fusion reads, with upstream's clean-ups."""

import math

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline import traversal
from barejax.pipeline.upstream import run_upstream

_FEW_ELEMENTS = 16


def prepare(module: ir.Module) -> None:
    if sum(bool(traversal.blocks(x)) for x in traversal.functions(module).values()) > 1:
        run_upstream(module, "inline")
    run_upstream(module, "canonicalize,loop-invariant-code-motion,cse")
    main, has_elementwise = traversal.main_function(module), False
    for operation in traversal.nested(main):
        name = operation.name
        if name.startswith(("arith.", "math.")) and name != "arith.constant":
            if traversal.is_tensor(operation.results[0]) and not _select_as_branch(operation):
                has_elementwise = True
    elementwise = "convert-elementwise-to-linalg," if has_elementwise else ""
    run_upstream(module, f"{elementwise}linalg-generalize-named-ops")


def _select_as_branch(operation: ir.Operation) -> bool:
    """Upstream turns a branch that only chooses an array into a `select`, which would cost the
    whole array each time. As a branch it costs nothing on the side that keeps the old one."""
    condition, *choices = operation.operands
    if operation.name != "arith.select" or traversal.is_tensor(condition):
        return False
    type_ = operation.result.type
    if type_.has_static_shape and math.prod(type_.shape) <= _FEW_ELEMENTS:
        return False
    with ir.InsertionPoint(operation), operation.location:
        (chosen,) = ops.branch(condition, lambda: choices[:1], lambda: choices[1:], [type_])
    operation.result.replace_all_uses_with(chosen)
    operation.erase()
    return True
