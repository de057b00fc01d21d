"""Rebuilds a function, and the functions, lambdas and comprehensions inside it."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

from barejax.capture.convert.bytecode import nodes, opcodes
from barejax.capture.convert.bytecode.blocks import build_blocks
from barejax.capture.convert.bytecode.flow import flow_graph
from barejax.capture.convert.bytecode.folding import fold
from barejax.capture.convert.bytecode.nodes import Position, Unrecoverable, beside, make
from barejax.capture.convert.bytecode.structure import structure
from barejax.capture.convert.bytecode.tidy import tidy
from barejax.core.errors import CompileError, Location

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_REMEDY = (
    "Define the function in a file, so that its source can be read, "
    'or use capture="trace" if it does not branch on run-time values.'
)


def decompile(code: CodeType) -> ast.FunctionDef:
    """A definition that does what `code` does, with the positions of the original source.

    Its parameters have no defaults or annotations: those belong to the function object. Free
    variables that it assigns are declared `nonlocal`.
    """
    try:
        if code.co_name in _COMPREHENSIONS or not code.co_flags & inspect.CO_OPTIMIZED:
            raise Unrecoverable("it is not the code of a function")
        names = (f"{nodes.TEMPORARY}{number}" for number in itertools.count())
        name = code.co_name if code.co_name.isidentifier() else "_lambda"
        tree = _Scope(code, names, frozenset()).definition(name, _parameters(code))
        _check(tree)
    except Unrecoverable as error:
        location = Location(code.co_filename, error.line or code.co_firstlineno)
        cause = f"cannot recover `{code.co_name}` from its bytecode: {error}"
        raise CompileError(cause, location, _REMEDY) from None
    _name_temporaries(tree, code)
    _inherit_positions(tree, Position(code.co_firstlineno, code.co_firstlineno, 0, 0))
    return tree


class _Scope(ast.NodeTransformer):
    """One code object. As a transformer, it replaces the `Function` nodes of its body."""

    def __init__(self, code: CodeType, names: Iterator[str], enclosing: frozenset[str]) -> None:
        if code.co_flags & _ASYNCHRONOUS:
            line = code.co_firstlineno
            raise Unrecoverable("it contains `async` code", Position(line, line, 0, 0))
        self.code = code
        self.names = names
        self.enclosing = enclosing
        self.instructions = opcodes.read(code)

    def _nested(self, code: CodeType) -> "_Scope":
        variables = (*self.code.co_varnames, *self.code.co_cellvars, *self.code.co_freevars)
        return _Scope(code, self.names, self.enclosing.union(variables))

    def _body(self) -> list[ast.stmt]:
        if self.code.co_name == "<genexpr>":
            for each in self.instructions:
                each.op = "yield_element" if each.op == "yield_" else each.op
        graph = flow_graph(self.instructions, self.code.co_name == "<lambda>")
        entry = build_blocks(graph, self.names)
        fold(entry)
        return [self.visit(each) for each in tidy(structure(entry, self.names), self.names)]

    def definition(self, name: str, parameters: ast.arguments) -> ast.FunctionDef:
        body = self._body()
        body = [*self._declarations(body), *body] or [ast.Pass()]
        if isinstance(docstring := next(iter(self.code.co_consts), None), str):
            body.insert(0, ast.Expr(ast.Constant(docstring)))
        function = make(ast.FunctionDef, name=name, args=parameters, body=body, decorator_list=[])
        vars(function).update(returns=None, type_comment=None, type_params=[])
        return function

    def _variables(self, *ops: str) -> set[str]:
        """The names that `ops` touch here, or from a comprehension, which shares this scope."""
        found = {each.arg for each in self.instructions if each.op in ops}
        for constant in self.code.co_consts:
            if isinstance(constant, CodeType) and constant.co_name in _COMPREHENSIONS:
                own = {*constant.co_varnames, *constant.co_cellvars}
                found |= self._nested(constant)._variables(*ops) - own
        return found

    def _declarations(self, body: list[ast.stmt]) -> Iterator[ast.stmt]:
        code = self.code
        shadowed = self.enclosing & _globals_read(code) - {*code.co_varnames, *code.co_cellvars}
        if names := self._variables("store_global", "delete_global") | (
            shadowed - set(code.co_freevars)
        ):
            yield ast.Global(sorted(names))
        assigned = self._variables("store", "delete")
        if names := assigned.intersection(code.co_freevars):
            yield ast.Nonlocal(sorted(names))
        # Code that CPython dropped as unreachable may have made a name local, or this a generator.
        hidden = self._variables("hide_variable")  # Those of inlined comprehensions.
        own = [node for statement in body for node in _own_nodes(statement)]
        names_used = [node for node in own if isinstance(node, ast.Name)]
        read = {name.id for name in names_used if isinstance(name.ctx, ast.Load)}
        bound = {name.id for name in names_used if isinstance(name.ctx, ast.Store)}
        bound |= assigned - hidden
        bound |= {node.arg for node in ast.walk(_parameters(code)) if isinstance(node, ast.arg)}
        local = (read | self._variables("load") - hidden) - self._variables("load_global")
        local &= set(code.co_varnames)
        local |= set(code.co_cellvars) - hidden
        dead: list[ast.stmt] = [
            nodes.assign(nodes.store(name), ast.Constant(None))
            for name in sorted(local - bound - set(code.co_freevars))
        ]
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own)
        if code.co_flags & inspect.CO_GENERATOR and not yields:
            dead.append(ast.Expr(ast.Yield(None)))
        if dead:
            yield ast.If(ast.Constant(False), dead, [])

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """`f = decorator(<code of a def>)` is a definition."""
        decorators, value = [], node.value
        while isinstance(value, ast.Call) and len(value.args) == 1:
            decorators.append(value.func)
            value = value.args[0]
        target = node.targets[0]
        is_def = isinstance(value, nodes.Function) and value.code.co_name.isidentifier()
        if not (is_def and isinstance(value, nodes.Function) and isinstance(target, ast.Name)):
            return self.generic_visit(node)
        parameters, returns = self._signature(value)
        function = self._nested(value.code).definition(target.id, parameters)
        function.decorator_list = [self.visit(decorator) for decorator in decorators]
        function.returns = returns
        return ast.copy_location(function, node)

    def visit_Function(self, node: nodes.Function) -> ast.expr:
        if node.code.co_name == "<lambda>":
            match self._nested(node.code)._body():
                case [ast.Return(value=ast.expr() as value)]:
                    return beside(ast.Lambda(self._signature(node)[0], value), node)
        raise Unrecoverable(f"`{node.code.co_name}` cannot be rebuilt", node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not (isinstance(function, nodes.Function) and function.code.co_name in _COMPREHENSIONS):
            return self.generic_visit(node)
        match self._nested(function.code)._body():
            case [ast.Return(ast.ListComp() | ast.SetComp() | ast.DictComp() as found)]:
                comprehension: Any = found
            case [nodes.Produce(element=[element], generators=[_, *_] as generators)]:
                comprehension = beside(ast.GeneratorExp(element, generators), node)
            case _:
                raise Unrecoverable("this comprehension cannot be rebuilt", node)
        comprehension.generators[0].iter = self.visit(node.args[0])
        return comprehension

    def _signature(self, node: nodes.Function) -> tuple[ast.arguments, ast.expr | None]:
        """The parameters with their defaults and annotations, and the result's annotation."""
        self.generic_visit(node)
        operands: list[Any] = [node.defaults, node.keyword_defaults, node.annotations]
        if not all(isinstance(operand, ast.Tuple | ast.Dict | None) for operand in operands):
            raise Unrecoverable(f"the defaults of `{node.code.co_name}` cannot be rebuilt", node)
        defaults, by_keyword, annotated = operands
        parameters = _parameters(node.code)
        parameters.defaults = defaults.elts if defaults else []
        if by_keyword:
            given = {key.value: value for key, value in zip(by_keyword.keys, by_keyword.values)}
            parameters.kw_defaults = [given.get(each.arg) for each in parameters.kwonlyargs]
        pairs = annotated.elts if annotated else []
        annotations = {key.value: value for key, value in zip(pairs[::2], pairs[1::2])}
        for each in ast.iter_child_nodes(parameters):
            if isinstance(each, ast.arg):
                each.annotation = annotations.get(each.arg)
        return parameters, annotations.get("return")


def _parameters(code: CodeType) -> ast.arguments:
    names = (ast.arg(name) for name in code.co_varnames)
    positional = list(itertools.islice(names, code.co_argcount))
    keyword_only = list(itertools.islice(names, code.co_kwonlyargcount))
    return ast.arguments(
        posonlyargs=positional[: code.co_posonlyargcount],
        args=positional[code.co_posonlyargcount :],
        vararg=next(names) if code.co_flags & inspect.CO_VARARGS else None,
        kwonlyargs=keyword_only,
        kw_defaults=[None] * len(keyword_only),
        kwarg=next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None,
        defaults=[],
    )


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _globals_read(code: CodeType) -> set[str]:
    instructions = (each for inner in _code_objects(code) for each in opcodes.read(inner))
    return {each.arg for each in instructions if each.op == "load_global"}


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and its parts, short of those that are in a scope of their own."""
    yield node
    if not isinstance(node, ast.FunctionDef | ast.Lambda) and not hasattr(node, "generators"):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _check(tree: ast.AST) -> None:
    """Refuses a tree that still holds something that Python has no syntax for."""
    indices: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript):
            indices.update([node.slice, *getattr(node.slice, "elts", [])])
        stray_slice = isinstance(node, ast.Slice) and node not in indices
        if stray_slice or isinstance(node, nodes.InPlace | nodes.Produce):
            raise Unrecoverable("this expression cannot be rebuilt", node)


def _name_temporaries(tree: ast.AST, code: CodeType) -> None:
    taken = {
        name
        for inner in _code_objects(code)
        for name in (*inner.co_names, *inner.co_varnames, *inner.co_cellvars, *inner.co_freevars)
    }
    free = (f"_t{number}" for number in itertools.count() if f"_t{number}" not in taken)
    chosen: dict[str, str] = {}
    for node in ast.walk(tree):
        field = "id" if isinstance(node, ast.Name) else "name"
        name = getattr(node, field, None)
        if name and name.startswith(nodes.TEMPORARY):
            chosen[name] = chosen.get(name) or next(free)
            setattr(node, field, chosen[name])


def _inherit_positions(node: ast.AST, outer: Position) -> None:
    """What has no position, such as a `break` or a flag, takes that of the code before it."""
    if "lineno" in node._attributes:
        if not hasattr(node, "lineno"):
            vars(node).update(outer._asdict())
        outer = nodes.position_of(node)
    for child in ast.iter_child_nodes(node):
        _inherit_positions(child, outer)
        if isinstance(child, ast.stmt):
            outer = nodes.position_of(child)
