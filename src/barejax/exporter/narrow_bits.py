"""Hides f16 and bf16 from LLVM, for WebAssembly.

The pipeline computes on these types with integer operations, and otherwise only moves them. LLVM's
optimiser makes float operations of that again, on which its WebAssembly back end fails or hangs.
"""

import re

_TYPE = r"(?<![\w.@%])(?:half|bfloat)\b"
_ARITHMETIC = re.compile(r"= (f[a-z]+|[su]itofp) (?<!freeze )|@llvm\.(?!masked)")
_DECLARATION = re.compile(r"^declare .*@llvm\.masked\.\w+\.v\d+b?f16.*$", re.MULTILINE)
_TOKEN = re.compile(rf'"[^"]*"|({_TYPE})|\b0x[HR](\w{{4}})\b|(@llvm\.masked\.\w+\.v\d+)b?f16')


def as_integers(ir_text: str) -> str:
    """The text with i16 for both types, unless it computes on one, as a user's pass may."""
    mentions = [line for line in ir_text.splitlines() if "half" in line or "bfloat" in line]
    typed = [line for line in mentions if re.search(_TYPE, line)]
    if not typed or any(_ARITHMETIC.search(line) for line in typed):
        return ir_text

    def rewrite(token: re.Match[str]) -> str:
        type_, bits, intrinsic = token.groups()
        return (
            "i16"
            if type_
            else f"u0x{bits}"
            if bits
            else f"{intrinsic}i16"
            if intrinsic
            else token[0]
        )

    # LLVM declares an intrinsic itself, and the new name may be declared already.
    return _TOKEN.sub(rewrite, _DECLARATION.sub("", ir_text))
