"""Runs groups of layers together, a row at a time, so that only a few rows of each are stored.

Nothing is computed twice, and every sum keeps its order.
"""

from collections.abc import Callable
from dataclasses import replace

from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.firmware import line_buffers
from barejax.pipeline.firmware.grouping import choose_groups
from barejax.pipeline.firmware.kernels import blocks_of
from barejax.pipeline.firmware.line_buffers import Layer, Timing
from barejax.pipeline.ir import shifts, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Index, Load, Node, Previous
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_fresh, write_kernel, write_windows


def stream_rows(function: ir.Operation) -> None:
    shapes = Shapes(function)
    groups = [group for block in blocks_of(function) for group in choose_groups(block, shapes)]
    # Kernels name the arrays of earlier groups, so those are replaced only at the end.
    results = [(group[-1].layer.array, _RowLoop(group, shapes).emit()) for group in groups]
    for old, new in results:
        old.replace_all_uses_with(new)


class _RowLoop:
    """Emits the loop of one group, where its last layer stands."""

    def __init__(self, group: list[Timing], shapes: Shapes) -> None:
        self._group, self._shapes = line_buffers.in_whole_ticks(group), shapes
        self._last = self._group[-1]
        self._sources = {timing.layer.array: timing for timing in self._group[:-1]}
        self._arrays: dict[ir.Value, ir.Value] = {}  # What stands for each layer's array by now.

    def emit(self) -> ir.Value:
        last = self._last
        maker = traversal.defining_operation(last.layer.array)
        with ir.InsertionPoint(maker), maker.location:
            starts = [line_buffers.blank(x.layer, x.buffer_shape) for x in self._group[:-1]]
            if last.axis.reduced:
                starts += write_fresh(_before_reduction(last.layer.kernel), self._shapes)
            else:
                starts.append(line_buffers.blank(last.layer, last.layer.array.type.shape))
            ticks = int(last.delay + (last.axis.extent.offset - 1) * last.period) + 1
            *_, result = ops.for_loop(0, ticks, 1, starts, self._tick)
            return self._finished(last.layer, result) if last.axis.reduced else result

    def _tick(self, tick: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        for timing, array in zip(self._group, carried):
            with timing.layer.operation.location:
                self._arrays[timing.layer.array] = self._turn(timing, tick, array)
        return list(self._arrays.values())

    def _turn(self, timing: Timing, tick: ir.Value, array: ir.Value) -> ir.Value:
        """A buffer moves on also before its first row and after its last: those are padding."""
        period, delay = int(timing.period), int(timing.delay)
        early = -(-delay // period)
        phase = ops.on_indices("addi", tick, early * period - delay)

        def advance() -> ir.Value:
            row = ops.on_indices("subi", ops.on_indices("divui", phase, period), early)
            exists = ops.compare("ult", row, ops.index(timing.axis.extent.offset))
            moved = _moved_up(array, timing) if timing.height > 1 else array
            return _either(
                exists,
                lambda: self._compute(timing, self._shapes.index(row), moved),
                lambda: _with_padding(moved, timing),
                array,
            )

        if period == 1:
            return advance()
        is_due = ops.compare("eq", ops.on_indices("remui", phase, period), ops.index(0))
        return _either(is_due, advance, lambda: array, array)

    def _compute(self, timing: Timing, row: Index, array: ir.Value) -> ir.Value:
        layer, axis = timing.layer, timing.axis
        buffered: dict[Node, Node] = {}
        for access in expression.loads_in(layer.kernel.roots):
            if (source := self._sources.get(access.source)) is not None:
                place = line_buffers.place_in_buffer(access, axis, source)
                buffered[access] = load(self._arrays[access.source], place)
        kernel = layer.kernel.rewritten(buffered)
        targets: list = expression.rewrite(kernel.targets, {axis: ZERO})
        kernel = kernel.over([x for x in kernel.axes if x is not axis], {axis: row})
        kernel = replace(kernel, targets=tuple(targets))
        if axis.reduced:
            return write_kernel(_continued(kernel), [array], self._shapes)[0]
        offsets = list(map(Index.of, layer.margins))
        at = Index.of(timing.height - 1) if timing.height else offsets[timing.dimension] + row
        offsets[timing.dimension] = at
        return write_windows(kernel, [array], [offsets], self._shapes)[0]

    def _finished(self, layer: Layer, sums: ir.Value) -> ir.Value:
        kernel = layer.kernel
        total = load(sums, kernel.targets[0].indices)
        values = expression.rewrite(kernel.epilogue, dict.fromkeys(kernel.totals, total)) or [total]
        if values == [total] and layer.filler is None:
            return sums
        finish = Kernel(tuple(kernel.parallel), kernel.targets, tuple(values), kernel.location)
        offsets = list(map(Index.of, layer.margins))
        whole = line_buffers.blank(layer, layer.array.type.shape)
        return write_windows(finish, [whole], [offsets], self._shapes)[0]


def _either(
    condition: ir.Value, then: Callable[[], ir.Value], other: Callable[[], ir.Value], like: ir.Value
) -> ir.Value:
    return ops.branch(condition, lambda: [then()], lambda: [other()], [like.type])[0]


def _moved_up(buffer: ir.Value, timing: Timing) -> ir.Value:
    sizes = timing.buffer_shape
    sizes[timing.dimension] -= 1
    return shifts.write_shift(buffer, shifts.Shift([0] * len(sizes), sizes, timing.dimension, 1))


def _with_padding(buffer: ir.Value, timing: Timing) -> ir.Value:
    """With its newest row as the border's, if anything can read that."""
    layer = timing.layer
    if not timing.height or layer.array.type.shape[timing.dimension] == timing.axis.extent:
        return buffer
    assert layer.filler is not None
    sizes, offsets = timing.buffer_shape, [0] * buffer.type.rank
    sizes[timing.dimension], offsets[timing.dimension] = 1, timing.height - 1
    filler, row = ScalarWriter().value(layer.filler), tensors.extract_slice(buffer, offsets, sizes)
    (filled,) = tensors.structured("linalg.fill", [filler], [row], lambda items: items[:1])
    return tensors.insert_slice(filled, buffer, offsets, sizes)


def _sums(kernel: Kernel) -> tuple[Load]:
    return (Load(None, kernel.targets[0].indices, kernel.accumulators[0].type),)


def _before_reduction(kernel: Kernel) -> Kernel:
    return Kernel(tuple(kernel.parallel), _sums(kernel), kernel.initial, kernel.location)


def _continued(kernel: Kernel) -> Kernel:
    """Takes its steps from the sums so far, and leaves out the epilogue."""
    so_far = Previous(0, *_sums(kernel))
    raw = replace(kernel, targets=_sums(kernel), initial=(so_far,), totals=(), epilogue=())
    if kernel.reduced:
        return raw
    return replace(raw.rewritten({kernel.accumulators[0]: so_far}), accumulators=(), initial=())
