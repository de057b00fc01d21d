"""Random numbers for measurements, by SplitMix64.

A stream is four 32-bit words in memory, the halves of its count of draws and then of its key: a
microcontroller has no atomic operation on 64 bits.
"""

import numpy as np

from barejax.emit import conventions, ops, tensors, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
STRIDE = 0x9E3779B97F4A7C15
STREAM_WORDS = 4


def mixed(bits: Number) -> Number:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def uniform(bits: Number, dtype: np.dtype) -> Number:
    """In [0, 1)."""
    digits = np.finfo(dtype).nmant + 1
    return (mixed(bits) >> (64 - digits)).cast("arith.uitofp", dtype) * 2.0**-digits


def joined(words: ir.Value, first: int = 0) -> Number:
    """Two words of an array, of which the first is the lower."""
    low, high = (Number(tensors.extract(words, [first + k]), UINT32) for k in range(2))
    return high.cast("arith.extui", UINT64) << 32 | low.cast("arith.extui", UINT64)


def restart(stream: ir.Value, key: ir.Value) -> None:
    for k in range(2):
        memrefs.store(Number.constant(0, UINT32).value, stream, [ops.index(k)])
        memrefs.store(tensors.extract(key, [k]), stream, [ops.index(2 + k)])


def draw(stream: ir.Value, varies: bool) -> Number:
    """The program counts its draws atomically, so it stays reentrant."""
    low = _fetch_and_add(stream, 0, Number.constant(1, UINT32))
    high = _fetch_and_add(stream, 1, (low == 0xFFFF_FFFF).cast("arith.extui", UINT32))
    key = joined(stream, 2)
    if varies:  # Where the system has put the program differs from run to run.
        place = ops.value("memref.extract_aligned_pointer_as_index", [stream], types.index())
        key += Number(ops.value("arith.index_castui", [place], types.integer(64)), UINT64)
    return mixed((high << 32 | low) * STRIDE + mixed(key + STRIDE))


def _fetch_and_add(stream: ir.Value, half: int, amount: Number) -> Number:
    operands, kind = (
        [amount.value, stream, ops.index(half)],
        ops.integer_attribute(conventions.ATOMIC_ADD),
    )
    before = ops.value("memref.atomic_rmw", operands, amount.value.type, kind=kind)
    return Number(before, amount.dtype).cast("arith.extui", UINT64)
