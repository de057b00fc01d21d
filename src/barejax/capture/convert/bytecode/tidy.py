"""Rewrites a structured body into valid syntax, spelled as a person would spell it."""

import ast
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from barejax.capture.convert.bytecode import nodes
from barejax.capture.convert.bytecode.inlining import splice
from barejax.capture.convert.bytecode.nodes import assign, beside, has_role, load, negate, store

_LEAVING = (ast.Return, ast.Raise, ast.Break, ast.Continue)


def tidy(body: list[ast.stmt], names: Iterator[str]) -> list[ast.stmt]:
    module = ast.Module(body, [])
    _Expressions().visit(module)
    reads = Counter(n.id for n in ast.walk(module) if nodes.is_temporary(n) and _is_read(n))
    _drop_final_returns(module.body)
    return _Statements(reads, names).suite(module.body)


def _is_read(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Load)


def _drop_final_returns(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Return) and last.value is None:
        body.pop()
        _drop_final_returns(body)
    elif isinstance(last, ast.If | ast.With):
        _drop_final_returns(last.body)
        _drop_final_returns(getattr(last, "orelse", []))


class _Expressions(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        """Undoes constant folding where the constant has no literal."""
        value: Any = node.value
        if isinstance(value, tuple | frozenset):
            parts = [self.visit(beside(ast.Constant(part), node)) for part in value]
            display = ast.Tuple(parts, ast.Load()) if isinstance(value, tuple) else ast.Set(parts)
            return beside(display, node)
        if (type(value) is int and value < 0) or (
            type(value) is float and math.copysign(1, value) < 0
        ):
            return beside(ast.UnaryOp(ast.USub(), ast.Constant(-value)), node)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return node if len(node.values) > 1 else node.values[0]

    def _display(self, node: ast.List | ast.Set | ast.Tuple) -> ast.expr:
        """CPython builds `[1, 2, 3]` as `[*(1, 2, 3)]`."""
        elements: list[ast.expr] = []
        for element in node.elts:
            constant = isinstance(element, ast.Starred) and isinstance(element.value, ast.Constant)
            new = self.visit(element)
            elements += getattr(new.value, "elts", [new]) if constant else [new]
        node.elts = elements
        splice(node)
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        self.generic_visit(node)
        splice(node)
        return node

    visit_List = visit_Set = visit_Tuple = _display

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        packed: Any = node.args[0] if node.args else None
        if has_role(packed, "spliced") and isinstance(packed.value, ast.Tuple):
            node.args = packed.value.elts
        packed = node.keywords[0] if node.keywords else None
        if has_role(packed, "spliced") and isinstance(packed.value, ast.Dict):
            node.keywords = [
                beside(ast.keyword(getattr(key, "value", None), value), value)
                for key, value in zip(packed.value.keys, packed.value.values)
            ]
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        self.generic_visit(node)
        parts: list[ast.expr] = []
        for part in node.values:
            inner = part.value if isinstance(part, ast.FormattedValue) else None
            if has_role(part, "spliced") and isinstance(inner, ast.JoinedStr):
                parts += inner.values
            elif has_role(part, "spliced") and isinstance(inner, ast.Constant):
                parts += [inner] if inner.value else []
            else:
                parts.append(part)
        node.values = parts
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        """A conversion and the formatting of its result are one field."""
        self.generic_visit(node)
        match node:
            case ast.FormattedValue(
                conversion=-1,
                value=ast.JoinedStr([ast.FormattedValue(format_spec=None) as inner]),
            ) if inner.conversion != -1 and not has_role(node, "spliced"):
                node.value, node.conversion = inner.value, inner.conversion
        return node


class _Statements:
    def __init__(self, reads: Counter[str], names: Iterator[str]) -> None:
        self.reads = reads
        self.names = names

    def suite(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for statement in statements:
            if isinstance(statement, ast.For):
                self._take_iterable(statement, done)
            done += self._statement(statement)
            self._share_value(done)
        return done

    def _take_iterable(self, loop: ast.For, before: list[ast.stmt]) -> None:
        last: Any = before[-1] if before else None
        if nodes.definition(last) and nodes.same_temporary(last.targets[0], loop.iter):
            loop.iter = last.value
            before.pop()

    def _share_value(self, done: list[Any]) -> None:
        """`t = e; a[i] = t; b = t` is `a[i] = b = e`."""
        source = done[-1].value if isinstance(done[-1], ast.Assign) else None
        if not nodes.is_temporary(source) or len(done) <= (count := self.reads[source.id]):
            return
        first, *stores = done[-count - 1 :]
        if not all(isinstance(each, ast.Assign) for each in (first, *stores)):
            return
        sources = [first.targets[-1], *(each.value for each in stores)]
        if all(nodes.same_temporary(source, each) for each in sources):
            first.targets[-1:] = [target for each in stores for target in each.targets]
            del done[-count:]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.If():
                return self._if(node)
            case ast.For() | ast.While():
                node.body, node.orelse = self._body(node.body), self.suite(node.orelse)
            case ast.With():
                node.body = self._body(node.body)
                target = node.items[0].optional_vars
                if nodes.is_temporary(target) and not self.reads[target.id]:
                    node.items[0].optional_vars = None
            case ast.Try():
                node.body = self._body(node.body)
                for handler in node.handlers:
                    handler.body = self._body(handler.body)
                    handler.name = handler.name if self.reads[handler.name or ""] else None
            case ast.Assign(value=nodes.InPlace() as value):
                name = next(self.names)
                update = nodes.make(
                    ast.AugAssign, target=store(name), op=value.op, value=value.right
                )
                steps = [
                    assign(store(name), value.left),
                    update,
                    assign(node.targets[0], load(name)),
                ]
                return [beside(step, node) for step in steps]
            case ast.Assign():
                while isinstance(node.value, ast.NamedExpr):
                    node.targets.insert(0, node.value.target)
                    node.value = node.value.value
        return [node]

    def _body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.suite(statements) or [ast.Pass()]

    def _if(self, node: ast.If) -> list[ast.stmt]:
        body, orelse = self.suite(node.body), self.suite(node.orelse)
        if orelse and (not body or _is_guard(orelse, body)):
            node.test, body, orelse = negate(node.test), orelse, body
        node.body, node.orelse = body or [ast.Pass()], []
        if message := _assertion(body):
            return [beside(ast.Assert(negate(node.test), *message[1:]), body[0]), *orelse]
        if body and isinstance(body[-1], _LEAVING):
            return [node, *orelse]
        node.orelse = orelse
        return [node]


def _is_guard(orelse: list[ast.stmt], body: list[ast.stmt]) -> bool:
    """Whether `orelse` should be the arm that is written first."""
    if isinstance(orelse[-1], _LEAVING) != isinstance(body[-1], _LEAVING):
        return isinstance(orelse[-1], _LEAVING)
    lines = [getattr(arm[0], "lineno", 0) for arm in (orelse, body)]
    return bool(_assertion(orelse)) or lines[0] < lines[1]


def _assertion(body: list[ast.stmt]) -> list[ast.expr]:
    """The exception's class and its message, if any, where `body` is a failing `assert`."""
    match body:
        case [ast.Raise(exc=ast.Call(func=error, args=message))] if has_role(error, "assertion"):
            return [error, *message]
        case [ast.Raise(exc=ast.Name() as error)] if has_role(error, "assertion"):
            return [error]
    return []
