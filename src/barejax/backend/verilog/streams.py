"""The two AXI4-Stream ports: arguments go into their memories, and results come out of theirs."""

from collections.abc import Mapping, Sequence

from barejax.backend.scalar.program import ArrayValue
from barejax.backend.verilog.circuit import Port
from barejax.backend.verilog.netlist import Netlist, Signal, any_of, literal, one_of
from barejax.backend.verilog.resources import Memory

BEAT_BITS = 32


def _position(net: Netlist, index: Signal, port: Port) -> Signal:
    if not port.start:
        return index
    width = max(index.width, (port.start + port.count).bit_length())
    return net.wire("place", width, f"{index.fit(width)} + {literal(port.start, width)}")


def _turns(
    net: Netlist, ports: Sequence[Port], start: str, beat: str, index: Signal
) -> tuple[list[str], list[str]]:
    """For each port, a register that is set while it has the stream, and its last beat's pulse."""
    turns: list[str] = []
    ends: list[str] = []
    for port in ports:
        turn = net.declare("reg", f"{port.array.name} turn", 1).name
        end = net.wire(
            "end", 1, f"{turn} && {beat} && {index.name} == {literal(port.count - 1, index.width)}"
        ).name
        net.clocked(f"{turn} <= !rst && ({start} || ({turn} && !{end}));")
        turns, ends, start = [*turns, turn], [*ends, end], end
    return turns, ends


def _after(index: Signal) -> str:
    return f"{index.name} + {literal(1, index.width)}"


def _index(net: Netlist, ports: Sequence[Port]) -> Signal:
    return net.declare("reg", "index", max((x.count.bit_length() for x in ports), default=1))


def receive(
    net: Netlist, ports: Sequence[Port], memories: Mapping[ArrayValue, Memory], start: str
) -> str:
    """Returns the pulse of the last beat."""
    net.comment("The arguments.")
    index, data = _index(net, ports), Signal("s_axis_tdata", BEAT_BITS)
    turns, ends = _turns(net, ports, start, "s_axis_tvalid", index)
    net.lines.append(f"assign s_axis_tready = {any_of(turns)};")
    net.clocked(
        f"if (s_axis_tvalid && s_axis_tready) {index.name} <= {_after(index)};",
        f"if ({any_of(['rst', *ends])}) {index.name} <= {literal(0, index.width)};",
    )
    for port, turn in zip(ports, turns):
        text = f"|{data.name}" if port.bits == 1 else data.fit(port.bits)
        item = net.wire("item", port.bits, text, port.is_signed)
        memories[port.array].write(f"({turn} && s_axis_tvalid)", _position(net, index, port), item)
    return ends[-1] if ends else start


def send(
    net: Netlist, ports: Sequence[Port], memories: Mapping[ArrayValue, Memory], start: str
) -> str:
    """Returns the pulse of the last beat. Each array takes a cycle more, to load its first item."""
    net.comment("The results, which are zeros after a failure.")
    index, beat = _index(net, ports), "m_axis_tvalid && m_axis_tready"
    turns, ends = _turns(net, ports, start, beat, index)
    following = net.wire("index", index.width, f"{beat} ? {_after(index)} : {index.name}")
    net.clocked(
        f"{index.name} <= {any_of(['rst', *ends])} ? {literal(0, index.width)} : {following.name};",
        f"m_axis_tvalid <= ({any_of(turns)}) && !({any_of(['rst', *ends])});",
    )
    beats = []
    for port, turn in zip(ports, turns):
        memory = memories[port.array]
        place = _position(net, index if memory.banking.is_registers else following, port)
        item = net.wire("item", port.bits, memory.read(turn, place).fit(port.bits), port.is_signed)
        beats.append((turn, item.fit(BEAT_BITS)))
    data = net.wire("beat", BEAT_BITS, one_of(beats, BEAT_BITS)).name
    net.lines.append(f"assign m_axis_tdata = |error ? {literal(0, BEAT_BITS)} : {data};")
    last = (
        f"{turns[-1]} && {index.name} == {literal(ports[-1].count - 1, index.width)}"
        if ports
        else "1'b0"
    )
    net.lines.append(f"assign m_axis_tlast = {last};")
    return ends[-1] if ends else start
