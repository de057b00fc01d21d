"""Upper bounds on the sizes of temporaries, by which they can be planned in advance."""

from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel.expression import Apply, External, Index, Node, volume
from barejax.pipeline.kernel.shapes import Shape
from barejax.pipeline.loops.footprints import Footprints

_ANY_ARRAY_BYTES = 1 << 16  # A bound below this wastes too little to matter.


class SizeBounds:
    """Gives a tile its full height, and a slice that a loop's counter cuts its greatest length."""

    def __init__(self, function: ir.Operation) -> None:
        self._function, self._integers = function, Footprints(function)
        self.shapes = self._integers.shapes
        self._largest: float | None = None  # The bytes of an array that is there anyway.

    def of(self, array: ir.Value) -> Shape:
        """Its own shape, unless a bound follows from the arguments and cannot be far too large."""
        shape = tuple(map(self._of_tile, self.shapes.of(array)))
        if self.shapes.follows_from_arguments(shape):
            return shape
        if self._largest is None:
            self._integers.visit(self._integers.body)
            arrays = [*self._integers.body.arguments]
            arrays += (
                x.result for x in traversal.nested(self._function) if x.name == "memref.alloc"
            )
            shapes = ((x, self.shapes.of(x)) for x in arrays if traversal.is_memref(x))
            fixed = (_bytes(*x) for x in shapes if self.shapes.follows_from_arguments(x[1]))
            self._largest = max([_ANY_ARRAY_BYTES, *fixed])
        bounds = tuple(map(self._most, shape))
        is_planned = self.shapes.follows_from_arguments(bounds)
        return bounds if is_planned and _bytes(array, bounds) <= 2 * self._largest else shape

    def _of_tile(self, size: Index) -> Index:
        if not isinstance(size.atom, Apply) or size.atom.name != "arith.minsi":
            return size
        sides = sorted(map(Index.of, size.atom.operands), key=_has_counter)
        return sides[0] if _has_counter(sides[1]) and not _has_counter(sides[0]) else size

    def _is_fixed(self, atom: Node) -> bool:
        return self.shapes.follows_from_arguments([Index.of(atom)])

    def _most(self, size: Index) -> Index:
        if self.shapes.follows_from_arguments([size]):
            return size
        if isinstance(size.atom, Apply) and size.atom.name == "arith.ceildivsi":  # Of tiles.
            extent, height = (self._most(Index.of(x)) for x in size.atom.operands)
            is_static = extent.constant and Index.of(size.atom.operands[1]).constant
            return Index.of(-(-extent.offset // height.offset)) if is_static else extent
        most = self._integers.most_of(self._integers.translated(size), self._is_fixed)
        if most is None:
            return size
        if most.constant is not None:
            return Index.of(max(most.constant, 0))
        # A loop that does not run may have a bound below zero.
        is_size = all(factor > 0 for factor in most.terms.values())
        return most if is_size else self.shapes.shared("arith.maxsi", most, Index.of(0))


def _bytes(array: ir.Value, shape: Shape) -> float:
    return volume(shape) * types.byte_size(array.type.element_type)


def _has_counter(size: Index) -> bool:
    values = (atom.value for atom in size.operands if isinstance(atom, External))
    return any(traversal.producer(value) is None for value in values)
