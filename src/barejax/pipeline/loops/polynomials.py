"""Reads a function's integers as polynomials in sizes and loop counters.

An integer is one as long as it cannot have wrapped around, so `i + 1 < n + 1` follows from `i < n`.
"""

import contextlib
from collections.abc import Iterator

from barejax.core.limits import LONGEST_AXIS
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of, integer_bits, is_true, predicate_of
from barejax.pipeline.kernel.expression import Dimension, External, Index
from barejax.pipeline.kernel.shapes import Shapes, homes, index_arithmetic
from barejax.pipeline.loops.counted_loops import stride_of
from barejax.pipeline.loops.ranges import Claim, Ends, Extreme, Fact, Ranges

EXTREMES = ("arith.minsi", "arith.maxsi")
_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci")
# For `a predicate b`: the sign and the margin in `sign * (b - a) >= margin`.
_ORDERINGS = {"slt": (1, 1), "sle": (1, 0), "sgt": (-1, 1), "sge": (-1, 0)}
_MOST_TERMS = 8
_MOST_FACTS = 8  # The innermost ones.


class Polynomials:
    """A walk through a function that bounds each integer. Subclasses act on what it finds."""

    def __init__(self, function: ir.Operation) -> None:
        self.body, self.shapes = traversal.body_of(function), Shapes(function)
        self.ranges = Ranges()
        self.facts: tuple[Fact, ...] = ()  # Of the place that the walk has reached.
        self._values: dict[ir.Value, Index] = {}

    def of(self, value: ir.Value) -> Index:
        if value not in self._values:
            self._values[value] = Index.of(External(value))
        return self._values[value]

    def holds(self, index: Index) -> bool:
        return self.ranges.holds(index, self.facts)

    def claims_behind(self, value: ir.Value) -> tuple[Claim, ...]:
        """What has been supposed for `value` to be its polynomial."""
        return ()

    def fits(self, index: Index, bits: int, longest: int = LONGEST_AXIS) -> bool:
        half, least = 1 << (bits - 1), self.ranges.least
        return least(index, longest) >= -half and least(index * -1, longest) > -half

    def is_exact(self, arithmetic: ir.Operation) -> bool:
        """Whether a sum or a difference has not wrapped around."""
        operands = [self.of(operand) for operand in arithmetic.operands]
        return index_arithmetic(arithmetic.name, operands) == self.of(arithmetic.result)

    def excess(self, comparison: ir.Operation) -> Index | None:
        """What is at least zero exactly where `comparison` holds, if there is such a thing."""
        if not integer_bits(comparison.operands[0]):
            return None
        left, right = map(self.of, comparison.operands)
        predicate = predicate_of(comparison)
        if predicate in ("eq", "ne"):
            sides = (left - right, right - left)
            gap = next((side for side in sides if self.ranges.least(side) >= 0), None)
            return gap and (gap - 1 if predicate == "ne" else gap * -1)
        if predicate[0] == "u" and self.holds(left) and self.holds(right):
            predicate = "s" + predicate[1:]
        if predicate not in _ORDERINGS:
            return None
        sign, margin = _ORDERINGS[predicate]
        return (right - left) * sign - margin

    def visit(self, block: ir.Block) -> None:
        for operation in traversal.operations(block):
            if operation.name in traversal.CONTROL_FLOW:
                self.visit_regions(operation)
            elif len(operation.results) == 1:
                self.visit_scalar(operation)

    def visit_scalar(self, operation: ir.Operation) -> None:
        if integer_bits(operation.result) and (index := self.evaluate(operation)) is not None:
            self._values[operation.result] = index

    def evaluate(self, operation: ir.Operation) -> Index | None:
        name, operands, result = operation.name, list(operation.operands), operation.result
        if name == "arith.constant":
            return Index.of(operation.attributes["value"].value)
        if name == "tensor.dim":
            size = self.shapes.index(result)
            return size if all(isinstance(atom, Dimension) for atom in size.operands) else None
        if not name.startswith("arith.") or not all(map(integer_bits, operands)):
            return None
        known = [self.of(operand) for operand in operands]
        if name in EXTREMES:
            return self._extreme(result, name == "arith.minsi", known[0], known[1])
        index = known[0] if name in _CASTS else index_arithmetic(name, known)
        if index is None or len(index.terms) > _MOST_TERMS:
            return None
        # Arithmetic on `index` values is on sizes, which do not wrap.
        is_size = isinstance(result.type, ir.IndexType)
        return index if is_size or self.fits(index, integer_bits(result)) else None

    def _extreme(self, result: ir.Value, is_minimum: bool, left: Index, right: Index) -> Index:
        atom, ranges = External(result), self.ranges
        ranges.extremes[atom] = Extreme(is_minimum, (left, right))
        if not self.claims_behind(result):
            pick, (low, high) = min if is_minimum else max, ranges.span(atom)
            least = pick(ranges.least(side) for side in (left, right))
            greatest = pick(-ranges.least(side * -1) for side in (left, right))
            ranges.spans[atom] = int(max(low, least)), int(min(high, greatest))
        return Index.of(atom)

    def visit_regions(self, operation: ir.Operation) -> None:
        first, *rest = traversal.blocks(operation)
        if operation.name == "scf.if":
            self._visit_branch(operation)
            return
        if operation.name == "scf.for":
            start, stop = list(operation.operands)[:2]
            self.count(first.arguments[0], start, stop, 1)
        self.visit(first)
        for body in rest:
            with self._given(self._bound_while(operation)):
                self.visit(body)

    def count(self, counter: ir.Value, start: ir.Value, limit: ir.Value, stride: int) -> None:
        """`counter` moves from `start` in the direction of `stride`, and stops short of `limit`."""
        atom, ends = External(counter), (self.of(start), self.of(limit) - stride)
        self.ranges.counters[atom] = Ends(*ends[::stride])
        self._values[counter] = Index.of(atom)

    @contextlib.contextmanager
    def _given(self, facts: list[Fact]) -> Iterator[None]:
        outer = self.facts
        self.facts = (*outer, *facts)[-_MOST_FACTS:]
        yield
        self.facts = outer

    def _facts_from(self, condition: ir.Value, wanted: bool) -> list[Fact]:
        facts = []
        for test, outcome in _settled_by(condition, wanted):
            if (excess := self.excess(test)) is not None and excess.operands:
                claims = tuple(x for value in test.operands for x in self.claims_behind(value))
                facts.append(Fact(excess if outcome else excess * -1 - 1, claims))
        return facts

    def _visit_branch(self, branch: ir.Operation) -> None:
        first, *rest = sides = traversal.blocks(branch)
        raises = traversal.raises(first)
        for side, wanted in zip(sides, (True, False)):
            # No pass moves a load out of a branch, so the condition holds wherever it runs.
            with self._given([] if raises else self._facts_from(branch.operands[0], wanted)):
                self.visit(side)
        for block in rest if raises else ():
            for result, value in zip(branch.results, traversal.terminator(block).operands):
                if integer_bits(value) and block not in homes([self.of(value)]):
                    self.pass_on(value, result)
        # Only outside loops and branches is a check sure to stay ahead of all that follows it.
        if raises and branch.block == self.body:
            self._learn_from(branch)

    def pass_on(self, value: ir.Value, result: ir.Value) -> None:
        self._values[result] = self.of(value)

    def _learn_from(self, check: ir.Operation) -> None:
        """After `np.zeros(n)`, `n` is known to be a size."""
        test = traversal.producer(check.operands[0])
        if test is None or test.name != "arith.cmpi" or predicate_of(test) not in ("slt", "sgt"):
            return
        value, limit = test.operands[0], constant_of(test.operands[1])
        atom = None if limit is None or self.claims_behind(value) else self.of(value).atom
        if limit is None or not isinstance(atom, External):
            return
        low, high = map(int, self.ranges.span(atom))
        is_floor = predicate_of(test) == "slt"
        self.ranges.spans[atom] = (max(low, limit), high) if is_floor else (low, min(high, limit))
        # The same holds for `n` after `np.zeros(n + 1)`, whose sum cannot have wrapped around.
        maker = traversal.producer(atom.value)
        step = stride_of(maker.operands[0], atom.value) if maker and len(maker.operands) else None
        if maker and step and Polynomials.fits(self, Index.of(atom) - step, integer_bits(value)):
            self._values[maker.operands[0]] = Index.of(atom) - step

    def _bound_while(self, loop: ir.Operation) -> list[Fact]:
        """Finds the values that step by one towards a fixed limit, which the condition tests.

        Returns what else the condition says of the values that the body gets.
        """
        before, after = traversal.blocks(loop)
        condition, *passed = traversal.terminator(before).operands
        tests = [test for test, outcome in _settled_by(condition, True) if outcome]
        for value, inside in zip(passed, after.arguments):
            if integer_bits(value) and value in before.arguments:
                self._values[inside] = Index.of(External(inside))
        for initial, argument, last in zip(*traversal.loop_carries(loop)):
            if argument not in passed:
                continue
            inside = after.arguments[passed.index(argument)]
            stride = stride_of(inside, last) or 0
            for test in tests if stride in (1, -1) else ():
                moving, limit = test.operands
                is_fixed = traversal.home(limit) != before
                is_towards = _ORDERINGS.get(predicate_of(test)) == (stride, 1)
                if moving == argument and is_fixed and is_towards:
                    self.count(inside, initial, limit, stride)
        renamed = {
            self.of(value).atom: self.of(inside)
            for value, inside in zip(passed, after.arguments)
            if integer_bits(value) and value in before.arguments
        }
        facts = []
        for fact in self._facts_from(condition, True):
            index = fact.index.rebuilt([renamed.get(x, x) for x in fact.index.operands])
            # A load that a fixed test protects could be hoisted out of the loop.
            if before not in (blocks := homes([index])) and after in blocks:
                claims = (claim for x in after.arguments for claim in self.claims_behind(x))
                facts.append(Fact(index, (*fact.claims, *claims)))
        return facts


def _settled_by(condition: ir.Value, wanted: bool) -> list[tuple[ir.Operation, bool]]:
    """The comparisons whose outcome follows from that of `condition`, each with its own."""
    found, pending = [], [(condition, wanted)]
    for value, outcome in pending:
        maker = traversal.producer(value)
        if maker is None or len(pending) > 4 * _MOST_FACTS:
            continue
        operands = list(maker.operands)
        if maker.name == "arith.cmpi":
            found.append((maker, outcome))
        elif maker.name == ("arith.andi" if outcome else "arith.ori"):
            pending += [(side, outcome) for side in operands]
        elif maker.name == "arith.xori" and is_true(operands[1]):
            pending.append((operands[0], not outcome))
        elif maker.name == "arith.select" and operands[0] == operands[1 + outcome]:
            # Python's `a and b` is `b if a else a`, and `a or b` likewise.
            pending += [(operands[0], outcome), (operands[2 - outcome], outcome)]
    return found
