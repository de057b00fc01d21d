"""Brings a module into the few forms that fusion reads, with upstream's clean-ups."""

import math
import re

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.loops.bounds_checks import remove_needless_checks
from barejax.pipeline.loops.counted_loops import normalize_counted_loops
from barejax.pipeline.loops.versioning import version_loops

_FEW_ELEMENTS = 16
_CLEAN_UP = "canonicalize,loop-invariant-code-motion,cse"


def prepare(module: ir.Module, target: Target) -> None:
    if sum(bool(traversal.blocks(x)) for x in traversal.functions(module).values()) > 1:
        run_upstream(module, "inline")
    run_upstream(module, _CLEAN_UP)
    main, has_elementwise = traversal.main_function(module), False
    if any(operation.name in traversal.LOOPS for operation in traversal.nested(main)):
        normalize_counted_loops(main, target.pointer_bits)
        remove_needless_checks(main)
        run_upstream(module, _CLEAN_UP)
        if not target.small_code and version_loops(main):
            run_upstream(module, "canonicalize")
    for operation in traversal.nested(main):
        name = operation.name
        if name == "arith.constant":
            _complex_as_pairs(operation)
        elif name.startswith(("arith.", "math.")) and traversal.is_tensor(operation.results[0]):
            has_elementwise |= not _select_as_branch(operation)
    elementwise = "convert-elementwise-to-linalg," if has_elementwise else ""
    run_upstream(module, f"{elementwise}linalg-generalize-named-ops")


def _complex_as_pairs(constant: ir.Operation) -> None:
    """The bindings cannot hand out a complex array attribute, so it is read again as reals."""
    type_ = constant.result.type
    if not traversal.is_tensor(constant.result) or not isinstance(
        type_.element_type, ir.ComplexType
    ):
        return
    (literal,) = re.findall(r"dense<([^>]*)>", constant.get_asm(use_local_scope=True))
    shape = [] if literal.startswith("(") else type_.shape  # A splat is one pair.
    pairs = types.tensor([*shape, 2], type_.element_type.element_type)
    literal = literal.replace("(", "[").replace(")", "]")

    def element(_: list[ir.Value]) -> list[ir.Value]:
        at = [tensors.counter(axis) for axis in range(len(shape))]
        parts = [tensors.extract(reals, [*at, part]) for part in (0, 1)]
        return [ops.value("complex.create", parts, type_.element_type)]

    with ir.InsertionPoint(constant), constant.location:
        numbers = ir.Attribute.parse(f"dense<{literal}> : {pairs}")
        reals = ops.value("arith.constant", [], pairs, value=numbers)
        output, axes = tensors.empty(type_.shape, type_.element_type), range(type_.rank)
        (array,) = tensors.generic([], [output], [axes], [False] * type_.rank, element)
    constant.result.replace_all_uses_with(array)
    constant.erase()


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
