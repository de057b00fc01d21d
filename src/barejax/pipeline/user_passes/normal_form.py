"""Brings what users' passes have left into the forms that our own passes read."""

from barejax.core.errors import CompileError
from barejax.emit import conventions, ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_transforms, run_upstream
from barejax.pipeline.tensor.contraction import allow_contraction
from barejax.pipeline.tensor.generalize import is_elementwise
from barejax.pipeline.user_passes.threads import keep_safe_parallel_loops

_KNOWN_LINALG = {"linalg.generic", "linalg.fill", "linalg.index", "linalg.yield"}
_DECOMPOSITIONS = {
    "linalg.pack": """transform.structured.lower_pack %found {lowerPadLikeWithInsertSlice = false}
        : (!transform.op<"linalg.pack">) -> (!transform.op<"tensor.pad">,
        !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)""",
    "linalg.unpack": """transform.structured.lower_unpack %found
        {lowerUnpadLikeWithExtractSlice = false}
        : (!transform.op<"linalg.unpack">) -> (!transform.op<"tensor.empty">,
        !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">,
        !transform.op<"tensor.extract_slice">, !transform.op<"linalg.copy">)""",
    "linalg.softmax": """transform.structured.decompose_interface %found
        : (!transform.op<"linalg.softmax">) -> !transform.any_op""",
}


def normalize_tensors(module: ir.Module) -> None:
    """Before fusion."""
    _normalize_control_flow(module)
    for name in _names(module) & _DECOMPOSITIONS.keys():
        _decompose(module, name)
    for hint in _named(module, "bufferization.materialize_in_destination"):
        if len(hint.results):  # Our bufferizer chooses the destination itself.
            with ir.InsertionPoint(hint), hint.location:
                hint.result.replace_all_uses_with(tensors.cast(hint.operands[0], hint.result.type))
            hint.erase()
    for call in _named(module, "func.call"):
        _state_result_sizes(call, traversal.functions(module))
    if _names(module) & {"vector.transfer_read", "vector.transfer_write"}:
        # Otherwise each tile would be copied out and back.
        run_upstream(module, "func.func(lower-vector-mask),canonicalize,fold-tensor-subset-ops")
    _lower_affine(module)


def normalize_memrefs(module: ir.Module) -> None:
    """Before the memory plan, which takes over from the user's own allocations."""
    _normalize_control_flow(module)
    generalize_named_ops(module)
    keep_safe_parallel_loops(traversal.main_function(module))
    if markers.WORKSPACE_SIZE in traversal.functions(module):
        return
    for operation in traversal.nested(traversal.main_function(module)):
        if operation.name == "memref.dealloc":
            operation.erase()
        elif operation.name in ("memref.alloc", "memref.alloca"):
            _make_plannable(operation)


def mixes_tensors_and_memrefs(module: ir.Module) -> bool:
    """Whether a kernel on tensors touches memory too. Fusion would move it past the writes."""
    kernels = (x for x in _named(module, "linalg.generic") if len(x.results))
    inside = (inner for kernel in kernels for inner in traversal.nested(kernel))
    return any(traversal.is_memref(value) for x in inside for value in x.operands)


def _names(module: ir.Module) -> set[str]:
    return {operation.name for operation in traversal.nested(module.operation)}


def _named(module: ir.Module, *names: str) -> list[ir.Operation]:
    return [x for x in traversal.nested(module.operation) if x.name in names]


def has_arithmetic_on_tensors(module: ir.Module) -> bool:
    """Whether there is an elementwise operation or a complex constant for `generalize` to lower."""
    arrays = [x.result for x in _named(module, "arith.constant") if traversal.is_tensor(x.result)]
    is_complex = any(isinstance(x.type.element_type, ir.ComplexType) for x in arrays)
    return is_complex or any(map(is_elementwise, traversal.nested(module.operation)))


def generalize_named_ops(module: ir.Module) -> None:
    if names := [name for name in _names(module) - _KNOWN_LINALG if name.startswith("linalg.")]:
        for operation in _named(module, *names):
            allow_contraction(operation)
        run_upstream(module, "linalg-generalize-named-ops")


def _lower_affine(module: ir.Module) -> None:
    if any(name.startswith("affine.") for name in _names(module)):
        run_upstream(module, "affine-expand-index-ops,lower-affine")


def _normalize_control_flow(module: ir.Module) -> None:
    _lower_affine(module)
    if len(traversal.blocks(traversal.main_function(module))) > 1:
        run_upstream(module, "lift-cf-to-scf,canonicalize")
    for loop in reversed(_named(module, "scf.forall")):
        _forall_as_loops(loop)
    if "scf.parallel" in _names(module):
        run_upstream(module, "scf-parallel-for-to-nested-fors")
    if sum(bool(traversal.blocks(x)) for x in traversal.functions(module).values()) > 1:
        run_upstream(module, "inline")
    main = traversal.main_function(module)
    if any(len(region.blocks) > 1 for x in traversal.nested(main) for region in x.regions):
        raise CompileError(
            "a pass has left branches between blocks that cannot be turned back into `scf`",
            remedy="Run such a pass before 'asm'.",
        )


def _forall_as_loops(forall: ir.Operation) -> None:
    """Upstream does this only for a loop that has no results."""
    operands, body = list(forall.operands), traversal.body_of(forall)
    bounds = []
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    for name, count in zip(names, forall.attributes["operandSegmentSizes"]):
        bounds.append(tensors.mixed(forall.attributes[name], operands[:count]))
        operands = operands[count:]
    ranges, arguments = list(zip(*bounds)), list(body.arguments)

    def nest(depth: int, arrays: list[ir.Value]) -> list[ir.Value]:
        def iteration(counter: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            arguments[depth].replace_all_uses_with(counter)
            return nest(depth + 1, carried)

        if depth < len(ranges):
            start, stop, step = ranges[depth]
            return ops.for_loop(start, stop, step, arrays, iteration)
        *work, last = traversal.operations(body)
        for operation in work:
            ir.InsertionPoint.current.insert(operation.detach_from_parent())
        current = dict(zip(arguments[depth:], arrays))
        for insertion in traversal.operations(traversal.body_of(last)):
            part, shared = insertion.operands[0], insertion.operands[1]
            window = tensors.window_of(insertion, 2)
            current[shared] = tensors.window(
                "tensor.insert_slice", [part, current[shared]], shared.type, *window
            )
        for shared, array in zip(arguments[depth:], arrays):
            shared.replace_all_uses_with(array)
        return list(current.values())

    with ir.InsertionPoint(forall), forall.location:
        for old, new in zip(forall.results, nest(0, operands)):
            old.replace_all_uses_with(new)
    forall.erase()


def _decompose(module: ir.Module, name: str) -> None:
    handle = f'!transform.op<"{name}">'
    schedule = f"""
        %all = transform.structured.match ops{{["{name}"]}} in %root
          : (!transform.any_op) -> {handle}
        transform.foreach %all : {handle} {{ ^each(%found: {handle}): {_DECOMPOSITIONS[name]} }}"""
    try:
        run_transforms(module, schedule)
    except ValueError as error:
        raise CompileError(f"`{name}` cannot be compiled: {error}") from None


def _state_result_sizes(call: ir.Operation, functions: dict[str, ir.Operation]) -> None:
    """The result of a C function that updates an operand has its sizes. A slice says so."""
    declaration = functions.get(traversal.symbol_name(call, "callee"))
    updates = conventions.updated_inputs(declaration) if declaration else []
    for number, result in zip(reversed(updates), reversed(list(call.results))):
        operand = call.operands[number] if 0 <= number < len(call.operands) else None
        if operand is None or operand.type != result.type or not traversal.is_tensor(result):
            raise CompileError(
                f"`{conventions.UPDATES}` must list the tensor operands that the last results "
                "are updates of",
                traversal.source_location(call),
            )
        sliced = all(user.name == "tensor.extract_slice" for user in traversal.users(result))
        if result.type.has_static_shape or sliced:
            continue
        with ir.InsertionPoint.after(call), call.location:
            sizes = [
                ops.value("tensor.dim", [operand, ops.index(axis)], types.index())
                if size == types.DYNAMIC
                else size
                for axis, size in enumerate(result.type.shape)
            ]
            whole = tensors.extract_slice(result, [0] * len(sizes), sizes)
        result.replace_all_uses_except(whole, traversal.defining_operation(whole))


def _outlives_its_iteration(allocation: ir.Operation) -> bool:
    aliases = [allocation.result]
    for user in (user for alias in aliases for user in traversal.users(alias)):
        is_exit = user.name in ("scf.yield", "scf.condition")
        owner = user.parent.operation if is_exit else user
        if is_exit and owner.name in traversal.LOOPS and allocation in traversal.nested(owner):
            return True
        aliases += [x for x in owner.results if traversal.is_memref(x) and x not in aliases]
    return False


def _make_plannable(allocation: ir.Operation) -> None:
    type_ = allocation.result.type
    if type_ != ir.MemRefType.get(type_.shape, type_.element_type) or isinstance(
        type_.element_type, ir.ShapedType
    ):
        raise CompileError(
            f"memory of the type {type_} cannot be planned",
            traversal.source_location(allocation),
            "Allocate scalars in the default layout and memory space.",
        )
    if _outlives_its_iteration(allocation):
        raise CompileError(
            "a pass has left a loop that allocates an array and hands it to its next iteration",
            traversal.source_location(allocation),
            "Compiled code has no allocator. Leave the loop's arrays as tensors.",
        )
    if allocation.name == "memref.alloca":  # In a loop it would overflow the stack.
        with ir.InsertionPoint(allocation), allocation.location:
            shape = tensors.mixed(type_.shape, list(allocation.operands))
            allocation.result.replace_all_uses_with(memrefs.alloc(shape, type_.element_type))
        allocation.erase()
