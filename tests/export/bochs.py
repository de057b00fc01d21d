"""Runs exported AVX-512 code on any machine. Bochs emulates it, which QEMU and Valgrind do not."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

from export import tools
from export.machines import Machine, _dispatcher, _slots

CPU = "tigerlake"  # The name in both LLVM and Bochs.
_CODE, _REQUEST, _END = 1 << 20, 4 << 20, 64 << 20  # The stack is below a request.
_PAGE = 4096
# It rejects an index in the upper 16 registers, gives zero for a mask that is shifted by 15, and
# doubles the displacement of a byte that is inserted into an upper register.
_MISHANDLED = re.compile(
    r"\w+(gather|scatter).*,%[xyz]mm(1[6-9]|[23]\d),\d\).*|kshift[lr]w +\$0xf,.*"
    r"|vpinsrb .*\).*%xmm(1[6-9]|[23]\d).*"
)
_CONFIGURATION = f"""\
megs: {_END >> 20}
cpu: model={CPU}, reset_on_triple_fault=0
romimage: file=rom.bin
magic_break: enabled=1 bx
display_library: nogui
plugin_ctrl: speaker=0, serial=0, parallel=0
pci: enabled=0
panic: action=fatal
info: action=ignore
"""


@functools.cache
def is_installed():
    """Version 3 or later, whose debugger can load memory."""
    if not shutil.which("bochs"):
        return False
    said = tools.attempt("bochs", "--help", stdin=subprocess.DEVNULL)
    return int(re.search(r"Emulator (\d+)", said.stdout + said.stderr)[1]) >= 3


def mishandled_instruction(folder):
    """One that Bochs 3.0 gets wrong, if the code that was linked for it in `folder` has any."""
    found = _MISHANDLED.search(tools.run(tools.program("objdump"), "-d", folder / "all.elf"))
    return found and found[0]


class Bochs(Machine):
    """Each call boots a PC, whose memory the debugger loads beforehand and saves afterwards."""

    def __init__(self, folder):
        super().__init__("x86_64-linux", folder)

    def add(self, name, fn, *examples, **options):
        return super().add(name, fn, *examples, cpu=CPU, **options)

    def link(self):
        self._functions, sources = _dispatcher(self.folder, self.exported)
        boot, elf = Path(__file__).with_name("bochs_boot.S"), self.folder / "all.elf"
        layout = f"-Wl,-N,-e,enter,-Ttext={_CODE:#x},--section-start=.rom=0xF0000,--build-id=none"
        flags = f"-DREQUEST={_REQUEST} -ffreestanding -nostdlib -static {layout}"
        tools.run(tools.program("cc"), *flags.split(), boot, *sources, "-o", elf)
        for name, choice in (("rom.bin", "-j.rom"), ("code.bin", "-R.rom")):
            tools.run(tools.program("objcopy"), "-Obinary", choice, elf, self.folder / name)
        (self.folder / "bochsrc").write_text(_CONFIGURATION)
        self._code, self._ram = (self.folder / "code.bin").read_bytes(), bytearray()
        return self

    def start(self, name):
        return _REQUEST + 4096

    def message(self, name, code):
        return super().message(name, code) if code else ""  # That saves a boot.

    def read(self, address, size):
        if address < _REQUEST:
            return self._code[address - _CODE : address - _CODE + size]
        return bytes(self._ram[address - _REQUEST : address - _REQUEST + size])

    def write(self, address, data):
        end = address + len(data) - _REQUEST
        assert address + len(data) <= _END
        self._ram += bytes(max(end - len(self._ram), 0))
        self._ram[end - len(data) : end] = data

    def invoke(self, name, suffix, arguments):
        self.write(_REQUEST, _slots([self._functions.index(name + suffix), *arguments]))
        ram = self.folder / "ram.bin"
        steps = [*self._loads(_CODE, self._code), *self._loads(_REQUEST, self._ram), "continue"]
        commands = "\n".join(
            [*steps, f'writemem "{ram.name}" {_REQUEST:#x} {len(self._ram)}', "q\n"]
        )
        bochs = [tools.program("bochs"), "-q", "-debugger", "-f", "bochsrc"]
        done = tools.attempt(*bochs, cwd=self.folder, input=commands)
        assert "Magic breakpoint" in done.stdout, f"the call did not return\n{done.stderr[-2000:]}"
        self._ram = bytearray(ram.read_bytes())
        return int.from_bytes(self._ram[:8], "little")

    def _loads(self, start, data):
        """Commands for the debugger, which loads no more than a page from a file."""
        for offset in range(0, len(data), _PAGE):
            (page := self.folder / f"{start + offset:x}").write_bytes(data[offset : offset + _PAGE])
            yield f'loadmem "{page.name}" {start + offset:#x}'
