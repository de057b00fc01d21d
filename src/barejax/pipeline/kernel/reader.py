"""Reads a `linalg.generic`, on tensors or memrefs, as a `Kernel`."""

import itertools
from collections.abc import Sequence

from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import (
    ZERO,
    Accumulator,
    Apply,
    Axis,
    Index,
    Load,
    Node,
    Previous,
)
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes, index_arithmetic

_COMPLEX = {f"complex.{name}" for name in ("create", "re", "im", "add", "sub", "mul")}
MAY_TRAP = ("divsi", "divui", "remsi", "remui")


class UnreadableError(Exception):
    """The operation does more than a `Kernel` can express."""


def require(condition: object) -> None:
    if not condition:
        raise UnreadableError


def read_kernel(operation: ir.Operation, shapes: Shapes) -> Kernel | None:
    """None where the operation is more than a kernel can say; it then runs as plain loops."""
    try:
        return _read(operation, shapes)
    except UnreadableError:
        return None


def _read(operation: ir.Operation, shapes: Shapes) -> Kernel:
    inputs, outputs = traversal.inputs_and_outputs(operation)
    operands = [*inputs, *outputs]
    maps = [list(item.value.results) for item in operation.attributes["indexing_maps"]]
    reduced = traversal.reduced_loops(operation)
    extents: dict[int, Index] = {}
    for operand, picks in reversed(list(zip(operands, maps))):
        for pick, size in zip(picks, shapes.of(operand) if picks else ()):
            if isinstance(pick, ir.AffineDimExpr):
                known = extents.get(pick.position)
                if known is None or (known.constant is None and size.constant is not None):
                    extents[pick.position] = size
    if len(extents) != len(reduced):
        raise UnreadableError
    loops = {k: Axis(extents[k], flag) for k, flag in enumerate(reduced) if extents[k] != 1}
    counters = [Index.of(loops[k]) if k in loops else ZERO for k in range(len(reduced))]
    axes = tuple(loops.values())

    elements: list[Node] = [
        load(operand, [_affine(pick, counters) for pick in picks])
        if isinstance(operand.type, ir.ShapedType)
        else shapes.node(operand)
        for operand, picks in zip(operands, maps)
    ]
    targets: tuple = tuple(elements[len(inputs) :])
    parallel = {axis for axis in axes if not axis.reduced}
    for target in targets:
        # Each element of each output must be written, at exactly one point of the parallel axes.
        picked = [i.atom for i, size in zip(target.indices, shapes.of(target.source)) if size != 1]
        if len(picked) != len(parallel) or set(picked) != parallel:
            raise UnreadableError
    accumulators: tuple[Accumulator, ...] = ()
    if len(parallel) < len(axes):
        accumulators = tuple(Accumulator(target.type, set(axes) - parallel) for target in targets)
        elements[len(inputs) :] = accumulators
    block = traversal.body_of(operation)
    given = dict(zip(block.arguments, elements))
    if markers.EPILOGUE in operation.attributes:
        return _EpilogueReader(shapes, counters, given).kernel(operation, axes, targets)
    values = BodyReader(shapes, counters, given).read(block, None)
    initial = targets if accumulators else ()
    ends_early = markers.ENDS_EARLY in operation.attributes
    return Kernel(
        axes, targets, tuple(values), operation.location, accumulators, initial, ends_early
    )


def _affine(pick: ir.AffineExpr, counters: Sequence[Index]) -> Index:
    if isinstance(pick, ir.AffineDimExpr):
        return counters[pick.position]
    if isinstance(pick, ir.AffineConstantExpr):
        return Index.of(pick.value)
    if isinstance(pick, ir.AffineAddExpr):
        return _affine(pick.lhs, counters) + _affine(pick.rhs, counters)
    if isinstance(pick, ir.AffineMulExpr):
        return _affine(pick.lhs, counters) * _affine(pick.rhs, counters)
    raise UnreadableError


class BodyReader:
    """Reads a block of scalar operations as expressions."""

    def __init__(
        self, shapes: Shapes, counters: Sequence[Index], nodes: dict[ir.Value, Node]
    ) -> None:
        self._shapes = shapes
        self._counters = counters
        self._nodes = nodes

    def read(self, block: ir.Block, guard: Node | None) -> list[Node]:
        *computation, last = traversal.operations(block)
        for operation in computation:
            self._nodes.update(zip(operation.results, self._results(operation, guard)))
        return self._operands(last)

    def _operands(self, operation: ir.Operation, skip: int = 0) -> list[Node]:
        values = itertools.islice(operation.operands, skip, None)
        return list(map(self._node, values))

    def _node(self, value: ir.Value) -> Node:
        return self._nodes.get(value) or self._shapes.node(value)

    def _results(self, operation: ir.Operation, guard: Node | None) -> list[Node]:
        name = operation.name
        if name == "linalg.index":
            return [self._counters[operation.attributes["dim"].value]]
        if name in ("tensor.extract", "memref.load"):
            return [load(operation.operands[0], self._operands(operation, skip=1), guard)]
        if name in ("tensor.dim", "memref.dim"):
            axis = Index.of(self._operands(operation, skip=1)[0]).constant
            if axis is not None:
                return [self._shapes.of(operation.operands[0])[axis]]
        if name == "scf.if" and len(operation.results):
            return self._selection(operation, guard)
        pure = name.startswith(("arith.", "math.")) or name in _COMPLEX
        if not pure or len(operation.results) != 1 or (guard and name.endswith(MAY_TRAP)):
            raise UnreadableError
        type_ = operation.result.type
        if isinstance(type_, ir.ShapedType):
            raise UnreadableError
        operands = self._operands(operation)
        if isinstance(type_, ir.IndexType):
            if name == "arith.constant":
                return [Index.of(operation.attributes["value"].value)]
            polynomial = index_arithmetic(name, operands)
            if polynomial is not None:
                return [polynomial]
        attributes = traversal.attributes_of(operation)
        return [Apply(name, operands, expression.node_type(type_), attributes, operation.location)]

    def _selection(self, branch: ir.Operation, guard: Node | None) -> list[Node]:
        """Both sides are computed, each with its loads guarded."""
        (condition,) = self._operands(branch)
        otherwise = expression.negated(condition)
        sides = [
            self.read(block, expression.both(guard, taken))
            for block, taken in zip(traversal.blocks(branch), (condition, otherwise))
        ]
        return [expression.select(condition, *pair) for pair in zip(*sides)]


class _EpilogueReader(BodyReader):
    """Reads the body of a kernel that holds its reduction, of one accumulator, as loops."""

    def kernel(
        self, generic: ir.Operation, parallel: tuple[Axis, ...], targets: tuple[Load, ...]
    ) -> Kernel:
        loops = [x for x in traversal.nested(generic) if x.name == "scf.for"]
        require(loops and all(map(self._counts_from_zero, loops)))
        require(loops[0].parent == generic)
        for outer, inner in itertools.pairwise(loops):
            body = traversal.body_of(outer)
            require(inner.parent == outer and inner.operands[3] == body.arguments[1])
            require(traversal.terminator(body).operands[0] == inner.results[0])
        reduced = [Axis(self._shapes.index(loop.operands[1]), reduced=True) for loop in loops]
        type_ = expression.node_type(loops[0].results[0].type)
        accumulator, self._total = Accumulator(type_, reduced), Accumulator(type_, parallel)
        for loop, axis in zip(loops, reduced):
            self._nodes.update(
                zip(traversal.body_of(loop).arguments, (Index.of(axis), accumulator))
            )
        self._steps: list[Node] = []
        epilogue = tuple(self.read(traversal.body_of(generic), None))
        return Kernel(
            (*parallel, *reduced),
            targets,
            tuple(self._steps[:1]),
            generic.location,
            (accumulator,),
            (self._node(loops[0].operands[3]),),
            totals=(self._total,),
            epilogue=epilogue,
        )

    def _counts_from_zero(self, loop: ir.Operation) -> bool:
        start, _, step = map(self._shapes.node, list(loop.operands)[:3])
        return len(loop.results) == 1 and start == 0 and step == 1

    def _results(self, operation: ir.Operation, guard: Node | None) -> list[Node]:
        if operation.name != "scf.for":
            return super()._results(operation, guard)
        steps = self.read(traversal.body_of(operation), guard)
        self._steps += steps  # The innermost loop's come first.
        return [self._total]


class LoopReader(BodyReader):
    """A reader of the scalar code in a nest of loops, which may carry arrays."""

    def __init__(self, loop: ir.Operation, shapes: Shapes) -> None:
        super().__init__(shapes, (), {})
        self._loop, self._inside = loop, traversal.blocks_within(loop)

    def _operands(self, operation: ir.Operation, skip: int = 0) -> list[Node]:
        """An array has no formula, and stands as zero."""
        values = list(operation.operands)[skip:]
        return [ZERO if traversal.is_tensor(x) else self._node(x) for x in values]


def with_fills_taken_in(kernel: Kernel, shapes: Shapes) -> Kernel:
    """An output's old items become the number that it is filled with, or else `Previous`."""
    starts: dict[Node, Node] = {}
    for k, target in enumerate(kernel.targets):
        fill = made_by(target.source, "linalg.fill")
        starts[target] = shapes.node(fill.operands[0]) if fill else Previous(k, target)
    return kernel.rewritten(starts)


def outputs_before_fills(generic: ir.Operation) -> list[ir.Value]:
    """The tensors that such a kernel writes."""
    outputs = traversal.inputs_and_outputs(generic)[1]
    return [fill.operands[1] if (fill := made_by(x, "linalg.fill")) else x for x in outputs]
