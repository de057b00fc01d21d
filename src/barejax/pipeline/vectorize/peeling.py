"""Splits a kernel that reads padded arrays into an interior, which needs no tests, and a border."""

import functools
from collections.abc import Callable

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import markers
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, External, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.writer import ScalarWriter

_Range = tuple[Index, Index]  # A start and a stop.
_UNSIGNED_LESS = ops.INTEGER_PREDICATES.index("ult")


def emit_peeled(kernel: Kernel, emit: Callable[[Kernel], None]) -> None:
    """The parts of the border share one copy of the code. `kernel` must be flattened."""
    interior, tests = _interior(kernel)
    inner = expression.volume(stop - start for start, stop in interior.values())
    is_most = 2 * inner >= expression.volume(axis.extent for axis in interior)
    # A tile of one row has its tests of that row outside.
    fixed = _fixed_tests(kernel) if len(kernel.parallel) > 1 else []
    is_tile = markers.PARALLEL in ir.InsertionPoint.current.block.owner.operation.attributes
    least = cost_model.WORTH_PEELING // (cost_model.TYPICAL_TILES if is_tile else 1)
    if not (tests or fixed) or not is_most or kernel.iterations < least:
        emit(kernel)
        return
    if fixed:
        axis = kernel.parallel[0]
        start, stop = interior.pop(axis, (ZERO, axis.extent))
        end = Apply("arith.select", (functools.reduce(expression.both, fixed), stop, start), None)
        interior = {axis: (start, _least(stop, Index.of(end))), **interior}
    emit(_within(_supposing(kernel, {*tests, *fixed}), interior))
    parts, around = [], {axis: (ZERO, axis.extent) for axis in interior}
    for axis, (start, stop) in interior.items():
        sides = (ZERO, start), (stop, axis.extent)
        parts += [around | {axis: side} for side in sides if side[0] != side[1]]
        around[axis] = start, stop

    def part(counter: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        def chosen(axis: Axis, end: int) -> Index:
            choices = [each[axis][end] for each in parts]
            if len(set(choices)) == 1:
                return choices[0]
            value, *others = map(ScalarWriter().value, choices)
            for number, other in enumerate(others, 1):
                value = ops.select(ops.compare("eq", counter, ops.index(number)), other, value)
            return Index.of(External(value))

        emit(_within(kernel, {axis: (chosen(axis, 0), chosen(axis, 1)) for axis in interior}))
        return []

    if parts:
        keep = ir.Attribute.parse("#llvm.loop_annotation<unroll = <disable = true>>")
        ops.for_loop(0, len(parts), 1, [], part, {"loop_annotation": keep})


def _interior(kernel: Kernel) -> tuple[dict[Axis, _Range], set[Node]]:
    """Ranges of some axes, and the tests of positions that pass throughout them."""
    nodes = expression.postorder(kernel.roots)
    guards = expression.postorder(x.guard for x in nodes if isinstance(x, Load) and x.guard)
    free = _free_axes(kernel)
    ranges: dict[Axis, _Range] = {}
    tests: set[Node] = set()
    for test in filter(_is_range_test, guards):
        place, size = map(Index.of, test.operands)
        slopes = {
            axis: place.slope(axis).constant or 0 for axis in kernel.axes if axis in place.axes
        }
        axis = max(slopes, key=lambda x: abs(slopes[x]) * x.extent.estimate())
        low = high = place - sum((Index.of(x) * k for x, k in slopes.items()), ZERO)
        if axis not in free or low.axes:
            continue
        for other in slopes.keys() - {axis}:
            reach = (other.extent - 1) * slopes[other]
            low, high = (low, high + reach) if slopes[other] > 0 else (low + reach, high)
        below, above = (low, size - 1 - high)[:: 1 if slopes[axis] > 0 else -1]
        start, stop = ranges.get(axis, (ZERO, axis.extent))
        step = abs(slopes[axis])
        ranges[axis] = _most(start, _floor(below, step) * -1), _least(stop, _floor(above, step) + 1)
        tests.add(test)
    for axis, (start, stop) in ranges.items():
        start = _most(_least(start, axis.extent), ZERO)
        ranges[axis] = start, _most(stop, start)
    return {axis: ranges[axis] for axis in kernel.axes if axis in ranges}, tests


def _free_axes(kernel: Kernel) -> set[Axis]:
    """Those that may start anywhere, as one that runs through panels may not."""
    nodes = expression.postorder(kernel.roots)
    panels = (x for x in nodes if isinstance(x, Apply) and x.name == "arith.divui")
    return set(kernel.parallel).difference(*(x.axes for x in panels))


def _fixed_tests(kernel: Kernel) -> list[Node]:
    """The parts of the guards that are the same throughout the kernel."""
    parts = list(dict.fromkeys(x.guard for x in expression.loads_in(kernel.roots) if x.guard))
    for part in parts:
        if part.axes and isinstance(part, Apply) and part.name == "arith.andi":
            parts += [x for x in part.operands if x not in parts]
    found = [x for x in parts if not x.axes and not expression.loads_in([x])]
    return found if kernel.parallel[0] in _free_axes(kernel) else []


def _is_range_test(node: Node) -> bool:
    if not isinstance(node, Apply) or node.name != "arith.cmpi" or not node.attributes:
        return False
    place, size = node.operands
    is_less = node.attributes["predicate"] == ops.integer_attribute(_UNSIGNED_LESS)
    is_position = place.type is None and bool(place.axes) and not size.axes
    return is_less and is_position and not expression.loads_in([node])


def _floor(index: Index, divisor: int) -> Index:
    if index.constant is not None:
        return Index.of(index.constant // divisor)
    return (
        index
        if divisor == 1
        else Index.of(Apply("arith.floordivsi", (index, Index.of(divisor)), None))
    )


def _most(left: Index, right: Index) -> Index:
    if (gap := (left - right).constant) is None:
        return Index.of(Apply("arith.maxsi", (left, right), None))
    return left if gap > 0 else right


def _least(left: Index, right: Index) -> Index:
    if (gap := (left - right).constant) is None:
        return Index.of(Apply("arith.minsi", (left, right), None))
    return right if gap > 0 else left


def _within(kernel: Kernel, ranges: dict[Axis, _Range]) -> Kernel:
    new = {axis: Axis(stop - start) for axis, (start, stop) in ranges.items()}
    positions = {axis: ranges[axis][0] + own for axis, own in new.items()}
    return kernel.over([new.get(axis, axis) for axis in kernel.axes], positions)


def _supposing(kernel: Kernel, tests: set[Node]) -> Kernel:
    true = expression.constant(1, next(iter(tests)).type)
    new: dict[Node, Node] = {}
    for node in expression.postorder(kernel.roots):
        operands, name = [new[x] for x in node.operands], getattr(node, "name", None)
        if node in tests:
            new[node] = true
        elif name == "arith.andi" and any(x is true for x in operands):
            new[node] = operands[operands[0] is true]
        elif name == "arith.select" and operands[0] is true:
            new[node] = operands[1]
        elif isinstance(node, Load) and operands[-1] is true:
            new[node] = Load(node.source, operands[:-1], node.type)
        else:
            is_same = all(x is y for x, y in zip(operands, node.operands))
            new[node] = node if is_same else node.rebuilt(operands)
    return kernel.with_roots([new[x] for x in kernel.roots])
