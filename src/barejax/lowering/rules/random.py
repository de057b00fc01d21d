"""`jax.random`, bit for bit. A key is one wide integer, with its first word lowest."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from barejax.core import jax_internals
from barejax.core.jax_internals import Dim, prng, threefry2x32
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.conversions import bits_of, convert, join_pieces, split_pieces
from barejax.lowering.walker import Context
from barejax.mlir import ir

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
Pair = tuple[Number, Number]

# Threefry-2x32 with 20 rounds: Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def threefry(key0: Number, key1: Number, x: Number, y: Number) -> Pair:
    schedule = key0, key1, key0 ^ key1 ^ _PARITY
    shifts = {count: x.like(count) for r in sum(_ROTATIONS, ()) for count in (r, 32 - r)}
    x, y = x + key0, y + key1
    for group in range(1, 6):
        for count in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = ((y << shifts[count]) | (y >> shifts[32 - count])) ^ x
        x, y = x + schedule[group % 3], y + (schedule[(group + 1) % 3] + group)
    return x, y


def halves(wide: Number) -> Pair:
    """The low word, then the high one."""
    return wide.cast("arith.trunci", UINT32), (wide >> 32).cast("arith.trunci", UINT32)


def whole(low: Number, high: Number, dtype: np.dtype) -> Number:
    return low.cast("arith.extui", dtype) | (high.cast("arith.extui", dtype) << 32)


def flat_position(
    ctx: Context, at: Sequence[Number], shape: Sequence[Dim], dtype: np.dtype
) -> Number:
    flat = Number.constant(0, dtype)
    for i, dim in zip(at, shape):
        flat = flat * arrays.from_position(ctx.size(dim), dtype) + arrays.from_position(i, dtype)
    return flat


def _counter(ctx: Context, at: Sequence[Number], shape: Sequence[Dim]) -> Pair:
    """A row-major position as its high word and its low one."""
    if all(isinstance(dim, int) for dim in shape) and math.prod(shape) < 2**32:
        return Number.constant(0, UINT32), flat_position(ctx, at, shape, UINT32)
    return halves(flat_position(ctx, at, shape, UINT64))[::-1]


@rule("threefry2x32")
def _threefry_primitive(ctx: Context, *operands: ir.Value) -> list[ir.Value]:
    return arrays.map_elements(ctx, threefry, operands)


@rule("iota_2x32_shape")
def _counters(ctx: Context, *, shape: Sequence[Dim], **_: object) -> list[ir.Value]:
    return arrays.generate_several(ctx, ctx.avals_out, lambda at: _counter(ctx, at, shape))


@rule("random_wrap")
def _wrap(ctx: Context, words: ir.Value, **_: object) -> ir.Value:
    return join_pieces(ctx, words)


@rule("random_unwrap")
def _unwrap(ctx: Context, keys: ir.Value) -> ir.Value:
    return split_pieces(ctx, keys)


# The default generator has rules, which keep keys whole and trace nothing. The others, and the
# default one's older layout, follow JAX's own rules.


def _is_threefry(dtype: prng.KeyTy) -> bool:
    return jax_internals.key_impl(dtype) is threefry2x32.threefry_prng_impl


def _hash_positions(ctx: Context, keys: ir.Value, finish: Callable[..., Number]) -> Results:
    """Each key hashes the positions of the result's further axes."""
    aval = ctx.avals_in[0]
    if not _is_threefry(aval.dtype) or not jax_internals.threefry_is_partitionable():
        return NotImplemented

    def element(at: list[Number]) -> Number:
        key = arrays.read(keys, aval, at[: aval.ndim])
        counter = _counter(ctx, at[aval.ndim :], ctx.aval_out.shape[aval.ndim :])
        return finish(*threefry(*halves(key), *counter))

    return arrays.generate(ctx, ctx.aval_out, element)


@rule("random_seed")
def _seed(ctx: Context, seeds: ir.Value, **_: object) -> Results:
    def element(seed: Number) -> Number:
        low, high = halves(convert(bits_of(seed), UINT64))
        return whole(high, low, ctx.aval_out.dtype)

    if not _is_threefry(ctx.aval_out.dtype) or ctx.avals_in[0].dtype.itemsize < 4:
        return NotImplemented
    return arrays.map_elements(ctx, element, [seeds])


@rule("random_split")
def _split(ctx: Context, keys: ir.Value, **_: object) -> Results:
    return _hash_positions(ctx, keys, functools.partial(whole, dtype=ctx.aval_out.dtype))


@rule("random_bits")
def _bits(ctx: Context, keys: ir.Value, *, bit_width: int, **_: object) -> Results:
    dtype = ctx.aval_out.dtype
    if len(ctx.avals_out) > 1:
        return NotImplemented
    return _hash_positions(
        ctx, keys, lambda x, y: whole(y, x, dtype) if bit_width == 64 else convert(x ^ y, dtype)
    )


@rule("random_fold_in")
def _fold_in(ctx: Context, *operands: ir.Value) -> Results:
    def element(key: Number, message: Number) -> Number:
        word = convert(message, UINT32)
        return whole(*threefry(*halves(key), word.like(0), word), key.dtype)

    if not _is_threefry(ctx.aval_out.dtype):
        return NotImplemented
    return arrays.map_elements(ctx, element, operands)
