"""Turns a design's code into pipelines.

A branch that holds no loop becomes choices and guards. An innermost loop becomes a pipeline,
together with as many of the loops around it as can share it. A sum of products takes several terms
in each iteration, one for each lane. A sum of floats takes turns with others, so that the adder can
start anew before it has finished.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from barejax.backend.scalar.program import (
    BOOL,
    I64,
    ArrayValue,
    Block,
    Exit,
    For,
    If,
    Procedure,
    Read,
    Statement,
    Value,
    While,
    Write,
    has_loops,
)
from barejax.backend.scalar.rewriting import Copier, simplify
from barejax.backend.verilog import nests
from barejax.backend.verilog.circuit import Design, Fail, Fetch, Pipeline, Put
from barejax.backend.verilog.nests import PerfectNest
from barejax.backend.verilog.operators import HardwareEmitter
from barejax.backend.verilog.planning import Around, PipelinePlan, PipelinePlanner, ReadDemand
from barejax.backend.verilog.sums import SumsInVariables
from barejax.pipeline.kernel.expression import Index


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

    def write(self, array: ArrayValue, address: Index, value: Value) -> None:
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
        self.planner = PipelinePlanner(lanes)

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
        if (plan := self.planner.plan(old)) is None:
            super().counted_loop(old)
        elif plan.around:
            self._unless_empty(old, functools.partial(self._nested, plan, plan.around))
        else:
            self._unless_empty(old, functools.partial(self._single, plan))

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

    def _trips(self, nest: PerfectNest, first: Value | None = None) -> list[Value]:
        trips = [self.emit.constant(loop.trips or 0, I64) for loop in nest.loops]
        return [first, *trips[1:]] if first else trips

    def _lasts(self, trips: Sequence[Value], grouped: int, size: int) -> list[Value]:
        """The last count of each loop, where that of one goes in groups."""
        lasts = [self.emit("subi", x, 1) for x in trips]
        lasts[grouped] = self.emit("divui", lasts[grouped], size)
        return lasts

    def _iteration(
        self,
        plan: PipelinePlan,
        counters: Sequence[Value],
        trips: Value,
        variables: Sequence[Value],
    ) -> list[Value]:
        """Emits one, and returns the variables' next values. `trips` are the innermost loop's."""
        emit, nest, carries = self.emit, plan.nest, plan.nest.carries
        for loop, counter in zip(nest.loops, counters):
            self._set_counter(loop, counter)
        if plan.lanes == 1:
            self.bind((x.variable for x in carries), variables)
            return self.block(nest.body, (x.following for x in carries))
        # What a step makes of a sum of zero is its term.
        self.values |= {x.variable: emit.constant(-0.0, x.variable.scalar) for x in carries}
        rows = []
        for lane in range(plan.lanes):
            count = emit("addi", emit("muli", counters[-1], plan.lanes), lane)
            self._set_counter(nest.loops[-1], count)
            with emit.where(is_valid := emit("slt", count, trips)):
                terms = self.block(nest.body, (x.following for x in carries))
            rows.append([emit("select", is_valid, x, -0.0) for x in terms])
        return [self._plus(x, self._total(terms)) for x, terms in zip(variables, zip(*rows))]

    def _plus(self, left: Value, right: Value) -> Value:
        return self.emit("addf" if left.scalar.is_float else "addi", left, right)

    def _total(self, terms: Sequence[Value]) -> Value:
        half = len(terms) // 2
        return (
            self._plus(self._total(terms[:half]), self._total(terms[half:])) if half else terms[0]
        )

    def _single(self, plan: PipelinePlan, first_trips: Value) -> list[Value]:
        """A long sum of floats has a partial sum for each cycle that the adder takes."""
        emit, nest, carries, most = self.emit, plan.nest, plan.nest.carries, plan.partial_sums
        trips = self._trips(nest, first_trips)
        lasts = self._lasts(trips, -1, plan.lanes)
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
            following = self._iteration(plan, counters, trips[-1], [x.pop() for x in parts])
            pipeline.previous.update((ago[0], x) for ago, x in zip(earlier, following))
        totals = [
            self._total([start, *rest, x]) if rest else x
            for start, rest, x in zip(initial, parts, following)
        ]
        return _in_outer_order(nest, totals)

    def _nested(self, plan: PipelinePlan, around: Around, first_trips: Value) -> list[Value]:
        emit, inner, (outer, before, after, turns, turning) = self.emit, plan.nest, around
        trips, inner_trips = self._trips(outer, first_trips), self._trips(inner)
        outer_lasts = self._lasts(trips, turning, turns)
        inner_lasts = self._lasts(inner_trips, -1, plan.lanes)
        with self._pipeline() as pipeline:
            places = [self._counter(pipeline, *x) for x in zip(outer_lasts, outer.loops)]
            steps = [self._counter(pipeline, *x) for x in zip(inner_lasts, inner.loops)]
            turn = self._counter(pipeline, emit.constant(turns - 1, I64), outer.loops[turning])
            pipeline.is_independent = not nests.arrays(inner.body, Write)
            places[turning] = emit("addi", emit("muli", places[turning], turns), turn)
            for loop, place in zip(outer.loops, places):
                self._set_counter(loop, place)
            self.block(before)
            is_first = emit.all([emit("eq", x, 0) for x in steps])
            is_last = emit.all([emit("eq", x, x.range[1]) for x in steps])
            earlier = [self._recurring(pipeline, x.variable, turns) for x in inner.carries]
            initial = [self.value(x.initial) for x in inner.carries]
            variables = [emit("select", is_first, x, ago[-1]) for x, ago in zip(initial, earlier)]
            following = self._iteration(plan, steps, inner_trips[-1], variables)
            pipeline.previous.update((ago[0], x) for ago, x in zip(earlier, following))
            self.bind(
                (x.variable for x in inner.loops[0].carries), _in_outer_order(inner, following)
            )
            is_valid = emit("slt", places[turning], trips[turning]) if turns > 1 else is_last
            with emit.where(emit("andi", is_last, is_valid)):
                self.block(after)
        return []


def _in_outer_order(nest: PerfectNest, values: list[Value]) -> list[Value]:
    """From one for each innermost variable, one for each outermost."""
    for outer, inner in reversed(list(itertools.pairwise(nest.loops))):
        found = dict(zip((x.variable for x in inner.carries), values))
        values = [found[x.following] for x in outer.carries]
    return values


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


def pipelined(design: Design, lanes: int) -> tuple[Design, dict[ArrayValue, ReadDemand]]:
    pipeliner, blocks = _Pipeliner(lanes), []
    for block in (design.setup, design.body):
        SumsInVariables().procedure(procedure := Procedure("", [], block))
        simplify(procedure)
        pipeliner.procedure(procedure)
        blocks.append(_grouped(procedure.body or []))
    return Design(design.inputs, design.outputs, *blocks), pipeliner.planner.demands
