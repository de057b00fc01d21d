"""Compiles and loads each of `pipeline.libraries` once, for every program in this process."""

import functools
import threading

from barejax.backend.codegen import LlvmModule
from barejax.backend.host import host_target
from barejax.core.options import Options
from barejax.pipeline import libraries
from barejax.runtime import cache
from barejax.runtime.compiler_thread import compiler_lock, held_over_forks, in_background
from barejax.runtime.loader import runtime

_objects: dict[str, bytes] = {}
_loaded: dict[str, dict[str, int]] = {}
_building = threading.RLock()  # Not the compiler's lock, since the two work side by side.
held_over_forks(_building)


def _object_code(name: str) -> bytes:
    with _building:
        if name not in _objects:
            key = libraries.symbol(name).encode()
            if (code := cache.read(key)) is None:
                options = Options(host_target(), threaded=True, interruptible=True)
                text = libraries.llvm_text(name, options, None)
                code = LlvmModule(options.target, text).optimize(fully=False).object_code()
                cache.write(key, code)
            _objects[name] = code
        return _objects[name]


@functools.cache
def prepare(name: str) -> None:
    """Starts to compile a library, ahead of the program that needs it. That one meets any error."""
    in_background(functools.partial(_object_code, name))


def addresses(name: str) -> dict[str, int]:
    """Of each of its functions, by symbol."""
    code = _object_code(name)
    with compiler_lock:
        if name not in _loaded:
            symbols = [libraries.symbol(name, x) for x in libraries.LIBRARIES[name].functions]
            _loaded[name] = runtime().load_for_good(code, symbols)
        return _loaded[name]
