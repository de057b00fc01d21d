"""The loops that apply one step to a block of a state, or take its derivative there.

A *block* is the amplitudes that agree on all wires but its *local* wires, which number its rows,
and its *lane* wires. No step moves amplitudes along a lane wire, so a row is one vector, and no
kernel needs a shuffle. With one lane, and every wire local, the block is the whole state.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barejax.emit.number import Number
from barejax.quantum import steps
from barejax.quantum.simulator import bits, pending
from barejax.quantum.simulator.language import (
    INT,
    Cells,
    Variable,
    counting,
    lane_sum,
    otherwise,
    procedure,
    splat,
    sum_of_products,
    when,
)
from barejax.quantum.simulator.pending import (
    CROSS,
    DIAGONAL,
    GENERAL,
    REAL,
    Numbers,
    StepTables,
    is_kind,
)
from barejax.quantum.steps import CONTROLS, FLIPS, INTEGERS, REALS, SIDES, VALUES, Kind

# The words that describe a block. The last is the first of an offset in the state for each lane.
LOCAL_WIRES, LANE_WIRES, BASE, LANE_OFFSETS = range(4)

Pair = tuple[Number, Number]
_Finish = Callable[[Number, Pair], None]  # Takes a row, and what a step makes of it.


class Amplitudes(NamedTuple):
    """A state, or a block of one."""

    real: Cells
    imaginary: Cells

    def at(self, row: Number) -> Pair:
        return self.real[row], self.imaginary[row]

    def put(self, row: Number, amplitude: Iterable[Number]) -> None:
        self.real[row], self.imaginary[row] = amplitude

    def in_vectors(self, lanes: int) -> "Amplitudes":
        return Amplitudes(self.real.in_vectors(lanes), self.imaginary.in_vectors(lanes))


@dataclass(frozen=True, eq=False)
class Kernels:
    """The kernels for rows of one width."""

    dtype: np.dtype
    lanes: int
    widest: int  # The most wires of a dense step, or 0.

    def forward(
        self, state: Amplitudes, step: Cells, own: Cells, tables: StepTables, block: Cells
    ) -> None:
        """`own` has the step's coefficients."""
        with when(_is_in(step, block)):
            self._apply(state, step, own, tables, block, Number.constant(False, bool))

    def backward(
        self,
        state: Amplitudes,
        cotangent: Amplitudes,
        step: Cells,
        own: Cells,
        tables: StepTables,
        block: Cells,
        slopes: Cells,
        slope: Cells,
    ) -> None:
        """Undoes the step on a state and on its cotangent, and adds up its derivatives.

        Those by a matrix go to the table `slopes`, and that by an angle to `slope`. The state
        that comes with an irreversible step must already be the one before it.
        """
        varies, inverts = is_kind(step, Kind.VARIES), Number.constant(True, bool)
        with when(_is_in(step, block)):
            with when(varies & is_kind(step, Kind.HALVES)):
                self._angle_slope(state, cotangent, step, tables, block, slope)
            with when(~is_kind(step, Kind.IRREVERSIBLE)):
                self._apply(state, step, own, tables, block, inverts)
            if self.widest:
                with when(varies & is_kind(step, Kind.DENSE)):
                    self._matrix_slopes(state, cotangent, step, tables, block, slopes)
            self._apply(cotangent, step, own, tables, block, inverts)

    @procedure
    def _apply(
        self,
        state: Amplitudes,
        step: Cells,
        own: Cells,
        tables: StepTables,
        block: Cells,
        inverts: Number,
    ) -> None:
        with ExitStack() as rest:
            if self.widest:
                with when(is_kind(step, Kind.DENSE)):
                    self._multiply(state, step, tables, block, inverts)
                rest.enter_context(otherwise())
            table = self._by_side(own, steps.IDENTITY, step, block)
            patterns = [REAL, CROSS, GENERAL] if self.lanes > 1 else [GENERAL]
            self._over_rows(state, step, table, block, patterns, 0, state.put)

    @procedure
    def _angle_slope(
        self,
        state: Amplitudes,
        cotangent: Amplitudes,
        step: Cells,
        tables: StepTables,
        block: Cells,
        slope: Cells,
    ) -> None:
        """A rotation commutes with its generator, so this may come before it is undone."""
        total = Variable(self._zero())

        def add(row: Number, amplitude: Pair) -> None:
            total.set(total + sum_of_products([(1, *x) for x in zip(cotangent.at(row), amplitude)]))

        table = self._by_side(tables.reals + step[pending.ROW] * REALS, (0,) * 8, step, block)
        patterns = [REAL, CROSS] if self.lanes > 1 else [GENERAL]
        # The real part of `own` is zero in every generator.
        self._over_rows(state, step, table, block, patterns, 1, add)
        halves = (step[steps.KIND] & Kind.HALVES).cast("arith.sitofp", self.dtype)
        slope[0] += lane_sum(total) * halves * 0.5

    def _zero(self) -> Number:
        return self._splat(Number.constant(0, self.dtype))

    def _splat(self, number: Number) -> Number:
        return splat(number, self.lanes)

    def _lane_offsets(self, block: Cells) -> Number:
        return (block + LANE_OFFSETS).in_vectors(self.lanes)[0]

    def _lanes_acted_on(self, step: Cells, block: Cells) -> Number:
        wrong = self._lane_offsets(block) ^ self._splat(step[VALUES])
        return ~bits.has(wrong, self._splat(step[CONTROLS] & block[LANE_WIRES]))

    def _by_side(self, given: Cells, idle: Sequence[float], step: Cells, block: Cells) -> Cells:
        """The coefficients as vectors, by the side that a row's local wires put it on."""
        if self.lanes == 1:
            return given
        places = self._lane_offsets(block) | self._splat(block[BASE])
        is_odd = bits.parity(places & self._splat(step[SIDES])) != 0
        acts, each = self._lanes_acted_on(step, block), list(map(self._splat, given.read(8)))
        table = Cells.on_stack(self.dtype, 8, self.lanes)
        table.write([acts.where(is_odd.where(each[k ^ 4], each[k]), idle[k]) for k in range(8)])
        return table

    def _over_rows(
        self,
        state: Amplitudes,
        step: Cells,
        table: Cells,
        block: Cells,
        patterns: Sequence[int],
        left_out: int,
        finish: _Finish,
    ) -> None:
        """Has a loop for the diagonal pattern and for each of `patterns`, but for the parts that
        are `left_out`. The last of them serves all steps that are left."""
        flips, sides, controls, values = (step + pending.LOCAL).read(steps.MASKS)
        free, pattern = _row_bits(block) & ~controls, step[pending.PATTERN]
        crossing = pending.crosses([flips, sides]) * 4

        def in_pairs(parts: int) -> None:
            # Controls that hold the flipped wires have already chosen one of each pair.
            with bits.each_subset(free & ~bits.lowest(flips)) as subset:
                row = subset | values
                partner, side = row ^ flips, bits.parity(row & sides) * 4
                first, second = state.at(row), state.at(partner)
                made = (
                    _combined(table + side, parts, first, second),
                    _combined(table + (side ^ crossing), parts, second, first),
                )
                finish(row, made[0])
                finish(partner, made[1])

        with when(flips == 0), bits.each_subset(free) as subset:
            row = subset | values
            own, old = table + bits.parity(row & sides) * 4, state.at(row)
            finish(row, _combined(own, DIAGONAL & ~left_out, old, old))
        with ExitStack() as rest:
            rest.enter_context(otherwise())
            for parts in patterns[:-1]:
                with when(~bits.has(pattern, ~parts)):
                    in_pairs(parts & ~left_out)
                rest.enter_context(otherwise())
            in_pairs(patterns[-1] & ~left_out)

    @contextmanager
    def _each_group(self, step: Cells, block: Cells) -> Iterator[Number]:
        """The first of each set of rows that a dense step mixes."""
        flips, _, controls, values = (step + pending.LOCAL).read(steps.MASKS)
        with bits.each_subset(_row_bits(block) & ~(flips | controls)) as subset:
            yield subset | values

    def _offsets(self, step: Cells, integers: Cells, block: Cells) -> tuple[Cells, Number]:
        """For each row of a dense step's matrix, where in a group its row is; and their number."""
        offsets, wires = Cells.on_stack(INT, 1 << self.widest), bits.count(step[FLIPS])
        offsets[0] = 0
        with counting(wires) as k:
            bit = integers[(step[pending.ROW] + wires - k) * INTEGERS + SIDES]
            local = 1 << bits.count(block[LOCAL_WIRES] & (bit - 1))
            with counting(1 << k) as j:
                offsets[(1 << k) + j] = offsets[j] | local
        return offsets, 1 << wires

    def _multiply(
        self, state: Amplitudes, step: Cells, tables: StepTables, block: Cells, inverts: Number
    ) -> None:
        matrix = tables.reals + step[pending.ROW] * REALS
        offsets, size = self._offsets(step, tables.integers, block)
        down, across = inverts.where(2, 2 * size), inverts.where(2 * size, 2)
        sign = self._splat((is_kind(step, Kind.CONJUGATED) ^ inverts).where(matrix[0].like(-1), 1))
        old = Cells.on_stack(self.dtype, 2 << self.widest, self.lanes)
        acts = self._lanes_acted_on(step, block)
        with self._each_group(step, block) as first:
            with counting(size) as j:
                (old + 2 * j).write(state.at(first | offsets[j]))
            with counting(size) as i:
                sums = [Variable(self._zero()) for _ in range(4)]
                with counting(size) as j:
                    entry = map(self._splat, (matrix + (i * down + j * across)).read(2))
                    amplitude = (old + 2 * j).read(2)
                    for total, term in zip(sums, ((1, x, y) for x in entry for y in amplitude)):
                        total.set(sum_of_products([term], total))
                row, made = first | offsets[i], (sums[0] - sign * sums[3], sums[1] + sign * sums[2])
                state.put(row, map(acts.where, made, (old + 2 * i).read(2)))

    @procedure
    def _matrix_slopes(
        self,
        state: Amplitudes,
        cotangent: Amplitudes,
        step: Cells,
        tables: StepTables,
        block: Cells,
        slopes: Cells,
    ) -> None:
        offsets, size = self._offsets(step, tables.integers, block)
        acts, own = self._lanes_acted_on(step, block), slopes + step[pending.ROW] * REALS
        is_conjugated = is_kind(step, Kind.CONJUGATED)
        with counting(size) as i, counting(size) as j:
            sums, down, across = [Variable(self._zero()) for _ in range(2)], offsets[i], offsets[j]
            with self._each_group(step, block) as first:
                (x, xi), (y, yi) = state.at(first | across), cotangent.at(first | down)
                sums[0].set(sum_of_products([(1, y, x), (1, yi, xi)], sums[0]))
                sums[1].set(sum_of_products([(1, yi, x), (-1, y, xi)], sums[1]))
            entry = own + 2 * (i * size + j)
            of_real, of_imaginary = (lane_sum(acts.where(total, 0)) for total in sums)
            entry[0] += of_real
            entry[1] += is_conjugated.where(-of_imaginary, of_imaginary)


def _row_bits(block: Cells) -> Number:
    return (1 << bits.count(block[LOCAL_WIRES])) - 1


def _is_in(step: Cells, block: Cells) -> Number:
    """Whether the controls that are the same throughout the block hold."""
    outside = step[CONTROLS] & ~(block[LOCAL_WIRES] | block[LANE_WIRES])
    return ~bits.has(block[BASE] ^ step[VALUES], outside)


def _combined(coefficients: Cells, pattern: int, own: Numbers, other: Numbers) -> Pair:
    real, imaginary = [], []
    for k, (x, xi) in enumerate((own, own, other, other)):
        if pattern >> k & 1:
            factor = coefficients[k]
            real.append((-1, factor, xi) if k % 2 else (1, factor, x))
            imaginary.append((1, factor, x if k % 2 else xi))
    if real[0][0] < 0:
        _, factor, xi = real[0]
        real[0] = 1, -factor, xi
    return sum_of_products(real), sum_of_products(imaginary)
