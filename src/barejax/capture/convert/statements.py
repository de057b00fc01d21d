"""Rewrites statements: each block of a branch or loop becomes a function of its own."""

import ast
import copy
from typing import Any

from barejax.capture.convert import generators, names
from barejax.capture.convert.expressions import OPERATORS, ExpressionConverter, target_pattern
from barejax.capture.convert.jumps import JumpRemover, escapes
from barejax.capture.convert.syntax import (
    assign,
    at,
    define,
    in_scope,
    load,
    operation,
    parameter_names,
    parameters,
    runtime,
    suspends,
    thunk,
)

_expressions = ExpressionConverter()


def convert_function(node: ast.FunctionDef) -> ast.FunctionDef:
    converted = copy.copy(node)
    converted.args = _expressions.visit(node.args)
    converted.body = _in_both_forms(node) if suspends(node.body) else _BodyConverter(node).convert()
    return converted


def _in_both_forms(node: ast.FunctionDef) -> list[ast.stmt]:
    """The body of a function that gives a generator, in the form that its site needs."""
    given = sorted(parameter_names(node.args))
    pushing, pulled = generators.pushing(node, given), generators.pulled(node, given)
    forms = [pulled, pushing] if pushing else [pulled]
    for form in forms:
        form.body = _BodyConverter(form).convert()
    second = load(pushing.name) if pushing else ast.Constant(None)
    made = operation("generator", load(pulled.name), second, *map(load, given))
    return [*node.body[: ast.get_docstring(node) is not None], *forms, at(ast.Return(made), node)]


class _BodyConverter:
    def __init__(self, function: ast.FunctionDef) -> None:
        body = function.body
        self._function = function
        self._globals = names.declared_names(body, ast.Global)
        self._nonlocals = names.declared_names(body, ast.Nonlocal)
        self._item_assigned = names.item_assigned_names(body)
        self._count = 0
        self._jumps = JumpRemover()
        # Why the blocks must stay where they are, which leaves them to constant conditions.
        self._fixed = "a generator" if suspends(body) else ""
        if any(escapes(getattr(node, "finalbody", [])) for node in in_scope(body)):
            self._fixed = "a function that jumps out of `finally`"
        self._body = body if self._fixed else self._jumps.function(body)
        shared = self._globals | self._nonlocals
        self._liveness = names.Liveness(self._body, shared, self._jumps.stop_flags)
        self._locals = names.bound_names(self._body) - shared - parameter_names(function.args)

    def convert(self) -> list[ast.stmt]:
        has_docstring = ast.get_docstring(self._function) is not None
        shared = self._globals | self._nonlocals
        head = [*self._function.body[:has_docstring], *self._declarations(shared)]
        # An annotation makes a name local, although only the blocks assign it.
        head += [
            ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(...), None, 1)
            for name in sorted(self._locals)
        ]
        if self._nonlocals:
            cells = thunk(ast.Tuple([load(name) for name in sorted(self._nonlocals)], ast.Load()))
            head.append(ast.Expr(operation("may_assign", cells)))
        return head + self._block(self._body)

    def _declarations(self, assigned: set[str]) -> list[ast.stmt]:
        groups = (ast.Global, assigned & self._globals), (ast.Nonlocal, assigned - self._globals)
        declared: list[ast.stmt] = [kind(sorted(group)) for kind, group in groups if group]
        if assigned & self._globals:  # A branch or loop finds only cells among its variables.
            declared.append(ast.Expr(operation("may_assign_globals", thunk(ast.Constant(None)))))
        return declared

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        done = []
        for node in body:
            convert = getattr(self, f"_on_{type(node).__name__}", self._plain)
            done += [at(statement, node) for statement in convert(node)]
        return done or [ast.Pass()]

    def _plain(self, node: ast.stmt) -> list[ast.stmt]:
        return [] if isinstance(node, ast.Global | ast.Nonlocal) else [_expressions.visit(node)]

    def _nested(self, role: str, assigned: set[str], body: list[ast.stmt], *arguments: str) -> Any:
        self._count += 1
        name = f"_bj_{role}{self._count}"
        return define(
            name, parameters(*arguments), self._declarations(assigned) + self._block(body)
        )

    def _variables(self, node: ast.stmt, assigned: set[str]) -> dict[str, Any]:
        live = assigned & self._liveness.needed(node)
        return {"live": tuple(sorted(live)), "dead": tuple(sorted(assigned - live))}

    def _on_If(self, node: ast.If) -> list[ast.stmt]:
        if self._fixed:
            test = _expressions.constant_test(node.test, self._fixed)
            return [ast.If(test, self._block(node.body), self._block(node.orelse))]
        assigned = names.bound_names(node.body + node.orelse)
        then = self._nested("then", assigned, node.body)
        otherwise = self._nested("else", assigned, node.orelse)
        arms = load(then.name), load(otherwise.name)
        call = operation(
            "if_", _expressions.test(node.test), *arms, **self._variables(node, assigned)
        )
        return [then, otherwise, ast.Expr(call)]

    def _on_While(self, node: ast.While) -> list[ast.stmt]:
        if self._fixed:
            test = _expressions.constant_test(node.test, self._fixed)
            return [ast.While(test, self._block(node.body), self._block(node.orelse))]
        assigned = names.bound_names([node])
        body = self._nested("body", assigned, node.body)
        return self._loop("while_", node, thunk(_expressions.test(node.test)), body, assigned)

    def _on_For(self, node: ast.For) -> list[ast.stmt]:
        if self._fixed:
            source = _expressions.iterator(node.iter, node.target)
            blocks = self._block(node.body), self._block(node.orelse)
            return [ast.For(_expressions.visit(node.target), source, *blocks)]
        assigned = names.bound_names([node.target, *node.body])
        take = at(ast.Assign([node.target], load("_bj_item")), node)
        body = self._nested("body", assigned, [take, *node.body], "_bj_item")
        return self._loop("for_", node, _expressions.iterable(node.iter), body, assigned)

    def _loop(
        self, name: str, node: ast.stmt, head: ast.expr, body: ast.FunctionDef, assigned: set[str]
    ) -> list[ast.stmt]:
        call = operation(
            name,
            head,
            load(body.name),
            **self._variables(node, assigned),
            written=tuple(sorted(names.item_assigned_names([node]))),
            stop=self._jumps.stop_flags.get(node),
        )
        return [body, ast.Expr(call)]

    def _on_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = _expressions.visit(node.value)
        targets = [_expressions.visit(target) for target in node.targets]
        patterns = [target_pattern(target) for target in node.targets]
        if not any(patterns):
            return [ast.Assign(targets, value)]
        if len(targets) == 1:
            return [ast.Assign(targets, operation("unpack", value, pattern=patterns[0]))]
        each = [
            ast.Assign([target], operation("unpack", load("_bj_value"), pattern=pattern))
            for target, pattern in zip(targets, patterns)
        ]
        return [assign("_bj_value", value), *each]

    def _on_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, value = node.target, _expressions.visit(node.value)
        if isinstance(target, ast.Name):
            name = ast.Constant(OPERATORS[type(node.op)])
            in_place = target.id in self._item_assigned
            update = operation("augment", name, load(target.id), value, in_place=in_place)
            return [assign(target.id, update)]
        converted = _expressions.visit(target)
        converted.value.func.attr = f"Augmented{converted.value.func.attr}"
        return [ast.AugAssign(converted, node.op, value)]

    def _on_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        converted = _expressions.visit(node)
        if isinstance(node.value, ast.Call) and getattr(node.value.func, "attr", "") == "sort":
            # JAX's method returns a sorted copy. With that thrown away, NumPy's is meant.
            converted.value.args[0].func.attr = "discarded_method"
        return [converted]

    def _on_Raise(self, node: ast.Raise) -> list[ast.stmt]:
        if node.exc is None:
            return [node]
        cause = _expressions.visit(node.cause) if node.cause else None
        return [ast.Raise(operation("raised", _expressions.visit(node.exc)), cause)]

    def _on_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        message = [thunk(_expressions.visit(node.msg))] if node.msg else []
        check = ast.Expr(operation("assert_", _expressions.test(node.test), *message))
        return [check] if __debug__ else []

    def _on_With(self, node: ast.With) -> list[ast.stmt]:
        items = [_expressions.visit(item) for item in node.items]
        for item in items:
            item.context_expr = at(operation("context", item.context_expr), node)
        return [ast.With(items, self._block(node.body))]

    def _on_Try(self, node: ast.Try) -> list[ast.stmt]:
        if self._fixed:
            return self._on_TryStar(node)
        assigned = names.bound_names([node])
        variables = self._variables(node, assigned)
        blocks = [self._nested("try", assigned, node.body)]
        if node.handlers:
            clauses: list[ast.expr] = []
            for handler in node.handlers:
                blocks.append(block := self._handler(handler, assigned))
                caught = thunk(_expressions.visit(handler.type or ast.Constant(None)))
                parts = [caught, load(block.name), ast.Constant(bool(block.args.args))]
                clauses.append(ast.Tuple(parts, ast.Load()))
            blocks.append(otherwise := self._nested("else", assigned, node.orelse))
            given = load(blocks[0].name), ast.List(clauses, ast.Load()), load(otherwise.name)
            statements = [*blocks, ast.Expr(operation("try_", *given, **variables))]
            if not node.finalbody:
                return statements
            blocks = [self._nested("try", assigned, [])]
            blocks[0].body += [at(statement, node) for statement in statements]
        final = self._nested("finally", assigned, node.finalbody)
        call = operation("finally_", load(blocks[0].name), load(final.name), **variables)
        return [blocks[0], final, ast.Expr(call)]

    def _handler(self, node: ast.ExceptHandler, assigned: set[str]) -> Any:
        raises_again = any(isinstance(x, ast.Raise) and not x.exc for x in in_scope(node.body))
        is_read = any(node.name in names.read_names(statement) for statement in node.body)
        taken = [at(assign(node.name, load("_bj_error")), node)] if node.name and is_read else []
        given = ["_bj_error"] if raises_again or is_read else []
        block = at(self._nested("except", assigned, [*taken, *node.body], *given), node)
        if taken:  # Python unbinds the name.
            name = node.name or ""
            unbinding = assign(name, ast.Constant(None)), ast.Delete([ast.Name(name, ast.Del())])
            block.body += [at(statement, node) for statement in unbinding]
        return block

    def _on_TryStar(self, node: ast.Try | ast.TryStar) -> list[ast.stmt]:
        """A `try` that Python runs, in which nothing may raise at run time."""
        handlers = [
            at(ast.ExceptHandler(handler.type, handler.name, self._block(handler.body)), handler)
            for handler in node.handlers
        ]
        kinds = [handler.type or ast.Constant(None) for handler in handlers]
        caught = thunk(ast.List(kinds + [ast.Constant(None)] * bool(node.finalbody), ast.Load()))
        body: list[ast.stmt] = self._block(node.body)
        if not suspends(node.body):
            body = [ast.With([ast.withitem(operation("guarded", caught))], body)]
        if handlers and isinstance(node, ast.Try):
            handlers.insert(0, ast.ExceptHandler(runtime("UNCATCHABLE"), None, [ast.Raise()]))
        orelse = self._block(node.orelse) if node.orelse else []
        finalbody = self._block(node.finalbody) if node.finalbody else []
        return [type(node)(body, handlers, orelse, finalbody)]

    def _on_FunctionDef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        converted = convert_function(node)
        applied = [operation("decorator", _expressions.visit(d)) for d in node.decorator_list]
        converted.decorator_list = [*applied, runtime("defined")]
        return [converted]

    def _on_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> list[ast.stmt]:
        return [node]

    def _on_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        converted = copy.copy(node)
        converted.body = [
            self._on_FunctionDef(item)[0] if isinstance(item, ast.FunctionDef) else item
            for item in node.body
        ]
        return [converted]
