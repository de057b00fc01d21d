"""The loops over a state vector, as `linalg` operations for the pipeline to vectorise and thread.

A state is two arrays, its real and its imaginary parts, in rows of one vector each. The masks of a
step are traced values, so one kernel serves every gate on every wire.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering.symbols import position
from barejax.mlir import ir

_ROW = 8
_FEW_AMPLITUDES = 16

Pair = tuple[Number, Number]
Numbers = Sequence[Number]


@dataclass(frozen=True)
class Layout:
    """How the amplitudes of a state lie in memory."""

    qubits: int
    dtype: np.dtype
    flips_several: bool  # Whether any step does.

    @property
    def size(self) -> int:
        return 1 << self.qubits

    @property
    def width(self) -> int:
        return min(self.size, _ROW)

    @property
    def rows(self) -> int:
        return self.size // self.width

    @property
    def margin(self) -> int:
        """Rows of no meaning at each end, into which a shifted load may reach."""
        return int(self.size > _FEW_AMPLITUDES)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows + 2 * self.margin, self.width


def _to_index(mask: Number) -> Number:
    return position(ops.value("arith.index_cast", [mask.value], types.index()))


def _to_mask(index: Number) -> Number:
    return index.cast("arith.index_cast", np.int32)


def parity(bits: Number) -> Number:
    return (bits.apply("math.ctpop") & 1) != 0


def _flat(state: ops.Values) -> list[ir.Value]:
    return [tensors.reshape(part, [int(np.prod(part.type.shape))]) for part in state]


@dataclass(frozen=True)
class RowBlock:
    """Some neighbouring rows of a state, which a kernel makes as a small state of their own."""

    layout: Layout
    first_row: Number


class _Element:
    """Inside a kernel: one amplitude. Its row is the same throughout a vector, and its lane
    throughout a loop, so what depends on only one of them is cheap."""

    def __init__(self, layout: Layout, over_margins: bool = False, block: RowBlock | None = None):
        """`layout` is that of the arrays read, which may hold the whole state or only `block`."""
        self._layout = layout
        self.row, self.lane = position(tensors.counter(0)), position(tensors.counter(1))
        if over_margins and layout.margin:
            self.row = (self.row - 1) & ((block.layout if block else layout).rows - 1)
        in_state = self.row + block.first_row if block else self.row
        if block and block.layout != layout:
            self.row = in_state
        self.high, self.low = _to_mask(in_state * layout.width), _to_mask(self.lane)

    def own(self, flat: ops.Values) -> Pair:
        return self._load(flat, self.row, self.lane)

    def stepped(
        self, flat: ops.Values, masks: Numbers, coefficients: Numbers, gathers: bool
    ) -> tuple[Number, Pair]:
        """Whether the step acts on this amplitude, and what it then makes of it."""
        flips, sides, controls, values = masks
        side = parity(self.high & sides) ^ parity(self.low & sides)
        acts = ((self.high + self.low) & controls) == side.where(
            values ^ (flips & controls), values
        )
        a, ai, b, bi = map(side.where, coefficients[4:], coefficients[:4])
        (x, xi), (y, yi) = self.own(flat), self._partner(flat, flips, gathers)
        return acts, (a * x - ai * xi + b * y - bi * yi, a * xi + ai * x + b * yi + bi * y)

    def _partner(self, flat: ops.Values, flips: Number, gathers: bool) -> Pair:
        layout = self._layout
        row = self.row ^ _to_index((flips >> 3) & (layout.rows - 1))
        within = flips & (layout.width - 1)
        distance = _to_index(within)
        if gathers:
            return self._load(flat, row, self.lane ^ distance)
        # With one bit flipped within a row, the partners are in two vectors that need no gather.
        below, above = (self._load(flat, row, self.lane + d) for d in (-distance, distance))
        is_upper = (self.low & within) != 0
        return is_upper.where(below[0], above[0]), is_upper.where(below[1], above[1])

    def _load(self, flat: ops.Values, row: Number, lane: Number) -> Pair:
        layout = self._layout
        address = ((row + layout.margin) * layout.width + lane).value
        real, imaginary = (Number(tensors.extract(x, [address]), layout.dtype) for x in flat)
        return real, imaginary


def blank_state(layout: Layout) -> list[ir.Value]:
    return [tensors.empty(layout.shape, types.element(layout.dtype)) for _ in range(2)]


def _new_state(
    layout: Layout, amplitude: Callable[[_Element], Numbers], block: RowBlock | None = None
) -> list[ir.Value]:
    outputs = blank_state(block.layout if block else layout)

    def body(_: ops.Values) -> ops.Values:
        return [part.value for part in amplitude(_Element(layout, True, block))]

    return tensors.generic([], outputs, [(0, 1)] * 2, [False, False], body)


def _sums(layout: Layout, count: int, terms: Callable[[_Element], Numbers]) -> list[ir.Value]:
    zero = Number.constant(0, layout.dtype).value
    bounds = tensors.empty((layout.rows, layout.width), zero.type)
    starts = [tensors.fill(zero, []) for _ in range(count)]

    def body(elements: ops.Values) -> ops.Values:
        pairs = zip(elements[1:], terms(_Element(layout)))
        return [(Number(total, layout.dtype) + term).value for total, term in pairs]

    totals = tensors.generic([bounds], starts, [(0, 1), *[()] * count], [True, True], body)
    return [tensors.extract(total, []) for total in totals]


def _with_or_without_gathers(
    layout: Layout, flips: Number, results: Sequence[ir.Type], kernel: Callable[[bool], ops.Values]
) -> ops.Values:
    if not layout.margin or not layout.flips_several:
        return kernel(not layout.margin)
    several = (flips & (_ROW - 1)).apply("math.ctpop") > 1
    return ops.branch(several.value, lambda: kernel(True), lambda: kernel(False), results)


def ground_state(layout: Layout) -> list[ir.Value]:
    def amplitude(at: _Element) -> Numbers:
        zero = Number.constant(0, layout.dtype)
        return ((at.high + at.low) == 0).where(1, zero), zero

    return _new_state(layout, amplitude)


def from_amplitudes(layout: Layout, amplitudes: ops.Values) -> list[ir.Value]:
    def amplitude(at: _Element) -> Numbers:
        address = (at.row * layout.width + at.lane).value
        return [Number(tensors.extract(part, [address]), layout.dtype) for part in amplitudes]

    return _new_state(layout, amplitude)


def to_amplitudes(layout: Layout, state: ops.Values) -> list[ir.Value]:
    start = layout.margin * layout.width
    return [tensors.extract_slice(part, [start], [layout.size]) for part in _flat(state)]


def with_block(state: ops.Values, block: RowBlock, parts: ops.Values) -> list[ir.Value]:
    margin, shape = block.layout.margin, (block.layout.rows, block.layout.width)
    inner = (tensors.extract_slice(part, [margin, 0], shape) for part in parts)
    start = [(block.first_row + margin).value, 0]
    return [tensors.insert_slice(part, whole, start, shape) for part, whole in zip(inner, state)]


def step(
    layout: Layout,
    state: ops.Values,
    masks: Numbers,
    coefficients: Numbers,
    block: RowBlock | None = None,
) -> ops.Values:
    """The state after the step, or only that `block` of it."""
    flat = _flat(state)
    made = types.tensor((block.layout if block else layout).shape, types.element(layout.dtype))

    def kernel(gathers: bool) -> ops.Values:
        def amplitude(at: _Element) -> Numbers:
            acts, new = at.stepped(flat, masks, coefficients, gathers)
            return list(map(acts.where, new, at.own(flat)))

        return _new_state(layout, amplitude, block)

    return _with_or_without_gathers(layout, masks[0], [made, made], kernel)


def overlap(
    layout: Layout, left: ops.Values, right: ops.Values, masks: Numbers, coefficients: Numbers
) -> ir.Value:
    """The real part of <left| step |right>, over the amplitudes that the step acts on."""
    flat_left, flat_right = _flat(left), _flat(right)

    def kernel(gathers: bool) -> ops.Values:
        def term(at: _Element) -> Numbers:
            acts, (y, yi) = at.stepped(flat_right, masks, coefficients, gathers)
            x, xi = at.own(flat_left)
            return [acts.where(x * y + xi * yi, 0)]

        return _sums(layout, 1, term)

    return _with_or_without_gathers(layout, masks[0], [types.element(layout.dtype)], kernel)[0]


def chances(layout: Layout, state: ops.Values, bit: Number) -> Numbers:
    """The squared norms of the halves of the state in which `bit` is 0 and 1."""
    flat = _flat(state)

    def terms(at: _Element) -> Numbers:
        x, xi = at.own(flat)
        is_set, square = ((at.high + at.low) & bit) != 0, x * x + xi * xi
        return is_set.where(0, square), is_set.where(square, 0)

    return [Number(total, layout.dtype) for total in _sums(layout, 2, terms)]
