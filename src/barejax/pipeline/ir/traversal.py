"""Small questions about MLIR operations that every pass asks.

An operation hashes by its operands and attributes, so a table that outlives a change to those
must be keyed by values or blocks instead.
"""

from collections.abc import Iterator

from barejax.core.errors import Location
from barejax.emit import conventions, tensors
from barejax.mlir import ir
from barejax.pipeline.ir import markers

LOOPS = ("scf.for", "scf.while")
CONTROL_FLOW = (*LOOPS, "scf.if")
SUMS = ("arith.addf", "arith.subf")
UPDATES = ("tensor.insert", "tensor.insert_slice")
RESHAPES = ("tensor.reshape", "tensor.cast", "tensor.expand_shape", "tensor.collapse_shape")


def operations(block: ir.Block) -> list[ir.Operation]:
    return [view.operation for view in block.operations]


def blocks(operation: ir.Operation) -> list[ir.Block]:
    return [block for region in operation.regions for block in region.blocks]


def blocks_within(operation: ir.Operation) -> set[ir.Block]:
    """Its own, and those of every operation in them."""
    return {block for each in nested(operation) for block in blocks(each)}


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def nested(operation: ir.Operation) -> list[ir.Operation]:
    """`operation` and everything inside it, parents first."""
    found: list[ir.Operation] = []

    def visit(inner: ir.Operation) -> ir.WalkResult:
        found.append(inner)
        return ir.WalkResult.ADVANCE

    operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def producer(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def defining_operation(result: ir.Value) -> ir.Operation:
    """For a value that is known not to be a block's argument."""
    operation = producer(result)
    assert operation is not None
    return operation


def home(value: ir.Value) -> ir.Block:
    owner = value.owner
    return owner if isinstance(owner, ir.Block) else owner.operation.block


def users(value: ir.Value) -> Iterator[ir.Operation]:
    return (use.owner.operation for use in value.uses)


def is_used(value: ir.Value) -> bool:
    return next(iter(value.uses), None) is not None


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType)


def attributes_of(operation: ir.Operation) -> dict[str, ir.Attribute]:
    return dict(operation.attributes.items())


def symbol_name(operation: ir.Operation, attribute: str = "sym_name") -> str:
    return operation.attributes[attribute].value


def functions(module: ir.Module) -> dict[str, ir.Operation]:
    return {symbol_name(op): op for op in operations(module.body) if op.name == "func.func"}


def main_function(module: ir.Module) -> ir.Operation:
    return functions(module)[conventions.MAIN]


def bodies(module: ir.Module) -> list[ir.Operation]:
    """The functions that make up the program, each before its callers. The main one is last."""
    defined = {name: x for name, x in functions(module).items() if blocks(x)}
    main = defined.get(markers.BODY) or defined[conventions.MAIN]
    return [*(x for x in defined.values() if conventions.FUNCTION in x.attributes), main]


def is_own_call(operation: ir.Operation) -> bool:
    """Whether it calls one of `bodies`."""
    return operation.name == "func.call" and conventions.FUNCTION in operation.attributes


def updated_operands(call: ir.Operation) -> dict[ir.Value, ir.Value]:
    """For each result of an own call that takes over the memory of an operand, that operand."""
    operands = [call.operands[k] for k in conventions.updated_inputs(call)]
    return dict(zip(list(call.results)[len(call.results) - len(operands) :], operands))


def body_of(operation: ir.Operation) -> ir.Block:
    return operation.regions[0].blocks[0]


def inputs_and_outputs(structured: ir.Operation) -> tuple[list[ir.Value], list[ir.Value]]:
    """The operands of a linalg operation."""
    operands = list(structured.operands)
    count = structured.attributes["operandSegmentSizes"][0]
    return operands[:count], operands[count:]


def reduced_loops(generic: ir.Operation) -> list[bool]:
    """For each loop of a `linalg.generic`, whether it is a reduction."""
    reduction = tensors.iterator_type(reduced=True)
    return [kind == reduction for kind in generic.attributes["iterator_types"]]


def loop_carries(loop: ir.Operation) -> tuple[list[ir.Value], list[ir.Value], list[ir.Value]]:
    """The initial values, the block arguments that receive them, and their next values."""
    operands, arguments = list(loop.operands), list(body_of(loop).arguments)
    yielded = list(terminator(blocks(loop)[-1]).operands)
    if loop.name == "scf.for":
        return operands[3:], arguments[1:], yielded
    return operands, arguments, yielded


def raises(block: ir.Block) -> bool:
    """Whether every run of `block` ends in an exception."""
    tests = (producer(x.operands[0]) for x in operations(block) if x.name == "cf.assert")
    return any(x and x.name == "arith.constant" and not x.attributes["value"].value for x in tests)


def is_check(operation: ir.Operation) -> bool:
    """Whether this raises if its condition holds, and otherwise does nothing."""
    is_one_sided = operation.name == "scf.if" and len(blocks(operation)) == 1
    return is_one_sided and raises(body_of(operation))


def source_location(operation: ir.Operation) -> Location | None:
    """The first position in a file that its location holds."""
    pending = [operation.location]
    while pending:
        location = pending.pop()
        if isinstance(location, ir.FileLineColLoc):
            return Location(location.filename, location.start_line, location.start_col)
        if isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += [location.caller, location.callee]
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
    return None


def calls_to(root: ir.Operation, name: str) -> list[ir.Operation]:
    return [x for x in nested(root) if x.name == "func.call" and symbol_name(x, "callee") == name]


def frame_of(block: ir.Block) -> ir.Block:
    """The first block of the function that `block` ends up in: its own, or that of a task."""
    owner = block.owner.operation
    while owner.name != "func.func" and markers.PARALLEL not in owner.attributes:
        owner = owner.block.owner.operation
    return body_of(owner)
