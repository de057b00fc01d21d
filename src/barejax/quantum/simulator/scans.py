"""The loops that go through a whole state in order: to clear it, and for what is measured."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barejax.emit.number import Number
from barejax.quantum.simulator import bits
from barejax.quantum.simulator.kernels import Amplitudes, Pair
from barejax.quantum.simulator.language import (
    Cells,
    Variable,
    counting,
    integer,
    lane_sum,
    otherwise,
    procedure,
    share,
    splat,
    sum_of_products,
    vector_of,
    when,
)

# The rows of a stretch. It stays in the cache, and a running sum over it keeps its small terms.
_STRETCH = 256
_WORTH_THREADS = 16  # In wires of the state, with one more for each doubling of the words.


class PauliTask(NamedTuple):
    """What the tasks on some Pauli words share."""

    masks: Cells  # For each word, its wires with an X or a Y, and those with a Y or a Z.
    numbers: Cells  # One for each word.
    left: Amplitudes
    right: Amplitudes
    sizes: Cells  # The number of words, and of wires.


@dataclass(frozen=True, eq=False)
class Scans:
    """The loops for rows of one width."""

    dtype: np.dtype
    lanes: int

    def clear(self, state: Amplitudes, wires: Number) -> None:
        with counting(self._rows(wires)) as row:
            state.in_vectors(self.lanes).put(row, [self._zero()] * 2)

    def add_squares(self, state: Amplitudes, wires: Number, bit: Number, halves: Cells) -> None:
        """Those of the amplitudes in which `bit` is 0, and in which it is 1."""
        offsets, wanted = self._lane_numbers(), splat(bit, self.lanes)
        with counting(self._stretches(wires)) as stretch:
            sums = Variable(self._zero()), Variable(self._zero())
            with self._rows_of(stretch, wires) as row:
                square = sum_of_products([(1, x, x) for x in state.in_vectors(self.lanes).at(row)])
                is_set = bits.has(splat(row * self.lanes, self.lanes) | offsets, wanted)
                sums[0].set(sums[0] + is_set.where(0, square))
                sums[1].set(sums[1] + is_set.where(square, 0))
            for k, total in enumerate(sums):
                halves[k] += lane_sum(total)

    def overlaps(self, task: PauliTask) -> None:
        """Sets each of the numbers to the real part of <left| word |right>."""
        share(self._overlap, task, task.sizes[0], _pays(task))

    def add_words(self, task: PauliTask) -> None:
        """Sets `left` to the words, weighted by the numbers, times `right`."""
        share(self._add_words, task, self._stretches(task.sizes[1]), _pays(task))

    @procedure
    def _overlap(self, task: PauliTask, word: Number) -> None:
        total, left = Variable(Number.constant(0, self.dtype)), task.left.in_vectors(self.lanes)
        with counting(self._stretches(task.sizes[1])) as stretch:
            partial = Variable(self._zero())

            def add(row: Number, factors: Pair, amplitude: Pair) -> None:
                terms = [(1, x * y, z) for x, y, z in zip(factors, amplitude, left.at(row))]
                partial.set(partial + sum_of_products(terms))

            self._over_word(task, word, stretch, Number.constant(1, self.dtype), add)
            total.set(total + lane_sum(partial))
        task.numbers[word] = total

    @procedure
    def _add_words(self, task: PauliTask, stretch: Number) -> None:
        left = task.left.in_vectors(self.lanes)

        def add(row: Number, factors: Pair, amplitude: Pair) -> None:
            parts = zip(factors, amplitude, left.at(row))
            left.put(row, [sum_of_products([(1, x, y)], total) for x, y, total in parts])

        with self._rows_of(stretch, task.sizes[1]) as row:
            left.put(row, [self._zero()] * 2)
        with counting(task.sizes[0]) as word:
            self._over_word(task, word, stretch, task.numbers[word], add)

    def _over_word(
        self,
        task: PauliTask,
        word: Number,
        stretch: Number,
        weight: Number,
        finish: Callable[[Number, Pair, Pair], None],
    ) -> None:
        """For each row, `finish` gets factors and numbers whose products are the two parts of
        `weight * word |right>`."""
        flips, signs = (task.masks + 2 * word).read(2)
        turns = bits.count(flips & signs)  # Each Y is a factor of -i, which swaps the parts.
        source = [x.unless(bits.has(turns, 1), y) for x, y in zip(task.right, task.right[::-1])]
        is_odd = bits.parity(self._lane_numbers() & splat(signs, self.lanes)) != 0
        table = Cells.on_stack(self.dtype, 4, self.lanes)
        for k, is_negative in enumerate(bits.has(turns + shift, 2) for shift in (0, 1)):
            factor = splat(is_negative.where(-weight, weight), self.lanes)
            table[k] = factor = is_odd.where(-factor, factor)
            table[k + 2] = -factor

        def loop(load: Callable[[Cells, Number], Number]) -> None:
            with self._rows_of(stretch, task.sizes[1]) as row:
                place = row * self.lanes
                real, imaginary = (table + 2 * bits.parity(place & signs)).read(2)
                finish(
                    row,
                    (real, imaginary),
                    (load(source[0], place ^ flips), load(source[1], place ^ flips)),
                )

        if self.lanes == 1:
            return loop(Cells.__getitem__)
        with when(bits.has(flips, self.lanes - 1)):
            loop(lambda part, place: vector_of([part[place ^ k] for k in range(self.lanes)]))
        with otherwise():
            loop(lambda part, place: (part + place).in_vectors(self.lanes)[0])

    def _zero(self) -> Number:
        return splat(Number.constant(0, self.dtype), self.lanes)

    def _lane_numbers(self) -> Number:
        return vector_of([integer(k) for k in range(self.lanes)])

    def _rows(self, wires: Number) -> Number:
        return (1 << wires) / self.lanes

    def _stretches(self, wires: Number) -> Number:
        return (self._rows(wires) / _STRETCH).maximum(1)

    @contextmanager
    def _rows_of(self, stretch: Number, wires: Number) -> Iterator[Number]:
        first = stretch * _STRETCH
        with counting(first + self._rows(wires).minimum(_STRETCH), first) as row:
            yield row


def _pays(task: PauliTask) -> Number:
    words, wires = task.sizes.read(2)
    return words >= 1 << (_WORTH_THREADS - wires).maximum(0)
