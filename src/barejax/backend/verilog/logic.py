"""The expressions for operations that take no unit."""

from collections.abc import Sequence

from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import Operation
from barejax.backend.verilog.netlist import Netlist, Signal, width_of

_SYMBOLS = {"addi": "+", "subi": "-", "andi": "&", "ori": "|", "xori": "^"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _compared(operation: Operation, signals: Sequence[Signal], predicate: str) -> str:
    """Extending the sign keeps the order of unsigned numbers too."""
    common = ranges.hull(*(x.range for x in operation.operands))
    form = "$signed({})" if predicate.startswith("s") and common[0] < 0 else "{}"
    left, right = (form.format(x.fit(ranges.width(common))) for x in signals)
    return f"{left} {_ORDERS[predicate[-2:]]} {right}"


def _shifted(operation: Operation, signals: Sequence[Signal], netlist: Netlist) -> str:
    (value, count), width, bits = signals, width_of(operation.result), operation.result.scalar.bits
    amount = count.fit(min(count.width, bits.bit_length() - 1))
    if operation.name == "shli":
        return f"{value.fit(width)} << {amount}"
    keeps_sign = value.is_signed and operation.name == "shrsi"
    whole = bits if value.is_signed and not keeps_sign else value.width
    text = f"$signed({value.fit(whole)}) >>>" if keeps_sign else f"{value.fit(whole)} >>"
    return netlist.wire("shifted", whole, f"{text} {amount}", keeps_sign).fit(width)


def expression(operation: Operation, signals: Sequence[Signal], netlist: Netlist) -> str:
    """As wide as the result. Its low bits depend only on the low bits of a sum's terms."""
    name, width = operation.name, width_of(operation.result)
    first, last = signals[0], signals[-1]
    if name in _SYMBOLS:
        return f"{first.fit(width)} {_SYMBOLS[name]} {last.fit(width)}"
    if name in ranges.COMPARISONS:
        return _compared(operation, signals, name)
    if name == "select":
        return f"{first.fit(1)} ? {signals[1].fit(width)} : {last.fit(width)}"
    if name.startswith(("min", "max")):
        test = _compared(operation, signals, name[3] + ("lt" if name.startswith("min") else "gt"))
        return f"{test} ? {first.fit(width)} : {last.fit(width)}"
    if name.startswith("sh"):
        return _shifted(operation, signals, netlist)
    assert name in ("extsi", "extui", "trunci", "bitcast"), name
    return first.fit(width)
