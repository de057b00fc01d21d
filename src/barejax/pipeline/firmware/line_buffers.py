"""Works out when each layer of a group computes each row, and how many rows of it are kept.

The group is one loop over ticks. A layer computes row `r` at tick `delay + r * period`, which is
as late as its readers allow. Its newest rows are in a line buffer, the newest last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from barejax.emit import tensors, types
from barejax.mlir import ir
from barejax.pipeline.firmware.kernels import kernel_of, readers
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Axis, Index, Load, Node, Previous
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.reader import outputs_before_fills
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter

_SHORTEST_ROW = 16  # Items. With fewer, the ticks would cost as much as the work.
_LONGEST_PERIOD = 64


@dataclass(frozen=True, eq=False)
class Layer:
    """A kernel of static size that makes a new array, perhaps inside a border."""

    operation: ir.Operation
    kernel: Kernel
    array: ir.Value
    margins: Sequence[int]  # Before the kernel's window, on each axis.
    filler: Node | None = None  # The border's items.

    @cached_property
    def loads(self) -> dict[ir.Value, list[Load]]:
        """By their arrays."""
        found: dict[ir.Value, list[Load]] = {}
        for access in expression.loads_in(self.kernel.roots):
            found.setdefault(access.source, []).append(access)
        return found

    @property
    def item_bytes(self) -> int:
        return types.byte_size(self.array.type.element_type)


def layer_of(operation: ir.Operation, shapes: Shapes) -> Layer | None:
    """For a `linalg.generic`, or for the `tensor.insert_slice` that puts one into its border."""
    is_padded = operation.name == "tensor.insert_slice"
    generic = made_by(operation.operands[0], "linalg.generic") if is_padded else operation
    kernel = generic and kernel_of(generic, shapes)
    if not (generic and kernel) or len(kernel.targets) > 1 or kernel.ends_early:
        return None
    is_static = operation.result.type.has_static_shape and all(
        x.extent.constant for x in kernel.axes
    )
    if not is_static or any(isinstance(x, Previous) for x in expression.postorder(kernel.roots)):
        return None
    (output,), rank = outputs_before_fills(generic), operation.result.type.rank
    if not is_padded:
        is_new = made_by(output, "tensor.empty")
        return Layer(generic, kernel, generic.result, [0] * rank) if is_new else None
    if (filler := _only_item(operation.operands[1], shapes)) is None:
        return None
    is_dense = set(tensors.window_of(operation, 2)[2]) == {1} and len(operation.operands) == 2
    if not is_dense or generic.result.type.rank != rank or readers(generic.result) != [operation]:
        return None
    margins = list(operation.attributes["static_offsets"])
    return Layer(generic, kernel, operation.result, margins, filler)


def _only_item(array: ir.Value, shapes: Shapes) -> Node | None:
    """The number that an array is filled with."""
    if (fill := made_by(array, "linalg.fill")) is not None:
        return shapes.node(fill.operands[0])
    maker = traversal.producer(array)
    kernel = maker and kernel_of(maker, shapes)
    if not kernel or kernel.accumulators or len(kernel.values) > 1 or kernel.values[0].axes:
        return None
    return kernel.values[0]


def blank(layer: Layer, shape: list[int]) -> ir.Value:
    """An array for its kernel to write into, which has the border's items throughout."""
    if layer.filler is None:
        return tensors.empty(shape, layer.array.type.element_type)
    return tensors.fill(ScalarWriter().value(layer.filler), shape)


class Reach(NamedTuple):
    """Row `r` of a reader needs the rows from `stride * r + first` to `stride * r + last`."""

    dimension: int
    stride: int
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Timing:
    """When a layer computes its rows, which are the positions along `axis`."""

    layer: Layer
    axis: Axis
    period: Fraction
    delay: Fraction
    height: int = 0  # Of its line buffer. The last layer of a group has none.
    # For each load of its array: the place in the buffer of the array's row `stride * r`.
    origins: dict[Load, int] = field(default_factory=dict)

    @property
    def dimension(self) -> int:
        return [index.atom for index in self.layer.kernel.targets[0].indices].index(self.axis)

    @property
    def buffer_shape(self) -> list[int]:
        shape = self.layer.array.type.shape
        return [self.height if k == self.dimension else size for k, size in enumerate(shape)]

    @property
    def buffer_bytes(self) -> int:
        return math.prod(self.buffer_shape) * self.layer.item_bytes if self.height else 0


def row_axes(kernel: Kernel) -> Iterator[Axis]:
    """Rows come first, or second after the channels. A pooling may take them in turn."""
    yield from kernel.parallel[:2]
    if len(kernel.accumulators) == 1 and kernel.parallel and not kernel.is_product():
        yield kernel.reduced[0]


def has_long_rows(kernel: Kernel, axis: Axis) -> bool:
    return expression.iterations(x for x in kernel.parallel if x is not axis) >= _SHORTEST_ROW


def feeding(layer: Layer, later: Sequence[Timing]) -> Timing | None:
    """Its timing in front of a group that holds all of its readers, if it can have one."""
    reads = [
        (reader, access, _reach(access, reader.axis, layer))
        for reader in later
        for access in reader.layer.loads.get(layer.array, ())
    ]
    needs = [(reader, access, reach) for reader, access, reach in reads if reach]
    paces = {(reach.dimension, reader.period / reach.stride) for reader, _, reach in needs}
    if len(needs) < len(reads) or len(paces) != 1:
        return None
    ((dimension, period),) = paces
    axis = layer.kernel.targets[0].indices[dimension].atom
    if not isinstance(axis, Axis) or not has_long_rows(layer.kernel, axis):
        return None
    if period.denominator > _LONGEST_PERIOD:
        return None
    delay = min(reader.delay - reach.last * period for reader, _, reach in needs)
    newest = {access: (reader.delay - delay) // period for reader, access, _ in needs}
    height = max(newest[access] - reach.first + 1 for _, access, reach in needs)
    origins = {x: height - 1 - row - layer.margins[dimension] for x, row in newest.items()}
    return Timing(layer, axis, period, delay, height, origins)


def _reach(access: Load, row: Axis, layer: Layer) -> Reach | None:
    moving = [k for k, index in enumerate(access.indices) if row in index.axes]
    if len(moving) != 1 or access.guard is not None:
        return None
    index = access.indices[moving[0]]
    if not all(len(atoms) < 2 and all(isinstance(x, Axis) for x in atoms) for atoms in index.terms):
        return None
    ends = [index.slope(axis).offset * (axis.extent.offset - 1) for axis in index.axes - {row}]
    start, stride = index.offset - layer.margins[moving[0]], index.slope(row).offset
    first, last = (start + sum(pick(end, 0) for end in ends) for pick in (min, max))
    return Reach(moving[0], stride, first, last) if stride > 0 else None


def in_whole_ticks(group: Sequence[Timing]) -> list[Timing]:
    """The same timings, counted from tick 0 and with no fractions."""
    scale = math.lcm(*(x.denominator for each in group for x in (each.period, each.delay)))
    start = min(each.delay for each in group)
    return [replace(x, period=x.period * scale, delay=(x.delay - start) * scale) for x in group]


def place_in_buffer(access: Load, row: Axis, source: Timing) -> list[Index]:
    indices = list(access.indices)
    index = indices[source.dimension]
    indices[source.dimension] = index - index.slope(row) * row + source.origins[access]
    return indices
