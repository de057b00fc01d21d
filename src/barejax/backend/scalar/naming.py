"""Gives values the names that the user's source has for them.

Tracing keeps only the position of each operation. So a value that leaves the Python statement at
its position is taken to be what that statement assigns. Names are for the reader alone.
"""

import ast
import functools
import linecache
from typing import NamedTuple

from barejax.backend.scalar.program import (
    ArrayValue,
    For,
    If,
    Procedure,
    Statement,
    Value,
    While,
    Write,
    walk,
)
from barejax.core.errors import Location


class Assignment(NamedTuple):
    """What is known of the Python statement at some position."""

    line: int  # Its first.
    target: str = ""
    is_loop: bool = False  # `target` is then the loop's variable.
    is_item: bool = False  # It assigns to an item of `target`.


def _name_of(target: ast.expr) -> str:
    match target:
        case ast.Name():
            return target.id
        case ast.Attribute():
            return target.attr
        case ast.Subscript():
            return _name_of(target.value)
    return ""


@functools.lru_cache(maxsize=16)
def _statements(text: str) -> dict[int, ast.stmt]:
    """For each line, the innermost statement that holds it."""
    try:
        nodes = [x for x in ast.walk(ast.parse(text)) if isinstance(x, ast.stmt)]
    except (SyntaxError, ValueError):
        return {}
    return {line: x for x in nodes for line in range(x.lineno, (x.end_lineno or x.lineno) + 1)}


def assignment_at(location: Location | None) -> Assignment | None:
    if location is None:
        return None
    node = _statements("".join(linecache.getlines(location.file))).get(location.line)
    if isinstance(node, ast.For):
        counts = ast.unparse(node.iter).partition("(")[0].endswith("range")
        return Assignment(node.lineno, _name_of(node.target).strip("_") * counts, is_loop=True)
    if not isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return Assignment(node.lineno if node and not hasattr(node, "body") else location.line)
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
        place = location.line, location.column - 1
        pairs = zip(target.elts, node.value.elts)
        target = [target, *(a for a, b in pairs if (b.lineno, b.col_offset) <= place)][-1]
    return Assignment(node.lineno, _name_of(target), is_item=isinstance(target, ast.Subscript))


def name_values(procedure: Procedure) -> None:
    statements = list(walk(procedure.body or ()))
    at = functools.cache(assignment_at)
    origins = {value: at(x.location) for x in statements for value in x.outputs()}
    for statement in statements:
        here = at(statement.location)
        leaving = _handed_on(statement)
        for value in statement.inputs():
            origin = origins.get(value)
            if origin and not (origin.is_loop or origin.is_item or isinstance(value, ArrayValue)):
                is_kept = origin != here or (value in leaving and not _is_kernel(statement, here))
                value.name = value.name or origin.target * is_kept
        if isinstance(statement, Write) and here and not here.is_loop:
            statement.array.name = statement.array.name or here.target
    for statement in reversed(statements):
        here = at(statement.location)
        if isinstance(statement, For) and here and here.is_loop and not statement.is_independent:
            statement.counter.name = here.target
        for variable, sources in _variables(statement):
            variable.name = next((x.name for x in (*sources, variable) if x.name), "")


def _is_kernel(statement: Statement, here: Assignment | None) -> bool:
    """Whether a loop is a part of an expression, as that of a sum is."""
    return isinstance(statement, For) and bool(here and not here.is_loop)


def _handed_on(statement: Statement) -> set[Value]:
    return {x for _, sources in _variables(statement) for x in sources}


def _variables(statement: Statement) -> list[tuple[Value, tuple[Value, ...]]]:
    if isinstance(statement, For | While):
        return [(x.variable, (x.following,)) for x in statement.carries]
    return list(statement.results.items()) if isinstance(statement, If) else []
