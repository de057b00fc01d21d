"""Which names a piece of code binds, reads and still needs."""

import ast
from collections import Counter
from collections.abc import Iterable, Sequence

from barejax.capture.convert.syntax import (
    COLLECTORS,
    COMPREHENSIONS,
    FUNCTIONS,
    REDUCTIONS,
    callee_name,
    in_scope,
    parameter_names,
)

_EAGER = (*REDUCTIONS, *COLLECTORS, "tuple", "join", "update")  # They are done with a generator.


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    private: set[ast.AST] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in private:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.update(filter(None, [node.rest]))
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def declared_names(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in in_scope(nodes) if isinstance(node, kind) for name in node.names}


def item_assigned_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names `x` in assignments such as `x[i] = v` and `x[i][j] += v`."""
    names = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return names


def read_names(node: ast.AST) -> set[str]:
    """The names of the enclosing scope that `node` may read, now or when it is called."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    if isinstance(node, ast.Nonlocal):
        return set(node.names)
    if isinstance(node, FUNCTIONS):
        body = node.body if isinstance(node.body, list) else [node.body]
        own = (bound_names(body) | parameter_names(node.args)) - declared_names(body, ast.Nonlocal)
        return _reads([node.args, *getattr(node, "decorator_list", [])]) | (_reads(body) - own)
    names = _reads(ast.iter_child_nodes(node))
    if isinstance(node, COMPREHENSIONS):
        own = bound_names(clause.target for clause in node.generators)
        return (names - own) | read_names(node.generators[0].iter)
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    return names


def _reads(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes for name in read_names(node)}


def _captures(nodes: Iterable[ast.AST]) -> Counter[str]:
    """For each name, how many closures may read it at some later time."""
    counts: Counter[str] = Counter()
    consumed: set[ast.AST] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Call) and callee_name(node) in _EAGER:
            consumed.update(arg for arg in node.args if isinstance(arg, ast.GeneratorExp))
        elif (
            isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.GeneratorExp)) and node not in consumed
        ):
            counts.update(read_names(node))
    return counts


class Liveness:
    """What each branch must deliver and each loop must carry, in a body that has no jumps."""

    def __init__(
        self, body: Sequence[ast.stmt], shared: set[str], stop_flags: dict[ast.stmt, str]
    ) -> None:
        self._stop_flags = stop_flags
        self._shared = shared
        self._captures = _captures(body)
        self._needed: dict[ast.stmt, set[str]] = {}
        self._exposed: dict[ast.stmt, set[str]] = {}  # What a loop's body reads before it assigns.
        self._block(body, set(), set())

    def needed(self, statement: ast.stmt) -> set[str]:
        # What a loop runs over may be lazy, and then reads variables between the iterations.
        is_for = isinstance(statement, ast.For)
        from_outside = self._captures - _captures(statement.body if is_for else [statement])  # type: ignore[attr-defined]
        return self._needed[statement] | set(from_outside) | self._shared

    def _block(self, body: Sequence[ast.stmt], live: set[str], handlers: set[str]) -> set[str]:
        for statement in reversed(body):
            live = self._statement(statement, live | handlers, handlers)
        return live

    def _statement(self, node: ast.stmt, live: set[str], handlers: set[str]) -> set[str]:
        self._needed[node] = live
        if isinstance(node, ast.If):
            arms = self._block(node.body, live, handlers) | self._block(node.orelse, live, handlers)
            return arms | read_names(node.test)
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, live, handlers)
        if isinstance(node, ast.With):
            return self._block(node.body, live, handlers) | _reads(node.items)
        if isinstance(node, ast.Try | ast.TryStar):
            # Control may leave any of the blocks at any point.
            live = self._needed[node] = live | read_names(node)
            parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
            for part in parts:
                for field in ("body", "orelse", "finalbody"):
                    self._block(getattr(part, field, ()), live, live)
            return live
        if isinstance(node, ast.Assign):
            sure = [n for target in node.targets for n in ast.walk(target) if _is_store(n)]
            return (live - bound_names(sure)) | read_names(node)
        if isinstance(node, ast.FunctionDef):
            return (live - {node.name}) | read_names(node)
        return live | read_names(node)

    def _loop(self, node: ast.For | ast.While, live: set[str], handlers: set[str]) -> set[str]:
        # One pass is enough: a later iteration can expose no name that the first does not.
        if node not in self._exposed:
            self._exposed[node] = self._block(node.body, set(), handlers)
        head = live | self._exposed[node]
        if isinstance(node, ast.For):
            targets = bound_names([node.target])
            head = live | (head - targets) | read_names(node.target)
        else:
            head |= read_names(node.test)
        if node in self._stop_flags:
            head.add(self._stop_flags[node])
        self._block(node.body, head, handlers)
        self._needed[node] = head
        return head | read_names(node.iter) if isinstance(node, ast.For) else head


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
