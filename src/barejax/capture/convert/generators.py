"""Splits a generator function into the one that Python runs and one that calls back."""

import ast
import copy

from barejax.capture.convert.syntax import (
    SINK,
    at,
    define,
    in_scope,
    load,
    operation,
    parameters,
)


def pulled(function: ast.FunctionDef, names: list[str]) -> ast.FunctionDef:
    """The generator as it is, with plain parameters of these `names`."""
    return at(define("_bj_pulled", parameters(*names), function.body), function)


def pushing(function: ast.FunctionDef, names: list[str]) -> ast.FunctionDef | None:
    """A function that hands each item to its first argument, and returns if that says so.

    None if the generator uses what it is sent, or what another one returns.
    """
    body, nodes = copy.deepcopy(function.body), list(in_scope(function.body))
    statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
    if any(isinstance(x, ast.Yield | ast.YieldFrom) and x not in statements for x in nodes):
        return None
    body = [_Pushes().visit(statement) for statement in body]
    return at(define("_bj_pushing", parameters(SINK, *names), body), function)


class _Pushes(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        match node.value:
            case ast.Yield(value):
                return _push(value or ast.Constant(None), node)
            case ast.YieldFrom(items):
                item = ast.Name("_bj_yielded", ast.Store())
                return at(ast.For(item, items, [_push(load(item.id), node)], []), node)
        return node


def _push(item: ast.expr, source: ast.stmt) -> ast.stmt:
    stops = at(operation("emit", load(SINK), item), source)
    return at(ast.If(stops, [at(ast.Return(None), source)], []), source)
