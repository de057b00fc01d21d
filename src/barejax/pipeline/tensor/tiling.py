"""Runs neighbouring large kernels together, a tile of rows at a time.

What passes between them then stays in the cache, and the tiles are the tasks that threads share.
Tiles depend on the sizes and the target alone, so results do not depend on the thread count.
"""

import functools
import math
from dataclasses import dataclass, field, replace

from barejax.core.options import Options
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import (
    ZERO,
    Accumulator,
    Apply,
    Axis,
    Index,
    Load,
    Node,
)
from barejax.pipeline.kernel.kernel import Kernel, identity, load
from barejax.pipeline.kernel.reader import outputs_before_fills, read_kernel, with_fills_taken_in
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import (
    ScalarWriter,
    target_shape,
    write_fresh,
    write_windows,
)
from barejax.pipeline.tensor.packing import Packer
from barejax.pipeline.tensor.tile_shapes import (
    Cut,
    fewest_tiles_to_share,
    is_cut_by_columns,
    tile_height,
    tiling_axes,
)

_SMALL_OPERAND = 64
_MAX_MEMBERS = 32
_SIZES_ONLY = ("tensor.empty", "tensor.dim")


@dataclass(eq=False)
class _Member:
    """A kernel, and the axis along which it would be cut into tiles."""

    operation: ir.Operation
    kernel: Kernel
    axis: Axis
    outputs: list[ir.Value]

    def dimension(self, result: int) -> int:
        return [i.atom for i in self.kernel.targets[result].indices].index(self.axis)


@dataclass(eq=False)
class _Group:
    """Kernels that run in one loop over tiles."""

    extent: Index
    members: list[_Member] = field(default_factory=list)
    results: dict[ir.Value, _Member] = field(default_factory=dict)

    @property
    def cuts(self) -> list[Cut]:
        return [(member.kernel, member.axis) for member in self.members]

    def feeds(self, member: _Member) -> bool:
        """Whether `member` gains by it. A row that is broadcast is no reason to cut every row."""
        parallel = member.kernel.parallel
        cuts_rows = len(parallel) > 1 and member.axis is parallel[-1]
        reads = (x for x in expression.loads_in(member.kernel.roots) if x.source in self.results)
        return any(not cuts_rows or len(x.axes) > 1 for x in reads)

    def accepts(self, member: _Member) -> bool:
        """Whether `member` needs only the same rows of what the group computes."""
        if member.axis.extent != self.extent or len(self.members) >= _MAX_MEMBERS:
            return False
        for access in expression.loads_in(member.kernel.roots):
            maker = self.results.get(access.source)
            if maker is not None and (
                maker.axis.reduced
                or access.indices[maker.dimension(access.source.result_number)].atom
                is not member.axis
            ):
                return False
        return self.results.keys().isdisjoint(member.outputs)


def tile(function: ir.Operation, options: Options, pack: bool) -> None:
    _Tiler(Shapes(function), options, pack).run(traversal.body_of(function))


class _Tiler:
    """Gathers the kernels of a function into groups, and emits a loop for each."""

    def __init__(self, shapes: Shapes, options: Options, pack: bool) -> None:
        self._shapes = shapes
        self._packer = Packer(shapes, options.target, pack, in_tiles=True)
        self._options = options
        self._finished: list[_Group] = []

    def run(self, body: ir.Block) -> None:
        self._gather(body)
        # Kernels name the tensors of earlier groups, so those are replaced only at the end.
        replacements = [pair for group in self._finished for pair in self._emit(group)]
        for old, new in replacements:
            old.replace_all_uses_with(new)

    def _gather(self, block: ir.Block) -> None:
        open_groups: list[_Group] = []
        for operation in traversal.operations(block):
            name = operation.name
            if name.startswith(("arith.", "math.", "complex.")) or name in _SIZES_ONLY:
                continue
            ways = self._ways_to_tile(operation) if name == "linalg.generic" else []
            if not open_groups and not ways and name not in traversal.CONTROL_FLOW:
                continue
            fresh = name.startswith("linalg.") and all(
                map(_is_fresh, traversal.inputs_and_outputs(operation)[1])
            )
            # Nothing may be moved past an operation that could update an array in place.
            harmless = fresh or name in ("tensor.reshape", "tensor.from_elements", "tensor.cast")
            read = (
                {v for op in traversal.nested(operation) for v in op.operands} if harmless else ()
            )
            fits = (
                (way, group)
                for way in (ways if fresh else ())
                for group in open_groups
                if group.accepts(way) and (way is ways[0] or group.feeds(way))
            )
            member, joined = next(fits, (ways[0] if ways else None, None))
            for group in [g for g in open_groups if g is not joined]:
                if not harmless or not group.results.keys().isdisjoint(read):
                    open_groups.remove(group)
                    self._finished.append(group)
            if member:
                if joined is None:
                    joined = _Group(member.axis.extent)
                    (open_groups if fresh else self._finished).append(joined)
                joined.members.append(member)
                joined.results.update(dict.fromkeys(operation.results, member))
            if name in traversal.CONTROL_FLOW:
                for inner in traversal.blocks(operation):
                    self._gather(inner)

    def _ways_to_tile(self, operation: ir.Operation) -> list[_Member]:
        arrays = [value for value in operation.operands if traversal.is_tensor(value)]
        if not len(operation.results) or all(
            x.type.has_static_shape and math.prod(x.type.shape) < _SMALL_OPERAND for x in arrays
        ):
            return []
        kernel = read_kernel(operation, self._shapes)
        if kernel is None or kernel.epilogue:
            return []
        if not kernel.axes or any(axis.extent == 0 for axis in kernel.axes):
            return []
        kernel, outputs = with_fills_taken_in(kernel, self._shapes), outputs_before_fills(operation)
        axes = tiling_axes(kernel, self._shapes, self._options.target)
        return [_Member(operation, kernel, axis, outputs) for axis in axes]

    def _emit(self, group: _Group) -> list[tuple[ir.Value, ir.Value]]:
        members = group.members
        inside = {member.operation for member in members}
        kept = [
            member
            for member in members
            if member.axis.reduced
            or not all(
                _is_within(user, inside)
                for r in member.operation.results
                for user in traversal.users(r)
            )
        ]
        temporaries = [t for m in members if m not in kept for t in m.kernel.targets]
        row_bytes = sum(
            expression.volume(target_shape(x)) * types.byte_size(expression.mlir_type(x))
            for x in temporaries
        ) / max(group.extent.estimate(), 1)
        rows = tile_height(group.cuts, row_bytes, self._shapes, self._options.target)
        if rows is None or (self._options.target.small_code and not temporaries):
            return []
        results = [result for member in kept for result in member.operation.results]
        in_tiles = functools.partial(self._emit_loop, group, kept, rows)
        with ir.InsertionPoint(members[-1].operation), members[-1].operation.location:
            if not self._may_be_brief(group):
                return list(zip(results, in_tiles()))
            is_short = ScalarWriter().value(expression.compare("sle", group.extent, rows))
            at_once = functools.partial(self._emit_whole, group, results)
            return list(
                zip(results, ops.branch(is_short, at_once, in_tiles, [x.type for x in results]))
            )

    def _may_be_brief(self, group: _Group) -> bool:
        """Whether it may sum a short slice over and over, where partial sums would cost most."""
        members, owner = group.members, group.members[0].operation.parent
        while owner.name == "scf.if":
            owner = owner.parent
        is_sum = all(x.axis.reduced and all(map(_is_fresh, x.outputs)) for x in members)
        is_open = not self._shapes.follows_from_arguments([group.extent])
        return is_sum and is_open and owner.name in traversal.LOOPS

    def _emit_whole(self, group: _Group, results: list[ir.Value]) -> list[ir.Value]:
        made = [x for member in group.members for x in write_fresh(member.kernel, self._shapes)]
        return [tensors.cast(new, old.type) for new, old in zip(made, results)]

    def _emit_loop(self, group: _Group, kept: list[_Member], rows: Index) -> list[ir.Value]:
        shapes, extent, writer = self._shapes, group.extent, ScalarWriter()
        is_static = extent.constant is not None and rows.constant is not None
        count = (
            Index.of(-(-extent.offset // rows.offset))
            if is_static
            else shapes.shared("arith.ceildivsi", extent, rows)
        )
        arrays: dict[ir.Value, ir.Value] = {}
        for member in kept:
            for result, output in zip(member.operation.results, member.outputs):
                if member.axis.reduced:
                    sizes = writer.sizes([count, *shapes.of(result)])
                    output = tensors.empty(sizes, result.type.element_type)
                arrays[result] = output

        def body(counter: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            current = dict(zip(arrays, carried))
            first = shapes.index(counter) * rows
            is_even = is_static and extent.offset % rows.offset == 0
            # The memory plan sizes a tile's temporaries by the part that is known in advance.
            most = rows if is_static else shapes.shared("arith.minsi", rows, extent)
            height = rows if is_even else shapes.shared("arith.minsi", most, extent - first)
            for member in group.members:
                self._emit_tile(member, group, kept, current, shapes.index(counter), first, height)
            return [current[result] for result in arrays]

        fewest = 2 if is_static else fewest_tiles_to_share(group.cuts, rows, self._options.target)
        marks = {markers.PARALLEL: ops.integer_attribute(fewest)}
        finished = dict(
            zip(arrays, ops.for_loop(0, writer.size(count), 1, [*arrays.values()], body, marks))
        )
        for member in kept:
            if member.axis.reduced:
                partial = [finished[result] for result in member.operation.results]
                accumulators = write_fresh(_joining(member.kernel, partial, count), shapes)
                finished.update(zip(member.operation.results, accumulators))
        return [tensors.cast(new, old.type) for old, new in finished.items()]

    def _emit_tile(
        self,
        member: _Member,
        group: _Group,
        kept: list[_Member],
        current: dict[ir.Value, ir.Value],
        number: Index,
        first: Index,
        height: Index,
    ) -> None:
        def from_group(access: Load) -> Node:
            maker = group.results.get(access.source)
            if maker is None:
                return access
            indices = list(access.indices)
            if maker not in kept:
                indices[maker.dimension(access.source.result_number)] -= first
            return load(current[access.source], indices, access.guard)

        local = Axis(height, member.axis.reduced)
        loops = [] if height == 1 else [local]
        row = ZERO if height == 1 else Index.of(local)
        axes = [new for a in member.kernel.axes for new in (loops if a is member.axis else [a])]
        targets: list = expression.rewrite(member.kernel.targets, {member.axis: row})
        kernel = member.kernel.over(axes, {member.axis: first + row}).rewritten({}, from_group)
        kernel = replace(kernel, targets=tuple(targets))
        if is_cut_by_columns(member.kernel, self._shapes, self._options.target):
            kernel = self._packer.packed(kernel)
        results = list(member.operation.results)
        if member not in kept:
            current.update(zip(results, write_fresh(kernel, self._shapes)))
            return
        if member.axis.reduced:
            kernel = replace(
                kernel,
                targets=tuple(Load(None, (ZERO, *t.indices), t.type) for t in targets),
                initial=tuple(
                    expression.constant(identity(c), c.type) for c in kernel.combiners() or ()
                ),
            )
            offsets = [[number, *[ZERO] * len(target.indices)] for target in targets]
        else:
            offsets = [
                [first if d == member.dimension(k) else ZERO for d in range(len(target.indices))]
                for k, target in enumerate(targets)
            ]
        arrays = [current[result] for result in results]
        current.update(zip(results, write_windows(kernel, arrays, offsets, self._shapes)))


def _joining(kernel: Kernel, partial: list[ir.Value], count: Index) -> Kernel:
    """Reduces the tiles' partial results, in order."""
    tiles = Axis(count, reduced=True)
    accumulators = tuple(
        Accumulator(accumulator.type, [tiles]) for accumulator in kernel.accumulators
    )
    values = tuple(
        Apply(
            step.name,
            (accumulator, load(array, (tiles, *target.indices))),
            step.type,
            step.attributes,
        )
        for step, accumulator, array, target in zip(
            kernel.combiners() or (), accumulators, partial, kernel.targets
        )
    )
    return replace(kernel, axes=(*kernel.parallel, tiles), values=values, accumulators=accumulators)


def _is_fresh(output: ir.Value) -> bool:
    maker = traversal.producer(output)
    if maker is not None and maker.name == "linalg.fill":
        maker = traversal.producer(maker.operands[1])
    return maker is not None and maker.name == "tensor.empty"


def _is_within(user: ir.Operation, members: set[ir.Operation]) -> bool:
    while user not in members and user.name in ("tensor.extract", "scf.if"):
        user = user.parent.operation
    return user in members
