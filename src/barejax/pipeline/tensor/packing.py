"""Copies an array that a kernel reads many times into the order in which it reads it.

This one mechanism packs a matrix product's panels, gathers a loop's fixed column or transposes
its fixed matrix before the loop, and turns an array of points into one row for each coordinate.
"""

import math
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model, dot_products, expression
from barejax.pipeline.kernel.expression import Apply, Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel, axes_for, elementwise, load
from barejax.pipeline.kernel.schedule import Schedule, Scheduler
from barejax.pipeline.kernel.shapes import Shape, Shapes, homes
from barejax.pipeline.kernel.writer import target_shape, write_fresh
from barejax.pipeline.tensor.tile_shapes import is_cut_by_columns


class Packer:
    """Rewrites kernels to read packed copies of their operands, where that pays.

    A product that will be cut into columns waits for the packer `in_tiles`, whose copies stay in
    the cache.
    """

    def __init__(
        self, shapes: Shapes, target: Target, enabled: bool, in_tiles: bool = False
    ) -> None:
        self._shapes = shapes
        self._in_tiles = in_tiles
        self._target = target
        self._enabled = enabled and target.vector_bits > 0

    def packed(self, kernel: Kernel) -> Kernel:
        """`kernel` reading from the copies, which are emitted as early as they can be."""
        if not self._suits(kernel):
            return kernel
        if dot_products.find_dot_product(kernel, self._target) is None:
            kernel = self._widened(kernel)
        loads = [access for access in expression.loads_in(kernel.values) if access.axes]
        if not loads:
            return kernel
        hoists = {access: _loops_to_leave(access) for access in loads}
        reuse = {access: self._reuse(access, kernel, hoists[access]) for access in loads}
        if max(reuse.values()) < cost_model.REUSE_FOR_STRIDES:
            return kernel
        if (in_runs := self._for_dot_product(kernel, reuse, hoists)) is not None:
            return in_runs
        scheduler = Scheduler(kernel, self._target, self._address, lambda x: reuse.get(x, 1))
        schedule = scheduler.choose()
        axis = schedule.vector_axis
        if axis is None or schedule.lanes == 1:
            return kernel
        replacements: dict[Node, Node] = {}
        for access in loads:
            if reuse[access] < cost_model.REUSE_FOR_STRIDES:
                continue
            if axis in access.axes:
                along, panel = axis, self._panel_width(access, schedule, reuse[access])
                # An argument need not be aligned, and a vector across cache lines costs two loads.
                is_product = kernel.accumulators and len(kernel.axes) > 1
                misaligned = _is_argument(access.source) and is_product and self._fits_l2(access)
                pays = scheduler.stride(access, axis) != 1 or (
                    (panel or misaligned) and reuse[access] >= cost_model.REUSE_FOR_ALIGNMENT
                )
            else:
                along, panel = schedule.order[-1], None
                stride = self._address(access).slope(along)
                pays = reuse[access] >= cost_model.REUSE_FOR_CACHE and self._thrashes(
                    access, along, stride
                )
            waits = not (self._in_tiles or hoists[access]) and kernel.parallel[-1:] == [axis]
            if pays and not (
                waits and along is axis and is_cut_by_columns(kernel, self._shapes, self._target)
            ):
                leave = hoists[access]
                with ir.InsertionPoint(leave[-1]) if leave else ir.InsertionPoint.current:
                    replacements[access] = self._copy(access, kernel, along, panel)
        return kernel.rewritten(replacements) if replacements else kernel

    def _suits(self, kernel: Kernel) -> bool:
        """Where memory is scarce, only C's reductions of floats get a copy, for their strips."""
        has_floats = any(isinstance(x.type, ir.FloatType) for x in kernel.accumulators)
        has_strips = bool(self._target.language) and has_floats
        return self._enabled and (has_strips or not self._target.small_code)

    def _widened(self, kernel: Kernel) -> Kernel:
        """A product that no unit takes is faster if it need not extend its items at every use."""
        copies: dict[Node, Node] = {}
        for node in expression.postorder(kernel.values) if kernel.accumulators else ():
            if isinstance(node, Apply) and node.name in ("arith.extsi", "arith.extui"):
                (access,) = node.operands
                if not isinstance(access, Load) or access.guard or not kernel.is_product():
                    continue
                shape = self._shapes.of(access.source)
                if kernel.iterations >= cost_model.REUSE_FOR_ALIGNMENT * expression.volume(shape):
                    axes, at = axes_for(shape)
                    item = node.rebuilt([load(access.source, at)])
                    copying = Kernel(axes, (Load(None, at, node.type),), (item,), kernel.location)
                    copies[node] = load(write_fresh(copying, self._shapes)[0], access.indices)
        return kernel.rewritten(copies) if copies else kernel

    def _for_dot_product(
        self, kernel: Kernel, reuse: dict[Load, float], hoists: dict[Load, list[ir.Operation]]
    ) -> Kernel | None:
        """With both operands in runs along the summed axis, if the target's unit can take it."""
        dot = dot_products.find_dot_product(kernel, self._target)
        if dot is None or not all(set(kernel.reduced) <= x.load.axes for x in dot.factors):
            return None
        apart = [
            factor.load
            for factor in dot.factors
            if not dot_products.fills_steps(dot, factor, kernel, self._address)
        ]
        if any(reuse[access] < cost_model.REUSE_FOR_STRIDES for access in apart):
            return None
        copies: dict[Node, Node] = {}
        for access in apart:
            leave = hoists[access]
            with ir.InsertionPoint(leave[-1]) if leave else ir.InsertionPoint.current:
                copies[access] = self._copy(access, kernel, kernel.reduced[-1], None)
        return kernel.rewritten(copies)

    def _thrashes(self, access: Load, summed: Axis, stride: Index) -> bool:
        """Whether a sum takes each term from another cache line, and from more than stay cached."""
        if not summed.reduced or stride.constant is None or summed.extent.constant is None:
            return False
        jump = abs(stride.constant) * types.byte_size(expression.mlir_type(access))
        # Lines that lie a power of two apart compete for the same few places in the cache.
        footprint = summed.extent.constant * max(
            cost_model.CACHE_LINE, math.gcd(jump, cost_model.PAGE)
        )
        return jump >= 4 * cost_model.CACHE_LINE and footprint > self._target.l1_bytes

    def _address(self, access: Load) -> Index:
        if access.source is not None:
            return self._shapes.address(access)
        return expression.address(
            access.indices, expression.row_major_strides(target_shape(access))
        )

    def _reuse(self, access: Load, kernel: Kernel, loops: list[ir.Operation]) -> float:
        """How often each element of a copy would be read; 1 where no copy should be made."""
        own = expression.volume(axis.extent for axis in access.axes)
        nested = expression.loads_in(access.operands)
        if access.guard or nested or own > expression.volume(self._shapes.of(access.source)):
            return 1
        return kernel.iterations / own * (cost_model.TYPICAL_TRIP_COUNT if loops else 1)

    def _bytes(self, access: Load) -> float:
        size = types.byte_size(expression.mlir_type(access))
        return size * expression.volume(axis.extent for axis in access.axes)

    def _fits_l2(self, access: Load) -> bool:
        return self._bytes(access) <= self._target.l2_bytes

    def _panel_width(self, access: Load, schedule: Schedule, reuse: float) -> int | None:
        """Panels put what one block of accumulators reads in one run of memory."""
        axis = schedule.vector_axis
        assert axis is not None
        if axis.reduced or not any(other.reduced for other in access.axes):
            return None
        width = schedule.lanes * schedule.unroll.get(axis, 1)
        is_wide = axis.extent.estimate() > width and self._bytes(access) > self._target.l1_bytes / 2
        row_bytes = axis.extent.estimate() * types.byte_size(expression.mlir_type(access))
        # Short rows are nearly a panel already.
        return (
            width
            if is_wide
            and (row_bytes > 4 * cost_model.CACHE_LINE or reuse >= cost_model.REUSE_FOR_CACHE)
            else None
        )

    def _copy(self, access: Load, kernel: Kernel, vector_axis: Axis, panel: int | None) -> Load:
        others = [axis for axis in kernel.axes if axis in access.axes and axis is not vector_axis]
        outer = [axis for axis in others if not axis.reduced]
        inner = [axis for axis in others if axis.reduced]
        extent = vector_axis.extent
        if panel is None:
            order: list[Node] = [*outer, *inner, vector_axis]
            shape = [axis.extent for axis in (*outer, *inner, vector_axis)]

            def element(at: Shape) -> Node:
                return expression.rewrite([access], dict(zip(order, at)))[0]

        else:
            count = (
                Index.of(math.ceil(extent.constant / panel))
                if extent.constant is not None
                else self._shapes.shared("arith.ceildivsi", extent, Index.of(panel))
            )
            which = Index.of(Apply("arith.divui", (Index.of(vector_axis), Index.of(panel)), None))
            order = [*outer, which, *inner, Index.of(vector_axis) - which * panel]
            shape = [*(a.extent for a in outer), count, *(a.extent for a in inner), Index.of(panel)]

            def element(at: Shape) -> Node:
                position = at[len(outer)] * panel + at[-1]
                moved = expression.rewrite(
                    [access], {**dict(zip(order, at)), vector_axis: position}
                )
                is_ragged = extent.constant is None or extent.constant % panel
                guard = expression.compare("ult", position, extent) if is_ragged else None
                return load(access.source, moved[0].operands, guard)

        copying = elementwise(None, shape, element, kernel.location)
        if panel and self._in_tiles:  # It reads each row once, and writes to a few panels.
            across = copying.targets[0].indices[len(outer)].axes
            axes = sorted(copying.axes[:-1], key=across.__contains__)
            copying = replace(copying, axes=(*axes, copying.axes[-1]))
        (copy,) = write_fresh(copying, self._shapes)
        return load(copy, order)


def _is_argument(value: ir.Value) -> bool:
    owner = value.owner
    return isinstance(owner, ir.Block) and owner.owner.operation.name == "func.func"


def _loops_to_leave(access: Load) -> list[ir.Operation]:
    """The loops around the insertion point, innermost first, in which `access` does not change.

    A branch ends the search: it may be what makes the access valid.
    """
    limits = homes([access, *(axis.extent for axis in access.axes)])
    loops, block = [], ir.InsertionPoint.current.block
    while block not in limits and (loop := block.owner.operation).name in traversal.LOOPS:
        loops.append(loop)
        block = loop.block
    return loops
