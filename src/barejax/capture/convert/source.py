"""Finds a function's syntax tree in its file, provided that the file still holds that function."""

import __future__

import ast
import copy
import functools
import linecache
import warnings
from types import CodeType
from typing import Any

from barejax.capture.convert.syntax import at, define, parse
from barejax.core.user_code import nested_codes

POSTPONED_ANNOTATIONS = __future__.annotations.compiler_flag


class NoSource(Exception):
    """Says why the source cannot be used."""


def definition(code: CodeType, module_globals: dict[str, Any]) -> ast.FunctionDef:
    lines = linecache.getlines(code.co_filename, module_globals)
    # Python 3.13 keeps the text of `python -c` under the name that `exec` also gives its code.
    if not lines or (code.co_filename == "<string>" and _find("".join(lines), code) is None):
        raise NoSource("its source is not available")
    node = _find("".join(lines), code)
    if node is None:
        # The module may have been reloaded since `linecache` read the file.
        linecache.checkcache(code.co_filename)
        node = _find("".join(linecache.getlines(code.co_filename, module_globals)), code)
    if node is None:
        raise NoSource("its file has changed since it was imported")
    node = copy.deepcopy(node)
    if isinstance(node, ast.Lambda):
        return at(define("_bj_lambda", node.args, [at(ast.Return(node.body), node.body)]), node)
    return node


def _find(text: str, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    flags = code.co_flags & POSTPONED_ANNOTATIONS
    for statement in _statements(text):
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        found = [node for node in ast.walk(statement) if _defines(node, code)]
        if not found:
            continue
        # Some tools compile a file statement by statement, which can give other instructions.
        units = (statement,), _statements(text)
        compiled = (_codes(unit, code.co_filename, flags) for unit in units)
        if any(_same(code, other) for codes in compiled for other in codes):
            return found[-1]  # type: ignore[return-value]
    return None


@functools.lru_cache(maxsize=16)
def _statements(text: str) -> tuple[ast.stmt, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(parse(text).body)
    except (SyntaxError, ValueError):
        return ()


@functools.lru_cache(maxsize=64)
def _codes(statements: tuple[ast.stmt, ...], file: str, flags: int) -> tuple[CodeType, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(ast.Module(list(statements), []), file, "exec", flags, True)
    except SyntaxError:
        return ()
    return tuple(nested_codes(module))


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name and _first_line(node) == code.co_firstlineno
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
        return False
    # Several lambdas may share a line: the body of this one spans all of its instructions.
    body: Any = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans: list[Any] = [span for span in code.co_positions() if span[3]]
    inside = all(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans)
    return node.lineno == code.co_firstlineno and bool(spans) and inside


def _same(code: CodeType, other: CodeType) -> bool:
    if (code.co_name, code.co_firstlineno) != (other.co_name, other.co_firstlineno):
        return False
    # pytest compiles `assert` its own way, so the instructions cannot be compared.
    if any("@pytest_ar" in inner.co_names for inner in nested_codes(code)):
        return True
    return list(map(_behaviour, nested_codes(code))) == list(map(_behaviour, nested_codes(other)))


def _behaviour(code: CodeType) -> tuple[Any, ...]:
    constants = [_constant(c) for c in code.co_consts if not isinstance(c, CodeType)]
    variables = code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_argcount, code.co_kwonlyargcount, constants, variables


def _constant(value: Any) -> Any:
    return value if isinstance(value, frozenset) else repr(value)
