"""Decides which compiled version of a function serves which shapes, and compiles it."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from barejax.api import auto_shapes
from barejax.api.arguments import Structure
from barejax.api.auto_shapes import Sizes
from barejax.api.lowered import LoweredFunction
from barejax.api.options import JitOptions
from barejax.api.outer_arrays import outer_arrays
from barejax.backend.host import host_target
from barejax.capture import capture
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import Aval, config, core
from barejax.core.options import Options
from barejax.driver import shapes
from barejax.driver.lowered import Lowered
from barejax.driver.size_checks import SizeDoubt, watching_sizes
from barejax.runtime.compiler_thread import compiler_lock
from barejax.runtime.program import Program
from barejax.runtime.tables import Binding, Conditions
from barejax.runtime.threads import worker_count

_EMBED_LIMIT = 1024
_HISTORY = 64
_ANY_SIZE = 2**62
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
class _Symbolic:
    """An attempt to serve many sizes with one version."""

    avals: list[Aval]
    least: dict[str, int] = field(default_factory=dict)  # The smallest size of each symbol.
    largest: int = _ANY_SIZE  # The most by which a symbol may exceed its least size, plus one.
    lowered: Any = None  # Until a call comes that it can serve.
    version: Version | None = None
    failure: Exception | None = None

    def traced_values(self, actual: Sequence[Aval]) -> dict[str, int] | None:
        """The value of each symbol of the trace, if this serves such arguments."""
        try:
            sizes = shapes.solve(self.avals, actual, str)
        except ArgumentError:
            return None
        values = {name: sizes[name] - low + 1 for name, low in self.least.items()}
        in_range = all(1 <= value <= self.largest for value in values.values())
        return values if in_range and not self.failure else None

    def __str__(self) -> str:
        if self.failure:
            reason = str(self.failure).replace("\n", "\n    ")
            return f"{_describe(self.avals)}: compiled for each size, because\n    {reason}"
        bounds = " and ".join(f"{name} >= {low}" for name, low in self.least.items())
        return f"{_describe(self.avals)}: one version for {bounds}"


@dataclass
class _Family:
    """The versions for arguments that differ in their sizes alone."""

    static: dict[Sizes, Version] = field(default_factory=dict)
    symbolic: dict[Hashable, _Symbolic] = field(default_factory=dict)
    history: list[Sizes] = field(default_factory=list)  # The calls that found no version.


def _describe(avals: Sequence[Aval]) -> str:
    return ", ".join(f"{aval.dtype}[{', '.join(map(str, aval.shape))}]" for aval in avals) or "()"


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
        version = family.static.get(sizes)
        if version is None and self._options.shapes == "auto":
            version = self._find_automatic(family, avals, sizes)
        elif version is None and self._options.shapes != "static":
            version = self._find_specified(family, avals)
        if version is None:
            version = family.static[sizes] = self._compile(self._lower(self._capture(avals)))
        return version

    def lower(self, avals: Sequence[Aval]) -> LoweredFunction:
        if isinstance(self._options.shapes, tuple) and not shapes.symbols_of(avals):
            symbolic = self._specified(avals)
            if symbolic and (attempt := self._trace_specified(symbolic)).traced_values(avals):
                return attempt.lowered
        return self._lower(self._capture(avals))

    def explain(self) -> Iterator[str]:
        for family in list(self._families.values()):
            yield from (_describe(v.program.inputs) for v in list(family.static.values()))
            yield from map(str, list(family.symbolic.values()))

    def _specified(self, avals: Sequence[Aval]) -> list[Aval] | None:
        """The types that the user's specs give, which `avals` must fit. None if they are static."""
        specs = self._structure.leaf_specs(self._options.shapes)
        symbolic = shapes.parse(specs, avals, self._structure.name)
        return symbolic if shapes.solve(symbolic, avals, self._structure.name) else None

    def _trace_specified(self, symbolic: list[Aval]) -> _Symbolic:
        try:
            lowered, least = shapes.trace_widest(symbolic, self._lower_symbolic)
        except SizeDoubt as doubt:
            warnings.warn(f"{doubt}\nEach size is compiled apart.", RuntimeWarning, stacklevel=1)
            return _Symbolic(symbolic, failure=doubt.with_traceback(None))
        return _Symbolic(symbolic, least, lowered=lowered)

    def _find_specified(self, family: _Family, avals: Sequence[Aval]) -> Version | None:
        if (symbolic := self._specified(avals)) is None:
            return None
        if (key := _describe(symbolic)) not in family.symbolic:
            family.symbolic[key] = self._trace_specified(symbolic)
        attempt = family.symbolic[key]
        if not attempt.traced_values(avals):
            return None
        if attempt.version is None:
            attempt.version, attempt.lowered = self._compile(attempt.lowered), None
        return attempt.version

    def _find_automatic(
        self, family: _Family, avals: Sequence[Aval], sizes: Sizes
    ) -> Version | None:
        for attempt in family.symbolic.values():
            if attempt.version and attempt.traced_values(avals):
                return attempt.version
        family.history = [*family.history[-_HISTORY:], sizes]
        for specs in auto_shapes.guess_specs(family.history):
            symbolic = shapes.parse(specs, avals, self._structure.name)
            attempt = family.symbolic.setdefault(_describe(symbolic), _Symbolic(symbolic))
            if attempt.failure is None:
                try:
                    return self._generalize(attempt, avals)
                except Exception as error:  # A version for this size alone may still work.
                    attempt.failure, attempt.lowered = Error(str(error)), None
        return None

    def _generalize(self, attempt: _Symbolic, avals: Sequence[Aval]) -> Version | None:
        if not attempt.least:
            attempt.lowered, attempt.least = shapes.trace_widest(
                attempt.avals, self._lower_symbolic, auto_shapes.LEAST_SIZE
            )
            attempt.largest = auto_shapes.largest_symbol(attempt.lowered.captured)
        if values := attempt.traced_values(avals):
            auto_shapes.check_agreement(attempt.lowered.captured, self._capture(avals), values)
            attempt.version, attempt.lowered = self._compile(attempt.lowered, attempt.largest), None
            return attempt.version
        return None

    def _capture(self, avals: Sequence[Aval]) -> Captured:
        options, unflatten = self._options, self._structure.unflatten
        try:
            with jax.disable_jit(False), options.compiling():
                return capture(self._fn, avals, unflatten, options.capture, options.checks)
        except (Error, TypeError, ValueError) as error:
            if name := self._structure.ragged_list(avals):
                cause = f"{name} is a ragged list, and the function failed on it: {error}"
                raise ArgumentError(cause, remedy="Pad its rows to one length.") from error
            raise

    def _lower(self, captured: Captured) -> LoweredFunction:
        # Code is the same for every number of threads, so that results are too.
        options = Options(
            host_target(),
            self._options.passes,
            threaded=True,
            interruptible=True,
            embed_limit=_EMBED_LIMIT,
        )
        with compiler_lock:
            return LoweredFunction(captured, options)

    def _lower_symbolic(self, avals: Sequence[Aval]) -> Lowered:
        """Lowering traces too, so it has a say in which sizes a symbolic version can take."""
        with watching_sizes(avals):
            captured = self._capture(avals)
        return self._lower(captured)

    def _compile(self, lowered: Lowered, largest_symbol: int = _ANY_SIZE) -> Version:
        workers = worker_count(self._options.threads)
        program = Program(lowered)
        self._on_new(program)
        watched = [core.trace_state_strong_ref]
        if self._options.x64 is None:
            watched.append(config.enable_x64)
        if _draws_random_numbers(lowered.captured.jaxpr.jaxpr):
            watched += _RANDOM_SETTINGS
        settings = tuple((setting, setting.value) for setting in watched)
        outer = (
            outer_arrays(self._fn, self._structure.static_parts()) if program.updated_inputs else ()
        )
        return Version(program, Conditions(settings, largest_symbol, outer), workers)
