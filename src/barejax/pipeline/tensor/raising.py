"""Turns nests of scalar loops into kernels, which are then tiled, threaded and vectorised.

A vector's lanes are iterations of an outer loop, so every sum keeps the order of its terms. Where
that cannot be, a nest that only adds things up is distributed instead.
The kernels only note a failed check or a very long `while`, and the loops then run after all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import (
    ONE,
    ZERO,
    Accumulator,
    Apply,
    Axis,
    Index,
    Load,
    Node,
    Previous,
)
from barejax.pipeline.kernel.guards import split_guard
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_fresh, write_windows
from barejax.pipeline.tensor.accesses import Access
from barejax.pipeline.tensor.accumulations import read_accumulations
from barejax.pipeline.tensor.dependence import Nest, read_nest
from barejax.pipeline.tensor.distribution import Distribution
from barejax.pipeline.tensor.packing import Packer
from barejax.pipeline.tensor.reductions import Reduction

_LONGEST_SUM = 10**7  # A kernel cannot be interrupted within one result.


def raise_loops(function: ir.Operation, target: Target, pack: bool) -> None:
    if not target.vector_bits or not any(x.name == "scf.for" for x in traversal.nested(function)):
        return
    shapes = Shapes(function)
    found: list[tuple[ir.Operation, Nest | Distribution]] = []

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
                sums = read_accumulations(operation, shapes) if is_plain else None
                if sums and (kernels := Distribution.of(sums, shapes, target)):
                    found.append((operation, kernels))
                    continue
            for inner in traversal.blocks(operation):
                visit(inner)

    visit(traversal.body_of(function))
    # Formulas name the results of earlier nests, so the last one is replaced first.
    for loop, plan in reversed(found):
        with ir.InsertionPoint(loop), loop.location:
            results = _NestWriter(shapes, target, pack).write(plan, loop)
        for old, new in zip(loop.results, results):
            old.replace_all_uses_with(tensors.cast(new, old.type))
        loop.erase()


def _pays(nest: Nest) -> bool:
    kernels = [_reduction_kernel(reduction) for reduction in nest.reductions]
    kernels += [_kernel(access.axes, [value]) for access, value in nest.writes.items()]
    work, is_beyond_llvm = 0.0, bool(nest.reductions)
    for kernel in kernels:
        nodes = expression.postorder(kernel.values)
        places = (
            atom for x in nodes if isinstance(x, Load) for i in x.indices for atom in i.operands
        )
        is_gathered = any(atom.axes and not isinstance(atom, Axis) for atom in places)
        steps = expression.iterations([axis for axis in kernel.reduced if axis.extent.constant])
        if is_gathered or steps > _LONGEST_SUM:
            return False
        if (
            kernel.reduced
            and expression.iterations(kernel.parallel) < cost_model.FEWEST_RAISED_RESULTS
        ):
            return False
        cost = expression.cost(nodes)
        is_beyond_llvm |= len(kernel.parallel) > 1 or cost >= cost_model.COSTLY_ITERATION
        work += kernel.iterations * (cost + 1)
    return is_beyond_llvm and work >= cost_model.LEAST_RAISED_WORK


class _NestWriter:
    """Emits a `Nest` as kernels, with the original loops as the fallback."""

    def __init__(self, shapes: Shapes, target: Target, pack: bool) -> None:
        self._shapes, self._packer = shapes, Packer(shapes, target, pack)

    def write(self, plan: Nest | Distribution, loop: ir.Operation) -> list[ir.Value]:
        obstacles = list(map(ScalarWriter().value, plan.obstacles))
        if isinstance(plan, Distribution):
            return _unless(obstacles, lambda: plan.write(loop, self._packer), loop)
        return _unless(obstacles, lambda: self._kernels(plan, loop), loop)

    def _kernels(self, nest: Nest, loop: ir.Operation) -> list[ir.Value]:
        known: dict[Node, Node] = {}
        for reduction in nest.reductions:
            known.update(
                zip(reduction.results, self._stored(_reduction_kernel(reduction).rewritten(known)))
            )
        arrays = traversal.loop_carries(loop)[0]
        values = expression.rewrite(list(nest.writes.values()), known)
        writes = {x: _value_and_guard(x, value, arrays) for x, value in zip(nest.writes, values)}
        if len(writes) > 1 and _are_only_written(writes, arrays):
            return self._assign_together(arrays, writes)
        if len(writes) > 1:  # Everything is read before anything is written.
            for axes in dict.fromkeys(access.axes for access in writes):
                group = [x for x in writes if x.axes == axes]
                parts = dict.fromkeys(part for x in group for part in writes[x])
                pending = [x for x in parts if not _is_trivial(x, [*known.values()])]
                stored = dict(zip(pending, self._stored(_kernel(axes, pending)) if pending else ()))
                writes.update({x: [stored.get(part, part) for part in writes[x]] for x in group})
        flags = [self._any(x.axes, *writes.pop(x)) for x in list(writes) if x.array is None]

        def assign() -> list[ir.Value]:
            written = list(arrays)
            for access, parts in writes.items():
                assert access.array is not None
                written[access.array] = self._assign(written[access.array], access, parts)
            return [tensors.cast(new, old.type) for new, old in zip(written, arrays)]

        return _unless(flags, assign, loop)

    def _stored(self, kernel: Kernel) -> list[Node]:
        arrays = write_fresh(self._packer.packed(kernel), self._shapes)
        return [load(array, kernel.parallel) for array in arrays]

    def _any(self, axes: Sequence[Axis], flag: Node) -> ir.Value:
        bit, summed = types.integer(1), [Axis(axis.extent, reduced=True) for axis in axes]
        accumulator = Accumulator(bit, summed)
        (term,) = expression.rewrite([flag], dict(zip(axes, summed)))
        kernel = _kernel((), [Apply("arith.ori", (accumulator, term), bit)])
        start = expression.constant(0, bit)
        kernel = replace(kernel, axes=tuple(summed), accumulators=(accumulator,), initial=(start,))
        return tensors.extract(write_fresh(kernel, self._shapes)[0], [])

    def _assign(self, array: ir.Value, access: Access, parts: list[Node]) -> ir.Value:
        """`parts` are the value, and the guard if there is one."""
        target, offsets = _window(access, parts[0])
        kernel = Kernel(access.axes, (target,), (parts[0],), ir.Location.current)
        sizes = tuple(next((axis.extent for axis in index.axes), ONE) for index in access.indices)
        if len(parts) == 1 and sizes == self._shapes.of(array):
            return write_fresh(self._packer.packed(kernel), self._shapes)[0]
        previous = Previous(0, target)
        reads = [x for x in expression.loads_in(parts) if x.source == array]
        if all(read.indices == access.indices for read in reads):
            value, *guard = expression.rewrite(parts, dict.fromkeys(reads, previous))
        else:
            value, *guard = self._stored(_kernel(access.axes, parts))
        value = expression.select(guard[0], value, previous) if guard else value
        kernel = self._packer.packed(replace(kernel, values=(value,)))
        return write_windows(kernel, [array], [offsets], self._shapes)[0]

    def _assign_together(
        self, arrays: list[ir.Value], writes: dict[Access, list[Node]]
    ) -> list[ir.Value]:
        """One kernel shares the work of the values, and needs no temporary for them."""
        targets, offsets = zip(*(_window(x, parts[0]) for x, parts in writes.items()))
        values = tuple(
            expression.select(guard[0], value, Previous(k, targets[k])) if guard else value
            for k, (value, *guard) in enumerate(writes.values())
        )
        kernel = Kernel(next(iter(writes)).axes, targets, values, ir.Location.current)
        old = [arrays[x.array] for x in writes if x.array is not None]
        new = write_windows(self._packer.packed(kernel), old, offsets, self._shapes)
        written = dict(zip((x.array for x in writes), new))
        return [tensors.cast(written.get(k, x), x.type) for k, x in enumerate(arrays)]


def _window(access: Access, value: Node) -> tuple[Load, list[Index]]:
    """The place of an item within the window that `access` covers, and where that starts."""
    moving = [next(map(Index.of, index.axes), ZERO) for index in access.indices]
    return Load(None, moving, value.type), [x - part for x, part in zip(access.indices, moving)]


def _are_only_written(writes: dict[Access, list[Node]], arrays: Sequence[ir.Value]) -> bool:
    """Whether each access has an array of its own, which nothing reads, and all move alike."""
    own = {arrays[x.array] for x in writes if x.array is not None}
    reads = expression.loads_in(part for parts in writes.values() for part in parts)
    are_alike = len(own) == len(writes) and len({x.axes for x in writes}) == 1
    return are_alike and own.isdisjoint(x.source for x in reads)


def _value_and_guard(access: Access, value: Node, arrays: Sequence[ir.Value]) -> list[Node]:
    """A conditional store stays one, so that `guard_stores` can find it later."""
    if access.array is None:
        return [value]
    value, guard = split_guard(value, load(arrays[access.array], access.indices))
    return [value, guard] if guard else [value]


def _is_trivial(value: Node, stored: list[Node]) -> bool:
    """Whether `value` follows from `stored` at less cost than a copy of its own."""
    is_cheap = expression.cost(expression.postorder([value])) <= cost_model.TRIVIAL_COST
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


def _reduction_kernel(reduction: Reduction) -> Kernel:
    kernel = _kernel(reduction.parallel, [_in_order(value) for value in reduction.values])
    axes = (*reduction.parallel, *reduction.reduced)
    return replace(
        kernel,
        axes=axes,
        accumulators=reduction.accumulators,
        initial=reduction.initial,
        ends_early=reduction.ends_early,
    )


def _in_order(value: Node) -> Node:
    if not isinstance(value, Apply) or isinstance(value.type, ir.IntegerType):
        return value
    attributes = {**(value.attributes or {}), markers.IN_ORDER: ir.UnitAttr.get()}
    return Apply(value.name, value.operands, value.type, attributes, value.location)
