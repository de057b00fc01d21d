"""Turns nests of scalar loops into kernels, which are then tiled, threaded and vectorised.

A vector's lanes are different trips of an outer loop, so every sum keeps the order of its terms.
The kernels only note a failed check or a very long `while`, and the loops then run after all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import (
    ONE,
    ZERO,
    Apply,
    Axis,
    Index,
    Load,
    Node,
    Previous,
    Total,
)
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_fresh, write_windows
from barejax.pipeline.tensor.cells import Cell
from barejax.pipeline.tensor.dependence import Nest, read_nest
from barejax.pipeline.tensor.packing import Packer
from barejax.pipeline.tensor.sums import Sum

_FEWEST_RESULTS = 8
_LEAST_WORK = 2000  # Scalar operations.
_COSTLY_TRIP = 24  # LLVM vectorises a single loop itself, unless it has a function such as `exp`.
_LONGEST_SUM = 10**7  # A kernel cannot be interrupted within one result.


def raise_loops(function: ir.Operation, target: Target, pack: bool) -> None:
    if not target.vector_bits or not any(x.name == "scf.for" for x in traversal.nested(function)):
        return
    shapes, found = Shapes(function), []

    def visit(block: ir.Block) -> None:
        for operation in traversal.operations(block):
            if operation.name not in traversal.CONTROL_FLOW:
                continue
            is_plain = operation.name == "scf.for" and markers.PARALLEL not in operation.attributes
            with operation.location:
                nest = read_nest(operation, shapes) if is_plain else None
                if nest and _pays(nest):
                    found.append((operation, nest))
                    continue
            for inner in traversal.blocks(operation):
                visit(inner)

    visit(traversal.body_of(function))
    # Formulas name the results of earlier nests, so the last one is replaced first.
    for loop, nest in reversed(found):
        with ir.InsertionPoint(loop), loop.location:
            results = _Writer(shapes, target, pack).write(nest, loop)
        for old, new in zip(loop.results, results):
            old.replace_all_uses_with(tensors.cast(new, old.type))
        loop.erase()


def _count(axes: Sequence[Axis]) -> float:
    return expression.volume(axis.extent for axis in axes)


def _pays(nest: Nest) -> bool:
    kernels = [_reduction(sum_) for sum_ in nest.sums]
    kernels += [_kernel(cell.axes, [value]) for cell, value in nest.cells.items()]
    work, is_beyond_llvm = 0.0, bool(nest.sums)
    for kernel in kernels:
        nodes = expression.postorder(kernel.values)
        places = (
            atom for x in nodes if isinstance(x, Load) for i in x.indices for atom in i.operands
        )
        is_gathered = any(atom.axes and not isinstance(atom, Axis) for atom in places)
        steps = _count([axis for axis in kernel.reduced if axis.extent.constant])
        if is_gathered or steps > _LONGEST_SUM:
            return False
        if kernel.reduced and _count(kernel.parallel) < _FEWEST_RESULTS:
            return False
        cost = expression.cost(nodes)
        is_beyond_llvm |= len(kernel.parallel) > 1 or cost >= _COSTLY_TRIP
        work += kernel.iterations * (cost + 1)
    return is_beyond_llvm and work >= _LEAST_WORK


class _Writer:
    def __init__(self, shapes: Shapes, target: Target, pack: bool) -> None:
        self._shapes, self._packer = shapes, Packer(shapes, target, pack)

    def write(self, nest: Nest, loop: ir.Operation) -> list[ir.Value]:
        obstacles = list(map(ScalarWriter().value, nest.obstacles))
        return _unless(obstacles, lambda: self._kernels(nest, loop), loop)

    def _kernels(self, nest: Nest, loop: ir.Operation) -> list[ir.Value]:
        known: dict[Node, Node] = {}
        for sum_ in nest.sums:
            known.update(zip(sum_.results, self._stored(_reduction(sum_).rewritten(known))))
        cells = dict(zip(nest.cells, expression.rewrite(list(nest.cells.values()), known)))
        arrays = traversal.loop_carries(loop)[0]
        if len(cells) > 1:  # Everything is read before anything is written.
            pending = [x for x, value in cells.items() if not _is_trifle(value, [*known.values()])]
            for axes in dict.fromkeys(cell.axes for cell in pending):
                group = [cell for cell in pending if cell.axes == axes]
                cells.update(zip(group, self._stored(_kernel(axes, [cells[x] for x in group]))))
        flags = [self._any(x.axes, cells.pop(x)) for x in list(cells) if x.array is None]

        def assign() -> list[ir.Value]:
            written = list(arrays)
            for cell, value in cells.items():
                assert cell.array is not None
                written[cell.array] = self._assign(written[cell.array], cell, value)
            return [tensors.cast(new, old.type) for new, old in zip(written, arrays)]

        return _unless(flags, assign, loop)

    def _stored(self, kernel: Kernel) -> list[Node]:
        arrays = write_fresh(self._packer.packed(kernel), self._shapes)
        return [load(array, kernel.parallel) for array in arrays]

    def _any(self, axes: Sequence[Axis], flag: Node) -> ir.Value:
        bit, summed = types.integer(1), [Axis(axis.extent, reduced=True) for axis in axes]
        total = Total(bit, summed)
        (term,) = expression.rewrite([flag], dict(zip(axes, summed)))
        kernel = _kernel((), [Apply("arith.ori", (total, term), bit)])
        start = expression.constant(0, bit)
        kernel = replace(kernel, axes=tuple(summed), totals=(total,), initial=(start,))
        return tensors.extract(write_fresh(kernel, self._shapes)[0], [])

    def _assign(self, array: ir.Value, cell: Cell, value: Node) -> ir.Value:
        moving = [next(map(Index.of, index.axes), ZERO) for index in cell.indices]
        target = Load(None, moving, value.type)
        kernel = Kernel(cell.axes, (target,), (value,), ir.Location.current)
        sizes = tuple(next((axis.extent for axis in index.axes), ONE) for index in cell.indices)
        if sizes == self._shapes.of(array):
            return write_fresh(self._packer.packed(kernel), self._shapes)[0]
        reads = [access for access in expression.loads_in([value]) if access.source == array]
        if all(access.indices == cell.indices for access in reads):
            kernel = self._packer.packed(
                kernel.rewritten(dict.fromkeys(reads, Previous(0, target)))
            )
        else:
            kernel = replace(kernel, values=tuple(self._stored(_kernel(cell.axes, [value]))))
        offsets = [index - part for index, part in zip(cell.indices, moving)]
        return write_windows(kernel, [array], [offsets], self._shapes)[0]


def _is_trifle(value: Node, stored: list[Node]) -> bool:
    """Whether `value` follows from `stored` at less cost than a copy of its own."""
    is_cheap = expression.cost(expression.postorder([value])) <= 2
    return is_cheap and set(expression.loads_in([value])) <= set(stored)


def _unless(
    flags: list[ir.Value], write: Callable[[], list[ir.Value]], loop: ir.Operation
) -> list[ir.Value]:
    """Runs what `write` emits, or `loop` if any flag is set."""
    if not flags:
        return write()
    is_set = ops.either(flags)
    return ops.branch(is_set, lambda: list(loop.clone().results), write, list(loop.results.types))


def _kernel(axes: Sequence[Axis], values: Sequence[Node]) -> Kernel:
    targets = tuple(Load(None, axes, value.type) for value in values)
    return Kernel(tuple(axes), targets, tuple(values), ir.Location.current)


def _reduction(sum_: Sum) -> Kernel:
    kernel = _kernel(sum_.parallel, [_in_order(value) for value in sum_.values])
    axes = (*sum_.parallel, *sum_.reduced)
    return replace(
        kernel, axes=axes, totals=sum_.totals, initial=sum_.initial, ends_early=sum_.ends_early
    )


def _in_order(value: Node) -> Node:
    if not isinstance(value, Apply) or isinstance(value.type, ir.IntegerType):
        return value
    attributes = {**(value.attributes or {}), markers.IN_ORDER: ir.UnitAttr.get()}
    return Apply(value.name, value.operands, value.type, attributes, value.location)
