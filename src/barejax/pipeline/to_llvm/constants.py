"""Defines constant arrays by their bytes, which LLVM parses much faster than numbers."""

import math
import re

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal


def define_constants(module: ir.Module, target: Target) -> set[str]:
    """Replaces the constant `memref.global`s, and returns their names."""
    names = set()
    for declaration in traversal.operations(module.body):
        if declaration.name != "memref.global" or "constant" not in declaration.attributes:
            continue
        data = _raw_bytes(declaration.attributes["initial_value"])
        if data is None:
            continue
        attributes = {
            "sym_name": declaration.attributes["sym_name"],
            "global_type": ir.TypeAttr.get(ir.Type.parse(f"!llvm.array<{len(data)} x i8>")),
            "linkage": ir.Attribute.parse("#llvm.linkage<private>"),
            "constant": ir.UnitAttr.get(),
            "value": ir.StringAttr.get(data),
            "alignment": ops.integer_attribute(max(target.vector_bits // 8, 8)),
        }
        names.add(traversal.symbol_name(declaration))
        with ir.InsertionPoint(declaration), declaration.location:
            ops.create("llvm.mlir.global", attributes=attributes, regions=1)
        declaration.erase()
    return names


def _raw_bytes(elements: ir.Attribute) -> bytes | None:
    """None for a short list of numbers that NumPy has no type for, which upstream then lowers."""
    scalar = elements.type.element_type
    if isinstance(scalar, ir.IndexType) or math.prod(elements.type.shape) == 0:
        return None
    if scalar == types.integer(1):
        return bytes(bool(elements[k]) for k in range(len(elements)))
    if str(scalar) in ("f16", "f32", "f64", "i8", "i16", "i32", "i64"):
        return np.ascontiguousarray(elements).tobytes()
    hexadecimal = re.match(r'dense<"0x(\w+)">', str(elements))
    return bytes.fromhex(hexadecimal[1]) if hexadecimal else None
