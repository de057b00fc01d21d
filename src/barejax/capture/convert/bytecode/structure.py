"""Writes placed blocks as nested statements.

Nearly every jump is a fall-through, a `break` or a `continue`. Any other sets a flag, and the code
between it and its target runs only while that flag is false. No block is written twice.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from barejax.capture.convert.bytecode import nodes
from barejax.capture.convert.bytecode.graph import BasicBlock
from barejax.capture.convert.bytecode.nodes import (
    assign,
    beside,
    has_role,
    load,
    make,
    negate,
    store,
)
from barejax.capture.convert.bytecode.placement import NaturalLoop, Placement


@dataclass(frozen=True)
class _Context:
    """The blocks that falling off the end, `continue` and `break` lead to."""

    next: BasicBlock | None = None
    header: BasicBlock | None = None
    broken: BasicBlock | None = None


@dataclass
class _Code:
    statements: list[ast.stmt] = field(default_factory=list)
    flagged: list[BasicBlock] = field(default_factory=list)  # Targets of jumps still under way.


_Writer = Callable[[_Context], _Code]


def structure(entry: BasicBlock, names: Iterator[str]) -> list[ast.stmt]:
    code = _Structurer(entry, names).tree(entry, _Context())
    if code.flagged:
        raise nodes.Unrecoverable("its jumps do not nest", code.flagged[0].end)
    return code.statements


class _Structurer:
    def __init__(self, entry: BasicBlock, names: Iterator[str]) -> None:
        self.placement = Placement(entry)
        self.flags: dict[BasicBlock, str] = defaultdict(names.__next__)

    def tree(self, block: BasicBlock, context: _Context) -> _Code:
        """`block` and all that is placed under it."""
        if loop := self.placement.loops.get(block):
            write = partial(self._loop, block, loop)
            return self._sequence(write, loop.broken, loop.followers, context)
        return self._straight(block, context)

    def _straight(self, block: BasicBlock, context: _Context) -> _Code:
        landing = block.successors[1] if isinstance(block.end, ast.With) else None
        followers = self.placement.followers[block]
        code = self._sequence(partial(self._end, block), landing, followers, context)
        return _Code(block.statements + code.statements, code.flagged)

    def _sequence(
        self,
        first: _Writer,
        landing: BasicBlock | None,
        followers: list[BasicBlock],
        context: _Context,
    ) -> _Code:
        """`first`, then each follower. `landing` is where the end of `first` has to lead."""
        parts: list[tuple[BasicBlock, _Writer]] = [(b, partial(self.tree, b)) for b in followers]
        if landing and landing is not (followers[0] if followers else context.next):
            parts.insert(0, (landing, partial(self._jump, None, landing)))
        nexts = [*(block for block, _ in parts), context.next]
        code = first(replace(context, next=nexts[0]))
        statements, flagged, tested = code.statements, code.flagged, []
        for (block, write), following in zip(parts, nexts[1:]):
            skipping = [target for target in flagged if target is not block]
            code = write(replace(context, next=following))
            if skipping and code.statements:
                statements.append(ast.If(_none_of(self._tests(skipping)), code.statements, []))
                tested += skipping
            else:
                statements += code.statements
            flagged = skipping + code.flagged
        flagged = [target for target in flagged if target is not context.next]
        return _Code(self._lowered(tested) + statements, flagged)

    def _tests(self, targets: list[BasicBlock]) -> list[ast.expr]:
        return [load(self.flags[target]) for target in dict.fromkeys(targets)]

    def _lowered(self, targets: list[BasicBlock]) -> list[ast.stmt]:
        return [assign(store(self.flags[t]), ast.Constant(False)) for t in dict.fromkeys(targets)]

    def _jump(self, source: BasicBlock | None, target: BasicBlock, context: _Context) -> _Code:
        if source and self.placement.is_inline(source, target):
            return self.tree(target, context)
        if target is context.next:
            return _Code()
        if target is context.header:
            return _Code([ast.Continue()])
        if target is context.broken:
            return _Code([ast.Break()])
        return _Code([assign(store(self.flags[target]), ast.Constant(True))], [target])

    def _end(self, block: BasicBlock, context: _Context) -> _Code:
        end = block.end
        if isinstance(end, ast.Pass):
            return self._jump(block, block.successors[0], context)
        targets = block.successors[:1] if isinstance(end, ast.With) else block.successors
        arms = [self._jump(block, target, context) for target in targets]
        if isinstance(end, ast.If):
            end.body, end.orelse = (arm.statements for arm in arms)
        elif isinstance(end, ast.With):
            end.body = arms[0].statements
        elif isinstance(end, ast.Try):
            end.body, end.orelse, end.finalbody = arms[0].statements, [], []
            end.handlers = _handlers(end.handlers[0], arms[1].statements)
        return _Code([end], [target for arm in arms for target in arm.flagged])

    def _loop(self, header: BasicBlock, loop: NaturalLoop, context: _Context) -> _Code:
        inside = _Context(header, header, loop.broken)
        end: Any = header.end
        if loop.body is None or loop.exhausted is None:
            body, otherwise = self._straight(header, inside), _Code()
            statement: Any = make(ast.While, test=ast.Constant(True))
        else:
            body = self._jump(header, loop.body, inside)
            otherwise = self._jump(header, loop.exhausted, context)
            if has_role(end, "comprehension"):
                raise nodes.Unrecoverable("this comprehension cannot be rebuilt", end)
            if isinstance(end, ast.For):
                statement = end
            else:
                test = end.test if loop.body is header.successors[0] else negate(end.test)
                statement = beside(make(ast.While, test=test), end)
        statement.body, statement.orelse = body.statements, otherwise.statements
        if body.flagged:
            leave = ast.If(_any_of(self._tests(body.flagged)), [ast.Break()], [])
            statement.body = [*self._lowered(body.flagged), *body.statements, leave]
        return _Code([statement], body.flagged + otherwise.flagged)


def _any_of(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.Or(), tests) if len(tests) > 1 else tests[0]


def _none_of(tests: list[ast.expr]) -> ast.expr:
    return ast.UnaryOp(ast.Not(), _any_of(tests))


def _handlers(caught: ast.ExceptHandler, body: list[ast.stmt]) -> list[ast.ExceptHandler]:
    """Turns the leading tests of the exception's type into `except` clauses."""
    clauses: list[tuple[ast.expr, list[ast.stmt]]] = []
    while len(body) == 1 and isinstance(branch := body[0], ast.If):
        if not (isinstance(branch.test, ast.Call) and has_role(branch.test, "except")):
            break
        clauses.append((branch.test.args[1], branch.body))
        body = branch.orelse
    reraises = len(body) == 1 and isinstance(body[0], ast.Raise) and body[0].exc is None
    if not (clauses and reraises):
        clauses.append((load("BaseException"), body))
    return [beside(ast.ExceptHandler(kind, caught.name, code), caught) for kind, code in clauses]
