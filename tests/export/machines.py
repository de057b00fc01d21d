"""Calls exported functions on each kind of machine, knowing only the C contract."""

import ctypes
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from export import tools

import barejax

_GUARD = b"\xc3" * 64
# QEMU's program and CPU, and Zig's target and flags.
_EMULATED = {
    "aarch64-linux": ("qemu-aarch64", "cortex-a53", "aarch64-freestanding"),
    "armv7-linux-gnueabihf": ("qemu-arm", "cortex-a9", "arm-freestanding-eabihf -mcpu=cortex_a9"),
    # The caller aligns the stack to no more than 4 bytes.
    "i686-linux-gnu": ("qemu-i386", "n270", "x86-freestanding -mstack-alignment=4"),
}
# GCC's -Wsign-compare mistakes `(uint8_t)~x` for a promoted complement.
STRICT_C = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Wno-sign-compare", "-Werror"]
_SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
C_FLAGS = {"gcc": [*STRICT_C, *_SANITISERS], "cc": [*STRICT_C, "-O2"], "tcc": ["-Wall", "-Werror"]}


def parameter_types(header, function):
    """The C type of each parameter, as the header declares it."""
    text = re.search(rf"^\w[\w *]*?\b{function}\((.*?)\);", header, re.DOTALL | re.MULTILINE)[1]
    return [] if text == "void" else [re.sub(r"\w+$", "", part.strip()) for part in text.split(",")]


def _dispatcher(folder, names, file="lib{}.a"):
    """C that calls any of the functions through its header, with arguments from 8-byte slots."""
    functions, cases = [], []
    for name in names:
        header = (folder / f"{name}.h").read_text()
        for function in (name, f"{name}_workspace_size", f"{name}_error"):
            types = parameter_types(header, function)
            arguments = ", ".join(f"*({type_} *)(slots + {8 * k})" for k, type_ in enumerate(types))
            cases.append(f"case {len(functions)}: return (uintptr_t){function}({arguments});")
            functions.append(function)
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    body = "\n".join(cases)
    start = "uintptr_t dispatch(int k, char *slots)"
    source = f"{includes}{start} {{ switch (k) {{\n{body}\n}} return 0; }}\n"
    (folder / "dispatch.c").write_text(source)
    return functions, [folder / "dispatch.c", *(folder / file.format(name) for name in names)]


@dataclass
class Outcome:
    code: int
    message: str
    results: list  # Those with a capacity have the shape that the function gave.
    inputs: list  # As they are after the call.


class Machine:
    """Subclasses give `read`, `write`, `invoke`, and `start`: the first free address."""

    def __init__(self, target, folder, kind="static"):
        self.target, self.folder, self.kind, self.exported = target, folder, kind, {}

    def add(self, name, fn, *examples, **options):
        options |= {} if self.kind == "c" else {"target": self.target}
        self.exported[name] = barejax.export(
            fn, *examples, name=name, out=self.folder, kind=self.kind, **options
        )
        return self

    def close(self):
        pass

    def place(self, data, misalignment=0):
        """Copies bytes into the machine, between guards that `call` checks."""
        address = -(-self._top // 64) * 64 + len(_GUARD) + misalignment
        self.write(address - len(_GUARD), _GUARD + data + _GUARD)
        self._guards += [address - len(_GUARD), address + len(data)]
        self._top = address + len(data) + len(_GUARD)
        return address

    def message(self, name, code):
        address, text = self.invoke(name, "_error", [np.int32(code)]), b""
        while (byte := self.read(address + len(text), 1)) != b"\0":
            text += byte
        return text.decode()

    def call(self, name, sizes, inputs, like, capacity=None, workspace=None, edit=None):
        """`like` has arrays of the results' types. `edit` may change the list of arguments."""
        self._top, self._guards = self.start(name), []
        header = (self.folder / f"{name}.h").read_text()
        arguments = [np.int64(size) for size in sizes]
        if workspace is None:
            workspace = self.invoke(name, "_workspace_size", arguments)
        types = parameter_types(header, name)
        inputs = [plain(leaf) for leaf in jax.tree.leaves(inputs)]
        for array in inputs:
            by_pointer = "*" in types[len(arguments)]
            # No more aligned than C promises.
            arguments.append(
                self.place(array.tobytes(), array.dtype.alignment) if by_pointer else array[()]
            )
        slots = []
        for k, array in enumerate(map(plain, jax.tree.leaves(like))):
            open_ended = f"out{k}_capacity" in header
            count = capacity if open_ended and capacity is not None else array.size
            address = self.place(b"\xee" * count * array.itemsize, array.dtype.alignment)
            shape_at = self.place(b"\xee" * 8 * array.ndim) if open_ended else None
            arguments += [address, np.int64(count), shape_at] if open_ended else [address]
            slots.append((array, address, shape_at))
        arguments += [self.place(b"\xdd" * workspace, 1), workspace]
        code = self.invoke(name, "", edit(list(arguments)) if edit else arguments)
        assert all(self.read(at, len(_GUARD)) == _GUARD for at in self._guards), "a stray write"
        after = [
            self._array(at, array.dtype, array.shape) if type(at) is int else array
            for at, array in zip(arguments[len(sizes) :], inputs)
        ]
        results = []
        for array, address, shape_at in slots:
            shape = self._array(shape_at, np.int64, array.ndim) if shape_at else array.shape
            written = code == 0
            results.append(self._array(address, array.dtype, shape) if written else tuple(shape))
        self.stack = getattr(self, "stack_used", int)()
        return Outcome(code, self.message(name, code), results, after)

    def _array(self, address, dtype, shape):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(self.read(address, size), dtype).reshape(shape)


def plain(leaf):
    """A leaf as the C function takes it."""
    if type(leaf) in (bool, int, float):
        return np.asarray(leaf, {bool: bool, int: np.int32, float: np.float32}[type(leaf)])
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def _slots(arguments):
    values = (np.uint64(value) if type(value) is int else value for value in arguments)
    return b"".join(value.tobytes().ljust(8, b"\0") for value in values)


class Host(Machine):
    def link(self):
        self._functions, sources = _dispatcher(self.folder, self.exported)
        library = self.folder / "all.so"
        tools.run(tools.program("cc"), "-shared", "-fPIC", "-Wl,-z,defs", *sources, "-o", library)
        self._dispatch = ctypes.CDLL(str(library)).dispatch
        self._dispatch.restype = ctypes.c_size_t
        self._memory = ctypes.create_string_buffer(8 << 20)
        return self

    def start(self, name):
        return ctypes.addressof(self._memory)

    def read(self, address, size):
        return ctypes.string_at(address, size)

    def write(self, address, data):
        assert address + len(data) <= self.start("") + len(self._memory)
        ctypes.memmove(address, data, len(data))

    def invoke(self, name, suffix, arguments):
        slots = ctypes.create_string_buffer(_slots(arguments))
        return self._dispatch(self._functions.index(name + suffix), slots)


class Chip(Machine):
    def link(self):
        tools.module("unicorn")
        from export import emulator

        self._functions, sources = _dispatcher(self.folder, self.exported)
        flags = [*emulator.ZIG_FLAGS[self.target], "-Os", "-Wl,-e,dispatch,--gc-sections"]
        tools.run(*tools.zig(), *flags, *sources, "-o", self.folder / "all.elf")
        self._chip = emulator.Emulator(self.target, (self.folder / "all.elf").read_bytes())
        self._slots_at, self.stack_used = emulator.RAM, self._chip.stack_used
        self.on_instruction = self._chip.on_instruction
        return self

    def start(self, name):
        return self._slots_at + 4096

    def read(self, address, size):
        return bytes(self._chip.cpu.mem_read(address, size))

    def write(self, address, data):
        self._chip.cpu.mem_write(address, data)

    def invoke(self, name, suffix, arguments):
        self.write(self._slots_at, _slots(arguments))
        return self._chip.call(self._functions.index(name + suffix), self._slots_at)


class Emulated(Machine):
    """Talks to server.c under QEMU. With no C library to build, that links in seconds."""

    emulator = None  # In place of the target's row of `_EMULATED`.

    def link(self):
        qemu, cpu, flags = self.emulator or _EMULATED[self.target]
        qemu, server = tools.program(qemu), Path(__file__).with_name("server.c")
        self._functions, sources = _dispatcher(self.folder, self.exported)
        flags = ["-target", *flags.split(), "-Os", "-Wl,-e,serve"]
        if cpu == "cortex-m55":  # QEMU cannot run a Cortex-M as a process.
            flags += ["-T", server.with_name("an547.ld")]
            board = "-M mps3-an547 -display none -serial none -monitor none -semihosting -kernel"
            machine = board.split()
        else:
            machine = ["-cpu", cpu]
        tools.run(*tools.zig(), *flags, server, *sources, "-o", self.folder / "server")
        return self._serve(qemu, *machine, self.folder / "server")

    def _serve(self, *command):
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._slots_at = int.from_bytes(self._server.stdout.read(8), "little")
        return self

    def close(self):
        self._server.communicate()

    def _ask(self, request, address, number, data=b"", reply=0):
        self._server.stdin.write(_slots([ord(request), address, number]) + data)
        self._server.stdin.flush()
        answer = self._server.stdout.read(reply)
        assert len(answer) == reply, "the program has crashed"
        return answer

    def start(self, name):
        return self._slots_at + 4096

    def read(self, address, size):
        return self._ask("r", address, size, reply=size)

    def write(self, address, data):
        self._ask("w", address, len(data), data)

    def invoke(self, name, suffix, arguments):
        self.write(self._slots_at, _slots(arguments))
        answer = self._ask("c", self._slots_at, self._functions.index(name + suffix), reply=8)
        return int.from_bytes(answer, "little")


class Source(Emulated):
    """The kind "c": "gcc" has its sanitisers, "cc" optimises, and "tcc" is TinyCC."""

    def __init__(self, target, folder):
        super().__init__(target, folder, "c")

    def link(self):
        self._functions, sources = _dispatcher(self.folder, self.exported, "{}.c")
        command = [tools.program(self.target), *C_FLAGS[self.target]]
        server = Path(__file__).with_name("hosted_server.c")
        tools.run(*command, server, *sources, "-lm", "-o", self.folder / "server")
        # AddressSanitizer reserves terabytes, which a limit on the caller's data would refuse.
        return self._serve(
            "sh", "-c", 'ulimit -S -d $(ulimit -H -d); exec "$0"', self.folder / "server"
        )

    def invoke(self, name, suffix, arguments):
        for guard in self._guards if not suffix else ():
            self._ask("p", guard, len(_GUARD))
        return super().invoke(name, suffix, arguments)


class Avr(Machine):
    """The kind "c" on a simulated ATmega1284P, whose `int` has 16 bits and whose `double` 32."""

    _MEMORY = 10_000

    def __init__(self, target, folder, standard="c99"):
        super().__init__(target, folder, "c")
        self._standard = standard

    def link(self):
        self._functions, sources = _dispatcher(self.folder, self.exported, "{}.c")
        self._elf, server = self.folder / "all.elf", Path(__file__).with_name("avr_server.c")
        flags = ["-mmcu=atmega1284p", f"-std={self._standard}", "-Os", "-Wall", "-Werror"]
        flags += [f"-DMEMORY={self._MEMORY}", "-Wno-pointer-to-int-cast"]
        tools.run(tools.program("avr-gcc"), *flags, server, *sources, "-lm", "-o", self._elf)
        symbols = tools.run(tools.program("avr-nm"), self._elf)
        self._base = int(re.search(r"(\w{4}) D image", symbols)[1], 16) + 14
        self._memory, self._top = bytearray(self._MEMORY), self._base
        return self

    def start(self, name):
        return self._base + 256

    def read(self, address, size):
        return bytes(self._memory[address - self._base :][:size])

    def write(self, address, data):
        assert address + len(data) <= self._base + self._MEMORY, "the AVR has too little memory"
        self._memory[address - self._base : address - self._base + len(data)] = data

    def _run(self, function, arguments, is_text=False):
        self.write(self._base, _slots(arguments))
        head = np.array([self._functions.index(function), is_text, self._top - self._base], "<u2")
        before, mark, after = self._elf.read_bytes().partition(b"an image")
        image = head.tobytes() + self._memory
        (patched := self.folder / "run.elf").write_bytes(
            before + mark + image + after[len(image) :]
        )
        done = tools.attempt(
            tools.program("simavr"), "-m", "atmega1284p", "-f", "16000000", patched
        )
        letters = "".join(re.findall(r"m([A-P]+)\.", done.stdout + done.stderr)).encode()
        data = bytes(16 * (a - 65) + b - 65 for a, b in zip(letters[::2], letters[1::2]))
        assert data, done
        return int.from_bytes(data[:2], "little"), data[2:]

    def invoke(self, name, suffix, arguments):
        answer, memory = self._run(name + suffix, arguments)
        self.write(self._base, memory)
        return answer

    def message(self, name, code):
        return self._run(f"{name}_error", [np.int32(code)], is_text=True)[1].decode()


class Wasm(Machine):
    def __init__(self, target, folder):
        tools.zig()
        super().__init__(target, folder, "wasm")

    def link(self):
        wasmtime = tools.module("wasmtime")
        self._store, self._instances = wasmtime.Store(), {}
        for name in self.exported:
            module = wasmtime.Module.from_file(self._store.engine, self.folder / f"{name}.wasm")
            assert not module.imports
            self._instances[name] = wasmtime.Instance(self._store, module, []).exports(self._store)
            self._instances[name]["memory"].grow(self._store, 128)
        return self

    def start(self, name):
        self._memory = self._instances[name]["memory"]
        return self._instances[name]["__heap_base"].value(self._store)

    def read(self, address, size):
        return bytes(self._memory.read(self._store, address, address + size)) if size else b""

    def write(self, address, data):
        self._memory.write(self._store, data, address)

    def invoke(self, name, suffix, arguments):
        values = [
            v if type(v) is int else float(v) if v.dtype.kind == "f" else int(v) for v in arguments
        ]
        return self._instances[name][name + suffix](self._store, *values) % 2**32


def machine_for(target, folder):
    kinds = {"host": Host, "x86_64-linux": Host, "wasm32": Wasm} | dict.fromkeys(
        _EMULATED, Emulated
    )
    kinds |= {"avr": Avr} | dict.fromkeys(C_FLAGS, Source)
    return kinds.get(target, Chip)(target, folder)
