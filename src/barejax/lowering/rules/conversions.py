"""Conversions between dtypes, defined for every value."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.arrays import map_elements
from barejax.lowering.registry import Results, rule
from barejax.lowering.walker import Context
from barejax.mlir import ir

FLOAT32 = np.dtype(np.float32)


def widens(source: np.dtype, result: np.dtype) -> bool:
    """Whether both are integers, and `result` is no narrower. A product reads those as they are."""
    return source.kind in "iu" and result.kind in "iu" and source.itemsize <= result.itemsize


def is_half(dtype: np.dtype) -> bool:
    """float16 and bfloat16 are stored as they are, and computed with in float32."""
    return types.kind(dtype) == "f" and dtype.itemsize == 2


def in_float32(ctx: Context, operands: ops.Values, **params: object) -> list[ir.Value]:
    """Binds the equation's primitive anew in float32, and rounds its one result."""

    def wide(*narrow: Array) -> list[Array]:
        result = ctx.primitive.bind(*(x.astype(FLOAT32) for x in narrow), **params)
        return result.astype(ctx.aval_out.dtype)

    return ctx.call(wide, operands)


def convert(x: Number, dtype: DTypeLike) -> Number:
    dtype = np.dtype(dtype)
    kind = types.kind(dtype)
    if x.dtype == dtype:
        return x
    if is_half(x.dtype):
        return convert(x.cast("arith.extf", FLOAT32), dtype)
    if kind == "b":
        return (x.real != 0) | (x.imag != 0) if x.kind == "c" else x != 0
    if kind == "c":
        part = types.real_dtype(dtype)
        if x.kind == "c":
            return Number.complex(convert(x.real, part), convert(x.imag, part))
        return Number.complex(convert(x, part), Number.constant(0, part))
    if x.kind == "c":
        return convert(x.real, dtype)
    wider = 8 * dtype.itemsize > x.bits
    if x.kind == "f" and kind == "f":
        return x.cast("arith.extf" if wider else "arith.truncf", dtype)
    if x.kind == "f":
        return _saturating_integer(x, dtype)
    if kind == "f":
        name = "arith.sitofp" if x.kind == "i" else "arith.uitofp"
        return convert(x.cast(name, FLOAT32 if is_half(dtype) else dtype), dtype)
    if wider:
        return x.cast("arith.extsi" if x.kind == "i" else "arith.extui", dtype)
    return x.cast("arith.trunci", dtype)


def _saturating_integer(x: Number, dtype: np.dtype) -> Number:
    """Truncates towards zero. As in XLA, NaN gives 0, and values out of range the nearest end."""
    limits = jnp.iinfo(dtype)
    result = x.cast("arith.fptosi" if dtype.kind == "i" else "arith.fptoui", dtype)
    result = (x <= float(limits.min)).where(limits.min, result)
    result = (x >= float(limits.max + 1)).where(limits.max, result)
    return (x != x).where(0, result)


@rule("convert_element_type")
def _convert_element_type(ctx: Context, x: ir.Value, **_: object) -> Results:
    dtype = ctx.aval_out.dtype
    if ctx.avals_in[0].dtype == dtype:
        return x
    return map_elements(ctx, lambda number: convert(number, dtype), [x])


@rule("bitcast_convert_type")
def _bitcast_convert_type(ctx: Context, x: ir.Value, **_: object) -> Results:
    source, dtype = ctx.avals_in[0].dtype, ctx.aval_out.dtype
    if source.itemsize != dtype.itemsize:
        return (join_pieces if source.itemsize < dtype.itemsize else split_pieces)(ctx, x)
    return map_elements(ctx, lambda number: number.cast("arith.bitcast", dtype), [x])


def _unsigned_like(dtype: np.dtype) -> np.dtype:
    return dtype if types.is_key(dtype) else np.dtype(f"u{dtype.itemsize}")


def bits_of(x: Number) -> Number:
    """The unsigned integer with the same bits."""
    return x.cast("arith.bitcast", _unsigned_like(x.dtype))


def join_pieces(ctx: Context, x: ir.Value) -> ir.Value:
    """Makes one element of the bits along the operand's last axis, the first piece lowest."""
    aval, dtype = ctx.avals_in[0], ctx.aval_out.dtype

    def element(at: list[Number]) -> Number:
        whole = Number.constant(0, _unsigned_like(dtype))
        for k in range(aval.shape[-1]):
            piece = bits_of(arrays.read(x, aval, [*at, k]))
            whole = whole | (piece.cast("arith.extui", whole.dtype) << k * piece.bits)
        return whole.cast("arith.bitcast", dtype)

    return arrays.generate(ctx, ctx.aval_out, element)


def split_pieces(ctx: Context, x: ir.Value) -> ir.Value:
    """The inverse of `join_pieces`."""
    aval, dtype = ctx.avals_in[0], ctx.aval_out.dtype

    def element(at: list[Number]) -> Number:
        whole = bits_of(arrays.read(x, aval, at[:-1]))
        piece = whole >> arrays.from_position(at[-1], whole.dtype) * (8 * dtype.itemsize)
        return piece.cast("arith.trunci", _unsigned_like(dtype)).cast("arith.bitcast", dtype)

    return arrays.generate(ctx, ctx.aval_out, element)
