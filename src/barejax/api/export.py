"""`barejax.export`: a function as files that need no Python."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from barejax.api.exported_functions import Request, library_of
from barejax.capture.calls.registry import adapters
from barejax.core.errors import ArgumentError, Error
from barejax.core.limits import MOST_LANES
from barejax.core.tracebacks import hide_our_frames
from barejax.exporter import kinds, library, names, output
from barejax.exporter.job import Job, Progress
from barejax.exporter.output import Exported
from barejax.jitted.function import Jitted, definition
from barejax.jitted.options import JitOptions
from barejax.runtime.compiler_thread import on_large_stack

StrPath = str | os.PathLike[str]
Functions = Callable[..., object] | Mapping[str, Callable[..., object] | tuple[object, ...]]

_DEFAULTS = JitOptions(shapes="static")


def export(
    fn: Functions,
    *examples: object,
    name: str,
    out: StrPath,
    kind: str = "static",
    target: str = "host",
    shapes: Sequence[object] | None = None,
    cpu: str | None = None,
    link: Sequence[StrPath] = (),
    capture: str | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    x64: bool | None = None,
    checks: bool | None = None,
    passes: Sequence[object] | None = None,
    semantics: str | None = None,
    lanes: int = 1,
) -> Exported:
    """Compiles `fn` into files that run without Python, and returns their paths and sizes.

    Args:
        fn: A function, or one from `barejax.jit`, whose options are then the defaults. Or a dict
            from names to `(function, *examples)`, for a library of functions that share state.
        *examples: One for each argument: a pytree of arrays, numbers and
            `jax.ShapeDtypeStruct`s. Only their types matter, unless it is static or state.
        name: The name of the C function, and of the files.
        out: The folder to write into. A failed export leaves it as it was.
        kind: "object", "static", "shared", "executable", "wasm", "c", "verilog", "llvm", "mlir"
            or "qir".
        target: "host", "x86_64-linux", "aarch64-linux", "cortex-m4", "cortex-m55", "cortex-m0",
            "riscv32", "wasm32" or an LLVM triple.
        shapes: A spec for each argument, such as `("n, 3", None)`. Each symbol becomes a
            parameter of the C function.
        cpu: LLVM's name for the CPU, such as "x86-64-v3" or "cortex-m7".
        link: Sources, objects and libraries that define C functions which `fn` calls.
        lanes: For "verilog": the multiply-adds that a product may do in one cycle.

    The other options are those of `barejax.jit`.
    """
    overrides = {
        "shapes": shapes,
        "capture": capture,
        "static_argnums": static_argnums,
        "static_argnames": static_argnames,
        "x64": x64,
        "checks": checks,
        "passes": passes,
        "semantics": semantics,
    }
    quiet = contextlib.nullcontext
    try:
        return export_with(
            quiet, fn, examples, name, out, kind, target, cpu, link, overrides, lanes
        )
    except Error as error:
        hide_our_frames(error)
        raise


def export_with(
    progress: Progress,
    fn: Functions,
    examples: Sequence[object],
    name: str,
    out: StrPath,
    kind: str,
    target: str,
    cpu: str | None,
    link: Sequence[StrPath],
    overrides: dict[str, Any],
    lanes: int = 1,
) -> Exported:
    """`export`, telling `progress` of each step. An override that is None changes nothing."""
    with adapters():  # An adapter may add a kind.
        folder, builder = _path(out, "out"), kinds.find_kind(kind)
    names.check_function_name(name, builder.is_whole_program)
    machine = kinds.target_for(kind, target, cpu)
    if builder.target:
        machine = builder.target(machine, _lanes(lanes))
    if lanes != 1 and not builder.has_lanes:
        raise ArgumentError(f"`lanes` is for the kind 'verilog', not {kind!r}")
    if is_named := isinstance(fn, Mapping):
        _check_several(fn, examples, name, kind, overrides)
        given = {
            f"{name}_{key}": x if isinstance(x, tuple) and x else (x,) for key, x in fn.items()
        }
    else:
        given = {name: (fn, *examples)}
    requests = [_request(own, x[0], x[1:], builder, overrides) for own, x in given.items()]
    libraries = _libraries(link)
    if libraries and not builder.links:
        raise ArgumentError(
            f"the kind {kind!r} runs no linker, so it has no use for {libraries[0].name}",
            remedy="Your own functions stay undefined in it: link them into your program.",
        )

    def run() -> Exported:
        with progress("tracing"):
            traced = library_of(name, requests, machine, is_named)
        job = Job(traced, machine, target == "host" and kind != "wasm", libraries, progress)
        with traced.functions[0].lowered.semantics.precision():
            return output.build(job, builder, folder)

    return on_large_stack(run)


def _check_several(
    functions: Mapping[str, object],
    examples: Sequence[object],
    name: str,
    kind: str,
    overrides: Mapping[str, object],
) -> None:
    if examples or not functions:
        raise ArgumentError(
            "a dict of functions needs at least one, and takes no examples after it",
            remedy='Give each its own, as in `{"update": (kf.update, z)}`.',
        )
    if not kinds.KINDS[kind].takes_several:
        others = ", ".join(key for key, x in kinds.KINDS.items() if x.takes_several)
        raise ArgumentError(
            f"the kind {kind!r} holds one function, not a dict of them",
            remedy=f"Export each apart, or use one of the kinds {others}.",
        )
    for option in ("shapes", "static_argnums", "static_argnames"):
        if overrides.get(option) is not None:
            raise ArgumentError(
                f"`{option}` is about the arguments of one function, not those of a dict of them",
                remedy=f"Put `barejax.jit(fn, {option}=...)` in the dict.",
            )
    library.check_names(name, list(functions))


def _request(
    name: str, fn: object, examples: tuple[object, ...], kind: kinds.Kind, overrides: dict[str, Any]
) -> Request:
    if not callable(fn):
        raise ArgumentError(f"barejax.export takes a function, not {fn!r}")
    fn, options = definition(fn) if isinstance(fn, Jitted) else (fn, _DEFAULTS)
    options = replace(options, **{k: value for k, value in overrides.items() if value is not None})
    if kind.closes:
        fn, examples = kind.closes(fn, examples), ()
        options = replace(options, shapes="static", static_argnums=(), static_argnames=())
    return Request(name, fn, examples, options)


def _lanes(lanes: object) -> int:
    if (
        isinstance(lanes, bool)
        or not isinstance(lanes, Integral)
        or not 1 <= int(lanes) <= MOST_LANES
    ):
        raise ArgumentError(f"lanes is a whole number from 1 to {MOST_LANES}, not {lanes!r}")
    return int(lanes)


def _path(value: object, option: str) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ArgumentError(f"{option} takes a path, not {value!r}")
    return Path(value)


def _libraries(link: object) -> tuple[Path, ...]:
    """Absolute paths, which a linker cannot take for options."""
    given = link if isinstance(link, list | tuple) else [link]
    paths = tuple(_path(path, "link").absolute() for path in given)
    for path in paths:
        if not path.is_file():
            raise ArgumentError(f"there is no file {path} to link")
    return paths
