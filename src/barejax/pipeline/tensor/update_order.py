"""Makes an update the last use of the array that it updates, so that it can be done in place.

Functional code may read an old version after making a new one, as in a swap. And upstream folds
two updates of one window into two of the same version, even where the first is still read.
"""

from collections.abc import Iterable
from functools import cmp_to_key

from barejax.emit import conventions, tensors
from barejax.mlir import ir
from barejax.pipeline.ir import regions, traversal

_PURE = ("arith.", "math.", "complex.", "tensor.", "linalg.", "scf.")
_READS = ("tensor.extract", "tensor.extract_slice")
_MOST_MOVED = 64  # Operations for each update, which keeps the pass linear.


def order_updates(function: ir.Operation) -> None:
    inside = traversal.nested(function)
    for append in filter(_is_append, inside):
        _read_from_result(append)
    updates = [x for x in inside if x.name in traversal.UPDATES]
    for update in updates:
        _chain_to_next(update)
    for update in reversed(updates):
        _delay(update)


def _is_append(operation: ir.Operation) -> bool:
    """Whether it may extend an array in that array's own memory."""
    if operation.name != "tensor.concat" or operation.attributes["dim"].value != 0:
        return False
    array = operation.operands[0]
    maker = traversal.producer(array)
    is_version = maker is None or maker.name in ("tensor.concat", *traversal.CONTROL_FLOW)
    return is_version and not array.type.has_static_shape


def _read_from_result(append: ir.Operation) -> None:
    """The longer array has the same items in the same places."""
    for user in list(traversal.users(append.operands[0])):
        if user.name in _READS and _later(append, [user]):
            user.operands[0] = append.result


def _chain_to_next(update: ir.Operation) -> None:
    """A later update of the same window may as well start from the result of this one."""
    for other in list(traversal.users(update.operands[1])):
        if not _is_same_place(update, other) or conventions.STORE in other.attributes:
            continue
        for place in _later(update, [other]):
            if not _later(place, traversal.users(update.result)):
                other.operands[1] = update.result


def _is_same_place(update: ir.Operation, other: ir.Operation) -> bool:
    if other.name != update.name or other.operands[1] != update.operands[1]:
        return False
    if update.name == "tensor.insert":
        return list(update.operands)[2:] == list(other.operands)[2:]
    return tensors.window_of(update, 2) == tensors.window_of(other, 2)


def _delay(update: ir.Operation) -> None:
    """Moves `update`, and what depends on it, after the last read of the old version."""
    users = [x for x in traversal.users(update.operands[1]) if x.name != "tensor.dim"]
    reads = _later(update, users)
    if not reads or not all(map(_only_reads, reads)):
        return
    last, moved = _in_order(reads)[-1], [update]
    for operation in moved:
        dependents = (x for result in operation.results for x in traversal.users(result))
        for each in _later(operation, dependents):
            if each in reads:
                return
            if each.is_before_in_block(last) and each not in moved:
                moved.append(each)
        if len(moved) > _MOST_MOVED or not _is_pure(operation):
            return
    if not any(_would_be_stale(operation, last, moved) for operation in moved):
        for operation in reversed(_in_order(moved)):
            operation.move_after(last)


def _would_be_stale(operation: ir.Operation, last: ir.Operation, moved: list[ir.Operation]) -> bool:
    """Whether an array that `operation` reads is updated between it and `last`."""
    arrays = filter(traversal.is_tensor, regions.free_values(operation))
    users = _later(operation, (x for array in arrays for x in traversal.users(array)))
    return any(x not in moved and x.is_before_in_block(last) and not _only_reads(x) for x in users)


def _only_reads(operation: ir.Operation) -> bool:
    """Whether its results hold nothing of its operands' memory."""
    return operation.name in (*_READS, "tensor.dim", "linalg.generic")


def _is_pure(operation: ir.Operation) -> bool:
    return all(x.name.startswith(_PURE) for x in traversal.nested(operation))


def _later(anchor: ir.Operation, operations: Iterable[ir.Operation]) -> list[ir.Operation]:
    """The operations after `anchor` in its block that are among these, or hold one."""
    places = (regions.ancestor_in(operation, anchor.block) for operation in operations)
    return [place for place in places if place and anchor.is_before_in_block(place)]


def _in_order(operations: Iterable[ir.Operation]) -> list[ir.Operation]:
    def compare(first: ir.Operation, second: ir.Operation) -> int:
        return second.is_before_in_block(first) - first.is_before_in_block(second)

    return sorted(operations, key=cmp_to_key(compare))
