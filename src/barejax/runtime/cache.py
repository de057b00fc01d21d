"""The disk cache of object code. Whatever goes wrong in it is only a miss.

An entry is one file: a checksum of the key and the payload, then the payload.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import jax
import llvmlite
import numpy as np

from barejax.backend.host import host_target

LIMIT_BYTES = 256 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY, _UNFINISHED = ".entry", ".unfinished"
# The folder may be one that the user also keeps other files in.
_OUR_FILES = re.compile(r"[0-9a-f]{64}(\.entry|\w+\.unfinished)")
_ABANDONED_SECONDS = 3600
_PACKAGE = Path(__file__).parent.parent
_IMPORTED_AT = time.time()


class Info(NamedTuple):
    """What `barejax cache info` shows."""

    folder: Path | None  # None when the cache is off.
    entries: int
    bytes: int
    limit: int


def folder() -> Path | None:
    chosen = os.environ.get("BAREJAX_CACHE")
    if chosen:
        return None if chosen.lower() == "off" else Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    parent = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual))
    return parent / "barejax" if parent.is_absolute() else None


def _trusted(status: os.stat_result) -> bool:
    """Entries are run as code, so nobody else may have been able to write them."""
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


@functools.cache
def _toolchain() -> bytes:
    """A digest of what shapes object code, apart from the program. Raises if it is unknown."""
    digest, sources = hashlib.sha256(), sorted(_PACKAGE.rglob("*.py"))
    for source in sources:
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    # After an upgrade under a running process, the files no longer describe its compiler.
    if not sources or any(_IMPORTED_AT < s.stat().st_ctime <= time.time() for s in sources):
        raise OSError("barejax's sources are not those that were imported")
    try:
        mlir = importlib.metadata.version("torch-mlir")
    except importlib.metadata.PackageNotFoundError as error:
        raise OSError(error) from None
    versions = (sys.version, jax.__version__, np.__version__, llvmlite.__version__, mlir)
    digest.update(repr((versions, host_target())).encode())
    return digest.digest()


def _name(key: bytes) -> str:
    return hashlib.sha256(_toolchain() + key).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def read(key: bytes) -> bytes | None:
    if (directory := folder()) is None:
        return None
    try:
        name = _name(key)
        path = directory / (name + _ENTRY)
        with path.open("rb") as file:
            if not _trusted(os.fstat(file.fileno())):
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(name, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.
    return payload


def write(key: bytes, payload: bytes) -> None:
    if (directory := folder()) is None or len(payload) > LIMIT_BYTES // 4:
        return
    with contextlib.suppress(OSError):
        name = _name(key)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(_UNFINISHED, name, directory)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, payload) + payload)
            os.replace(draft, directory / (name + _ENTRY))
        finally:
            Path(draft).unlink(missing_ok=True)
        _evict()


def _files() -> list[tuple[Path, os.stat_result]]:
    found = []
    if directory := folder():
        with contextlib.suppress(OSError), os.scandir(directory) as listing:
            for file in listing:
                if _OUR_FILES.fullmatch(file.name):
                    with contextlib.suppress(OSError):  # Another process has just removed it.
                        found.append((Path(file.path), file.stat()))
    return found


def _evict() -> None:
    total = 0
    for path, status in sorted(_files(), key=lambda file: -file[1].st_mtime):
        total += status.st_size
        age = time.time() - status.st_mtime
        if total > LIMIT_BYTES or (path.suffix == _UNFINISHED and age > _ABANDONED_SECONDS):
            path.unlink(missing_ok=True)


def info() -> Info:
    sizes = [status.st_size for path, status in _files() if path.suffix == _ENTRY]
    return Info(folder(), len(sizes), sum(sizes), LIMIT_BYTES)


def clear() -> int:
    """Removes every entry, and returns how many there were."""
    files = _files()
    for path, _ in files:
        path.unlink(missing_ok=True)
    return sum(path.suffix == _ENTRY for path, _ in files)
