"""C's types, literals and operators, with what each is sure to mean on any machine."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from barejax.backend.scalar.program import BOOL, I16, I32, I64, Range, ScalarType

WIDTH = 100
INDENT = "    "

# How tightly an expression binds. Compilers warn of the finer rules, so those get parentheses.
CHOICE, LOGIC, BITS, COMPARISON, SUM, PRODUCT, UNARY, PRIMARY = range(8)
_BINDING = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM, "&&": LOGIC, "||": LOGIC}
_BINDING |= dict.fromkeys(("&", "|", "^", "<<", ">>"), BITS)


class CType(NamedTuple):
    """For an integer, `room` is what arithmetic with an operand of this type is sure to hold."""

    name: str
    room: Range = I16.range
    is_modular: bool = False  # It holds the bits of a value whose signed reading may be negative.


INT, TRUTH = CType("int"), CType("bool")


def signed_type(scalar: ScalarType) -> CType:
    if scalar.is_float:
        return CType("float" if scalar.bits == 32 else "double")
    if scalar == BOOL:
        return TRUTH
    return CType(f"int{scalar.bits}_t", max(scalar, I16).range)


def unsigned_type(scalar: ScalarType) -> CType:
    return CType(f"uint{scalar.bits}_t", max(scalar, I16).range, is_modular=True)


class Code(NamedTuple):
    """An expression."""

    text: str
    type: CType
    binding: int = PRIMARY
    names: frozenset[str] = frozenset()  # The variables that it reads.
    last_term: str = ""  # For a sum or a difference, the sign and the second operand.

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def cast(self, type_: CType) -> "Code":
        if type_.name == self.type.name:
            return self._replace(type=type_)
        return Code(f"({type_.name}){self.within(UNARY)}", type_, UNARY, self.names)


def _names(operands: Iterable[Code]) -> frozenset[str]:
    return frozenset(name for operand in operands for name in operand.names)


def unary(symbol: str, operand: Code, type_: CType) -> Code:
    # A `!` is kept in parentheses beside a comparison, where it would look like a mistake.
    binding = COMPARISON if symbol == "!" else UNARY
    return Code(symbol + operand.within(PRIMARY), type_, binding, operand.names)


def binary(left: Code, symbol: str, right: Code, type_: CType) -> Code:
    binding = _BINDING.get(symbol, COMPARISON)
    inner = {BITS: UNARY, LOGIC: COMPARISON}.get(binding, binding + 1)
    first = left.within(binding if binding >= SUM else inner)
    rest = f"{symbol} {right.within(inner)}"
    return Code(
        f"{first} {rest}", type_, binding, left.names | right.names, rest * (binding == SUM)
    )


def choice(condition: Code, taken: Code, otherwise: Code, type_: CType) -> Code:
    parts = condition.within(LOGIC), taken.within(LOGIC), otherwise.within(LOGIC)
    return Code("{} ? {} : {}".format(*parts), type_, CHOICE, _names((condition, taken, otherwise)))


def call(name: str, arguments: Iterable[Code], type_: CType) -> Code:
    given = list(arguments)
    return Code(f"{name}({', '.join(x.text for x in given)})", type_, PRIMARY, _names(given))


def integer(number: int) -> Code:
    """C gives a decimal literal the first signed type that holds its digits."""
    scalar = next((x for x in (I16, I32) if abs(number) <= x.range[1]), I64)
    if number == I64.range[0]:
        return Code("INT64_MIN", signed_type(I64))
    return Code(str(number), CType("literal", scalar.range), UNARY if number < 0 else PRIMARY)


def unsigned_integer(number: int, scalar: ScalarType) -> Code:
    number %= 1 << scalar.bits
    digits = str(number) if number < 256 else hex(number)
    return Code(f"{digits}u", CType("literal", is_modular=True))


def real(number: float, scalar: ScalarType) -> Code:
    """The shortest decimal that gives the same float."""
    type_, is_negative = signed_type(scalar), math.copysign(1, number) < 0
    if not math.isfinite(number):
        text = "NAN" if math.isnan(number) else "-" * is_negative + "INFINITY"
        text = text if scalar.bits == 32 else f"(double){text}"
        return Code(text, type_, UNARY)
    text = f"{np.float32(number)!s}f" if scalar.bits == 32 else repr(number)
    return Code(text, type_, UNARY if is_negative else PRIMARY)


def initializer(items: np.ndarray) -> str:
    """The braces that hold a flat array of floats or integers."""
    if items.dtype.kind == "f":
        scalar = ScalarType(8 * items.itemsize, is_float=True)
        texts = [real(x, scalar).text for x in items.tolist()]
    else:
        texts = [f"{x}u" if x > I64.range[1] else integer(int(x)).text for x in items.tolist()]
    if sum(map(len, texts)) + 2 * len(texts) < WIDTH // 2:
        return f"{{{', '.join(texts) or 0}}}"
    count = max((WIDTH - len(INDENT)) // (max(map(len, texts)) + 2), 1)
    count = 1 << count.bit_length() - 1
    rows = (", ".join(texts[k : k + count]) for k in range(0, len(texts), count))
    return "{\n" + ",\n".join(INDENT + row for row in rows) + "\n}"


def wrapped(line: str, depth: int) -> str:
    """A statement at this depth, on as many lines as it needs."""
    start = INDENT * depth
    if len(start + line) <= WIDTH or '"' in line or line.startswith("/*"):
        return start + line
    # A line may break only after a comma, or before an operator or a `return`.
    unbroken = re.sub(r"(?<!,) (?![-+*/%&|^<>=!?:]+ |return )|(?<= ) | (?=[-+]?= )", "\0", line)
    return textwrap.fill(
        unbroken,
        max(WIDTH, len(start) + WIDTH // 2),
        initial_indent=start,
        subsequent_indent=start + 2 * INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def prototype(start: str, parameters: Iterable[str]) -> str:
    """`start` goes up to the opening parenthesis. No parameter is broken across lines."""
    unbroken = ", ".join(parameter.replace(" ", "~") for parameter in parameters)
    indent = " " * (len(start) + 1 if len(start) < WIDTH // 2 - 2 else 4)
    text = f"{start.replace(' ', '~')}({unbroken})"
    return textwrap.fill(text, WIDTH - 5, subsequent_indent=indent, break_long_words=False).replace(
        "~", " "
    )


def definition(start: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    """A short function. A line of `body` that starts with a space is one level deeper."""
    lines = [wrapped(line.lstrip(), 1 + line.startswith(" ")) for line in body]
    return "\n".join([f"{prototype(start, parameters or ['void'])} {{", *lines, "}"])


def declared_name(parameter: str) -> str:
    return parameter.rpartition(" ")[2].lstrip("*")
