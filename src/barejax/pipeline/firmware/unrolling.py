"""Writes out the algebra of small matrices, as in a filter or a controller, as scalar code."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.firmware.kernels import blocks_of
from barejax.pipeline.firmware.scalar_graph import ScalarGraph
from barejax.pipeline.firmware.zeros import fold_zeros
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model, evaluation, expression
from barejax.pipeline.kernel.expression import Apply, Axis, External, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.reader import UnreadableError, require
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.tensor.definitions import Window, all_indices, define

Items = dict[tuple[int, ...], Node]

_PASSIVE = ("arith.constant", "tensor.empty")


def unroll_matrices(module: ir.Module, target: Target) -> None:
    budget = cost_model.UNROLLED_PROGRAM
    for function in reversed(traversal.bodies(module)):
        for block in blocks_of(function):
            run = _Run(function, target)
            for operation in traversal.operations(block):
                if operation.name not in _PASSIVE and not run.take(operation, budget) and run.taken:
                    budget -= run.replace()
                    run = _Run(function, target)


def _points(shape: Sequence[int]) -> list[tuple[int, ...]]:
    return list(np.ndindex(*shape))


def _is_small(sizes: Sequence[int | None], most: int) -> bool:
    fixed = [size for size in sizes if size and 0 < size <= cost_model.SMALL_MATRIX]
    return len(fixed) == len(sizes) and math.prod(fixed) <= most


def _is_product(operation: ir.Operation) -> bool:
    if operation.name != "linalg.generic" or not any(traversal.reduced_loops(operation)):
        return False
    names = [x.name for x in traversal.operations(traversal.body_of(operation))]
    return names in (
        ["arith.mulf", "arith.addf", "linalg.yield"],
        ["arith.muli", "arith.addi", "linalg.yield"],
    )


class _StaticShapes(Shapes):
    """Looks at no more than it is asked about, since the function changes meanwhile."""

    def _visit(self, block: ir.Block) -> None:
        pass


class _Run:
    """Neighbouring operations on small arrays, with a formula for each item that they make."""

    def __init__(self, function: ir.Operation, target: Target) -> None:
        self.taken: list[ir.Operation] = []
        self._shapes, self._graph = _StaticShapes(function), ScalarGraph(target)
        self._registers = target.registers
        self._arrays: dict[ir.Value, Items] = {}
        self._scalars: dict[ir.Value, Node] = {}
        self._tables: dict[ir.Value, np.ndarray | None] = {}
        self._cost, self._has_product = 0, False

    def take(self, operation: ir.Operation, budget: int) -> bool:
        """Adds an operation, unless it is of another kind or would take too much code."""
        arrays = [x for x in operation.results if traversal.is_tensor(x)]
        if not all(_is_small(x.type.shape, cost_model.SMALL_MATRIX**2) for x in arrays):
            return False
        if len(arrays) < len(operation.results) and (arrays or not self.taken):
            return False
        before, newest = self._graph.cost, Node((), None).serial
        try:
            results: Sequence[Items | Node] = (
                self._arrays_of(operation) if arrays else [self._scalar_of(operation)]
            )
        except UnreadableError:
            return False
        cost, is_product = self._graph.cost - before, _is_product(operation)
        if cost > (cost_model.UNROLLED_OPERATION if is_product else cost_model.UNROLLED_OTHER):
            return False
        # What the registers cannot hold is stored, and loaded again.
        made = {
            x
            for items in results
            if isinstance(items, dict)
            for x in items.values()
            if x.serial > newest
        }
        cost += 2 * max(len(made) - self._registers // 2, 0)
        if cost > budget - self._cost:
            return False
        self._cost += cost
        self._has_product |= is_product
        self.taken.append(operation)
        for value, result in zip(operation.results, results):
            if isinstance(result, Node):
                self._scalars[value] = result
            else:
                self._arrays[value] = result
        return True

    def replace(self) -> int:
        """Puts scalar code in its place, if that pays. Returns about how much."""
        largest = max(map(len, self._arrays.values()))
        if not self._has_product and (largest > cost_model.SMALL_MATRIX or len(self._arrays) < 3):
            return 0
        inside = {inner for operation in self.taken for inner in traversal.nested(operation)}
        made = (result for operation in self.taken for result in operation.results)
        uses = {x: [use for use in x.uses if use.owner.operation not in inside] for x in made}
        exits = {
            x: [(use.owner.operation, use.operand_number) for use in y]
            for x, y in uses.items()
            if y
        }
        roots = [node for value in exits for node in self._nodes_of(value)]
        values, condition, order = fold_zeros(roots, self._graph)
        last = self.taken[-1]
        with ir.InsertionPoint.after(last), last.location:
            writer = ScalarWriter()
            scalars = list(map(writer.value, [*order, *values]))[len(order) :]
            if condition is not None:
                kinds, folded = [x.type for x in scalars], scalars
                holds = writer.value(condition)
                scalars = ops.branch(holds, lambda: folded, lambda: self._as_written(exits), kinds)
            rest = iter(scalars)
            for old, users in exits.items():
                own = list(itertools.islice(rest, len(self._nodes_of(old))))
                is_array = old in self._arrays
                new = ops.value("tensor.from_elements", own, old.type) if is_array else own[0]
                for user, position in users:
                    user.operands[position] = new
        return self._cost

    def _as_written(self, exits: Mapping[ir.Value, object]) -> list[ir.Value]:
        for operation in self.taken:
            ir.InsertionPoint.current.insert(operation.detach_from_parent())
        return [
            tensors.extract(value, at) if value in self._arrays else value
            for value in exits
            for at in self._arrays.get(value, [()])
        ]

    def _nodes_of(self, value: ir.Value) -> list[Node]:
        return (
            list(self._arrays[value].values()) if value in self._arrays else [self._scalars[value]]
        )

    def _scalar(self, value: ir.Value) -> Node:
        return self._scalars.get(value) or self._graph.external(value)

    def _scalar_of(self, operation: ir.Operation) -> Node:
        if operation.name == "tensor.extract":
            source, *indices = operation.operands
            return self._item(load(source, list(map(self._scalar, indices))))
        require(operation.name.startswith(("arith.", "math.")) and len(operation.results) == 1)
        operands, attributes = (
            map(self._scalar, operation.operands),
            traversal.attributes_of(operation),
        )
        type_ = expression.node_type(operation.result.type)
        return self._graph.apply(
            Apply(operation.name, [*operands], type_, attributes, operation.location)
        )

    def _arrays_of(self, operation: ir.Operation) -> Sequence[Items]:
        operands, points = list(operation.operands), _points(operation.results[0].type.shape)
        if operation.name == "tensor.from_elements":
            return [dict(zip(points, map(self._scalar, operands)))]
        if operation.name in traversal.RESHAPES:
            return [dict(zip(points, self._items(operands[0]).values()))]
        if operation.name == "tensor.concat":
            parts = [
                np.reshape(np.array([*self._items(x).values()]), x.type.shape) for x in operands
            ]
            return [
                dict(zip(points, np.concatenate(parts, operation.attributes["dim"].value).flat))
            ]
        if operation.name in traversal.UPDATES:
            return [self._updated(operation)]
        require(all(x.type.has_static_shape for x in operands if traversal.is_tensor(x)))
        definition = define(operation, self._shapes)
        if definition is None:
            raise UnreadableError
        return self._computed(definition.kernel)

    def _updated(self, update: ir.Operation) -> Items:
        """Only of an array that is made here: to another, few items are stored in place."""
        part, array, *indices = update.operands
        maker = traversal.producer(array)
        require(array in self._arrays or (maker is not None and maker.name in _PASSIVE))
        if update.name == "tensor.insert":
            stores = [(list(map(self._scalar, indices)), self._scalar(part))]
        else:
            window = Window.of(update, part, self._shapes)
            require(all(size.constant for size in window.sizes))
            places = (self._evaluated(window.in_whole(at), {}) for at in all_indices(window.sizes))
            stores = list(zip(places, self._items(part).values()))
        items = dict(self._items(array))
        for place, item in stores:
            for at, is_there in self._candidates(place, array.type.shape):
                items[at] = (
                    item if is_there is None else self._graph.select(is_there, item, items[at])
                )
        return items

    def _computed(self, kernel: Kernel) -> list[Items]:
        require(not kernel.ends_early)
        require(_is_small([x.extent.constant for x in kernel.axes], cost_model.SMALL_MATRIX**3))
        results: list[Items] = [{} for _ in kernel.targets]
        most = self._graph.cost + cost_model.UNROLLED_OPERATION
        for point in _places(kernel.parallel):
            values = self._evaluated(kernel.initial or kernel.values, point)
            for step in _places(kernel.reduced) if kernel.accumulators else ():
                values = self._evaluated(
                    kernel.values, point | step | dict(zip(kernel.accumulators, values))
                )
            require(self._graph.cost <= most)
            for items, target, value in zip(results, kernel.targets, values):
                items[
                    tuple(Index.of(x).offset for x in expression.rewrite(target.indices, point))
                ] = value
        return [dict(sorted(items.items(), key=lambda pair: pair[0])) for items in results]

    def _evaluated(self, roots: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
        new = dict(given)
        for node in expression.postorder(roots, skip=given):
            rebuilt = node.rebuilt([new[x] for x in node.operands]) if node.operands else node
            if isinstance(rebuilt, External):
                rebuilt = self._scalar(rebuilt.value)
            elif isinstance(rebuilt, Load):
                rebuilt = self._item(rebuilt)
            elif isinstance(rebuilt, Apply):
                rebuilt = self._graph.apply(rebuilt)
            new[node] = rebuilt
        return [new[root] for root in roots]

    def _items(self, array: ir.Value) -> Items:
        """In row-major order."""
        require(array.type.has_static_shape)
        points = _points(array.type.shape)
        return {at: self._item(load(array, list(map(Index.of, at)))) for at in points}

    def _item(self, access: Load) -> Node:
        source, graph = access.source, self._graph
        zero, flag = graph.constant(0, access.type), access.guard and graph.number(access.guard)
        maker = traversal.producer(source)
        if (flag is not None and not flag) or (maker is not None and maker.name == "tensor.empty"):
            return zero
        guard = access.guard if flag is None else None
        if source in self._arrays:
            item = zero
            for k, (at, is_there) in enumerate(self._candidates(access.indices, source.type.shape)):
                own = self._arrays[source][at]
                item = graph.select(is_there, own, item) if k and is_there else own
            return item if guard is None else graph.select(guard, item, zero)
        if source not in self._tables:
            self._tables[source] = evaluation.items_of(source)
        table, at = self._tables[source], tuple(index.offset for index in access.indices)
        if table is not None and guard is None and not any(x.operands for x in access.indices):
            is_within = all(0 <= k < size for k, size in zip(at, table.shape))
            if is_within and not np.isnan(table[at]):
                return graph.constant(table[at], access.type)
        return graph.load(load(source, access.indices, guard))

    def _candidates(
        self, indices: Sequence[Node], shape: Sequence[int]
    ) -> list[tuple[tuple[int, ...], Node | None]]:
        """The items that an index may name, each with the test for it, if there is any doubt."""
        choices = [
            [
                (k, None if index.constant == k else index)
                for k in range(size)
                if index.constant in (k, None)
            ]
            for index, size in zip(map(Index.of, indices), shape)
        ]
        found = []
        for choice in itertools.product(*choices):
            test = None
            for k, index in choice:
                if index is not None:
                    equal = self._graph.equal(index, k)
                    test = (
                        self._graph.apply(Apply("arith.andi", (test, equal), equal.type))
                        if test
                        else equal
                    )
            found.append((tuple(k for k, _ in choice), test))
        return found


def _places(axes: Sequence[Axis]) -> list[dict[Node, Node]]:
    return [dict(zip(axes, at)) for at in all_indices([axis.extent for axis in axes])]
