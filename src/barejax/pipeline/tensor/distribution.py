"""Loop distribution: each sum that a nest of loops adds to becomes a kernel of its own.

The terms are then added in another order. Sums over the same axes share a kernel, and its terms.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import (
    ONE,
    ZERO,
    Accumulator,
    Apply,
    Axis,
    Index,
    Load,
    Node,
    Previous,
)
from barejax.pipeline.kernel.kernel import Kernel, identity, load
from barejax.pipeline.kernel.reader import MAY_TRAP, UnreadableError, require
from barejax.pipeline.kernel.shapes import Shape, Shapes
from barejax.pipeline.kernel.writer import ScalarWriter, write_fresh, write_windows
from barejax.pipeline.tensor.accumulations import Accumulations, Statement, Total
from barejax.pipeline.tensor.packing import Packer


@dataclass(frozen=True)
class _Update:
    """A statement as one of a window, whose item at `axes` gets `value`."""

    statement: Statement
    offsets: Shape
    axes: Shape
    value: Node


class Distribution:
    """The kernels for some `Accumulations`."""

    def __init__(self, nest: Accumulations, shapes: Shapes, target: Target) -> None:
        self._nest, self._shapes, self._target = nest, shapes, target
        self._known: dict[Node, Node] = {}
        self._axes: dict[tuple[object, ...], Axis] = {}
        self._memos: dict[tuple[Axis, Index], dict[Node, Node]] = {}
        self._updates = list(map(self._update, nest.statements))
        self._roots = [*nest.numbers.values(), *(x.value for x in self._updates)]
        self._totals = [x for x in expression.postorder(self._roots) if isinstance(x, Total)]

    @staticmethod
    def of(nest: Accumulations, shapes: Shapes, target: Target) -> "Distribution | None":
        """None unless it is possible, and pays."""
        try:
            found = Distribution(nest, shapes, target)
        except UnreadableError:
            return None
        return found if found._pays() else None

    @property
    def obstacles(self) -> list[Node]:
        extents = (x for x in dict.fromkeys(self._nest.extents) if x.constant is None)
        return [expression.compare("sle", extent, ZERO) for extent in extents]

    def _update(self, statement: Statement) -> _Update:
        value, over = statement.value, list(statement.scope)
        offsets, axes = [], []
        for index in statement.indices:
            moving = sorted(index.axes, key=lambda axis: (-axis.extent.estimate(), axis.serial))
            slopes = [index.slope(axis).constant or 0 for axis in moving]
            low = index - sum((Index.of(x) * k for x, k in zip(moving, slopes)), ZERO)
            require(not low.axes and set(slopes) <= {1, -1} and set(moving) <= set(over))
            require(not expression.loads_in([low]))
            low -= sum((x.extent - 1 for x, k in zip(moving, slopes) if k < 0), ZERO)
            offsets.append(low)
            axes.append(ZERO)
            if moving:
                # The longest of the axes gives way to the position in the window.
                extent = sum((x.extent - 1 for x in moving), ONE)
                own = self._axes.setdefault((*moving, *slopes), Axis(extent))
                rest = index - Index.of(moving[0]) * slopes[0]
                position = (low + own - rest) * slopes[0]
                if len(moving) > 1:
                    require(statement.step and not _has_totals(value))
                    value = _only_where(
                        expression.compare("ult", Index.of(moving[0]), moving[0].extent),
                        value,
                        statement,
                    )
                value = self._moved(value, moving[0], position)
                over.remove(moving[0])
                require(
                    set(moving[1:]).isdisjoint(
                        x for i in statement.indices if i is not index for x in i.axes
                    )
                )
                axes[-1] = Index.of(own)
        if over and statement.step:
            value = Total(value, tuple(over), statement.step)
        return _Update(statement, tuple(offsets), tuple(axes), value)

    def _moved(self, value: Node, axis: Axis, position: Index) -> Node:
        """Statements that move alike go on sharing their nodes."""
        memo = self._memos.setdefault((axis, position), {axis: position})
        for node in expression.postorder([value], skip=memo):
            operands = [memo[operand] for operand in node.operands]
            memo[node] = node.rebuilt(operands) if axis in node.axes else node
        return memo[value]

    def _groups(self) -> list[list[Total]]:
        """Those that can share a kernel, each group after the ones that it needs."""
        depths: dict[Node, int] = {}
        for node in expression.postorder(self._roots):
            depths[node] = max(map(depths.__getitem__, node.operands), default=0) + isinstance(
                node, Total
            )
        groups = defaultdict(list)
        for total in sorted(self._totals, key=depths.__getitem__):
            groups[depths[total], total.axes, frozenset(total.over)].append(total)
        return list(groups.values())

    def _pays(self) -> bool:
        nodes = expression.postorder(self._roots)
        places = (
            atom for x in nodes if isinstance(x, Load) for i in x.indices for atom in i.operands
        )
        if any(atom.axes and not isinstance(atom, Axis) for atom in places):
            return False
        # LLVM does as well with one loop, unless that adds to an array.
        is_nest = any(len(x.over) + len(x.axes) > 1 for x in self._totals)
        if not is_nest and not any(x.step for x in self._nest.statements):
            return False
        kernels = [
            ([x.operands[0] for x in group], [*group[0].axes, *group[0].over])
            for group in self._groups()
        ]
        kernels += [([x.value], _axes_of(x.axes)) for x in self._updates]
        sizes = (types.byte_size(expression.mlir_type(x)) for x in nodes if isinstance(x, Load))
        lanes, work = max(self._target.vector_bits // 8 // max(sizes, default=8), 1), 0.0
        for values, axes in kernels:
            own = expression.postorder(values, skip=set(self._totals))
            step = expression.cost(own) + sum(isinstance(x, Load) for x in own) + len(values)
            longest = max((axis.extent.estimate() for axis in axes), default=1)
            work += expression.iterations(axes) * step / min(lanes, max(longest, 1))
        is_kept = all(
            expression.iterations(x.axes) <= cost_model.LARGEST_PARTIAL_SUMS or x in self._roots
            for x in self._totals
        )
        return (
            is_kept
            and self._nest.work >= cost_model.LEAST_RAISED_WORK
            and work <= cost_model.VECTOR_MARGIN * self._nest.work
        )

    def write(self, loop: ir.Operation, packer: Packer) -> list[ir.Value]:
        """The results of `loop`. Whatever reads an array comes before the updates of it."""
        for group in self._groups():
            self._write_totals(group, packer)
        results = traversal.loop_carries(loop)[0]
        for k, number in self._nest.numbers.items():
            results[k] = ScalarWriter().value(self._resolved(number))
        updates = [replace(x, value=self._resolved(x.value)) for x in self._updates]
        assigned = [x for x in updates if not x.statement.step]
        if len(assigned) > 1:
            assigned = list(map(self._staged, assigned))
        for update in [*_gathered([x for x in updates if x.statement.step]), *assigned]:
            array = update.statement.array
            results[array] = self._write_update(update, results[array], packer)
        return [
            tensors.cast(x, y.type) if traversal.is_tensor(x) else x
            for x, y in zip(results, loop.results)
        ]

    def _resolved(self, value: Node) -> Node:
        return expression.rewrite([value], self._known)[0]

    def _write_totals(self, group: list[Total], packer: Packer) -> None:
        first = group[0]
        window = next((_axes_of(x.axes) for x in self._updates if x.value in group), [])
        kept = sorted(first.axes, key=lambda x: (window.index(x) if x in window else 0, x.serial))
        parallel = [Axis(axis.extent) for axis in kept]
        reduced = [Axis(axis.extent, reduced=True) for axis in first.over]
        terms = expression.rewrite([total.operands[0] for total in group], self._known)
        positions = {
            old: new.extent - 1 - new
            if new.reduced and _runs_backwards(terms, old)
            else Index.of(new)
            for old, new in zip([*kept, *first.over], [*parallel, *reduced])
        }
        accumulators = tuple(Accumulator(total.type, reduced) for total in group)
        steps = zip(group, accumulators, expression.rewrite(terms, positions))
        kernel = Kernel(
            (*parallel, *reduced),
            tuple(Load(None, parallel, total.type) for total in group),
            tuple(total.step.rebuilt(operands) for total, *operands in steps),
            ir.Location.current,
            accumulators,
            tuple(expression.constant(identity(x.step), x.type) for x in group),
        )
        for total, array in zip(group, write_fresh(packer.packed(kernel), self._shapes)):
            self._known[total] = load(array, kept)

    def _kernel(self, update: _Update, value: Node) -> Kernel:
        target = Load(None, update.axes, value.type)
        return Kernel(tuple(_axes_of(update.axes)), (target,), (value,), ir.Location.current)

    def _staged(self, update: _Update) -> _Update:
        if not expression.loads_in([update.value]):
            return update
        (array,) = write_fresh(self._kernel(update, update.value), self._shapes)
        return replace(update, value=load(array, update.axes))

    def _write_update(self, update: _Update, array: ir.Value, packer: Packer) -> ir.Value:
        statement, value = update.statement, update.value
        previous = Previous(0, Load(None, update.axes, value.type))
        if statement.step:
            term, value = value, statement.step.rebuilt([previous, value])
            # What the loops would not have stored to may be another thread's.
            if _is_conditional(statement):
                value = expression.select(_is_zero(term), previous, value)
        else:
            place = tuple(map(Index.__add__, update.offsets, update.axes))
            own = [
                x for x in expression.loads_in([value]) if (x.source, x.operands) == (array, place)
            ]
            (value,) = expression.rewrite([value], dict.fromkeys(own, previous))
        kernel = packer.packed(self._kernel(update, value))
        return write_windows(kernel, [array], [update.offsets], self._shapes)[0]


def _gathered(updates: list[_Update]) -> list[_Update]:
    """Windows of an array that nearly coincide, as a stencil's do, get their terms in one pass."""
    groups: dict[Hashable, list[_Update]] = defaultdict(list)
    for update in updates:
        places = tuple(
            (at - at.offset, axis.atom.extent) if isinstance(axis.atom, Axis) else at
            for at, axis in zip(update.offsets, update.axes)
        )
        is_plain = not _is_conditional(update.statement) and not _may_trap(update.value)
        groups[(update.statement.array, places) if is_plain else id(update)].append(update)
    return [merged for group in groups.values() for merged in _as_one(group)]


def _as_one(group: list[_Update]) -> list[_Update]:
    first, step = group[0], group[0].statement.step
    shifts = [[at.offset for at in places] for places in zip(*(x.offsets for x in group))]
    margins = [max(each) - min(each) for each in shifts]
    if len(group) == 1 or not step or max(margins, default=0) > cost_model.WIDEST_MARGIN:
        return group
    offsets = tuple(at - at.offset + min(each) for at, each in zip(first.offsets, shifts))
    axes = tuple(
        Index.of(Axis(own.atom.extent + more)) if isinstance(own.atom, Axis) else ZERO
        for own, more in zip(first.axes, margins)
    )

    def moved(update: _Update) -> Node:
        term, positions = update.value, {}
        for own, new, at, start, more in zip(update.axes, axes, update.offsets, offsets, margins):
            for axis in own.axes:
                positions[axis] = new + start - at
                inside = expression.compare("ult", own, axis.extent)
                term = _only_where(inside, term, update.statement) if more else term
        return expression.rewrite([term], positions)[0]

    total = functools.reduce(lambda *pair: step.rebuilt(pair), map(moved, group))
    return [_Update(first.statement, offsets, axes, total)]


def _is_conditional(statement: Statement) -> bool:
    return bool(statement.guard) or getattr(statement.value, "name", None) == "arith.select"


def _may_trap(term: Node) -> bool:
    nodes = expression.postorder([term])
    return any(isinstance(x, Apply) and x.name.endswith(MAY_TRAP) for x in nodes)


def _axes_of(indices: Shape) -> list[Axis]:
    return [axis for index in indices for axis in index.axes]


def _has_totals(value: Node) -> bool:
    return any(isinstance(node, Total) for node in expression.postorder([value]))


def _only_where(condition: Node, term: Node, statement: Statement) -> Node:
    def guarded(access: Load) -> Node:
        if condition.axes.isdisjoint(access.axes):
            return access
        return Load(
            access.source, access.indices, access.type, expression.both(access.guard, condition)
        )

    require(not _may_trap(term))
    assert statement.step
    nothing = expression.constant(identity(statement.step), term.type)
    return expression.select(condition, expression.rewrite([term], {}, guarded)[0], nothing)


def _runs_backwards(terms: Sequence[Node], axis: Axis) -> bool:
    slopes = (i.slope(axis).constant or 0 for x in expression.loads_in(terms) for i in x.indices)
    return sum((slope > 0) - (slope < 0) for slope in slopes) < 0


def _is_zero(term: Node) -> Node:
    zero = expression.constant(0, term.type)
    if isinstance(term.type, ir.IntegerType):
        return expression.compare("eq", term, zero)
    equal = {"predicate": ops.integer_attribute(ops.FLOAT_PREDICATES.index("oeq"))}
    return Apply("arith.cmpf", (term, zero), types.integer(1), equal)
