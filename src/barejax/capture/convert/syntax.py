"""Small builders and queries for syntax trees."""

import ast
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

RUNTIME = "_bj"  # The name by which converted code knows `capture.intrinsics`.
RESULT = "_bj_outcome"
PENDING_RESULT = "_bj_result"  # Once this is set, the function runs no more of the user's code.
SINK = "_bj_sink"  # What takes the items of a comprehension or a generator.

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# By name, the functions that take a generator expression's items one by one, or all at once.
REDUCTIONS = ("sum", "any", "all", "min", "max", "next")
COLLECTORS = (
    *("list", "sorted", "deque", "extend", "fromiter", "fsum", "prod"),
    *("set", "frozenset", "dict", "Counter"),
)

Node = TypeVar("Node", bound=ast.AST)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def runtime(name: str) -> ast.Attribute:
    return ast.Attribute(load(RUNTIME), name, ast.Load())


def operation(name: str, /, *args: ast.expr, **constants: Any) -> ast.Call:
    """A call of the run-time library. Keywords that are empty are left out."""
    keywords = [ast.keyword(key, ast.Constant(value)) for key, value in constants.items() if value]
    return ast.Call(runtime(name), list(args), keywords)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(parameters(*names), body)


def define(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    # Python 3.11 has no type parameters, and keeps the field as a plain attribute.
    rest: dict[str, Any] = {"decorator_list": [], "returns": None, "type_params": []}
    return ast.FunctionDef(name=name, args=arguments, body=body or [ast.Pass()], **rest)


def parse(text: str) -> ast.Module:
    """`ast.parse`, which Python 3.11 fails if another thread parses at the same time."""
    for _ in range(100):
        with contextlib.suppress(SystemError):
            return ast.parse(text)
    return ast.parse(text)


def at(node: Node, source: ast.AST) -> Node:
    """`node`, placed where `source` starts."""
    if getattr(source, "lineno", None) is not None:
        ast.copy_location(node, source)
    return node


def place_everything(node: ast.AST, line: int = 1, column: int = 0) -> None:
    """Gives each node that has no position the start of its parent, and each an end."""
    if "lineno" in node._attributes:
        placed: Any = node
        if getattr(node, "lineno", None) is None:
            placed.lineno, placed.col_offset = line, column
        line, column = placed.lineno, getattr(node, "col_offset", None) or 0
        placed.col_offset = column
        end = getattr(node, "end_lineno", None), getattr(node, "end_col_offset", None)
        if None in end or end < (line, column):
            placed.end_lineno, placed.end_col_offset = line, column
    for child in ast.iter_child_nodes(node):
        place_everything(child, line, column)


def callee_name(node: ast.Call) -> str | None:
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)


def parameter_names(arguments: ast.arguments) -> set[str]:
    starred = [arg for arg in (arguments.vararg, arguments.kwarg) if arg]
    return {
        a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred)
    }


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in this scope or its comprehensions: not the bodies of definitions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, FUNCTIONS):
            pending += [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            pending += getattr(node, "decorator_list", [])
        elif isinstance(node, ast.ClassDef):
            pending += [*node.bases, *node.keywords, *node.decorator_list]
        else:
            pending += ast.iter_child_nodes(node)


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in in_scope(nodes))


def suspends(nodes: Iterable[ast.AST]) -> bool:
    return contains(nodes, ast.Yield, ast.YieldFrom, ast.Await)
