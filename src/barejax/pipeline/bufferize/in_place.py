"""Checks that the user's stores happen in place.

An array that a loop carries, and that goes on to a store, must not be copied by the bufferizer: one
assignment would then cost the whole array in every iteration. The copies that the user asks for
are kernels by now, and an array that an iteration makes anew may be copied like any other.
"""

from collections.abc import Iterator
from functools import cached_property

from barejax.core.errors import InternalError, is_strict
from barejax.emit import conventions
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.liveness import tied_operand
from barejax.pipeline.ir import traversal


class InPlaceCheck:
    """Hears of each copy that the bufferizer makes, and remarks on those that a store causes."""

    def __init__(self, function: ir.Operation) -> None:
        self._function = function
        self.remarks: dict[str, None] = {}

    def note_copy(self, value: ir.Value, receiver: ir.Value, loop: ir.Operation | None) -> None:
        """`value` is copied to become `receiver`, in an iteration of `loop`."""
        if loop is None or memrefs.fits_registers(value.type):
            return
        store = self._stores.get(receiver)
        if store is None or not _is_carried(value, loop):
            return
        location = traversal.source_location(store)
        cause = "this store copies the whole array in each iteration of its loop"
        if is_strict():
            raise InternalError(cause, location, "Please report this, with the function.")
        self.remarks[f"{location}: {cause}"] = None

    @cached_property
    def _stores(self) -> dict[ir.Value, ir.Operation]:
        """For the result of each store and every version that leads to one: such a store."""
        marked = [x for x in traversal.nested(self._function) if conventions.STORE in x.attributes]
        found = {store.result: store for store in marked}
        pending = list(found)
        for value in pending:
            for earlier in _earlier_versions(value):
                if earlier not in found:
                    found[earlier] = found[value]
                    pending.append(earlier)
        return found


def _is_carried(value: ir.Value, loop: ir.Operation) -> bool:
    """Whether `value` is a version of an array that `loop` carries."""
    carried, seen = set(traversal.loop_carries(loop)[1]), {value}
    inside = traversal.blocks_within(loop)
    pending = [value]
    for version in pending:
        if version in carried:
            return True
        if traversal.home(version) in inside:
            pending += [x for x in _earlier_versions(version) if x not in seen]
            seen.update(pending)
    return False


def _earlier_versions(value: ir.Value) -> Iterator[ir.Value]:
    """The tensors that `value` is an update of, or that control flow hands on as `value`."""
    maker = traversal.producer(value)
    owner = maker or traversal.home(value).owner.operation
    if owner.name not in traversal.CONTROL_FLOW:
        if (tied := tied_operand(value)) is not None:
            yield tied
        return
    exits = [list(traversal.terminator(block).operands) for block in traversal.blocks(owner)]
    if maker is None and value in (carries := traversal.loop_carries(owner))[1]:
        initial, arguments, following = carries
        yield from (initial[arguments.index(value)], following[arguments.index(value)])
    elif owner.name == "scf.while":
        yield exits[0][1 + (value.result_number if maker else value.arg_number)]
    else:
        yield from (operands[value.result_number] for operands in exits)
