"""Spells `x.shape = s` as an assignment to `x`, since the array in a variable keeps its shape."""

import ast

from barejax.capture.convert.names import bound_names, declared_names
from barejax.capture.convert.syntax import assign, at, load, operation, parameter_names

_VALUE = "_bj_shape"


class ShapeAssignments(ast.NodeTransformer):
    """Rewrites them for local variables. Whether one holds an array shows only when it runs."""

    def __init__(self) -> None:
        self._locals: set[str] = set()

    def _visit_scope(self, node: ast.AST, names: set[str]) -> ast.AST:
        outer, self._locals = self._locals, names
        self.generic_visit(node)
        self._locals = outer
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        names = parameter_names(node.args) | bound_names(node.body)
        for kind in (ast.Global, ast.Nonlocal):
            names -= declared_names(node.body, kind)
        return self._visit_scope(node, names)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return self._visit_scope(node, set())

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        names = [self._reshaped_variable(target) for target in node.targets]
        if not any(names):
            return [node]
        steps: list[ast.stmt] = [assign(_VALUE, node.value)]
        for name, target in zip(names, node.targets):
            steps.append(_reshaping(name) if name else ast.Assign([target], load(_VALUE)))
        return [at(step, node) for step in steps]

    def _reshaped_variable(self, target: ast.expr) -> str | None:
        match target:
            case ast.Attribute(ast.Name(name), "shape") if name in self._locals:
                return name
        return None


def _reshaping(name: str) -> ast.stmt:
    reshaped = operation("with_shape", load(name), load(_VALUE))
    rebound = ast.NamedExpr(ast.Name(name, ast.Store()), reshaped)
    return ast.Expr(operation("require_replaced", load(name), rebound))
