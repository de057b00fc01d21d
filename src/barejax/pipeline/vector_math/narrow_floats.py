"""Conversions to and from f16 and bf16, in operations that every vector unit has.

LLVM's own call a routine for each lane, flush bf16 subnormals on recent x86, and fail on wasm.
"""

import jax.numpy as jnp
import numpy as np

from barejax.emit.number import Number
from barejax.pipeline.vector_math.arithmetic import Arithmetic

HALF, BFLOAT = np.dtype(np.float16), np.dtype(jnp.bfloat16)

_DROPPED = {HALF: 13, BFLOAT: 16}  # The digits of an f32 that each lacks.
_HALF_REBIAS = (127 - 15) << 23
_HALF_INFINITY, _HALF_NAN = 0x7C00, 0x7E00
_HALF_SMALLEST_NORMAL = 2.0**-14


def _converts_half(m: Arithmetic) -> bool:
    triple = m.target.triple
    return "+f16c" in m.target.features or triple.startswith(("aarch64", "arm64"))


def widen(m: Arithmetic, x: Number) -> Number:
    """An f16 or bf16 as the f32 that `m` describes."""
    if x.dtype == HALF and _converts_half(m):
        return x.cast("arith.extf", m.dtype)
    bits = x.cast("arith.bitcast", np.uint16).cast("arith.extui", m.unsigned)
    if x.dtype == BFLOAT:
        return m.from_bits(bits << 16)
    magnitude = bits & 0x7FFF
    moved = (magnitude << _DROPPED[HALF]) + _HALF_REBIAS
    subnormal = m.from_bits(moved + (1 << m.fraction_bits)) - _HALF_SMALLEST_NORMAL
    result = (magnitude >= _HALF_INFINITY).where(moved | m.exponent_mask, moved)
    result = (magnitude < 0x400).where(m.bits(subnormal), result)
    return m.from_bits(result | ((bits ^ magnitude) << 16))


def _round_to_odd(m: Arithmetic, x: Number) -> Number:
    """An f64 as an f32 whose last bit says if any was lost, so that it can be rounded again."""
    nearest = x.cast("arith.truncf", m.dtype)
    back, bits = nearest.cast("arith.extf", x.dtype), m.bits(nearest)
    truncated = (abs(back) > abs(x)).where(bits - 1, bits)
    return m.from_bits((back != x).where(truncated | 1, bits))


def narrow(m: Arithmetic, x: Number, dtype: np.dtype) -> Number:
    """An f32 or f64 rounded to the nearest f16 or bf16. `m` describes f32."""
    if x.dtype != m.dtype:
        x = _round_to_odd(m, x)
    if dtype == HALF and _converts_half(m):
        return x.cast("arith.truncf", dtype)

    def rounded(bits: Number) -> Number:
        count = _DROPPED[dtype]
        return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count

    if dtype == BFLOAT:
        result = (x != x).where((m.bits(x) >> 16) | 0x40, rounded(m.bits(x)))
    else:
        a = abs(x)
        normal = rounded(m.bits(a) - _HALF_REBIAS).minimum(_HALF_INFINITY)
        # The floats just above 0.5 lie as far apart as the subnormal halves.
        result = (a < _HALF_SMALLEST_NORMAL).where(m.bits(a + 0.5) - m.bits_of(0.5), normal)
        result = (x != x).where(_HALF_NAN, result) | ((m.bits(x) >> 16) & 0x8000)
    return result.cast("arith.trunci", np.uint16).cast("arith.bitcast", dtype)
