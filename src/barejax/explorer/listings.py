"""Turns the text of each stage into lines that know which source lines they came from."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from barejax.core import jax_internals
from barejax.core.captured import Captured
from barejax.core.jax_internals import core

Origin = tuple[str, int]  # A file and a line.

_STRING = r'"((?:[^"\\]|\\.)*)"'
_QUOTED = r'"(?:[^"\\]|\\.)*"'
# Strings match too, so that what looks like a location inside one is passed over.
_MLIR_LOCATION = re.compile(rf'{_QUOTED}| loc\(((?:{_QUOTED}|[^()"]|\((?:{_QUOTED}|[^()"])*\))*)\)')
_LONGEST_PARAMETER = 60


@dataclass
class Line:
    """A line of a stage's text, and the source lines that it came from."""

    text: str
    origins: frozenset[Origin] = frozenset()


def _unescaped(text: str, base: int = 16) -> str:
    """MLIR and LLVM IR spell odd bytes in hexadecimal, and assembly in octal."""
    digits = rb"[0-9A-F]{2}" if base == 16 else rb"[0-7]{3}"
    raw = re.sub(
        rb"\\(?:(" + digits + rb")|(.))",
        lambda found: bytes([int(found[1], base)]) if found[1] else found[2],
        text.encode(),
    )
    return os.fsdecode(raw)


def python_lines(captured: Captured) -> list[Line]:
    """The converted statements keep the positions of those that they stand for."""
    lines = [Line(text) for text in captured.python_source().splitlines()]
    printed = ast.parse(captured.python_source()).body if captured.converted else []
    for (file, tree), shown in zip(captured.converted, printed):
        statements = ([x for x in ast.walk(y) if isinstance(x, ast.stmt)] for y in (tree, shown))
        for original, statement in zip(*statements):
            if hasattr(original, "lineno"):
                lines[statement.lineno - 1].origins = frozenset([(file, original.lineno)])
    return lines


def jaxpr_lines(captured: Captured) -> list[Line]:
    """JAX's own printer does not say which equation a line belongs to."""
    names: dict[Any, str] = {}

    def name(atom: Any) -> str:
        if isinstance(atom, core.Literal):
            return str(atom.val)
        if atom not in names:
            number, letters = len(names) + 1, ""
            while number:
                number, digit = divmod(number - 1, 26)
                letters = chr(ord("a") + digit) + letters
            names[atom] = letters
        return names[atom]

    def typed(variables: Any) -> str:
        return " ".join(f"{name(x)}:{x.aval.str_short(short_dtypes=True)}" for x in variables)

    def visit(jaxpr: Any, title: str, indent: str, outer: frozenset[Origin]) -> Iterator[Line]:
        yield Line(f"{indent}{title}lambda {typed([*jaxpr.constvars, *jaxpr.invars])}:", outer)
        for equation in jaxpr.eqns:
            location = jax_internals.equation_location(equation)
            origins = frozenset([(location.file, location.line)]) if location else outer
            inner = {key: _jaxprs_in(value) for key, value in equation.params.items()}
            shown = " ".join(
                f"{key}={value}"
                for key, value in equation.params.items()
                if not inner[key] and _is_telling(value)
            )
            call = equation.primitive.name + (f"[{shown}]" if shown else "")
            operands = " ".join(map(name, equation.invars))
            yield Line(f"{indent}  {typed(equation.outvars)} = {call} {operands}", origins)
            for key, bodies in inner.items():
                for body in bodies:
                    yield from visit(body, f"{key}: ", indent + "    ", origins)
        yield Line(f"{indent}  return {' '.join(map(name, jaxpr.outvars))}", outer)

    return list(visit(captured.jaxpr.jaxpr, "", "", frozenset()))


def _jaxprs_in(parameter: Any) -> list[Any]:
    items = parameter if isinstance(parameter, tuple | list) else [parameter]
    return [getattr(x, "jaxpr", x) for x in items if hasattr(x, "eqns")]


def _is_telling(parameter: Any) -> bool:
    text = str(parameter)
    is_default = text in ("None", "False", "()") or "Unspecified" in text or "Mesh" in text
    return not is_default and len(text) <= _LONGEST_PARAMETER and "\n" not in text


def mlir_lines(text: str) -> list[Line]:
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))

    def resolve(location: str) -> Iterator[Origin]:
        for file, line, alias in re.findall(rf"{_STRING}:(\d+)|(#loc\d*)", location):
            yield from resolve(aliases.get(alias, "")) if alias else [(_unescaped(file), int(line))]

    lines: list[Line] = []
    unclosed: list[list[Line]] = []  # An operation's location is printed after its regions.
    for raw in text.splitlines():
        if raw.startswith("#loc"):
            continue
        locations = [found[1] for found in _MLIR_LOCATION.finditer(raw) if found[1]]
        bare = _MLIR_LOCATION.sub(lambda found: "" if found[1] else found[0], raw)
        lines.append(line := Line(bare, frozenset(resolve(locations[-1] if locations else ""))))
        parts = unclosed.pop() if bare.lstrip().startswith("}") and unclosed else []
        if bare.endswith("{"):
            unclosed.append([*parts, line])
        else:
            for part in parts:
                part.origins = line.origins
    return lines


def llvm_lines(text: str) -> list[Line]:
    nodes = dict(re.findall(r"^(!\d+) = (.*)$", text, re.MULTILINE))

    def field(node: str, name: str) -> str:
        found = re.search(rf"\b{name}: (?:{_STRING}|(!?\d+))", nodes.get(node, ""))
        return (found[1] or found[2] or "") if found else ""

    def origins(node: str) -> frozenset[Origin]:
        file, line = field(field(node, "scope"), "file"), int(field(node, "line") or 0)
        path = os.path.join(*(_unescaped(field(file, x)) for x in ("directory", "filename")))
        return frozenset([(path, line)] if file and line else [])

    lines = []
    for raw in text.splitlines():
        if not raw.startswith(("!", "; ModuleID", "source_filename")):
            found = re.search(r", !dbg (!\d+)", raw)
            bare = re.sub(r",? ![\w.]+ !\d+", "", raw)
            lines.append(Line(bare, origins(found[1]) if found else frozenset()))
    return lines


def assembly_lines(text: str) -> list[Line]:
    files: dict[str, str] = {}
    lines: list[Line] = []
    current: frozenset[Origin] = frozenset()
    for raw in text.splitlines():
        word, *rest = raw.split() or [""]
        if word == ".file":
            files[rest[0]] = os.path.join(*(_unescaped(x, 8) for x in re.findall(_STRING, raw)))
        elif word == ".loc":
            is_known = rest[0] in files and rest[1] != "0"
            current = frozenset([(files[rest[0]], int(rest[1]))] if is_known else [])
        elif word.startswith(".Lfunc_"):
            current = frozenset()
        elif not word.startswith((".cfi_", ".Ltmp")):
            is_instruction = raw.startswith("\t") and not word.startswith(".")
            lines.append(Line(raw, current if is_instruction else frozenset()))
    return lines
