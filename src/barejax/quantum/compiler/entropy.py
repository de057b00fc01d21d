"""Random numbers for measurements, by SplitMix64."""

from typing import Any

import numpy as np

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline import traversal

UINT64 = np.dtype(np.uint64)
STRIDE = 0x9E3779B97F4A7C15

_COUNTER = "quantum_draws"
_ATOMIC_ADD, _MONOTONIC = 1, 2  # Members of the LLVM dialect's enumerations.


def mixed(bits: Number) -> Number:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def uniform(bits: Number, dtype: Any) -> Number:
    """In [0, 1)."""
    digits = np.finfo(dtype).nmant + 1
    return (mixed(bits) >> (64 - digits)).cast("arith.uitofp", dtype) * 2.0**-digits


def lower_entropy(module: ir.Module) -> None:
    """The program counts its draws in one atomic word, so it stays reentrant."""
    draws = [x for x in traversal.nested(module.operation) if x.name == "quantum.entropy"]
    if draws:
        text = f"llvm.mlir.global internal @{_COUNTER}(0 : i64) {{alignment = 8 : i64}} : i64"
        holder = ir.Module.parse(text)
        module.body.append(holder.body.operations[0].operation.detach_from_parent())
    for draw in draws:
        with ir.InsertionPoint(draw), draw.location:
            draw.result.replace_all_uses_with(_draw(draw).value)
        draw.erase()


def _draw(draw: ir.Operation) -> Number:
    name, word = ir.FlatSymbolRefAttr.get(_COUNTER), types.integer(64)
    address = ops.value("llvm.mlir.addressof", [], types.pointer(), global_name=name)
    count = ops.value(
        "llvm.atomicrmw",
        [address, ops.constant(1, word)],
        bin_op=ops.integer_attribute(_ATOMIC_ADD),
        ordering=ops.integer_attribute(_MONOTONIC),
    )
    bits = Number(count, UINT64) * STRIDE + draw.attributes["seed"].value
    if draw.attributes["varies"].value:
        # Where the system has put the program differs from run to run as well.
        bits = mixed(bits + Number(ops.value("llvm.ptrtoint", [address], word), UINT64))
    return mixed(bits)
