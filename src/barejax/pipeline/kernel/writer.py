"""Writes expressions and kernels back as MLIR."""

from collections.abc import Callable, Sequence

from barejax.emit import ops, tensors, types
from barejax.emit.tensors import Size
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import (
    Apply,
    Axis,
    Dimension,
    External,
    Index,
    Load,
    Node,
    Previous,
)
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes


def write_polynomial(
    index: Index, atom: Callable[[Node], ir.Value], number: Callable[[int], ir.Value] = ops.index
) -> ir.Value:
    total = None
    for monomial, factor in sorted(index.terms.items(), key=lambda term: not term[0]):
        atoms = iter(monomial)
        term = number(factor) if factor != 1 or not monomial else atom(next(atoms))
        for node in atoms:
            term = ops.value("arith.muli", [atom(node), term])
        total = term if total is None else ops.value("arith.addi", [total, term])
    return number(0) if total is None else total


def write_apply(node: Apply, operands: ops.Values, type_: ir.Type) -> ir.Value:
    operation = ir.Operation.create(
        node.name, [type_], operands, node.attributes, None, 0, node.location
    )
    return operation.result


class ScalarWriter:
    """Emits expressions as scalar MLIR operations.

    Emits each node once, at the insertion point. It serves one block and those inside it.
    """

    def __init__(self, known: dict[Node, ir.Value] | None = None) -> None:
        self._values = known or {}

    def value(self, root: Node) -> ir.Value:
        if root not in self._values:
            for node in expression.postorder([root], skip=self._values):
                self._values[node] = self._write(node)
        return self._values[root]

    def size(self, index: Index) -> Size:
        return self.value(index) if index.constant is None else index.constant

    def sizes(self, indices: Sequence[Index]) -> list[Size]:
        return [self.size(index) for index in indices]

    def _write(self, node: Node) -> ir.Value:
        if isinstance(node, Index):
            return write_polynomial(node, self._values.__getitem__)
        if isinstance(node, External):
            return node.value
        if isinstance(node, Dimension):
            name = "tensor.dim" if traversal.is_tensor(node.source) else "memref.dim"
            return ops.value(name, [node.source, ops.index(node.axis)], types.index())
        operands = [self._values[operand] for operand in node.operands]
        type_ = expression.mlir_type(node)
        if isinstance(node, Apply):
            return write_apply(node, operands, type_)
        assert isinstance(node, Load)
        if node.guard is None:
            return tensors.extract(node.source, operands)
        zero = ops.constant(0, type_)
        sides = (lambda: [tensors.extract(node.source, operands[:-1])]), (lambda: [zero])
        return ops.branch(operands[-1], *sides, [type_])[0]


def write_kernel(kernel: Kernel, outputs: ops.Values, shapes: Shapes) -> list[ir.Value]:
    """A `linalg.generic` into `outputs`, whatever arrays the kernel's targets name."""
    with kernel.location:
        if kernel.epilogue:
            return _write_with_epilogue(kernel, outputs)
        if kernel.accumulators:
            outputs = [_write_start(kernel, k, output, shapes) for k, output in enumerate(outputs)]
        return _write_generic(kernel, outputs, shapes)


def _write_start(kernel: Kernel, k: int, output: ir.Value, shapes: Shapes) -> ir.Value:
    start, target = kernel.initial[k], kernel.targets[k]
    if isinstance(start, Previous):
        return output
    if not start.axes:
        scalar = ScalarWriter().value(start)
        return tensors.structured("linalg.fill", [scalar], [output], lambda x: x[:1])[0]
    filling = Kernel(tuple(kernel.parallel), (target,), (start,), kernel.location)
    return _write_generic(filling, [output], shapes)[0]


def _write_with_epilogue(kernel: Kernel, outputs: ops.Values) -> list[ir.Value]:
    """linalg cannot finish a reduction, so that becomes loops in an elementwise body."""
    loops: dict[Node | None, int] = {axis: k for k, axis in enumerate(kernel.parallel)}
    extents = ScalarWriter().sizes([axis.extent for axis in kernel.reduced])

    def reduce(known: dict[Node, ir.Value], depth: int, carried: list[ir.Value]) -> list[ir.Value]:
        if depth == len(extents):
            writer = ScalarWriter(known | dict(zip(kernel.accumulators, carried)))
            return [writer.value(value) for value in kernel.values]

        def step(counter: ir.Value, inner: list[ir.Value]) -> list[ir.Value]:
            return reduce(known | {kernel.reduced[depth]: counter}, depth + 1, inner)

        return ops.for_loop(0, extents[depth], 1, carried, step)

    def body(_: list[ir.Value]) -> list[ir.Value]:
        known: dict[Node, ir.Value] = {x: tensors.counter(loops[x]) for x in kernel.parallel}
        totals = reduce(known, 0, list(map(ScalarWriter(dict(known)).value, kernel.initial)))
        return list(
            map(ScalarWriter(known | dict(zip(kernel.totals, totals))).value, kernel.epilogue)
        )

    axes = [[loops.get(i.atom) for i in target.indices] for target in kernel.targets]
    marks = {markers.EPILOGUE: ir.UnitAttr.get()}
    return tensors.generic([], outputs, axes, [False] * len(loops), body, **marks)


def _write_generic(kernel: Kernel, outputs: ops.Values, shapes: Shapes) -> list[ir.Value]:
    loops: dict[Node | None, int] = {axis: k for k, axis in enumerate(kernel.axes)}

    def picks(indices: Sequence[Index], shape: Sequence[Index]) -> list[int | None] | None:
        """The loops that run over the whole of each axis, if the indices are that simple."""
        found = []
        for index, size in zip(indices, shape):
            axis = index.atom
            if not (axis.extent == size if isinstance(axis, Axis) else index == 0 and size == 1):
                return None
            found.append(loops.get(axis))
        return found

    inputs: dict[tuple[ir.Value, tuple[int | None, ...]], list[Node]] = {}
    own: list[list[Node]] = [[accumulator] for accumulator in kernel.accumulators] or [
        [] for _ in outputs
    ]
    for node in expression.postorder(kernel.values):
        if isinstance(node, Previous):
            own[node.output].append(node)
        elif isinstance(node, Load) and node.guard is None:
            found = picks(node.indices, shapes.of(node.source))
            if found:
                inputs.setdefault((node.source, tuple(found)), []).append(node)
    # linalg takes its loop bounds from operands, so an unread one carries those that none gives.
    covered = {loop for _, axes in inputs for loop in axes}
    if missing := [axis for axis in kernel.reduced if loops[axis] not in covered]:
        extents = ScalarWriter().sizes([axis.extent for axis in missing])
        inputs[tensors.empty(extents, types.integer(1)), tuple(loops[a] for a in missing)] = []

    def body(elements: list[ir.Value]) -> list[ir.Value]:
        known = {n: x for nodes, x in zip([*inputs.values(), *own], elements) for n in nodes}
        for node in expression.postorder(kernel.values, skip=known):
            if isinstance(node, Axis):
                known[node] = tensors.counter(loops[node])
        writer = ScalarWriter(known)
        return [writer.value(value) for value in kernel.values]

    output_axes = [[loops.get(i.atom) for i in target.indices] for target in kernel.targets]
    return tensors.generic(
        [source for source, _ in inputs],
        outputs,
        [*(axes for _, axes in inputs), *output_axes],
        [axis.reduced for axis in kernel.axes],
        body,
        **({markers.ENDS_EARLY: ir.UnitAttr.get()} if kernel.ends_early else {}),
    )


def target_shape(target: Load) -> list[Index]:
    return [i.atom.extent if isinstance(i.atom, Axis) else expression.ONE for i in target.indices]


def write_fresh(kernel: Kernel, shapes: Shapes) -> list[ir.Value]:
    """Runs `kernel` into new tensors."""
    writer = ScalarWriter()
    outputs = [
        tensors.empty(writer.sizes(target_shape(target)), expression.mlir_type(target))
        for target in kernel.targets
    ]
    return write_kernel(kernel, outputs, shapes)


def write_windows(
    kernel: Kernel,
    arrays: ops.Values,
    offsets: Sequence[Sequence[Index]],
    shapes: Shapes,
    strides: Sequence[Index] = (),
) -> list[ir.Value]:
    """Runs `kernel` into a window of each of `arrays`, and returns them as they then are."""
    writer = ScalarWriter()
    windows = [
        (writer.sizes(start), writer.sizes(target_shape(target)), writer.sizes(strides))
        for start, target in zip(offsets, kernel.targets)
    ]
    parts = [tensors.extract_slice(array, *window) for array, window in zip(arrays, windows)]
    written = write_kernel(kernel, parts, shapes)
    return [tensors.insert_slice(x, into, *w) for x, into, w in zip(written, arrays, windows)]
