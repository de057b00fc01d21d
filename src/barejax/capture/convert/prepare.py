"""Spells out what depends on a function's place in its class, and `match`."""

import ast
from collections.abc import Iterable, Iterator

from barejax.capture.convert.chains import Alternative, ChainFlattener
from barejax.capture.convert.syntax import assign, at, load, operation


class Preparer(ChainFlattener):
    """Leaves code that means the same when its blocks move into functions of their own."""

    def __init__(self, class_name: str) -> None:
        super().__init__()
        self._class_name = class_name.lstrip("_")
        self._self_name = ""
        self._matches = 0

    def _mangle(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{self._class_name}{name}" if is_private and self._class_name else name

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = self._mangle(node.id)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.arg = self._mangle(node.arg)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = self._mangle(node.attr)
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self._class_name = self._class_name, node.name.lstrip("_")
        fields = [item for item in node.body if isinstance(item, ast.AnnAssign)]
        node.body = [
            x for item in node.body for x in ([item] if item in fields else self.block([item]))
        ]
        self._class_name = outer
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        positional = [*node.args.posonlyargs, *node.args.args]
        outer, self._self_name = self._self_name, positional[0].arg if positional else ""
        self.generic_visit(node)
        self._self_name = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super"
        if is_super and not node.args and self._self_name:
            node.args = [load("__class__"), load(self._self_name)]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(at(plain, node))

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        self._matches += 1
        subject = f"_bj_subject{self._matches}"
        cases, default = [], list[ast.stmt]()
        for case in node.cases:
            test = _test(case.pattern, load(subject))
            if case.guard:
                test = ast.BoolOp(ast.And(), [test, case.guard])
            if isinstance(test, ast.Constant):
                default = case.body
            else:
                cases.append(Alternative(test, case.body, case.pattern))
        return [at(assign(subject, node.subject), node), *self.chain(cases, default)]


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchOr):
        return ast.BoolOp(ast.Or(), [_test(option, subject) for option in pattern.patterns])
    if isinstance(pattern, ast.MatchSequence):
        return _all(_sequence_tests(pattern.patterns, subject))
    if isinstance(pattern, ast.MatchMapping):
        return _all(_mapping_tests(pattern, subject))
    if isinstance(pattern, ast.MatchClass):
        return _all(_class_tests(pattern, subject))
    assert isinstance(pattern, ast.MatchAs)
    test = _test(pattern.pattern, subject) if pattern.pattern else ast.Constant(True)
    return _all([test, *_binding(pattern.name, subject)])


def _all(tests: Iterable[ast.expr]) -> ast.expr:
    first, *others = tests
    return ast.BoolOp(ast.And(), [first, *others]) if others else first


def _binding(name: str | None, value: ast.expr) -> Iterator[ast.expr]:
    if name is not None:
        # A list of one item is true whatever the item.
        yield ast.List([ast.NamedExpr(ast.Name(name, ast.Store()), value)], ast.Load())


def _sequence_tests(parts: list[ast.pattern], subject: ast.expr) -> Iterator[ast.expr]:
    has_star = any(isinstance(part, ast.MatchStar) for part in parts)
    yield operation("is_sequence", subject, ast.Constant(len(parts) - has_star), or_more=has_star)
    shift = 0
    for position, part in enumerate(parts):
        if isinstance(part, ast.MatchStar):
            counts, shift = map(ast.Constant, (position, len(parts) - position - 1)), len(parts)
            yield from _binding(part.name, operation("items_between", subject, *counts))
        else:
            yield _test(part, ast.Subscript(subject, ast.Constant(position - shift), ast.Load()))


def _mapping_tests(pattern: ast.MatchMapping, subject: ast.expr) -> Iterator[ast.expr]:
    yield operation("has_keys", subject, *pattern.keys)
    for key, part in zip(pattern.keys, pattern.patterns):
        yield _test(part, ast.Subscript(subject, key, ast.Load()))
    yield from _binding(pattern.rest, operation("other_items", subject, *pattern.keys))


def _class_tests(pattern: ast.MatchClass, subject: ast.expr) -> Iterator[ast.expr]:
    yield operation("is_instance", subject, pattern.cls, *map(ast.Constant, pattern.kwd_attrs))
    for position, part in enumerate(pattern.patterns):
        yield _test(part, operation("positional", subject, pattern.cls, ast.Constant(position)))
    for name, part in zip(pattern.kwd_attrs, pattern.kwd_patterns):
        yield _test(part, ast.Attribute(subject, name, ast.Load()))
