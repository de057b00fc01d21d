"""Lays out optimised IR for the linker: what it can drop, and what it can store once."""

import hashlib
import re

from barejax.backend import targets
from barejax.core.target import Target

_SHARED_BYTES = 64  # A smaller constant is not worth a symbol.
_NAME = r'("[^"]*"|[-\w.$]+)'
_CONSTANT = re.compile(rf"@{_NAME} = (?:private|internal) (?:\w*unnamed_addr )?constant ")
_BYTES = re.compile(r'\[(\d+) x i8\] c"[^"]*"(, align \d+)?$')
_ALIGNMENT = re.compile(r"(, align \d+)?$")
_DEFINITION = re.compile(rf"(define [^@]*@{_NAME}\(.* #\d+)((?: align \d+| !\w+ !\d+)* {{)$")
_MENTION = re.compile(rf"@{_NAME}")


def laid_out(text: str, unit: str, target: Target) -> str:
    """`unit` sets the sections of this module's internal symbols apart from those of others.

    A large constant is named after its bytes, so that all the objects which have it share a copy.
    In ELF each other symbol gets a section. Mach-O and WebAssembly can drop a symbol without one.
    """
    format_, lines, shared = targets.object_format(target), [], {}
    renamed: dict[str, str] = {}
    for line in text.split("\n"):
        constant = _CONSTANT.match(line)
        value = line[constant.end() :] if constant else ""
        if constant and (size := _BYTES.match(value)) and int(size[1]) >= _SHARED_BYTES:
            name = f"barejax.constant.{hashlib.sha256(value.encode()).hexdigest()[:32]}"
            renamed[constant[1]], shared[name] = name, value
            continue
        if format_ == "ELF" and constant and "@" not in value and ", section " not in value:
            line = _in_section(line, f".rodata.{unit}.{_plain(constant[1])}")
        elif format_ == "ELF" and (found := _DEFINITION.match(line)):
            own = f"{unit}." if line.startswith(("define internal", "define private")) else ""
            line = f'{found[1]} section ".text.{own}{_plain(found[2])}"{found[3]}'
        elif format_ == "COFF" and line.startswith("define weak "):
            # Without a comdat, Microsoft's linkers take two weak definitions for a duplicate.
            line = _DEFINITION.sub(r"$\2 = comdat any\n\1 comdat\3", line)
        lines.append(line)

    def rename(mention: re.Match[str]) -> str:
        return f"@{renamed.get(mention[1], mention[1])}"

    lines = [x if ' c"' in x else _MENTION.sub(rename, x) for x in lines]
    for name, value in shared.items():
        line = f"@{name} = linkonce_odr hidden unnamed_addr constant {value}"
        # Mach-O has no comdats, and merges weak symbols instead.
        lines += [line] if format_ == "MachO" else [f"${name} = comdat any", f"{line}, comdat"]
    return "\n".join([*lines, ""])


def _in_section(line: str, section: str) -> str:
    return _ALIGNMENT.sub(lambda found: f', section "{section}"{found[0]}', line, count=1)


def _plain(name: str) -> str:
    return re.sub(r"[^\w.]", "_", name.strip('"'))
