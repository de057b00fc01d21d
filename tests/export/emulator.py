"""Runs bare-metal ELF files under Unicorn."""

import struct

import unicorn
from unicorn import arm_const, riscv_const

ZIG_FLAGS = {
    "cortex-m4": ["-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"],
    "cortex-m0": ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0"],
    "riscv32": ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+a+c"],
}
RAM, RAM_BYTES = 0x2000_0000, 4 << 20
_STACK, _STACK_BYTES, _RETURN, _PAGE = 0x3000_0000, 64 << 10, 0x3800_0000, 4096
_PAINT = b"\xa5"


class Emulator:
    """A chip with the file loaded. Constants cannot be written, and stray addresses fault."""

    def __init__(self, target, elf):
        if target == "riscv32":
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            names = ("PC", "SP", "RA", "A0", "A1", "A2", "A3")
            self._registers = [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in names]
        else:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.cpu.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_CORTEX_M{target[-1]}"))
            names = ("PC", "SP", "LR", "R0", "R1", "R2", "R3")
            self._registers = [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names]
        self._thumb = int(target != "riscv32")
        self._load(elf)
        for start, size in ((RAM, RAM_BYTES), (_STACK, _STACK_BYTES), (_RETURN, _PAGE)):
            self.cpu.mem_map(start, size)

    def _load(self, elf):
        self._entry, table = struct.unpack_from("<II", elf, 24)
        step, count = struct.unpack_from("<HH", elf, 42)
        pages, contents = {}, []
        for k in range(count):
            kind, offset, start, _, stored, size, flags = struct.unpack_from(
                "<7I", elf, table + k * step
            )
            if kind == 1:
                contents.append((start, elf[offset : offset + stored]))
                rights = (
                    unicorn.UC_PROT_READ
                    | unicorn.UC_PROT_EXEC
                    | unicorn.UC_PROT_WRITE * bool(flags & 2)
                )
                for page in range(start // _PAGE * _PAGE, start + size, _PAGE):
                    pages[page] = pages.get(page, 0) | rights
        for page, rights in pages.items():
            self.cpu.mem_map(page, _PAGE, rights)
        for start, data in contents:
            self.cpu.mem_write(start, data)

    def call(self, *arguments):
        """Calls the entry point with up to four words, and returns its word."""
        counter, stack, link, *argument_registers = self._registers
        self.cpu.mem_write(_STACK, _PAINT * _STACK_BYTES)
        self.cpu.reg_write(stack, _STACK + _STACK_BYTES)
        self.cpu.reg_write(link, _RETURN | self._thumb)
        for register, value in zip(argument_registers, arguments):
            self.cpu.reg_write(register, value)
        self.cpu.emu_start(self._entry, _RETURN, timeout=120_000_000)
        assert self.cpu.reg_read(counter) == _RETURN, "the call did not return"
        return self.cpu.reg_read(argument_registers[0])

    def stack_used(self):
        """The depth that the last call wrote to."""
        return len(self.cpu.mem_read(_STACK, _STACK_BYTES).lstrip(_PAINT))

    def on_instruction(self, callback):
        hook = self.cpu.hook_add(unicorn.UC_HOOK_CODE, callback)
        self.cpu.ctl_flush_tb()
        return hook

    def count_instructions(self, *arguments):
        executed = []
        hook = self.on_instruction(lambda *_: executed.append(None))
        self.call(*arguments)
        self.cpu.hook_del(hook)
        return len(executed)
