"""Loads object code into this process, along with the native runtime that it calls."""

import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numpy as np

from barejax.backend.codegen import LlvmModule, target_machine
from barejax.backend.host import host_target
from barejax.core import abi
from barejax.core.interrupts import wait_for_module
from barejax.core.sources import ABSENT
from barejax.runtime import cache, platforms
from barejax.runtime.compiler_thread import compiler_lock, held_over_forks, in_background
from barejax.runtime.native import dispatch, dsl, layout, memory, pool, services

wait_for_module(__name__)  # It sets up what the whole process shares.

_T = TypeVar("_T")
_SCALAR, _NEW_FROM_DESCR, _SET_HANDLER = 60, 94, 304  # Positions in NumPy's table of C functions.
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x2
_SERVICES = (memory.grow, services.result, services.host, services.poll)
_library_numbers = itertools.count()


def _python_api(name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
    """A private prototype, since those on `ctypes.pythonapi` are shared with other packages."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _immortal(thing: _T) -> _T:
    """Keeps `thing` even through shutdown, when arrays and daemon threads may still need it."""
    _python_api("Py_IncRef", None, ctypes.py_object)(thing)
    return thing


def _permanent(content: bytes | list[int]) -> int:
    """The address of a lasting copy of some bytes or words."""
    data = content if isinstance(content, bytes) else np.array(content, np.int64).tobytes()
    return ctypes.addressof(_immortal(ctypes.create_string_buffer(data)))


@functools.cache
def _engine() -> llvm.LLJIT:
    # JITLink puts an object in one block. The default linker maps each section apart, and aborts
    # the process if constants land beyond the 2 GB that the code can reach.
    machine = target_machine(host_target())
    return _immortal(llvm.create_lljit_compiler(machine, use_jit_link=True))


def _link(
    objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]
) -> llvm.ResourceTracker:
    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_engine(), f"barejax{next(_library_numbers)}")


def _load_native(
    functions: tuple[dsl.NativeFunction, ...], imports: Mapping[str, int]
) -> dict[str, int]:
    names = [function.name for function in functions]
    key = " ".join(names).encode()
    code = cache.read(key)
    if code is None:
        target = host_target()
        parsed = LlvmModule(target, dsl.module_text(target.triple, functions))
        # Optimising this code would add much to the first call, and take little from the others.
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            opt=0, reloc=target.relocation, codemodel=target.code_model
        )
        code = machine.emit_object(parsed.module)
        cache.write(key, code)
    library = _immortal(_link([code], names, imports))
    return {name: library[name] for name in names}


def _shared_state(size: int) -> int:
    """Zeroed memory that is zeroed again in a forked child, where no other thread survives."""
    address = _permanent(bytes(size + 128)) + 127 & -128
    os.register_at_fork(after_in_child=lambda: ctypes.memset(address, 0, size))
    return address


def _array_allocator(functions: Mapping[str, int]) -> object:
    """A capsule of NumPy's `PyDataMem_Handler`: a name, a version, a context and four functions."""
    pointers = [0] + [functions[function.name] for function in memory.ARRAY_ALLOCATOR]
    handler = b"barejax".ljust(127, b"\0") + b"\1" + np.array(pointers, np.int64).tobytes()
    new = _python_api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
    return _immortal(new(_permanent(handler), _permanent(b"mem_handler"), None))


class Runtime:
    """The native code that every compiled function shares."""

    def __init__(self) -> None:
        platforms.require_support()
        self.process: Any = _immortal((ctypes.c_int64 * len(layout.Process.FIELDS))())
        self.shelf = _shared_state(memory.Shelf.BYTES)
        functions = _load_native(
            (dispatch.dispatch, *_SERVICES, *memory.ARRAY_ALLOCATOR),
            {layout.PROCESS.name: ctypes.addressof(self.process), memory.SHELF.name: self.shelf},
        )
        open_capsule = _python_api(
            "PyCapsule_GetPointer",
            ctypes.POINTER(ctypes.c_int64),
            ctypes.py_object,
            ctypes.c_void_p,
        )
        numpy_api = open_capsule(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
        fields: list[Any] = layout.Process.pack(
            allocate=ctypes.cast(ctypes.CDLL(None).realloc, ctypes.c_void_p).value or 0,
            array_type=id(np.ndarray),
            tuple_type=id(tuple),
            new_array=numpy_api[_NEW_FROM_DESCR],
            set_allocator=numpy_api[_SET_HANDLER],
            array_allocator=id(_array_allocator(functions)),
            thread_limit=0,
            new_scalar=numpy_api[_SCALAR],
            absent=id(_immortal(ABSENT)),
            exception=id(Exception),
            true=id(True),
        )
        self.process[:] = fields
        self._services = {service.name: functions[service.name] for service in _SERVICES}
        entry = functions[dispatch.dispatch.name]
        self._method = _permanent([_permanent(b"dispatch"), entry, _FASTCALL_WITH_KEYWORDS, 0])
        self._new_builtin = _python_api(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )

    def limit_threads(self, count: int) -> None:
        self.process[layout.Process.FIELDS.index("thread_limit")] = count

    def builtin(self, choices: list[object]) -> Callable[..., object]:
        """The native dispatcher over `choices`, a list that may change later."""
        return self._new_builtin(self._method, choices, None)

    def load(
        self,
        objects: Sequence[bytes],
        externals: Mapping[str, int] | None = None,
        exports: Sequence[str] = (abi.ENTRY, abi.WORKSPACE),
    ) -> llvm.ResourceTracker:
        """Maps the names of `exports` to addresses, which last as long as it does."""
        with compiler_lock:
            is_parallel = any(abi.PARALLEL.encode() in code for code in objects)
            if is_parallel and abi.PARALLEL not in self._services:
                imports = {**self._services, pool.POOL.name: _shared_state(pool.POOL_BYTES)}
                imports[layout.PROCESS.name] = ctypes.addressof(self.process)
                self._services |= _load_native((pool.parallel,), imports)
            return _link(objects, exports, {**self._services, **(externals or {})})

    def load_for_good(self, code: bytes, exports: Sequence[str]) -> dict[str, int]:
        library = _immortal(self.load([code], exports=exports))
        return {name: library[name] for name in exports}


_runtimes: list[Runtime] = []
_building = threading.RLock()  # Not the compiler's lock, since the two work side by side.
held_over_forks(_building)


def runtime() -> Runtime:
    if not _runtimes:
        with _building:
            if not _runtimes:
                _runtimes.append(Runtime())
    return _runtimes[0]


@functools.cache
def prepare_runtime() -> None:
    """Starts to build the runtime, ahead of the call that needs it. That call meets any error."""
    in_background(runtime)
