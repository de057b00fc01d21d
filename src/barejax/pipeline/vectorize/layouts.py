"""Resolves each memref to a pointer, an offset and strides.

Upstream would build a descriptor for every view and leave LLVM to take it apart again, which is
a large share of compile time. Here a descriptor is built only where something still needs one.
"""

from dataclasses import dataclass

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Index, Load
from barejax.pipeline.kernel.shapes import Shape, Shapes, kept_axes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.vectorize import pointers


@dataclass(frozen=True)
class Layout:
    """Where a memref's elements are. The offset and the strides count elements."""

    pointer: ir.Value
    offset: Index
    strides: Shape


def is_from_pointer(operation: ir.Operation) -> bool:
    return (
        operation.name == markers.FROM_POINTER
        and traversal.is_memref(operation.result)
        and operation.operands[0].type == types.pointer()
    )


class Layouts:
    """Finds and remembers the `Layout` of each memref of a function."""

    def __init__(self, shapes: Shapes, target: Target) -> None:
        self.shapes = shapes
        self._index_bits = target.pointer_bits
        self._known: dict[ir.Value, Layout] = {}

    def of(self, memref: ir.Value) -> Layout:
        layout = self._known.get(memref)
        if layout is None:
            layout = self._known[memref] = self._find(memref)
        return layout

    def flat(self, access: Load) -> Load:
        """The same element, as a pointer and an offset from it."""
        layout = self.of(access.source)
        offset = layout.offset + expression.address(access.indices, layout.strides)
        return Load(layout.pointer, [offset], access.type, access.guard)

    def element_pointer(self, memref: ir.Value, indices: ops.Values = ()) -> ir.Value:
        layout = self.of(memref)
        offset = layout.offset + expression.address(self.shapes.indices(indices), layout.strides)
        return pointers.advance(
            layout.pointer, ScalarWriter().size(offset), memref.type.element_type
        )

    def _dense(self, memref: ir.Value) -> Shape:
        return tuple(expression.row_major_strides(self.shapes.of(memref)))

    def _find(self, memref: ir.Value) -> Layout:
        maker, shapes = traversal.producer(memref), self.shapes
        if maker is None:
            return self._from_descriptor(memref)
        if is_from_pointer(maker):
            return Layout(maker.operands[0], ZERO, self._dense(memref))
        if maker.name == "memref.cast":
            return self.of(maker.operands[0])
        if maker.name == "memref.reinterpret_cast":
            (offset,), _, strides = tensors.window_of(maker, 1)
            return Layout(
                self.of(maker.operands[0]).pointer, shapes.index(offset), shapes.indices(strides)
            )
        if maker.name == "memref.subview":
            offsets, sizes, steps = tensors.window_of(maker, 1)
            whole, kept = self.of(maker.operands[0]), kept_axes(sizes, memref.type.shape)
            start = whole.offset + expression.address(shapes.indices(offsets), whole.strides)
            scaled = tuple(whole.strides[axis] * shapes.index(steps[axis]) for axis in kept)
            return Layout(whole.pointer, start, scaled)
        return self._from_descriptor(memref)

    def _from_descriptor(self, memref: ir.Value) -> Layout:
        """For a memref that a loop carries, or that a user's pass has made."""
        maker, rank = traversal.producer(memref), memref.type.rank
        just_after = (
            ir.InsertionPoint.after(maker)
            if maker
            else ir.InsertionPoint.at_block_begin(traversal.home(memref))
        )
        with just_after:
            descriptor = pointers.reinterpret(
                memref, pointers.descriptor_type(rank, self._index_bits)
            )
            pointer = pointers.field(descriptor, types.pointer(), 1)
            if not isinstance(memref.type.layout, ir.StridedLayoutAttr):
                return Layout(pointer, ZERO, self._dense(memref))

            def read(*position: int) -> Index:
                number = pointers.field(descriptor, types.integer(self._index_bits), *position)
                return self.shapes.index(ops.value("arith.index_cast", [number], types.index()))

            offset, strides = read(2), enumerate(memref.type.layout.strides)
            known = (read(4, axis) if x == types.DYNAMIC else Index.of(x) for axis, x in strides)
            return Layout(pointer, offset, tuple(known))


def build_descriptors(root: ir.Operation, target: Target) -> None:
    """Makes real memrefs of the pointers that are still needed as such."""
    word = types.integer(target.pointer_bits)
    for operation in filter(is_from_pointer, traversal.nested(root)):
        pointer, *dynamic = operation.operands
        type_ = operation.result.type
        with ir.InsertionPoint(operation), operation.location:
            value = ops.value(
                "llvm.mlir.zero", [], pointers.descriptor_type(type_.rank, target.pointer_bits)
            )
            value = pointers.with_field(pointers.with_field(value, pointer, 0), pointer, 1)
            stride, sizes = ops.constant(1, word), tensors.mixed(type_.shape, dynamic)
            for axis in reversed(range(type_.rank)):
                size = ops.value("arith.index_cast", [ops.index(sizes[axis])], word)
                value = pointers.with_field(
                    pointers.with_field(value, size, 3, axis), stride, 4, axis
                )
                stride = ops.value("arith.muli", [stride, size])
            operation.result.replace_all_uses_with(pointers.reinterpret(value, type_))
        operation.erase()
