"""The slow path: from the leaves of a call that the dispatcher has no table for, to its result."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from barejax.api import pickling
from barejax.api.arguments import Structure
from barejax.api.lowered import LoweredFunction
from barejax.api.options import JitOptions
from barejax.api.transformed import Transformed
from barejax.api.versions import Version, Versions
from barejax.core.errors import Error
from barejax.core.jax_internals import Aval
from barejax.runtime import forms, updates
from barejax.runtime.compiler_thread import on_large_stack
from barejax.runtime.program import Program
from barejax.runtime.tables import Binding, Dispatcher, bind

_BINDINGS_PER_VERSION = 256


class CacheInfo(NamedTuple):
    compiles: int  # The times that LLVM has run.
    hits: int  # Calls that found their code in memory.
    disk_hits: int  # Versions that came from the disk cache.


class Shared:
    """What the routes of one compiled function have in common."""

    def __init__(self, fn: Callable[..., Any], options: JitOptions) -> None:
        self.fn, self.options = fn, options
        self.compiles = self.disk_hits = 0
        self.runs = np.zeros(1, np.int64)  # Native code counts here.
        self._locks: dict[int, threading.RLock] = {}

    @functools.cached_property
    def alias(self) -> Callable[..., Any]:
        """`fn` under a name that pickle can find it by, although `@jit` has taken its own."""
        return pickling.renamed(self.fn, f"{self.fn.__qualname__}._shared.alias")

    def lock(self) -> threading.RLock:
        """Held while a version is found or made. A forked child starts with a free one."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def count(self, program: Program) -> None:
        self.disk_hits += program.from_disk
        self.compiles += not program.from_disk

    def info(self) -> CacheInfo:
        hits = int(self.runs[0]) - self.compiles - self.disk_hits
        return CacheInfo(self.compiles, max(hits, 0), self.disk_hits)


def _changed_meanwhile(*_: Any) -> None:
    raise Error("another thread changed an argument's shape or type during the call")


class Route:
    """Serves the calls that have one structure. `call` takes their leaves."""

    def __init__(
        self, shared: Shared, structure: Structure, on_flat: Callable[[Binding], None]
    ) -> None:
        self._shared, self._structure, self._on_flat = shared, structure, on_flat
        self._versions = Versions(shared.fn, shared.options, structure, shared.count)
        self.call: Callable[..., Any] = self._call_slowly
        self.explain = self._versions.explain
        self.transformed = Transformed(shared.fn, shared.options, structure)

    @functools.cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._call_slowly)

    def lower(self, examples: Sequence[Any]) -> LoweredFunction:
        with self._shared.options.precision():
            avals = [forms.type_of(leaf, self._namer(i)) for i, leaf in enumerate(examples)]
            return on_large_stack(lambda: self._versions.lower(avals))

    def _namer(self, index: int) -> Callable[[], str]:
        return functools.partial(self._structure.name, index)

    def _find(self, avals: Sequence[Aval]) -> Version:
        with self._shared.lock():
            return self._versions.find(avals)

    def _call_slowly(self, *leaves: Any) -> Any:
        with self._shared.options.precision():
            described = [forms.describe(leaf, self._namer(i)) for i, leaf in enumerate(leaves)]
            avals, arrivals = [pair[0] for pair in described], [pair[1] for pair in described]
            version = on_large_stack(lambda: self._find(avals))
        as_jax = any(form.jax_type for form in arrivals)
        written, name = version.program.updated_inputs, self._structure.name
        outer = version.conditions.outer_arrays
        with updates.staged(leaves, avals, arrivals, written, outer, name) as (
            stand_ins,
            new_forms,
        ):
            binding = self._binding(version, avals, new_forms, as_jax)
            if new_forms == arrivals:
                self._dispatcher.prefer(binding)
                self.call = self._dispatcher.call
                if self._structure.is_flat:
                    self._on_flat(binding)
            return Dispatcher(_changed_meanwhile, binding).call(*stand_ins)

    def _binding(
        self, version: Version, avals: Sequence[Aval], arrivals: Sequence[forms.Form], as_jax: bool
    ) -> Binding:
        key = (*arrivals, as_jax)
        exact_key = (key, *(aval.shape for aval in avals))
        binding = version.bindings.get(key, version.bindings.get(exact_key))
        if binding is None:
            if len(version.bindings) >= _BINDINGS_PER_VERSION:
                version.bindings.clear()
            name, runs = self._structure.name, self._shared.runs
            program, conditions = version.program, version.conditions
            binding = bind(
                program, conditions, avals, arrivals, name, as_jax, version.workers, runs
            )
            version.bindings[exact_key if binding.exact else key] = binding
        return binding
