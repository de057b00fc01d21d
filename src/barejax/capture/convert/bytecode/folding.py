"""Folds the branches and loops that were expressions back into expressions."""

import ast
from typing import Any

from barejax.capture.convert.bytecode import inlining, nodes
from barejax.capture.convert.bytecode.graph import BasicBlock, predecessors, reverse_postorder
from barejax.capture.convert.bytecode.nodes import (
    beside,
    connect,
    definition,
    negate,
    same_temporary,
)


def fold(entry: BasicBlock) -> None:
    """Applies every rule until none changes the graph."""
    while _Sweep(entry).run():
        pass


def _destination(block: BasicBlock) -> BasicBlock:
    seen = set()
    while not block.statements and isinstance(block.end, ast.Pass) and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


class _Sweep:
    """One pass over the graph, last block first, so that inner expressions fold first."""

    def __init__(self, entry: BasicBlock) -> None:
        for block in reverse_postorder(entry):
            block.successors = [_destination(successor) for successor in block.successors]
        self.blocks = reverse_postorder(entry)
        self.ways_in = {block: len(found) for block, found in predecessors(self.blocks).items()}
        self.usage = inlining.Usage(s for b in self.blocks for s in (*b.statements, b.end))

    def run(self) -> bool:
        changed = inlining.chain_comparisons(self.usage)
        rules = (
            self._inline,
            self._extend,
            self._bind_target,
            self._short_circuit,
            self._conditional_test,
            self._conditional_value,
            self._threaded_value,
            self._comprehension,
        )
        for block in reversed(self.blocks):
            while any(rule(block) for rule in rules):
                changed = True
        return changed or any(
            [inlining.pair_assignments(block.statements, self.usage) for block in self.blocks]  # noqa: C419
        )

    def _owns(self, block: BasicBlock, successor: BasicBlock) -> bool:
        alone = self.ways_in[successor] == 1 and successor is not block
        return alone and successor.regions == block.regions

    def _test(self, block: BasicBlock, successor: BasicBlock) -> ast.expr | None:
        """The test, if `successor` is nothing else and only `block` leads to it."""
        if self._owns(block, successor) and not successor.statements:
            return successor.end.test if isinstance(successor.end, ast.If) else None
        return None

    def _arm(self, block: BasicBlock, successor: BasicBlock) -> tuple[str, ast.expr] | None:
        """The temporary and its value, if `successor` only sets one on the way to a join."""
        if self._owns(block, successor) and isinstance(successor.end, ast.Pass):
            return definition(successor.statements[0]) if len(successor.statements) == 1 else None
        return None

    def _inline(self, block: BasicBlock) -> bool:
        return inlining.inline_block(block.statements, block.end, self.usage)

    def _extend(self, block: BasicBlock) -> bool:
        if not isinstance(block.end, ast.Pass):
            return False
        following = block.successors[0]
        if isinstance(following.end, ast.For):  # A header stays bare, even with no way back to it.
            return False
        if not (self._owns(block, following) or self._returns_ready_value(following)):
            return False
        block.statements += following.statements
        block.end, block.successors = following.end, following.successors
        return True

    def _returns_ready_value(self, block: BasicBlock) -> bool:
        """Such a `return` cannot raise, so it may move back into the region that it follows."""
        if self.ways_in[block] != 1 or block.statements:
            return False
        return isinstance(block.end, ast.Return) and nodes.is_atom(block.end.value)

    def _bind_target(self, block: BasicBlock) -> bool:
        if not isinstance(block.end, ast.For | ast.With):
            return False
        body = block.successors[0]
        binder = block.end if isinstance(block.end, ast.For) else block.end.items[0]
        inside = len(body.regions) == len(block.regions) + isinstance(block.end, ast.With)
        if self.ways_in[body] != 1 or not body.statements or not inside:
            return False
        if not inlining.retarget(binder, body.statements[0], self.usage):
            return False
        del body.statements[0]
        return True

    def _short_circuit(self, block: BasicBlock) -> bool:
        """Two tests with an outcome in common are one `and` or `or`."""
        if not isinstance(block.end, ast.If):
            return False
        for side, kind in enumerate((ast.And, ast.Or)):
            second, shared = block.successors[side], block.successors[1 - side]
            test = self._test(block, second)
            if test is None or shared not in second.successors:
                continue
            agrees = second.successors[1 - side] is shared
            block.end.test = connect(kind, block.end.test, test if agrees else negate(test))
            block.successors = second.successors if agrees else second.successors[::-1]
            self.ways_in[shared] -= 1
            return True
        return False

    def _conditional_test(self, block: BasicBlock) -> bool:
        """`if (a if c else b)`, which CPython compiles as three tests."""
        if not isinstance(block.end, ast.If):
            return False
        one, other = block.successors
        first, second = self._test(block, one), self._test(block, other)
        if first is None or second is None or set(one.successors) != set(other.successors):
            return False
        second = second if one.successors == other.successors else negate(second)
        block.end.test = beside(ast.IfExp(block.end.test, first, second), block.end)
        block.successors = one.successors
        for successor in other.successors:
            self.ways_in[successor] -= 1
        return True

    def _conditional_value(self, block: BasicBlock) -> bool:
        """Two arms that set one temporary are `a if c else b`, `a and b` or `a or b`."""
        if not isinstance(block.end, ast.If):
            return False
        one, other = block.successors
        first, second = self._arm(block, one), self._arm(block, other)
        if not (first and second and first[0] == second[0] and one.successors == other.successors):
            return False
        test, value = block.end.test, None
        for kind, kept, rest in ((ast.Or, first, second), (ast.And, second, first)):
            if value is None and nodes.is_temporary(test) and same_temporary(test, kept[1]):
                value = connect(kind, test, rest[1])
                self.usage.reads[test.id] -= 1
        value = value or ast.IfExp(test, first[1], second[1])
        block.statements.append(beside(nodes.assign(nodes.store(first[0]), value), block.end))
        block.end, block.successors = ast.Pass(), one.successors
        self.usage.writes[first[0]] -= 1
        self.ways_in[one.successors[0]] -= 1
        return True

    def _threaded_value(self, block: BasicBlock) -> bool:
        """In `(a and b) or c`, CPython 3.11 lets `a` jump past the test of `a and b`."""
        if not isinstance(block.end, ast.If):
            return False
        for side, inner in enumerate(block.successors):
            kept = self._kept_side(block, inner)
            if kept is None:
                continue
            test, other = block.end.test, block.successors[1 - side]
            arm, onward = inner.successors[kept], inner.successors[1 - kept]
            own = self._arm(block, other)
            if other is onward:
                kind = (ast.And, ast.Or)[kept]
                test = test if side == kept else negate(test)
                self.ways_in[onward] -= 1
            elif (
                side != kept
                and own is not None
                and same_temporary(test, own[1])
                and other.successors == arm.successors
                and own[0] in (self._arm(inner, arm) or ())
            ):
                kind = (ast.Or, ast.And)[kept]
            else:
                continue
            computed: Any = inner.statements[0]
            computed.value = connect(kind, test, computed.value)
            block.statements.append(computed)
            block.end, block.successors = inner.end, inner.successors
            return True
        return False

    def _kept_side(self, block: BasicBlock, inner: BasicBlock) -> int | None:
        """If `inner` computes a value and tests it: the side on which it becomes the result."""
        if not (self._owns(block, inner) and isinstance(inner.end, ast.If)):
            return None
        test = inner.end.test
        computed = definition(inner.statements[0]) if len(inner.statements) == 1 else None
        if not (computed and nodes.is_temporary(test) and computed[0] == test.id):
            return None
        if self.usage.reads[test.id] == 2 and self.usage.writes[test.id] == 1:
            for side, successor in enumerate(inner.successors):
                if (arm := self._arm(inner, successor)) and same_temporary(test, arm[1]):
                    return side
        return None

    def _comprehension(self, header: BasicBlock) -> bool:
        """A loop that only filters and then produces an element is a `for` clause."""
        loop = header.end
        if not isinstance(loop, ast.For):
            return False
        clauses = [ast.comprehension(loop.target, loop.iter, [], 0)]
        block = header.successors[0]
        while self._owns(header, block):
            for statement in block.statements:
                if isinstance(statement, nodes.Produce) and statement is block.statements[-1]:
                    if block.successors != [header]:
                        return False
                    statement.generators[:0] = clauses
                    header.statements, header.end = [statement], ast.Pass()
                    del header.successors[0]
                    return True
                if not isinstance(statement, ast.Assign) or definition(statement):
                    return False
                if nodes.is_temporary(statement.value):
                    return False
                # CPython compiles `for x in [e]` as an assignment.
                once = beside(ast.Tuple([statement.value], ast.Load()), statement)
                clauses.append(ast.comprehension(statement.targets[0], once, [], 0))
            if not isinstance(block.end, ast.If):
                return False
            test, (passed, failed) = block.end.test, block.successors
            if passed is header:
                test, passed, failed = negate(test), failed, passed
            if failed is not header:
                return False
            clauses[-1].ifs.append(test)
            block = passed
        return False
