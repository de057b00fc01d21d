"""Rewrites the float literals that MLIR's newer LLVM prints into those that llvmlite's reads."""

import functools
import re
import struct
from fractions import Fraction

import jax.numpy as jnp
import numpy as np

# Name to dtype and fraction bits.
_FORMATS = {
    "half": (np.dtype(np.float16), 10),
    "bfloat": (np.dtype(jnp.bfloat16), 7),
    "float": (np.dtype(np.float32), 23),
    "double": (np.dtype(np.float64), 52),
}
_LITERAL = r"f0x[0-9A-F]+|[-+](?:inf|[qs]?nan(?:\(0x[0-9A-F]+\))?)|-?\d\.\d+e[-+]\d+"
_HAS_LITERAL = re.compile(rf" (?:{_LITERAL})")
_TOKEN = re.compile(rf'"[^"]*"|(?<![\w.@%])(half|bfloat|float|double)\b|(?<= )({_LITERAL})')


def rewrite_float_literals(text: str) -> str:
    return "\n".join(_rewrite_line(x) if _HAS_LITERAL.search(x) else x for x in text.split("\n"))


def _rewrite_line(line: str) -> str:
    current = ""  # A literal has the type that its line named last.

    def replace(token: re.Match[str]) -> str:
        nonlocal current
        current = token[1] or current
        return _old_spelling(token[2], current) if token[2] and current else token[0]

    return _TOKEN.sub(replace, line)


@functools.lru_cache(maxsize=4096)
def _old_spelling(literal: str, type_name: str) -> str:
    bits = _bit_pattern(literal, *_FORMATS[type_name])
    if type_name in ("half", "bfloat"):
        return f"0x{'H' if type_name == 'half' else 'R'}{bits:04X}"
    if type_name == "float":  # Spelled as the double of the same value.
        if bits & 0x7F800000 == 0x7F800000:
            bits = (bits >> 31 << 63) | (0x7FF << 52) | ((bits & 0x7FFFFF) << 29)
        else:
            (number,) = struct.unpack("<f", struct.pack("<I", bits))
            (bits,) = struct.unpack("<Q", struct.pack("<d", number))
    return f"0x{bits:016X}"


def _bit_pattern(literal: str, dtype: np.dtype, fraction_bits: int) -> int:
    if literal.startswith("f0x"):
        return int(literal[3:], 16)
    sign_bit = 1 << (8 * dtype.itemsize - 1)
    sign = sign_bit if literal.startswith("-") else 0
    if "n" in literal:
        infinity = sign_bit - (1 << fraction_bits)
        quiet = 0 if "inf" in literal or "snan" in literal else 1 << (fraction_bits - 1)
        payload = re.search(r"0x(\w+)", literal)
        return (
            sign | infinity | quiet | (int(payload[1], 16) if payload else int("snan" in literal))
        )
    # Going through a double may round twice, so choose among the neighbours exactly.
    unsigned = np.dtype(f"u{dtype.itemsize}")
    exact = abs(Fraction(literal))
    guess = int(np.array(float(exact), dtype).view(unsigned))
    largest = sign_bit - (1 << fraction_bits) - 1
    return sign | min(
        (guess, max(guess - 1, 0), min(guess + 1, largest)),
        key=lambda bits: abs(Fraction(float(np.array(bits, unsigned).view(dtype))) - exact),
    )
