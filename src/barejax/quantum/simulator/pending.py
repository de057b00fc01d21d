"""A step that has been read from the tables, and waits to be applied."""

from collections.abc import Sequence
from typing import NamedTuple

from barejax.emit.number import Number
from barejax.quantum import steps
from barejax.quantum.simulator import bits
from barejax.quantum.simulator.language import Cells, Variable, when
from barejax.quantum.steps import COEFFICIENTS, FLIPS, IDENTITY, INTEGERS, KIND, REALS, SIDES, Kind

Numbers = Sequence[Number]

# It has a step's coefficients, with the angle worked in, and these words after those of its row:
ROW = INTEGERS
PATTERN = ROW + 1
IS_TAKEN = PATTERN + 1  # By the sweep that is being made.
LOCAL = IS_TAKEN + 1  # Its masks again, on the rows of a block.
WORDS = LOCAL + steps.MASKS

# A pattern has a bit for each part of `own` and `other` that may differ from zero.
DIAGONAL, REAL, CROSS, GENERAL = 0b0011, 0b0101, 0b1001, 0b1111


class StepTables(NamedTuple):
    """The steps of a run, as `steps` lays them out."""

    integers: Cells
    reals: Cells


def is_kind(step: Cells, kind: Kind) -> Number:
    return bits.has(step[KIND], kind)


def load(
    step: Cells, coefficients: Cells, tables: StepTables, row: Number, inverts: Number
) -> None:
    """Fills `step` and its `coefficients` from a row of the tables, or with its adjoint."""
    integers, reals = tables
    words, numbers = (integers + row * INTEGERS).read(INTEGERS), reals + row * REALS
    step.write([*words, row])
    given, halves = numbers.read(COEFFICIENTS), words[KIND] & Kind.HALVES
    cosine, sine = (Variable(given[0].like(x)) for x in (0, 1))
    with when(halves != 0):
        turn = numbers[steps.ANGLE] * halves.cast("arith.sitofp", reals.dtype) * 0.5
        cosine.set(turn.apply("math.cos"))
        sine.set(turn.apply("math.sin"))
    turned = [cosine + sine * x if one else sine * x for one, x in zip(IDENTITY, given)]
    coefficients.write(list(map(inverts.where, _adjoint(words, turned), turned)))
    step[PATTERN] = _pattern(given) | (halves != 0).cast("arith.extui", halves.dtype)


def _pattern(coefficients: Numbers) -> Number:
    flags = ((x != 0) | (y != 0) for x, y in zip(coefficients[:4], coefficients[4:]))
    first, *others = (x.cast("arith.extui", "int32") << k for k, x in enumerate(flags))
    return sum(others, first)


def crosses(masks: Numbers) -> Number:
    """1 if an amplitude and its partner are on different sides."""
    return bits.parity(masks[FLIPS] & masks[SIDES])


def _adjoint(masks: Numbers, coefficients: Numbers) -> list[Number]:
    a, ai, b, bi, c, ci, d, di = coefficients
    swaps = crosses(masks) != 0
    b, bi, d, di = (swaps.where(x, y) for x, y in ((d, b), (di, bi), (b, d), (bi, di)))
    return [a, -ai, b, -bi, c, -ci, d, -di]


def merge(step: Cells, coefficients: Cells, later_coefficients: Cells) -> None:
    """Multiplies a later step that has the same masks into this one."""
    earlier, later = coefficients.read(COEFFICIENTS), later_coefficients.read(COEFFICIENTS)
    swaps = crosses(step.read(2)) != 0

    def times(left: Numbers, right: Numbers) -> tuple[Number, Number]:
        return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]

    product = []
    for side in (0, 4):
        own, other = later[side : side + 2], later[side + 2 : side + 4]
        same = earlier[side : side + 4]
        partners = list(map(swaps.where, earlier[4 - side : 8 - side], same))
        for direct, through in ((same[:2], partners[2:]), (same[2:], partners[:2])):
            product += [x + y for x, y in zip(times(own, direct), times(other, through))]
    coefficients.write(product)
    step[PATTERN] = _pattern(product)


def moved_wires(step: Cells) -> Number:
    """Those along which it mixes amplitudes. It only reads the others."""
    flips = step[FLIPS]
    is_diagonal = ~bits.has(step[PATTERN], ~DIAGONAL) & ~is_kind(step, Kind.DENSE)
    return (is_diagonal & ~bits.has(flips, step[steps.CONTROLS])).where(0, flips)


def all_wires(step: Cells) -> Number:
    return step[FLIPS] | step[SIDES] | step[steps.CONTROLS]
