"""A function traced for certain types, with its code for each layout of what it writes to."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from barejax.core.jax_internals import config, core
from barejax.core.limits import distinct_equations
from barejax.core.options import Strides
from barejax.core.settings import Watched, trace_context, watched
from barejax.driver.lowered import Lowered
from barejax.runtime.executable import Executable
from barejax.runtime.tables import Binding, Guards

Layouts = Sequence[Strides | None]  # For each leaf of a call. None unless it could be strided.


def _seeds_keys(jaxpr: core.Jaxpr) -> bool:
    names = (equation.primitive.name for equation in distinct_equations(jaxpr))
    return any(name in ("random_seed", "random_wrap") for name in names)


class Specialization:
    """The code for one trace. Each layout is compiled when a call first has it."""

    def __init__(
        self, lowered: Lowered, guards: Guards, workers: int, on_new: Callable[[Executable], None]
    ) -> None:
        self.guards, self.workers = guards, workers
        self.semantics = lowered.semantics
        self.inputs = tuple(lowered.captured.jaxpr.in_avals)
        self._seeds_keys = _seeds_keys(lowered.captured.jaxpr.jaxpr)
        self.bindings: dict[Hashable, Binding] = {}  # The dispatcher's tables for calling it.
        self._lowered: Lowered | None = lowered
        self._on_new = on_new
        self._may_be_strided = lowered.captured.updated_inputs if lowered.takes_strides else ()
        self._executables: dict[tuple[Strides | None, ...], Executable] = {}

    def executable(self, layouts: Layouts) -> Executable:
        """The code for arguments with these layouts. It may still need some to be contiguous."""
        key = tuple(own if k in self._may_be_strided else None for k, own in enumerate(layouts))
        if key not in self._executables:
            assert self._lowered
            sibling = next(iter(self._executables.values()), None)
            lowered = self._lowered.with_strides(key) if any(key) else self._lowered
            self._executables[key] = new = Executable(lowered, sibling)
            self._on_new(new)
            self._executables.setdefault(tuple(map(new.strides.get, range(len(key)))), new)
            if not self._may_be_strided:
                self._lowered = None
        return self._executables[key]

    def watches(self, mentions_jax: bool, gives_jax_arrays: bool) -> tuple[Watched, ...]:
        """The settings on which it depends that this is the code for a call, as they are now.

        To read all of them takes a third as long as a whole call, so code that makes no use of JAX
        is traced in a way that they do not affect.
        """
        feels_all = mentions_jax or self.semantics.uses_jax or not self.semantics.is_numpy
        return (
            watched(core.trace_state_strong_ref),
            trace_context() if feels_all else watched(config.enable_x64),
            *[watched(config.default_prng_impl)] * self._seeds_keys,
            *[watched(config.transfer_guard_host_to_device)] * gives_jax_arrays,
        )

    def explain(self, name: Callable[[int], str]) -> Iterator[str]:
        """A line for each strided argument that has been met, on whether it is used in place."""
        lines = (
            f"    {name(k)} with strides ({', '.join(str(step or '?') for step in own)}): "
            + ("used in place" if k in executable.strides else "copied")
            for key, executable in list(self._executables.items())
            for k, own in enumerate(key)
            if own
        )
        return iter(dict.fromkeys(lines))
