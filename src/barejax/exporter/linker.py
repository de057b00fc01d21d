"""Runs a linker: the system's C compiler for this machine, and Zig for every other."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm

from barejax.backend import targets
from barejax.backend.host import host_target
from barejax.core.errors import ArgumentError, Error
from barejax.core.target import Target

_OLDEST_GLIBC = "2.17"
_ZIG_ARCHITECTURES = {"i386": "x86", "ppc64le": "powerpc64le"}
_DLLTOOL_MACHINES = {"i386": "i386", "x86_64": "i386:x86-64", "aarch64": "arm64"}
_OUTPUT_LINES = 12


def zig_command() -> list[str] | None:
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang"]
    return [found] if (found := shutil.which("zig")) else None


def _system_command() -> list[str] | None:
    chosen = shlex.split(os.environ.get("CC", ""))
    for name, *flags in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if found := shutil.which(name):
            return [os.path.abspath(found), *flags]
    return None


def _zig_target(target: Target, is_executable: bool) -> str:
    if targets.is_wasm(target):
        return "wasm32-freestanding"
    parts = llvm.get_triple_parts(target.triple)
    architecture = _ZIG_ARCHITECTURES.get(parts.Arch, parts.Arch)
    if parts.OS in ("darwin", "macosx"):
        version = re.search(r"-macosx(\d+)(\.\d+)?", target.triple)
        oldest = f".{version[1]}{version[2] or '.0'}" if version else ""
        return f"{architecture}-macos{oldest}"
    if parts.OS in ("windows", "freebsd", "netbsd", "openbsd"):
        return f"{architecture}-{parts.OS}"
    if parts.OS != "linux" or not parts.Env.startswith(("gnu", "musl")):
        raise ArgumentError(
            f"barejax cannot link for {target.triple}, as Zig does not have its C library",
            remedy="Use the kind 'static' or 'object', and link it with that system's own tools.",
        )
    # Zig's word for MIPS with hard floats is Arm's.
    float_abi = "eabihf" if architecture == "mipsel" else re.sub("^(gnu|musl)", "", parts.Env)
    # An executable takes its C library with it, and so runs on any Linux.
    if is_executable or parts.Env.startswith("musl"):
        return f"{architecture}-linux-musl{float_abi}"
    oldest = f".{_OLDEST_GLIBC}" if architecture in ("x86_64", "aarch64") else ""
    return f"{architecture}-linux-gnu{float_abi}{oldest}"


def find_linker(target: Target, is_executable: bool, is_host: bool) -> list[str]:
    """The start of a command that compiles C and links it for the target."""
    ours, theirs = (llvm.get_triple_parts(t.triple) for t in (host_target(), target))
    is_alike = (ours.Arch, ours.OS, ours.Env) == (theirs.Arch, theirs.OS, theirs.Env)
    system = _system_command() if is_alike else None
    zig = zig_command()
    if system and (is_host or not zig):
        return system
    if zig:
        return [*zig, "cc", "-target", _zig_target(target, is_executable)]
    install = "`pip install ziglang`, which is what the `cross` extra installs"
    raise Error(
        f"there is no linker for {target.triple}",
        remedy=f"Install a C compiler (`apt install gcc`), or run {install}."
        if is_host
        else f"Run {install}.",
    )


def library_flags(paths: Sequence[Path], target: Target) -> list[str]:
    """Links the user's own files. A shared library is found where it lies now."""
    shared = [path for path in paths if {".so", ".dylib"} & set(path.suffixes)]
    flags = [str(path) for path in paths]
    for folder in dict.fromkeys(path.parent for path in shared):
        flags += ["-Xlinker", "-rpath", "-Xlinker", str(folder)]
    return flags + ["-lm"] * (bool(paths) and targets.has_operating_system(target))


def for_mingw(target: Target) -> Target:
    """The target for code that Zig links, as it has only MinGW's runtime.

    C functions are called alike under both. On x86, the runtimes' helpers differ.
    """
    return replace(target, triple=re.sub(r"-windows-msvc$", "-windows-gnu", target.triple))


def module_definition(dll: str, functions: Sequence[str]) -> bytes:
    """The .def file that lists what a DLL exports. Quotes let a name be a keyword, as DATA is."""
    return "".join([f'LIBRARY "{dll}"\nEXPORTS\n', *(f'  "{x}"\n' for x in functions)]).encode()


def import_library(definition: bytes, target: Target) -> bytes:
    """What a program links to use the DLL, with Microsoft's tools or with MinGW's."""
    zig = zig_command()
    assert zig, "Zig has linked the DLL"
    machine = _DLLTOOL_MACHINES[targets.architecture_of(target)]
    command = [*zig, "dlltool", "-m", machine, "-d", "exports.def", "-l", "imports.lib"]
    return _run(command, {"exports.def": definition}, "imports.lib")


def link(command: Sequence[str], files: Mapping[str, bytes], output: str) -> bytes:
    """The file that the command links from `files`."""
    return _run([*command, "-o", output], files, output)


def _run(command: Sequence[str], files: Mapping[str, bytes], output: str) -> bytes:
    """Runs the command among `files`, in a folder whose path it never sees."""
    with tempfile.TemporaryDirectory(prefix="barejax-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env={"ZIG_LOCAL_CACHE_DIR": os.path.join(folder, ".cache"), **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise Error(f"cannot run the linker {command[0]}: {error.strerror}") from None
        if done.returncode == 0 and Path(folder, output).is_file():
            return Path(folder, output).read_bytes()
    said = done.stdout.decode(errors="replace").strip().splitlines()[:_OUTPUT_LINES]
    undefined = re.search("undefined (reference|symbol)", "\n".join(said), re.IGNORECASE)
    raise Error(
        "\n    ".join([f"the linker failed with status {done.returncode}", *said]),
        remedy="Name the files that define your own functions in `link=`, or with `--link`."
        if undefined
        else "",
    )
