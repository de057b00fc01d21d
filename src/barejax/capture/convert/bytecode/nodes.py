"""Syntax nodes that exist only during decompilation, and helpers to build and inspect trees."""

import ast
from types import CodeType
from typing import Any, NamedTuple, TypeGuard, TypeVar

Node = TypeVar("Node", bound=ast.AST)

# No identifier starts with this, so temporaries cannot be taken for the user's variables.
TEMPORARY = "$"


class Position(NamedTuple):
    lineno: int
    end_lineno: int
    col_offset: int
    end_col_offset: int


class Unrecoverable(Exception):
    """Bytecode that has no tree. `decompile` adds the file and the remedy."""

    def __init__(self, cause: str, where: Position | ast.AST | None = None) -> None:
        super().__init__(cause)
        self.line: int | None = getattr(where, "lineno", None)


class InPlace(ast.expr):
    """The value that `left op= right` stores."""

    _fields = ("left", "op", "right")
    left: ast.expr
    op: ast.operator
    right: ast.expr


class Function(ast.expr):
    """A nested code object made into a function. Its operands are a tuple, a dict and a tuple."""

    _fields = ("defaults", "keyword_defaults", "annotations")
    code: CodeType
    defaults: ast.expr | None = None
    keyword_defaults: ast.expr | None = None
    annotations: ast.expr | None = None


class Produce(ast.stmt):
    """Adds an element to a comprehension, once for each turn of `generators`."""

    _fields = ("into", "element", "generators")
    into: ast.expr | None  # None in a generator expression.
    element: list[ast.expr]  # A value, or a key and a value.
    generators: list[ast.comprehension]


def make(kind: type[Node], **fields: Any) -> Node:
    """A node whose missing attributes are allowed; the constructors of 3.13 warn about them."""
    node = kind.__new__(kind)
    vars(node).update(fields)
    return node


def mark(node: Node, role: str) -> Node:
    """Records that the compiler, and not the user, wrote `node`, and what for."""
    vars(node)["role"] = role
    return node


def has_role(node: ast.AST | None, role: str) -> bool:
    return getattr(node, "role", None) == role


def place(node: Node, position: Position) -> Node:
    """Gives a position to each part of `node` that has none."""
    if "lineno" in node._attributes:
        if hasattr(node, "lineno"):
            return node
        vars(node).update(position._asdict())
    for child in ast.iter_child_nodes(node):
        place(child, position)
    return node


def position_of(node: ast.AST) -> Position:
    return Position(*(getattr(node, name) for name in Position._fields))


def beside(node: Node, other: ast.AST) -> Node:
    return place(node, position_of(other)) if hasattr(other, "lineno") else node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(target: ast.expr, value: ast.expr) -> ast.Assign:
    return ast.Assign(targets=[target], value=value)


def is_temporary(node: ast.AST | None) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and node.id.startswith(TEMPORARY)


def is_atom(node: ast.AST | None) -> bool:
    """Whether evaluating `node` earlier, later or twice makes no difference."""
    return is_temporary(node) or isinstance(node, ast.Constant)


def same_temporary(one: ast.AST, other: ast.AST) -> bool:
    return is_temporary(one) and is_temporary(other) and one.id == other.id


def definition(statement: ast.AST) -> tuple[str, ast.expr] | None:
    """The name and the value, if `statement` assigns one temporary."""
    if isinstance(statement, ast.Assign) and is_temporary(target := statement.targets[0]):
        return target.id, statement.value
    return None


def replace_child(parent: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for name, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, name, new)
        elif isinstance(value, list):
            value[:] = [new if item is old else item for item in value]


def negate(test: ast.expr) -> ast.expr:
    """An expression of the opposite truth. `<` does not become `>=`: they differ on NaN."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and len(test.ops) == 1 and isinstance(test.ops[0], ast.Is):
        return beside(ast.Compare(test.left, [ast.IsNot()], test.comparators), test)
    return beside(ast.UnaryOp(ast.Not(), test), test)


def connect(kind: type[ast.boolop], left: ast.expr, right: ast.expr) -> ast.expr:
    """`left and right`, or `left or right`, without nesting."""
    values = []
    for side in (left, right):
        flat = isinstance(side, ast.BoolOp) and isinstance(side.op, kind)
        values += side.values if isinstance(side, ast.BoolOp) and flat else [side]
    return beside(ast.BoolOp(kind(), values), left)
