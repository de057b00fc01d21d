"""Random numbers for measurements, by SplitMix64."""

import numpy as np

from barejax.emit import conventions, ops, tensors, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import traversal

UINT64 = np.dtype(np.uint64)
STRIDE = 0x9E3779B97F4A7C15

# The count of draws, in halves: a microcontroller has no atomic operation on 64 bits.
_DRAWS = "quantum_draws"


def mixed(bits: Number) -> Number:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def uniform(bits: Number, dtype: np.dtype) -> Number:
    """In [0, 1)."""
    digits = np.finfo(dtype).nmant + 1
    return (mixed(bits) >> (64 - digits)).cast("arith.uitofp", dtype) * 2.0**-digits


def lower_entropy(module: ir.Module) -> None:
    """The program counts its draws atomically, so it stays reentrant."""
    draws = [x for x in traversal.nested(module.operation) if x.name == "quantum.entropy"]
    count: ir.Value | None = None
    for draw in draws:
        with ir.InsertionPoint(draw), draw.location:
            if count is None:
                zeros = tensors.dense_attribute(np.zeros(2, np.int32), types.integer(32))
                count = memrefs.new_global(module, _DRAWS, zeros, is_constant=False)
            else:
                count = memrefs.get_global(_DRAWS, count.type)
            draw.result.replace_all_uses_with(_draw(draw, count).value)
        draw.erase()


def _draw(draw: ir.Operation, count: ir.Value) -> Number:
    low = _fetch_and_add(count, 0, Number.constant(1, np.uint32))
    high = _fetch_and_add(count, 1, (low == 0xFFFF_FFFF).cast("arith.extui", np.uint32))
    bits = ((high << 32) | low) * STRIDE + draw.attributes["seed"].value
    if draw.attributes["varies"].value:
        # Where the system has put the program differs from run to run as well.
        place = ops.value("memref.extract_aligned_pointer_as_index", [count], types.index())
        wide = ops.value("arith.index_castui", [place], types.integer(64))
        bits = mixed(bits + Number(wide, UINT64))
    return mixed(bits)


def _fetch_and_add(count: ir.Value, half: int, amount: Number) -> Number:
    operands, kind = (
        [amount.value, count, ops.index(half)],
        ops.integer_attribute(conventions.ATOMIC_ADD),
    )
    before = ops.value("memref.atomic_rmw", operands, amount.value.type, kind=kind)
    return Number(before, amount.dtype).cast("arith.extui", UINT64)
