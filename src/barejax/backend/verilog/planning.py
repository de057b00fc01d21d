"""Chooses how a nest of loops runs: how much of it shares a pipeline, and with how many lanes."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from barejax.backend.scalar.builder import linear
from barejax.backend.scalar.program import (
    ArrayValue,
    Block,
    Exit,
    For,
    Operation,
    Read,
    has_loops,
    walk,
)
from barejax.backend.verilog import nests, sums
from barejax.backend.verilog.nests import PerfectNest
from barejax.backend.verilog.units import FLOAT_SUM_LATENCY, unit_for
from barejax.pipeline.kernel.expression import Index

_RESTART_CYCLES = 12  # About what it costs to let a pipeline drain, and to start it again.
_JOINING_CYCLES = _RESTART_CYCLES + 5 * FLOAT_SUM_LATENCY  # With adding up partial sums.
_TYPICAL_TRIPS = 64


@dataclass
class ReadDemand:
    """What the products of a design want of one memory."""

    # How much is read with each distance between the items of neighbouring lanes, by how many.
    strides: Counter[tuple[int, int]] = field(default_factory=Counter)
    ports: int = 1


class Around(NamedTuple):
    """Loops that share the pipeline of a nest, with what they do before and after that."""

    nest: PerfectNest
    before: Block
    after: Block
    turns: int = 1  # So many iterations of the loop `turning` take turns, each with its own sums.
    turning: int = -1


class PipelinePlan(NamedTuple):
    """One pipeline."""

    nest: PerfectNest
    lanes: int  # The steps of the innermost loop that each iteration takes.
    partial_sums: int = 1  # Of each float.
    around: Around | None = None


def _most_trips(loop: For) -> int:
    return loop.trips or min(max(loop.stop.range[1] - loop.start.range[0], 1), 2**20)


def _steps(nest: PerfectNest, lanes: int) -> int:
    *outer, last = map(_most_trips, nest.loops)
    return math.prod(outer) * -(-last // lanes)


def _carries_floats(nest: PerfectNest) -> bool:
    return any(x.variable.scalar.is_float for x in nest.carries)


def _unit_cycles(block: Block) -> Counter[object]:
    """For each kind of unit, for how long one pass through `block` takes it up."""
    cycles = Counter[object]()
    for operation in (x for x in walk(block) if isinstance(x, Operation)):
        if kind := unit_for(replace(operation, name=operation.name.replace("subf", "addf"))):
            cycles[kind] += kind.occupancy
    return cycles


class PipelinePlanner:
    """Also gathers the `demands` of the plans that it has made."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self.demands: dict[ArrayValue, ReadDemand] = defaultdict(ReadDemand)

    def plan(self, loop: For) -> PipelinePlan | None:
        """None if the loop is to run its iterations one after another."""
        nest = nests.nest_of(loop)
        parts = None if loop.carries else nests.split_at_loop(nest.body)
        inner = nests.nest_of(parts[1]) if parts else nest
        # Where iterations may depend on one another, only a single loop has known distances.
        is_free = nests.is_independent(nest) or (len(nest.loops) == 1 and not parts)
        if has_loops(inner.body) or not is_free:
            return None
        plan = self._alone(inner)
        if parts:
            if (around := self._around(plan, Around(nest, parts[0], parts[2]))) is None:
                return None
            plan = PipelinePlan(inner, plan.lanes, around=around)
        self._note_demands(plan)
        return plan

    def _alone(self, nest: PerfectNest) -> PipelinePlan:
        """It gets as few lanes as take the fewest iterations, or a power of two that is as good."""
        if not sums.is_sum(nest):
            return PipelinePlan(nest, 1)
        trips = min(_most_trips(nest.loops[-1]), _TYPICAL_TRIPS * self._lanes)
        lanes = -(-trips // -(-trips // self._lanes)) if nests.has_product(nest.body) else 1
        rounded = 1 << (lanes - 1).bit_length()
        lanes = rounded if rounded <= self._lanes and lanes < trips else lanes
        is_long = _steps(nest, lanes) * (FLOAT_SUM_LATENCY - 1) > _JOINING_CYCLES
        return PipelinePlan(
            nest, lanes, FLOAT_SUM_LATENCY if is_long and _carries_floats(nest) else 1
        )

    def _around(self, alone: PipelinePlan, around: Around) -> Around | None:
        """With its turns, unless the nest is faster in a pipeline of its own."""
        own = _unit_cycles(alone.nest.body)
        rest = _unit_cycles([*around.before, *around.after])
        pace, shared_pace = (
            max([1, *(-(-(own[x] * alone.lanes + more[x]) // self._lanes) for x in own | more)])
            for more in (Counter[object](), rest)
        )
        waste, wait = 1.0, FLOAT_SUM_LATENCY if _carries_floats(alone.nest) else 1
        may_fail = any(isinstance(x, Exit) for x in walk(around.nest.body))
        if wait > shared_pace and not may_fail and not nests.has_effects(alone.nest.body):
            waste, turns, turning = min(self._ways_to_turn(around.nest))
            around = around._replace(turns=turns, turning=turning)
        steps = _steps(alone.nest, alone.lanes)
        together = steps * waste * max(shared_pace, wait / around.turns)
        apart = steps * max(pace, wait / alone.partial_sums) + FLOAT_SUM_LATENCY * rest.total()
        restart = _JOINING_CYCLES if alone.partial_sums > 1 else _RESTART_CYCLES
        return around if together <= apart + restart else None

    def _ways_to_turn(self, nest: PerfectNest) -> list[tuple[float, int, int]]:
        """The iterations that each runs for one that is wanted, its turns, and its loop."""
        keeps_order = not all(loop.is_independent for loop in nest.loops)
        return [
            (-(-_most_trips(loop) // turns) * turns / _most_trips(loop), turns, k)
            for k, loop in enumerate(nest.loops)
            if not keeps_order or loop is nest.loops[-1]
            for turns in range(FLOAT_SUM_LATENCY, 2 * FLOAT_SUM_LATENCY)
        ]

    def _note_demands(self, plan: PipelinePlan) -> None:
        """Neighbours are read together by lanes, or by a short loop that has been written out."""
        loop, body = plan.nest.loops[-1], plan.nest.body
        groups: dict[tuple[ArrayValue, Index], list[int]] = defaultdict(list)
        for read in (x for x in walk(body) if isinstance(x, Read) and nests.has_product(body)):
            if read.address.constant is None:
                groups[read.array, read.address - read.address.offset].append(read.address.offset)
        for (array, form), offsets in groups.items():
            stride, lanes = (form.slope(loop.counter) * linear(loop.step)).constant, plan.lanes
            if lanes == 1:
                stride, lanes = (
                    math.gcd(*(x - offsets[0] for x in offsets)),
                    min(len(offsets), self._lanes),
                )
            if stride and lanes > 1:
                self.demands[array].strides[abs(stride), lanes] += array.count or 0
        reads = Counter(array for (array, _), offsets in groups.items() for _ in offsets)
        for array in (x for x, count in reads.items() if count > 1 and plan.nest.carries):
            self.demands[array].ports = 2
