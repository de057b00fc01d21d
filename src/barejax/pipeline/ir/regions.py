"""Moves operations into functions of their own, where upstream's passes can deal with them."""

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal


def free_values(operation: ir.Operation) -> list[ir.Value]:
    """What it and the operations inside it use from outside."""
    inside = traversal.nested(operation)
    own = {result for x in inside for result in x.results}
    own.update(value for x in inside for block in traversal.blocks(x) for value in block.arguments)
    return list(dict.fromkeys(value for x in inside for value in x.operands if value not in own))


def ancestor_in(operation: ir.Operation, block: ir.Block) -> ir.Operation | None:
    """The operation of `block` that is `operation` or holds it."""
    while operation.block != block:
        if operation.name == "func.func":
            return None
        operation = operation.parent.operation
    return operation


def clone_with(operation: ir.Operation, values: dict[ir.Value, ir.Value]) -> ir.Operation:
    """A copy at the insertion point, which uses other values from outside."""
    copy = operation.clone().operation
    for inner in traversal.nested(copy):
        for k, operand in enumerate(inner.operands):
            if operand in values:
                inner.operands[k] = values[operand]
    return copy


def outline_for_affine(module: ir.Module) -> None:
    """Gives a kernel its own function where upstream's affine passes would misjudge it.

    They need a loop's bounds to be fixed throughout its function, and they take two views of one
    array for two arrays. The functions are inlined again later.
    """
    first = len(module.body.operations)
    replaced: list[ir.Operation] = []
    for operation in traversal.nested(traversal.main_function(module)):
        is_structured = operation.name.startswith("linalg.") and len(operation.regions)
        if not is_structured or len(operation.results):
            continue
        given = free_values(operation)
        arrays = list(filter(traversal.is_memref, given))
        is_fixed = operation.parent.name == "func.func" or all(
            x.type.has_static_shape for x in arrays
        )
        if is_fixed and not any(map(_has_aliases, arrays)):
            continue
        name = f"barejax_kernel_{first + len(replaced)}"
        signature = [value.type for value in given]
        with operation.location:
            with ir.InsertionPoint(module.body):
                function = ops.function(name, signature, [])
            with ops.block(function.regions[0], signature) as arguments:
                clone_with(operation, dict(zip(given, arguments)))
                ops.create("func.return")
            with ir.InsertionPoint(operation):
                ops.call(name, given)
        replaced.append(operation)
    for operation in replaced:
        operation.erase()


def _has_aliases(memref: ir.Value) -> bool:
    maker = traversal.producer(memref) or traversal.home(memref).owner.operation
    return maker.name not in ("func.func", "memref.alloc", "memref.get_global") or any(
        user.name in ("scf.yield", "scf.condition") or any(map(traversal.is_memref, user.results))
        for user in traversal.users(memref)
    )
