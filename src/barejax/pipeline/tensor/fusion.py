"""Rewrites a function so that each stored tensor comes from one kernel, its producers fused in."""

from collections.abc import Sequence
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import conventions, ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ONE, ZERO, Index, Load, Node, Previous
from barejax.pipeline.kernel.kernel import Kernel, elementwise, load
from barejax.pipeline.kernel.shapes import Shape, Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_fresh, write_windows
from barejax.pipeline.tensor.definitions import (
    Definition,
    Window,
    all_indices,
    is_tiny,
    static_size,
)
from barejax.pipeline.tensor.materialization import (
    Materialization,
    PlacedOperation,
    is_rematerialised,
)
from barejax.pipeline.tensor.packing import Packer


def fuse(function: ir.Operation, target: Target, pack: bool) -> None:
    _Fusion(function, target, pack).run()


class _Fusion:
    """Rewrites each stored tensor as one kernel.

    New operations read the old values of stored tensors, and these are replaced at the end.
    """

    def __init__(self, function: ir.Operation, target: Target, pack: bool) -> None:
        self._shapes = Shapes(function)
        self._materialization = Materialization(function, self._shapes, target.small_code)
        self._packer = Packer(self._shapes, target, pack)
        self._scalars: dict[ir.Value, dict[Shape, Node]] = {}
        self._replacements: list[tuple[ir.Value, ir.Value]] = []
        self._inlined: dict[tuple[object, ...], list[Node]] = {}

    def run(self) -> None:
        for step in self._materialization.steps:
            self._inlined.clear()
            with ir.InsertionPoint(step.operation), step.operation.location:
                self._rewrite(step)
        # Later values first, since one may stand in for an earlier one that is itself replaced.
        for old, new in reversed(self._replacements):
            old.replace_all_uses_with(new)

    def _replace(self, old: ir.Value, new: ir.Value) -> None:
        self._replacements.append((old, tensors.cast(new, old.type)))

    def _rewrite(self, step: PlacedOperation) -> None:
        operation, name = step.operation, step.name
        if step.definition:
            if step.definition in self._materialization.stored:
                self._store(step.definition)
        elif name == "tensor.extract":
            source, *indices = operation.operands
            element = self._element(load(source, self._shapes.indices(indices)))
            if not isinstance(element, Load) or element.source != source:
                self._replace(operation.result, ScalarWriter().value(element))
        elif name == "tensor.dim":
            size = self._shapes.node(operation.result)
            self._replace(operation.result, ScalarWriter().value(size))
        elif name == "tensor.from_elements":
            points = all_indices(self._shapes.of(operation.result))
            nodes = map(self._shapes.node, operation.operands)
            self._scalars[operation.result] = dict(zip(points, nodes))
        elif name == "tensor.insert_slice" and markers.SHIFTS not in operation.attributes:
            self._insert_slice(operation)
        elif name == "tensor.concat" and not self._materialization.is_appended_to(operation):
            self._concatenate(operation)
        elif name in traversal.RESHAPES and is_tiny(self._shapes.of(operation.result)):
            self._from_scalars(operation.result, self._all_elements(operation.operands[0]))
        else:
            inner = [operation] if name in traversal.CONTROL_FLOW else traversal.nested(operation)
            for user in inner:
                for k, operand in enumerate(user.operands):
                    if operand in self._materialization.definitions:
                        user.operands[k] = self._whole(operand)
            if name in traversal.RESHAPES and name != "tensor.cast":
                shape = ScalarWriter().sizes(self._shapes.of(operation.result))
                if shape and not self._shapes.is_resized(operation.result):
                    self._replace(operation.result, tensors.reshape(operation.operands[0], shape))

    def _element(self, access: Load) -> Node:
        """What a load comes to, in terms of stored tensors."""
        source, indices = access.source, access.indices
        scalars = self._scalars.get(source)
        if scalars is not None and all(index.constant is not None for index in indices):
            return scalars.get(indices) or expression.constant(0, access.type)
        definition = self._materialization.definitions.get(source)
        if definition is None or definition in self._materialization.stored:
            return access
        positions = definition.positions(source.result_number, indices)
        key = (definition, access.guard, *(positions[axis] for axis in definition.kernel.axes))
        if key not in self._inlined:

            def guarded(inner: Load) -> Node:
                if access.guard is not None:
                    guard = expression.both(access.guard, inner.guard)
                    inner = Load(inner.source, inner.indices, inner.type, guard)
                return self._element(inner)

            self._inlined[key] = expression.rewrite(definition.kernel.values, positions, guarded)
        return self._inlined[key][source.result_number]

    def _all_elements(self, value: ir.Value) -> list[Node]:
        return [self._element(load(value, at)) for at in all_indices(self._shapes.of(value))]

    def _whole(self, value: ir.Value) -> ir.Value:
        definition = self._materialization.definitions.get(value)
        if definition is None or not is_rematerialised(definition):
            return value
        fresh = write_fresh(definition.kernel, self._shapes)[value.result_number]
        return tensors.cast(fresh, value.type)

    def _from_scalars(self, value: ir.Value, elements: Sequence[Node]) -> None:
        writer, shape = ScalarWriter(), self._shapes.of(value)
        scalars = [writer.value(element) for element in elements]
        self._scalars[value] = dict(zip(all_indices(shape), map(self._shapes.node, scalars)))
        type_ = types.tensor([size.constant for size in shape], value.type.element_type)
        self._replace(value, ops.value("tensor.from_elements", scalars, type_))

    def _store(self, definition: Definition) -> None:
        kernel = definition.kernel
        results = [target.source for target in kernel.targets]
        if not kernel.accumulators and is_tiny(self._shapes.of(results[0])):
            for k, result in enumerate(results):
                points = [
                    definition.positions(k, at) for at in all_indices(self._shapes.of(result))
                ]
                value = kernel.values[k : k + 1]
                self._from_scalars(
                    result, [expression.rewrite(value, at, self._element)[0] for at in points]
                )
            return
        fused = self._packer.packed(kernel.rewritten({}, self._element))
        for result, new in zip(results, write_fresh(fused, self._shapes)):
            self._replace(result, new)

    def _copy_of(self, part: ir.Value, window: Window) -> Kernel:
        def element(indices: Shape) -> Node:
            return self._element(load(part, [indices[axis] for axis in window.kept]))

        return elementwise(None, window.sizes, element, ir.Location.current)

    def _write(self, kernel: Kernel, array: ir.Value, window: Window) -> ir.Value:
        """Runs an elementwise kernel, which does not read `array`, into a window of it."""
        if any(size == 0 for size in window.sizes):
            return array
        cost = expression.cost(expression.postorder(kernel.values))
        if not is_tiny(window.sizes) or cost > cost_model.MAX_SCALARIZED_COST:
            kernel = self._packer.packed(kernel)
            return write_windows(kernel, [array], [window.offsets], self._shapes, window.strides)[0]
        return self._write_scalars(kernel, array, window)

    def _write_scalars(self, kernel: Kernel, array: ir.Value, window: Window) -> ir.Value:
        """Every element is computed before any is written, so the kernel may read `array`."""
        writer, points = ScalarWriter(), all_indices(window.sizes)
        own = Definition(kernel)
        elements = [
            expression.rewrite(kernel.values, own.positions(0, at), self._element)[0]
            for at in points
        ]
        for scalar, at in zip([writer.value(element) for element in elements], points):
            array = tensors.insert(scalar, array, writer.sizes(window.in_whole(at)))
        return array

    def _insert_slice(self, operation: ir.Operation) -> None:
        part, array = operation.operands[0], operation.operands[1]
        window, shape = Window.of(operation, part, self._shapes), self._shapes.of(array)
        result, kernel = operation.result, self._copy_of(part, window)
        places = (*window.offsets, *window.strides)
        if is_tiny(shape) and is_tiny(window.sizes) and not any(i.operands for i in places):
            scalars = dict(zip(all_indices(shape), self._all_elements(array)))
            written = map(window.in_whole, all_indices(window.sizes))
            scalars.update(zip(written, self._all_elements(part)))
            self._from_scalars(result, list(scalars.values()))
        elif is_tiny(window.sizes):
            self._replace(result, self._write_scalars(kernel, self._whole(array), window))
        elif window.sizes == shape:
            self._replace(result, write_fresh(self._packer.packed(kernel), self._shapes)[0])
        else:
            self._replace(result, self._update(kernel, array, window))
        maker = traversal.producer(self._replacements[-1][1])
        if conventions.STORE in operation.attributes and maker and maker.name in traversal.UPDATES:
            maker.attributes[conventions.STORE] = ir.UnitAttr.get()

    def _update(self, kernel: Kernel, array: ir.Value, window: Window) -> ir.Value:
        """Writes a window of `array` with a kernel that may read `array`."""
        target = kernel.targets[0]
        reads = [node for node in expression.loads_in(kernel.values) if node.source == array]
        same_place = window.in_whole(target.indices)
        elsewhere = [x for x in reads if x.indices != same_place or x.guard is not None]
        if all(read.axes < set(kernel.axes) for read in elsewhere):
            # A row or column that is broadcast, as in an elimination step, is cheap to set aside.
            sources: dict[Node, Node] = dict.fromkeys(reads, Previous(0, target))
            sources.update({read: self._set_aside(read, kernel) for read in elsewhere})
            return self._write(kernel.rewritten(sources), self._whole(array), window)
        shape = self._shapes.of(array)
        is_dense = all(stride == 1 for stride in window.strides)
        margins = [(whole - part).constant for whole, part in zip(shape, window.sizes)]
        # A wider rest would be rewritten too, and may be another thread's part of the array.
        is_border = all(x is not None and x <= cost_model.WIDEST_MARGIN for x in margins)
        is_most = 2 * expression.volume(window.sizes) > expression.volume(shape)
        if is_dense and is_border and is_most:
            # A stencil: a second array costs only its border, and a loop then swaps the two.
            fresh = tensors.empty(ScalarWriter().sizes(shape), array.type.element_type)
            for border in _around(window, shape):
                fresh = self._write(_reading(array, border), fresh, border)
            return self._write(kernel, fresh, window)
        (staged,) = write_fresh(kernel, self._shapes)
        return self._write(replace(kernel, values=(load(staged, target.indices),)), array, window)

    def _set_aside(self, read: Load, kernel: Kernel) -> Load:
        """The same element as `read`, from a copy of those that `kernel` reads with it."""
        axes = [axis for axis in kernel.axes if axis in read.axes]

        def element(indices: Shape) -> Node:
            return expression.rewrite([read], dict(zip(axes, indices)))[0]

        copying = elementwise(None, [axis.extent for axis in axes], element, kernel.location)
        return load(write_fresh(copying, self._shapes)[0], axes)

    def _concatenate(self, operation: ir.Operation) -> None:
        result, axis = operation.result, operation.attributes["dim"].value
        shape = self._shapes.of(result)
        rank, start, windows = len(shape), ZERO, []
        for part in operation.operands:
            offsets = tuple(start if k == axis else ZERO for k in range(rank))
            sizes = (*shape[:axis], self._shapes.of(part)[axis], *shape[axis + 1 :])
            windows.append(Window(offsets, sizes, (ONE,) * rank, list(range(rank))))
            start = start + sizes[axis]
        if static_size(shape) and all(is_tiny(window.sizes) for window in windows):
            scalars = {}
            for part, window in zip(operation.operands, windows):
                for at in all_indices(window.sizes):
                    scalars[window.in_whole(at)] = self._element(load(part, at))
            self._from_scalars(result, [scalars[at] for at in all_indices(shape)])
            return
        array = tensors.empty(ScalarWriter().sizes(shape), result.type.element_type)
        for part, window in zip(operation.operands, windows):
            array = self._write(self._copy_of(part, window), array, window)
        self._replace(result, array)


def _reading(array: ir.Value, window: Window) -> Kernel:
    def element(indices: Shape) -> Node:
        return load(array, window.in_whole(indices))

    return elementwise(None, window.sizes, element, ir.Location.current)


def _around(window: Window, shape: Shape) -> list[Window]:
    """Boxes that together cover what `window` leaves of an array."""
    boxes = []
    for axis, (start, size) in enumerate(zip(window.offsets, window.sizes)):
        rest: tuple[Index, ...] = (ZERO,) * (len(shape) - axis - 1)
        for at, length in ((ZERO, start), (start + size, shape[axis] - start - size)):
            offsets = (*window.offsets[:axis], at, *rest)
            sizes = (*window.sizes[:axis], length, *shape[axis + 1 :])
            boxes.append(replace(window, offsets=offsets, sizes=sizes))
    return boxes
