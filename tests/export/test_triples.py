"""A triple gives its system's object format and ABI. Zig's Clang and linkers are the judges."""

import re
import struct

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools

import barejax
from barejax.backend import triples
from barejax.backend.targets import find_target
from barejax.core.errors import ArgumentError
from barejax.exporter import names

ONE = np.float32(1)


def twice(x):
    return x + x


def export(folder, target, fn=twice, example=ONE, name="twice", **options):
    return barejax.export(fn, example, name=name, out=folder, target=target, **options)


def zig(folder, *words):
    return tools.run(*tools.zig()[:-1], *words, cwd=folder)


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


SPELLINGS = {
    "x86_64-w64-mingw32": "x86_64-w64-windows-gnu",
    "x86_64-windows": "x86_64-unknown-windows-gnu",
    "x86_64-pc-windows": "x86_64-pc-windows-msvc",
    "x86-windows.win10-gnu": "i686-unknown-windows-gnu",
    "aarch64-pc-windows-gnullvm": "aarch64-pc-windows-gnu",
    "aarch64-macos.13.1-none": "aarch64-apple-macosx13.1",
    "arm64-apple-darwin23.1.0": "aarch64-apple-darwin23.1.0",
    "x86_64-apple-darwin": "x86_64-apple-macosx10.13",
    "x86_64-apple-ios": "x86_64-apple-ios14.0-simulator",
    "aarch64-apple-ios-sim": "aarch64-apple-ios14.0-simulator",
    "aarch64-none-linux-android21": "aarch64-unknown-linux-android",
    "x86_64-linux-gnu.2.28": "x86_64-unknown-linux-gnu",
    "x86_64-alpine-linux-musl": "x86_64-alpine-linux-musl",
    "amd64-unknown-freebsd14.0": "x86_64-unknown-freebsd",
    "x86_64--netbsd": "x86_64-unknown-netbsd",
    "armv7hl-redhat-linux-gnueabi": "armv7-redhat-linux-gnueabihf",
    "armv7l-linux-gnueabihf": "armv7-unknown-linux-gnueabihf",
    "arm-none-linux-gnueabihf": "arm-unknown-linux-gnueabihf",
    "arm-none-eabi": "arm-unknown-none-eabi",
    "arm-zephyr-eabi": "arm-unknown-none-eabi",
    "riscv64-unknown-elf": "riscv64-unknown-none-elf",
    "riscv32imc-esp-espidf": "riscv32-esp-none",
    "wasm32-freestanding": "wasm32-unknown-unknown",
    "wasm32-wasip1": "wasm32-unknown-wasip1",
}


@pytest.mark.parametrize(("name", "triple"), SPELLINGS.items())
def test_each_spelling_gives_llvms(name, triple):
    assert triples.read(name).triple == triple
    assert triples.read(triple).triple == triple


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((x, 'kind="c"') for x in ("avr", "avr-none", "xtensa-esp32-elf", "msp430-none-elf")),
        *((x, "little-endian") for x in ("armeb-none-eabi", "s390x-linux-gnu", "armv99-none-eabi")),
        *(
            (x, "names no system")
            for x in ("x86_64-linxu-gnu", "x86_64-pc-widnows", "arm-linxu-eabi", "aarch64-apple")
        ),
        ("x86_64-apple-linux", "none of its systems"),
        ("arm-linux", "arm-linux-gnueabihf"),
        ("thumbv7em-none-elf", "thumbv7em-none-eabihf"),
        ("aarch64-linux-gnueabihf", "aarch64-linux-gnu,"),
        ("aarch64-unknown-none-softfloat", "'softfloat'"),
        ("x86_64-windows-gnu-elf", "'gnu-elf'"),
        ("riscv64-windows", 'kind="c"'),
        ("thumbv6m-none-eabihf", "registers of an FPU"),
    ],
)
def test_what_cannot_be_honoured_is_refused(name, words):
    with pytest.raises(ArgumentError, match=re.escape(words)):
        find_target(name)


def _identity(path):
    """What a linker compares: the format, machine and ABI."""
    data = path.read_bytes()
    if data.startswith(b"\xcf\xfa\xed\xfe"):
        offset, (count,) = 32, struct.unpack_from("<I", data, 16)
        for _ in range(count):
            command, size, platform = struct.unpack_from("<3I", data, offset)
            if command == 0x32:  # LC_BUILD_VERSION
                return data[:12], platform
            offset += size
        return data[:12], None
    if not data.startswith(b"\x7fELF"):
        return data[:2]
    (flags,) = struct.unpack_from("<I", data, 36 if data[4] == 1 else 48)
    if data[18] == 40:  # Arm's flags give the float ABI only of linked files. GCC omits them too.
        flags &= ~0x600
    attributes = tools.run(tools.program("readelf"), "-A", path)
    return data[:6], data[18:20], flags, "Tag_ABI_VFP_args: VFP registers" in attributes


@pytest.mark.parametrize(
    ("target", "cpu", "zigs"),
    [
        ("X86_64-W64-MinGW32", None, "x86_64-windows-gnu"),
        ("aarch64-macos", None, "aarch64-macos"),
        ("arm-linux-gnueabihf", None, "arm-linux-gnueabihf"),
        ("thumbv8m.main-none-eabihf", None, "thumb-freestanding-eabihf -mcpu=cortex_m33"),
        ("riscv64-linux-gnu", None, "riscv64-linux-gnu"),
        ("riscv32", "generic-rv32+m+f+c", "riscv32-freestanding -mcpu=generic_rv32+m+f+c"),
        sweep("riscv32", "sifive-e76", "riscv32-freestanding -mcpu=sifive_e76"),
        sweep("riscv32imac-unknown-none-elf", "+f", "riscv32-freestanding -mcpu=sifive_e31"),
        sweep("riscv32imafc-unknown-none-elf", None, "riscv32-freestanding -mcpu=sifive_e76"),
        sweep("riscv32ec-none-elf", None, "riscv32-freestanding -mcpu=generic_rv32-i+e+c"),
        sweep("riscv64gc-unknown-linux-gnu", "sifive-u74", "riscv64-linux-gnu"),
        sweep("riscv32-linux-musl", None, "riscv32-linux-musl"),
        sweep("arm64-apple-macosx13", None, "aarch64-macos"),
        sweep("aarch64-apple-ios", None, "aarch64-ios"),
        sweep("aarch64-apple-ios-sim", None, "aarch64-ios-simulator"),
        sweep("aarch64-apple-ios-macabi", None, "aarch64-maccatalyst"),
        sweep("x86_64-apple-macos12", None, "x86_64-macos"),
        sweep("aarch64-linux-android", None, "aarch64-linux-android"),
        sweep("armv7-linux-androideabi", None, "arm-linux-androideabi"),
        sweep("armv7-linux-musleabihf", None, "arm-linux-musleabihf"),
        sweep("arm-linux-gnueabi", None, "arm-linux-gnueabi"),
        sweep("thumbv7em-none-eabihf", None, "thumb-freestanding-eabihf -mcpu=cortex_m4"),
        sweep("armv7r-none-eabihf", None, "arm-freestanding-eabihf -mcpu=cortex_r5"),
        sweep("loongarch64-linux-gnu", None, "loongarch64-linux-gnu"),
        sweep("powerpc64le-linux-gnu", None, "powerpc64le-linux-gnu"),
        sweep("mipsel-linux-gnu", None, "mipsel-linux-gnueabihf"),
        sweep("mips64el-linux-gnuabi64", None, "mips64el-linux-gnuabi64"),
        sweep("x86_64-linux-gnux32", None, "x86_64-linux-gnux32"),
        sweep("x86_64-uefi", None, "x86_64-uefi"),
        sweep("i686-w64-mingw32", None, "x86-windows-gnu"),
        sweep("wasm32-wasi", None, "wasm32-wasi"),
    ],
)
def test_an_object_is_like_clangs(target, cpu, zigs, tmp_path):
    ours = export(tmp_path, target, cpu=cpu, kind="object").files[0]
    (tmp_path / "c.c").write_text("float twice(float x) { return x + x; }\n")
    zig(tmp_path, "cc", "-target", *zigs.split(), "-O2", "-g0", "-fPIC", "-c", "c.c", "-o", "c.o")
    assert _identity(ours) == _identity(tmp_path / "c.o")


def test_an_int_result_fills_its_register_on_risc_v(tmp_path):
    text = export(tmp_path, "riscv64-linux-gnu", kind="llvm").files[0].read_text()
    assert re.search(r"define .*signext .*i32 @twice\(", text)


def test_the_header_states_the_abi_that_a_risc_v_cpu_gives(tmp_path):
    export(tmp_path, "riscv32-none-elf", cpu="generic-rv32+m+d", kind="llvm")
    assert re.search(r"ABI[\s*]+ilp32d\b", (tmp_path / "twice.h").read_text())


def test_a_cpu_that_lacks_the_triples_fpu_is_refused():
    with pytest.raises(ArgumentError, match="ABI"):
        find_target("riscv64-linux-gnu", "generic-rv64,-d")


def busy(x):
    """Needs the helpers for f16, and a shared constant."""
    rows = jnp.sort(jnp.sin(x * np.arange(1500, dtype=np.float32)))
    return rows[700].astype(jnp.float16).astype(jnp.float32) + rows[0]


CALLER = """
#include "twice.h"
#include "busy.h"
static char room[BUSY_WORKSPACE_SIZE + 1];
static int run(void) {
    float x = 0, y = 0;
    return twice(21, &x, 0, 0) || busy(1, &y, room, sizeof room) || x != 42 || y > -1 || y < -1.2;
}
int main(void) { return run(); }
"""


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("target", "zigs", "emulator"),
    [
        ("arm-linux-gnueabihf", "arm-linux-musleabihf", "qemu-arm"),
        ("armv7-linux-musleabihf", "arm-linux-musleabihf", "qemu-arm"),
        ("riscv64-linux-gnu", "riscv64-linux-musl", "qemu-riscv64"),
        ("powerpc64le-linux-gnu", "powerpc64le-linux-musl", "qemu-ppc64le"),
        ("mipsel-linux-gnu", "mipsel-linux-musleabihf", "qemu-mipsel"),
    ],
)
def test_c_calls_it_on_linux(target, zigs, emulator, tmp_path):
    libraries = [export(tmp_path, target, f, name=f.__name__).files[0] for f in (twice, busy)]
    (tmp_path / "main.c").write_text(CALLER)
    zig(tmp_path, "cc", "-target", zigs, "-O2", "-s", "main.c", *libraries, "-o", "main")
    tools.run(tools.program(emulator), tmp_path / "main")


@pytest.mark.parametrize(
    ("machine", "architecture"), [sweep("x64", "x86_64"), ("x86", "i686"), sweep("arm64", "arm64")]
)
def test_two_libraries_link_for_msvc_with_no_runtime(machine, architecture, tmp_path):
    def halved(x):
        return (x.astype(np.float16) / 2).astype(np.float32)

    for name in "ab":
        export(tmp_path, f"{architecture}-pc-windows-msvc", halved, name=name)
    flags = f"/machine:{machine} /dll /noentry /nodefaultlib /export:a /export:b /out:both.dll"
    zig(tmp_path, "lld-link", *flags.split(), "liba.a", "libb.a")


@pytest.mark.sweep  # Zig first builds MinGW's runtime.
@pytest.mark.parametrize("kind", ["static", "object", "shared"])
@pytest.mark.parametrize("environment", ["gnu", "msvc"])
@pytest.mark.parametrize("architecture", ["x86_64", "x86", "aarch64"])
def test_a_windows_program_links(architecture, environment, kind, tmp_path):
    target, libraries = f"{architecture}-windows-{environment}", []
    for fn in (twice, busy):
        export(tmp_path, target, fn, name=fn.__name__, kind=kind)
        config = (tmp_path / f"{fn.__name__}Config.cmake").read_text()
        key = "IMPLIB" if kind == "shared" else "LOCATION"
        libraries += re.findall(rf'IMPORTED_{key} ".*/(.*)"', config)
    (tmp_path / "main.c").write_text(CALLER)
    flags = ["-target", f"{architecture}-windows-gnu", "-O2", "-s"]
    zig(tmp_path, "cc", *flags, "main.c", *libraries, "-o", "main.exe")
    if kind == "shared":
        assert b"\0libtwice.dll\0" in b"\0" + (tmp_path / "main.exe").read_bytes()
        for file in ("main.exe", "libtwice.dll"):
            assert b"\0twice\0" in (tmp_path / file).read_bytes()
        again = export(tmp_path / "again", target, kind=kind)
        assert all(x.read_bytes() == (tmp_path / x.name).read_bytes() for x in again.files)


@pytest.mark.sweep
@pytest.mark.parametrize("architecture", ["x86_64", "x86", "aarch64"])
def test_a_dll_has_its_stack_probe_and_division(architecture, tmp_path):
    def deep(x):
        rows = [np.cumsum(x * np.arange(k, k + 120, dtype=np.float32)) for k in range(16)]
        n = np.int64(x * 1000)
        return sum(row[n % 100] for row in rows) + np.float32(n * n // (n + 3))

    tools.zig()
    assert export(tmp_path, f"{architecture}-windows-msvc", deep, kind="shared").stack_bytes > 4096


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["static", "shared"])
@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-macos"])
def test_a_mac_program_links(target, kind, tmp_path):
    built = [export(tmp_path, target, f, name=f.__name__, kind=kind) for f in (twice, busy)]
    (tmp_path / "main.c").write_text(CALLER)
    zig(tmp_path, "cc", "-target", target, "-O2", "main.c", *(x.files[0] for x in built))


@pytest.mark.parametrize("target", ["aarch64-apple-ios", "aarch64-linux-android", "x86_64-uefi"])
def test_a_system_that_zig_cannot_link_for_is_refused(target, tmp_path):
    tools.zig()
    with pytest.raises(ArgumentError, match="'static' or 'object'"):
        export(tmp_path, target, kind="shared")


HEADERS = """
    assert complex ctype errno fcntl fenv inttypes locale math setjmp signal stdarg stdatomic stddef
    stdio stdlib string strings tgmath threads time uchar unistd wchar wctype
"""


def test_a_name_is_refused_or_compiles_beside_the_c_library():
    source = "".join(f"#include <{header}.h>\n" for header in HEADERS.split())
    # Later versions of POSIX and of glibc keep adding to what `_GNU_SOURCE` shows.
    compiler = [tools.program("cc"), "-std=c11", "-D_XOPEN_SOURCE=700", "-xc", "-"]
    words = set(re.findall(r"\b[a-z]\w*", tools.run(*compiler, "-E", "-P", "-dD", input=source)))
    allowed = sorted(word for word in words if not names.problem_with(word))
    source += "".join(f"int {word}(char ***, float);\n" for word in allowed)
    tools.run(*compiler, "-fsyntax-only", input=source)


def test_ordinary_names_stay_free():
    ordinary = "stride strategy total isolate sigmoid signal_gain filter EKF EMA cost tone step"
    assert not [name for name in ordinary.split() if names.problem_with(name)]
