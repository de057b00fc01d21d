"""Refuses a process whose calling convention or objects are not what the native runtime assumes."""

import ctypes
import platform
import sys
import sysconfig

import numpy as np

from barejax.core.errors import Error
from barejax.runtime.native import layout
from barejax.runtime.native.dsl import WORD_BYTES, Record

_SYSTEMS = ("linux", "darwin")
_MACHINES = ("x86_64", "aarch64", "arm64")


def _body(instance: object, record: type[Record]) -> dict[str, int]:
    words = ctypes.c_int64 * len(record.FIELDS)
    return dict(zip(record.FIELDS, words.from_address(id(instance) + object.__basicsize__)))


def _word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _python_has_our_layout() -> bool:
    items, number = [None, True], 1.5
    body = _body(items, layout.ListBody)
    return (
        _word_at(id(items) + object.__basicsize__ - WORD_BYTES) == id(list)
        and body["length"] == len(items)
        and _word_at(body["items"] + WORD_BYTES) == id(True)
        and ctypes.c_double.from_address(id(number) + object.__basicsize__).value == number
    )


def _numpy_has_our_layout() -> bool:
    array, number = np.zeros((2, 3), ">i2"), np.int64(7)
    body, dtype = _body(array, layout.ArrayBody), _body(array.dtype, layout.DtypeBody)
    flags = layout.C_CONTIGUOUS | layout.ALIGNED | layout.WRITEABLE
    return (
        (body["data"], body["dtype"]) == (array.ctypes.data, id(array.dtype))
        and (ctypes.c_int32(body["rank"]).value, body["flags"] & flags) == (array.ndim, flags)
        and _word_at(body["shape"] + WORD_BYTES) == array.shape[1]
        and _word_at(body["strides"]) == array.strides[0]
        and (dtype["scalar_type"], dtype["codes"] >> 16 & 0xFF) == (id(np.int16), ord(">"))
        and _word_at(id(number) + object.__basicsize__) == number
    )


def _obstacle() -> str | None:
    if sys.implementation.name != "cpython":
        return sys.implementation.name
    if sys.platform not in _SYSTEMS or platform.machine() not in _MACHINES:
        return f"{sys.platform} on {platform.machine()}"
    if ctypes.sizeof(ctypes.c_void_p) != WORD_BYTES:
        return "a 32-bit Python"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "a free-threaded Python"
    if not _python_has_our_layout():
        return f"Python {platform.python_version()}, whose objects have another layout"
    # The positions in NumPy's table of C functions hold within one major version.
    if not np.__version__.startswith("2.") or not _numpy_has_our_layout():
        return f"NumPy {np.__version__}, whose C interface is another"
    return None


def require_support() -> None:
    if obstacle := _obstacle():
        raise Error(
            f"barejax.jit cannot run code in this process: it does not support {obstacle}",
            remedy="It needs 64-bit CPython with the GIL and NumPy 2, on Linux or macOS, "
            "on x86-64 or ARM. On Windows, use WSL.",
        )
