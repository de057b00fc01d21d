"""Decides which tensors are stored. Every other one is computed inside the kernels that use it."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import Apply, Dimension, Load
from barejax.pipeline.kernel.kernel import axes_for
from barejax.pipeline.kernel.shapes import Shape, Shapes
from barejax.pipeline.tensor.definitions import (
    Definition,
    Window,
    all_indices,
    define,
    is_tiny,
    with_copy_folded,
)

_KEPT_SLICES = (markers.SHORTENS, markers.SHIFTS)
_HALVES = ("complex.re", "complex.im")


@dataclass(frozen=True)
class PlacedOperation:
    """An operation, with its place in the program."""

    operation: ir.Operation
    name: str
    position: int
    loop_depth: int
    definition: Definition | None


@dataclass(frozen=True)
class _Demand:
    """One use of a tensor's elements by a step that is certain to run."""

    root: PlacedOperation
    evaluations: float
    chain: int = 0
    cost: int = 0


class Materialization:
    """Finds the tensors to store, from how often their elements would be recomputed."""

    def __init__(self, function: ir.Operation, shapes: Shapes, saves_memory: bool) -> None:
        self.shapes = shapes
        self._saves_memory = saves_memory
        self._after_reductions: set[Definition] = set()  # With them, if it saves memory.
        self.steps: list[PlacedOperation] = []
        self.definitions: dict[ir.Value, Definition] = {}
        self.stored: set[Definition] = set()
        self._aliased: dict[ir.Value, ir.Value] = {}
        self._overwritten: dict[ir.Value, list[int]] = defaultdict(list)
        self._full_cost: dict[Definition, float] = {}
        self._later_versions: set[ir.Value] = set()  # Of arrays that a loop or branch resizes.
        self._needed_whole: set[ir.Value] = set()
        self._demands: dict[ir.Value, dict[tuple[int, Shape], _Demand]] = defaultdict(dict)
        self._collect(traversal.body_of(function), 0)
        for step in reversed(self.steps):
            if step.definition:
                self._place(step, step.definition)
            else:
                self._demand_operands(step)

    def is_appended_to(self, concat: ir.Operation) -> bool:
        """Whether this extends an array that a loop or branch resizes, which can grow in place."""
        return _is_along_rows(concat) and self._changes_length(concat.operands[0])

    def _changes_length(self, array: ir.Value) -> bool:
        if array in self._later_versions:
            return True
        leading = self.shapes.of(array)[:1]
        has_own_size = any(isinstance(x, Dimension) for size in leading for x in size.operands)
        return has_own_size and not self.shapes.follows_from_arguments(leading)

    def _note_versions(self, later: Iterable[ir.Value], earlier: Iterable[ir.Value]) -> None:
        """An array that changes length keeps its memory through whatever can work in place."""
        for new, old in zip(later, earlier):
            is_open = traversal.is_tensor(new) and not new.type.has_static_shape
            if is_open and old not in self.definitions and self._changes_length(old):
                self._later_versions.add(new)

    def _shortens(self, slicing: ir.Operation) -> bool:
        """Such a slice stays where it is, so that popping from a list has constant cost."""
        source = slicing.operands[0]
        if source in self.definitions or not self._changes_length(source):
            return False
        window, shape = Window.of(slicing, slicing.result, self.shapes), self.shapes.of(source)
        is_prefix = all(at == 0 for at in window.offsets) and all(x == 1 for x in window.strides)
        is_whole = window.sizes[1:] == shape[1:] and len(window.kept) == len(shape)
        return is_prefix and is_whole and window.sizes[0].constant is None

    def _passes_an_update(self, reshape: ir.Operation) -> bool:
        """Such a reshape stays one, so that a write through it does not copy the array."""
        source, result = reshape.operands[0], reshape.result
        if source in self.definitions or is_tiny(self.shapes.of(result)):
            return False
        maker = traversal.producer(source)
        is_updated = any(result in _overwritten_by(user) for user in traversal.users(result))
        return is_updated or (maker is not None and bool(_overwritten_by(maker)))

    def _collect(self, block: ir.Block, loop_depth: int) -> None:
        for operation in traversal.operations(block):
            name = operation.name
            if name.startswith(("arith.", "math.", "complex.")) and name != "arith.constant":
                continue
            if name == "tensor.extract_slice" and self._shortens(operation):
                operation.attributes[markers.SHORTENS] = ir.UnitAttr.get()
            is_alias = any(x in operation.attributes for x in _KEPT_SLICES) or (
                name in traversal.RESHAPES and self._passes_an_update(operation)
            )
            definition = None if is_alias else define(operation, self.shapes)
            definition = definition and with_copy_folded(definition, self.definitions)
            step = PlacedOperation(operation, name, len(self.steps), loop_depth, definition)
            self.steps.append(step)
            if definition:
                self.definitions.update(dict.fromkeys(operation.results, definition))
                if self._saves_memory and self._follows_a_reduction(definition):
                    self._after_reductions.add(definition)
                self._full_cost[definition] = self._cost_from_memory(definition)
            elif name in traversal.RESHAPES:
                self._aliased[operation.result] = self._memory_of(operation.operands[0])
            elif name == "tensor.concat":
                self._overwritten[self._memory_of(operation.operands[0])].append(step.position)
            else:
                for operand in _overwritten_by(operation):
                    self._overwritten[self._memory_of(operand)].append(step.position)
            if name in traversal.CONTROL_FLOW:
                self._collect_within(operation, loop_depth + (name != "scf.if"))
            elif name in traversal.UPDATES:
                self._note_versions(operation.results, [operation.operands[1]])
            elif is_alias or name == "tensor.cast" or _is_along_rows(operation):
                self._note_versions(operation.results, operation.operands)

    def _collect_within(self, flow: ir.Operation, loop_depth: int) -> None:
        if flow.name in traversal.LOOPS:
            initial, arguments, _ = traversal.loop_carries(flow)
            self._note_versions(arguments, initial)
        for inner in traversal.blocks(flow):
            self._collect(inner, loop_depth)
            last = traversal.terminator(inner)
            if last.name == "scf.condition":
                for later in (flow.results, traversal.blocks(flow)[1].arguments):
                    self._note_versions(later, list(last.operands)[1:])
            elif flow.name != "scf.while":
                self._note_versions(flow.results, last.operands)

    def _follows_a_reduction(self, definition: Definition) -> bool:
        if definition.kernel.accumulators:
            return True
        axes = set(definition.kernel.axes)
        whole = (x.source for x in definition.loads if x.axes == axes)
        return any(self.definitions.get(x) in self._after_reductions for x in whole)

    def _is_epilogue(self, definition: Definition) -> bool:
        """Such a tensor is stored in place of the wide sums that it narrows."""
        return definition in self._after_reductions and _narrows(definition)

    def _memory_of(self, value: ir.Value) -> ir.Value:
        return self._aliased.get(value, value)

    def _cost_from_memory(self, definition: Definition) -> float:
        """What one element costs if nothing before it is stored that need not be."""
        if definition.kernel.accumulators or is_tiny(
            self.shapes.of(definition.kernel.targets[0].source)
        ):
            return 0
        # A repeated product could fuse with a sum in one place and not in another, and so differ.
        if any(type(n) is Apply and n.name.endswith(("mulf", "mul")) for n in definition.nodes):
            return float("inf")
        sources = (self.definitions.get(load.source) for load in definition.loads)
        # Where something must be stored, it is better a narrow array than one made from it.
        costs = [self._full_cost[source] for source in sources if source and not _narrows(source)]
        return definition.cost + sum(costs)

    def _place(self, step: PlacedOperation, definition: Definition) -> None:
        kernel, results = definition.kernel, list(step.operation.results)
        demands = {
            (key[0], tuple(definition.positions(k, key[1]).get(a) for a in kernel.axes)): demand
            for k, result in enumerate(results)
            for key, demand in self._demands.pop(result, {}).items()
        }
        whole = not self._needed_whole.isdisjoint(results)
        if (not demands and not whole) or is_rematerialised(definition):
            return
        shape = self.shapes.of(results[0])
        if whole or kernel.accumulators or is_tiny(shape) or self._worth_storing(step, demands):
            self.stored.add(definition)
            if is_tiny(shape) and not kernel.accumulators:
                points = all_indices([axis.extent for axis in kernel.axes])
                demands = {(step.position, point): _Demand(step, 1) for point in points}
            else:
                demands = {(step.position, kernel.axes): _Demand(step, kernel.iterations)}
        for (_, point), demand in demands.items():
            deeper = _Demand(
                demand.root, demand.evaluations, demand.chain + 1, demand.cost + definition.cost
            )
            positions = dict(zip(kernel.axes, point))
            for load in expression.rewrite(definition.loads, positions):  # type: ignore[arg-type]
                assert isinstance(load, Load)
                self._demand(load.source, load.indices, deeper)

    def _worth_storing(self, step: PlacedOperation, keyed: dict[tuple, _Demand]) -> bool:
        definition, demands = step.definition, keyed.values()
        assert definition
        size = definition.kernel.iterations
        last_read = max(demand.root.position for demand in demands)
        for load in definition.loads:
            # Reading an array after it has been updated would force a copy of all of it.
            writes = self._overwritten.get(self._memory_of(load.source), [])
            at = bisect.bisect(writes, step.position)
            is_stale = at < len(writes) and writes[at] < last_read
            if is_stale and size <= expression.volume(self.shapes.of(load.source)):
                return True
        if any(
            d.chain > cost_model.MAX_FUSED_CHAIN
            or d.cost + definition.cost > cost_model.MAX_FUSED_COST
            for d in demands
        ):
            return True
        repeats = sum(demand.evaluations for demand in demands) / size
        if self._is_epilogue(definition):
            return True
        is_narrowing = _narrows(definition)
        if (
            definition.cost == 0
            and not is_narrowing
            and len({load.source for load in definition.loads}) <= 1
        ):
            # Only half of a complex array is not quite free to read.
            halves = any(getattr(x, "name", None) in _HALVES for x in definition.kernel.values)
            return halves and repeats >= cost_model.HALF_OF_COMPLEX_REPEATS
        if len(demands) > cost_model.MAX_FUSED_COPIES or any(
            d.root.loop_depth > step.loop_depth for d in demands
        ):
            return True
        is_trivial = self._full_cost[definition] <= cost_model.TRIVIAL_COST
        return repeats > (cost_model.TRIVIAL_REPEATS if is_trivial else cost_model.COSTLY_REPEATS)

    def _demand(self, value: ir.Value, indices: Shape, demand: _Demand) -> None:
        if value in self.definitions:
            known = self._demands[value].get((demand.root.position, indices))
            if known is None or (known.chain, known.cost) < (demand.chain, demand.cost):
                self._demands[value][demand.root.position, indices] = demand

    def _demand_each_element(self, step: PlacedOperation, values: Sequence[ir.Value]) -> None:
        for value in values:
            shape = self.shapes.of(value)
            self._demand(value, axes_for(shape)[1], _Demand(step, expression.volume(shape)))

    def _demand_operands(self, step: PlacedOperation) -> None:
        operation, name = step.operation, step.name
        operands = list(operation.operands)
        if name == "tensor.extract":
            self._demand(operands[0], self.shapes.indices(operands[1:]), _Demand(step, 1))
        elif name == "tensor.insert_slice" and markers.SHIFTS not in operation.attributes:
            window = Window.of(operation, operands[0], self.shapes)
            self._demand_each_element(step, operands[:1])
            if window.sizes != self.shapes.of(operands[1]) or is_tiny(window.sizes):
                self._needed_whole.add(operands[1])
        elif name == "tensor.concat" and not self.is_appended_to(operation):
            self._demand_each_element(step, operands)
        elif name in traversal.CONTROL_FLOW:
            self._needed_whole.update(operands)
        elif name != "tensor.dim":
            for inner in traversal.nested(operation):
                self._needed_whole.update(inner.operands)


def _narrows(definition: Definition) -> bool:
    """Whether it makes bytes or half-words of wider numbers."""
    (value, *_), loads = definition.kernel.values, definition.loads
    bits = value.type.width if isinstance(value.type, ir.IntegerType) else 0
    return bits in (8, 16) and any(getattr(load.type, "width", 0) > bits for load in loads)


def _is_along_rows(operation: ir.Operation) -> bool:
    return operation.name == "tensor.concat" and operation.attributes["dim"].value == 0


def _overwritten_by(operation: ir.Operation) -> list[ir.Value]:
    """What an insertion, or a loop such as a scatter's, may update in place."""
    if operation.name in traversal.UPDATES:
        return [operation.operands[1]]
    if traversal.is_own_call(operation):
        return list(traversal.updated_operands(operation).values())
    return list(operation.operands) if operation.name in traversal.LOOPS else []


def is_rematerialised(definition: Definition) -> bool:
    """An array that reads nothing, such as zeros, is made afresh wherever one is needed."""
    is_trivial = definition.cost <= cost_model.TRIVIAL_COST
    return is_trivial and not definition.loads and not definition.kernel.accumulators
