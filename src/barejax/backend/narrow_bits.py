"""Hides f16 and bf16 from LLVM.

The pipeline computes on these types with integer operations, and otherwise only moves them. LLVM's
back ends abort on some shuffles of them, and the one for WebAssembly on much more.
"""

import re

# An external function takes a float in another register than an integer.
_ARITHMETIC = re.compile(
    r"= (f[a-z]+|[su]itofp) (?<!freeze )|@llvm\.(?!masked)|^declare (?!.*@llvm\.masked)"
)


def as_integers(ir_text: str) -> str:
    """The text with i16 for each of the two types that it does not compute on.

    It must be the whole program, since a caller and its callee have to agree on the registers.
    """
    return _replace(_replace(ir_text, "half", "f16", "H"), "bfloat", "bf16", "R")


def _replace(ir_text: str, name: str, suffix: str, literal_mark: str) -> str:
    if name not in ir_text:
        return ir_text
    type_, intrinsic = rf"(?<![\w.@%]){name}\b", rf"(@llvm\.masked\.\w+\.v\d+){suffix}"
    typed = [line for line in ir_text.splitlines() if name in line and re.search(type_, line)]
    if not typed or any(_ARITHMETIC.search(line) for line in typed):
        return ir_text

    def rewrite(token: re.Match[str]) -> str:
        if token[0].startswith('"'):
            return token[0]
        return f"u0x{token[1]}" if token[1] else f"{token[2] or ''}i16"

    # LLVM declares an intrinsic itself, and the new name may be declared already.
    undeclared = re.sub(rf"(?m)^declare .*{intrinsic}.*$", "", ir_text)
    return re.sub(
        rf'"[^"]*"|{type_}|\b0x{literal_mark}(\w{{4}})\b|{intrinsic}', rewrite, undeclared
    )
