"""Liveness analysis: which tensors are still needed at each point, and where each is headed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from barejax.emit import tensors
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal

# A block, and the number of one of its terminator's operands.
Exit = tuple[ir.Block, int]


def tied_operand(result: ir.Value) -> ir.Value | None:
    """The operand whose memory `result` takes over if nothing else needs that operand."""
    operation = traversal.producer(result)
    if operation is None:
        return None
    name = operation.name
    if name in traversal.RESHAPES:
        return operation.operands[0]
    if name in traversal.UPDATES:
        return operation.operands[1]
    if name.startswith("linalg."):
        return traversal.inputs_and_outputs(operation)[1][result.result_number]
    if traversal.is_own_call(operation):
        return traversal.updated_operands(operation).get(result)
    if name in traversal.LOOPS:
        initial, arguments, _ = traversal.loop_carries(operation)
        if name == "scf.for":
            return initial[result.result_number]
        leaving = traversal.terminator(traversal.body_of(operation)).operands[
            1 + result.result_number
        ]
        return initial[arguments.index(leaving)] if leaving in arguments else None
    return None


def earlier_version(result: ir.Value) -> ir.Value | None:
    """As `tied_operand`, and for a branch the array that each of its sides updates or passes on."""
    branch = traversal.producer(result)
    if branch is None or branch.name != "scf.if":
        return tied_operand(result)
    origins = set()
    for side in traversal.blocks(branch):
        value: ir.Value | None = traversal.terminator(side).operands[result.result_number]
        while value is not None and traversal.home(value) == side:
            value = earlier_version(value)
        origins.add(value)
    return origins.pop() if len(origins) == 1 else None


@dataclass
class _Frame:
    block: ir.Block
    repeated: list[ir.Block]  # The blocks that may run again before the enclosing operation ends.
    position: int = 0


class Liveness:
    """Says whether a tensor is read again after the operation that is being bufferized."""

    def __init__(self, body: ir.Block) -> None:
        self._last_use: dict[ir.Block, dict[ir.Value, int]] = {}
        self._frames: list[_Frame] = []
        self.headed_for: dict[ir.Value, Exit] = {}
        # From a slice that is written and then put back, to the array that results.
        self.round_trips: dict[ir.Value, ir.Value] = {}
        self._scan(body)

    def _scan(self, block: ir.Block) -> set[ir.Value]:
        """Returns the outer tensors that `block` uses."""
        last_use = self._last_use[block] = {}
        previous_use: dict[ir.Value, ir.Operation] = {}
        arrays: list[ir.Value] = []
        for position, operation in enumerate(traversal.operations(block)):
            name = operation.name
            if name == "tensor.dim" or (
                name.startswith(("arith.", "math.")) and name != "arith.constant"
            ):
                continue
            used = set(filter(traversal.is_tensor, operation.operands))
            for inner in traversal.blocks(operation):
                used |= self._scan(inner)
            if name == "tensor.insert_slice":
                taken = previous_use.get(operation.operands[1])
                if taken is not None and _is_round_trip(taken, operation):
                    self.round_trips[taken.result] = operation.result
                    used.discard(operation.operands[1])
            last_use.update(dict.fromkeys(used, position))
            previous_use.update(dict.fromkeys(used, operation))
            arrays += filter(traversal.is_tensor, operation.results)
        own = {*arrays, *block.arguments}
        for number, value in enumerate(traversal.terminator(block).operands):
            if value in own:
                self.headed_for.setdefault(value, (block, number))
        for value in reversed(arrays):
            tied = earlier_version(value) if value in self.headed_for else None
            if tied is not None and traversal.home(tied) == block:
                self.headed_for.setdefault(tied, self.headed_for[value])
        return last_use.keys() - own

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[_Frame]:
        owner = block.owner.operation
        repeats = owner.name not in ("scf.if", "func.func")
        self._frames.append(_Frame(block, traversal.blocks(owner) if repeats else []))
        try:
            yield self._frames[-1]
        finally:
            self._frames.pop()

    @property
    def loop(self) -> ir.Operation | None:
        """The innermost loop around the current operation."""
        owners = (frame.block.owner.operation for frame in reversed(self._frames))
        return next((owner for owner in owners if owner.name in traversal.LOOPS), None)

    def is_needed_later(self, value: ir.Value) -> bool:
        """Whether anything may use `value` once the current operation has finished."""
        home = traversal.home(value)
        for frame in reversed(self._frames):
            if self._last_use[frame.block].get(value, -1) > frame.position:
                return True
            if frame.block == home:
                return False
            if any(value in self._last_use[block] for block in frame.repeated if block != home):
                return home not in frame.repeated
        return False

    def used_within(self, operation: ir.Operation) -> set[ir.Value]:
        return {value for block in traversal.blocks(operation) for value in self._last_use[block]}


def _is_round_trip(taken: ir.Operation, put_back: ir.Operation) -> bool:
    if taken.name != "tensor.extract_slice" or taken.operands[0] != put_back.operands[1]:
        return False
    if tensors.window_of(taken, 1) != tensors.window_of(put_back, 2):
        return False
    value: ir.Value | None = put_back.operands[0]
    while value is not None and len(list(value.uses)) == 1:
        if value == taken.result:
            return True
        maker = traversal.producer(value)
        # These write a strided window where it is.
        in_place = maker and (
            maker.name.startswith("linalg.") or markers.PARALLEL in maker.attributes
        )
        value = tied_operand(value) if in_place else None
    return False
