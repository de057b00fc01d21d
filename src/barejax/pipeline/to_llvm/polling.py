"""Lets long loops be interrupted: those around kernels, and those of scalar code."""

from collections.abc import Mapping

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes, homes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.to_llvm.opt_level import trip_count
from barejax.pipeline.vectorize.budget import Budget, chunk_length


class Poller:
    """Estimates the work of each loop, and inserts polls into those that may run long."""

    def __init__(
        self,
        entry: ir.Block,
        shapes: Shapes,
        kernels: dict[ir.Operation, Kernel],
        budget: Budget | None,
        works: Mapping[str, float],
    ) -> None:
        """Without a `budget` it only estimates. `works` has that of each callee."""
        self._works = works
        self._entry, self._shapes, self._kernels, self._budget = entry, shapes, kernels, budget
        self.is_bounded = True

    def run(self) -> float:
        """Returns the work of the whole function, which means little unless it `is_bounded`."""
        return self._visit(self._entry, in_loop=False)

    def _visit(self, block: ir.Block, in_loop: bool) -> float:
        """Returns the work in `block` that has not been counted down."""
        work = 0.0
        for operation in traversal.operations(block):
            name = operation.name
            if work > cost_model.LONGEST_STRETCH and self._budget:
                with ir.InsertionPoint(operation), operation.location:
                    self._budget.spend_and_poll(cost_model.LONGEST_STRETCH)
                self.is_bounded, work = False, 0
            if operation in self._kernels:
                work += self._kernel(operation, self._kernels[operation], in_loop)
            elif name in traversal.LOOPS:
                work += self._loop(operation)
            elif traversal.is_check(operation):
                self.is_bounded, work = False, work + 1  # What it holds runs once at most.
            elif name == "scf.if":
                work += max(self._side(side, in_loop) for side in traversal.blocks(operation))
            elif traversal.is_own_call(operation):
                # What it has counted down itself is forgotten when it returns.
                work += (
                    self._works[traversal.symbol_name(operation, "callee")]
                    + cost_model.UNKNOWN_WORK
                )
            elif name == "func.call" or len(operation.regions):
                self.is_bounded = False
                work += 1 if name == "func.call" else cost_model.UNKNOWN_WORK
            else:
                work += cost_model.POLLED_MATH_FUNCTION if name.startswith("math.") else 1
        return work

    def _side(self, block: ir.Block, in_loop: bool) -> float:
        """A long side of a branch counts for itself, or each step that skips it would pay too."""
        work = self._visit(block, in_loop)
        if not (in_loop and self._budget and work > cost_model.BRIEF_WORK):
            return work
        self.is_bounded = False
        with ir.InsertionPoint.at_block_begin(block), block.owner.location:
            self._budget.spend_and_poll(int(min(work, cost_model.POLL_INTERVAL)))
        return 1

    def _kernel(self, operation: ir.Operation, kernel: Kernel, in_loop: bool) -> float:
        count = expression.product(axis.extent for axis in kernel.axes)
        if count.constant is not None:
            return count.constant * kernel.step_work()
        self.is_bounded = False
        if in_loop and self._budget:
            with ir.InsertionPoint(operation):
                self._budget.spend(ScalarWriter().value(count * kernel.step_work()))
        return 1

    def _loop(self, loop: ir.Operation) -> float:
        if markers.PARALLEL in loop.attributes:  # The pool polls between tasks.
            self._visit(traversal.body_of(loop), in_loop=False)
            self.is_bounded = False
            return cost_model.POLL_INTERVAL / 32
        blocks = traversal.blocks(loop)
        is_innermost = all(map(self._is_scalar, blocks))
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
        is_light = is_innermost and body_work <= cost_model.LIGHT_PASS
        if self._budget and is_light and iterations is not None and self._walks_an_array(loop):
            with ir.InsertionPoint(loop), loop.location:
                steps = ops.value("arith.maxsi", [ScalarWriter().value(iterations), ops.index(1)])
                self._budget.spend_and_poll(
                    ops.value("arith.muli", [steps, ops.index(int(body_work))])
                )
        elif self._budget and is_innermost and iterations is not None:
            self._in_chunks(loop, body_work, self._budget)
        elif self._budget:
            with ir.InsertionPoint.at_block_begin(blocks[-1]), loop.location:
                self._budget.spend_and_poll(int(min(body_work, cost_model.POLL_INTERVAL)))
        return 1

    def _is_scalar(self, block: ir.Block) -> bool:
        return all(
            x.name not in traversal.LOOPS
            and x not in self._kernels
            and (traversal.is_check(x) or all(map(self._is_scalar, traversal.blocks(x))))
            for x in traversal.operations(block)
        )

    def _walks_an_array(self, loop: ir.Operation) -> bool:
        """Whether each iteration comes to another item, so that it is as short as memory is."""
        body = traversal.body_of(loop)
        counter = self._shapes.index(body.arguments[0]).operands[0]
        accesses = [
            x for x in traversal.operations(body) if x.name in ("memref.load", "memref.store")
        ]
        places = (
            x for access in accesses for x in access.operands if isinstance(x.type, ir.IndexType)
        )
        return any(
            index.slope(counter).constant
            and body not in homes([index - index.slope(counter) * counter])
            for index in map(self._shapes.index, places)
        )

    def _counts_nothing(self, loop: ir.Operation) -> bool:
        """A kernel of dynamic size counts down, and needs the loop around it to poll."""
        inner = (self._kernels.get(operation) for operation in traversal.nested(loop))
        return all(axis.extent.constant is not None for k in inner if k for axis in k.axes)

    def _in_chunks(self, loop: ir.Operation, body_work: float, budget: Budget) -> None:
        """Polls between chunks of iterations, so that the loop itself can be vectorised."""
        _, stop, step, *initial = loop.operands
        body, carried_types = traversal.body_of(loop), [value.type for value in initial]

        def chunk(first: ir.Value, end: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            inner = ops.create("scf.for", [first, end, step, *carried], carried_types, regions=1)
            body.append_to(inner.regions[0])
            return list(inner.results)

        # The loop becomes the outer one and hands its block inwards, so that the values which
        # kernels have already named stay what they are.
        with loop.location:
            with ir.InsertionPoint(loop):
                loop.operands[2] = ops.index(chunk_length(int(body_work)))
            with ops.block(loop.regions[0], [stop.type, *carried_types]) as (first, *carried):
                ops.create("scf.yield", budget.chunk(first, stop, int(body_work), carried, chunk))
