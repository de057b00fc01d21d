"""`rng_bit_generator`, with the streams of XLA on the CPU. Its state is a key and a counter."""

import math

import numpy as np
from jax import lax

from barejax.emit import tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.bits import multiply_high
from barejax.lowering.rules.conversions import convert
from barejax.lowering.rules.random import UINT64, flat_position, halves, threefry, whole
from barejax.lowering.walker import Context
from barejax.mlir import ir


def _philox(key: Number, low: Number, high: Number) -> list[Number]:
    """Philox-4x32 with 10 rounds, of a 128-bit counter."""
    key0, key1 = halves(key)
    a, b, c, d = *halves(low), *halves(high)
    first, second = a.like(0xD2511F53), a.like(0xCD9E8D57)
    for _ in range(10):
        upper_a, upper_c = multiply_high(a, first), multiply_high(c, second)
        a, b, c, d = upper_c ^ b ^ key0, c * second, upper_a ^ d ^ key1, a * first
        key0, key1 = key0 + 0x9E3779B9, key1 + 0xBB67AE85
    return [a, b, c, d]


@rule("rng_bit_generator")
def _generate_bits(
    ctx: Context, state: ir.Value, *, algorithm: lax.RandomAlgorithm, **_: object
) -> list[ir.Value]:
    state_aval, aval = ctx.avals_out
    stored = [arrays.read(state, state_aval, [k]) for k in range(state_aval.shape[0])]
    in_words = len(stored) == 4
    key, counter = (whole(stored[k], stored[k + 1], UINT64) for k in (0, 2)) if in_words else stored
    is_wide, shape = aval.dtype == UINT64, list(aval.shape)

    def philox_element(at: list[Number]) -> Number:
        flat = flat_position(ctx, at, shape, UINT64)
        low = counter + flat / per_block
        words = _philox(key, low, key + convert(low < counter, UINT64))
        if is_wide:
            words = [whole(words[k], words[k + 1], UINT64) for k in (0, 2)]
        result = words[0]
        for k in range(1, per_block):
            result = (flat % per_block == k).where(words[k], result)
        return convert(result, aval.dtype)

    def threefry_element(at: list[Number]) -> Number:
        is_second = Number.constant(False, bool)
        if paired is not None:
            is_second, at[paired] = at[paired] % 2 == 1, at[paired] / 2
        words = threefry(*halves(key), *halves(counter + flat_position(ctx, at, shape, UINT64)))
        return (
            whole(*words, UINT64) if is_wide else convert(is_second.where(*words[::-1]), aval.dtype)
        )

    if algorithm == lax.RandomAlgorithm.RNG_THREE_FRY:
        paired = None
        if (
            shape and not is_wide
        ):  # Neighbours on the first even axis, or the longest, share a hash.
            even = [axis for axis, size in enumerate(shape) if size % 2 == 0]
            paired = even[0] if even else int(np.argmax(shape))
            shape[paired] = (shape[paired] + 1) // 2
        element, blocks = threefry_element, math.prod(shape)
    else:
        per_block = 2 if is_wide else 4
        element, blocks = philox_element, (math.prod(shape) + per_block - 1) // per_block

    after = counter + arrays.from_position(ctx.size(blocks), UINT64)
    for k, word in enumerate(halves(after) if in_words else [after], start=len(stored) // 2):
        state = tensors.insert(word.value, state, [k])
    return [state, arrays.generate(ctx, aval, element)]
