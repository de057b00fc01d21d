"""Brings tensor operations into the few forms that fusion reads."""

import math
import re

from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.kernel import cost_model


def split_complex_constants(function: ir.Operation) -> None:
    for operation in traversal.nested(function):
        if operation.name == "arith.constant":
            _complex_as_pairs(operation)


def selects_to_branches(function: ir.Operation) -> None:
    for operation in traversal.nested(function):
        if operation.name == "arith.select" and traversal.is_tensor(operation.result):
            _select_as_branch(operation)


def generalize(module: ir.Module) -> None:
    has_elementwise = any(map(is_elementwise, traversal.nested(module.operation)))
    elementwise = "convert-elementwise-to-linalg," if has_elementwise else ""
    run_upstream(module, f"{elementwise}linalg-generalize-named-ops")


def is_elementwise(operation: ir.Operation) -> bool:
    """Whether this is arithmetic on whole tensors."""
    name = operation.name
    is_arithmetic = name.startswith(("arith.", "math.")) and name != "arith.constant"
    return is_arithmetic and traversal.is_tensor(operation.results[0])


def _complex_as_pairs(constant: ir.Operation) -> None:
    """The bindings neither index a complex array attribute nor give its buffer, so its printed
    text is parsed again as reals."""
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


def _select_as_branch(operation: ir.Operation) -> None:
    """Upstream turns a branch that only chooses an array into a `select`, which would cost the
    whole array each time. As a branch it costs nothing on the side that keeps the old one."""
    condition, *choices = operation.operands
    if traversal.is_tensor(condition):
        return
    type_ = operation.result.type
    if type_.has_static_shape and math.prod(type_.shape) <= cost_model.LARGEST_SELECTED_ARRAY:
        return
    with ir.InsertionPoint(operation), operation.location:
        (chosen,) = ops.branch(condition, lambda: choices[:1], lambda: choices[1:], [type_])
    operation.result.replace_all_uses_with(chosen)
    operation.erase()
