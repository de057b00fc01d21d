"""From a function to its converted twin, which shares its globals, closure and defaults."""

import ast
import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

from barejax.capture.convert import source
from barejax.capture.convert.declarations import Declarations, declare
from barejax.capture.convert.prepare import Preparer
from barejax.capture.convert.reshaping import ShapeAssignments
from barejax.capture.convert.statements import convert_function
from barejax.capture.convert.syntax import RUNTIME, define, parameters, place_everything
from barejax.core.errors import CompileError, Location

_MARK = object()  # The last constant of converted code.
_FRAMES_FOR_CHAINS = 16_000
_limit_lock = threading.RLock()  # The recursion limit belongs to the whole process.
_SEES_ITS_FRAME = frozenset(("locals", "eval", "exec"))


class NotConvertible(CompileError):
    """The function can only be run as it is."""


@dataclass(frozen=True)
class Conversion:
    code: CodeType
    tree: ast.FunctionDef

    def text(self) -> str:
        return ast.unparse(self.tree)

    def bind(self, original: FunctionType, runtime: Any) -> FunctionType:
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or ()))
        cells[RUNTIME] = CellType(runtime)
        closure = tuple(cells[name] for name in self.code.co_freevars)
        twin = FunctionType(self.code, original.__globals__, None, original.__defaults__, closure)
        twin.__kwdefaults__ = original.__kwdefaults__
        return twin


def convert(function: FunctionType, mode: str, declarations: Declarations = ()) -> Conversion:
    code = function.__code__
    with _room_for_chains():
        tree = _syntax(function, mode)
    tree.name, tree.decorator_list, tree.returns = "_bj_function", [], None
    tree.type_params = []  # type: ignore[attr-defined]
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for node in ast.walk(tree.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    tree = Preparer(_class_name(code)).visit(tree)
    tree = ShapeAssignments().visit(tree)
    declare(tree, declarations)
    tree = convert_function(tree)
    module = ast.Module([define("_bj_scope", parameters(RUNTIME, *code.co_freevars), [tree])], [])
    place_everything(module, code.co_firstlineno)
    flags = code.co_flags & source.POSTPONED_ANNOTATIONS
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    converted = next(c for c in source.nested_codes(compiled) if c.co_name == tree.name)
    tree.name = code.co_name.replace("<lambda>", "anonymous")
    return Conversion(_renamed(converted, code.co_name, code.co_qualname), tree)


@contextlib.contextmanager
def _room_for_chains() -> Iterator[None]:
    """Until it is flattened, a chain of `elif` is a tree as deep as it is long."""
    with _limit_lock:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + _FRAMES_FOR_CHAINS)
        try:
            yield
        finally:
            sys.setrecursionlimit(usual)


def _syntax(function: FunctionType, mode: str) -> ast.FunctionDef:
    code = function.__code__
    where = Location(code.co_filename, code.co_firstlineno)
    cannot = f"`{code.co_name}` cannot be converted"
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NotConvertible(f"{cannot}: it is `async`", where, "Compile a plain function.")
    tree = None
    if mode != "bytecode":
        try:
            tree = source.definition(code, function.__globals__)
        except source.NoSource as reason:
            if mode == "ast":
                remedy = 'Use capture="bytecode", which needs no source.'
                raise NotConvertible(f"{cannot}: {reason}", where, remedy) from None
    if tree is None:
        from barejax.capture.convert.bytecode import decompile

        try:
            tree = decompile(code)
        except CompileError as error:
            raise NotConvertible(error.cause, error.location or where, error.remedy) from None
    for node in ast.walk(tree):
        name = getattr(node.func, "id", None) if isinstance(node, ast.Call) else None
        if name in _SEES_ITS_FRAME and name not in function.__globals__ and name in code.co_names:
            remedy = 'Name the variables directly, or use capture="trace".'
            where = Location(code.co_filename, node.lineno)  # type: ignore[attr-defined]
            raise NotConvertible(f"{cannot}: it calls `{name}`", where, remedy)
    return tree


def _class_name(code: CodeType) -> str:
    """The innermost class around the definition, which decides how private names are spelled."""
    parts = code.co_qualname.split(".")
    for part, following in reversed(list(zip(parts, parts[1:]))):  # noqa: RUF007
        if not part.startswith("<") and following != "<locals>":
            return part
    return ""


def _renamed(code: CodeType, name: str, qualified: str) -> CodeType:
    """In tracebacks, each block goes by the name of the function that it came from."""
    if not code.co_name.startswith("_bj_"):
        name, qualified = code.co_name, f"{qualified}.<locals>.{code.co_name}"
    constants = tuple(
        _renamed(constant, name, qualified) if isinstance(constant, CodeType) else constant
        for constant in code.co_consts
    )
    return code.replace(co_name=name, co_qualname=qualified, co_consts=(*constants, _MARK))


def is_converted(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _MARK
