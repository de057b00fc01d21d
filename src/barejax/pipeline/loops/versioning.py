"""Checks once, before a nest of loops, that its indices will be in range.

Where they will, a copy of the nest runs with no clamps or checks, and can be vectorised. That
covers `for i in range(n): y[i] += x[i + k]`, whose bounds are known only at run time.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from barejax.core.limits import LONGEST_AXIS
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import (
    cast_integer,
    constant_of,
    integer_bits,
    is_clamp,
    is_position,
    is_short_loop,
    overflowing,
    predicate_of,
    unwrapped,
)
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.kernel.expression import External, Index, Node
from barejax.pipeline.kernel.shapes import homes
from barejax.pipeline.kernel.writer import ScalarWriter, write_polynomial
from barejax.pipeline.loops.polynomials import Polynomials
from barejax.pipeline.loops.ranges import (
    ALWAYS,
    Claim,
    Condition,
    Fact,
    all_of,
    any_of,
    least_within,
)

_SMALL = 2**30  # With every variable within this, the test's own arithmetic cannot overflow.


def version_loops(function: ir.Operation) -> bool:
    """Returns whether it changed anything."""
    if not any(map(_gains, traversal.nested(function))):
        return False
    versioner = _Versioner(function)
    versioner.visit(versioner.body)
    # Each test is in place before any loop moves, since it may name an earlier loop's results.
    splits = [(version, version.emit()) for version in versioner.versions]
    for version, (is_safe, replacements) in splits:
        _split(version.loop, is_safe)
        for operation, k, value in replacements:
            operation.operands[k] = value
    return bool(splits)


def _gains(loop: ir.Operation) -> bool:
    """Whether this is an innermost loop of scalars that checks or clamps."""
    if loop.name != "scf.for":
        return False
    inside = traversal.nested(loop)[1:]
    return (
        constant_of(loop.operands[2]) == 1
        and not any(x.name in traversal.LOOPS for x in inside)
        and _is_worth_copying(inside, cost_model.LARGEST_VERSIONED_BODY)
        and any(traversal.is_check(x) or is_clamp(x) for x in inside)
    )


def _is_worth_copying(inside: list[ir.Operation], most: int) -> bool:
    """Beside a kernel, checks cost little, unless a branch may leave that kernel out."""
    kernels = list(filter(_is_large, inside))
    is_aside = all(x.parent.name == "scf.if" for x in kernels)
    return len(inside) <= most and len(kernels) <= cost_model.MOST_VERSIONED_KERNELS and is_aside


def _is_large(operation: ir.Operation) -> bool:
    """Whether it computes more than the one element that a scalar assignment passes through."""
    arrays = filter(traversal.is_tensor, operation.results)
    is_kernel = operation.name.startswith("linalg.")
    return is_kernel and any(size != 1 for array in arrays for size in array.type.shape)


@dataclass
class _Version:
    """A loop, and what a copy of it can do without where `condition` holds."""

    loop: ir.Operation
    condition: Condition = ALWAYS
    checks: list[ir.Operation] = field(default_factory=list)
    positions: list[tuple[ir.Operation, Index]] = field(default_factory=list)

    def emit(self) -> tuple[ir.Value, list[tuple[ir.Operation, int, ir.Value]]]:
        """Emits the test, and the operands that the copy will have in place of others."""
        with ir.InsertionPoint(self.loop), self.loop.location:
            is_safe, never = _test(self.condition), ops.constant(0, types.integer(1))
        replacements = [(check, 0, never) for check in self.checks]
        for cast, index in self.positions:
            with ir.InsertionPoint(cast), cast.location:
                position = write_polynomial(index, functools.partial(_variable, types.index()))
            uses = cast.result.uses
            replacements += [(use.owner.operation, use.operand_number, position) for use in uses]
        return is_safe, replacements


class _Versioner(Polynomials):
    """Supposes that nothing overflows and no index is out of range, and notes where it did."""

    def __init__(self, function: ir.Operation) -> None:
        super().__init__(function)
        self.versions: list[_Version] = []  # An outer loop comes before those in it.
        self._claims: dict[ir.Value, tuple[Claim, ...]] = {}
        self._current: ir.Value  # The result that is being evaluated.
        self._facts_at: dict[ir.Block, tuple[Fact, ...]] = {}
        self._loops_entered = 0

    def claims_behind(self, value: ir.Value) -> tuple[Claim, ...]:
        return self._claims.get(value, ())

    def _inherit(self, result: ir.Value, sources: Iterable[ir.Value]) -> None:
        claims = (claim for source in sources for claim in self.claims_behind(source))
        self._claims[result] = tuple(dict.fromkeys(claims))

    def _suppose(self, *indices: Index) -> None:
        self._claims[self._current] += tuple(Claim(index, self.facts) for index in indices)

    def fits(self, index: Index, bits: int, longest: int = LONGEST_AXIS) -> bool:
        if not super().fits(index, bits, longest):
            half = 1 << (bits - 1)
            self._suppose(index + half, index * -1 + (half - 1))
        return True

    def evaluate(self, operation: ir.Operation) -> Index | None:
        self._current = result = operation.result
        self._inherit(result, operation.operands)
        if len(self._claims[result]) > cost_model.MOST_CLAIMS:
            index = None
        elif (index := self._in_range(operation)) is None:
            index = super().evaluate(operation)
        if index is None:
            del self._claims[result]
        return index

    def _in_range(self, operation: ir.Operation) -> Index | None:
        """For the wrap or the clamp of an index that moves: the index, which needs neither."""
        value = operation.operands[0] if is_clamp(operation) else unwrapped(operation.result)
        if value == operation.result or not self._moves(index := self.of(value)):
            return None
        if operation.name == "arith.select":
            self._inherit(operation.result, [value])
            self._suppose(index)
        else:
            room = self.of(operation.operands[1]) - index
            self._suppose(room if operation.name == "arith.minsi" else room * -1)
        return index

    def _moves(self, index: Index) -> bool:
        ranges = self.ranges
        sides = (
            x
            for atom in index.operands
            if atom in ranges.extremes
            for x in ranges.extremes[atom].sides
        )
        return any(atom in ranges.counters for x in (index, *sides) for atom in x.operands)

    def count(self, counter: ir.Value, start: ir.Value, limit: ir.Value, stride: int) -> None:
        super().count(counter, start, limit, stride)
        self._inherit(counter, [start, limit])

    def pass_on(self, value: ir.Value, result: ir.Value) -> None:
        super().pass_on(value, result)
        self._inherit(result, [value])

    def visit(self, block: ir.Block) -> None:
        self._facts_at[block] = self.facts
        super().visit(block)

    def visit_regions(self, operation: ir.Operation) -> None:
        is_loop = operation.name in traversal.LOOPS
        self._loops_entered += is_loop
        super().visit_regions(operation)
        self._loops_entered -= is_loop
        # What later checks tell of a variable does not hold here yet.
        if is_loop and not self._loops_entered:
            self._plan(operation)

    def _plan(self, nest: ir.Operation) -> None:
        inside = traversal.nested(nest)
        chosen = list(filter(None, map(self._outermost, filter(_gains, inside))))
        settled: list[ir.Operation] = []
        for loop in (x for x in inside if x in chosen):
            found = self._conditions(loop, loop, settled)
            version = _Version(loop)
            for operation, condition in found:
                # A position that needs no clamp adds no test of its own.
                if traversal.is_check(operation) or _is_clamped(operation):
                    version.condition = all_of([version.condition, condition]) or ALWAYS
            for operation, condition in found:
                if traversal.is_check(operation):
                    version.checks.append(operation)
                elif set(condition) <= set(version.condition):
                    version.positions.append((operation, self.of(operation.result)))
            settled += [*version.checks, *(cast for cast, _ in version.positions)]
            if version.checks or any(_is_clamped(cast) for cast, _ in version.positions):
                self.versions.append(version)

    def _outermost(self, loop: ir.Operation) -> ir.Operation | None:
        """The outermost loop before which as much of `loop` is settled as just before `loop`."""

        def settled_before(outer: ir.Operation) -> list[ir.Operation]:
            found = (operation for operation, _ in self._conditions(loop, outer, []))
            return [x for x in found if traversal.is_check(x) or _is_clamped(x)]

        settled, chosen = settled_before(loop), loop
        inside = traversal.blocks_within(loop)
        checks = list(filter(traversal.is_check, traversal.nested(loop)))
        is_clean = all(check in settled for check in checks)
        if not settled or not (
            is_clean or any(traversal.home(x.operands[0]) in inside for x in settled)
        ):
            return None
        outer = loop.parent
        while outer.name in traversal.CONTROL_FLOW:
            if not _is_worth_copying(traversal.nested(outer), cost_model.LARGEST_VERSIONED_NEST):
                break
            if outer.name in traversal.LOOPS:
                if len(settled_before(outer)) < len(settled):
                    break
                chosen = outer
            outer = outer.parent
        return None if is_short_loop(chosen, cost_model.SHORT_LOOP) else chosen

    def _conditions(
        self, root: ir.Operation, loop: ir.Operation, skipped: list[ir.Operation]
    ) -> list[tuple[ir.Operation, Condition]]:
        """The checks and positions in `root` that a test before `loop` can settle, with it."""
        inside = traversal.blocks_within(loop)
        is_known = functools.cache(lambda atom: inside.isdisjoint(homes([atom])))

        @functools.cache
        def lifted(claim: Claim) -> Condition | None:
            found = self.ranges.condition(claim, is_known)
            return found and all_of(any_of(map(self._testable, clause)) for clause in found)

        found, outer = [], self.facts
        for operation in traversal.nested(root):
            if operation.block not in self._facts_at or operation in skipped:
                continue
            if traversal.is_check(operation):
                self.facts = self._facts_at[operation.block]
                condition = self._refuted(operation.operands[0], lifted, inside)
            elif is_position(operation) or _is_clamped(operation):
                condition = all_of(map(lifted, self.claims_behind(operation.result)))
                if _is_clamped(operation) and not self._moves(self.of(operation.result)):
                    continue
            else:
                continue
            if condition is not None:
                found.append((operation, condition))
        self.facts = outer
        return found

    def _refuted(
        self, flag: ir.Value, lifted: Callable[[Claim], Condition | None], inside: set[ir.Block]
    ) -> Condition | None:
        """A condition under which `flag` is false in each iteration."""
        if traversal.home(flag) not in inside:
            return ((self.of(flag) * -1,),)
        if (arithmetic := overflowing(flag)) is not None:
            is_exact = self.is_exact(arithmetic)
            return all_of(map(lifted, self.claims_behind(arithmetic.result))) if is_exact else None
        maker = traversal.producer(flag)
        if maker is not None and maker.name in ("arith.ori", "arith.andi"):
            sides = (self._refuted(side, lifted, inside) for side in maker.operands)
            return all_of(sides) if maker.name == "arith.ori" else any_of(sides)
        if maker is None or maker.name != "arith.cmpi" or not integer_bits(maker.operands[0]):
            return None
        left, right = map(self.of, maker.operands)
        if predicate_of(maker) == "eq":
            ways = [left - right - 1, right - left - 1]
        else:
            ways = [] if (excess := self.excess(maker)) is None else [excess * -1 - 1]
        claims = [claim for value in maker.operands for claim in self.claims_behind(value)]
        is_false = any_of(lifted(Claim(way, self.facts)) for way in ways)
        return None if is_false is None else all_of([is_false, *map(lifted, claims)])

    def _testable(self, index: Index) -> Condition | None:
        """`index >= 0`, in comparisons whose own arithmetic cannot overflow."""
        if _bound_on_one(index):
            return ((index,),)

        def span(atom: Node) -> tuple[float, float]:
            low, high = self.ranges.span(atom)
            return max(low, -_SMALL), min(high, _SMALL)

        moving = index - index.offset
        if min(least_within(x, span) for x in (moving, moving * -1)) <= -(2**62):
            return None
        limits = [Index.of(atom) * sign + _SMALL for atom in index.operands for sign in (1, -1)]
        tests = [x for x in limits if least_within(x, self.ranges.span) < 0]
        if least_within(index * -1, span) > 0:
            return None
        return tuple((x,) for x in (*tests, *[index] * (least_within(index, span) < 0)))


def _is_clamped(operation: ir.Operation) -> bool:
    """Whether it gives a position that has been clamped."""
    if not is_position(operation):
        return is_clamp(operation) and isinstance(operation.result.type, ir.IndexType)
    maker = traversal.producer(operation.operands[0])
    return maker is not None and is_clamp(maker)


def _bound_on_one(index: Index) -> bool:
    return len(index.operands) == 1 and index.slope(index.operands[0]) in (1, -1)


def _variable(type_: ir.Type, atom: Node) -> ir.Value:
    value = atom.value if isinstance(atom, External) else ScalarWriter().value(atom)
    if not integer_bits(value):
        value = ops.value("arith.extui", [value], types.integer(64))
    return cast_integer(value, type_)


def _test(condition: Condition) -> ir.Value:
    i64, strictest = types.integer(64), {}
    for clause in sorted(condition, key=lambda clause: -clause[0].offset):
        strictest[clause if len(clause) > 1 else clause[0] - clause[0].offset] = clause
    variable = functools.cache(functools.partial(_variable, i64))

    def holds(index: Index) -> ir.Value:
        # The sign goes to the predicate, since the least integer has no negative.
        sign = -1 if next(k for term, k in index.terms.items() if term) < 0 else 1
        moving = (index - index.offset) * sign
        value = write_polynomial(moving, variable, lambda k: ops.constant(k, i64))
        return ops.compare(
            "sge" if sign > 0 else "sle", value, ops.constant(-index.offset * sign, i64)
        )

    flags = (ops.either(list(map(holds, clause))) for clause in strictest.values())
    return functools.reduce(
        lambda *pair: ops.value("arith.andi", pair), flags, ops.constant(1, types.integer(1))
    )


def _split(loop: ir.Operation, is_safe: ir.Value) -> None:
    """Moves `loop` into a branch, whose other side is a copy of it."""
    with ir.InsertionPoint(loop), loop.location:
        choice = ops.create("scf.if", [is_safe], list(loop.results.types), regions=2)
        for old, new in zip(loop.results, choice.results):
            old.replace_all_uses_with(new)
        with ops.block(choice.regions[1]):
            ops.create("scf.yield", list(loop.clone().results))
        with ops.block(choice.regions[0]):
            ir.InsertionPoint.current.insert(loop.detach_from_parent())
            ops.create("scf.yield", list(loop.results))
