"""A nest of loops that writes arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from barejax.mlir import ir
from barejax.pipeline.ir import markers
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Accumulator, Apply, Axis, Index, Load, Node

# The operations that a reduction may be reordered over, and their identities by bit width.
_IDENTITIES: dict[str, Callable[[int], Any]] = {
    "arith.addf": lambda _: -0.0,
    "arith.mulf": lambda _: 1.0,
    "arith.maximumf": lambda _: -math.inf,
    "arith.minimumf": lambda _: math.inf,
    "arith.addi": lambda _: 0,
    "arith.muli": lambda _: 1,
    "arith.andi": lambda _: -1,
    "arith.ori": lambda _: 0,
    "arith.xori": lambda _: 0,
    "arith.maxsi": lambda bits: 1 << (bits - 1),
    "arith.minsi": lambda bits: (1 << (bits - 1)) - 1,
    "arith.maxui": lambda _: 0,
    "arith.minui": lambda _: -1,
    "complex.add": lambda _: complex(-0.0, -0.0),
}


def identity(combiner: Apply) -> Any:
    return _IDENTITIES[combiner.name](getattr(combiner.type, "width", 64))


@dataclass(frozen=True)
class Kernel:
    """A perfect nest of loops that computes arrays: the meaning of one `linalg.generic`.

    At each point of the parallel axes, `targets[k]` gets `values[k]`, unless its guard is false.

    With reduced axes, `accumulators[k]` starts as `initial[k]` and becomes `values[k]` at each
    step. If it `ends_early`, the last accumulator is a flag, and steps may be left out once that is
    false. With an `epilogue`, the targets get its formulas, in which `totals` stand for the
    accumulators' last values.
    """

    axes: tuple[Axis, ...]
    targets: tuple[Load, ...]
    values: tuple[Node, ...]
    location: ir.Location
    accumulators: tuple[Accumulator, ...] = ()
    initial: tuple[Node, ...] = ()
    ends_early: bool = False
    totals: tuple[Accumulator, ...] = ()
    epilogue: tuple[Node, ...] = ()

    @property
    def parallel(self) -> list[Axis]:
        return [axis for axis in self.axes if not axis.reduced]

    @property
    def reduced(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.reduced]

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*self.values, *self.initial, *self.epilogue)

    @property
    def iterations(self) -> float:
        return expression.volume(map(self.likely_extent, self.axes))

    def likely_extent(self, axis: Axis) -> Index:
        return (
            Index.of(cost_model.TYPICAL_WHILE_STEPS)
            if self.ends_early and axis.reduced
            else axis.extent
        )

    def step_work(self, per_access: int = 1) -> int:
        """Roughly, the scalar instructions of one iteration."""
        nodes = expression.postorder(self.values)
        accesses = sum(type(node) is Load for node in nodes) + (not self.accumulators)
        return expression.cost(nodes) + per_access * accesses

    def is_product(self) -> bool:
        """Whether this is a light reduction in which every load serves several results."""
        nodes, parallel = expression.postorder(self.values), set(self.parallel)
        shared = all(not parallel <= node.axes for node in nodes if isinstance(node, Load))
        is_sum = bool(self.accumulators) and not self.ends_early
        return is_sum and shared and expression.cost(nodes) <= cost_model.PRODUCT_STEP

    def rewritten(
        self, replacements: Mapping[Any, Node], visit: Callable[[Load], Node] | None = None
    ) -> Kernel:
        """See `expression.rewrite`. The targets stay as they are."""
        return self.with_roots(expression.rewrite(self.roots, replacements, visit))

    def with_roots(self, roots: Sequence[Node]) -> Kernel:
        first, second = len(self.values), len(self.values) + len(self.initial)
        values, initial, epilogue = map(tuple, (roots[:first], roots[first:second], roots[second:]))
        return replace(self, values=values, initial=initial, epilogue=epilogue)

    def over(self, axes: Sequence[Axis], positions: Mapping[Axis, Node]) -> Kernel:
        """The same computation on new loops, with each old counter given by `positions`."""
        accumulators = [
            Accumulator(accumulator.type, [a for a in axes if a.reduced])
            for accumulator in self.accumulators
        ]
        totals = [Accumulator(x.type, [a for a in axes if not a.reduced]) for x in self.totals]
        renamed = zip((*self.accumulators, *self.totals), (*accumulators, *totals))
        moved = self.rewritten({**positions, **dict(renamed)})
        targets: Any = expression.rewrite(self.targets, positions)
        return replace(
            moved,
            axes=tuple(axes),
            targets=tuple(targets),
            accumulators=tuple(accumulators),
            totals=tuple(totals),
        )

    def combiners(self) -> list[Apply] | None:
        """The operation that joins each accumulator and its term, if the steps may be reordered."""
        if self.ends_early:
            return None
        found = []
        for accumulator, value in zip(self.accumulators, self.values):
            if not isinstance(value, Apply) or value.name not in _IDENTITIES:
                return None
            if markers.IN_ORDER in (value.attributes or ()):
                return None
            terms = [operand for operand in value.operands if operand is not accumulator]
            if len(terms) != 1 or any(type(n) is Accumulator for n in expression.postorder(terms)):
                return None
            found.append(value)
        return found


def axes_for(shape: Sequence[Index]) -> tuple[tuple[Axis, ...], tuple[Index, ...]]:
    """Loops over an array, and the index that they give. An axis of size 1 needs no loop."""
    axes = {k: Axis(size) for k, size in enumerate(shape) if size != 1}
    indices = tuple(Index.of(axes[k]) if k in axes else ZERO for k in range(len(shape)))
    return tuple(axes.values()), indices


def elementwise(
    target: ir.Value | None,
    shape: Sequence[Index],
    element: Callable[[tuple[Index, ...]], Node],
    location: ir.Location,
) -> Kernel:
    axes, indices = axes_for(shape)
    value = element(indices)
    return Kernel(axes, (Load(target, indices, value.type),), (value,), location)


def load(source: ir.Value, indices: Sequence[Node], guard: Node | None = None) -> Load:
    return Load(source, indices, expression.node_type(source.type.element_type), guard)
