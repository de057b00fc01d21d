"""The `func.func`s of code that recurs, and their calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from barejax.emit import conventions, ops, types
from barejax.mlir import ir


@dataclass(frozen=True)
class Function:
    """A private function. Its last results are in the memory of the inputs that it updates."""

    operation: ir.Operation
    results: Sequence[int]  # For each result of its body, the position among its own.
    held: Mapping[int, int]  # The same for the last version of each of the program's arguments.
    may_fail: bool

    @staticmethod
    def finish(
        operation: ir.Operation,
        results: ops.Values,
        sources: Sequence[int | None],
        held: Mapping[int, tuple[int, ir.Value]],
        may_fail: bool,
    ) -> "Function":
        """Ends the body of `operation`. Each result may be a later version of its source.

        `held` has, for each of the program's arguments, its input and its last version.
        """
        params = operation.regions[0].blocks[0].arguments
        updates = dict(held.values())
        for value, k in zip(results, sources):
            is_array = isinstance(value.type, ir.RankedTensorType)
            is_free = k is not None and k not in updates and value not in updates.values()
            if k is not None and is_free and is_array and value.type == params[k].type:
                updates[k] = value
        returned = [*dict.fromkeys(x for x in results if x not in updates.values())]
        lasts = {argument: len(returned) + j for j, argument in enumerate(held)}
        returned += updates.values()
        ops.create("func.return", returned)
        conventions.set_signature(operation, returned)
        conventions.mark_function(operation, list(updates))
        return Function(operation, [returned.index(x) for x in results], lasts, may_fail)

    def call(self, operands: ops.Values) -> ir.Operation:
        attributes = self.operation.attributes
        callee = {"callee": ir.FlatSymbolRefAttr.get(attributes["sym_name"].value)}
        call = ops.create("func.call", operands, attributes["function_type"].value.results, callee)
        conventions.mark_function(call, conventions.updated_inputs(self.operation))
        return call


def on_failure(call: ir.Operation, clean_up: Callable[[], None]) -> None:
    """Has the caller run `clean_up` before it hands on the failure of `call`."""
    call.attributes[conventions.CHECKED] = ir.UnitAttr.get()

    def leave() -> None:
        clean_up()
        attributes = {"msg": ir.StringAttr.get(""), conventions.CHECKED: ir.UnitAttr.get()}
        ops.create("cf.assert", [ops.constant(0, types.integer(1))], attributes=attributes)

    ops.branch(ops.call(conventions.HAS_FAILED, [], [types.integer(1)])[0], leave)
