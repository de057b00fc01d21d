"""The memories and the units of a module, with the multiplexers that let users take turns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from barejax.backend.scalar.program import Operation, ScalarType
from barejax.backend.verilog import units
from barejax.backend.verilog.banks import Banking
from barejax.backend.verilog.netlist import (
    Netlist,
    Signal,
    any_of,
    is_signed,
    literal,
    one_of,
    width_of,
)
from barejax.backend.verilog.units import UnitKind

_ITEMS_PER_LINE = 4


def _bits_for(count: int) -> int:
    return max((count - 1).bit_length(), 1)


class Memory:
    """A load from block RAM gives its item a cycle later, and one from flip-flops at once."""

    def __init__(self, banking: Banking, netlist: Netlist) -> None:
        self.banking, self._netlist = banking, netlist
        self._hint = banking.array.name or ("table" if banking.array.is_constant else "array")
        self._names = [netlist.name(self._hint) for _ in range(banking.count)]
        self._word_bits = _bits_for(banking.depth)
        self._outputs: dict[tuple[int, int], Signal] = {}
        self._reads: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
        self._writes: dict[int, list[tuple[str, str, str]]] = defaultdict(list)

    def _decoded(self, position: Signal, bank: int | None) -> tuple[str, Signal | None]:
        """The place within a bank, and the bank unless that is fixed."""
        count, shift, bits = self.banking.count, self.banking.shift, self._word_bits
        if count == 1:
            return position.fit(bits), None
        low, high = shift + _bits_for(count), max(bits, shift + 1) + _bits_for(count)
        whole = self._netlist.wire("address", high, position.fit(high)).name
        parts = [f"{whole}[{high - 1}:{low}]", *[f"{whole}[{shift - 1}:0]"] * bool(shift)]
        word = self._netlist.wire("word", high - _bits_for(count), f"{{{', '.join(parts)}}}")
        if bank is not None:
            return word.fit(bits), None
        return word.fit(bits), self._netlist.wire(
            "bank", low - shift, f"{whole}[{low - 1}:{shift}]"
        )

    def _users(self, when: str, bank: int | None, chosen: Signal | None) -> dict[int, str]:
        if chosen is None:
            return {bank or 0: when}
        banks = range(self.banking.count)
        return {k: f"({when} && {chosen.name} == {literal(k, chosen.width)})" for k in banks}

    def read(self, when: str, position: Signal, bank: int | None = None, port: int = 0) -> Signal:
        netlist, width, signed = self._netlist, self.banking.width, is_signed(self.banking.array)
        word, chosen = self._decoded(position, bank)
        if self.banking.is_registers:
            return netlist.wire(self._hint, width, f"{self._names[0]}[{word}]", signed)
        items = []
        for k, condition in self._users(when, bank, chosen).items():
            self._reads[k, port].append((condition, word))
            if (k, port) not in self._outputs:
                self._outputs[k, port] = netlist.declare("reg", f"from {self._hint}", width, signed)
            items.append(self._outputs[k, port])
        if chosen is None:
            return items[0]
        last = netlist.declare("reg", "bank", chosen.width)
        netlist.clocked(f"{last.name} <= {chosen.name};")
        choices = [
            (f"{last.name} == {literal(k, last.width)}", x.name) for k, x in enumerate(items)
        ]
        return netlist.wire(self._hint, width, one_of(choices, width), signed)

    def write(self, when: str, position: Signal, item: Signal, bank: int | None = None) -> None:
        word, chosen = self._decoded(position, bank)
        for k, condition in self._users(when, bank, chosen).items():
            self._writes[k].append((condition, word, item.fit(self.banking.width)))

    def finish(self) -> None:
        banking, netlist, bits = self.banking, self._netlist, self._word_bits
        netlist.comment(
            f"The memory {self._hint}: {banking.array.count} items of {banking.width} bits."
        )
        # No result depends on a load from a word in the cycle in which that is stored to.
        hint = "" if banking.is_registers else "(* no_rw_check *) "
        for name in self._names:
            netlist.declarations.append(
                f"{hint}reg [{banking.width - 1}:0] {name} [0:{banking.depth - 1}];"
            )
        for (bank, port), choices in self._reads.items():
            word = netlist.wire("word", bits, one_of(choices, bits)).name
            netlist.clocked(f"{self._outputs[bank, port].name} <= {self._names[bank]}[{word}];")
        for bank, stores in self._writes.items():
            if not banking.is_registers:
                word = netlist.wire("word", bits, one_of([x[:2] for x in stores], bits)).name
                item = netlist.wire(
                    "item", banking.width, one_of([x[::2] for x in stores], banking.width)
                )
                stores = [(any_of(x[0] for x in stores), word, item.name)]
            netlist.clocked(
                *(f"if ({when}) {self._names[bank]}[{word}] <= {x};" for when, word, x in stores)
            )

    def contents(self) -> list[str]:
        """What it holds at the start, as `initial` blocks."""
        banking, items = self.banking, self.banking.array.items
        if items is None:
            loop = f"for (word = 0; word < {banking.depth}; word = word + 1)"
            return [
                f"initial {loop} {name}[word] = {literal(0, banking.width)};"
                for name in self._names
            ]
        numbers = items.view(ScalarType(8 * items.itemsize).dtype).tolist()
        numbers += [0] * (banking.depth * banking.count - len(numbers))
        places = sorted(zip(map(banking.place, range(len(numbers))), numbers))
        texts = [
            f"{self._names[k]}[{word}] = {literal(x, banking.width)};" for (k, word), x in places
        ]
        rows = (texts[k : k + _ITEMS_PER_LINE] for k in range(0, len(texts), _ITEMS_PER_LINE))
        return ["initial begin", *(f"    {' '.join(row)}" for row in rows), "end"]


def _format(scalar: ScalarType) -> list[int]:
    digits = units.fraction_bits(scalar)
    return [scalar.bits - 1 - digits, digits]


class SharedUnit:
    """One instance of a module, as wide as its widest operation needs."""

    def __init__(self, kind: UnitKind, netlist: Netlist) -> None:
        self.kind, self._netlist = kind, netlist
        self._uses: list[tuple[str, Operation, Sequence[Signal], Signal]] = []

    def start(
        self, when: str, operation: Operation, operands: Sequence[Signal], result: Signal
    ) -> None:
        if operation.name == "muli":
            widths = [units.factor_bits(x, operation.result) for x in operation.operands]
            operands = operands if widths[0] >= widths[1] else operands[::-1]
        else:
            operands = list(map(self._unsigned, operands, (x.scalar for x in operation.operands)))
        self._uses.append((when, operation, operands, result))

    def _unsigned(self, signal: Signal, scalar: ScalarType) -> Signal:
        if not signal.is_signed:
            return signal
        return self._netlist.wire("unsigned", scalar.bits, signal.fit(scalar.bits))

    def _shape(self) -> tuple[list[int], list[int], int]:
        """The module's parameters, and the widths of its operands and of its result."""
        kind, operations = self.kind, [x for _, x, _, _ in self._uses]
        first = operations[0]
        if kind.module == "multiply":
            pairs = (
                sorted(units.factor_bits(x, each.result) for x in each.operands)
                for each in operations
            )
            right, left = map(max, zip(*pairs))
            product = min(max(width_of(x.result) for x in operations), left + right)
            return [left, right, product], [left, right], product
        if kind.module == "divide":
            return [kind.variant], [kind.variant] * 2, 2 * kind.variant
        parameters, bits = _format(first.result.scalar), first.result.scalar.bits
        if kind.module == "float_from_integer":
            widest = max(operands[0].width for _, _, operands, _ in self._uses)
            return [*parameters, widest], [widest], bits
        source = _format(first.operands[0].scalar) if kind.module == "float_resize" else []
        return parameters + source, [x.scalar.bits for x in first.operands], bits

    def finish(self, prefix: str) -> None:
        netlist, kind, (parameters, widths, bits) = self._netlist, self.kind, self._shape()
        netlist.comment(f"A unit for {len(self._uses)} of the operations: {kind.module}.")
        ports = ["clk", *[any_of(when for when, *_ in self._uses)] * (kind.occupancy > 1)]
        for k, width in enumerate(widths):
            choices = [(when, operands[k].fit(width)) for when, _, operands, _ in self._uses]
            ports.append(netlist.wire("operand", width, one_of(choices, width)).name)
        output = netlist.declare("wire", "result", bits, kind.module == "multiply")
        given = ", ".join(map(str, parameters))
        instance = f"{netlist.name(kind.module)} ({', '.join([*ports, output.name])})"
        netlist.lines.append(f"{prefix}_{kind.module} #({given}) {instance};")
        for _, operation, _, result in self._uses:
            own = output
            if kind.module == "divide":
                start = kind.variant * (operation.name == "remui")
                own = netlist.wire(
                    "half", kind.variant, f"{output.name}[{start} +: {kind.variant}]"
                )
            netlist.assign(result, own.fit(result.width))


def module_texts(names: Sequence[str], prefix: str) -> list[str]:
    """The definitions of these modules, and of those that they are built from."""
    texts: dict[str, str] = {}
    for name in (pending := list(names)):
        if name not in texts:
            file = resources.files("barejax.backend.verilog").joinpath(f"modules/{name}.v")
            texts[name] = file.read_text(encoding="utf-8").strip()
            pending += re.findall(r"PREFIX_(\w+)", texts[name])
    return [text.replace("PREFIX", prefix) for text in texts.values()]
