"""Chooses the cycle and the unit of each statement of a pipeline, by modulo scheduling.

Statements are placed in order, each as early as its operands, the memories' ports and the units
allow. Logic is chained within a cycle up to a budget of delay. If a value then comes too late for
the next iteration, its reader is moved back and the placing repeated; if that does not settle,
iterations start further apart.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import ArrayValue, Operation, Statement, Value
from barejax.backend.verilog.banks import Banking
from barejax.backend.verilog.circuit import Fail, Fetch, Pipeline, Put
from barejax.backend.verilog.units import UnitKind, unit_for

# Delays, in nanoseconds of an iCE40 UltraPlus. Other families are faster in proportion.
_BUDGET = 17.0
_GATE = 3.0  # A LUT and its routing.
_CARRY = 0.3  # For each bit.
_WIRING = ("extsi", "extui", "trunci", "bitcast")
_ONCE = 1 << 60  # The interval of a pipeline that does not repeat.

Access = Fetch | Put


class Moment(NamedTuple):
    """When a value is there: in which cycle, and after how much delay in it."""

    cycle: int
    delay: float = 0.0


@dataclass
class Timetable:
    """An iteration starts every `interval` cycles, and takes `length`."""

    interval: int
    length: int = 1
    starts: dict[Statement, int] = field(default_factory=dict)
    ready: dict[Value, Moment] = field(default_factory=dict)
    seats: dict[Statement, int] = field(default_factory=dict)  # Which unit of its kind, or port.


class _Order(NamedTuple):
    """`later` must start a cycle after `earlier` has, in the iteration so many before."""

    earlier: Access
    later: Access
    distance: int


def _delay(operation: Operation) -> float:
    name, operands = operation.name, operation.operands
    bits = max(ranges.width(x.range) for x in operands)
    is_by_constant = operands[-1].number is not None
    if name in _WIRING or (is_by_constant and name.startswith(("sh", "and", "ori"))):
        return 0.0
    if name in ("select", "andi", "ori", "xori"):
        return _GATE
    if name in ("eq", "ne"):
        return _GATE * math.ceil(math.log(bits * (2 - is_by_constant) + 1, 4))
    if name.startswith("sh"):
        return _GATE * min(ranges.width(operands[1].range), 6) * 0.75
    if name in ("addi", "subi"):
        bits = min(bits, ranges.width(operation.result.range))
    return _GATE * (2 if name.startswith(("min", "max")) else 1) + _CARRY * bits


def _orders(pipeline: Pipeline) -> Iterator[_Order]:
    """Between the accesses that may touch one item, of which one is a store."""
    accesses: dict[ArrayValue, list[Access]] = defaultdict(list)
    for access in (x for x in pipeline.body if isinstance(x, Fetch | Put)):
        accesses[access.array].append(access)
    varying = {*pipeline.outputs(), *(x for each in pipeline.body for x in each.outputs())}
    counter = next(iter(pipeline.counters)) if len(pipeline.counters) == 1 else None
    overlaps = pipeline.repeats and not pipeline.is_independent
    for own in accesses.values():
        forms = [x.address - x.address.offset for x in own]
        stores = [k for k, x in enumerate(own) if isinstance(x, Put)]
        for k, (later, form) in enumerate(zip(own, forms)):
            is_regular = (varying - {counter}).isdisjoint(form.operands) if overlaps else False
            slope = (form.slope(counter).constant if counter else 0) if is_regular else None
            for j in range(k) if isinstance(later, Put) else (j for j in stores if j < k):
                earlier, is_alike = own[j], forms[j] == form
                gap = earlier.address.offset - later.address.offset
                if not (is_alike and gap):
                    yield _Order(earlier, later, 0)
                if not overlaps:
                    continue
                if not is_alike or slope is None or slope == gap == 0:
                    yield _Order(later, earlier, 1)
                    yield from [_Order(earlier, later, 1)] * bool(is_alike and gap)
                elif slope and gap and gap % slope == 0:
                    steps = gap // slope
                    yield (
                        _Order(earlier, later, steps)
                        if steps > 0
                        else _Order(later, earlier, -steps)
                    )


class _Attempt:
    """One placing of the statements. `floors` has the least cycles that earlier ones have found."""

    def __init__(
        self,
        pipeline: Pipeline,
        interval: int,
        limits: Mapping[UnitKind, int],
        memories: Mapping[ArrayValue, Banking],
        floors: Mapping[object, int],
    ) -> None:
        self._pipeline, self._limits, self._memories = pipeline, limits, memories
        self._floors = floors
        self.table = Timetable(interval)
        self._busy: dict[tuple[UnitKind, int], set[int]] = defaultdict(set)
        self._ports: dict[tuple[ArrayValue, type, int, int], list[Access]] = defaultdict(list)

    def place_all(self, before: Mapping[Statement, list[Access]]) -> bool:
        pipeline, table = self._pipeline, self.table
        table.ready = {x: Moment(self._floors.get(x, 0)) for x in pipeline.outputs()}
        if pipeline.counters and pipeline.goes_on:
            table.ready[pipeline.goes_on] = Moment(0, 3 * _GATE)
        for statement in pipeline.body:
            after = (table.starts[x] + 1 for x in before.get(statement, ()))
            if not self._place(statement, max(self._floors.get(statement, 0), 0, *after)):
                return False
        # With all failures in one cycle, the first in Python's order is the one that counts.
        failures = [x for x in pipeline.body if isinstance(x, Fail)]
        table.starts |= dict.fromkeys(failures, max((table.starts[x] for x in failures), default=0))
        cycles = (*table.starts.values(), *(x.cycle for x in table.ready.values()))
        table.length = max(max(cycles) + 1, table.interval * pipeline.repeats)
        return True

    def _first_chance(self, statement: Statement, floor: int, delay: float) -> Moment:
        known = self.table.ready
        moment = max([Moment(floor), *(known[x] for x in statement.inputs() if x in known)])
        is_late = moment.delay > 0 and delay > 0 and moment.delay + delay > _BUDGET
        return Moment(moment.cycle + 1) if is_late else moment

    def _place(self, statement: Statement, floor: int) -> bool:
        table, kind = self.table, unit_for(statement) if isinstance(statement, Operation) else None
        memory = self._memories[statement.array] if isinstance(statement, Fetch | Put) else None
        if isinstance(statement, Operation) and kind is None:
            delay = _delay(statement)
        else:
            delay = _GATE * (3 if memory and memory.count > 1 else 2)
        cycle, waited = self._first_chance(statement, floor, delay)
        ready = Moment(cycle, waited + delay)
        if kind or (memory and not memory.is_registers):
            free = (
                (at, seat)
                for at in range(cycle, cycle + table.interval)
                for seat in self._seats(statement, kind, memory, at)
            )
            if (found := next(free, None)) is None:
                return False
            cycle, table.seats[statement] = found
            if kind:
                self._busy[kind, found[1]].update(self._slots(cycle, kind))
                ready = Moment(cycle + kind.latency)
            elif isinstance(statement, Fetch | Put) and memory:
                self._port(statement, found[1], cycle).append(statement)
                ready = Moment(
                    cycle + 1, _GATE * (1 if memory.bank(statement.address) is not None else 3)
                )
        table.starts[statement] = cycle
        table.ready |= dict.fromkeys(statement.outputs(), ready)
        return True

    def _slots(self, cycle: int, kind: UnitKind) -> list[int]:
        return [(cycle + k) % self.table.interval for k in range(kind.occupancy)]

    def _port(self, access: Access, seat: int, cycle: int) -> list[Access]:
        return self._ports[access.array, type(access), seat, cycle % self.table.interval]

    def _seats(
        self, statement: Statement, kind: UnitKind | None, memory: Banking | None, cycle: int
    ) -> Iterator[int]:
        """The units or the ports that it could have in this cycle."""
        if kind:
            slots = self._slots(cycle, kind)
            yield from (
                k for k in range(self._limits[kind]) if self._busy[kind, k].isdisjoint(slots)
            )
        elif isinstance(statement, Fetch | Put) and memory:
            for seat in range(memory.ports if isinstance(statement, Fetch) else 1):
                others = self._port(statement, seat, cycle)
                yield from [seat] * all(
                    memory.are_apart(statement.address, x.address) for x in others
                )

    def stragglers(self) -> dict[object, int]:
        """Accesses whose banks vary are only apart within one iteration, so they start together."""
        late: dict[object, int] = {}
        for (array, *_), sharing in self._ports.items():
            if any(self._memories[array].bank(x.address) is None for x in sharing):
                last = max(self.table.starts[x] for x in sharing)
                late |= {x: last for x in sharing if self.table.starts[x] < last}
        return late


class Scheduler:
    """Schedules the pipelines of one design, which has at most `lanes` units of each kind."""

    def __init__(self, memories: Mapping[ArrayValue, Banking], lanes: int) -> None:
        self._memories, self._lanes = memories, lanes
        self._built = Counter[UnitKind]()

    def timetable(self, pipeline: Pipeline) -> Timetable:
        """Code that runs once adds no second unit, so schedule it after all loops."""
        kinds = [
            x for each in pipeline.body if isinstance(each, Operation) and (x := unit_for(each))
        ]
        work = {kind: count * kind.occupancy for kind, count in Counter(kinds).items()}
        interval = max(
            [1, *(max(-(-x // self._lanes), kind.occupancy) for kind, x in work.items())]
        )
        orders = list(_orders(pipeline))
        while True:
            interval = interval if pipeline.repeats else _ONCE
            wanted = {
                kind: -(-x // interval) + (kind.occupancy > 1) * pipeline.repeats
                for kind, x in work.items()
            }
            limits = {x: min(max(n, self._built[x]), self._lanes) for x, n in wanted.items()}
            if table := self._settled(pipeline, interval, limits, orders):
                break
            interval += 1 + interval // 16
        for statement, seat in table.seats.items():
            if isinstance(statement, Operation) and (kind := unit_for(statement)):
                self._built[kind] = max(self._built[kind], seat + 1)
        return table

    def _settled(
        self,
        pipeline: Pipeline,
        interval: int,
        limits: Mapping[UnitKind, int],
        orders: list[_Order],
    ) -> Timetable | None:
        before: dict[Statement, list[Access]] = defaultdict(list)
        for order in (x for x in orders if x.distance == 0):
            before[order.later].append(order.earlier)
        floors: dict[object, int] = {}
        for _ in range(min(len(pipeline.previous), 24) + 4):
            attempt = _Attempt(pipeline, interval, limits, self._memories, floors)
            if not attempt.place_all(before):
                return None
            table, late = attempt.table, attempt.stragglers()
            decided = table.ready.get(pipeline.goes_on) if pipeline.goes_on else None
            if decided and decided.cycle + (decided.delay > _BUDGET - _GATE) >= interval:
                return None
            for value, source in pipeline.previous.items():
                if (moment := table.ready.get(source)) is not None:
                    least = moment.cycle + (moment.delay > 0) - interval
                    late |= {value: least} if least > table.ready[value].cycle else {}
            for earlier, later, distance in orders:
                least = table.starts[earlier] + 1 - distance * interval
                late |= (
                    {later: max(least, late.get(later, 0))} if least > table.starts[later] else {}
                )
            if not late:
                return table
            floors |= late
        return None
