"""Lets threads share a nest of loops whose outer iterations are independent.

Each item is computed as it was, so results do not depend on the threads or on the tasks.
"""

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.emit.ops import on_indices
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.integers import constant_of
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.kernel.expression import ZERO, Dimension, External, Index, Node, product
from barejax.pipeline.kernel.shapes import homes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.loops.footprints import Footprints

_KERNELS = ("linalg.generic", "linalg.fill", "memref.copy")
_PARTS = 8  # Work is counted in eighths of an instruction.


def thread_loops(function: ir.Operation, target: Target) -> None:
    if not any(map(_is_candidate, traversal.nested(function))):
        return
    finder = _NestFinder(function, target)
    finder.visit(finder.body)
    for loop, work in finder.found.items():
        with ir.InsertionPoint(loop), loop.location:
            _share(loop, work)


def _is_candidate(loop: ir.Operation) -> bool:
    if loop.name != "scf.for" or len(loop.results) or markers.PARALLEL in loop.attributes:
        return False
    if constant_of(loop.operands[2]) is None or loop.operands[2].type != types.index():
        return False
    inner = traversal.nested(loop)[1:]
    if any(x.name in ("func.call", "cf.assert") for x in inner):
        return False
    return any(x.name in traversal.LOOPS or x.name in _KERNELS for x in inner)


def _around(operation: ir.Operation) -> list[ir.Operation]:
    found = []
    while (operation := operation.parent.operation).name != "func.func":
        found.append(operation)
    return found


class _NestFinder(Footprints):
    def __init__(self, function: ir.Operation, target: Target) -> None:
        super().__init__(function)
        self._vector_bytes = max(target.vector_bits // 8, 8)
        self.found: dict[ir.Operation, Index] = {}  # With the work of one iteration.

    def visit_regions(self, loop: ir.Operation) -> None:
        is_tiles = markers.PARALLEL in loop.attributes
        if is_tiles and not any(map(_is_candidate, _around(loop))):
            return
        super().visit_regions(loop)
        if not _is_candidate(loop) or any(markers.PARALLEL in x.attributes for x in _around(loop)):
            return
        inner = traversal.nested(loop)[1:]
        inside = traversal.blocks_within(loop)
        work = self._work(traversal.body_of(loop), inside)
        is_known = all(_is_known_before(loop, atom) for atom in work.operands)
        if is_known and self._pays(loop, work) and self.are_independent(loop):
            self.found = {k: x for k, x in self.found.items() if k not in inner} | {loop: work}

    def _pays(self, loop: ir.Operation, work: Index) -> bool:
        inner, count = traversal.nested(loop)[1:], self._count(loop, set())
        if (work * count).estimate() < 2 * _PARTS * cost_model.TASK_WORK:
            return False
        is_copied = (work * count).constant is None and _is_repeated(loop)
        if is_copied and len(inner) > cost_model.LARGEST_VERSIONED_NEST:
            return False
        # The tasks inside may be many where the iterations are few.
        is_few = (count.constant or 0) < cost_model.FEWEST_OUTER_TASKS
        if any(markers.PARALLEL in x.attributes for x in inner):
            arrays = (x.result.type for x in inner if x.name == "memref.alloc")
            return not is_few and all(x.has_static_shape for x in arrays)
        return not (is_few and count.constant and any(x in self.found for x in inner))

    def _count(self, loop: ir.Operation, inside: set[ir.Block]) -> Index:
        start, stop, step = map(self.of, list(loop.operands)[:3])
        count = self._largest(stop - start, inside)
        if count.constant is not None and step.constant:
            return Index.of(max(-(-count.constant // step.constant), 0))
        return count

    def _largest(self, size: Index, inside: set[ir.Block]) -> Index:
        most = self.most_of(size, lambda atom: inside.isdisjoint(homes([atom])))
        return Index.of(cost_model.UNKNOWN_TRIP_COUNT) if most is None else most

    def _work(self, block: ir.Block, inside: set[ir.Block]) -> Index:
        """Roughly, and for the longest iteration of a triangular nest."""
        total = ZERO
        for operation in traversal.operations(block):
            name = operation.name
            inner = sum((self._work(x, inside) for x in traversal.blocks(operation)), ZERO)
            if name in _KERNELS:
                total += self._kernel_work(operation, inner, inside)
            elif name in traversal.LOOPS:
                is_counted = name == "scf.for"
                total += inner * (
                    self._count(operation, inside) if is_counted else cost_model.UNKNOWN_TRIP_COUNT
                )
            else:
                total += inner + _PARTS * cost_model.instructions(name)
        return total

    def _kernel_work(self, kernel: ir.Operation, step: Index, inside: set[ir.Block]) -> Index:
        result = kernel.operands[len(kernel.operands) - 1]
        is_generic = kernel.name == "linalg.generic"
        sizes = (
            self.extents(kernel)
            if is_generic
            else [self.size(result, k) for k in range(result.type.rank)]
        )
        lanes = max(self._vector_bytes // types.byte_size(result.type.element_type), 1)
        # Addresses cost a kernel nothing, and the loads of a product little.
        steps = product(self._largest(size, inside) for size in sizes)
        return steps * max(step.offset // (4 * lanes), 1)


def _is_known_before(loop: ir.Operation, atom: Node) -> bool:
    if not isinstance(atom, External | Dimension):
        return False
    value = atom.value if isinstance(atom, External) else atom.source
    maker, home = traversal.producer(value), traversal.home(value)
    place = next((x for x in (loop, *_around(loop)) if x.block == home), None)
    return place is not None and (maker is None or maker.is_before_in_block(place))


def _is_repeated(loop: ir.Operation) -> bool:
    return any(x.name in traversal.LOOPS for x in _around(loop))


def _share(loop: ir.Operation, work: Index) -> None:
    """Cuts `loop` into tasks. If it may be brief, over and over, a copy stays as it is."""
    start, stop, step = loop.operands
    each = on_indices("maxsi", _as_index(work), 1)
    height = on_indices("muli", on_indices("ceildivsi", _PARTS * cost_model.TASK_WORK, each), step)

    def task(first: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        part = loop.clone()
        part.operands[0] = first
        with ir.InsertionPoint(part):
            part.operands[1] = on_indices(
                "addi", first, on_indices("minsi", height, on_indices("subi", stop, first))
            )
        return []

    def in_tasks() -> None:
        ops.for_loop(start, stop, height, [], task, {markers.PARALLEL: ops.integer_attribute(3)})

    def as_it_is() -> None:
        loop.clone()

    is_known = work.constant is not None and None not in map(constant_of, (start, stop))
    if is_known or not _is_repeated(loop):
        in_tasks()
    else:
        is_long = ops.compare("sgt", on_indices("subi", stop, start), on_indices("muli", height, 2))
        ops.branch(is_long, in_tasks, as_it_is)
    loop.erase()


def _as_index(work: Index) -> ir.Value:
    known: dict[Node, ir.Value] = {
        atom: ops.value("arith.index_cast", [atom.value], types.index())
        for atom in work.operands
        if isinstance(atom, External) and atom.type is not None
    }
    return ScalarWriter(known).value(work)
