"""Bufferizes an operation that our own bufferizer does not know, with upstream's."""

from barejax.core.errors import CompileError
from barejax.emit import conventions, ops, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.buffers import Buffer, Buffers, Placed
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.regions import clone_with, free_values
from barejax.pipeline.ir.upstream import run_upstream

# The operand that the result is an update of.
_DESTINATIONS = {"vector.transfer_write": 1, "vector.scatter": 0}
_READS = ("tensor.extract", "tensor.dim")


def holds_tensors(operation: ir.Operation) -> bool:
    """Whether its regions do more with tensors than read their elements and sizes."""
    inside = traversal.nested(operation)[1:] if len(operation.regions) else []
    return any(x.name not in _READS and _touches_tensors(x) for x in inside)


def _touches_tensors(operation: ir.Operation) -> bool:
    return any(map(traversal.is_tensor, (*operation.operands, *operation.results)))


def convert_foreign(operation: ir.Operation, buffers: Buffers) -> None:
    """Emits its work on memrefs at the insertion point."""
    if operation.name == "bufferization.to_buffer":
        # Nothing tracks the uses of a memref, so it must not share a tensor's memory.
        copy = _copy_of(buffers.read(operation.operands[0]))
        operation.result.replace_all_uses_with(
            ops.value("memref.cast", [copy], operation.result.type)
        )
    elif operation.name == "bufferization.to_tensor":
        _put_copy(operation.result, operation.operands[0], buffers)
    else:
        _through_upstream(operation, buffers)


def _copy_of(memref: ir.Value) -> ir.Value:
    copy = memrefs.alloc(memrefs.sizes_of(memref), memref.type.element_type)
    memrefs.copy(memref, copy)
    return copy


def _put_copy(tensor: ir.Value, memref: ir.Value, buffers: Buffers) -> None:
    copy = memrefs.as_type(_copy_of(memref), memrefs.converted_type(tensor))
    buffers.put(tensor, Placed(Buffer(copy), copy))


def _through_upstream(operation: ir.Operation, buffers: Buffers) -> None:
    given, updated, place = free_values(operation), [], None
    if operation.name in _DESTINATIONS:
        updated = [operation.operands[_DESTINATIONS[operation.name]]]
        place = buffers.for_update(updated[0], operation.result)
    actual = [buffers.read(x) if traversal.is_tensor(x) and x not in updated else x for x in given]
    if place:
        actual[given.index(updated[0])] = place.memref
    module = _bufferized_alone(operation, given, actual, updated)
    body = traversal.body_of(traversal.main_function(module))
    for argument, value in zip(body.arguments, actual):
        argument.replace_all_uses_with(value)
    *work, last = traversal.operations(body)
    results = [_without_casts(value) for value in last.operands]
    last.erase()
    for moved in work:
        ir.InsertionPoint.current.insert(moved.detach_from_parent())
    taken = set()
    for old, new in zip(operation.results, results):
        maker = traversal.producer(new)
        if not traversal.is_tensor(old):
            old.replace_all_uses_with(new)
        elif place and new == _without_casts(place.memref):
            buffers.put(old, place)
        elif maker and maker in work and maker.name == "memref.alloc" and new not in taken:
            taken.add(new)
            memref = memrefs.as_type(new, memrefs.converted_type(old))
            buffers.put(old, Placed(Buffer(memref), memref))
        else:
            _put_copy(old, new, buffers)


def _without_casts(value: ir.Value) -> ir.Value:
    while (maker := traversal.producer(value)) is not None and maker.name == "memref.cast":
        value = maker.operands[0]
    return value


def _bufferized_alone(
    operation: ir.Operation, given: list[ir.Value], actual: list[ir.Value], updated: list[ir.Value]
) -> ir.Module:
    """A module whose main function does the operation's work, from memrefs to memrefs."""
    module, unit = ir.Module.create(), ir.UnitAttr.get()
    module.context.get_dialect_descriptor("bufferization")
    with ir.InsertionPoint(module.body):
        function = ops.function(conventions.MAIN, [], [], private=False)
    with ops.block(function.regions[0], [value.type for value in actual]) as arguments:
        inner = dict(zip(given, arguments))
        for value in filter(traversal.is_tensor, given):
            flags = {"restrict": unit} | ({"writable": unit} if value in updated else {})
            inner[value] = ops.value("bufferization.to_tensor", [inner[value]], value.type, **flags)
        results = [
            ops.value("bufferization.to_buffer", [x], _any_layout(x.type), read_only=unit)
            if traversal.is_tensor(x)
            else x
            for x in clone_with(operation, inner).results
        ]
        ops.create("func.return", results)
    conventions.set_signature(function, results)
    try:
        run_upstream(module, "one-shot-bufferize")
        left = [x for x in traversal.nested(function) if _touches_tensors(x)]
        for x in reversed(left):
            if x.name == "bufferization.to_tensor" and not traversal.is_used(x.result):
                left.remove(x)
                x.erase()
    except ir.MLIRError:
        left = [operation]
    if left or len(module.body.operations) > 1:
        raise CompileError(
            f"`{operation.name}` on tensors cannot be compiled: no pass lowers it",
            traversal.source_location(operation),
            "Lower it to linalg, tensor and scf in a pass of your own.",
        )
    return module


def _any_layout(tensor: ir.Type) -> ir.Type:
    layout = ir.StridedLayoutAttr.get(types.DYNAMIC, [types.DYNAMIC] * tensor.rank)
    return ir.MemRefType.get(tensor.shape, tensor.element_type, layout)
