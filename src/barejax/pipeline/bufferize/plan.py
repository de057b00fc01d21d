"""Gives each allocation a fixed place, so that compiled code allocates nothing.

Small arrays go on the stack, where LLVM can keep them in registers. The rest share one workspace
by lifetime: arrays of static size, then those whose sizes follow from the arguments, and then
the same again for each worker. Only a size that depends on the data needs a store that grows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from barejax.core import abi, limits
from barejax.core.abi import PlannedBuffer
from barejax.core.capacity import CAPACITIES, Capacity
from barejax.core.target import Target
from barejax.emit import conventions, ops, tensors, types
from barejax.emit.ranges import Ranged
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs, placement
from barejax.pipeline.bufferize.bounds import SizeBounds
from barejax.pipeline.bufferize.lifetimes import Lifetime, lifetimes
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Index, Node
from barejax.pipeline.kernel.shapes import Shape
from barejax.pipeline.kernel.writer import ScalarWriter

_FIRMWARE_ALIGNMENT = 8  # Bytes. There is no cache line to keep to.


@dataclass(frozen=True)
class MemoryPlan:
    """The memory that a program needs, and where each of its arrays lies."""

    workspace_bytes: int | None
    stack_bytes: int
    buffers: tuple[PlannedBuffer, ...]


@dataclass(eq=False)
class _SharedBlock:
    """Memory that arrays use one after another."""

    key: object
    users: list[Lifetime] = field(default_factory=list)


def _share(
    arrays: Sequence[Lifetime], key: Callable[[Lifetime], object], strict: bool
) -> list[_SharedBlock]:
    """Each array goes into a block that is free by then, if possible one of its own key."""
    blocks: list[_SharedBlock] = []
    for array in arrays:
        wanted = key(array)
        free = [block for block in blocks if block.users[-1].last < array.first]
        alike = [block for block in free if block.key == wanted]
        block = next(iter(alike if strict else alike + free), None)
        if block is None:
            blocks.append(block := _SharedBlock(wanted))
        block.users.append(array)
    return blocks


def _aligned(count: int, target: Target) -> int:
    alignment = _FIRMWARE_ALIGNMENT if target.small_code else abi.ALIGNMENT
    return -(-count // alignment) * alignment


def _static_bytes(array: Lifetime) -> int | None:
    type_ = array.allocation.result.type
    if not type_.has_static_shape:
        return None
    return math.prod(type_.shape) * types.byte_size(type_.element_type)


class _WorkspacePart:
    """A part of the workspace."""

    def __init__(
        self,
        arrays: Sequence[Lifetime],
        bounds: dict[Lifetime, Shape],
        target: Target,
        base: int = 0,
    ) -> None:
        """The first `base` bytes are taken."""
        self._bounds, self._target = bounds, target
        sizes = {array: self._fixed_bytes(array) for array in arrays}
        fixed = {array: size for array, size in sizes.items() if size is not None}
        self.sizes = fixed
        self.offsets = placement.offsets(fixed, base)
        self.static_bytes = max((self.offsets[x] + size for x, size in fixed.items()), default=base)
        symbolic = [array for array, size in sizes.items() if size is None]
        self.blocks = _share(
            symbolic, lambda array: expression.product(bounds[array]), strict=False
        )

    def _fixed_bytes(self, array: Lifetime) -> int | None:
        count = expression.product(self._bounds[array]).constant
        if count is None:
            return None
        size = count * types.byte_size(array.allocation.result.type.element_type)
        return _aligned(min(size, memrefs.TOO_MANY_BYTES), self._target)

    def symbolic_sizes(self) -> list[Index]:
        users = (array for block in self.blocks for array in block.users)
        return list(dict.fromkeys(size for array in users for size in self._bounds[array]))

    def write_offsets(self, writer: ScalarWriter) -> tuple[dict[Lifetime, ir.Value], ir.Value]:
        """Emits where the arrays of symbolic size start and where the part ends, as i64."""
        i64, offsets = types.integer(64), {}
        end = ops.constant(self.static_bytes, i64)
        for block in self.blocks:
            offsets.update(dict.fromkeys(block.users, end))
            size = ops.constant(0, i64)
            kinds = {
                (self._bounds[x], x.allocation.result.type.element_type): 0 for x in block.users
            }
            for shape, element in kinds:
                needed = memrefs.byte_count(writer.sizes(shape), element)
                size = ops.value("arith.maxui", [size, needed])
            padded = ops.value("arith.addi", [size, ops.constant(abi.ALIGNMENT - 1, i64)])
            padded = ops.value("arith.andi", [padded, ops.constant(-abi.ALIGNMENT, i64)])
            end = ops.value("arith.addi", [end, padded])
        return offsets, end


def plan_memory(module: ir.Module, target: Target) -> MemoryPlan:
    """Each function has a part of the workspace to itself, after those of its callees."""
    *callees, main = traversal.bodies(module)
    taken = _Taken()
    for function in callees:
        with function.location:
            _Planner(module, function, target, taken).run()
    with main.location:
        return _Planner(module, main, target, taken).run()


@dataclass
class _Taken:
    """The bytes that the functions so far have taken."""

    stack: int = 0
    shared: int = 0
    per_worker: int = 0  # The most, since only one parallel loop runs at a time.


class _Planner:
    """Assigns allocations to the stack, to growing stores and to the workspace, in that order."""

    def __init__(
        self, module: ir.Module, function: ir.Operation, target: Target, taken: _Taken
    ) -> None:
        self._module, self._function, self._target = module, function, target
        self._taken, self._is_callee = taken, conventions.FUNCTION in function.attributes
        self._body, self._bounds = traversal.body_of(function), SizeBounds(function)
        self._shapes = self._bounds.shapes
        self._services = memrefs.Services(module)
        self._records: list[PlannedBuffer] = []
        self._placed: list[tuple[Lifetime, ir.Value]] = []

    def run(self) -> MemoryPlan:
        arrays = lifetimes(self._function)
        bounds = {array: self._bounds.of(array.allocation.result) for array in arrays}
        grown = [x for x in arrays if not self._shapes.follows_from_arguments(bounds[x])]
        for loop in {array.parallel_loop for array in grown if array.parallel_loop is not None}:
            del loop.attributes[markers.PARALLEL]  # Workers call no service.
        for array in arrays:
            if (
                array.parallel_loop is not None
                and markers.PARALLEL not in array.parallel_loop.attributes
            ):
                array.parallel_loop = None
        taken = self._taken
        taken.stack += self._use_stack(
            [x for x in arrays if x.parallel_loop is None or _static_bytes(x) == 0], self._body
        )
        # On a task's own stack, these can dissolve into registers.
        tiny = [x for x in arrays if 0 < (_static_bytes(x) or 0) <= limits.SMALL_BYTES]
        for loop in dict.fromkeys(x.parallel_loop for x in tiny if x.parallel_loop is not None):
            own = [x for x in tiny if x.parallel_loop is loop]
            taken.stack += self._use_stack(own, traversal.body_of(loop))
        self._use_stores(grown)
        done = {array for array, _ in self._placed}
        rest = [array for array in arrays if array not in done]
        shared = _WorkspacePart(
            [x for x in rest if x.parallel_loop is None], bounds, self._target, taken.shared
        )
        private = _WorkspacePart(
            [x for x in rest if x.parallel_loop is not None], bounds, self._target
        )
        self._use_workspace(shared, private)
        taken.shared = shared.static_bytes
        taken.per_worker = max(taken.per_worker, private.static_bytes)
        if not self._is_callee:
            self._define_workspace_size(shared, private)
        for array, memref in self._placed:
            array.allocation.result.replace_all_uses_with(memref)
            array.allocation.erase()
        is_fixed = not (shared.blocks or private.blocks or taken.per_worker)
        is_fixed = is_fixed and shared.static_bytes < memrefs.TOO_MANY_BYTES
        records = tuple(sorted(self._records, key=lambda record: record.first))
        return MemoryPlan(shared.static_bytes if is_fixed else None, taken.stack, records)

    def _place(
        self, array: Lifetime, memref: ir.Value, where: str, offset: int | None = None
    ) -> None:
        self._placed.append((array, memref))
        if _static_bytes(array) != 0:
            source = traversal.source_location(array.allocation)
            name = str(memref.type).removeprefix("memref<").removesuffix(">")
            span = array.first, array.last, source.line if source else None
            self._records.append(PlannedBuffer(name, where, offset, _static_bytes(array), *span))

    def _use_stack(self, arrays: list[Lifetime], frame: ir.Block) -> int:
        limit, total = memrefs.most_on_stack(self._target), 0
        small = [x for x in arrays if (size := _static_bytes(x)) is not None and size <= limit]
        # The callees' arrays may take half of the stack, and the main function's the rest.
        budget = self._target.stack_bytes // (1 + self._is_callee) - self._taken.stack
        blocks = _share(small, lambda array: array.allocation.result.type, strict=True)
        for block in sorted(blocks, key=lambda block: _static_bytes(block.users[0]) or 0):
            size, type_ = _static_bytes(block.users[0]) or 0, block.users[0].allocation.result.type
            widest = max(self._target.vector_bits // 8, types.byte_size(type_.element_type))
            alignment = min(widest, 1 << (max(size, 1) - 1).bit_length())
            size = -(-size // alignment) * alignment
            if total + size <= budget:
                total += size
                with ir.InsertionPoint.at_block_begin(frame):
                    memref = memrefs.on_stack(type_.shape, type_.element_type, alignment)
                for array in block.users:
                    self._place(array, memref, "stack")
        return total

    def _use_stores(self, arrays: list[Lifetime]) -> None:
        if not arrays and not self._is_callee:
            return
        calls = traversal.calls_to(self._function, markers.RESERVE)
        first = max((self._shapes.index(call.operands[0]).offset + 1 for call in calls), default=0)
        blocks = _share(arrays, lambda _: None, strict=False)
        if self._is_callee and (count := first + len(blocks)):
            where = ir.DenseI64ArrayAttr.get([self._taken.shared, count])
            self._function.attributes[markers.STORES] = where
            self._taken.shared += _aligned(count * markers.STORE_BYTES, self._target)
        for number, block in enumerate(blocks, first):
            for array in block.users:
                with ir.InsertionPoint(array.allocation), array.allocation.location:
                    self._place(
                        array, self._services.reserve(number, *_shape_and_element(array)), "grown"
                    )

    def _use_workspace(self, shared: _WorkspacePart, private: _WorkspacePart) -> None:
        *others, workspace = self._body.arguments
        calls = list(filter(traversal.is_own_call, traversal.nested(self._function)))

        def as_index(count: ir.Value) -> ir.Value:
            return ops.value("arith.index_cast", [count], types.index())

        with ir.InsertionPoint(self._body.operations[0]):
            writer = ScalarWriter()
            shared_offsets, shared_end = shared.write_offsets(writer)
            private_offsets, private_end = private.write_offsets(writer)
            if calls or private.offsets or private_offsets:
                workers = others[-1] if self._is_callee else as_index(shared_end)
        for call in calls:
            call.operands[len(call.operands) - 2] = workers
        for part, offsets in ((shared, shared_offsets), (private, private_offsets)):
            for array in [*part.offsets, *offsets]:
                with ir.InsertionPoint(array.allocation), array.allocation.location:
                    fixed = part.offsets.get(array)
                    start = as_index(offsets[array]) if fixed is None else ops.index(fixed)
                    if part is private:
                        (worker,) = self._services.call(markers.WORKER, [], [types.index()])
                        own = ops.value("arith.muli", [worker, as_index(private_end)])
                        own = ops.value("arith.addi", [own, workers])
                        start = ops.value("arith.addi", [own, start])
                    memref = memrefs.view(workspace, start, *_shape_and_element(array))
                    if fixed is not None and _static_bytes(array) is None:
                        room = ops.integer_attribute(part.sizes[array])
                        traversal.defining_operation(memref).attributes[markers.ROOM] = room
                    self._place(
                        array, memref, "per worker" if part is private else "workspace", fixed
                    )

    def _define_workspace_size(self, shared: _WorkspacePart, private: _WorkspacePart) -> None:
        i64 = types.integer(64)
        sizes = [size for x in list(self._body.arguments)[:-1] for size in self._shapes.of(x)]
        unknown = [size.atom for size in sizes if size.atom is not None]
        argument_types = [*[types.index()] * len(unknown), i64]
        with ir.InsertionPoint(self._module.body):
            function = ops.function(markers.WORKSPACE_SIZE, argument_types, [i64], private=False)
        with ops.block(function.regions[0], argument_types) as (*given, workers):
            axes = dict(zip(unknown, given))
            writer = ScalarWriter(dict(axes))
            limit = ops.constant(memrefs.TOO_MANY_BYTES, i64)
            each = private.write_offsets(writer)[1]
            if self._taken.per_worker > private.static_bytes:
                each = ops.value("arith.maxui", [each, ops.constant(self._taken.per_worker, i64)])
            each = ops.value("arith.minui", [each, limit])
            all_workers = ops.value("arith.muli", [each, workers])
            total = ops.value("arith.addi", [shared.write_offsets(writer)[1], all_workers])
            fits = ops.compare("ult", total, limit)
            refusal, capacity = ops.constant(-1, i64), CAPACITIES[self._target.pointer_bits]
            total = ops.select(fits, total, refusal)
            # The program's own checks of its sizes come too late for this function.
            for size in dict.fromkeys(shared.symbolic_sizes() + private.symbolic_sizes()):
                if (exact := _ranged(size, axes, capacity)).doubts:
                    total = ops.select(exact.is_wrong().value, refusal, total)
            ops.create("func.return", [total])


def _ranged(node: Node, axes: Mapping[Node, ir.Value], capacity: Capacity) -> Ranged:
    """A size that follows from the arguments' `axes`, with a test that `index` holds it."""
    if node in axes:
        return Ranged.of_index(axes[node], capacity.longest_axis)
    parts = {operand: _ranged(operand, axes, capacity) for operand in node.operands}
    if isinstance(node, Apply):
        left, right = (parts[operand] for operand in node.operands)
        return left.apply(node.name, right)
    assert isinstance(node, Index)
    terms = (math.prod(map(parts.__getitem__, atoms), start=k) for atoms, k in node.terms.items())
    return Ranged.of(sum(terms)).within(capacity.largest_index)


def _shape_and_element(array: Lifetime) -> tuple[list[tensors.Size], ir.Type]:
    type_ = array.allocation.result.type
    return tensors.mixed(type_.shape, list(array.allocation.operands)), type_.element_type
