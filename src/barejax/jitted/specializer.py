"""Decides which specialization of a function serves which shapes, and compiles it."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import jax

from barejax.backend.host import host_target
from barejax.core import settings
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import Aval, core
from barejax.core.limits import LONGEST_AXIS
from barejax.core.options import Options
from barejax.core.semantics import OtherSemantics, Semantics
from barejax.core.tracebacks import entries
from barejax.core.user_code import is_user_file
from barejax.driver import shapes
from barejax.driver.size_checks import SizeDoubt, watching_sizes
from barejax.jitted import auto_shapes
from barejax.jitted.auto_shapes import Sizes
from barejax.jitted.lowered import LoweredFunction
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.pinning import Pins
from barejax.jitted.specialization import Layouts, Specialization
from barejax.runtime.compiler_thread import compiler_lock
from barejax.runtime.executable import Executable
from barejax.runtime.tables import Guards
from barejax.runtime.threads import worker_count

_EMBED_LIMIT = 1024
_HISTORY = 64


@dataclass
class _Symbolic:
    """An attempt to serve many sizes with one specialization."""

    avals: list[Aval]
    least: dict[str, int] = field(default_factory=dict)  # The smallest size of each symbol.
    largest: int = LONGEST_AXIS  # The most by which a symbol may exceed its least size, plus one.
    lowered: LoweredFunction | None = None  # Until a call comes that it can serve.
    specialization: Specialization | None = None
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
    """The specializations for arguments that differ in their sizes alone."""

    static: dict[Sizes, Specialization] = field(default_factory=dict)
    symbolic: dict[Hashable, _Symbolic] = field(default_factory=dict)
    history: list[Sizes] = field(default_factory=list)  # The calls that found no specialization.


def _describe(avals: Sequence[Aval]) -> str:
    return ", ".join(f"{aval.dtype}[{', '.join(map(str, aval.shape))}]" for aval in avals) or "()"


class Specializer:
    """Finds or compiles the code for one `Environment`. Use it in the meaning's precision."""

    def __init__(
        self,
        environment: Environment,
        options: JitOptions,
        on_new: Callable[[Executable], None],
        pins: Pins,
    ) -> None:
        self._environment, self._options, self._on_new = environment, options, on_new
        self._pins = pins
        self._families: dict[Hashable, _Family] = {}

    def find(
        self, call: Call, semantics: Semantics, avals: Sequence[Aval], layouts: Layouts
    ) -> Specialization:
        return _Search(self._environment, self._options, self._on_new, call, semantics).find(
            self._families, avals, layouts, self._pins
        )

    def lower(self, call: Call, semantics: Semantics, avals: Sequence[Aval]) -> LoweredFunction:
        return _Search(self._environment, self._options, self._on_new, call, semantics).lower(avals)

    def explain(self) -> Iterator[str]:
        for family in list(self._families.values()):
            found = [(_describe(x.inputs), x) for x in list(family.static.values())]
            attempts = [(str(x), x.specialization) for x in list(family.symbolic.values())]
            for title, specialization in (*found, *attempts):
                yield title
                yield from specialization.explain(self._environment.name) if specialization else ()


@dataclass
class _Search:
    """The search for the code of one call."""

    _environment: Environment
    _options: JitOptions
    _on_new: Callable[[Executable], None]
    _call: Call
    _semantics: Semantics

    def find(
        self, families: dict[Hashable, _Family], avals: Sequence[Aval], layouts: Layouts, pins: Pins
    ) -> Specialization:
        semantics = self._semantics
        types = tuple((aval.dtype, aval.weak_type, aval.ndim) for aval in avals)
        family = families.setdefault((semantics, settings.version_key(), types), _Family())
        sizes = tuple(aval.shape for aval in avals)
        specialization = family.static.get(sizes)
        if specialization is None and self._options.shapes == "auto":
            specialization = self._find_automatic(family, avals, layouts)
        elif specialization is None and self._options.shapes != "static":
            specialization = self._find_specified(family, avals, layouts)
        if specialization is None:
            captured = self._capture(avals)
            if self._options.shapes == "auto":
                pins.consider(captured, self._environment.name)
            lowered = self._lower(captured)
            specialization = family.static[sizes] = self._compile(lowered, layouts)
        if semantics.is_guess and specialization.semantics.is_by_arguments:
            raise OtherSemantics(replace(semantics, name="numpy"))
        return specialization

    def lower(self, avals: Sequence[Aval]) -> LoweredFunction:
        if isinstance(self._options.shapes, tuple) and not shapes.symbols_of(avals):
            symbolic = self._specified(avals)
            attempt = self._trace_specified(symbolic) if symbolic else None
            if attempt and attempt.lowered and attempt.traced_values(avals):
                return attempt.lowered
        return self._lower(self._capture(avals))

    def _specified(self, avals: Sequence[Aval]) -> list[Aval] | None:
        """The types that the user's specs give, which `avals` must fit. None if they are static."""
        specs = self._environment.specs(self._call.structure.leaf_specs(self._options.specs), avals)
        symbolic = shapes.parse(specs, avals, self._environment.name)
        return symbolic if shapes.solve(symbolic, avals, self._environment.name) else None

    def _trace_specified(self, symbolic: list[Aval]) -> _Symbolic:
        try:
            lowered, least = shapes.trace_widest(symbolic, self._lower_symbolic)
        except SizeDoubt as doubt:
            warnings.warn(f"{doubt}\nEach size is compiled apart.", RuntimeWarning, stacklevel=1)
            return _Symbolic(symbolic, failure=doubt.with_traceback(None))
        return _Symbolic(symbolic, least, lowered=lowered)

    def _find_specified(
        self, family: _Family, avals: Sequence[Aval], layouts: Layouts
    ) -> Specialization | None:
        if (symbolic := self._specified(avals)) is None:
            return None
        if (key := _describe(symbolic)) not in family.symbolic:
            family.symbolic[key] = self._trace_specified(symbolic)
        attempt = family.symbolic[key]
        if not attempt.traced_values(avals):
            return None
        if attempt.lowered:
            attempt.specialization, attempt.lowered = self._compile(attempt.lowered, layouts), None
        return attempt.specialization

    def _find_automatic(
        self, family: _Family, avals: Sequence[Aval], layouts: Layouts
    ) -> Specialization | None:
        for attempt in family.symbolic.values():
            if attempt.specialization and attempt.traced_values(avals):
                return attempt.specialization
        family.history = [*family.history[-_HISTORY:], tuple(aval.shape for aval in avals)]
        for specs in auto_shapes.guess_specs(family.history):
            symbolic = shapes.parse(specs, avals, self._environment.name)
            attempt = family.symbolic.setdefault(_describe(symbolic), _Symbolic(symbolic))
            if attempt.failure is None:
                try:
                    return self._generalize(attempt, avals, layouts)
                except (Error, core.InconclusiveDimensionOperation) as error:
                    # Code for this size alone may still work.
                    attempt.failure, attempt.lowered = Error(str(error)), None
        return None

    def _generalize(
        self, attempt: _Symbolic, avals: Sequence[Aval], layouts: Layouts
    ) -> Specialization | None:
        if not attempt.least:
            attempt.lowered, attempt.least = shapes.trace_widest(
                attempt.avals, self._lower_guess, auto_shapes.LEAST_SIZE
            )
            attempt.largest = auto_shapes.largest_symbol(attempt.lowered.captured)
        if attempt.lowered and (values := attempt.traced_values(avals)):
            auto_shapes.check_agreement(attempt.lowered.captured, self._capture(avals), values)
            attempt.specialization = self._compile(attempt.lowered, layouts, attempt.largest)
            attempt.lowered = None
            return attempt.specialization
        return None

    def _capture(self, avals: Sequence[Aval]) -> Captured:
        options, call = self._options, self._call
        try:
            with jax.disable_jit(False), options.compiling():
                return self._environment.capture(call, avals, options.capture, self._semantics)
        except (Error, TypeError, ValueError) as error:
            if name := call.structure.ragged_list(call.leaves):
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

    def _lower_symbolic(self, avals: Sequence[Aval]) -> LoweredFunction:
        """Lowering traces too, so it has a say in which sizes symbolic code can take."""
        with watching_sizes(avals):
            captured = self._capture(avals)
        return self._lower(captured)

    def _lower_guess(self, avals: Sequence[Aval]) -> LoweredFunction:
        """The user did not ask for symbols, so what their code raises on meeting one is a doubt."""
        try:
            return self._lower_symbolic(avals)
        except Exception as error:
            if not any(is_user_file(at.tb_frame.f_code.co_filename) for at in entries(error)):
                raise
            raise SizeDoubt(str(error)) from error

    def _compile(
        self, lowered: LoweredFunction, layouts: Layouts, largest_symbol: int = LONGEST_AXIS
    ) -> Specialization:
        workers = worker_count(self._options.threads)
        environment = self._environment
        outer, objects = environment.outer_arrays.values(), environment.guards + environment.apart
        guards = Guards(largest_symbol, tuple(outer), tuple(objects))
        specialization = Specialization(lowered, guards, workers, self._on_new)
        specialization.executable(layouts)  # What fails to compile is not kept.
        return specialization
