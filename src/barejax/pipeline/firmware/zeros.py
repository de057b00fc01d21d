"""Folds the structural zeros of scalar code, and keeps IEEE's answers.

`0 * x` is NaN where `x` is not finite, so the folded code comes with a test, and the original runs
if that fails. Folding can also change the sign of a zero, which is put right where it could show.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.firmware.scalar_graph import ScalarGraph
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Node

_SUMS = ("arith.addf", "arith.subf")
# The sign of a zero operand decides at most the sign of a zero result.
_PASS_SIGNS = (*_SUMS, "arith.mulf", "arith.negf", "arith.select", "arith.extf", "arith.truncf")
_IGNORE_SIGNS = ("arith.cmpf", "math.absf", "math.cos", "math.exp", "arith.fptosi")
# Their results are finite only if their operands are.
_STICKY = (*_SUMS, "arith.mulf", "arith.negf", "math.absf", "math.sqrt")
_WORTH_A_TEST = 16  # Instructions saved, for a second copy of the code.


class Folded(NamedTuple):
    """Formulas that hold wherever `condition` does, or always if there is none."""

    values: list[Node]
    condition: Node | None
    order: list[Node]  # Their operations as the program has them, which keeps few values alive.


class _Form(NamedTuple):
    node: Node
    assumes: int = 0  # A bit for each number that must be finite.


@dataclass(frozen=True)
class _Forms:
    """Two formulas for one node. The `loose` one may be a zero of the other sign."""

    loose: _Form
    exact: _Form
    is_never_negative_zero: bool = False


def fold_zeros(roots: Sequence[Node], graph: ScalarGraph) -> Folded:
    plain, tested = (_Folder(graph, may_assume).fold(roots) for may_assume in (False, True))

    def cost(folded: Folded) -> int:
        return expression.cost(
            expression.postorder([*folded.values, *filter(None, [folded.condition])])
        )

    return tested if cost(tested) + _WORTH_A_TEST <= cost(plain) else plain


class _Folder:
    def __init__(self, graph: ScalarGraph, may_assume: bool) -> None:
        self._graph, self._may_assume = graph, may_assume
        self._forms: dict[Node, _Forms] = {}
        self._bits: dict[Node, int] = {}  # For each number that is taken to be finite.
        self._divisors: dict[Node, int] = {}  # The bit of `0 / x`, for each `x`.

    def fold(self, roots: Sequence[Node]) -> Folded:
        in_order = sorted(expression.postorder(roots), key=lambda node: node.serial)
        for node in expression.postorder(in_order):
            self._forms[node] = self._fold(node)
        values = [self._forms[root].exact for root in roots]
        nodes = [value.node for value in values]
        live = set(expression.postorder(nodes))
        made = (x.node for forms in self._forms.values() for x in (forms.loose, forms.exact))
        order: list[Node] = [x for x in made if x in live and isinstance(x, Apply) and x.operands]
        return Folded(nodes, self._test(nodes, _assumed(values)), order)

    def _rebuilt(self, node: Node, operands: Sequence[_Form]) -> _Form:
        nodes = [operand.node for operand in operands]
        if any(new is not old for new, old in zip(nodes, node.operands)):
            node = node.rebuilt(nodes)
            node = self._graph.apply(node) if isinstance(node, Apply) else node
        return _Form(node, _assumed(operands))

    def _fold(self, node: Node) -> _Forms:
        forms = [self._forms[operand] for operand in node.operands]
        name, exact = getattr(node, "name", ""), self._rebuilt(node, [x.exact for x in forms])
        if (number := self._graph.number(node)) is not None:
            return _Forms(exact, exact, bool(number != 0) or math.copysign(1, number) > 0)
        operands = [x.loose for x in forms]
        if name == "arith.divf":
            operands[1] = forms[1].exact
        elif name not in (*_PASS_SIGNS, *_IGNORE_SIGNS):
            return _Forms(exact, exact)
        loose = self._without_zeros(node, operands) or self._rebuilt(node, operands)
        numbers = [self._graph.number(x) for x in node.operands]
        is_offset = name in _SUMS and any(x is not None and x != 0 for x in numbers)
        if is_offset or name in _IGNORE_SIGNS or loose.node is exact.node:
            exact = loose
        # A sum is a negative zero only if both terms are.
        signs = [x.is_never_negative_zero for x in forms]
        rules = {"arith.addf": any(signs), "arith.subf": signs[0], "arith.select": all(signs[1:])}
        is_never_negative_zero = is_offset or rules.get(name, False)
        if is_never_negative_zero and exact is not loose:
            terms = loose.node, self._graph.constant(0.0, node.type)
            exact = _Form(self._graph.apply(Apply("arith.addf", terms, node.type)), loose.assumes)
        return _Forms(loose, exact, is_never_negative_zero)

    def _without_zeros(self, node: Node, operands: Sequence[_Form]) -> _Form | None:
        name, graph = getattr(node, "name", ""), self._graph
        numbers = [graph.number(operand.node) for operand in operands]
        if name not in (*_SUMS, "arith.mulf", "arith.divf") or all(x is not None for x in numbers):
            return None
        if not any(zeros := [x is not None and x == 0 for x in numbers]):
            return None
        other, assumes = operands[bool(zeros[0])].node, _assumed(operands)
        if name == "arith.subf" and zeros[0]:
            return _Form(graph.apply(Apply("arith.negf", [other], node.type)), assumes)
        if name in _SUMS:
            return _Form(other, assumes)
        if not self._may_assume or (name == "arith.divf" and not zeros[0]):
            return None
        finite = other if name == "arith.mulf" else self._rebuilt(node, operands).node
        bit = self._bits.setdefault(finite, 1 << len(self._bits))
        if name == "arith.divf":
            self._divisors[other] = self._divisors.get(other, 0) | bit
        return _Form(graph.constant(0.0, node.type), assumes | bit)

    def _test(self, values: list[Node], assumed: int) -> Node | None:
        """Few numbers need testing, since most are finite if one that comes of them is."""
        implies: dict[Node, int] = {}
        for node in expression.postorder(
            [*values, *(x for x, k in self._bits.items() if k & assumed)]
        ):
            name, bits = getattr(node, "name", ""), self._bits.get(node, 0)
            if name == "arith.divf":
                bits |= implies[node.operands[0]] | self._divisors.get(node.operands[1], 0)
            for operand in node.operands if name in _STICKY else ():
                bits |= implies[operand]
            implies[node] = bits
        sums: dict[ir.Type | None, Node] = {}  # One that overflows only costs time.
        while assumed:
            best = max(implies, key=lambda x: (implies[x] & assumed).bit_count())
            assumed &= ~implies[best]
            earlier = sums.get(best.type)
            sums[best.type] = Apply("arith.addf", (earlier, best), best.type) if earlier else best
        tests = list(map(_is_finite, sums.values()))
        return functools.reduce(expression.both, tests) if tests else None


def _assumed(forms: Sequence[_Form]) -> int:
    return functools.reduce(int.__or__, (form.assumes for form in forms), 0)


def _is_finite(number: Node) -> Node:
    difference = Apply("arith.subf", (number, number), number.type)
    ordered = {"predicate": ops.integer_attribute(ops.FLOAT_PREDICATES.index("ord"))}
    return Apply("arith.cmpf", (difference, difference), types.integer(1), ordered)
