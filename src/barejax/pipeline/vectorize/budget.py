"""Counts the work of generated code down, and calls `barejax_poll` at zero."""

from collections.abc import Callable

from barejax.core import abi
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.bufferize.memrefs import Services
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.vectorize import pointers


class Budget:
    """The counts of one function, which returns a status. Each task has a count of its own."""

    def __init__(self, services: Services, context: ir.Value) -> None:
        self.services, self.context = services, context
        self._cells: dict[ir.Block, ir.Value] = {}

    def _cell(self) -> ir.Value:
        block = traversal.frame_of(ir.InsertionPoint.current.block)
        if block not in self._cells:
            with ir.InsertionPoint.at_block_begin(block):
                self._cells[block] = cell = pointers.on_stack(block, types.integer(64))
                pointers.store(ops.index(cost_model.POLL_INTERVAL), cell)
        return self._cells[block]

    def spend(self, work: int | ir.Value) -> ir.Value:
        """Returns what is left."""
        cell = self._cell()
        left = ops.value("arith.subi", [pointers.load(cell, types.index()), ops.index(work)])
        pointers.store(left, cell)
        return left

    def spend_and_poll(self, work: int | ir.Value) -> None:
        def poll() -> None:
            pointers.store(ops.index(cost_model.POLL_INTERVAL), self._cell())
            self.exit_on(*self.services.call(abi.POLL, [self.context], [types.integer(32)]))

        ops.branch(ops.compare("slt", self.spend(work), ops.index(0)), poll)

    def exit_on(self, status: ir.Value) -> None:
        has_failed = ops.compare("ne", status, ops.constant(0, status.type))
        ops.branch(has_failed, lambda: self.services.call(markers.EXIT, [status]))

    def chunk(
        self,
        first: ir.Value,
        stop: ir.Value,
        work: int,
        carried: list[ir.Value],
        steps: Callable[[ir.Value, ir.Value, list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        """Has `steps(first, end, carried)` run at most `chunk_length` steps, and then polls."""
        left = ops.value("arith.subi", [stop, first])
        count = ops.value("arith.minsi", [left, ops.index(chunk_length(work))])
        results = steps(first, ops.value("arith.addi", [first, count]), carried)
        self.spend_and_poll(ops.value("arith.muli", [count, ops.index(work)]))
        return results


def chunk_length(work: int) -> int:
    """How many steps of this `work` there are between two polls."""
    return max(cost_model.POLL_INTERVAL // work, 1)
