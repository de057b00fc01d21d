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
from pathlib import Path

import llvmlite.binding as llvm

from barejax.backend import targets
from barejax.backend.host import host_target
from barejax.core.errors import Error
from barejax.core.target import Target

_OLDEST_GLIBC = "2.17"
_ZIG_ARCHITECTURES = {"i386": "x86", "ppc64le": "powerpc64le"}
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
    if parts.OS != "linux":
        system = "macos" if parts.Vendor == "apple" else parts.OS
        return f"{architecture}-{system}"
    float_abi = parts.Env.removeprefix("gnu").removeprefix("musl").removeprefix("unknown")
    # An executable takes its C library with it, and so runs on any Linux.
    if is_executable or parts.Env.startswith("musl"):
        return f"{architecture}-linux-musl{float_abi}"
    oldest = f".{_OLDEST_GLIBC}" if architecture in ("x86_64", "aarch64") else ""
    return f"{architecture}-linux-gnu{float_abi}{oldest}"


def find_linker(target: Target, is_executable: bool, is_host: bool) -> list[str]:
    """The start of a command that compiles C and links it for the target."""
    ours, theirs = (llvm.get_triple_parts(t.triple) for t in (host_target(), target))
    system = _system_command() if (ours.Arch, ours.OS) == (theirs.Arch, theirs.OS) else None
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


def link(command: Sequence[str], files: Mapping[str, bytes], output: str) -> bytes:
    """Runs the command among `files`, in a folder whose path it never sees."""
    with tempfile.TemporaryDirectory(prefix="barejax-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        try:
            done = subprocess.run(
                [*command, "-o", output],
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
