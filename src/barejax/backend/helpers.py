"""The f16 and bf16 conversions that LLVM's code calls where a target has no instruction.

They belong to the C compiler's runtime, which the JIT does not have and old toolchains lack.
"""

import re
from typing import NamedTuple

from barejax.core.target import Target


class _Format(NamedTuple):
    name: str
    code: str  # As in the routines' names.
    width: int
    fraction: int

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.fraction - 2)) - 1

    @property
    def infinity(self) -> int:
        return (2 * self.bias + 1) << self.fraction


_HALF = _Format("half", "hf", 16, 10)
_BFLOAT = _Format("bfloat", "bf", 16, 7)
_FLOAT = _Format("float", "sf", 32, 23)
_DOUBLE = _Format("double", "df", 64, 52)

# GNU's variant of Arm's ABI, which exported code has, passes their operands in integer registers.
_ARM_NAMES = {
    "__extendhfsf2": "__gnu_h2f_ieee",
    "__truncsfhf2": "__gnu_f2h_ieee",
    "__truncdfhf2": "__aeabi_d2h",
}


def missing_helpers(ir_text: str, target: Target) -> str:
    """LLVM IR that defines the conversions between the types that `ir_text` mentions."""

    def mentioned(candidate: _Format) -> bool:
        return candidate.name in ir_text and bool(re.search(rf"\b{candidate.name}\b", ir_text))

    # LLVM's wasm back end never calls a bfloat routine, and cannot compile one.
    candidates = [_HALF] if target.triple.startswith("wasm") else [_HALF, _BFLOAT]
    narrow = list(filter(mentioned, candidates))
    if not narrow:
        return ""
    definitions = []
    # Arithmetic on a narrow type goes through float, whether or not the text says so.
    for wide in (_FLOAT, *filter(mentioned, [_DOUBLE])):
        definitions += [_define("trunc", wide, each, target) for each in narrow]
        if _HALF in narrow:  # Widening a bfloat is a shift, which LLVM does itself.
            definitions.append(_define("extend", _HALF, wide, target))
    return "".join(definitions)


def _define(verb: str, source: _Format, result: _Format, target: Target) -> str:
    name, convention = f"__{verb}{source.code}{result.code}2", ""
    if name in _ARM_NAMES and target.triple.endswith(("eabi", "eabihf")):
        name, convention = _ARM_NAMES[name], "arm_aapcscc "
    body = _narrowing(source, result) if verb == "trunc" else _widening(source, result)
    # Weak, so that two objects may both hold it, and so that the optimiser keeps it unused.
    return f"""
define weak hidden {convention}{result.name} @{name}({source.name} %x) nounwind optsize {{{body}
  %result = bitcast i{result.width} %result.bits to {result.name}
  ret {result.name} %result
}}
"""


def _narrowing(wide: _Format, narrow: _Format) -> str:
    """Rounds to nearest, ties to even. A carry out of the digits raises the exponent."""
    word = f"i{wide.width}"
    lowest_normal = wide.bias - narrow.bias + 1
    nan = narrow.infinity | 1 << (narrow.fraction - 1)
    dropped = wide.fraction - narrow.fraction
    return f"""
  %bits = bitcast {wide.name} %x to {word}
  %magnitude = and {word} %bits, {(1 << (wide.width - 1)) - 1}
  %field = lshr {word} %magnitude, {wide.fraction}
  %steps = call {word} @llvm.usub.sat.{word}({word} %field, {word} 1)
  %steps.bits = shl {word} %steps, {wide.fraction}
  %digits = sub {word} %magnitude, %steps.bits
  %below = call {word} @llvm.usub.sat.{word}({word} {lowest_normal - 1}, {word} %steps)
  %above = call {word} @llvm.usub.sat.{word}({word} %steps, {word} {lowest_normal - 1})
  %wanted = add {word} %below, {dropped}
  %shift = call {word} @llvm.umin.{word}({word} %wanted, {word} {wide.width - 1})
  %kept = lshr {word} %digits, %shift
  %odd = and {word} %kept, 1
  %unit = shl {word} 1, %shift
  %almost.unit = sub {word} %unit, 1
  %almost.half = lshr {word} %almost.unit, 1
  %increment = add {word} %almost.half, %odd
  %raised = add {word} %digits, %increment
  %rounded = lshr {word} %raised, %shift
  %exponent = shl {word} %above, {narrow.fraction}
  %unbounded = add {word} %rounded, %exponent
  %number = call {word} @llvm.umin.{word}({word} %unbounded, {word} {narrow.infinity})
  %is.nan = icmp ugt {word} %magnitude, {wide.infinity}
  %unsigned = select i1 %is.nan, {word} {nan}, {word} %number
  %top = lshr {word} %bits, {wide.width - 16}
  %sign = and {word} %top, 32768
  %signed = or {word} %unsigned, %sign
  %result.bits = trunc {word} %signed to i16"""


def _widening(narrow: _Format, wide: _Format) -> str:
    """Shifts the leading digit of a subnormal into place, where it adds one to the exponent."""
    word = f"i{wide.width}"
    zeros = wide.width - 1 - narrow.fraction  # Those above the smallest normal number's bits.
    return f"""
  %short = bitcast {narrow.name} %x to i16
  %bits = zext i16 %short to {word}
  %magnitude = and {word} %bits, 32767
  %zeros = call {word} @llvm.ctlz.{word}({word} %magnitude, i1 false)
  %shift = call {word} @llvm.usub.sat.{word}({word} %zeros, {word} {zeros})
  %normal = shl {word} %magnitude, %shift
  %moved = shl {word} %normal, {wide.fraction - narrow.fraction}
  %rebias = sub {word} {wide.bias - narrow.bias}, %shift
  %rebias.bits = shl {word} %rebias, {wide.fraction}
  %finite = add {word} %moved, %rebias.bits
  %special = or {word} %moved, {wide.infinity}
  %is.finite = icmp ult {word} %magnitude, {narrow.infinity}
  %nonzero = select i1 %is.finite, {word} %finite, {word} %special
  %is.zero = icmp eq {word} %magnitude, 0
  %unsigned = select i1 %is.zero, {word} 0, {word} %nonzero
  %sign = xor {word} %bits, %magnitude
  %sign.bits = shl {word} %sign, {wide.width - 16}
  %result.bits = or {word} %unsigned, %sign.bits"""
