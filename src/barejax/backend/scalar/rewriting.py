"""Copies a scalar program through an `Emitter`, which simplifies it, and drops what is dead."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from barejax.backend.scalar import ranges
from barejax.backend.scalar.builder import Emitter, like, linear
from barejax.backend.scalar.program import (
    ArrayValue,
    Block,
    Carry,
    Exit,
    For,
    If,
    Invoke,
    Operation,
    Procedure,
    Range,
    Read,
    Statement,
    Value,
    View,
    While,
    Write,
    atoms,
    sources_of,
    walk,
)
from barejax.pipeline.kernel.expression import Index


class Copier:
    """Emits copies of statements. A subclass changes some kind of them on the way.

    Each copy of a loop narrows the ranges of its variables, by what the last has found.
    """

    def __init__(self, emitter: Emitter | None = None) -> None:
        self.emit = emitter or Emitter()
        self.values: dict[Value, Value] = {}  # Any other stands for itself.

    def value(self, old: Value) -> Value:
        if old.number is not None:
            return self.emit.constant(old.number, old.scalar)
        return self.values.get(old, old)

    def array(self, old: ArrayValue) -> ArrayValue:
        found = self.value(old)
        assert isinstance(found, ArrayValue)
        return found

    def address(self, old: Index) -> Index:
        return old.rebuilt([linear(self.value(atom)) for atom in atoms(old)])

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = after
            if after.number is None:
                after.name = after.name or before.name

    def block(self, block: Block, results: Iterable[Value] = ()) -> list[Value]:
        self.statements(block)
        return list(map(self.value, results))

    def statements(self, block: Block) -> None:
        for statement in block:
            self.emit.location = statement.location
            self.statement(statement)

    def statement(self, old: Statement) -> None:
        emit = self.emit
        match old:
            case Operation():
                self.bind([old.result], [self.operation(old)])
            case Read():
                self.bind([old.result], [self.read(old)])
            case Write():
                self.write(old)
            case View():
                self.view(old)
            case For():
                self.counted_loop(old)
            case While():
                self.while_loop(old)
            case If():
                self.branch(old)
            case Invoke():
                self.invoke(old)
            case Exit():
                emit.emit(Exit(self.value(old.status)))

    def operation(self, old: Operation) -> Value:
        return self.emit(
            old.name,
            *map(self.value, old.operands),
            to=old.result.scalar,
            is_index=old.is_index,
            in_any_order=old.in_any_order,
        )

    def read(self, old: Read) -> Value:
        return self.emit.read(self.array(old.array), self.address(old.address))

    def write(self, old: Write) -> None:
        self.emit.write(self.array(old.array), self.address(old.address), self.value(old.value))

    def view(self, old: View) -> None:
        result = ArrayValue(old.result.scalar, old.result.count)
        self.emit.emit(View(self.array(old.base), self.address(old.offset), result))
        self.bind([old.result], [result])

    def invoke(self, old: Invoke) -> None:
        results = tuple(like(x, x.range) for x in old.results)
        arguments = tuple(map(self.value, old.arguments))
        self.emit.emit(replace(old, arguments=arguments, results=results))
        self.bind(old.results, results)

    def branch(self, old: If) -> None:
        results = self.emit.branch(
            self.value(old.condition),
            lambda: self.block(old.taken, (pair[0] for pair in old.results.values())),
            lambda: self.block(old.otherwise, (pair[1] for pair in old.results.values())),
        )
        self.bind(old.results, results)

    def variable(self, old: Value, range_: Range) -> Value:
        return like(old, range_)

    def start_carries(self, loop: For | While) -> list[Carry]:
        """Their `following` values are to be set by `end_carries`."""
        carries = []
        for old in loop.carries:
            variable = self.variable(old.variable, ranges.carried_range(loop, old))
            carries.append(Carry(variable, self.value(old.initial), variable))
        self.bind((x.variable for x in loop.carries), (x.variable for x in carries))
        return carries

    def end_carries(self, loop: For | While, carries: Sequence[Carry]) -> None:
        for old, new in zip(loop.carries, carries):
            new.following = self.value(old.following)

    def counted_loop(self, old: For) -> None:
        start, stop, step = map(self.value, (old.start, old.stop, old.step))
        variables = [x.variable for x in old.carries]
        if stop.range[1] <= start.range[0]:
            self.bind(variables, [self.value(x.initial) for x in old.carries])
            return
        new = For(like(old.counter), start, stop, step, [], [], old.is_independent)
        if new.trips == 1:
            self.bind(
                [old.counter, *variables], [start, *(self.value(x.initial) for x in old.carries)]
            )
            self.bind(variables, self.block(old.body, (x.following for x in old.carries)))
            return
        last = start.range[0] + (new.trips - 1) * step.range[0] if new.trips else stop.range[1] - 1
        new.counter.range = start.range[0], last
        new.carries = self.start_carries(old)
        self.bind([old.counter], [new.counter])
        with self.emit.block() as new.body:
            self.block(old.body)
            self.end_carries(old, new.carries)
        self.emit.emit(new)

    def while_loop(self, old: While) -> None:
        carries = self.start_carries(old)
        with self.emit.block() as head:
            condition, *leaving = self.block(old.head, (old.condition, *old.exits.values()))
            with self.emit.block() as body:
                self.block(old.body)
                self.end_carries(old, carries)
        exits = {like(x, x.range): x for x in leaving}
        self.bind(old.exits, exits)
        self.emit.emit(While(carries, head, condition, body, exits))

    def procedure(self, procedure: Procedure) -> None:
        """Replaces its body with a copy."""
        with self.emit.block() as body:
            procedure.returns = self.block(procedure.body or [], procedure.returns)
        procedure.body = body
        remove_dead_code(procedure)


def simplify(procedure: Procedure) -> None:
    """The second copy uses the ranges that the first has found."""
    for _ in range(2):
        Copier().procedure(procedure)


def _has_effect(statement: Statement) -> bool:
    if isinstance(statement, Invoke):
        return not statement.is_pure
    return isinstance(statement, Write | Exit | While)  # A `while` may never end.


def remove_dead_code(procedure: Procedure) -> None:
    """Keeps what has an effect and what that needs. Stores to a local array need a reader."""
    needs: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = list(procedure.returns)
    local = set(procedure.arrays)

    def note(block: Block, owner: Statement | None) -> None:
        for statement in block:
            needs[statement] += [owner, *_controls(statement)]
            for value, sources in sources_of(statement).items():
                needs[value] += [statement, *sources]
            if isinstance(statement, Write) and statement.array in local:
                needs[statement.array].append(statement)
            elif _has_effect(statement):
                pending.append(statement)
            for inner in statement.blocks():
                note(inner, statement)

    note(procedure.body or [], None)
    live: set[object] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs.get(item, ())
    procedure.arrays = [x for x in procedure.arrays if x in live]
    procedure.body = [x for x in procedure.body or () if x in live]
    for statement in walk(procedure.body):
        for block in statement.blocks():
            block[:] = [x for x in block if x in live]
        if isinstance(statement, For | While):
            statement.carries = [x for x in statement.carries if x.variable in live]
        if isinstance(statement, While):
            statement.exits = {key: x for key, x in statement.exits.items() if key in live}
        if isinstance(statement, If):
            statement.results = {key: x for key, x in statement.results.items() if key in live}


def _controls(statement: Statement) -> Sequence[Value]:
    """What it needs whichever of its results are used."""
    if isinstance(statement, For):
        return statement.start, statement.stop, statement.step
    return (statement.condition,) if isinstance(statement, If | While) else statement.inputs()
