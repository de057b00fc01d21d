"""Turns many choices of floats by one condition into one branch.

Vector code chooses each coefficient of a polynomial apart. In scalar code that takes a test for
each, and hides the two formulas from the reader.
"""

from collections import defaultdict

from barejax.backend.scalar.program import BOOL, Block, Operation, Statement, Value
from barejax.backend.scalar.rewriting import Copier

_WORTH_A_BRANCH = 5  # Choices.
_DEEPEST = 2


def _condition(statement: Statement) -> Value | None:
    """That of a choice of which one side is a constant float."""
    if not isinstance(statement, Operation) or statement.name != "select":
        return None
    condition, *sides = statement.operands
    return condition if any(isinstance(x.number, float) for x in sides) else None


class Branching(Copier):
    """Copies a run of operations once for each truth of the condition that they share."""

    _depth = 0

    def statements(self, block: Block) -> None:
        run: Block = []
        for statement in block:
            if isinstance(statement, Operation):
                run.append(statement)
            else:
                self._operations(run)
                super().statements([statement])
                run = []
        self._operations(run)

    def _operations(self, run: Block) -> None:
        places: dict[Value, list[int]] = defaultdict(list)
        for k, condition in enumerate(map(_condition, run)):
            if condition and self.value(condition).number is None and self._depth < _DEEPEST:
                places[condition].append(k)
        done = 0
        for condition, found in places.items():
            if len(found := [k for k in found if k >= done]) >= _WORTH_A_BRANCH:
                super().statements(run[done : found[0]])
                self._branch(condition, run[found[0] : (done := found[-1] + 1)])
        super().statements(run[done:])

    def _branch(self, condition: Value, run: Block) -> None:
        test, outputs = self.value(condition), [x for each in run for x in each.outputs()]

        def side(truth: bool) -> list[Value]:
            self.values[condition] = self.emit.constant(truth, BOOL)
            return self.block(run, outputs)

        self._depth += 1
        self.bind(outputs, self.emit.branch(test, lambda: side(True), lambda: side(False)))
        self.values[condition] = test
        self._depth -= 1
