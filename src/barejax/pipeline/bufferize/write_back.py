"""Leaves the updated inputs in their own buffers when the program raises.

They are nearly always there already. Inside a loop that shows only once the whole loop has been
converted, since it may swap its buffers. So the copies are emitted, and later dropped.
"""

from typing import NamedTuple

from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.buffers import Buffer, Buffers, Placed


class _Move(NamedTuple):
    source: Buffer
    target: Buffer
    operations: list[ir.Operation]


class WriteBack:
    def __init__(self, buffers: Buffers, targets: list[Buffer]) -> None:
        self._buffers, self._targets = buffers, targets
        self._moves: list[_Move] = []

    def convert(self, call: ir.Operation) -> None:
        """Nothing runs afterwards, so this may overwrite what is otherwise still needed."""
        places = zip(map(self._buffers.places.get, call.operands), self._targets)
        due = [
            (x, target) for x, target in places if isinstance(x, Placed) and x.buffer is not target
        ]
        moves = [_Move(place.buffer, target, []) for place, target in due]
        sources = [place.memref for place, _ in due]
        for k, move in enumerate(moves if len(moves) > 1 else ()):  # Each may be in another's.
            staged = memrefs.alloc(memrefs.sizes_of(sources[k]), sources[k].type.element_type)
            move.operations.append(memrefs.copy(sources[k], staged))
            sources[k] = staged
        for move, source in zip(moves, sources):
            move.operations.append(memrefs.copy(source, move.target.fixed_memref))
        self._moves += moves

    def drop_needless_copies(self) -> None:
        for move in self._moves:
            if move.source.memory() is move.target:
                for operation in move.operations:
                    operation.erase()
