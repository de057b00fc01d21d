"""Turns a design's code into pipelines.

A branch that holds no loop becomes choices and guards. An innermost loop becomes a pipeline,
together with as many of the loops around it as can share it. A sum of products takes several terms
in each iteration, one for each lane. A sum of floats takes turns with others, so that the adder can
start anew before it has finished.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from barejax.backend.scalar.builder import linear
from barejax.backend.scalar.program import (
    BOOL,
    I64,
    Array,
    Block,
    Carry,
    Exit,
    For,
    If,
    Operation,
    Procedure,
    Read,
    Statement,
    Value,
    While,
    Write,
    has_loops,
    walk,
)
from barejax.backend.scalar.rewriting import Copier
from barejax.backend.verilog import nests
from barejax.backend.verilog.circuit import Design, Fail, Fetch, Pipeline, Put
from barejax.backend.verilog.nests import Nest
from barejax.backend.verilog.operators import HardwareEmitter
from barejax.backend.verilog.units import FLOAT_SUM_LATENCY, unit_for
from barejax.pipeline.kernel.expression import Index

_RESTART_CYCLES = 12  # About what it costs to let a pipeline drain, and to start it again.


@dataclass
class Demand:
    """What the products of a design want of one memory."""

    # For each distance between the items of neighbouring lanes and each number of lanes, how many
    # iterations read so.
    strides: Counter[tuple[int, int]] = field(default_factory=Counter)
    ports: int = 1


class _Predicated(HardwareEmitter):
    """Emits the statements of a pipeline. Those with an effect happen only where `guard` holds."""

    def __init__(self) -> None:
        super().__init__()
        self.guard = self.constant(1, BOOL)

    def emit(self, statement: Statement) -> None:
        if isinstance(statement, Read | Write):
            place = statement.array, statement.address
            position = self.evaluated(statement.address, I64)
            if isinstance(statement, Read):
                statement = Fetch(*place, statement.result, position)
            else:
                statement = Put(*place, statement.value, position, self.guard)
        elif isinstance(statement, Exit):
            statement = Fail(statement.status, self.guard)
        super().emit(statement)

    def write(self, array: Array, address: Index, value: Value) -> None:
        super().write(array, address, value)
        if self.guard.number != 1:
            self.forget(array, address)

    @contextmanager
    def where(self, condition: Value) -> Iterator[None]:
        outer, self.guard = self.guard, self("andi", self.guard, condition)
        yield
        self.guard = outer

    def all(self, conditions: Sequence[Value]) -> Value:
        return functools.reduce(functools.partial(self, "andi"), conditions, self.constant(1, BOOL))


class _Pipeliner(Copier):
    emit: _Predicated

    def __init__(self, lanes: int) -> None:
        super().__init__(_Predicated())
        self._lanes = lanes
        self.demands: dict[Array, Demand] = {}

    def branch(self, old: If) -> None:
        if has_loops([old]):
            return super().branch(old)
        condition, sides = self.value(old.condition), []
        for k, (block, test) in enumerate(
            zip(old.blocks(), (condition, self.emit.negated(condition)))
        ):
            with self.emit.where(test):
                sides.append(self.block(block, (pair[k] for pair in old.results.values())))
        self.emit.location = old.location
        self.bind(old.results, [self.emit("select", condition, *pair) for pair in zip(*sides)])

    @contextmanager
    def _pipeline(self) -> Iterator[Pipeline]:
        with self.emit.block() as body:
            yield (pipeline := Pipeline(body))
        self.emit.emit(pipeline)

    def _recurring(self, pipeline: Pipeline, like: Value, count: int = 1) -> list[Value]:
        """Stands for some value of 1 to `count` iterations ago. Set the source of the first."""
        values = [Value(like.scalar, like.range, like.name) for _ in range(count)]
        pipeline.previous.update(zip(values[1:], values))
        return values

    def while_loop(self, old: While) -> None:
        if not nests.is_innermost(old):
            return super().while_loop(old)
        emit, initial = self.emit, [self.value(x.initial) for x in old.carries]
        with self._pipeline() as pipeline:
            earlier = [self._recurring(pipeline, x.variable)[0] for x in old.carries]
            variables = [emit("select", pipeline.is_start, *pair) for pair in zip(initial, earlier)]
            self.bind((x.variable for x in old.carries), variables)
            pipeline.goes_on, *leaving = self.block(old.head, (old.condition, *old.exits.values()))
            with emit.where(pipeline.goes_on):
                following = self.block(old.body, (x.following for x in old.carries))
            pipeline.previous.update(zip(earlier, following))
        self.bind(old.exits, leaving)

    def counted_loop(self, old: For) -> None:
        nest = nests.nest_of(old)
        parts = None if old.carries else nests.split_at_loop(nest.body)
        inner = nests.nest_of(parts[1]) if parts else nest
        if has_loops(inner.body) or (parts and not self._should_share(nest, inner, parts)):
            return super().counted_loop(old)
        self._unless_empty(
            old,
            lambda trips: (
                self._nested(nest, inner, parts, trips) if parts else self._single(nest, trips)
            ),
        )

    def _unless_empty(self, loop: For, run: Callable[[Value], Sequence[Value]]) -> None:
        """`run` gets the number of iterations, and gives the variables' final values."""
        emit = self.emit
        start, stop, step = (
            emit.resized(self.value(x), I64) for x in (loop.start, loop.stop, loop.step)
        )

        def taken() -> Sequence[Value]:
            span = emit("subi", emit("subi", stop, start), 1)
            most = max(stop.range[1] - start.range[0] - 1, 0)
            span = (
                emit("andi", span, (1 << min(most.bit_length(), 62)) - 1)
                if span.number is None
                else span
            )
            return run(emit("addi", emit("divui", span, step), 1))

        initial = [self.value(x.initial) for x in loop.carries]
        finals = emit.branch(emit("slt", start, stop), taken, lambda: initial)
        self.bind((x.variable for x in loop.carries), finals)

    def _counter(self, pipeline: Pipeline, last: Value, loop: For) -> Value:
        if last.number == 0:
            return last
        counter = Value(I64, (0, max(last.range[1], 1)), loop.counter.name or "count")
        pipeline.counters[counter] = last
        pipeline.goes_on = pipeline.goes_on or Value(BOOL, name="more")
        return counter

    def _set_counter(self, loop: For, count: Value) -> None:
        """Gives the loop's own counter the value that it has after so many iterations."""
        emit, scalar = self.emit, loop.counter.scalar
        steps = emit("muli", emit.resized(count, scalar), self.value(loop.step), is_index=True)
        self.values[loop.counter] = emit("addi", steps, self.value(loop.start), is_index=True)

    def _trips(self, nest: Nest, first: Value | None = None) -> list[Value]:
        trips = [self.emit.constant(loop.trips or 0, I64) for loop in nest.loops]
        return [first, *trips[1:]] if first else trips

    def _in_groups(self, trips: Value, size: int) -> Value:
        return self.emit("addi", self.emit("divui", self.emit("subi", trips, 1), size), 1)

    def _lanes_for(self, nest: Nest) -> int:
        """As few as take the fewest iterations, but a power of two if that is as good."""
        if not (nests.has_product(nest.body) and nests.terms_of(nest)):
            return 1
        trips = nest.loops[-1].trips or 64 * self._lanes
        fewest = -(-trips // -(-trips // self._lanes))
        rounded = 1 << (fewest - 1).bit_length()
        return rounded if rounded <= self._lanes and fewest < trips else fewest

    def _counts(self, nest: Nest, trips: Sequence[Value]) -> list[Value]:
        """The iterations of each loop, once the innermost has its lanes."""
        return [*trips[:-1], self._in_groups(trips[-1], self._lanes_for(nest))]

    def _iteration(
        self, nest: Nest, counters: Sequence[Value], trips: Value, variables: Sequence[Value]
    ) -> list[Value]:
        """Emits one, and returns the variables' next values. `trips` are the innermost loop's."""
        emit, lanes, carries = self.emit, self._lanes_for(nest), nest.carries
        for loop, counter in zip(nest.loops, counters):
            self._set_counter(loop, counter)
        self.bind((x.variable for x in carries), variables)
        if nests.has_product(nest.body) and carries:
            self._note_demands(nest, lanes)
        if lanes == 1:
            return self.block(nest.body, (x.following for x in carries))
        rows = []
        for lane in range(lanes):
            count = emit("addi", emit("muli", counters[-1], lanes), lane)
            self._set_counter(nest.loops[-1], count)
            with emit.where(is_valid := emit("slt", count, trips)):
                terms = self.block(nest.body, nests.terms_of(nest) or ())
            rows.append([emit("select", is_valid, x, -0.0) for x in terms])
        return [self._plus(x, self._total(terms)) for x, terms in zip(variables, zip(*rows))]

    def _note_demands(self, nest: Nest, lanes: int) -> None:
        reads, loop = [x for x in walk(nest.body) if isinstance(x, Read)], nest.loops[-1]
        reads = [x for x in reads if loop.counter in x.address.operands]
        for array, count in Counter(x.array for x in reads).items():
            demand = self.demands.setdefault(array, Demand())
            demand.ports = max(demand.ports, min(count, 2))
        for read in reads if lanes > 1 else ():
            if stride := (read.address.slope(loop.counter) * linear(loop.step)).constant:
                self.demands[read.array].strides[abs(stride), lanes] += read.array.count or 0

    def _plus(self, left: Value, right: Value) -> Value:
        return self.emit("addf" if left.scalar.is_float else "addi", left, right)

    def _total(self, terms: Sequence[Value]) -> Value:
        half = len(terms) // 2
        return (
            self._plus(self._total(terms[:half]), self._total(terms[half:])) if half else terms[0]
        )

    def _wants_partial_sums(self, nest: Nest) -> bool:
        is_long = (nest.steps or 2**20) >= 3 * FLOAT_SUM_LATENCY * self._lanes_for(nest)
        return _carries_floats(nest.carries) and is_long and nests.terms_of(nest) is not None

    def _single(self, nest: Nest, first_trips: Value) -> list[Value]:
        """A long sum of floats has a partial sum for each cycle that the adder takes."""
        emit, carries, trips = self.emit, nest.carries, self._trips(nest, first_trips)
        lasts = [emit("subi", x, 1) for x in self._counts(nest, trips)]
        most = FLOAT_SUM_LATENCY if self._wants_partial_sums(nest) else 1
        sizes = [most if x.variable.scalar.is_float else 1 for x in carries]
        with self._pipeline() as pipeline:
            counters = [self._counter(pipeline, *x) for x in zip(lasts, nest.loops)]
            pipeline.is_independent = nests.is_independent(nest)
            has_run = [emit.negated(pipeline.is_start)]  # For 1 iteration, for 2, and so on.
            for _ in range(most - 1):
                (before,) = self._recurring(pipeline, has_run[-1])
                pipeline.previous[before] = has_run[-1]
                has_run.append(emit("andi", has_run[0], before))
            earlier = [self._recurring(pipeline, x.variable, n) for x, n in zip(carries, sizes)]
            initial = [self.value(x.initial) for x in carries]
            parts = [
                [
                    emit("select", flag, x, start if len(ago) == 1 else -0.0)
                    for flag, x in zip(has_run, ago)
                ]
                for start, ago in zip(initial, earlier)
            ]
            following = self._iteration(nest, counters, trips[-1], [x.pop() for x in parts])
            pipeline.previous.update((ago[0], x) for ago, x in zip(earlier, following))
        totals = [
            self._total([start, *rest, x]) if rest else x
            for start, rest, x in zip(initial, parts, following)
        ]
        return _in_outer_order(nest, totals)

    def _turns(self, outer: Nest, inner: Nest) -> int:
        """How many iterations of the outer nest's last loop take turns in the pipeline."""
        may_fail = any(isinstance(x, Exit) for x in walk(outer.body))
        is_free = nests.is_independent(outer) and not nests.has_effects(inner.body) and not may_fail
        if not (is_free and _carries_floats(inner.carries)):
            return 1
        trips = outer.loops[-1].trips or 2**20
        sizes = range(FLOAT_SUM_LATENCY, 2 * FLOAT_SUM_LATENCY)
        return min(min(sizes, key=lambda size: -(-trips // size) * size), trips)

    def _should_share(self, outer: Nest, inner: Nest, parts: tuple[Block, For, Block]) -> bool:
        """Whether what is done around the inner nest is little enough to be in each iteration."""
        before, _, after = parts
        if self._wants_partial_sums(inner) and self._turns(outer, inner) < FLOAT_SUM_LATENCY:
            return False
        lanes = self._lanes_for(inner)
        own, around = _unit_cycles(inner.body), _unit_cycles([*before, *after])
        interval, shared = (
            max((-(-(own[x] * lanes + extra[x]) // self._lanes) for x in own | extra), default=1)
            for extra in (Counter[object](), around)
        )
        steps = (inner.steps or 1) // lanes
        return (shared - interval) * steps <= _RESTART_CYCLES + FLOAT_SUM_LATENCY * around.total()

    def _nested(
        self, outer: Nest, inner: Nest, parts: tuple[Block, For, Block], first_trips: Value
    ) -> list[Value]:
        emit, (before, _, after) = self.emit, parts
        trips, inner_trips = self._trips(outer, first_trips), self._trips(inner)
        turns = self._turns(outer, inner)
        outer_lasts, inner_lasts = (
            [emit("subi", x, 1) for x in counts]
            for counts in (
                [*trips[:-1], self._in_groups(trips[-1], turns)],
                self._counts(inner, inner_trips),
            )
        )
        with self._pipeline() as pipeline:
            places = [self._counter(pipeline, *x) for x in zip(outer_lasts, outer.loops)]
            steps = [self._counter(pipeline, *x) for x in zip(inner_lasts, inner.loops)]
            turn = self._counter(pipeline, emit.constant(turns - 1, I64), outer.loops[-1])
            pipeline.is_independent = nests.is_independent(outer) and not nests.arrays(
                inner.body, Write
            )
            places[-1] = emit("addi", emit("muli", places[-1], turns), turn)
            for loop, place in zip(outer.loops, places):
                self._set_counter(loop, place)
            self.block(before)
            is_first = emit.all([emit("eq", x, 0) for x in steps])
            is_last = emit.all([emit("eq", x, x.range[1]) for x in steps])
            earlier = [self._recurring(pipeline, x.variable, turns) for x in inner.carries]
            initial = [self.value(x.initial) for x in inner.carries]
            variables = [emit("select", is_first, x, ago[-1]) for x, ago in zip(initial, earlier)]
            following = self._iteration(inner, steps, inner_trips[-1], variables)
            pipeline.previous.update((ago[0], x) for ago, x in zip(earlier, following))
            self.bind(
                (x.variable for x in inner.loops[0].carries), _in_outer_order(inner, following)
            )
            is_valid = emit("slt", places[-1], trips[-1]) if turns > 1 else is_last
            with emit.where(emit("andi", is_last, is_valid)):
                self.block(after)
        return []


def _carries_floats(carries: Sequence[Carry]) -> bool:
    return any(x.variable.scalar.is_float for x in carries)


def _in_outer_order(nest: Nest, values: list[Value]) -> list[Value]:
    """From one for each innermost variable, one for each outermost."""
    for outer, inner in reversed(list(itertools.pairwise(nest.loops))):
        found = dict(zip((x.variable for x in inner.carries), values))
        values = [found[x.following] for x in outer.carries]
    return values


def _unit_cycles(block: Block) -> Counter[object]:
    """For each kind of unit, for how long one pass through `block` takes it up."""
    cycles = Counter[object]()
    for operation in (x for x in walk(block) if isinstance(x, Operation)):
        if kind := unit_for(
            Operation(operation.name.replace("subf", "addf"), operation.operands, operation.result)
        ):
            cycles[kind] += kind.occupancy
    return cycles


def _grouped(block: Block) -> Block:
    """With each run of plain statements as a pipeline that runs once."""
    grouped: Block = []
    for is_plain, run in itertools.groupby(block, lambda x: not x.blocks()):
        statements = list(run)
        grouped += (
            [Pipeline(statements, location=statements[0].location)] if is_plain else statements
        )
    for statement in (x for x in grouped if not isinstance(x, Pipeline)):
        for inner in statement.blocks():
            inner[:] = _grouped(inner)
    return grouped


def pipelined(design: Design, lanes: int) -> tuple[Design, dict[Array, Demand]]:
    pipeliner, blocks = _Pipeliner(lanes), []
    for block in (design.setup, design.body):
        pipeliner.procedure(procedure := Procedure("", [], block))
        blocks.append(_grouped(procedure.body or []))
    return Design(design.inputs, design.outputs, *blocks), pipeliner.demands
