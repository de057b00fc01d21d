"""Lets long loops be interrupted: they count their work down, and call `barejax_poll` at zero."""

from barejax.core import abi
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.to_llvm.interface import Interface
from barejax.pipeline.to_llvm.opt_level import trip_count
from barejax.pipeline.vectorize import pointers


class Poller:
    """Estimates the work of each loop, and inserts polls into those that may run long."""

    def __init__(
        self,
        interface: Interface,
        shapes: Shapes,
        kernels: dict[ir.Operation, Kernel],
        enabled: bool,
    ) -> None:
        self._interface, self._shapes, self._kernels = interface, shapes, kernels
        self._enabled = enabled
        self._budget: ir.Value | None = None
        self.is_bounded = True

    def run(self) -> float:
        """Returns the work of the whole function, which means little unless it `is_bounded`."""
        return self._visit(self._interface.entry, in_loop=False)

    def _visit(self, block: ir.Block, in_loop: bool) -> float:
        """Returns the work in `block` that has not been counted down."""
        work = 0.0
        for operation in traversal.operations(block):
            name = operation.name
            if operation in self._kernels:
                work += self._kernel(operation, self._kernels[operation], in_loop)
            elif name in traversal.LOOPS:
                work += self._loop(operation)
            elif name == "scf.if":
                work += max(self._visit(side, in_loop) for side in traversal.blocks(operation))
            elif name == "func.call" or len(operation.regions):
                self.is_bounded = False
                work += 1 if name == "func.call" else cost_model.UNKNOWN_WORK
            else:
                work += cost_model.POLLED_MATH_FUNCTION if name.startswith("math.") else 1
        return work

    def _kernel(self, operation: ir.Operation, kernel: Kernel, in_loop: bool) -> float:
        count = expression.product(axis.extent for axis in kernel.axes)
        if count.constant is not None:
            return count.constant * kernel.step_work()
        self.is_bounded = False
        if in_loop and self._enabled:
            with ir.InsertionPoint(operation):
                self._spend(ScalarWriter().value(count * kernel.step_work()))
        return 1

    def _loop(self, loop: ir.Operation) -> float:
        if markers.PARALLEL in loop.attributes:  # The pool polls between tasks.
            self.is_bounded = False
            return cost_model.POLL_INTERVAL / 16
        blocks = traversal.blocks(loop)
        is_innermost = not any(
            x.name in traversal.LOOPS or x in self._kernels for x in traversal.nested(loop)[1:]
        )
        body_work = 1 + sum(self._visit(block, in_loop=True) for block in blocks)
        iterations = trip_count(loop, self._shapes)
        count = None if iterations is None else iterations.constant
        if (
            count is not None
            and count * body_work < cost_model.POLL_INTERVAL
            and self._counts_nothing(loop)
        ):
            return count * body_work
        self.is_bounded = False
        if self._enabled and is_innermost and iterations is not None:
            self._in_chunks(loop, body_work)
        elif self._enabled:
            with ir.InsertionPoint.at_block_begin(blocks[-1]), loop.location:
                self._spend_and_poll(ops.index(int(min(body_work, cost_model.POLL_INTERVAL))))
        return 1

    def _counts_nothing(self, loop: ir.Operation) -> bool:
        """A kernel of dynamic size counts down, and needs the loop around it to poll."""
        inner = (self._kernels.get(operation) for operation in traversal.nested(loop))
        return all(axis.extent.constant is not None for k in inner if k for axis in k.axes)

    def _in_chunks(self, loop: ir.Operation, body_work: float) -> None:
        """Polls between chunks of iterations, so that the loop itself can be vectorised."""
        _, stop, step, *initial = loop.operands
        body, length = traversal.body_of(loop), max(int(cost_model.POLL_INTERVAL / body_work), 1)
        carried_types = [value.type for value in initial]
        # The loop becomes the outer one and hands its block inwards, so that the values which
        # kernels have already named stay what they are.
        with loop.location:
            with ir.InsertionPoint(loop):
                loop.operands[2] = ops.index(length)
            with ops.block(loop.regions[0], [stop.type, *carried_types]) as (first, *carried):
                left = ops.value("arith.subi", [stop, first])
                count = ops.value("arith.minsi", [left, loop.operands[2]])
                end = ops.value("arith.addi", [first, count])
                chunk = ops.create(
                    "scf.for", [first, end, step, *carried], carried_types, regions=1
                )
                body.append_to(chunk.regions[0])
                self._spend_and_poll(ops.value("arith.muli", [count, ops.index(int(body_work))]))
                ops.create("scf.yield", list(chunk.results))

    def _spend(self, work: ir.Value) -> ir.Value:
        if self._budget is None:
            with ir.InsertionPoint.at_block_begin(self._interface.entry):
                self._budget = pointers.on_stack(self._interface.entry, types.integer(64))
                pointers.store(ops.index(cost_model.POLL_INTERVAL), self._budget)
        left = ops.value("arith.subi", [pointers.load(self._budget, types.index()), work])
        pointers.store(left, self._budget)
        return left

    def _spend_and_poll(self, work: ir.Value) -> None:
        def poll() -> None:
            assert self._budget is not None
            pointers.store(ops.index(cost_model.POLL_INTERVAL), self._budget)
            self._interface.call_service(abi.POLL)

        ops.branch(ops.compare("slt", self._spend(work), ops.index(0)), poll)
