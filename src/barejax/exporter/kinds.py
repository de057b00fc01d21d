"""The kinds of output. Each turns a `Job` into files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from barejax.backend import source_targets, targets
from barejax.core.errors import ArgumentError
from barejax.core.target import Target
from barejax.emit import conventions
from barejax.exporter import (
    archive,
    cmake,
    executable,
    javascript,
    linker,
    machine_code,
    shipped,
)
from barejax.exporter.hardware.files import verilog_files
from barejax.exporter.job import Job
from barejax.exporter.portable.source import c_source

Files = dict[str, bytes | str]

_WASM_STACK_BYTES = 64 << 10  # Beside the function's own, for the user's linked code.


@dataclass(frozen=True)
class Kind:
    """One value of `kind=`: how its files are built, and what it needs."""

    build: Callable[[Job], Files]
    links: bool = False  # Runs a linker, and so takes `link=`.
    runnable: bool = False  # The first file gets permission to be executed.
    is_whole_program: bool = False  # No C code of the user's calls it.
    takes_several: bool = False  # It can hold a dict of functions.
    # For a kind that takes no arguments: makes a function of none from `fn` and the examples.
    closes: Callable[..., Callable[[], object]] | None = None
    # For a kind that is for no machine of ours: what the passes get in place of `target=`'s.
    target: Callable[[Target, int], Target] | None = None
    has_lanes: bool = False  # It takes `lanes=`, which is that function's second argument.


# A package above this one adds a kind by adding an entry, as `barejax.quantum` does for "qir".
KINDS: dict[str, Kind] = {}


def _kind(name: str, **traits: Any) -> Callable[[Callable[[Job], Files]], None]:
    return lambda build: KINDS.update({name: Kind(build, **traits)})


def find_kind(name: str) -> Kind:
    if isinstance(name, str) and name in KINDS:
        return KINDS[name]
    if name == "qir":
        raise ArgumentError(
            "the kind 'qir' is for quantum programs, and PennyLane has not been imported",
            remedy="For a classical function, `kind='llvm'` writes LLVM IR.",
        )
    raise ArgumentError(f"there is no kind {name!r}", remedy=f"The kinds are {', '.join(KINDS)}.")


def target_for(kind: str, target: str, cpu: str | None) -> Target:
    """The target, checked against the kind. For "wasm", the default stands for wasm32."""
    found = targets.find_target("wasm32" if (kind, target) == ("wasm", "host") else target, cpu)
    if kind == "wasm" and not found.triple.startswith("wasm32"):
        raise ArgumentError(f"the kind 'wasm' is for the target wasm32, not {target}")
    if kind in ("shared", "executable") and not targets.has_operating_system(found):
        raise ArgumentError(
            f"the kind {kind!r} needs an operating system, and {target} has none",
            remedy="Use the kind 'wasm'."
            if targets.is_wasm(found)
            else "Use the kind 'static' or 'object', and link it into your firmware.",
        )
    return found


def _for_c(job: Job, file: str, data: bytes | str) -> Files:
    files = {file: data, f"{job.name}.h": job.header()}
    if job.prints:
        files[f"{job.name}_print.c"] = shipped.print_source(job.name)
    return files


def _library(
    job: Job, file: str, data: bytes, is_shared: bool = False, import_library: str = ""
) -> Files:
    config = cmake.config_file(job.name, file, is_shared, import_library)
    return _for_c(job, file, data) | {f"{job.name}Config.cmake": config}


@_kind("object", takes_several=True)
def _object(job: Job) -> Files:
    return _library(job, f"{job.name}.o", job.object_file())


@_kind("static", takes_several=True)
def _static(job: Job) -> Files:
    data = archive.static_library(job.name, job.object_file(), job.public_functions, job.target)
    return _library(job, f"lib{job.name}.a", data)


def _linker(job: Job, is_executable: bool = False) -> list[str]:
    return linker.find_linker(job.target, is_executable, job.is_native)


def _linked(job: Job, command: list[str], files: dict[str, bytes], output: str) -> bytes:
    with job.progress("linking"):
        flags = ["-O2", "-s", *linker.library_flags(job.link, job.target)]
        return linker.link([*command, *flags], files, output)


@_kind("shared", links=True, runnable=True, takes_several=True)
def _shared(job: Job) -> Files:
    command = [*_linker(job), "-shared", "-fPIC", "function.o"]
    match targets.object_format(job.target):
        case "MachO":
            file = f"lib{job.name}.dylib"
            command.append(f"-Wl,-install_name,@rpath/{file}")
        case "COFF":
            file = f"lib{job.name}.dll"
            stub = f"{job.name}.lib" if targets.is_msvc(job.target) else f"{file}.a"
            job.target = linker.for_mingw(job.target)
            exports = linker.module_definition(file, job.public_functions)
            inputs = {"function.o": job.object_file(), "exports.def": exports}
            dll = _linked(job, [*command, "exports.def"], inputs, file)
            imports = linker.import_library(exports, job.target)
            return _library(job, file, dll, True, stub) | {stub: imports}
        case _:
            file = f"lib{job.name}.so"
            command += [f"-Wl,-soname,{file}", "-Wl,-z,defs"]
    return _library(job, file, _linked(job, command, {"function.o": job.object_file()}, file), True)


@_kind("executable", links=True, runnable=True, is_whole_program=True)
def _executable(job: Job) -> Files:
    job.target = linker.for_mingw(job.target)
    command = [*_linker(job, is_executable=True), "-fwrapv", *executable.SOURCES, "function.o"]
    inner = job.flat(executable.FUNCTION)
    files = {"function.o": inner.object_file()}
    files |= executable.sources(inner.interface, job.name, job.grows, job.prints)
    job.code = inner.code
    suffix = ".exe" if targets.object_format(job.target) == "COFF" else ""
    program = _linked(job, command, files, f"program{suffix}")
    return {job.name + suffix: program, f"{job.name}.h": job.header()}


@_kind("wasm", links=True)
def _wasm(job: Job) -> Files:
    command = [*_linker(job), "function.o", "-Wl,--no-entry"]
    extra = javascript.print_slot(job.name) if job.prints else {}
    files = {"function.o": job.object_file(extra)}
    assert job.code
    command += [f"-Wl,--export={name}" for name in (*job.public_functions, *extra, "__heap_base")]
    command += ["-Wl,--export-table"] * job.prints
    command.append(f"-Wl,-z,stack-size={job.code.stack_bytes // 16 * 16 + _WASM_STACK_BYTES}")
    return {
        f"{job.name}.wasm": _linked(job, command, files, "function.wasm"),
        f"{job.name}.mjs": javascript.module_text(job.interface, job.grows, job.prints),
        f"{job.name}.h": job.header(),
    }


@_kind("llvm", takes_several=True)
def _llvm(job: Job) -> Files:
    return _for_c(job, f"{job.name}.ll", machine_code.portable_text(job.optimized(), job.target))


@_kind("c", takes_several=True, target=lambda like, _: source_targets.portable_c(like))
def _c(job: Job) -> Files:
    return _for_c(job, f"{job.name}.c", c_source(job))


@_kind(
    "verilog", is_whole_program=True, has_lanes=True, target=lambda _, x: source_targets.hardware(x)
)
def _verilog(job: Job) -> Files:
    return verilog_files(job)


@_kind("mlir")
def _mlir(job: Job) -> Files:
    declarations = job.header()
    text = job.without_folders(job.lowered.mlir_after_passes())
    if not re.search(rf"@{job.name}\b", text):
        text = text.replace(f"func.func @{conventions.MAIN}(", f"func.func @{job.name}(")
    return {f"{job.name}.mlir": text, f"{job.name}.h": declarations}
