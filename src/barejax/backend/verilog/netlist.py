"""The wires and registers of a module, as they are declared and assigned.

Every expression is built at an explicit width, so that Verilog's rules for signs and widths never
come into it.
"""

import itertools
import linecache
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from barejax.backend.identifiers import Namer, comment_text
from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import ScalarType, Value
from barejax.core.errors import Location

_LONGEST_EXCERPT = 100


class Signal(NamedTuple):
    """A vector by its name, or a constant."""

    name: str
    width: int
    is_signed: bool = False
    number: int | None = None

    def fit(self, width: int) -> str:
        """Cut off or extended."""
        if self.number is not None:
            return literal(self.number, width)
        if width <= self.width:
            return self.name if width == self.width else f"{self.name}[{width - 1}:0]"
        more = width - self.width
        fill = (
            f"{{{more}{{{self.name}[{self.width - 1}]}}}}" if self.is_signed else literal(0, more)
        )
        return f"{{{fill}, {self.name}}}"


def literal(number: int, width: int) -> str:
    number %= 1 << width
    return f"{width}'d{number}" if number < 4096 else f"{width}'h{number:x}"


def width_of(value: Value) -> int:
    return value.scalar.bits if value.scalar.is_float else ranges.width(value.range)


def is_signed(value: Value) -> bool:
    return not value.scalar.is_float and value.range[0] < 0


def constant(value: Value) -> Signal:
    number = np.array(value.number, value.scalar.dtype).view(ScalarType(value.scalar.bits).dtype)
    return Signal("", width_of(value), is_signed(value), int(number))


def any_of(conditions: Iterable[str]) -> str:
    return " || ".join(conditions) or "1'b0"


def one_of(choices: Sequence[tuple[str, str]], width: int) -> str:
    """The expression whose condition holds. At most one does, and with none any will do."""
    conditions: dict[str, list[str]] = {}
    for condition, text in choices:
        conditions.setdefault(text, []).append(condition)
    if len(conditions) < 2:
        return next(iter(conditions), literal(0, width))
    terms = (f"({{{width}{{{any_of(x)}}}}} & {text})" for text, x in conditions.items())
    return "\n        | ".join(terms)


class Netlist:
    """A token is a register that is set for the one cycle in which something happens."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.tokens: list[tuple[Signal, str]] = []  # With their next values. A failure clears all.
        self._numbers = itertools.count()
        self._shown: Location | None = None

    def name(self, hint: str) -> str:
        """The number keeps it apart from all keywords."""
        return f"{re.sub(r'_$', '', Namer()(hint or 'v'))[:40]}_{next(self._numbers)}"

    def declare(self, kind: str, hint: str, width: int, signed: bool = False) -> Signal:
        signal = Signal(self.name(hint), width, signed)
        self.declarations.append(f"{kind} [{width - 1}:0] {signal.name};")
        return signal

    def wire(self, hint: str, width: int, text: str, signed: bool = False) -> Signal:
        signal = self.declare("wire", hint, width, signed)
        self.assign(signal, text)
        return signal

    def assign(self, signal: Signal, text: str) -> None:
        self.lines.append(f"assign {signal.name} = {text};")

    def clocked(self, *statements: str) -> None:
        """The last that applies wins."""
        body = "".join(f"\n        {x}" for x in statements)
        text = f" {statements[0]}" if len(statements) == 1 else f" begin{body}\n    end"
        self.lines.append(f"always @(posedge clk){text}")

    def token(self, hint: str, text: str) -> str:
        """Is set a cycle after `text` holds."""
        self.tokens.append((signal := self.declare("reg", hint, 1), text))
        return signal.name

    def comment(self, text: str) -> None:
        self.lines += ["", f"// {comment_text(text)}"]

    def locate(self, where: Location | None) -> None:
        """Says which Python line what follows comes from."""
        if where and (where := Location(where.file, where.line)) != self._shown:
            self._shown, source = where, linecache.getline(where.file, where.line).strip()
            text = f"{os.path.basename(where.file)}:{where.line}: {source[:_LONGEST_EXCERPT]}"
            self.lines.append(f"// At {comment_text(text)}")
