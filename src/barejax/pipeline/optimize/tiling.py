"""Runs neighbouring large kernels together, a tile of rows at a time.

What passes between them then stays in the cache, and the tiles are the tasks that threads share.
Tiles depend on the sizes and the target alone, so results do not depend on the thread count.
"""

import math
from dataclasses import dataclass, field, replace

from barejax.core.options import Options
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, Index, Load, Node, Previous, Total
from barejax.pipeline.kernel.kernel import Kernel, identity, load
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import (
    ScalarWriter,
    target_shape,
    write_fresh,
    write_windows,
)

# In vector instructions: about 20 microseconds, against a few for handing work to a thread.
_WORTH_TILING = 120_000
_TASK = 60_000
_ACCESS_COST = 3  # A vector that comes from beyond the first-level cache.
_SMALL_OPERAND = 64
_FEW_RESULTS = 64
_ENOUGH_TILES = 16
_PARTIAL_STEPS = 32  # The fewest terms that are worth a partial result.
_MAX_MEMBERS = 32
_SIZES_ONLY = ("tensor.empty", "tensor.dim")
# A tile of a matrix product reads all of the other operand, so it needs this many rows to pay.
_PRODUCT_ROWS = 48
_ALIGNED = 64  # A multiple of every vector width, and of the widest register tile.


@dataclass(eq=False)
class _Member:
    operation: ir.Operation
    kernel: Kernel
    axis: Axis
    outputs: list[ir.Value]

    def dimension(self, result: int) -> int:
        return [i.atom for i in self.kernel.targets[result].indices].index(self.axis)


@dataclass(eq=False)
class _Group:
    extent: Index
    members: list[_Member] = field(default_factory=list)
    results: dict[ir.Value, _Member] = field(default_factory=dict)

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


def tile(function: ir.Operation, options: Options) -> None:
    _Tiler(Shapes(function), options).run(traversal.body_of(function))


class _Tiler:
    def __init__(self, shapes: Shapes, options: Options) -> None:
        self._shapes = shapes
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
            member = self._member(operation) if name == "linalg.generic" else None
            if not open_groups and not member and name not in traversal.CONTROL_FLOW:
                continue
            fresh = name.startswith("linalg.") and all(
                map(_is_fresh, traversal.inputs_and_outputs(operation)[1])
            )
            # Nothing may be moved past an operation that could update an array in place.
            harmless = fresh or name in ("tensor.reshape", "tensor.from_elements", "tensor.cast")
            read = (
                {v for op in traversal.nested(operation) for v in op.operands} if harmless else ()
            )
            joined = next((g for g in open_groups if member and fresh and g.accepts(member)), None)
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

    def _member(self, operation: ir.Operation) -> _Member | None:
        arrays = [value for value in operation.operands if traversal.is_tensor(value)]
        if not len(operation.results) or all(
            x.type.has_static_shape and math.prod(x.type.shape) < _SMALL_OPERAND for x in arrays
        ):
            return None
        kernel = read_kernel(operation, self._shapes)
        if kernel is None or not kernel.axes or any(axis.extent == 0 for axis in kernel.axes):
            return None
        outputs = traversal.inputs_and_outputs(operation)[1]
        starts: dict[Node, Node] = {}
        for k, target in enumerate(kernel.targets):
            filling = traversal.producer(outputs[k])
            if filling is not None and filling.name == "linalg.fill":
                starts[target], outputs[k] = (
                    self._shapes.node(filling.operands[0]),
                    filling.operands[1],
                )
            else:
                starts[target] = Previous(k, target)
        kernel = kernel.rewritten(starts)
        if (axis := _summed_axis_to_cut(kernel)) is not None:
            return _Member(operation, kernel, axis, outputs)
        if not kernel.parallel:
            return None
        axis, last = kernel.parallel[0], kernel.parallel[-1]
        # Few rows cannot be shared out without each thread reading all of the other operand.
        rows = expression.volume(a.extent for a in kernel.parallel[:-1])
        if kernel.is_product() and rows < _PRODUCT_ROWS and last.extent.estimate() >= 8 * _ALIGNED:
            axis = last if last.extent.constant else axis
        return _Member(operation, kernel, axis, outputs)

    def _row_work(self, group: _Group) -> Index:
        """Sixteen times the vector instructions that one row takes."""
        total = ZERO
        for member in group.members:
            kernel = member.kernel
            bits = 8 * types.byte_size(expression.mlir_type(kernel.targets[0]))
            lanes = min(max(self._options.target.vector_bits // bits, 1), 16)
            # A register tile shares the loads of a product among its multiply-adds.
            step = 1 if kernel.is_product() else kernel.step_work(per_access=_ACCESS_COST)
            others = expression.product(a.extent for a in kernel.axes if a is not member.axis)
            total = total + others * math.ceil(16 * step / lanes)
        return total

    def _rows(self, group: _Group, temporaries: list[Load]) -> Index | None:
        """The height of a tile, or None where tiling would not pay."""
        row_work, extent = self._row_work(group), group.extent.constant
        least = max(map(_rows_worth_a_partial_result, group.members))
        if any(m.kernel.is_product() and _shares_across(m) for m in group.members):
            least = _PRODUCT_ROWS * min(max((extent or 0) // (16 * _PRODUCT_ROWS), 1), 4)
        if any(map(_cuts_vectors, group.members)):
            least = _ALIGNED
        if row_work.constant is None:
            divisor = self._shapes.shared("arith.maxsi", row_work, expression.ONE)
            rows = self._shapes.shared("arith.divsi", Index.of(16 * _TASK // least), divisor)
            return (rows + 1) * least
        if extent is not None and extent * row_work.constant < 16 * _WORTH_TILING:
            return None
        wanted = 16 * _TASK / row_work.constant
        row_bytes = sum(
            expression.volume(target_shape(x)) * types.byte_size(expression.mlir_type(x))
            for x in temporaries
        ) / max(group.extent.estimate(), 1)
        if row_bytes:
            wanted = min(wanted, self._options.target.l1_bytes / row_bytes)
        if least == _ALIGNED and (extent is None or extent > _ALIGNED):
            return Index.of(
                _ALIGNED * _round_height(int(wanted) // _ALIGNED, extent and -(-extent // _ALIGNED))
            )
        wanted = max(wanted, least if extent is None else min(least, max(extent // 4, 12)))
        return Index.of(_round_height(int(wanted), extent))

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
        rows = self._rows(group, temporaries)
        if rows is None or (self._options.target.small_code and not temporaries):
            return []
        with ir.InsertionPoint(members[-1].operation), members[-1].operation.location:
            return self._emit_loop(group, kept, rows)

    def _emit_loop(
        self, group: _Group, kept: list[_Member], rows: Index
    ) -> list[tuple[ir.Value, ir.Value]]:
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

        tile_work = (rows * self._row_work(group)).constant or 16 * _TASK
        fewest = 2 if is_static else max(2, math.ceil(16 * _WORTH_TILING / tile_work))
        marks = {markers.PARALLEL: ops.integer_attribute(fewest)}
        finished = dict(
            zip(arrays, ops.for_loop(0, writer.size(count), 1, [*arrays.values()], body, marks))
        )
        for member in kept:
            if member.axis.reduced:
                partial = [finished[result] for result in member.operation.results]
                totals = write_fresh(_joining(member.kernel, partial, count), shapes)
                finished.update(zip(member.operation.results, totals))
        return [(old, tensors.cast(new, old.type)) for old, new in finished.items()]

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


def _summed_axis_to_cut(kernel: Kernel) -> Axis | None:
    """Where tiles should each give partial results: there are few results, or a tile of them
    would take a sliver from every row of a long array."""
    if not kernel.totals or not kernel.combiners() or any(x.axes for x in kernel.initial):
        return None
    results = expression.volume(axis.extent for axis in kernel.parallel)
    steps = expression.volume(axis.extent for axis in kernel.reduced)
    axis = max(kernel.reduced, key=lambda axis: min(axis.extent.estimate(), _ENOUGH_TILES))
    if results <= _FEW_RESULTS:
        return axis if steps > results else None
    if kernel.is_product():
        return axis if steps > 4 * results else None
    loads = expression.loads_in(kernel.values)
    leads = any(len(x.axes) == len(kernel.axes) and axis in x.indices[0].axes for x in loads)
    return axis if leads and steps >= 8 * _PARTIAL_STEPS and results < 16 * steps else None


def _joining(kernel: Kernel, partial: list[ir.Value], count: Index) -> Kernel:
    """Reduces the tiles' partial results, in order."""
    tiles = Axis(count, reduced=True)
    totals = tuple(Total(total.type, [tiles]) for total in kernel.totals)
    values = tuple(
        Apply(step.name, (total, load(array, (tiles, *target.indices))), step.type, step.attributes)
        for step, total, array, target in zip(
            kernel.combiners() or (), totals, partial, kernel.targets
        )
    )
    return replace(kernel, axes=(*kernel.parallel, tiles), values=values, totals=totals)


def _is_fresh(output: ir.Value) -> bool:
    maker = traversal.producer(output)
    if maker is not None and maker.name == "linalg.fill":
        maker = traversal.producer(maker.operands[1])
    return maker is not None and maker.name == "tensor.empty"


def _is_within(user: ir.Operation, members: set[ir.Operation]) -> bool:
    while user not in members and user.name in ("tensor.extract", "scf.if"):
        user = user.parent.operation
    return user in members


def _cuts_vectors(member: _Member) -> bool:
    """Whether tiles run along the axis on which the kernel's panels or register tiles lie."""
    kernel, axis = member.kernel, member.axis
    if len(kernel.parallel) > 1 and axis is kernel.parallel[-1]:
        return True
    nodes = expression.postorder(kernel.values)
    return any(type(x) is Apply and x.name == "arith.divui" and axis in x.axes for x in nodes)


def _rows_worth_a_partial_result(member: _Member) -> int:
    if not member.axis.reduced:
        return 1
    others = (axis.extent for axis in member.kernel.reduced if axis is not member.axis)
    return math.ceil(_PARTIAL_STEPS / expression.volume(others))


def _shares_across(member: _Member) -> bool:
    """Whether a single row leaves no other axis along which to share the loads."""
    kernel = member.kernel
    return len(kernel.parallel) <= 2 and any(
        member.axis not in access.axes for access in expression.loads_in(kernel.values)
    )


def _round_height(wanted: int, extent: int | None) -> int:
    """Near `wanted`: whole vectors and register tiles, and if possible a divisor of the extent."""
    wanted = max(wanted, 1)
    step = _ALIGNED if wanted >= 4 * _ALIGNED else 4 if wanted >= 8 else 1
    if extent is not None:
        wanted = min(wanted, max(extent // 2, 1))
        step = step if wanted >= 2 * step else 1
        near = range(max(wanted * 2 // 3 // step, 1) * step, wanted * 3 // 2 + 1, step)
        divisors = [height for height in near if extent % height == 0]
        if divisors:
            return min(divisors, key=lambda height: abs(height - wanted))
    step = 12 if step == 4 and wanted >= 12 else step
    return max(wanted // step * step, 1)
