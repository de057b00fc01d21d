"""Describes tensor operations element by element, so that their users can compute them."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from barejax.emit import tensors
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel, elementwise, load
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shape, Shapes, kept_axes


def static_size(shape: Sequence[Index]) -> int | None:
    sizes = [size.constant for size in shape]
    return None if None in sizes else math.prod(sizes)  # type: ignore[arg-type]


def is_tiny(shape: Sequence[Index]) -> bool:
    return 0 < (static_size(shape) or 0) <= cost_model.TINY


def all_indices(shape: Sequence[Index]) -> list[Shape]:
    ranges = [map(Index.of, range(size.offset)) for size in shape]
    return list(itertools.product(*ranges))


@dataclass(frozen=True, eq=False)
class Definition:
    """A kernel whose targets are the results of the operation that it describes."""

    kernel: Kernel

    @cached_property
    def nodes(self) -> list[Node]:
        return expression.postorder(self.kernel.roots)

    @cached_property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @cached_property
    def cost(self) -> int:
        return expression.cost(node for node in self.nodes if node.axes)

    def positions(self, result: int, indices: Sequence[Index]) -> dict[Axis, Node]:
        """Where the loops stand when they compute this element of this result."""
        own = (index.atom for index in self.kernel.targets[result].indices)
        return {axis: index for axis, index in zip(own, indices) if isinstance(axis, Axis)}


def define(operation: ir.Operation, shapes: Shapes) -> Definition | None:
    name = operation.name
    if name == "linalg.generic":
        kernel = read_kernel(operation, shapes) if len(operation.results) else None
        if kernel is None or kernel.epilogue:
            return None
        pairs = zip(operation.results, kernel.targets)
        targets = tuple(load(result, target.indices) for result, target in pairs)
        return Definition(_unrolled_if_short(replace(kernel, targets=targets)))
    describe = _DESCRIBERS.get(name)
    if describe is None or not traversal.is_tensor(operation.result):
        return None
    element = describe(operation, shapes)
    if element is None:
        return None
    result = operation.result
    return Definition(elementwise(result, shapes.of(result), element, operation.location))


def with_copy_folded(copy: Definition, earlier: Mapping[ir.Value, Definition]) -> Definition:
    """A reduction that is only ever transposed, as gradients of products are, is computed so. Of
    one that is only sliced, the rest is not computed."""
    kernel, value = copy.kernel, copy.kernel.values[0]
    if len(kernel.values) > 1 or not isinstance(value, Load) or value.source not in earlier:
        return copy
    source, picked = earlier[value.source], [i.atom for i in value.indices if i != 0]
    if (
        not source.kernel.accumulators
        or len(source.kernel.accumulators) > 1
        or len(list(value.source.uses)) > 1
    ):
        return copy
    positions = source.positions(0, value.indices)
    is_whole = all(
        getattr(Index.of(at).atom, "extent", None) == axis.extent for axis, at in positions.items()
    )
    is_transposed = is_whole and picked != list(kernel.axes)
    counts = [static_size([x.extent for x in axes]) for axes in (kernel.axes, positions)]
    is_beside = traversal.home(value.source) == traversal.home(kernel.targets[0].source)
    is_sliced = is_beside and bool(counts[0] and counts[1] and counts[0] < counts[1])
    moving = [x for index in value.indices for x in index.axes]
    is_one_to_one = len(moving) == len(set(moving)) == len(kernel.axes)
    if (
        not (is_one_to_one and (is_transposed or is_sliced))
        or value.guard
        or expression.loads_in(value.indices)
    ):
        return copy
    moved = source.kernel.over([*kernel.axes, *source.kernel.reduced], positions)
    return Definition(replace(moved, targets=kernel.targets))


def _unrolled_if_short(kernel: Kernel) -> Kernel:
    """A reduction over a few elements is a formula, and fuses like any other."""
    reduced = kernel.reduced
    steps = static_size([axis.extent for axis in reduced])
    if not reduced or steps is None or steps > cost_model.TINY:
        return kernel
    accumulators = list(kernel.initial)
    for point in all_indices([axis.extent for axis in reduced]) if steps else ():
        replacements = dict(zip([*reduced, *kernel.accumulators], [*point, *accumulators]))
        accumulators = expression.rewrite(kernel.values, replacements)
    return Kernel(tuple(kernel.parallel), kernel.targets, tuple(accumulators), kernel.location)


Element = Callable[[Shape], Node]


@dataclass(frozen=True)
class Window:
    """The part of an array that a slice names."""

    offsets: Shape
    sizes: Shape
    strides: Shape
    kept: list[int]  # The axes that the part itself has.

    @staticmethod
    def of(operation: ir.Operation, part: ir.Value, shapes: Shapes) -> "Window":
        heads = 2 if operation.name == "tensor.insert_slice" else 1
        offsets, sizes, strides = tensors.window_of(operation, heads)
        kept = kept_axes(sizes, part.type.shape)
        return Window(shapes.indices(offsets), shapes.indices(sizes), shapes.indices(strides), kept)

    def in_whole(self, indices: Sequence[Index]) -> Shape:
        """From an index with one entry for each axis of the whole array."""
        return tuple(at + i * step for at, i, step in zip(self.offsets, indices, self.strides))


def _slice(operation: ir.Operation, shapes: Shapes) -> Element:
    window = Window.of(operation, operation.result, shapes)

    def element(indices: Shape) -> Node:
        given = dict(zip(window.kept, indices))
        spread = [given.get(axis, ZERO) for axis in range(len(window.sizes))]
        return load(operation.operands[0], window.in_whole(spread))

    return element


def _reshape(operation: ir.Operation, shapes: Shapes) -> Element | None:
    """Only where it splits axes: joining them would need division."""
    source = operation.operands[0]
    before, after = shapes.of(source), shapes.of(operation.result)
    if operation.name == "tensor.cast":
        return lambda indices: load(source, indices)
    groups, start = [], 0
    for size in before:
        ends = range(start, len(after) + 1)
        stop = next((k for k in ends if expression.product(after[start:k]) == size), None)
        if stop is None:
            return None
        groups.append(slice(start, stop))
        start = stop
    if any(size != 1 for size in after[start:]):
        return None
    strides = [expression.row_major_strides(after[group]) for group in groups]
    return lambda indices: load(
        source, [expression.address(indices[group], steps) for group, steps in zip(groups, strides)]
    )


def _pad(operation: ir.Operation, shapes: Shapes) -> Element | None:
    source, body = operation.operands[0], traversal.body_of(operation)
    filler = traversal.terminator(body).operands[0]
    if traversal.home(filler) == body:
        return None
    low, high = shapes.padding(operation)

    def element(indices: Shape) -> Node:
        inner = [index - before for index, before in zip(indices, low)]
        inside = None
        for index, size, before, after in zip(inner, shapes.of(source), low, high):
            if before != 0 or after != 0:
                inside = expression.both(inside, expression.compare("ult", index, size))
        value = load(source, inner, inside)
        return value if inside is None else expression.select(inside, value, shapes.node(filler))

    return element


def _splat(operation: ir.Operation, shapes: Shapes) -> Element:
    return lambda _: shapes.node(operation.operands[0])


def _constant(operation: ir.Operation, shapes: Shapes) -> Element | None:
    attribute, scalar = operation.attributes["value"], operation.result.type.element_type
    if not isinstance(attribute, ir.DenseElementsAttr) or not attribute.is_splat:
        return None
    if not isinstance(scalar, ir.FloatType | ir.IntegerType):
        return None
    value = attribute.get_splat_value()
    return lambda _: Apply("arith.constant", (), scalar, {"value": value})


_DESCRIBERS: dict[str, Callable[[ir.Operation, Shapes], Element | None]] = {
    "tensor.extract_slice": _slice,
    "tensor.pad": _pad,
    "tensor.splat": _splat,
    "arith.constant": _constant,
    **dict.fromkeys(traversal.RESHAPES, _reshape),
}
