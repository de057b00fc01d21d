"""Keeps track of which tensor is in which memory, and so of what may be overwritten."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from barejax.core import limits
from barejax.core.target import Target
from barejax.emit.tensors import Sizes
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.in_place import InPlaceCheck
from barejax.pipeline.bufferize.liveness import Exit, Liveness
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import made_by

# Converts a block's operations at the insertion point, and hands on its terminator's operands.
ConvertBlock = Callable[[ir.Block, Callable[[list[ir.Value]], None]], None]


@dataclass(eq=False)
class Buffer:
    """A piece of memory, and the tensors that it has held."""

    memref: ir.Value | None  # None for a store, which moves when it grows.
    writable: bool = True
    store: int | None = None  # The number of the growing store that this is.
    # After a loop has swapped buffers, an array is in one of these, but in which is not known.
    one_of: tuple[Buffer, ...] = ()
    outer: Buffer | None = None  # The same memory, as it is known outside a loop.
    successors: list[Buffer] = field(default_factory=list)
    holders: list[ir.Value] = field(default_factory=list)

    @staticmethod
    def somewhere_in(group: tuple[Buffer, ...], memref: ir.Value, writable: bool = True) -> Buffer:
        buffer = Buffer(memref, writable, one_of=group)
        for earlier in group:
            earlier.successors.append(buffer)
        return buffer

    @property
    def fixed_memref(self) -> ir.Value:
        """For a buffer that is known not to be a store."""
        assert self.memref is not None
        return self.memref

    def memory(self) -> Buffer:
        """The outermost buffer that is sure to be this one."""
        same = self.outer or (
            self.one_of[0] if len(self.one_of) == 1 and not self.writable else None
        )
        return same.memory() if same else self

    def lineage(self) -> list[Buffer]:
        found = [self]
        for buffer in found:
            found.extend(earlier for earlier in buffer.one_of if earlier not in found)
        return found

    def may_share_with(self, other: Buffer) -> bool:
        return other in self.lineage() or self in other.lineage()


@dataclass(frozen=True)
class Placed:
    """Where a tensor is: its buffer, and the view of that which has the tensor's shape."""

    buffer: Buffer
    memref: ir.Value


@dataclass(frozen=True)
class Undefined:
    """A `tensor.empty`, which gets memory only where something is written into it."""

    shape: Sizes


class Buffers:
    """Maps tensors to buffers, and decides whether an update can be in place or needs a copy."""

    def __init__(
        self, liveness: Liveness, services: memrefs.Services, check: InPlaceCheck, target: Target
    ) -> None:
        self._most_held = min(limits.SMALL_BYTES, memrefs.most_on_stack(target))
        self.check = check
        self.liveness = liveness
        self.services = services
        self.places: dict[ir.Value, Placed | Undefined] = {}
        # Where the operands of the terminators of the blocks that are being converted must end up.
        self.targets: dict[Exit, Buffer] = {}
        # The carried values and branch results whose sizes change at run time.
        self.resized: set[ir.Value] = set()
        # For results whose dynamic shapes are needed in advance: an empty tensor of that shape.
        self.foreseen: dict[ir.Value, ir.Value] = {}
        self._stores = 0

    def foreseen_shape(self, value: ir.Value) -> Sizes:
        if value.type.has_static_shape:
            return value.type.shape
        return memrefs.typed_like(self.shape_of(self.foreseen[value]), value.type)

    def headed_for(self, value: ir.Value) -> Buffer | None:
        exit_ = self.liveness.headed_for.get(value)
        if exit_ is None:
            return None
        is_result = exit_[0].owner.operation.name == "func.func"
        # A small result stays in registers until the end, unless nothing else reads its items.
        is_final = made_by(value, "tensor.from_elements") and len(list(value.uses)) == 1
        is_held = is_result and memrefs.fits_registers(value.type, self._most_held) and not is_final
        return None if is_held else self.targets.get(exit_)

    def new_store(self) -> Buffer:
        self._stores += 1
        return Buffer(None, store=self._stores - 1)

    def shape_of(self, value: ir.Value) -> Sizes:
        place = self.places[value]
        return place.shape if isinstance(place, Undefined) else memrefs.sizes_of(place.memref)

    def buffer_of(self, value: ir.Value) -> Buffer | None:
        place = self.places.get(value)
        return place.buffer if isinstance(place, Placed) else None

    def put(self, value: ir.Value, place: Placed) -> None:
        self.places[value] = place
        place.buffer.holders.append(value)

    def read(self, value: ir.Value) -> ir.Value:
        place = self.places[value]
        if isinstance(place, Undefined):
            return memrefs.alloc(place.shape, value.type.element_type)
        return place.memref

    def is_free(self, buffer: Buffer, still_read: Collection[ir.Value] = ()) -> bool:
        """Whether the current operation, which reads `still_read`, may overwrite `buffer`."""
        if not buffer.writable:
            return False
        needed = self.liveness.is_needed_later
        if any(value in still_read or needed(value) for value in buffer.holders):
            return False
        return all(self.is_free(later, still_read) for later in buffer.successors)

    def _take(self, buffer: Buffer, result: ir.Value) -> None:
        """Forgets the dead holders from this block, so that long chains of updates stay linear."""
        block = traversal.home(result)
        buffer.holders = [value for value in buffer.holders if traversal.home(value) != block]

    def fresh(
        self, result: ir.Value, shape: Sizes, still_read: Collection[ir.Value] = ()
    ) -> Placed:
        """Memory for `result`: where it is headed if that is free, else new."""
        shape = memrefs.typed_like(shape, result.type)
        target = self.headed_for(result)
        if target is not None and target.memref is not None and self.is_free(target, still_read):
            self._take(target, result)
            return Placed(target, memrefs.reshaped(target.memref, shape))
        memref = memrefs.alloc(shape, result.type.element_type)
        return Placed(Buffer(memref), memref)

    def for_update(
        self, value: ir.Value, result: ir.Value, still_read: Collection[ir.Value] = ()
    ) -> Placed:
        """Memory that holds `value` and may be overwritten to make `result`."""
        place = self.places[value]
        if isinstance(place, Placed) and self.is_free(place.buffer, still_read):
            self._take(place.buffer, result)
            return place
        new = self.fresh(result, self.shape_of(value), {value, *still_read})
        if isinstance(place, Placed):
            self.check.note_copy(value, result, self.liveness.loop)
            memrefs.copy(place.memref, new.memref)
        return new

    def hand_on(self, moves: Sequence[tuple[ir.Value, Buffer, ir.Value]]) -> list[ir.Value]:
        """As `move_all`, at the end of a block. Each move also has the value that it becomes."""
        for value, target, receiver in moves:
            if self.buffer_of(value) not in (None, target):
                self.check.note_copy(value, receiver, self.liveness.loop)
        return self.move_all([(value, target) for value, target, _ in moves])

    def move_all(self, moves: Sequence[tuple[ir.Value, Buffer]]) -> list[ir.Value]:
        """Puts each value into its buffer, all as if at once, and returns their memrefs."""
        pending = [
            (value, target) for value, target in moves if self.buffer_of(value) is not target
        ]
        sources: dict[ir.Value, ir.Value] = {}
        for value, _ in pending:
            place = self.places[value]
            if isinstance(place, Placed) and value not in sources:
                sources[value] = place.memref
                others = (
                    target
                    for other, target in pending
                    if other != value or target.store is not None
                )
                if any(map(place.buffer.may_share_with, others)):
                    sources[value] = memrefs.alloc(self.shape_of(value), value.type.element_type)
                    memrefs.copy(place.memref, sources[value])
        results = []
        for value, target in moves:
            place = self.places[value]
            if isinstance(place, Placed) and place.buffer is target:
                results.append(place.memref)
                continue
            shape = self.shape_of(value)
            if target.store is not None:
                memref = self.services.reserve(target.store, shape, value.type.element_type)
            else:
                memref = memrefs.reshaped(target.fixed_memref, shape)
            if value in sources:
                memrefs.copy(sources[value], memref)
            results.append(memref)
        return results
