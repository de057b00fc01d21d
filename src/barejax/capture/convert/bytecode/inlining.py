"""Puts temporaries back into the statements that use them, within one block.

A value moves only to the place that the next statement evaluates first, so the order of all
effects is kept.
"""

import ast
from collections import Counter
from collections.abc import Generator, Iterable
from typing import Any

from barejax.capture.convert.bytecode import nodes
from barejax.capture.convert.bytecode.nodes import (
    beside,
    definition,
    has_role,
    is_atom,
    is_temporary,
)

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)


class Usage:
    """How often each temporary is read and written. No rule adds a use, so a count can only be
    too high, which delays a rule until the next count."""

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self.reads: Counter[str] = Counter()
        self.writes: Counter[str] = Counter()
        self.conjunctions: list[ast.BoolOp] = []
        for statement in statements:
            for node in ast.walk(statement):
                if is_temporary(node):
                    (self.reads if isinstance(node.ctx, ast.Load) else self.writes)[node.id] += 1
                elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
                    self.conjunctions.append(node)

    def once(self, name: str) -> bool:
        return self.reads[name] == 1 and self.writes[name] == 1


def chain_comparisons(usage: Usage) -> bool:
    """`a < t and t < b` is `a < t < b`. This may leave an `and` of one operand, for `tidy`."""
    changed = False
    for conjunction in usage.conjunctions:
        values = conjunction.values
        for index in range(len(values) - 1, 0, -1):
            left, right = _alone(values[index - 1]), _alone(values[index])
            if (
                isinstance(left, ast.Compare)
                and isinstance(right, ast.Compare)
                and is_temporary(shared := right.left)
                and nodes.same_temporary(left.comparators[-1], shared)
                and usage.reads[shared.id] == 2
            ):
                left.ops += right.ops
                left.comparators += right.comparators
                usage.reads[shared.id] = 1
                del values[index]
                changed = True
    return changed


def _alone(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.BoolOp) and len(node.values) == 1:
        node = node.values[0]
    return node


def inline_block(statements: list[ast.stmt], end: ast.stmt, usage: Usage) -> bool:
    """Simplifies `statements` in place, and says whether anything changed."""
    done: list[ast.stmt] = []
    changed = False
    for statement in statements:
        if (defined := definition(statement)) and not usage.reads[defined[0]]:
            changed = True
            if is_atom(defined[1]):
                continue
            statement = beside(ast.Expr(defined[1]), statement)
        done.append(statement)
        while _combine_last_two(done, usage):
            changed = True
    while done and _inline(done[-1], end, usage):
        done.pop()
        changed = True
    statements[:] = done
    return changed


def _combine_last_two(done: list[ast.stmt], usage: Usage) -> bool:
    if augmented := _augmented(done[-1]):
        done[-1] = augmented
        return True
    if len(done) < 2:
        return False
    first, second = done[-2:]
    if _inline(first, second, usage):
        del done[-2]
    elif (
        (isinstance(first, ast.Assign) and _unpack_into(first, second, usage))
        or _name_value(first, second, usage)
        or _fill(first, second, usage)
    ):
        del done[-1]
    else:
        return False
    return True


def _inline(first: ast.stmt, second: ast.stmt, usage: Usage) -> bool:
    defined = definition(first)
    if defined is None or not usage.once(defined[0]):
        return False
    for parent, temporary in _evaluated_first(second):
        if temporary.id == defined[0]:
            nodes.replace_child(parent, temporary, defined[1])
            if isinstance(second, ast.Assign):
                splice(second.value)
            return True
    return False


def _evaluated_first(parent: ast.AST) -> Generator[tuple[ast.AST, ast.Name], None, bool]:
    """Yields the temporaries read before anything has an effect; returns whether nothing does."""
    for child in _operands(parent):
        if is_temporary(child):
            if isinstance(child.ctx, ast.Load):
                yield parent, child
        elif not isinstance(child, ast.Constant | None) and not (
            yield from _evaluated_first(child)
        ):
            return False
    if isinstance(parent, ast.keyword | ast.Starred | ast.FormattedValue):
        return has_role(parent, "spliced") or getattr(parent, "arg", None) is not None
    return isinstance(parent, ast.Slice | ast.expr_context | ast.operator | ast.unaryop)


def _operands(node: ast.AST) -> Iterable[Any]:
    """The children that `node` always evaluates, once each, in order."""
    match node:
        case ast.Assign():
            return [node.value, *node.targets]
        case ast.AugAssign():
            return [node.target]
        case ast.Call() if has_role(node, "except"):
            return node.args
        case ast.NamedExpr():
            return [node.value]
        case ast.If() | ast.IfExp():
            return [node.test]
        case ast.BoolOp():
            return node.values[:1]
        case ast.Compare():
            return [node.left, node.comparators[0]]
        case ast.Dict():
            return [part for item in zip(node.keys, node.values) for part in item]
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return node.generators[:1]
        case nodes.Produce():
            return node.generators[:1] or node.element
        case ast.comprehension():
            return [node.iter]
        case ast.With():
            return node.items
        case ast.withitem():
            return [node.context_expr]
        case ast.For() | ast.Try() | ast.Match():
            return []
    return ast.iter_child_nodes(node)


def splice(node: ast.expr) -> None:
    """`[*[a, b], c]` is `[a, b, c]`. Done at once, since long displays would nest too deep."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set) and node.elts:
        first: Any = node.elts[0]
        if has_role(first, "spliced") and isinstance(first.value, ast.List | ast.Set):
            node.elts[:1] = first.value.elts
    elif isinstance(node, ast.Dict) and has_role(node, "growing"):
        start = node.values[0]
        if isinstance(start, ast.Dict):
            node.keys[:1], node.values[:1] = start.keys, start.values
            nodes.mark(node, "grown")


def _augmented(statement: ast.stmt) -> ast.stmt | None:
    if not (isinstance(statement, ast.Assign) and isinstance(statement.value, nodes.InPlace)):
        return None
    target, value = statement.targets[0], statement.value
    if is_temporary(target) or not _same_place(target, value.left):
        return None
    return beside(nodes.make(ast.AugAssign, target=target, op=value.op, value=value.right), value)


def _same_place(target: ast.expr, source: ast.expr) -> bool:
    if ast.dump(target).replace("ctx=Store()", "ctx=Load()") != ast.dump(source):
        return False
    parts = [part for part in ast.walk(target) if isinstance(part, ast.expr)][1:]
    return all(is_atom(part) or isinstance(part, ast.Slice) for part in parts)


def _unpack_into(first: ast.Assign, second: ast.stmt, usage: Usage) -> bool:
    return isinstance(first.targets[0], ast.Tuple) and retarget(first, second, usage)


def retarget(binder: ast.AST, statement: ast.stmt, usage: Usage) -> bool:
    """Makes `binder` store straight into `x`, where `statement` is `x = t` and it stored `t`."""
    if not (isinstance(statement, ast.Assign) and is_temporary(source := statement.value)):
        return False
    target = statement.targets[0]
    reads_temporary = any(is_temporary(n) and isinstance(n.ctx, ast.Load) for n in ast.walk(target))
    if not usage.once(source.id) or is_temporary(target) or reads_temporary:
        return False
    # Only temporaries may be stored later, or the order of the stores would change.
    for parent, leaf in reversed(_stores(binder)):
        if not is_temporary(leaf):
            return False
        if leaf.id == source.id:
            nodes.replace_child(parent, leaf, target)
            return True
    return False


def _stores(parent: ast.AST) -> list[tuple[ast.AST, ast.AST]]:
    found: list[tuple[ast.AST, ast.AST]] = []
    for child in ast.iter_child_nodes(parent):
        if isinstance(getattr(child, "ctx", None), ast.Store):
            nested = isinstance(child, ast.Tuple | ast.Starred)
            found += _stores(child) if nested else [(parent, child)]
    return found


def _name_value(first: ast.stmt, second: ast.stmt, usage: Usage) -> bool:
    """`t = e; x = t` is `t = (x := e)`, where `t` is read again."""
    if not (isinstance(first, ast.Assign) and isinstance(second, ast.Assign)):
        return False
    temporary, variable = first.targets[0], second.targets[0]
    if not (is_temporary(temporary) and nodes.same_temporary(temporary, second.value)):
        return False
    if not isinstance(variable, ast.Name) or variable.id.startswith(nodes.TEMPORARY):
        return False
    first.value = beside(ast.NamedExpr(variable, first.value), second)
    usage.reads[temporary.id] -= 1
    return True


def _fill(first: ast.stmt, second: ast.stmt, usage: Usage) -> bool:
    """An empty display and the loop that fills it are a comprehension."""
    if not (isinstance(first, ast.Assign) and isinstance(second, nodes.Produce)):
        return False
    into = second.into
    if not (second.generators and is_temporary(into)):
        return False
    if not nodes.same_temporary(first.targets[0], into):
        return False
    kind: Any = _COMPREHENSIONS[(ast.List, ast.Set, ast.Dict).index(type(first.value))]
    first.value = beside(kind(*second.element, second.generators), first.value)
    usage.reads[into.id] -= 1
    return True


def pair_assignments(statements: list[ast.stmt], usage: Usage) -> bool:
    """Recovers one `a, b = x, y`, which CPython compiles without a tuple."""
    for start in range(len(statements)):
        waiting: dict[str, ast.expr] = {}
        index = start
        while index < len(statements) and (defined := definition(statements[index])):
            if not usage.once(defined[0]):
                break
            waiting[defined[0]] = defined[1]
            index += 1
        if waiting and (paired := _paired(waiting, statements[index:])):
            statements[start : index + paired[1]] = [paired[0]]
            return True
    return False


def _paired(waiting: dict[str, ast.expr], rest: list[ast.stmt]) -> tuple[ast.stmt, int] | None:
    order = list(waiting)
    pairs: list[tuple[int, ast.expr, ast.expr]] = []  # When each value is computed; -1 for never.
    for statement in rest:
        if not waiting or not isinstance(statement, ast.Assign):
            break
        target, value = statement.targets[0], statement.value
        if is_temporary(value) and value.id in waiting:
            pairs.append((order.index(value.id), target, waiting.pop(value.id)))
        elif isinstance(value, ast.Constant):
            pairs.append((-1, target, value))
        elif not pairs and not isinstance(value, nodes.InPlace):
            pairs.append((len(order), target, value))
        else:
            break
    values = [node for _, _, value in pairs for node in ast.walk(value)]
    if waiting or len(pairs) < 2 or any(is_temporary(node) for node in values):
        return None
    times = [time for time, _, _ in pairs if time >= 0]
    if times != sorted(times):
        names = {target.id for _, target, _ in pairs if isinstance(target, ast.Name)}
        if len(names) < len(pairs):
            return None
        pairs.sort(key=lambda pair: pair[0])
    targets = ast.Tuple([target for _, target, _ in pairs], ast.Store())
    paired = nodes.assign(targets, ast.Tuple([value for _, _, value in pairs], ast.Load()))
    return beside(paired, pairs[0][1]), len(pairs)
