"""Runs LLVM: IR text in, optimised IR, assembly or an object file out."""

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.binding.newpassmanagers import NewPassManager

from barejax.core.interrupts import wait_for_module
from barejax.core.target import Target

wait_for_module(__name__)  # LLVM's objects crash the process unless they are freed in order.

_USUAL_GROUP_FACTOR = 8
_options_lock = threading.Lock()
_optimizing: list[None] = []  # An item for each thread that is in the optimiser.


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def target_machine(target: Target) -> llvm.TargetMachine:
    _initialize()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=2,
        reloc=target.relocation,
        codemodel=target.code_model,
        abiname=target.abi,
    )


def _clean_up() -> llvm.ModulePassManager:
    manager = llvm.create_new_module_pass_manager()
    manager.add_always_inliner_pass()
    manager.add_global_dead_code_eliminate_pass()
    manager.add_sroa_pass()
    manager.add_simplify_cfg_pass()
    manager.add_instruction_combine_pass()
    manager.add_loop_rotate_pass()
    manager.add_simplify_cfg_pass()
    return manager


@contextlib.contextmanager
def _without_interleave_groups() -> Iterator[None]:
    """LLVM 22 vectorises a loop along its rows, if they fill a register, and then takes the values
    that outlive the loop from the wrong lanes. Numba shares the option, so it is put back."""
    with _options_lock:
        if not _optimizing:
            llvm.set_option("barejax", "-max-interleave-group-factor=1")
        _optimizing.append(None)
    try:
        yield
    finally:
        with _options_lock:
            _optimizing.pop()
            if not _optimizing:
                llvm.set_option("barejax", f"-max-interleave-group-factor={_USUAL_GROUP_FACTOR}")


def _unlocked(name: str) -> Callable[..., int]:
    """A function of llvmlite's, without the lock that lets only one thread into LLVM.

    Threads that have a context and a target machine each need none.
    """
    return getattr(ffi.lib, name)._cfn


def _close_in_order(*objects: Any) -> None:
    for item in objects:
        item.close()


class LlvmModule:
    """IR texts linked into one module, in an LLVM context that is freed with it."""

    def __init__(self, target: Target, *texts: str) -> None:
        self._target = target
        self._machine = target_machine(target)
        self._context = llvm.create_context()
        parts = [llvm.parse_assembly(text, self._context) for text in texts]
        # In a reference cycle the context could otherwise be freed before its modules.
        weakref.finalize(self, _close_in_order, *parts, self._context)
        for part in parts:
            part.triple = target.triple
            part.data_layout = str(self._machine.target_data)
        self.module = parts[0]
        for part in parts[1:]:
            self.module.link_in(part)
        self.module.verify()

    def optimize(self, fully: bool = True) -> "LlvmModule":
        """Unless `fully`, just a clean-up, which is enough for finished kernels."""
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = not self._target.small_code
        builder = llvm.create_pass_builder(self._machine, tuning)
        manager = builder.getModulePassManager() if fully else _clean_up()
        with _without_interleave_groups():
            _unlocked("LLVMPY_RunNewModulePassManager")(manager, self.module, builder)
        # llvmlite's `close` finds a `_dispose` that does nothing first, and leaks the passes.
        NewPassManager._dispose(manager)
        manager.detach()
        return self

    def text(self) -> str:
        return str(self.module)

    def assembly(self) -> str:
        with self.module.clone() as copy:  # A traceback may hold it longer than its context lives.
            return self._machine.emit_assembly(copy)

    def object_code(self) -> bytes:
        emit = _unlocked("LLVMPY_TargetMachineEmitToMemory")
        with ffi.OutputString() as error:
            if not (buffer := emit(self._machine, self.module, True, error)):
                raise RuntimeError(str(error))
        try:
            start = ffi.lib.LLVMPY_GetBufferStart(buffer)
            return ctypes.string_at(start, ffi.lib.LLVMPY_GetBufferSize(buffer))
        finally:
            ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
