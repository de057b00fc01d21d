"""Writes one kernel as a nest of loops.

C has no vectors. For a machine that has them, a large reduction of floats gets a short innermost
loop over neighbouring accumulators, which a C compiler can vectorise without reordering anything.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import markers
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Axis, Index, Node
from barejax.pipeline.kernel.kernel import Kernel, identity
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_apply

Known = dict[Node, ir.Value]
Bound = int | ir.Value
Step = Callable[[ir.Value, list[ir.Value]], ops.Values]

_STRIP_BYTES = 128  # Of accumulators side by side: half of the registers of SSE2.
_PARTIAL_BYTES = 32  # Of partial results of one reduction.
_SHORT_AXIS, _LIGHT_STEP = 3, 32
_WORTH_STRIPS = 256  # Iterations.
# A sum of more floats is taken in blocks, since its error grows with the length of a chain.
_BLOCK = 2048


class Scratch:
    """The small arrays of accumulators on one function's stack. Kernels take turns with them."""

    def __init__(self, entry: ir.Block) -> None:
        self._entry = entry
        self._arrays: dict[tuple[int, int, ir.Type], ir.Value] = {}

    def arrays(self, count: int, items: Sequence[Node]) -> list[ir.Value]:
        keys = [(k, count, expression.mlir_type(x)) for k, x in enumerate(items)]
        for key in (key for key in keys if key not in self._arrays):
            with ir.InsertionPoint.at_block_begin(self._entry):
                array = memrefs.on_stack([count], key[2], types.byte_size(key[2]))
            self._arrays[key] = array
        return [self._arrays[key] for key in keys]


def write_nest(kernel: Kernel, shapes: Shapes, target: Target, scratch: Scratch) -> None:
    if not any(axis.extent == 0 for axis in kernel.parallel):
        _KernelLoops(kernel, shapes, target, scratch).write()


def _each(start: Bound, stop: Bound, body: Callable[[ir.Value], None], step: int = 1) -> None:
    """A loop whose iterations are independent."""

    def iteration(counter: ir.Value, _: list[ir.Value]) -> ops.Values:
        body(counter)
        return []

    ops.for_loop(start, stop, step, [], iteration, {markers.INDEPENDENT: ir.UnitAttr.get()})


def _values(known: Known, nodes: Sequence[Node]) -> list[ir.Value]:
    return list(map(ScalarWriter(dict(known)).value, nodes))


def _extent(axis: Axis) -> Bound:
    return ScalarWriter().size(axis.extent)


def _in_any_order(combiner: Apply) -> Apply:
    if combiner.name != "arith.addf":
        return combiner
    attributes = {"fastmath": ops.fastmath("reassoc")}
    return Apply(combiner.name, combiner.operands, combiner.type, attributes, combiner.location)


class _KernelLoops:
    """Chooses the order of a kernel's loops, and writes them."""

    def __init__(self, kernel: Kernel, shapes: Shapes, target: Target, scratch: Scratch) -> None:
        self._combiners = list(map(_in_any_order, kernel.combiners() or []))
        if self._combiners:
            kernel = replace(kernel, values=tuple(self._combiners))
        self._kernel, self._scratch = kernel, scratch
        self._parallel, self._reduced = kernel.parallel, kernel.reduced
        self._addresses = [shapes.address(x) for x in expression.loads_in(kernel.values)]
        self._strip: Axis | None = None
        self._partials, self._has_vectors = 1, bool(target.vector_bits)
        floats = [x.type for x in kernel.accumulators if isinstance(x.type, ir.FloatType)]
        if target.lanes and self._combiners:
            self._reduced.sort(key=lambda axis: axis.extent.estimate())
        if floats and target.vector_bits and not kernel.ends_early:
            self._choose_lanes(max(map(types.byte_size, floats)))

    def _is_contiguous(self, axis: Axis) -> bool:
        """Whether each load moves by one item along it, or not at all."""
        moving = [x for x in self._addresses if axis in x.axes]
        return bool(moving) and all(x.slope(axis) == 1 for x in moving)

    def _choose_lanes(self, item_bytes: int) -> None:
        kernel, partials = self._kernel, _PARTIAL_BYTES // item_bytes
        self._width = max(_STRIP_BYTES // item_bytes // len(kernel.accumulators), partials)
        long = [x for x in kernel.axes if x.extent.estimate() >= partials]
        strips = [x for x in long if not x.reduced and self._is_contiguous(x)]
        last = self._reduced[-1]
        if strips and kernel.iterations >= _WORTH_STRIPS and not self._is_long_sum():
            self._strip = strips[-1]
        elif self._combiners and last.extent.estimate() >= 4 * partials:
            self._partials = partials

    def _is_long_sum(self) -> bool:
        steps = expression.product(axis.extent for axis in self._reduced).constant
        is_sum = any(x.name in ("arith.addf", "complex.add") for x in self._combiners)
        return is_sum and (steps is None or steps > _BLOCK)

    def write(self) -> None:
        self._over([axis for axis in self._parallel if axis is not self._strip], {})

    def _over(self, axes: Sequence[Axis], known: Known) -> None:
        kernel = self._kernel
        if len(axes) == 1 and known and (count := self._written_out(axes[0])):
            for k in range(count):
                self._over((), known | {axes[0]: ops.index(k)})
        elif axes:
            _each(0, _extent(axes[0]), lambda i: self._over(axes[1:], known | {axes[0]: i}))
        elif self._strip:
            self._in_strips(self._strip, known)
        elif kernel.ends_early:
            self._finish(known, self._until_end(known))
        elif kernel.accumulators:
            self._finish(known, self._reduce(self._reduced, known, _values(known, kernel.initial)))
        else:
            self._store(known, _values(known, kernel.values))

    def _written_out(self, axis: Axis) -> int:
        """The length of a short last axis. Without its loop, the outer one can be vectorised."""
        is_light = not self._kernel.accumulators and self._kernel.step_work() <= _LIGHT_STEP
        count = axis.extent.constant or 0
        return count if self._has_vectors and is_light and count <= _SHORT_AXIS else 0

    def _store(self, known: Known, values: ops.Values) -> None:
        places = [_values(known, target.indices) for target in self._kernel.targets]
        for value, target, indices in zip(values, self._kernel.targets, places):
            memrefs.store(value, target.source, indices)

    def _finish(self, known: Known, totals: ops.Values) -> None:
        kernel = self._kernel
        if kernel.epilogue:
            totals = _values(known | dict(zip(kernel.totals, totals)), kernel.epilogue)
        self._store(known, totals)

    def _step(self, known: Known, accumulators: ops.Values) -> list[ir.Value]:
        kernel = self._kernel
        return _values(known | dict(zip(kernel.accumulators, accumulators)), kernel.values)

    def _identities(self) -> list[ir.Value]:
        return [ops.constant(identity(x), expression.mlir_type(x)) for x in self._combiners]

    def _joined(self, left: ops.Values, right: ops.Values) -> list[ir.Value]:
        pairs = zip(self._combiners, left, right)
        return [write_apply(combiner, [a, b], a.type) for combiner, a, b in pairs]

    def _reduce(self, axes: Sequence[Axis], known: Known, carried: ops.Values) -> list[ir.Value]:
        if not axes:
            return self._step(known, carried)
        axis, *inner = axes
        stop, in_blocks = _extent(axis), self._is_long_sum()

        def step(counter: ir.Value, values: list[ir.Value]) -> ops.Values:
            if not (inner and in_blocks):
                return self._reduce(inner, known | {axis: counter}, values)
            part = self._reduce(inner, known | {axis: counter}, self._identities())
            return self._joined(values, part)

        def span(start: Bound, end: Bound, values: ops.Values) -> list[ir.Value]:
            if not inner and self._partials > 1:
                start, values = self._in_partials(start, end, values, step)
            return ops.for_loop(start, end, 1, values, step)

        def block(start: ir.Value, values: list[ir.Value]) -> ops.Values:
            end = ops.on_indices("minsi", ops.on_indices("addi", start, _BLOCK), stop)
            return self._joined(values, span(start, end, self._identities()))

        if in_blocks and (isinstance(stop, ir.Value) or stop > _BLOCK):
            return ops.for_loop(0, stop, _BLOCK, carried, block)
        return span(0, stop, carried)

    def _in_partials(
        self, start: Bound, stop: Bound, carried: ops.Values, step: Step
    ) -> tuple[ir.Value, list[ir.Value]]:
        """Takes the steps in turn into several partial results. Returns where it has stopped."""
        count = self._partials
        arrays = self._scratch.arrays(count, self._kernel.accumulators)
        length = ops.on_indices("maxsi", ops.on_indices("subi", stop, start), 0)
        end = ops.on_indices("addi", start, ops.on_indices("andi", length, -count))

        def turn(first: ir.Value, _: list[ir.Value]) -> ops.Values:
            def lane(k: ir.Value) -> None:
                _put(step(ops.on_indices("addi", first, k), _get(arrays, k)), arrays, k)

            _each(0, count, lane)
            return []

        _each(0, count, lambda k: _put(self._identities(), arrays, k))
        ops.for_loop(start, end, count, [], turn)
        parts = [_get(arrays, ops.index(k)) for k in range(count)]
        while len(parts) > 1:
            parts = list(map(self._joined, parts[: len(parts) // 2], parts[len(parts) // 2 :]))
        return end, self._joined(carried, parts[0])

    def _in_strips(self, axis: Axis, known: Known) -> None:
        """Reduces to several neighbouring results at once."""
        kernel, stop = self._kernel, _extent(axis)
        width = self._width if isinstance(stop, ir.Value) else min(self._width, stop)
        arrays = self._scratch.arrays(width, kernel.accumulators)

        def strip(first: Bound, count: Bound) -> None:
            def lanes(outer: Known, body: Callable[[Known, ir.Value], None]) -> None:
                _each(0, count, lambda k: body(outer | {axis: ops.on_indices("addi", first, k)}, k))

            def advance(point: Known, k: ir.Value) -> None:
                _put(self._step(point, _get(arrays, k)), arrays, k)

            def steps(axes: Sequence[Axis], outer: Known) -> ops.Values:
                if axes:
                    rest = functools.partial(steps, axes[1:])
                    ops.for_loop(
                        0, _extent(axes[0]), 1, [], lambda i, _: rest(outer | {axes[0]: i})
                    )
                else:
                    lanes(outer, advance)
                return []

            lanes(known, lambda point, k: _put(_values(point, kernel.initial), arrays, k))
            steps(self._reduced, known)
            lanes(known, lambda point, k: self._finish(point, _get(arrays, k)))

        def whole(first: ir.Value, _: list[ir.Value]) -> ops.Values:
            left = ops.on_indices("minsi", ops.on_indices("subi", stop, first), width)
            strip(first, width if axis.extent.is_multiple_of(width) else left)
            return []

        if axis.extent == Index.of(width):
            strip(0, width)
        else:
            ops.for_loop(0, stop, width, [], whole)

    def _until_end(self, known: Known) -> list[ir.Value]:
        (axis,) = self._reduced
        stop = ops.index(_extent(axis))

        def goes_on(state: list[ir.Value]) -> ir.Value:
            return ops.value("arith.andi", [ops.compare("slt", state[0], stop), state[-1]])

        def step(state: list[ir.Value]) -> ops.Values:
            values = self._step(known | {axis: state[0]}, state[1:])
            return [ops.on_indices("addi", state[0], 1), *values]

        return ops.while_loop([ops.index(0), *_values(known, self._kernel.initial)], goes_on, step)[
            1:
        ]


def _get(arrays: ops.Values, lane: ir.Value) -> list[ir.Value]:
    return [tensors.extract(array, [lane]) for array in arrays]


def _put(values: ops.Values, arrays: ops.Values, lane: ir.Value) -> None:
    for value, array in zip(values, arrays):
        memrefs.store(value, array, [lane])
