"""Outlines each parallel loop's body as a task for `barejax_parallel`."""

import itertools
from collections.abc import Iterator

from barejax.core import abi
from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.linkage import make_internal
from barejax.pipeline.to_llvm.interface import Interface
from barejax.pipeline.vectorize import pointers


def outline_parallel_loops(module: ir.Module, target: Target) -> bool:
    """Returns whether there was one."""
    numbers = itertools.count()
    for function in traversal.bodies(module):
        _outline_all(Interface(module, function), numbers, target)
    return next(numbers) > 0


def _outline_all(interface: Interface, numbers: Iterator[int], target: Target) -> None:
    loops = [
        loop
        for loop in traversal.nested(interface.function)
        if loop.name == "scf.for" and markers.PARALLEL in loop.attributes and not len(loop.results)
    ]
    for loop, number in zip(loops, numbers):
        with loop.location:
            _outline(loop, f"barejax_task_{number}", interface, target)
    for call in traversal.calls_to(interface.function, markers.WORKER):
        with ir.InsertionPoint(call):
            call.result.replace_all_uses_with(ops.index(0))
        call.erase()


def _llvm_type(type_: ir.Type, target: Target) -> ir.Type:
    if isinstance(type_, ir.MemRefType):
        return pointers.descriptor_type(type_.rank, target.pointer_bits)
    if isinstance(type_, ir.IndexType):
        return types.integer(target.pointer_bits)
    return pointers.stored_type(type_) if isinstance(type_, ir.ComplexType) else type_


def _as(value: ir.Value, type_: ir.Type) -> ir.Value:
    return value if value.type == type_ else pointers.reinterpret(value, type_)


def _status_cell(loop: ir.Operation, interface: Interface) -> ir.Value | None:
    """Where a task leaves the status of the poll that has ended it, if one can."""
    if not (exits := traversal.calls_to(loop, markers.EXIT)):
        return None
    cell = pointers.on_stack(interface.entry, types.integer(32))
    with ir.InsertionPoint(loop):
        pointers.store_plain(ops.constant(abi.Status.OK, types.integer(32)), cell)
    for call in exits:
        with ir.InsertionPoint(call):
            pointers.store_plain(call.operands[0], cell)
    return cell


def _outline(loop: ir.Operation, name: str, interface: Interface, target: Target) -> None:
    stopped = _status_cell(loop, interface)
    body, inside = traversal.body_of(loop), traversal.nested(loop)[1:]
    local = {value for operation in inside for value in operation.results}
    local.update(
        x for op in (loop, *inside) for block in traversal.blocks(op) for x in block.arguments
    )
    start, stop, step = loop.operands
    uses = [(op, k, x) for op in inside for k, x in enumerate(op.operands) if x not in local]
    outer = list(dict.fromkeys([start, step, *(value for *_, value in uses)]))
    makers = {value: traversal.producer(value) for value in outer}
    constants = {
        x: maker for x, maker in makers.items() if maker and maker.name == "arith.constant"
    }
    captured = [value for value in outer if value not in constants]
    fields = [_llvm_type(value.type, target) for value in captured]
    record = ir.Type.parse(f"!llvm.struct<({', '.join(map(str, fields))})>")
    i64 = types.integer(64)
    signature = [types.pointer(), i64, i64]

    with ir.InsertionPoint(interface.module.body):
        task = ops.function(name, signature, [])
    make_internal(task, "noinline")
    with ops.block(task.regions[0], signature) as (closure, index, worker):
        loaded = pointers.load_plain(closure, 0, record)
        own = {value: maker.clone().result for value, maker in constants.items()}
        for k, (value, type_) in enumerate(zip(captured, fields)):
            own[value] = _as(pointers.field(loaded, type_, k), value.type)
        for operation, k, value in uses:
            operation.operands[k] = own[value]
        advanced = ops.value("arith.muli", [pointers.from_stored(index, types.index()), own[step]])
        body.arguments[0].replace_all_uses_with(ops.value("arith.addi", [own[start], advanced]))
        for call in traversal.calls_to(loop, markers.WORKER):
            call.result.replace_all_uses_with(pointers.from_stored(worker, types.index()))
            call.erase()
        for operation in traversal.operations(body)[:-1]:
            traversal.body_of(task).append(operation)
        ops.create("func.return")

    with ir.InsertionPoint(loop):
        filled = ops.value("llvm.mlir.poison", [], record)
        for k, (value, type_) in enumerate(zip(captured, fields)):
            filled = pointers.with_field(filled, _as(value, type_), k)
        closure = pointers.on_stack(interface.entry, record)
        pointers.store_plain(filled, closure)
        length = ops.value("arith.subi", [stop, start])
        count = pointers.to_stored(ops.value("arith.ceildivsi", [length, step]))
        zero = ops.constant(0, i64)

        def share() -> None:
            type_ = ir.FunctionType.get(signature, [])
            function = ops.value("func.constant", [], type_, value=ir.FlatSymbolRefAttr.get(name))
            interface.call_service(abi.PARALLEL, _as(function, types.pointer()), closure, count)

        def run_here(counter: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
            ops.call(name, [closure, counter, zero])
            if stopped is not None:
                status = pointers.load_plain(stopped, 0, types.integer(32))
                interface.exit_if(ops.compare("ne", status, ops.constant(0, status.type)), status)
            return []

        fewest = ops.constant(loop.attributes[markers.PARALLEL].value, i64)
        is_short = ops.compare("slt", count, fewest)
        ops.branch(
            is_short, lambda: ops.for_loop(zero, count, ops.constant(1, i64), [], run_here), share
        )
    loop.erase()
