"""Runs a call that the native dispatcher has no table for, and gives it one for the next."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from barejax.capture.state.outer import Caller
from barejax.core.errors import Error
from barejax.core.jax_internals import Aval
from barejax.core.semantics import Semantics
from barejax.core.settings import guards_transfers
from barejax.jitted.arguments import Structure
from barejax.jitted.lowered import LoweredFunction
from barejax.jitted.options import JitOptions
from barejax.jitted.outer import aliases
from barejax.jitted.outer.choices import Role
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.environments import Environments
from barejax.jitted.pinning import Pins
from barejax.jitted.specialization import Specialization
from barejax.jitted.specializer import Specializer
from barejax.jitted.transformed import Transformed
from barejax.runtime import forms, updates
from barejax.runtime.compiler_thread import on_large_stack
from barejax.runtime.executable import Executable
from barejax.runtime.tables import Binding, Dispatcher, Guards, Wiring, bind

_T = TypeVar("_T")

_MOST_BINDINGS = 256


class CacheInfo(NamedTuple):
    """What `cache_info` returns."""

    compiles: int  # The times that LLVM has run.
    hits: int  # Calls that found their code in memory.
    disk_hits: int  # Specializations that came from the disk cache.


class FunctionState:
    """The definition, the counters and the lock that one compiled function's caches share."""

    def __init__(self, fn: Callable[..., object], options: JitOptions) -> None:
        self.fn, self.options = fn, options
        self.compiles = self.disk_hits = 0
        self.pins = Pins()
        self.runs = np.zeros(1, np.int64)  # Native code counts here.
        self._locks: dict[int, threading.RLock] = {}

    def lock(self) -> threading.RLock:
        """Held while a specialization is found or made. A forked child starts with a free one."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def count(self, executable: Executable) -> None:
        self.disk_hits += executable.from_disk
        self.compiles += not executable.from_disk

    def info(self) -> CacheInfo:
        hits = int(self.runs[0]) - self.compiles - self.disk_hits
        return CacheInfo(self.compiles, max(hits, 0), self.disk_hits)


def _changed_meanwhile(*_: object) -> None:
    raise Error("another thread changed an argument's shape or type during the call")


class _Found(NamedTuple):
    """The code for one call, and the types of its inputs."""

    environment: Environment
    specialization: Specialization
    executable: Executable
    avals: list[Aval]
    arrivals: list[forms.ArgumentForm]


class SignatureCache:
    """Maps the values of a call to compiled code, for the calls of one `Structure`.

    `call` takes the values. It is the native dispatcher once that has a table to try.
    """

    def __init__(
        self, state: FunctionState, structure: Structure, on_flat: Callable[[Binding], None]
    ) -> None:
        self._state, self._structure, self._on_flat = state, structure, on_flat
        self._environments = Environments(
            state.options,
            Caller.PYTHON,
            lambda x: Specializer(x, state.options, state.count, state.pins),
        )
        self.is_flat = structure.is_flat
        self.call: Callable[..., object] = self._call_slowly
        self.transformed = Transformed(state.fn, state.options, structure)

    @functools.cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._call_slowly)

    def explain(self) -> list[str]:
        return [
            line for specializer in self._environments.codes() for line in specializer.explain()
        ]

    def lower(self, examples: Sequence[object]) -> LoweredFunction:
        call = Call(self._state.fn, self._structure, tuple(examples))

        def attempt(found: Environment, code: Specializer, semantics: Semantics) -> LoweredFunction:
            return code.lower(call, semantics, found.each(forms.type_of, call))

        return self._locked(call, attempt)

    def compile(self, values: Sequence[object]) -> None:
        """Makes the code for such a call, unless some call has been served already."""
        if self.call == self._call_slowly:
            self._find(Call(self._state.fn, self._structure, tuple(values)))

    def _locked(
        self, call: Call, attempt: Callable[[Environment, Specializer, Semantics], _T]
    ) -> _T:
        def run() -> _T:
            with self._state.lock():
                return self._environments.run(call, attempt)

        return on_large_stack(run)

    def _find(self, call: Call) -> _Found:
        def attempt(found: Environment, code: Specializer, semantics: Semantics) -> _Found:
            described = found.each(forms.describe, call)
            avals, arrivals = [pair[0] for pair in described], [pair[1] for pair in described]
            layouts = list(map(updates.strides_of, found.leaves(call), avals))
            specialization = code.find(call, semantics, avals, layouts)
            executable = specialization.executable(layouts)
            for kind, error in executable.refused_arguments.items():
                if any(issubclass(form.python_type, kind) for form in arrivals):
                    raise error.with_traceback(None)
            return _Found(found, specialization, executable, avals, arrivals)

        return self._locked(call, attempt)

    def _call_slowly(self, *values: object) -> object:
        call = Call(self._state.fn, self._structure, values)
        found = self._find(call)
        while pairs := found.environment.aliases(call, found.executable.updated_inputs):
            call.groups = aliases.merged(call.groups, pairs)
            found = self._find(call)
        environment, specialization, executable, _, arrivals = found
        leaves, name = environment.leaves(call), environment.name
        objects = executable.assembly.objects if executable.assembly else ()
        inputs = tuple(source for source, _ in environment.inputs)
        wiring = Wiring(len(values), inputs, objects, tuple(environment.locks))
        roles = (role for _, role in environment.inputs)
        as_jax = not executable.semantics.is_numpy and any(
            form.jax_type and role is Role.ARGUMENT for form, role in zip(arrivals, roles)
        )
        with updates.staged(executable, leaves, arrivals, name) as (stand_ins, new_forms):
            if new_forms == arrivals:
                watches = specialization.watches(environment.mentions_jax, as_jax)
                guards = replace(specialization.guards, settings=watches)
                binding = self._binding(found, guards, wiring, as_jax)
                self._dispatcher.prefer(binding)
                self.call = self._dispatcher.call
                if self._structure.is_flat:
                    self._on_flat(binding)
            checked = replace(specialization.guards, objects=())
            # A result may show an argument's items, so it waits until copies are written back.
            is_copied = any(stand_ins[k] is not leaves[k] for k in executable.updated_inputs)
            defers = bool(is_copied and executable.assembly and executable.assembly.build)
            direct = self._binding(
                found._replace(arrivals=new_forms), checked, wiring.direct(defers), as_jax
            )
            rest = map(call.resolve, wiring.sources[len(leaves) :])
            # A trace can keep this frame until the next collection, so it must not hold the result.
            results = [Dispatcher(_changed_meanwhile, direct.trusting()).call(*stand_ins, *rest)]
        result: Callable[[], Any] = results.pop
        return result()() if defers else result()

    def _binding(self, found: _Found, guards: Guards, wiring: Wiring, as_jax: bool) -> Binding:
        environment, specialization, executable, avals, arrivals = found
        key = (executable, *arrivals, as_jax, wiring, guards.settings, guards_transfers())
        exact_key = (key, *(aval.shape for aval in avals))
        binding = specialization.bindings.get(key, specialization.bindings.get(exact_key))
        if binding is None:
            if len(specialization.bindings) >= _MOST_BINDINGS:
                specialization.bindings.clear()
            name, runs, workers = environment.name, self._state.runs, specialization.workers
            binding = bind(executable, guards, wiring, avals, arrivals, name, as_jax, workers, runs)
            specialization.bindings[exact_key if binding.exact else key] = binding
        return binding
