"""Rewrites expressions into calls of the intrinsics."""

import ast
import dis
from typing import Any

from barejax.capture.convert.names import bound_names, read_names
from barejax.capture.convert.syntax import (
    COLLECTORS,
    REDUCTIONS,
    RUNTIME,
    SINK,
    at,
    callee_name,
    load,
    operation,
    parameter_names,
    suspends,
    thunk,
)

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Is: "is",
    ast.IsNot: "is_not",
    ast.In: "in",
    ast.NotIn: "not_in",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
_ITEMS = "_bj_items"
_ITERATION_HELPERS = frozenset(
    ("enumerate", "zip", "reversed", "count", "product", "ndindex", "ndenumerate")
)


def target_pattern(target: ast.expr) -> Any:
    """How an assignment takes its value apart: None, or a tuple with "*" for a starred name."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(target_pattern, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


def _is_runtime(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == RUNTIME


def _keeps_own_scope(node: Any) -> bool:
    """A closure must see a comprehension's own variable, which `_clauses` makes for each item."""
    inner = [part for child in ast.iter_child_nodes(node) for part in ast.walk(child)]
    calls = [part for part in inner if isinstance(part, ast.Call)]
    # These calls are done with their generator or key when they return.
    finished = {
        part
        for call in calls
        if callee_name(call) in (*REDUCTIONS, *COLLECTORS)
        for part in (*call.args[:1], *(keyword.value for keyword in call.keywords))
    }
    own = bound_names(clause.target for clause in node.generators)
    closures = (x for x in inner if isinstance(x, ast.Lambda | ast.GeneratorExp))
    has_closure = any(x not in finished and not own.isdisjoint(read_names(x)) for x in closures)
    binds = any(isinstance(part, ast.NamedExpr) for part in inner)
    return has_closure or binds or suspends([node]) or any(c.is_async for c in node.generators)


def _is_folded(node: ast.expr) -> bool:
    """Whether CPython makes one constant of it, as of `2**64 - 1`. That is exact in any meaning."""
    kinds = ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
    if not all(
        isinstance(x, kinds) or (isinstance(x, ast.Constant) and type(x.value) in (int, float))
        for x in ast.walk(node)
    ):
        return False
    code = compile(ast.unparse(node), "<constant>", "eval")
    return not any(step.opname.startswith("BINARY") for step in dis.get_instructions(code))


class ExpressionConverter(ast.NodeVisitor):
    """Builds new nodes, and never changes the old ones, which may be shared."""

    def visit(self, node: ast.AST) -> Any:
        converted = super().visit(node)
        return at(converted, node) if isinstance(converted, ast.expr) else converted

    def generic_visit(self, node: ast.AST) -> Any:
        def convert(field: Any) -> Any:
            if isinstance(field, list):
                return [convert(item) for item in field]
            return self.visit(field) if isinstance(field, ast.AST) else field

        fields = {name: convert(field) for name, field in ast.iter_fields(node)}
        return at(type(node)(**fields), node)

    def test(self, node: ast.expr) -> ast.expr:
        """Converts an expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not suspends([node]):
            name = "both" if isinstance(node.op, ast.And) else "either"
            first, *others = map(self.test, node.values)
            return at(operation(name, first, *map(thunk, others)), node)
        return self.visit(node)

    def constant_test(self, node: ast.expr, place: str) -> ast.expr:
        return at(operation("constant_truth", self.test(node), ast.Constant(place)), node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """Converts what a loop runs over, so that `zip` and kin keep their structure."""
        if not isinstance(node, ast.Call) or callee_name(node) not in _ITERATION_HELPERS:
            return self.visit(node)
        call = operation("combine", self.visit(node.func), *map(self.iterable, node.args))
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return at(call, node)

    def iterator(self, node: ast.expr, target: ast.expr) -> ast.expr:
        return at(operation("iterate", self.visit(node), pattern=target_pattern(target)), node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if _is_folded(node):
            return node
        name = ast.Constant(OPERATORS[type(node.op)])
        return operation("binary", name, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return operation("not_", self.test(node.operand))
        return operation("unary", ast.Constant(OPERATORS[type(node.op)]), self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        names = tuple(OPERATORS[type(op)] for op in node.ops)
        left, *others = map(self.visit, [node.left, *node.comparators])
        if len(names) == 1:
            return operation("compare", ast.Constant(names[0]), left, others[0])
        if suspends([node]):
            return ast.Compare(left, node.ops, others)
        return operation("chain", ast.Constant(names), left, *map(thunk, others))  # type: ignore[arg-type]

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if suspends([node]):
            return self.generic_visit(node)
        first, *others = map(self.visit, node.values)
        return operation(
            "and_" if isinstance(node.op, ast.And) else "or_", first, *map(thunk, others)
        )

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if suspends([node]):
            return self.generic_visit(node)
        arms = thunk(self.visit(node.body)), thunk(self.visit(node.orelse))
        return operation("choose", self.test(node.test), *arms)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        # The expression may end up in a lambda, from where only a closure reaches the variable.
        name = node.target.id
        return operation("bind", ast.Constant(name), thunk(load(name)), self.visit(node.value))

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        body = self.visit(node.body)
        if names := sorted(bound_names([node.body]) - parameter_names(node.args)):
            body = ast.Call(thunk(body, *names), [ast.Constant(None) for _ in names], [])
        return operation("defined", at(ast.Lambda(self.visit(node.args), body), node))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _is_runtime(node):
            return node
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return operation("attribute", owner, ast.Constant(node.attr))
        return ast.Attribute(operation("Attributes", owner), node.attr, node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        items = operation("Items", self.visit(node.value))
        return ast.Subscript(items, self.visit(node.slice), node.ctx)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return ast.Starred(operation("iterate", self.visit(node.value)), node.ctx)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return ast.YieldFrom(operation("iterate", self.visit(node.value)))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return operation("guarded_text", self._formatted(node, "shown"))

    def _formatted(self, node: ast.expr, intrinsic: str) -> ast.expr:
        """An f-string or a part of one, each of whose values passes through `intrinsic`."""
        if isinstance(node, ast.JoinedStr):
            return at(ast.JoinedStr([self._formatted(x, intrinsic) for x in node.values]), node)
        if not isinstance(node, ast.FormattedValue):
            return node
        spec = node.format_spec and self._formatted(node.format_spec, "in_format")
        value = self.visit(node.value)
        if node.conversion != -1:
            value = operation("as_text", value, ast.Constant(chr(node.conversion)))
        if node.conversion == -1 or intrinsic == "in_format":
            value = operation(intrinsic, value)
        return at(ast.FormattedValue(at(value, node), -1, spec), node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        tests = [self.constant_test(test, "a comprehension") for test in node.ifs]
        source = self.iterator(node.iter, node.target)
        return ast.comprehension(self.visit(node.target), source, tests, node.is_async)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        if _keeps_own_scope(node):
            return operation("made", self.generic_visit(node))
        return operation("collect", self._producer(node))

    def visit_SetComp(self, node: ast.SetComp | ast.DictComp) -> ast.AST:
        if _keeps_own_scope(node):
            return operation("made", self.generic_visit(node))
        is_dict = isinstance(node, ast.DictComp)
        item = ast.Tuple([node.key, node.value], ast.Load()) if is_dict else node.elt  # type: ignore[union-attr]
        producer = self._producer(ast.ListComp(item, node.generators))
        return operation("collect_keys", producer, is_dict=is_dict)

    visit_DictComp = visit_SetComp

    def visit_List(self, node: ast.List) -> ast.AST:
        starred = tuple(k for k, item in enumerate(node.elts) if isinstance(item, ast.Starred))
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        if not starred or suspends([node]):
            return operation("made", self.generic_visit(node))
        parts = (x.value if isinstance(x, ast.Starred) else x for x in node.elts)
        return operation("new_list", *map(self.visit, parts), starred=starred)

    def visit_Set(self, node: ast.Set) -> ast.AST:
        if all(isinstance(item, ast.Constant) for item in node.elts):
            return operation("made", node)
        return operation("new_set", *map(self.visit, node.elts))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        if all(isinstance(key, ast.Constant) for key in node.keys):
            return operation("made", self.generic_visit(node))
        parts = ([key, value] if key else [value] for key, value in zip(node.keys, node.values))
        pairs = (ast.Tuple(part, ast.Load()) for part in parts)
        return operation("new_dict", *map(self.visit, pairs))

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        first, *others = node.generators
        clause = ast.comprehension(first.target, load(_ITEMS), first.ifs, first.is_async)
        rest = at(ast.GeneratorExp(node.elt, [clause, *others]), node)
        feeding: ast.expr = ast.Constant(None)
        if not _keeps_own_scope(node):
            feeding = thunk(self._producer(rest).body, SINK, _ITEMS)
        pulled = thunk(self.generic_visit(rest), _ITEMS)
        return operation("generator_expression", pulled, feeding, self.visit(first.iter))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_runtime(node.func):
            return node if node.func.attr == "returned" else self.generic_visit(node)  # type: ignore[attr-defined]
        function, first = self.visit(node.func), node.args[0] if node.args else None
        is_reduction = getattr(node.func, "id", "") in REDUCTIONS
        is_whole = len(node.args) + len(node.keywords) < 3 or callee_name(node) != "fromiter"
        is_collected = callee_name(node) in COLLECTORS and is_whole
        if is_collected and isinstance(first, ast.GeneratorExp) and not _keeps_own_scope(first):
            rest = map(self.visit, node.args[1:])
            call = operation("collect_for", function, self._producer(first), *rest)
        elif is_reduction and isinstance(first, ast.GeneratorExp | ast.ListComp):
            is_lazy = ast.Constant(isinstance(first, ast.GeneratorExp))
            rest = map(self.visit, node.args[1:])
            call = operation("reduce", function, self._producer(first), is_lazy, *rest)
        else:
            call = operation("call", function, *map(self.visit, node.args))
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call

    def _producer(self, node: ast.GeneratorExp | ast.ListComp) -> ast.Lambda:
        emitted = operation("emit", load(SINK), self.visit(node.elt))
        return thunk(self._clauses(node.generators, emitted), SINK)

    def _clauses(self, clauses: list[ast.comprehension], body: ast.expr) -> ast.expr:
        """The clauses of a comprehension as loops that may run at run time."""
        for clause in reversed(clauses):
            for test in reversed(clause.ifs):
                body = operation("choose", self.test(test), thunk(body), thunk(ast.Constant(None)))
            item = operation("unpack", load("_bj_item"), pattern=target_pattern(clause.target))
            once = ast.comprehension(self.visit(clause.target), ast.List([item], ast.Load()), [], 0)
            iteration = thunk(ast.ListComp(body, [once]), "_bj_item")
            body = operation("feed", load(SINK), self.iterable(clause.iter), iteration)
        return body
