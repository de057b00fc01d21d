"""Schedules a design, and puts its Verilog module together."""

from collections import Counter
from dataclasses import dataclass

from barejax.backend.scalar.program import walk
from barejax.backend.verilog import datapath, streams
from barejax.backend.verilog.banks import Banking
from barejax.backend.verilog.circuit import Design, Pipeline
from barejax.backend.verilog.datapath import Datapath
from barejax.backend.verilog.memories import memories_of, with_plain_memories
from barejax.backend.verilog.netlist import Netlist, any_of, literal
from barejax.backend.verilog.pipelining import pipelined
from barejax.backend.verilog.resources import Memory, module_texts
from barejax.backend.verilog.scheduling import Scheduler

LARGEST_CODE = 255  # It also stands for all later ones.
_PORTS = """\
    input wire clk,
    input wire rst,
    input wire [31:0] s_axis_tdata,
    input wire s_axis_tvalid,
    output wire s_axis_tready,
    output wire [31:0] m_axis_tdata,
    output reg m_axis_tvalid,
    input wire m_axis_tready,
    output wire m_axis_tlast,
    output reg [7:0] error"""


@dataclass(frozen=True)
class Hardware:
    """A module, and what it takes."""

    text: str
    cycles: int | None  # From a call's first beat to its last, if no stream has to wait.
    memory_bits: int
    units: Counter[str]


def build(name: str, design: Design, lanes: int) -> Hardware:
    design, demands = pipelined(with_plain_memories(design, lanes), lanes)
    bankings = {x: Banking.of(x, demands.get(x)) for x in memories_of(design)}
    pipelines = [x for x in walk([*design.setup, *design.body]) if isinstance(x, Pipeline)]
    scheduler = Scheduler(bankings, lanes)
    tables = {x: scheduler.timetable(x) for x in sorted(pipelines, key=lambda x: not x.repeats)}

    net = Netlist()
    memories = {array: Memory(banking, net) for array, banking in bankings.items()}
    path = Datapath(net, memories, tables)
    _connect(design, path)
    path.finish()
    for unit in path.units.values():
        unit.finish(name)
    for memory in memories.values():
        memory.finish()
    net.comment("The tokens.")
    net.clocked(
        *(f"{x.name} <= rst || failed ? {literal(0, x.width)} : {y};" for x, y in net.tokens)
    )
    net.comment("What the memories hold at the start.")
    contents = [line for memory in memories.values() for line in memory.contents()]
    lines = ["integer word;", "reg failed, was_reset;", *net.declarations, *net.lines, *contents]
    body = "\n".join(f"    {line}".rstrip() for line in lines)
    modules = [unit.kind.module for unit in path.units.values()]
    text = "\n\n".join(
        [f"module {name} (\n{_PORTS}\n);\n{body}\nendmodule", *module_texts(modules, name)]
    )

    total = datapath.cycles(design.body, tables)
    beats = sum(x.count for x in (*design.inputs, *design.outputs)) + len(design.outputs)
    kinds = (
        f"{x.kind.module}{x.kind.variant}" if "float" in x.kind.module else x.kind.module
        for x in path.units.values()
    )
    bits = sum(x.bits for x in bankings.values())
    return Hardware(text, None if total is None else total + beats + 1, bits, Counter(kinds))


def _connect(design: Design, path: Datapath) -> None:
    """A failure clears every token, and so stops whatever runs. Then the results go out."""
    net, again = path.net, path.net.declare("reg", "again", 1)
    net.clocked("was_reset <= rst;")
    ready = net.token("ready", path.block(design.setup, "was_reset"))
    received = streams.receive(net, design.inputs, path.memories, f"({ready} || {again.name})")
    finished = net.token("finished", path.block(design.body, received))
    sent = streams.send(net, design.outputs, path.memories, f"({finished} || failed)")
    net.clocked(f"{again.name} <= !rst && {sent};")
    net.comment("The failures. The code stays until the next call begins.")
    begins = "s_axis_tvalid && s_axis_tready" if design.inputs else again.name
    codes = [
        f"if ({x} && !failed) error <= {literal(min(code, LARGEST_CODE), 8)};"
        for x, code in path.failures
    ]
    net.clocked(
        f"failed <= !rst && !failed && ({any_of(x for x, _ in path.failures)});",
        *reversed(codes),
        f"if (rst || ({begins})) error <= {literal(0, 8)};",
    )
