"""Defines constant arrays by their bytes, which LLVM parses much faster than numbers."""

import math
import re

import jax.numpy as jnp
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
        data = raw_bytes(declaration.attributes["initial_value"])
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


def raw_bytes(elements: ir.Attribute) -> bytes:
    """The items of a dense attribute as they lie in memory. An `index` has 64 bits."""
    scalar, count = elements.type.element_type, math.prod(elements.type.shape)
    if scalar == types.integer(1):
        return bytes(bool(elements[k]) for k in range(count))
    if str(scalar) in ("f16", "f32", "f64", "i8", "i16", "i32", "i64"):
        return np.ascontiguousarray(elements).tobytes() if count else b""
    # Only the printer gives out the items of a type that NumPy does not have.
    text = str(elements).rpartition("> :")[0]
    if hexadecimal := re.match(r'dense<"0x(\w+)"', text):
        return bytes.fromhex(hexadecimal[1])
    part = scalar.element_type if isinstance(scalar, ir.ComplexType) else scalar
    size = types.byte_size(part)
    data = b"".join(_bytes_of(x, part, size) for x in re.findall(r"[-+\w.]+", text)[1:])
    return data if len(data) == count * types.byte_size(scalar) else data * count


def _bytes_of(literal: str, type_: ir.Type, size: int) -> bytes:
    if "." not in literal:
        return (int(literal, 0) % 256**size).to_bytes(size, "little")
    dtype = jnp.bfloat16 if isinstance(type_, ir.BF16Type) else f"f{size}"
    return np.array(float(literal), dtype).tobytes()
