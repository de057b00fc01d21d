"""`try`. An exception that the data decide is caught by leaving each block around it early."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CellType
from typing import Any, NamedTuple

from barejax.capture.join import branches, early_exits
from barejax.capture.join.branches import Block
from barejax.capture.join.early_exits import Left, RunningBlock
from barejax.capture.join.slots import Variables
from barejax.capture.python import operators, truth
from barejax.capture.state import allocation, diagnosis, failures
from barejax.capture.state.failures import UNCATCHABLE, Caught, Handler, Handlers
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import Containers, will_mutate
from barejax.capture.state.session import Unreachable, current
from barejax.capture.state.values import NOTHING, Flag, is_traced
from barejax.core.sites import Failure


class Clause(NamedTuple):
    """An `except`. If its block looks at the exception, it gets that as an argument."""

    caught: Callable[[], Caught]
    block: Callable[..., object]
    reads_error: bool


class _Thrown(NamedTuple):
    """A place in a `try` that may raise, and the cell for the values that its exception shows."""

    number: int
    failure: Failure
    values: CellType


@dataclass(eq=False)
class _TryBlock(Handler):
    """A running `try` block. Its cells say, on each path, whether something has been raised."""

    caught: Callable[[], list[Caught]]
    depth: int = field(default_factory=lambda: len(current().calls))
    has_failed: CellType = field(default_factory=lambda: CellType(False))
    which: CellType = field(default_factory=lambda: CellType(0))
    thrown: dict[Hashable, _Thrown] = field(default_factory=dict)

    def take(self, condition: Flag, failure: Failure, values: Sequence[object]) -> None:
        block = early_exits.running_block()
        if block is None or Handlers.current().running[-1] is not self:
            return super().take(condition, failure, values)
        key = allocation.here(), Handlers.current().forms.get(failure, failure)
        thrown = self.thrown.setdefault(key, _Thrown(len(self.thrown), failure, CellType(NOTHING)))

        def note() -> None:
            _assign(self.has_failed, True)
            _assign(self.which, thrown.number)
            _assign(thrown.values, tuple(values))

        return block.leave_if(condition, note, self.depth)

    def pass_on(self) -> None:
        has_failed, block = self.has_failed.cell_contents, early_exits.running_block()
        if has_failed is False:
            return None
        if block is None:
            return super().take(has_failed, self.places()[-1].failure, ())
        block.leave_if(has_failed, lambda: _assign(self.has_failed, True), self.depth)
        return self.reset()

    def reset(self) -> None:
        if self.has_failed.cell_contents is not False:
            _assign(self.has_failed, False)

    def run(self, body: Block, variables: Variables) -> BaseException | None:
        """Gives the exception that `body` raises whatever the data, if there is one."""
        handlers, held, block = (
            Handlers.current(),
            Heap.current().iterables,
            RunningBlock(variables),
        )
        static = None
        for stack in (handlers.stack, handlers.running, held):
            stack.append(self)
        try:
            with block.entered():
                try:
                    body()
                except (Left, Unreachable) as end:
                    block.ends = isinstance(end, Left)
                except UNCATCHABLE:
                    raise
                except BaseException as error:
                    if not isinstance(error, Exception) and not failures.is_programs(error):
                        raise
                    if not block.has_split:
                        static = failures.as_in_python(error)
                    elif failures.is_programs(error) or diagnosis.comes_from_user(error):
                        block.defer(error)
                    else:
                        raise
        finally:
            for stack in (handlers.stack, handlers.running, held):
                stack.pop()
        if not block.ends:
            raise Unreachable
        return static

    def places(self) -> list[_Thrown]:
        """Less those of traces that have been abandoned."""
        return [x for x in self.thrown.values() if x.values.cell_contents is not NOTHING]

    def is_among(self, places: Sequence[_Thrown]) -> Flag:
        numbers = [place.number for place in places]
        return operators.compare("in", self.which.cell_contents, numbers)


def _assign(cell: CellType, value: object) -> None:
    will_mutate(cell)
    cell.cell_contents = value


def try_(
    body: Block,
    clauses: Sequence[tuple[Any, Any, bool]],
    otherwise: Block,
    live: Sequence[str] = (),
    dead: Sequence[str] = (),
) -> None:
    """`try`, with its `except` clauses and its `else`."""
    handlers, variables = [Clause(*x) for x in clauses], Variables.of([body], live, dead)
    attempt = _TryBlock(lambda: [clause.caught() for clause in handlers])
    if (error := attempt.run(body, variables)) is not None:
        _handle(error, handlers)
        return

    def recover(groups: list[list[_Thrown]]) -> None:
        if len(groups) == 1:
            return _recover(groups[0][0], handlers)
        half = len(groups) // 2
        is_early = attempt.is_among([place for group in groups[:half] for place in group])
        arms = (lambda: recover(groups[:half])), (lambda: recover(groups[half:]))
        return _branch(is_early, *arms, variables)

    by_clause: dict[Hashable, list[_Thrown]] = {}
    for place in attempt.places():
        clause = _clause_for(place.failure.kind, handlers)
        is_shared = clause is not None and not clause.reads_error
        by_clause.setdefault(clause if is_shared else place.number, []).append(place)
    failed = attempt.has_failed.cell_contents
    _branch(failed, lambda: recover(list(by_clause.values())), otherwise, variables)


def _branch(test: Flag, then: Block, otherwise: Block, variables: Variables) -> None:
    if is_traced(test):
        branches.branch(test, then, otherwise, variables)
    else:
        (then if test else otherwise)()


def _clause_for(kind: type[BaseException], clauses: Sequence[Clause]) -> Clause | None:
    return next((x for x in clauses if failures.is_caught(kind, x.caught())), None)


def _recover(place: _Thrown, clauses: Sequence[Clause]) -> None:
    values, clause = place.values.cell_contents, _clause_for(place.failure.kind, clauses)
    if clause is None:
        failures.throw(True, place.failure, values)
        raise Unreachable
    if not clause.reads_error:
        clause.block()
        return
    error = place.failure.exception(values)
    vars(error)[failures.RAISED_AT] = place.failure.location
    for part in (*error.args, *vars(error).values()):
        if type(part) is list:  # It is a copy, and the original would miss a change to it.
            Containers.current().frozen[id(part)] = part
    _handle(error, [clause])


def _handle(error: BaseException, clauses: Sequence[Clause]) -> None:
    """Runs the clause for `error` in an `except` of our own, where a bare `raise` finds it."""
    try:
        raise error
    except BaseException:
        if (clause := _clause_for(type(error), clauses)) is None:
            raise
        clause.block(*[error] * clause.reads_error)


def finally_(body: Block, final: Block, live: Sequence[str] = (), dead: Sequence[str] = ()) -> None:
    """`try` with only a `finally`."""
    attempt = _TryBlock(lambda: [None])
    error = attempt.run(body, Variables.of([body], live, dead))
    final()
    if error is not None:
        raise error
    failed = attempt.has_failed.cell_contents
    for place in attempt.places():
        is_it = truth.both(failed, lambda: attempt.is_among([place]))  # noqa: B023
        failures.throw(is_it, place.failure, place.values.cell_contents)
    if failed is True:
        raise Unreachable
