"""Gives the program the signature and the two entry points that `core.abi` specifies."""

from collections.abc import Sequence

from barejax.core import abi
from barejax.core.abi import Status
from barejax.emit import conventions, ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.linkage import make_internal, set_llvm_attributes
from barejax.pipeline.vectorize import pointers

_ARGUMENT_ORDER = (markers.INPUT_COUNT, markers.RESULT_NUMBERS)


def _is_strided(array: ir.Value) -> bool:
    return isinstance(array.type.layout, ir.StridedLayoutAttr)


def lower_signature(module: ir.Module) -> None:
    """Moves each function into one that takes pointers and returns a status.

    Its arguments are the context, the workspace, each array or scalar, the arrays' dynamic sizes,
    and the strides of those that have a layout.
    """
    *callees, main = traversal.bodies(module)
    for old in callees:
        name, signature = traversal.symbol_name(old), old.attributes["function_type"].value
        function = _on_pointers(old, markers.NATIVE + name, (conventions.FUNCTION, markers.STORES))
        make_internal(function, "noinline")
        with ir.InsertionPoint(function):
            ops.function(name, signature.inputs, [])
    make_internal(_on_pointers(main, markers.BODY, _ARGUMENT_ORDER))


def _on_pointers(old: ir.Operation, name: str, kept: Sequence[str]) -> ir.Operation:
    """Replaces `old` with a function that has this name, and the `kept` attributes."""
    *given, workspace = traversal.body_of(old).arguments
    arrays, i32 = list(filter(traversal.is_memref, given)), types.integer(32)
    size_count = sum(list(x.type.shape).count(types.DYNAMIC) for x in arrays)
    size_count += sum(x.type.rank for x in arrays if _is_strided(x))
    pointer = types.pointer()
    signature = [pointer, pointer, *(pointer if traversal.is_memref(x) else x.type for x in given)]
    signature += [types.index()] * size_count
    with ir.InsertionPoint(old):
        function = ops.function(name, signature, [i32])
    for attribute in (x for x in kept if x in old.attributes):
        function.attributes[attribute] = old.attributes[attribute]
    # Inputs may overlap, which `noalias` allows as long as they are only read.
    exclusive = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
    marks = [
        exclusive if k and x == pointer else ir.DictAttr.get() for k, x in enumerate(signature)
    ]
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(marks)
    with ops.block(function.regions[0], signature) as (_, base, *rest):
        sizes, addresses = iter(rest[len(given) :]), []
        for value, argument in zip(given, rest):
            if traversal.is_memref(value):
                addresses.append(argument)
            else:
                value.replace_all_uses_with(argument)
        shapes = [[next(sizes) if n == types.DYNAMIC else n for n in x.type.shape] for x in arrays]
        for array, address, shape in zip(arrays, addresses, shapes):
            memref = pointers.as_memref(
                address, types.memref(shape, array.type.element_type), shape
            )
            if _is_strided(array):
                pairs = zip(array.type.get_strides_and_offset()[0], sizes)
                strides = [value if fixed == types.DYNAMIC else fixed for fixed, value in pairs]
                name = "memref.reinterpret_cast"
                memref = tensors.window(name, [memref], array.type, [0], shape, strides)
            array.replace_all_uses_with(memref)
        workspace.replace_all_uses_with(pointers.as_memref(base, workspace.type, [ops.index(0)]))
        entry = traversal.body_of(function)
        for operation in traversal.operations(traversal.body_of(old))[:-1]:
            entry.append(operation)
        ops.create("func.return", [ops.constant(Status.OK, i32)])
    old.erase()
    return function


def define_entry_points(module: ir.Module) -> None:
    functions = traversal.functions(module)
    body = functions[markers.BODY]
    pointer, i32, i64 = types.pointer(), types.integer(32), types.integer(64)
    inputs = body.attributes[markers.INPUT_COUNT].value
    slots = [*range(inputs), *(inputs + k for k in body.attributes[markers.RESULT_NUMBERS])]
    with_strides = len(traversal.body_of(body).arguments) - 2 - len(slots)
    size_count = len(traversal.body_of(functions[markers.WORKSPACE_SIZE]).arguments) - 1
    for name in _ARGUMENT_ORDER:
        del body.attributes[name]

    def sizes(array: ir.Value, count: int) -> list[ir.Value]:
        return [pointers.load(pointers.advance(array, k, i64), types.index()) for k in range(count)]

    with ir.InsertionPoint(module.body):
        entry = ops.function(abi.ENTRY, [pointer] * 4, [i32], private=False)
        measure = ops.function(abi.WORKSPACE, [pointer, i64], [i64], private=False)
    with ops.block(entry.regions[0], [pointer] * 4) as (context, given, buffers, workspace):
        arrays = [pointers.load_plain(buffers, slot, pointer) for slot in slots]
        operands = [context, workspace, *arrays, *sizes(given, with_strides)]
        ops.create("func.return", ops.call(markers.BODY, operands, [i32]))
    with ops.block(measure.regions[0], [pointer, i64]) as (given, workers):
        operands = [*sizes(given, size_count), workers]
        ops.create("func.return", ops.call(markers.WORKSPACE_SIZE, operands, [i64]))
    make_internal(functions[markers.WORKSPACE_SIZE])
    for function in (entry, measure):
        set_llvm_attributes(function)
    for name in functions.keys() & {abi.POLL, abi.GROW}:
        set_llvm_attributes(functions[name], "cold")
