"""Which items of which memrefs a loop touches, and whether its iterations keep apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from barejax.emit import tensors, types
from barejax.emit.tensors import Size
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of
from barejax.pipeline.kernel.expression import ZERO, External, Index, Node
from barejax.pipeline.kernel.shapes import homes, kept_axes
from barejax.pipeline.loops.polynomials import Polynomials
from barejax.pipeline.loops.ranges import Ends

_PURE = ("arith.", "math.", "complex.", "scf.", "linalg.index", "linalg.yield", "memref.dim")
_VIEWS = ("memref.subview", "memref.cast", "memref.reinterpret_cast", "memref.view")
_MOST_PAIRS = 400

Box = tuple[Ends | None, ...]  # For each axis, the first and the last index. None stands for any.


class _Access(NamedTuple):
    memory: ir.Value
    layout: Hashable  # Two boxes can be compared if this is the same.
    box: Box
    writes: bool


class Footprints(Polynomials):
    """A walk through a function on memrefs, which bounds the indices in its kernels too."""

    def visit(self, block: ir.Block) -> None:
        for operation in traversal.operations(block):
            if operation.name == "linalg.generic":
                self.visit(traversal.body_of(operation))
            elif operation.name in traversal.CONTROL_FLOW:
                self.visit_regions(operation)
            elif len(operation.results) == 1:
                self.visit_scalar(operation)

    def evaluate(self, operation: ir.Operation) -> Index | None:
        if operation.name == "memref.dim":
            axis = constant_of(operation.operands[1])
            return None if axis is None else self.size(operation.operands[0], axis)
        if operation.name == "linalg.index":
            counter = External(operation.result)
            extent = self.extents(operation.parent)[operation.attributes["dim"].value]
            self.ranges.counters[counter] = Ends(ZERO, extent - 1)
            return Index.of(counter)
        return super().evaluate(operation)

    def _index(self, size: Size) -> Index:
        return self.of(size) if isinstance(size, ir.Value) else Index.of(size)

    def size(self, array: ir.Value, axis: int) -> Index:
        return self.translated(self.shapes.of(array)[axis])

    def translated(self, size: Index) -> Index:
        """A size of the shape analysis, in the variables of this walk."""
        pairs = ((atom, self.shapes.value_of(atom)) for atom in size.operands)
        return size.rebuilt([atom if value is None else self.of(value) for atom, value in pairs])

    def extents(self, kernel: ir.Operation) -> list[Index]:
        found: dict[int, Index] = {}
        for operand, item in zip(kernel.operands, kernel.attributes["indexing_maps"]):
            for axis, pick in enumerate(item.value.results):
                if isinstance(pick, ir.AffineDimExpr):
                    found.setdefault(pick.position, self.size(operand, axis))
        return [found.get(k, ZERO) for k in range(len(traversal.reduced_loops(kernel)))]

    def are_independent(self, loop: ir.Operation) -> bool:
        """Whether no iteration writes what another touches. The walk must have just left `loop`."""
        inside = traversal.blocks_within(loop)
        counter = self.of(traversal.body_of(loop).arguments[0]).operands[0]
        by_memory: dict[ir.Value, set[_Access]] = defaultdict(set)
        for operation in traversal.nested(loop)[1:]:
            if (found := self._accesses(operation, inside)) is None:
                return False
            for access in found:
                maker = traversal.producer(access.memory)
                if traversal.home(access.memory) not in inside:
                    box = tuple(x and self._over_iteration(x, counter, inside) for x in access.box)
                    by_memory[access.memory].add(access._replace(box=box))
                elif (maker is None or maker.name != "memref.alloc") and _leaks(loop, inside):
                    return False
        written = [x for accesses in by_memory.values() for x in accesses if x.writes]
        pairs = [(x, y) for x in written for y in by_memory[x.memory]]
        if not written or len(pairs) > _MOST_PAIRS or _may_overlap(list(by_memory)):
            return False
        later = External(traversal.body_of(loop).arguments[0])
        step = constant_of(loop.operands[2]) or 1
        self.ranges.counters[later] = Ends(
            Index.of(counter) + step, self.ranges.counters[counter].high
        )

        def afterwards(index: Index) -> Index:
            return index.rebuilt([later if atom is counter else atom for atom in index.operands])

        def miss(first: _Access, second: _Access) -> bool:
            return first.layout == second.layout and any(
                self.holds(afterwards(b.low) - a.high - 1)
                or self.holds(a.low - afterwards(b.high) - 1)
                for a, b in zip(first.box, second.box)
                if a and b
            )

        return all(miss(x, y) and miss(y, x) for x, y in pairs)

    def _accesses(self, operation: ir.Operation, inside: set[ir.Block]) -> list[_Access] | None:
        """None for an operation that has other effects."""
        name, operands = operation.name, list(operation.operands)
        if name in ("memref.load", "memref.store"):
            array, *indices = operands[name == "memref.store" :]
            box = tuple(Ends(self.of(i), self.of(i)) for i in indices)
            return [self._through(array, box, name == "memref.store", inside)]
        if name in ("linalg.generic", "linalg.fill", "memref.copy"):
            first = 1 if name == "memref.copy" else len(traversal.inputs_and_outputs(operation)[0])
            arrays = ((k, x) for k, x in enumerate(operands) if traversal.is_memref(x))
            return [self._through(x, self._all_of(x), k >= first, inside) for k, x in arrays]
        return [] if name.startswith(_PURE) or name in (*_VIEWS, "memref.alloc") else None

    def _all_of(self, array: ir.Value) -> Box:
        return tuple(Ends(ZERO, self.size(array, k) - 1) for k in range(array.type.rank))

    def _through(self, array: ir.Value, box: Box, writes: bool, inside: set[ir.Block]) -> _Access:
        """The same items, as those of the memory that `array` is a view of."""
        layout: Hashable = None
        while (maker := traversal.producer(array)) is not None and maker.name in _VIEWS:
            array = maker.operands[0]
            if layout is None and maker.name == "memref.subview":
                box = tuple(self._in_source(maker, box))
            elif layout is None and maker.name == "memref.view":
                layout, box = (maker.result,), (None,) * len(box) if maker.block in inside else box
            elif layout is None and maker.name == "memref.reinterpret_cast":
                if inside.isdisjoint(map(traversal.home, maker.operands)):
                    layout = (
                        array,
                        *(tuple(map(self._index, x)) for x in tensors.window_of(maker, 1)),
                    )
                else:  # Its indices mean other items in each iteration.
                    box = self._all_of(array)
        return _Access(array, layout, box, writes)

    def _in_source(self, subview: ir.Operation, box: Box) -> Iterator[Ends | None]:
        offsets, sizes, strides = tensors.window_of(subview, 1)
        own = dict(zip(kept_axes(sizes, subview.result.type.shape), box))
        for axis, (offset, stride) in enumerate(zip(map(self._index, offsets), strides)):
            ends, step = own.get(axis, Ends(ZERO, ZERO)), self._index(stride).constant or 0
            yield Ends(*(offset + x * step for x in ends)) if ends and step > 0 else None

    def _over_iteration(self, ends: Ends, counter: Node, inside: set[ir.Block]) -> Ends | None:
        """Bounds that hold throughout one iteration."""

        def is_fixed(atom: Node) -> bool:
            return atom is counter or inside.isdisjoint(homes([atom]))

        low, high = (self.most_of(x, is_fixed, counter) for x in (ends.low * -1, ends.high))
        return None if low is None or high is None else Ends(low * -1, high)

    def most_of(
        self, index: Index, is_fixed: Callable[[Node], bool], wanted: Node | None = None
    ) -> Index | None:
        """An upper bound in fixed variables alone. Of two, the one that has `wanted` in it."""
        if not (varying := [atom for atom in index.operands if not is_fixed(atom)]):
            return index
        atom = self.ranges.innermost(varying)
        slope, extreme = index.slope(atom).constant, self.ranges.extremes.get(atom)
        if slope is None:
            return None
        ends = self.ranges.counters.get(atom)
        choices = (
            [ends.high if slope > 0 else ends.low] if ends else extreme.sides if extreme else []
        )
        bounds = [self.most_of(index + (x - atom) * slope, is_fixed, wanted) for x in choices]
        found = [bound for bound in bounds if bound is not None]
        if ends or not extreme or extreme.is_minimum == (slope > 0):
            return min(found, key=lambda x: (wanted not in x.operands, x.estimate()), default=None)
        pairs = (found, found[::-1]) if len(found) == 2 else ()
        return next((x for x, y in pairs if self.ranges.holds(x - y)), None)


def _leaks(loop: ir.Operation, inside: set[ir.Block]) -> bool:
    """Whether an inner loop or branch may hand on a memref from outside under another name."""

    def is_outer(value: ir.Value) -> bool:
        while (maker := traversal.producer(value)) is not None and maker.name in _VIEWS:
            value = maker.operands[0]
        return traversal.home(value) not in inside

    handing = (x for x in traversal.nested(loop)[1:] if x.name.startswith(("scf.", "arith.")))
    return any(traversal.is_memref(x) and is_outer(x) for each in handing for x in each.operands)


def _may_overlap(memories: list[ir.Value]) -> bool:
    """What a branch or a loop has given may be another name for any array of its type."""

    def is_own(memory: ir.Value) -> bool:
        maker = traversal.producer(memory)
        return maker is None or maker.name in ("memref.alloc", "memref.get_global", "func.call")

    kinds = [types.scalar_of(memory.type) for memory in memories]
    has_bytes = types.integer(8) in kinds  # Of a store, which may be viewed as any type.
    return any(not is_own(x) and (has_bytes or kinds.count(k) > 1) for x, k in zip(memories, kinds))
