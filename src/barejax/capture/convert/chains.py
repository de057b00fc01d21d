"""Flattens long chains of `elif`, `and` and `or`, so that nesting does not grow with length."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from barejax.capture.convert.syntax import assign, at, load, operation

LONGEST_CHAIN = 16


class Alternative(NamedTuple):
    test: ast.expr
    body: list[ast.stmt]
    source: ast.AST


class ChainFlattener(ast.NodeTransformer):
    """A long chain first finds the number of its case, and then branches on that by halves."""

    def __init__(self) -> None:
        self._names = (f"_bj_case{number}" for number in itertools.count())

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        cases, rest = [], list[ast.stmt]([node])
        while len(rest) == 1 and isinstance(link := rest[0], ast.If):
            cases.append(Alternative(self.visit(link.test), self.block(link.body), link))
            rest = link.orelse
        return self.chain(cases, self.block(rest))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        def grouped(values: list[ast.expr]) -> ast.expr:
            half = len(values) // 2
            halves = [grouped(values[:half]), grouped(values[half:])] if half > 8 else values
            return at(ast.BoolOp(node.op, halves), values[0])

        return at(grouped([self.visit(value) for value in node.values]), node)

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(body, [])
        return self.generic_visit(holder).body  # type: ignore[attr-defined]

    def chain(self, cases: Sequence[Alternative], default: list[ast.stmt]) -> list[ast.stmt]:
        """Statements that run the body of the first case whose test holds, or else `default`."""
        if len(cases) <= LONGEST_CHAIN:
            return _nested(cases, default)
        name, bodies = next(self._names), [*(case.body for case in cases), default]

        def among(first: int, stop: int) -> list[ast.stmt]:
            if stop - first == 1:
                return bodies[first]
            middle = (first + stop) // 2
            test = ast.Compare(load(name), [ast.Lt()], [ast.Constant(middle)])
            return [
                at(ast.If(test, among(first, middle), among(middle, stop)), cases[first].source)
            ]

        return [*_numbering(name, cases), *among(0, len(bodies))]


def _nested(cases: Sequence[Alternative], default: list[ast.stmt]) -> list[ast.stmt]:
    for test, body, source in reversed(cases):
        default = [at(ast.If(test, body, default), source)]
    return default


def _numbering(name: str, cases: Sequence[Alternative]) -> Iterator[ast.stmt]:
    """Assigns to `name` the number of the first case whose test holds, or the count of them."""
    start, none = cases[0].source, ast.Constant(len(cases))
    compared = [(k, x) for k, case in enumerate(cases) for x in _comparisons(case.test)]
    subjects = {x and ast.dump(x[0]) for _, x in compared}
    if len(subjects) == 1 and (first := compared[0][1]):
        values = ast.Tuple([x[1] for _, x in compared if x], ast.Load())
        numbers = (*(k for k, _ in compared), len(cases))
        yield at(assign(name, operation("case_of", first[0], values, numbers=numbers)), start)
        return
    yield at(assign(name, none), start)
    numbered = [x._replace(body=[assign(name, ast.Constant(k))]) for k, x in enumerate(cases)]
    for k in range(0, len(cases), LONGEST_CHAIN):
        is_open = ast.Compare(load(name), [ast.Eq()], [none])
        yield at(ast.If(is_open, _nested(numbered[k : k + LONGEST_CHAIN], []), []), cases[k].source)


def _comparisons(test: ast.expr) -> Iterator[tuple[ast.expr, ast.expr] | None]:
    """The sides of each `==` that `test` is an `or` of. None for a part that may do more."""
    match test:
        case ast.BoolOp(ast.Or(), values):
            for value in values:
                yield from _comparisons(value)
        case ast.Compare(left, [ast.Eq()], [right]) if _is_named(left) and _is_named(right):
            yield left, right
        case _:
            yield None


def _is_named(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(value) | ast.UnaryOp(ast.USub(), value):
            return _is_named(value)
    return isinstance(node, ast.Name | ast.Constant)
