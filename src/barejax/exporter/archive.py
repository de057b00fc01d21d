"""Writes a static library of one object file, with no `ar` and no time stamp."""

import struct
from collections.abc import Sequence

from barejax.backend import targets
from barejax.core.target import Target

_MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60


def static_library(
    name: str, object_file: bytes, functions: Sequence[str], target: Target
) -> bytes:
    """Windows' linkers read GNU's format, whose index is the first of the two in their own."""
    symbols = [targets.symbol_prefix(target) + function for function in functions]
    write = _bsd if targets.object_format(target) == "MachO" else _gnu
    return _MAGIC + write(f"{name}.o", object_file, symbols)


def _member(name: str, data: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n"
    return header.encode() + _even(data, b"\n")


def _even(data: bytes, padding: bytes) -> bytes:
    return data + padding * (len(data) % 2)


def _gnu(member: str, object_file: bytes, symbols: Sequence[str]) -> bytes:
    # readelf expects these two tables to include their padding, and the first to have 8 bytes.
    long_names = _member("//", _even(f"{member}/\n".encode().ljust(8, b"\n"), b"\n"))
    names = _even(b"".join(symbol.encode() + b"\0" for symbol in symbols), b"\0")

    def index(offset: int) -> bytes:
        offsets = struct.pack(f">{len(symbols) + 1}I", len(symbols), *[offset] * len(symbols))
        return _member("/", offsets + names)

    offset = len(_MAGIC) + len(index(0)) + len(long_names)
    return index(offset) + long_names + _member("/0", object_file)


def _bsd(member: str, object_file: bytes, symbols: Sequence[str]) -> bytes:
    def named(name: str, data: bytes) -> bytes:
        # The name comes before the data, padded so that the data is aligned to eight bytes.
        padded = name.encode() + b"\0" * (-(_HEADER_BYTES + len(name)) % 8)
        return _member(f"#1/{len(padded)}", padded + data + b"\0" * (-len(data) % 8))

    def index(offset: int) -> bytes:
        entries = names = b""
        for symbol in symbols:
            entries += struct.pack("<II", len(names), offset)
            names += f"{symbol}\0".encode()
        names += b"\0" * (-len(names) % 8)
        parts = (struct.pack("<I", len(part)) + part for part in (entries, names))
        return named("__.SYMDEF", b"".join(parts))

    return index(len(_MAGIC) + len(index(0))) + named(member, object_file)
