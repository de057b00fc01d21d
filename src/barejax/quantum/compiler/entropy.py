"""Random numbers for measurements, by SplitMix64."""

import numpy as np

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.ir import traversal

UINT64 = np.dtype(np.uint64)
STRIDE = 0x9E3779B97F4A7C15

# The halves of the count of draws: a microcontroller has no atomic operation on 64 bits.
_LOW, _HIGH = "quantum_draws_low", "quantum_draws_high"
_ATOMIC_ADD, _MONOTONIC = 1, 2  # Members of the LLVM dialect's enumerations.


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
    for name in (_LOW, _HIGH) if draws else ():
        holder = ir.Module.parse(f"llvm.mlir.global internal @{name}(0 : i32) : i32")
        module.body.append(holder.body.operations[0].operation.detach_from_parent())
    for draw in draws:
        with ir.InsertionPoint(draw), draw.location:
            draw.result.replace_all_uses_with(_draw(draw).value)
        draw.erase()


def _draw(draw: ir.Operation) -> Number:
    low = _fetch_and_add(_LOW, Number.constant(1, np.uint32))
    high = _fetch_and_add(_HIGH, (low == 0xFFFF_FFFF).cast("arith.extui", np.uint32))
    bits = ((high << 32) | low) * STRIDE + draw.attributes["seed"].value
    if draw.attributes["varies"].value:
        # Where the system has put the program differs from run to run as well.
        place = ops.value("llvm.ptrtoint", [_address(_LOW)], types.integer(64))
        bits = mixed(bits + Number(place, UINT64))
    return mixed(bits)


def _address(name: str) -> ir.Value:
    symbol = ir.FlatSymbolRefAttr.get(name)
    return ops.value("llvm.mlir.addressof", [], types.pointer(), global_name=symbol)


def _fetch_and_add(name: str, amount: Number) -> Number:
    before = ops.value(
        "llvm.atomicrmw",
        [_address(name), amount.value],
        bin_op=ops.integer_attribute(_ATOMIC_ADD),
        ordering=ops.integer_attribute(_MONOTONIC),
    )
    return Number(before, amount.dtype).cast("arith.extui", UINT64)
