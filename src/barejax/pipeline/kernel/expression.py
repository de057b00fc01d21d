"""Scalar expressions over loop counters.

Index arithmetic is kept as polynomials, so that strides, sizes and overlaps can be read off it.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model

_serials = itertools.count()
_flattened = itertools.chain.from_iterable
_NO_AXES: frozenset[Axis] = frozenset()


class Node:
    """A scalar expression. `axes` holds the loop counters that it depends on."""

    __slots__ = ("axes", "operands", "serial", "type")

    def __init__(self, operands: tuple[Node, ...], type_: ir.Type | None) -> None:
        self.operands = operands
        self.type = type_  # None stands for `index`.
        self.serial = next(_serials)
        axes = _NO_AXES
        for operand in operands:
            if not operand.axes <= axes:
                axes = axes | operand.axes
        self.axes: frozenset[Axis] = axes

    def rebuilt(self, operands: Sequence[Node]) -> Node:
        return self


class Axis(Node):
    """A loop counter, from 0 to `extent`."""

    __slots__ = ("extent", "reduced")

    def __init__(self, extent: Index, reduced: bool = False) -> None:
        super().__init__((), None)
        self.extent = extent
        self.reduced = reduced
        self.axes = frozenset((self,))


class External(Node):
    """An SSA value from outside the loops."""

    __slots__ = ("value",)

    def __init__(self, value: ir.Value) -> None:
        type_ = value.type
        super().__init__((), None if isinstance(type_, ir.IndexType) else type_)
        self.value = value


class Dimension(Node):
    """The run-time size of an axis of a tensor or memref, where nothing more is known of it."""

    __slots__ = ("axis", "source")

    def __init__(self, source: ir.Value, axis: int) -> None:
        super().__init__((), None)
        self.source = source
        self.axis = axis


class Accumulator(Node):
    """The running value of one of a reduction's results."""

    __slots__ = ()

    def __init__(self, type_: ir.Type | None, reduced: Iterable[Axis]) -> None:
        super().__init__((), type_)
        self.axes = frozenset(reduced)


class Previous(Node):
    """What an output held before the kernel wrote it."""

    __slots__ = ("output",)

    def __init__(self, output: int, target: Node) -> None:
        super().__init__((), target.type)
        self.output = output
        self.axes = target.axes


class Apply(Node):
    """An operation with one result and no effect."""

    __slots__ = ("attributes", "location", "name")

    def __init__(
        self,
        name: str,
        operands: Sequence[Node],
        type_: ir.Type | None,
        attributes: dict[str, ir.Attribute] | None = None,
        location: ir.Location | None = None,
    ) -> None:
        super().__init__(tuple(operands), type_)
        self.name = name
        self.attributes = attributes
        self.location = location

    def rebuilt(self, operands: Sequence[Node]) -> Node:
        return Apply(self.name, operands, self.type, self.attributes, self.location)


class Load(Node):
    """An element of an array. Where `guard` is false, memory is not touched and it is zero."""

    __slots__ = ("guard", "indices", "source")

    def __init__(
        self, source: Any, indices: Iterable[Node], type_: ir.Type | None, guard: Node | None = None
    ) -> None:
        self.source = source
        self.indices = tuple(map(Index.of, indices))
        self.guard = guard
        super().__init__(self.indices if guard is None else (*self.indices, guard), type_)

    def rebuilt(self, operands: Sequence[Node]) -> Load:
        guard = None if self.guard is None else operands[-1]
        return Load(self.source, operands[: len(self.indices)], self.type, guard)


Monomial = tuple[Node, ...]


def _serial(node: Node) -> int:
    return node.serial


class Index(Node):
    """A polynomial with integer coefficients. Two are equal if they have the same terms."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        """It keeps `terms`, which must not change."""
        if not all(terms.values()):
            terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self.terms, self._hash = terms, 0
        super().__init__(tuple(dict.fromkeys(_flattened(terms))), None)
        self.constant: int | None = None if self.operands else terms.get((), 0)

    @staticmethod
    def of(item: int | Node) -> Index:
        if type(item) is Index:
            return item
        return Index({(item,): 1}) if isinstance(item, Node) else _number(item)

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if type(other) is Index:
            return self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __add__(self, other: int | Node) -> Index:
        return self._plus(Index.of(other), 1)

    def __sub__(self, other: int | Node) -> Index:
        return self._plus(Index.of(other), -1)

    def _plus(self, other: Index, times: int) -> Index:
        if not other.terms:
            return self
        if self.constant is not None and other.constant is not None:
            return _number(self.constant + times * other.constant)
        terms = dict(self.terms)
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + times * factor
        return Index(terms)

    def __mul__(self, other: int | Node) -> Index:
        other = Index.of(other)
        for index, times in ((self, other.constant), (other, self.constant)):
            if times is not None:
                return index._times(times)
        terms: dict[Monomial, int] = {}
        for right, right_factor in other.terms.items():
            for left, left_factor in self.terms.items():
                monomial = tuple(sorted(left + right, key=_serial))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return Index(terms)

    def _times(self, number: int) -> Index:
        if self.constant is not None:
            return _number(self.constant * number)
        if number == 1:
            return self
        return Index({monomial: factor * number for monomial, factor in self.terms.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def atom(self) -> Node | None:
        """The one node that this is, if it is no more than that."""
        if len(self.terms) == 1 and self.terms.get(self.operands[:1]) == 1 and self.operands:
            return self.operands[0]
        return None

    def is_multiple_of(self, number: int) -> bool:
        return all(factor % number == 0 for factor in self.terms.values())

    def slope(self, atom: Node) -> Index:
        """The factor of `atom`, where it stands in the polynomial itself."""
        terms = {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                terms[monomial[:at] + monomial[at + 1 :]] = factor
        return Index(terms)

    def rebuilt(self, operands: Sequence[Node]) -> Index:
        if self.atom is not None:
            return Index.of(operands[0])
        replacement = dict(zip(self.operands, map(Index.of, operands)))
        terms: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            for atoms, times in product(replacement[atom] for atom in monomial).terms.items():
                terms[atoms] = terms.get(atoms, 0) + factor * times
        return Index(terms)

    def typical_value(self) -> float:
        return sum(self._typical_terms().values())

    def estimate(self) -> float:
        """Its likely value as a size. What a counter leaves of an axis, `n - k`, is half of it."""
        if self.constant is not None:
            return float(self.constant)
        terms = self._typical_terms()
        kept = sum(term for monomial, term in terms.items() if term > 0 or not monomial)
        total = sum(terms.values())
        return max(total, kept / 2) if total < kept else total

    def _typical_terms(self) -> dict[Monomial, float]:
        terms = self.terms.items()
        return {atoms: math.prod(map(_estimate, atoms), start=float(k)) for atoms, k in terms}


@functools.lru_cache(maxsize=4096)
def _number(value: int) -> Index:
    return Index({(): int(value)})


ZERO = Index.of(0)
ONE = Index.of(1)


def _estimate(atom: Node) -> float:
    if isinstance(atom, Apply) and len(atom.operands) == 2:
        left, right = (Index.of(operand) for operand in atom.operands)
        if atom.name == "arith.minsi":
            # What is left of an axis after some tiles has no useful estimate.
            sizes = [x for x in (left.typical_value(), right.typical_value()) if x > 0]
            return min(sizes, default=cost_model.TYPICAL_SIZE)
        if atom.name == "arith.maxsi":
            return max(left.estimate(), right.estimate())
        if "div" in atom.name and right.constant:
            return left.estimate() / right.constant
    return cost_model.TYPICAL_SIZE


def product(factors: Iterable[Index]) -> Index:
    result = ONE
    for factor in factors:
        result = result * factor
    return result


def iterations(axes: Iterable[Axis]) -> float:
    """The likely number, of a nest of loops over `axes`."""
    return volume(axis.extent for axis in axes)


def volume(shape: Iterable[Index]) -> float:
    """The likely number of elements."""
    result = 1.0
    for size in shape:
        result *= max(size.estimate(), 1)
    return result


def row_major_strides(shape: Sequence[Index]) -> list[Index]:
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


def address(indices: Sequence[Index], strides: Sequence[Index]) -> Index:
    return sum((index * stride for index, stride in zip(indices, strides)), ZERO)


def postorder(roots: Iterable[Node], skip: Container[Node] = ()) -> list[Node]:
    """Every node under `roots` once, operands first. It does not recurse: chains may be long."""
    order: list[Node] = []
    seen: set[Node] = set()
    parents: list[tuple[Node, Iterator[Node]]] = []
    pending = iter(roots)
    while True:
        for node in pending:
            if node in seen or node in skip:
                continue
            seen.add(node)
            if node.operands:
                parents.append((node, pending))
                pending = iter(node.operands)
                break
            order.append(node)
        else:
            if not parents:
                return order
            node, pending = parents.pop()
            order.append(node)


def rewrite(
    roots: Sequence[Node],
    replacements: Mapping[Any, Node],
    visit: Callable[[Load], Node] | None = None,
) -> list[Node]:
    """Puts nodes in place of others, and `visit(load)` in place of each load, operands first."""
    new: dict[Node, Node] = {}
    for node in postorder(roots):
        result = replacements.get(node)
        if result is None:
            result = node
            if node.operands:
                operands = [new[operand] for operand in node.operands]
                if any(map(operator.is_not, operands, node.operands)):
                    result = node.rebuilt(operands)
            if visit and isinstance(result, Load):
                result = visit(result)
        new[node] = result
    return [new[root] for root in roots]


def loads_in(roots: Iterable[Node]) -> list[Load]:
    return [node for node in postorder(roots) if isinstance(node, Load)]


def mlir_type(node: Node) -> ir.Type:
    return types.index() if node.type is None else node.type


def node_type(type_: ir.Type) -> ir.Type | None:
    return None if isinstance(type_, ir.IndexType) else type_


def compare(predicate: str, left: Node, right: Node) -> Node:
    number = ops.integer_attribute(ops.INTEGER_PREDICATES.index(predicate))
    return Apply("arith.cmpi", (left, right), types.integer(1), {"predicate": number})


@overload
def both(left: Node | None, right: Node) -> Node: ...
@overload
def both(left: Node | None, right: Node | None) -> Node | None: ...
def both(left: Node | None, right: Node | None) -> Node | None:
    if left is None or right is None:
        return left or right
    return Apply("arith.andi", (left, right), left.type)


def negated(condition: Node) -> Node:
    return Apply("arith.xori", (condition, constant(1, condition.type)), condition.type)


def select(condition: Node, if_true: Node, if_false: Node) -> Node:
    if if_true is if_false:
        return if_true
    return Apply("arith.select", (condition, if_true, if_false), if_true.type)


def constant(number: Any, type_: ir.Type | None) -> Node:
    if type_ is None:
        return Index.of(number)
    if isinstance(type_, ir.ComplexType):
        parts = [constant(part, type_.element_type) for part in (number.real, number.imag)]
        return Apply("complex.create", parts, type_)
    return Apply("arith.constant", (), type_, {"value": ops.scalar_attribute(number, type_)})


def cost(nodes: Iterable[Node]) -> int:
    """Roughly, the instructions that computing these nodes takes, without loads and addresses."""
    return sum(
        cost_model.instructions(node.name)
        for node in nodes
        if isinstance(node, Apply) and node.type is not None
    )
