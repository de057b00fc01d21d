"""Writes the logic and the registers of a design's code.

Control is by tokens: each statement is started by a pulse, and gives one in its last cycle. In a
pipeline, each iteration's token moves down a shift register, a stage in each cycle.
"""

from collections.abc import Mapping, Sequence

from barejax.backend.scalar.program import (
    ArrayValue,
    Block,
    Carry,
    For,
    If,
    Operation,
    Statement,
    Value,
    While,
)
from barejax.backend.verilog import logic, netlist
from barejax.backend.verilog.circuit import Fail, Fetch, Pipeline, Put
from barejax.backend.verilog.netlist import Netlist, Signal, any_of, is_signed, literal, width_of
from barejax.backend.verilog.resources import Memory, SharedUnit
from barejax.backend.verilog.scheduling import Timetable
from barejax.backend.verilog.units import UnitKind, unit_for


class Datapath:
    """`failures` has the condition and the code of each, in the order in which they count."""

    def __init__(
        self,
        net: Netlist,
        memories: Mapping[ArrayValue, Memory],
        tables: Mapping[Pipeline, Timetable],
    ) -> None:
        self.net, self.memories, self._tables = net, memories, tables
        self.units: dict[tuple[UnitKind, int], SharedUnit] = {}
        self.failures: list[tuple[str, int]] = []
        self._homes: dict[Value, _Stages] = {}
        self._registers: dict[Value, Signal] = {}
        self._shifts: list[_Stages] = []

    def held(self, value: Value) -> Signal:
        """A value once the statement that makes it has finished."""
        if value.number is not None:
            return netlist.constant(value)
        return self._registers.get(value) or self._homes[value].delayed(value, 0)

    def finish(self) -> None:
        for stages in self._shifts:
            stages.finish()

    def block(self, block: Block, start: str) -> str:
        for statement in block:
            start = self._statement(statement, start)
        return start

    def _statement(self, statement: Statement, start: str) -> str:
        if isinstance(statement, Pipeline):
            stages = _Stages(self, statement, self._tables[statement], start)
            self._homes |= dict.fromkeys(self._tables[statement].ready, stages)
            self._shifts.append(stages)
            return stages.write()
        self.net.comment(f"A {'branch' if isinstance(statement, If) else 'loop'} around others.")
        self.net.locate(statement.location)
        entered = self.net.token("enter", start)
        if isinstance(statement, If):
            return self._branch(statement, entered)
        assert isinstance(statement, For | While)
        return self._loop(statement, entered)

    def _register(self, value: Value) -> Signal:
        self._registers[value] = self.net.declare(
            "reg", value.name, width_of(value), is_signed(value)
        )
        return self._registers[value]

    def _update(self, target: Value, choices: Sequence[tuple[str, Value]]) -> None:
        own = self._registers[target]
        self.net.clocked(
            *(f"if ({x}) {own.name} <= {self.held(y).fit(own.width)};" for x, y in choices)
        )

    def _branch(self, branch: If, entered: str) -> str:
        condition, net = self.held(branch.condition).fit(1), self.net
        starts = (f"({entered} && {sign}{condition})" for sign in ("", "!"))
        ends = [net.token("join", self.block(*side)) for side in zip(branch.blocks(), starts)]
        for result, pair in branch.results.items():
            self._register(result)
            self._update(result, list(zip(ends, pair)))
        return f"({any_of(ends)})"

    def _loop(self, loop: For | While, entered: str) -> str:
        net, again = self.net, self.net.declare("reg", "again", 1)
        top = net.token("top", f"{entered} || {again.name}")
        for carry in loop.carries:
            self._register(carry.variable)
        if isinstance(loop, While):
            test = net.token("test", self.block(loop.head, top))
            condition = self.held(loop.condition).fit(1)
            self._registers |= {key: self.held(x) for key, x in loop.exits.items()}
        else:
            test, condition = top, self._count(loop, entered, again.name)
        net.tokens.append((again, self.block(loop.body, f"({test} && {condition})")))
        for carry in loop.carries:
            self._advance(carry, entered, again.name)
        return f"({test} && !{condition})"

    def _advance(self, carry: Carry, entered: str, again: str) -> None:
        self._update(carry.variable, [(entered, carry.initial), (again, carry.following)])

    def _count(self, loop: For, entered: str, again: str) -> str:
        """Returns whether the loop goes on. The counter has room for the value that ends it."""
        start, stop, step = map(self.held, (loop.start, loop.stop, loop.step))
        width = max(x.width for x in (start, stop, step)) + 2
        counter = self._registers[loop.counter] = self.net.declare(
            "reg", loop.counter.name or "count", width, True
        )
        name = counter.name
        self.net.clocked(
            f"if ({entered}) {name} <= {start.fit(width)};",
            f"if ({again}) {name} <= {name} + {step.fit(width)};",
        )
        own = width_of(loop.counter)
        self._registers[loop.counter] = self.net.wire(
            loop.counter.name, own, counter.fit(own), is_signed(loop.counter)
        )
        return self.net.wire("more", 1, f"$signed({name}) < $signed({stop.fit(width)})").name


class _Stages:
    """One pipeline. A value is a wire in the cycle that makes it, and then moves through registers,
    each of which holds it for one interval."""

    def __init__(self, path: Datapath, pipeline: Pipeline, table: Timetable, start: str) -> None:
        self._path, self._net, self._pipeline, self._table = path, path.net, pipeline, table
        self._start, self._name, self._stages = start, path.net.name("stage"), 1
        self._wires: dict[Value, Signal] = {}
        self._chains: dict[Value, list[Signal]] = {}

    def _when(self, cycle: int) -> str:
        self._stages = max(self._stages, cycle + 1)
        return f"{self._name}[{cycle}]"

    def delayed(self, value: Value, intervals: int) -> Signal:
        chain, wire = self._chains.setdefault(value, []), self._wires[value]
        while len(chain) <= intervals:
            when = self._when(self._table.ready[value].cycle + len(chain) * self._table.interval)
            register = self._net.declare("reg", f"{value.name} held", wire.width, wire.is_signed)
            self._net.clocked(f"if ({when}) {register.name} <= {[wire, *chain][-1].name};")
            chain.append(register)
        return chain[intervals]

    def _at(self, value: Value, cycle: int) -> Signal:
        if value not in self._table.ready:
            return self._path.held(value)
        age = cycle - self._table.ready[value].cycle
        assert age >= 0
        return self.delayed(value, (age - 1) // self._table.interval) if age else self._wires[value]

    def _declare(self, value: Value, kind: str = "wire") -> Signal:
        self._wires[value] = self._net.declare(kind, value.name, width_of(value), is_signed(value))
        return self._wires[value]

    def write(self) -> str:
        """Returns the pulse of its last cycle."""
        pipeline, table, net = self._pipeline, self._table, self._net
        pace = f", and the next starts after {table.interval}" * pipeline.repeats
        net.comment(f"A pipeline. A pass through it takes {table.length} cycles{pace}.")
        first = self._declare(pipeline.is_start, "reg").name
        net.clocked(f"{first} <= {self._start} || ({first} && !{self._when(0)});")
        if pipeline.counters:
            self._count()
        for value in pipeline.previous:
            self._declare(value)
        for statement in pipeline.body:
            net.locate(statement.location)
            self._statement(statement, table.starts[statement])
        for value, source in pipeline.previous.items():
            own, cycle = self._wires[value], table.ready[value].cycle + table.interval
            net.assign(own, self._at(source, cycle).fit(own.width))
        done, self._issue = self._when(table.length - 1), self._start
        if pipeline.goes_on is None:
            return done
        goes_on, is_more = (
            self._at(pipeline.goes_on, x - 1).fit(1) for x in (table.interval, table.length)
        )
        self._issue = f"{self._start} || ({self._when(table.interval - 1)} && {goes_on})"
        return f"({done} && !{is_more})"

    def finish(self) -> None:
        """Only now is it known how far the token must go."""
        name, count = self._name, self._stages
        self._net.declarations.append(f"reg [{count - 1}:0] {name};")
        shifted = f"{{{name}[{count - 2}:0], {self._issue}}}" if count > 1 else self._issue
        self._net.tokens.append((Signal(name, count), shifted))

    def _count(self) -> None:
        ended: list[str] = []
        for counter, last in reversed(self._pipeline.counters.items()):
            name, width = self._declare(counter, "reg")[:2]
            is_last = self._net.wire(
                "is last", 1, f"{name} == {self._path.held(last).fit(width)}"
            ).name
            steps, zero = " && ".join([self._when(0), *ended]), literal(0, width)
            self._net.clocked(
                f"if ({steps}) {name} <= {is_last} ? {zero} : {name} + {literal(1, width)};",
                f"if ({self._start}) {name} <= {zero};",
            )
            ended.append(is_last)
        assert self._pipeline.goes_on
        self._net.assign(self._declare(self._pipeline.goes_on), f"!({' && '.join(ended)})")

    def _statement(self, statement: Statement, cycle: int) -> None:
        path, net, when = self._path, self._net, self._when(cycle)
        signals = [self._at(x, cycle) for x in statement.inputs()]
        seat = self._table.seats.get(statement, 0)
        if isinstance(statement, Put | Fail) and statement.guard.number != 1:
            when = f"({when} && {signals[-1].fit(1)})"
        if isinstance(statement, Operation):
            result = self._declare(statement.result)
            if kind := unit_for(statement):
                path.units.setdefault((kind, seat), SharedUnit(kind, net)).start(
                    when, statement, signals, result
                )
            else:
                net.assign(result, logic.expression(statement, signals, net))
        elif isinstance(statement, Fetch | Put):
            memory = path.memories[statement.array]
            bank = memory.banking.bank(statement.address)
            if isinstance(statement, Put):
                memory.write(when, signals[0], signals[1], bank)
            else:
                result = self._declare(statement.result)
                net.assign(result, memory.read(when, signals[0], bank, seat).fit(result.width))
        elif isinstance(statement, Fail):
            path.failures.append((when, statement.status.range[0]))


def cycles(block: Block, tables: Mapping[Pipeline, Timetable]) -> int | None:
    """From the pulse that starts it to its last, unless that depends on the data."""
    total = 0
    for statement in block:
        inner = (
            []
            if isinstance(statement, Pipeline)
            else [cycles(x, tables) for x in statement.blocks()]
        )
        if isinstance(statement, Pipeline) and (steps := statement.steps) is not None:
            total += (steps - 1) * tables[statement].interval + tables[statement].length
        elif isinstance(statement, For) and statement.trips is not None and inner[0] is not None:
            total += 2 + statement.trips * (inner[0] + 2)
        elif isinstance(statement, If) and inner[0] is not None and inner[0] == inner[1]:
            total += 2 + inner[0]
        else:
            return None
    return total
