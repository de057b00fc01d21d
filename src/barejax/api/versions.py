"""Decides which compiled version of a function serves which shapes, and compiles it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from barejax.api.arguments import Structure
from barejax.api.options import JitOptions
from barejax.backend.host import host_target
from barejax.capture import capture
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import Aval, config, core
from barejax.core.options import Options
from barejax.driver import shapes
from barejax.runtime.program import Program
from barejax.runtime.tables import Binding, Conditions
from barejax.runtime.threads import compiler_lock, worker_count

_EMBED_LIMIT = 1024
_RANDOM_SETTINGS = (
    config.threefry_partitionable,
    config.default_prng_impl,
    config.random_seed_offset,
)


@dataclass
class Version:
    program: Program
    conditions: Conditions
    workers: int
    bindings: dict[Hashable, Binding] = field(default_factory=dict)


@dataclass
class _Family:
    """The versions for arguments that differ in their sizes alone."""

    static: dict[Hashable, Version] = field(default_factory=dict)
    specified: dict[Hashable, tuple[Version, dict[str, int]]] = field(default_factory=dict)


def _draws_random_numbers(jaxpr: Any) -> bool:
    names = (equation.primitive.name for equation in jaxpr.eqns)
    inner = map(_draws_random_numbers, core.subjaxprs(jaxpr))
    return any(name.startswith("random_") for name in names) or any(inner)


class Versions:
    """The versions for one structure of arguments. Use it under the function's precision."""

    def __init__(
        self,
        fn: Callable[..., Any],
        options: JitOptions,
        structure: Structure,
        on_new: Callable[[Program], None],
    ) -> None:
        self._fn, self._options, self._structure, self._on_new = fn, options, structure, on_new
        self._families: dict[Hashable, _Family] = {}

    def find(self, avals: Sequence[Aval]) -> Version:
        settings = tuple(setting.value for setting in (config.enable_x64, *_RANDOM_SETTINGS))
        types = tuple((aval.dtype, aval.weak_type, aval.ndim) for aval in avals)
        family = self._families.setdefault((settings, types), _Family())
        sizes = tuple(aval.shape for aval in avals)
        if sizes in family.static:
            return family.static[sizes]
        if isinstance(self._options.shapes, tuple):
            symbolic = self._specified(avals)
            values = shapes.solve(symbolic, avals, self._structure.name)
            key = tuple(str(aval.shape) for aval in symbolic)
            if values and key not in family.specified:
                lowered, least = shapes.trace_widest(symbolic, self._lower_now)
                family.specified[key] = self._compile(lowered), least
            if values:
                version, least = family.specified[key]
                if all(values[name] >= least[name] for name in least):
                    return version
        family.static[sizes] = self._compile(self._lower(self._capture(avals)))
        return family.static[sizes]

    def lower(self, avals: Sequence[Aval]) -> Any:
        if isinstance(self._options.shapes, tuple) and not shapes.symbols_of(avals):
            symbolic = self._specified(avals)
            if shapes.solve(symbolic, avals, self._structure.name):
                return shapes.trace_widest(symbolic, self._lower_now)[0]
        return self._lower(self._capture(avals))

    def _specified(self, avals: Sequence[Aval]) -> list[Aval]:
        specs = self._structure.leaf_specs(self._options.shapes)
        return shapes.parse(specs, avals, self._structure.name)

    def _capture(self, avals: Sequence[Aval]) -> Captured:
        options, unflatten = self._options, self._structure.unflatten
        try:
            with jax.disable_jit(False):
                return capture(self._fn, avals, unflatten, options.capture, options.checks)
        except (Error, TypeError, ValueError) as error:
            if name := self._structure.ragged_list(avals):
                cause = f"{name} is a ragged list, and the function failed on it: {error}"
                raise ArgumentError(cause, remedy="Pad its rows to one length.") from error
            raise

    def _lower(self, captured: Captured) -> Any:
        from barejax.driver.lowered import Lowered

        # Code is the same for every number of threads, so that results are too.
        options = Options(
            host_target(),
            self._options.passes,
            threaded=True,
            interruptible=True,
            embed_limit=_EMBED_LIMIT,
        )
        return Lowered(captured, options)

    def _lower_now(self, avals: Sequence[Aval]) -> Any:
        """Lowering traces too, so it has a say in which sizes a symbolic version can take."""
        lowered = self._lower(self._capture(avals))
        with compiler_lock:
            lowered.fingerprint()
        return lowered

    def _compile(self, lowered: Any) -> Version:
        workers = worker_count(self._options.threads)
        program = Program(lowered)
        self._on_new(program)
        watched = [core.trace_state_strong_ref]
        if self._options.x64 is None:
            watched.append(config.enable_x64)
        if _draws_random_numbers(lowered.captured.jaxpr.jaxpr):
            watched += _RANDOM_SETTINGS
        conditions = Conditions(tuple((setting, setting.value) for setting in watched))
        return Version(program, conditions, workers)
