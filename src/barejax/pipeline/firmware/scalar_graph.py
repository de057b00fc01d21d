"""Scalar expressions in which equal nodes are one, and constants are worked out."""

import numpy as np

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.pipeline.kernel import code_size, evaluation, expression
from barejax.pipeline.kernel.expression import Apply, External, Index, Load, Node

_COMMUTATIVE = ("arith.addf", "arith.mulf", "arith.addi", "arith.muli")
_LITERAL = 2  # Instructions, for a float that is loaded from beside the code.


class ScalarGraph:
    """Makes nodes, and counts the instructions of code for those that are not structural zeros."""

    def __init__(self, target: Target) -> None:
        self.cost, self._target = 0, target
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._numbers: dict[Node, np.ndarray] = {}
        self._zeros: set[Node] = set()

    def number(self, node: Node) -> np.ndarray | None:
        if isinstance(node, Index):
            return None if node.constant is None else np.array(node.constant, np.int64)
        return self._numbers.get(node)

    def constant(self, number: np.ndarray | float, type_: ir.Type | None) -> Node:
        dtype = evaluation.dtype_of(type_)
        if type_ is None or dtype is None:
            return expression.constant(np.asarray(number).item(), type_)
        items = np.asarray(number).astype(dtype)
        if (key := (dtype, items.tobytes())) not in self._nodes:
            self._nodes[key] = node = expression.constant(items.item(), type_)
            self._numbers[node] = items
            if dtype.kind == "f" and items == 0:
                self._zeros.add(node)
            self.cost += _LITERAL * (dtype.kind == "f")
        return self._nodes[key]

    def external(self, value: ir.Value) -> Node:
        items = evaluation.items_of(value)
        if items is not None and not np.isnan(items):
            return self.constant(items, expression.node_type(value.type))
        return self._nodes.setdefault((value,), External(value))

    def load(self, access: Load) -> Node:
        key = (access.source, *access.operands)
        self.cost += key not in self._nodes
        return self._nodes.setdefault(key, access)

    def apply(self, node: Apply) -> Node:
        """The node that stands for it. Its operands must be from this graph."""
        numbers = [x for x in map(self.number, node.operands) if x is not None]
        if len(numbers) == len(node.operands):
            if (items := evaluation.apply(node, numbers)) is not None:
                return self.constant(items, node.type)
        elif (simpler := self._simplified(node)) is not None:
            return simpler
        operands = frozenset(node.operands) if node.name in _COMMUTATIVE else node.operands
        key = (node.name, operands, node.type, *(node.attributes or {}).items())
        if key not in self._nodes:
            self._nodes[key] = node
            self._count(node)
        return self._nodes[key]

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        return self.apply(Apply("arith.select", (condition, if_true, if_false), if_true.type))

    def equal(self, index: Index, number: int) -> Node:
        test = expression.compare("eq", index, Index.of(number))
        assert isinstance(test, Apply)
        return self.apply(test)

    def _simplified(self, node: Apply) -> Node | None:
        if node.name == "arith.select":
            condition, if_true, if_false = node.operands
            if (flag := self.number(condition)) is not None or if_true is if_false:
                return if_true if flag else if_false
        elif node.name == "arith.mulf":
            for factor, other in (node.operands, node.operands[::-1]):
                if self.number(factor) == 1:
                    return other
        return None

    def _count(self, node: Apply) -> None:
        zeros = [x in self._zeros for x in node.operands]
        if node.name in ("arith.addf", "arith.subf", "arith.negf", "arith.mulf") and any(zeros):
            if all(zeros) or node.name == "arith.mulf":
                self._zeros.add(node)
        else:
            self.cost += code_size.instructions([node], self._target)
