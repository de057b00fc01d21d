"""Sets of wires, as the bits of an integer."""

from collections.abc import Iterator
from contextlib import contextmanager

from barejax.emit.number import Number
from barejax.quantum.simulator.language import Variable, counting, looping


def count(bits: Number) -> Number:
    return bits.apply("math.ctpop")


def parity(bits: Number) -> Number:
    return count(bits) & 1


def lowest(bits: Number) -> Number:
    return bits & -bits


def has(bits: Number, any_of: Number | int) -> Number:
    return (bits & any_of) != 0


@contextmanager
def each_bit(bits: Number) -> Iterator[Number]:
    """From the lowest up."""
    left = Variable(bits)
    with looping(lambda: left != 0):
        bit = lowest(left.get())
        yield bit
        left.set(left ^ bit)


@contextmanager
def each_subset(bits: Number) -> Iterator[Number]:
    """In rising order."""
    following = Variable(0)
    with counting(1 << count(bits)):
        subset = following.get()
        yield subset
        following.set(next_subset(subset, bits))


def next_subset(subset: Number, bits: Number) -> Number:
    return (subset - bits) & bits


def packed(bits: Number, kept: Number) -> Number:
    """`bits`, without the places that are not `kept`."""
    result = Variable(0)
    with each_bit(bits & kept) as bit:
        result.set(result | 1 << count(kept & (bit - 1)))
    return result.get()


def spread(number: Number, places: Number) -> Number:
    """The inverse of `packed`."""
    result = Variable(0)
    with each_bit(places) as bit:
        result.set(result | bit * (number >> count(places & (bit - 1)) & 1))
    return result.get()


def lowest_few(bits: Number, wanted: Number) -> Number:
    return spread((1 << wanted) - 1, bits)
