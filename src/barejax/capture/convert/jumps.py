"""Replaces `break`, `continue`, `return` and loop `else` by flags, leaving nested blocks only."""

import ast
import itertools
from dataclasses import dataclass

from barejax.capture.convert.chains import LONGEST_CHAIN
from barejax.capture.convert.syntax import (
    PENDING_RESULT,
    RESULT,
    assign,
    at,
    in_scope,
    load,
    operation,
    runtime,
    thunk,
)

_RETURNED = "_bj_returned"


@dataclass(frozen=True)
class _LoopJumps:
    stop: str | None  # Set by `break` and `return`.
    skip: str | None  # Set by those and by `continue`.


def _blocks(node: ast.stmt) -> list[tuple[ast.AST, str]]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return []
    parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    fields = ("body", "orelse", "finalbody")
    return [(part, field) for part in parts for field in fields if getattr(part, field, None)]


def escapes(body: list[ast.stmt]) -> set[type]:
    """The kinds of jump that leave `body`."""
    kinds: set[type] = set()
    for node in body:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            kinds.add(type(node))
        for part, field in _blocks(node):
            inner = escapes(getattr(part, field))
            is_loop_body = isinstance(node, ast.For | ast.While) and field == "body"
            kinds |= inner & {ast.Return} if is_loop_body else inner
    return kinds


def _always_leaves(body: list[ast.stmt]) -> bool:
    return any(map(_leaves, body))


def _leaves(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return _always_leaves(node.body) and _always_leaves(node.orelse)
    if isinstance(node, ast.While):
        endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        return endless and ast.Break not in escapes(node.body)
    return isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise)


def _unless(flag: str, body: list[ast.stmt]) -> ast.stmt:
    return at(ast.If(load(flag), [], body), body[0])


class JumpRemover:
    def __init__(self) -> None:
        self.stop_flags: dict[ast.stmt, str] = {}
        self._loops: list[_LoopJumps] = []
        self._count = 0
        self._result = PENDING_RESULT

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """`body`, with at most one `return`, at its end."""
        last = body[-1]
        if isinstance(last, ast.Return) and not escapes(body[:-1]):
            return [*self._block(body[:-1]), last]
        if not escapes(body):
            return self._block(body)
        end = getattr(last, "end_lineno", None) or last.lineno
        fall_off = ast.Return(None, lineno=end, col_offset=0)
        if any(getattr(node, "finalbody", None) for node in in_scope(body)):
            self._result = RESULT  # Code runs after `return`, and may change what is returned.
        return [
            assign(_RETURNED, ast.Constant(False)),
            assign(self._result, runtime("NOTHING")),
            *self._block([*body, fall_off]),
            at(ast.Return(operation("returned", thunk(load(self._result)))), fall_off),
        ]

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        jumps = [k for k, node in enumerate(body) if escapes([node])]
        if len(jumps) > LONGEST_CHAIN:  # Each would nest the rest one level deeper.
            cuts = [0, *jumps[LONGEST_CHAIN::LONGEST_CHAIN], len(body)]
            first, *others = (self._block(body[a:b]) for a, b in itertools.pairwise(cuts))
            return [*first, *(_unless(self._skip_flag(), part) for part in others)]
        done: list[ast.stmt] = []
        for position, node in enumerate(body):
            rest = [] if _leaves(node) else body[position + 1 :]
            if rest and not escapes([node]):
                done += self._statement(node)
                continue
            if isinstance(node, ast.If) and rest:
                # What follows belongs to the one arm that can reach it, and needs no flag.
                if _always_leaves(node.body):
                    node.orelse, rest = node.orelse + rest, []
                elif _always_leaves(node.orelse):
                    node.body, rest = node.body + rest, []
            done += self._statement(node)
            if rest:
                done.append(_unless(self._skip_flag(), self._block(rest)))
            break
        return done

    def _skip_flag(self) -> str:
        return (self._loops[-1].skip if self._loops else None) or _RETURNED

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.For | ast.While):
            return self._loop(node)
        if isinstance(node, ast.Continue):
            return self._set(node, self._loops[-1].skip)
        if isinstance(node, ast.Break):
            return self._set(node, self._loops[-1].stop, self._loops[-1].skip)
        if isinstance(node, ast.Return):
            flags = [flag for loop in self._loops for flag in (loop.stop, loop.skip)]
            result = at(assign(self._result, node.value or ast.Constant(None)), node)
            return [result, *self._set(node, _RETURNED, *flags)]
        skips_else = isinstance(node, ast.Try) and node.orelse and escapes(node.body)
        jumps = escapes(node.body) if isinstance(node, ast.Try) else set()
        for part, field in _blocks(node):
            setattr(part, field, self._block(getattr(part, field)))
        if isinstance(node, ast.Try) and any(
            getattr(x, "finalbody", 0) for x in in_scope(node.body)
        ):
            # An exception in a `finally` cancels the jump that was under way.
            loops = self._loops if ast.Return in jumps else self._loops[-1:] if jumps else []
            flags = [flag for loop in loops for flag in (loop.stop, loop.skip)]
            flags += [_RETURNED] * (ast.Return in jumps)
            for handler in node.handlers:
                handler.body[:0] = self._set(handler.body[0], *flags, to=False)
        if skips_else and isinstance(node, ast.Try):
            node.orelse = [_unless(self._skip_flag(), node.orelse)]
        return [node]

    def _set(self, source: ast.stmt, *flags: str | None, to: bool = True) -> list[ast.stmt]:
        names = dict.fromkeys(filter(None, flags))
        return [at(assign(name, ast.Constant(to)), source) for name in names]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        self._count += 1
        jumps = escapes(node.body)
        stop = f"_bj_stop{self._count}" if jumps - {ast.Continue} else None
        skip = f"_bj_skip{self._count}" if ast.Continue in jumps else None
        self._loops.append(_LoopJumps(stop, skip or stop))
        node.body = self._set(node, skip, to=False) + self._block(node.body)
        self._loops.pop()
        after, node.orelse = self._block(node.orelse), []
        if stop:
            self.stop_flags[node] = stop
            after = [_unless(stop, after)] if after else []
        return [*self._set(node, stop, to=False), node, *after]
