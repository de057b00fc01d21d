"""Applies a range of steps to a state, or undoes them, in few passes over its memory.

A *sweep* takes the steps that can be moved ahead of all others and that mix amplitudes along a few
wires only. It copies each block of those wires into the first-level cache, applies them all there,
and copies it back. The blocks are the work that threads share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from barejax.core.target import Target
from barejax.emit.number import Number
from barejax.pipeline.vectorize import vectors
from barejax.quantum import steps
from barejax.quantum.simulator import bits, pending
from barejax.quantum.simulator.kernels import (
    BASE,
    LANE_OFFSETS,
    LANE_WIRES,
    LOCAL_WIRES,
    Amplitudes,
    Kernels,
)
from barejax.quantum.simulator.language import (
    INT,
    Cells,
    Integer,
    Variable,
    counting,
    integer,
    looping,
    otherwise,
    poll,
    procedure,
    share,
    vector_of,
    when,
)
from barejax.quantum.simulator.pending import IS_TAKEN, WORDS, StepTables, is_kind
from barejax.quantum.steps import COEFFICIENTS, INTEGERS, KIND, MASKS, REALS, Kind

_FEWEST_LOCAL_WIRES = 4  # A smaller state is not worth the copies.
_BLOCK_BYTES = 16 << 10
_LINE_WIRES = 0b111  # A block has these, so that it takes whole cache lines.
_WINDOW = 256  # How many steps a sweep chooses from.
_LOOK_BACK = 64  # How far a step may be moved, to be merged with an earlier one.
_WORTH_THREADS = 1 << 15  # In amplitudes times steps.
# Going back, each task adds up slopes of its own, so that their sum does not depend on the threads.
_MOST_TASKS, _MOST_BACKWARD_TASKS = 256, 16

# The words that describe a sweep, which go on as those of its first block.
_STEPS, _OUTER_WIRES, _BLOCKS_A_TASK, _IS_BACKWARD, _BLOCK = range(5)


class Operands(NamedTuple):
    """What a run through the tables works on. Going forward, only `state` and `tables` are used."""

    state: Amplitudes
    cotangent: Amplitudes
    tables: StepTables
    slopes: Cells


class _Waiting(NamedTuple):
    """The steps that wait."""

    words: Cells
    coefficients: Cells

    def step(self, k: Integer) -> Cells:
        return self.words + k * WORDS

    def own(self, k: Integer) -> Cells:
        return self.coefficients + k * COEFFICIENTS

    def is_taken(self, k: Integer) -> Number:
        return self.step(k)[IS_TAKEN] != 0


class _Shared(NamedTuple):
    """What its tasks share."""

    on: Operands
    window: _Waiting
    words: Cells
    sums: Cells  # For each task, its slope by the angle of each step of the window.


def lanes_for(target: Target, dtype: np.dtype) -> int:
    width = 8 * dtype.itemsize
    has_vectors = width <= target.vector_float_bits and not (target.small_code or target.language)
    return max(target.vector_bits // width, 1) if has_vectors else 1


@dataclass(frozen=True, eq=False)
class Sweeper:
    """Emits the code that runs through the tables."""

    dtype: np.dtype
    lanes: int
    most_wires: int
    widest: int  # The most wires of a dense step, or 0.
    goes_back: bool  # Whether it can.

    @property
    def lane_wires(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def fewest_wires(self) -> int:
        """Of a state that is taken in vectors."""
        return self.lane_wires + _FEWEST_LOCAL_WIRES

    @property
    def has_vectors(self) -> bool:
        return self.lanes > 1 and self.most_wires >= self.fewest_wires

    @property
    def _local_wires(self) -> int:
        return (_BLOCK_BYTES // (2 * self.lanes * self.dtype.itemsize)).bit_length() - 1

    @cached_property
    def _on_state(self) -> Kernels:
        return Kernels(self.dtype, 1, self.widest)

    @cached_property
    def _on_block(self) -> Kernels:
        return Kernels(self.dtype, self.lanes, min(self.widest, self._local_wires))

    @procedure
    def run(
        self,
        on: Operands,
        first: Number,
        stop: Number,
        wires: Number,
        touched: Number,
        backward: Number,
    ) -> None:
        """Applies the rows from `first` to `stop`, or goes `backward` through them.

        An amplitude is zero if it has a 1 on a wire that has not been `touched`.
        """
        room = _WINDOW if self.has_vectors else 1
        window = _Waiting(
            Cells.on_stack(INT, room * WORDS), Cells.on_stack(self.dtype, room * COEFFICIENTS)
        )
        read, waiting, reached = Variable(0), Variable(0), Variable(touched)
        is_small = wires < self.fewest_wires

        def is_left() -> Number:
            return read < stop - first

        with looping(lambda: is_left() | (waiting > 0)):
            with looping(lambda: is_left() & (waiting < is_small.where(1, integer(room)))):
                row = (backward != 0).where(stop - 1 - read, first + read)
                read.set(read + 1)
                with when(on.tables.integers[row * INTEGERS + KIND] != 0):
                    pending.load(
                        window.step(waiting), window.own(waiting), on.tables, row, backward != 0
                    )
                    waiting.set(waiting + 1)
                    if self.has_vectors:
                        with when((backward == 0) & (waiting > 1)):
                            _merge_last(window, waiting)
            with when(waiting > 0):
                if not self.has_vectors:
                    self._first_alone(on, window, wires, backward)
                    waiting.set(0)
                    return
                local_wires = (wires - self.lane_wires).minimum(self._local_wires)
                with when(~is_small & self._fit(pending.moved_wires(window.step(0)), local_wires)):
                    self._sweep(on, window, waiting, wires, local_wires, reached, backward)
                with otherwise():
                    self._first_alone(on, window, wires, backward)
                    reached.set(reached | window.step(0)[steps.FLIPS])
                    with counting(waiting) as k:
                        window.step(k)[IS_TAKEN] = (k == 0).cast("arith.extui", INT)
                _drop_taken(window, waiting)
                with when(~is_small), when(poll() != 0):
                    read.set(stop - first)
                    waiting.set(0)

    def _fit(self, moved: Number, local_wires: Number) -> Number:
        """Whether one block can have all these wires."""
        has_room = bits.count(moved | _LINE_WIRES) <= local_wires + self.lane_wires
        return has_room & (bits.count(moved) <= local_wires)

    def _first_alone(self, on: Operands, window: _Waiting, wires: Number, backward: Number) -> None:
        """Applies the first step of the window to the state where it lies."""
        step, block = window.step(0), Cells.on_stack(INT, LANE_OFFSETS + 1)
        block.write([(1 << wires) - 1, 0, 0, 0])
        (step + pending.LOCAL).write([pending.moved_wires(step), *step.read(MASKS)[1:]])
        given = step, window.own(0), on.tables, block
        slope = on.slopes + (step[pending.ROW] * REALS + steps.ANGLE)
        self._either_way(
            backward,
            lambda: self._on_state.forward(on.state, *given),
            lambda: self._on_state.backward(on.state, on.cotangent, *given, on.slopes, slope),
        )

    def _either_way(
        self, is_backward: Number, forward: Callable[[], None], backward: Callable[[], None]
    ) -> None:
        if not self.goes_back:
            return forward()
        with when(is_backward == 0):
            forward()
        with otherwise():
            backward()

    def _sweep(
        self,
        on: Operands,
        window: _Waiting,
        waiting: Number,
        wires: Number,
        local_wires: Number,
        touched: Variable,
        backward: Number,
    ) -> None:
        moved, taken = self._choose(window, waiting, local_wires)
        everything = (1 << wires) - 1
        lanes = bits.lowest_few(everything & ~moved, integer(self.lane_wires))
        others = everything & ~(moved | lanes)
        local = moved | bits.lowest_few(others, local_wires - bits.count(moved))
        outer = others & ~local & touched
        touched.set(touched | moved)
        # Slopes by a matrix are too many for each task to have its own.
        most_tasks = Variable((backward != 0).where(_MOST_BACKWARD_TASKS, integer(_MOST_TASKS)))
        with counting(waiting) as k, when(window.is_taken(k)):
            step = window.step(k)
            with counting(MASKS) as j:
                mask = (j == steps.FLIPS).where(pending.moved_wires(step), step[j])
                step[pending.LOCAL + j] = bits.packed(mask, local)
            with when((backward != 0) & is_kind(step, Kind.DENSE) & is_kind(step, Kind.VARIES)):
                most_tasks.set(1)
        blocks = 1 << bits.count(outer)
        tasks = blocks.minimum(most_tasks)
        sweep = Cells.on_stack(INT, _BLOCK + LANE_OFFSETS + self.lanes)
        sweep.write([waiting, outer, blocks / tasks, backward, local, lanes, 0])
        with counting(self.lanes) as k:
            sweep[_BLOCK + LANE_OFFSETS + k] = bits.spread(k, lanes)
        sums = Cells.on_stack(self.dtype, _MOST_BACKWARD_TASKS * _WINDOW if self.goes_back else 1)
        # Each copy costs as much as two steps.
        work = (taken + 4) * blocks.minimum(_WORTH_THREADS) >= (
            _WORTH_THREADS >> (local_wires + self.lane_wires)
        )
        share(self._task, _Shared(on, window, sweep, sums), tasks, work & (tasks > 1))
        if self.goes_back:
            with when(backward != 0), counting(waiting) as k:
                step = window.step(k)
                with when((step[IS_TAKEN] != 0) & is_kind(step, Kind.HALVES)), counting(tasks) as j:
                    on.slopes[step[pending.ROW] * REALS + steps.ANGLE] += sums[j * _WINDOW + k]

    def _choose(
        self, window: _Waiting, waiting: Number, local_wires: Number
    ) -> tuple[Number, Number]:
        """Marks the steps of the next sweep. Gives the wires that they move along, and how many.

        Two steps commute if neither moves along a wire of the other.
        """
        moved, taken, left_moved, left_used = (Variable(0) for _ in range(4))
        with counting(waiting) as k:
            step = window.step(k)
            moves, uses = pending.moved_wires(step), pending.all_wires(step)
            joined = moved | moves
            fits = self._fit(joined, local_wires)
            takes = fits & ~bits.has(moves, left_used) & ~bits.has(uses, left_moved)
            step[IS_TAKEN] = flag = takes.cast("arith.extui", INT)
            taken.set(taken + flag)
            moved.set(takes.where(joined, moved))
            left_moved.set(left_moved | takes.where(0, moves))
            left_used.set(left_used | takes.where(0, uses))
        return moved.get(), taken.get()

    @procedure
    def _task(self, sweep: _Shared, task: Number) -> None:
        on, window = sweep.on, sweep.window
        waiting, outer, blocks, backward = sweep.words.read(_BLOCK)
        block = Cells.on_stack(INT, LANE_OFFSETS + self.lanes)
        with counting(LANE_OFFSETS + self.lanes) as k:
            block[k] = sweep.words[_BLOCK + k]
        block[BASE] = bits.spread(task * blocks, outer)
        sums, state = sweep.sums + task * _WINDOW, self._new_block()
        cotangent = self._new_block() if self.goes_back else state

        def for_each_state(copy: Callable[[Amplitudes, Amplitudes, Cells], None]) -> None:
            copy(on.state, state, block)
            if self.goes_back:
                with when(backward != 0):
                    copy(on.cotangent, cotangent, block)

        with when(backward != 0), counting(waiting) as k:
            sums[k] = 0
        with counting(blocks):
            for_each_state(self._gather)
            with counting(waiting) as k, when(window.is_taken(k)):
                given = window.step(k), window.own(k), on.tables, block
                self._either_way(
                    backward,
                    lambda: self._on_block.forward(state, *given),
                    lambda: self._on_block.backward(state, cotangent, *given, on.slopes, sums + k),
                )
            for_each_state(self._scatter)
            block[BASE] = bits.next_subset(block[BASE], outer)

    def _new_block(self) -> Amplitudes:
        rows = 1 << self._local_wires
        return Amplitudes(*(Cells.on_stack(self.dtype, rows, self.lanes) for _ in range(2)))

    def _copy(
        self,
        block: Cells,
        whole: Callable[[Number, Number], None],
        by_lane: Callable[[Number, Sequence[Number]], None],
    ) -> None:
        """Calls one of the two for each row, with the place of its vector or those of its lanes."""
        local, base, row = block[LOCAL_WIRES], block[BASE], Variable(0)
        offsets = (block + LANE_OFFSETS).read(self.lanes)
        with when(block[LANE_WIRES] == self.lanes - 1), bits.each_subset(local) as subset:
            whole(row.get(), (base | subset) >> self.lane_wires)
            row.set(row + 1)
        with otherwise(), bits.each_subset(local) as subset:
            place = base | subset
            by_lane(row.get(), [place, *(place | offset for offset in offsets[1:])])
            row.set(row + 1)

    @procedure
    def _gather(self, state: Amplitudes, copy: Amplitudes, block: Cells) -> None:
        def whole(row: Number, place: Number) -> None:
            copy.put(row, state.in_vectors(self.lanes).at(place))

        def by_lane(row: Number, places: Sequence[Number]) -> None:
            copy.put(row, [vector_of([part[place] for place in places]) for part in state])

        self._copy(block, whole, by_lane)

    @procedure
    def _scatter(self, state: Amplitudes, copy: Amplitudes, block: Cells) -> None:
        def whole(row: Number, place: Number) -> None:
            state.in_vectors(self.lanes).put(place, copy.at(row))

        def by_lane(row: Number, places: Sequence[Number]) -> None:
            for part, vector in zip(state, copy.at(row)):
                for k, place in enumerate(places):
                    part[place] = Number(vectors.lane(vector.value, k), self.dtype)

        self._copy(block, whole, by_lane)


def _merge_last(window: _Waiting, waiting: Variable) -> None:
    """Multiplies the last step into an earlier one with the same masks, if it can be moved there.

    Done now, this reaches across loops and branches, and to traced wires and angles.
    """
    last = waiting - 1
    step, k = window.step(last), Variable(last - 1)
    wires, limit = pending.all_wires(step), (last - _LOOK_BACK).maximum(0)
    with looping(lambda: (k > limit) & ~bits.has(pending.all_wires(window.step(k)), wires)):
        k.set(k - 1)
    earlier = window.step(k)
    merges = ~is_kind(step, Kind.DENSE) & ~is_kind(earlier, Kind.DENSE)
    for mask, other in zip(step.read(MASKS), earlier.read(MASKS)):
        merges = merges & (mask == other)
    with when(merges):
        pending.merge(earlier, window.own(k), window.own(last))
        waiting.set(last)


def _drop_taken(window: _Waiting, waiting: Variable) -> None:
    kept = Variable(0)
    with counting(waiting) as k, when(~window.is_taken(k)):
        window.step(kept).write(window.step(k).read(IS_TAKEN))
        window.own(kept).write(window.own(k).read(COEFFICIENTS))
        kept.set(kept + 1)
    waiting.set(kept)
