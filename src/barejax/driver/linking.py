"""Finds the C functions that users' passes and rules call, for code that runs in this process."""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from barejax.core import abi
from barejax.core.errors import ArgumentError, CompileError, Location

_NAME = r'@("[^"]+"|[\w.$-]+)'
_DECLARED = re.compile(rf"^declare [^@\n]*{_NAME}|^{_NAME} = external ", re.MULTILINE)
_DEFINED = re.compile(rf"^define [^@\n]*{_NAME}", re.MULTILINE)
_SERVICES = {abi.GROW, abi.RESULT, abi.HOST, abi.POLL, abi.PARALLEL}
_INSTRUCTIONS = re.compile(
    r"\basm\b|@llvm\.(x86|aarch64|arm|riscv|wasm|nvvm|amdgcn|ppc|vscale)\b|vscale x"
)
_SHARED_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll)$")
_BUILD_FLAGS = ("-O2", "-shared", "-fPIC")
_built: dict[bytes, ctypes.CDLL] = {}


@dataclass(frozen=True)
class Linked:
    """The addresses of the external C functions that compiled code calls."""

    addresses: dict[str, int]
    owners: Sequence[Any]  # What must live for as long as the code may be called.


def undefined_symbols(texts: Sequence[str]) -> tuple[str, ...]:
    """Those of LLVM IR texts that neither LLVM nor the runtime supplies."""
    text = "\n".join(texts)
    names = {function or variable for function, variable in _DECLARED.findall(text)}
    names = {name.strip('"') for name in names - set(_DEFINED.findall(text)) - _SERVICES}
    return tuple(sorted(name for name in names if not name.startswith("llvm.")))


def names_instructions(text: str) -> bool:
    """Whether LLVM IR asks for particular instructions, by assembly or a target's intrinsic."""
    return bool(_INSTRUCTIONS.search(text))


def require_entry_points(text: str) -> None:
    for name in {abi.ENTRY, abi.WORKSPACE} - set(_DEFINED.findall(text)):
        raise CompileError(f"the pass `edited llvm` must keep the function @{name}")


def resolve(names: Sequence[str], link: Sequence[Any], location: Location | None) -> Linked:
    """Looks in the user's dicts, then in the user's files, and then in the process."""
    tables = [item for item in link if isinstance(item, Mapping)]
    files = list(dict.fromkeys(item for item in link if isinstance(item, str)))
    libraries = [*_open(files), ctypes.CDLL(None)]
    addresses = {}
    for name in names:
        given = [table[name] for table in tables if name in table]
        found = given or [library[name] for library in libraries if _defines(library, name)]
        if not found:
            raise CompileError(
                f"the C symbol `{name}` is not defined in {', '.join([*files, 'this process'])}",
                location,
                "Name its library, source or address in `link=` of the pass or the rule.",
            )
        addresses[name] = _address(name, found[0])
    return Linked(addresses, (tables, libraries))


def _defines(library: ctypes.CDLL, name: str) -> bool:
    try:
        library[name]
    except AttributeError:
        return False
    return True


def _address(name: str, function: Any) -> int:
    is_pointer = isinstance(function, ctypes._CFuncPtr | ctypes.c_void_p)  # type: ignore[attr-defined]
    address = ctypes.cast(function, ctypes.c_void_p).value if is_pointer else function
    if type(address) is not int or address <= 0:
        raise ArgumentError(f"link needs an address or a ctypes function for {name}: {function!r}")
    return address


def _open(files: Sequence[str]) -> list[ctypes.CDLL]:
    for file in files:
        if not os.path.isfile(file):
            raise ArgumentError(f"there is no file {file} to link")
    shared = [file for file in files if _SHARED_LIBRARY.search(file)]
    rest = [file for file in files if file not in shared]
    try:
        libraries = [ctypes.CDLL(file) for file in shared]
        return [_build(rest, shared), *libraries] if rest else libraries
    except OSError as error:
        raise CompileError(f"cannot load {', '.join(files)}: {error}") from None


def _in_whole(file: str) -> list[str]:
    """Nothing refers to an archive's members yet, so the linker would leave them all out."""
    return (
        ["-Wl,--whole-archive", file, "-Wl,--no-whole-archive"] if file.endswith(".a") else [file]
    )


def _build(files: Sequence[str], libraries: Sequence[str]) -> ctypes.CDLL:
    """Sources, objects and archives, as one library."""
    key = hashlib.sha256(repr([(x, Path(x).read_bytes()) for x in files]).encode()).digest()
    if key not in _built:
        with tempfile.TemporaryDirectory() as folder:
            output = os.path.join(folder, f"lib{key.hex()}.so")
            compiler = shlex.split(os.environ.get("CC") or "cc")
            inputs = [word for file in files for word in _in_whole(file)]
            command = [*compiler, *_BUILD_FLAGS, "-o", output, *inputs, *libraries, "-lm"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise CompileError(f"cannot compile {', '.join(files)}:\n{done.stderr.strip()}")
            _built[key] = ctypes.CDLL(output)
    return _built[key]
