"""The names and attributes by which lowering tells the pipeline what standard MLIR cannot say."""

from collections.abc import Sequence

from barejax.emit import ops
from barejax.mlir import ir

MAIN = "main"
# On a function or a call: the inputs whose final values are its last results, in order.
UPDATES = "barejax.updates"
# On the declaration of a function that stands for a `HostCall`: that call's number.
HOST_CALL = "barejax.host_call"
# On the declaration of a function that stands for one of a library: the symbol of that one.
LIBRARY_FUNCTION = "barejax.library_function"
LIBRARY_WORK = "barejax.library_work"  # Beside it: an estimate of the work of a call.
# On an update that the user wrote as a store, and which must thus happen in place: a
# `tensor.insert`, or an `scf.execute_region` that keeps upstream's folds off its `insert_slice`.
STORE = "barejax.store"
# On a `cf.assert`: the `abi.Status` that it returns, in place of a code of its own.
STATUS = "barejax.status"
# A function that is called before raising, with the values that the updated inputs have by then.
# Each function has its own, whose name starts so.
WRITE_BACK = "barejax.write_back"
# On a function that lowering has defined, and on each call of it. If it fails, so does its caller.
FUNCTION = "barejax.function"
# On such a call: the caller first asks `HAS_FAILED`. On a `cf.assert`: it hands that failure on.
CHECKED = "barejax.checked"
HAS_FAILED = "barejax.has_failed"
ATOMIC_ADD = 1  # Among the kinds of `memref.atomic_rmw`.


def set_signature(function: ir.Operation, results: ops.Values) -> None:
    arguments = [argument.type for argument in function.regions[0].blocks[0].arguments]
    signature = ir.FunctionType.get(arguments, [result.type for result in results])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def mark_updates(function: ir.Operation, inputs: Sequence[int]) -> None:
    if inputs:
        function.attributes[UPDATES] = ir.DenseI64ArrayAttr.get(list(inputs))


def updated_inputs(function: ir.Operation) -> list[int]:
    return list(function.attributes[UPDATES]) if UPDATES in function.attributes else []


def mark_function(operation: ir.Operation, updates: Sequence[int]) -> None:
    """For a function or a call of it."""
    operation.attributes[FUNCTION] = operation.attributes["no_inline"] = ir.UnitAttr.get()
    mark_updates(operation, updates)
