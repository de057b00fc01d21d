"""A traced circuit, and the forms of it that runs and derivatives need."""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.reading import all_equations
from barejax.core import effects, jax_internals
from barejax.core.errors import ArgumentError, Location, caller_location
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Effect, Equation, core
from barejax.core.sites import Failure, Field, Message, render
from barejax.quantum import gates, primitives, steps
from barejax.quantum.compiler import dialect
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import Wire, measure_p
from barejax.quantum.program import walking
from barejax.quantum.steps import Register

NO_SEED = np.zeros(2, np.uint32)


@dataclass(frozen=True, eq=False)
class Circuit:
    """A jaxpr that acts on qubits."""

    jaxpr: ClosedJaxpr  # Gates and measurements amid classical code, which gives its results.
    qubits: int
    dtype: np.dtype
    is_mixed: bool = False

    @property
    def register(self) -> Register:
        return Register(self.qubits, self.is_mixed)

    @functools.cached_property
    def gates(self) -> list[Gate]:
        """Their numbers are the jaxpr's variables and literals."""
        return [x for e in all_equations(self.jaxpr) if (x := walking.gate_of(e, e.invars))]

    @functools.cached_property
    def most_irreversible(self) -> int | None:
        """How many steps of one run have no inverse."""

        def count(equation: Equation) -> int:
            gate = walking.gate_of(equation, equation.invars)
            if gate is None or gate.name not in (gates.CHANNEL, gates.PROJECTION):
                return 0
            return len(steps.step_rows(gate, self.register))

        return walking.most(self.jaxpr, count)

    @functools.cached_property
    def measurements(self) -> list[Equation]:
        return [x for x in all_equations(self.jaxpr) if x.primitive is measure_p]

    @property
    def postselects(self) -> bool:
        return any(x.params["postselect"] is not None for x in self.measurements)

    @functools.cached_property
    def most_outcomes(self) -> int | None:
        """How many measurements of one run are left to chance."""
        return walking.most(
            self.jaxpr, lambda x: x.primitive is measure_p and x.params["postselect"] is None
        )

    @property
    def amplitude_types(self) -> list[Aval]:
        return [core.ShapedArray((1 << self.register.wires,), self.dtype)] * 2

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset(self.jaxpr.effects) - {primitives.quantum_effect}

    def run(
        self, seed: ArrayLike, start: Sequence[Array], arguments: Sequence[Array]
    ) -> list[Array]:
        """The parts of the amplitudes, the chance of the postselections, and the results."""
        return self.bind(self.jaxpr, dialect.SIMULATOR, seed, *start, *arguments)

    def bind(
        self, jaxpr: ClosedJaxpr, runner: str, *operands: ArrayLike, capacity: Dim | None = None
    ) -> list[Array]:
        sizes = {"register": self.register, "dtype": self.dtype, "capacity": capacity}
        return primitives.circuit_p.bind(*operands, jaxpr=jaxpr, runner=runner, **sizes)

    def results(self, arguments: Sequence[Array]) -> list[Array]:
        """Those of a circuit without measurements, as classical code that JAX can differentiate."""
        return core.jaxpr_as_fun(self._classical)(*arguments) if self.jaxpr.out_avals else []

    @functools.cached_property
    def _classical(self) -> ClosedJaxpr:
        return jax_internals.without_dead_code(walking.rewritten(self.jaxpr, walking.without_gates))

    @functools.cached_property
    def quiet(self) -> "Circuit":
        """For a second run: it prints and raises nothing."""
        return replace(self, jaxpr=walking.rewritten(self.jaxpr, walking.without_reports))

    @functools.cached_property
    def forced(self) -> "Circuit":
        """One branch of the measurements, without the renormalisation.

        It takes one more argument, whose bits are the outcomes, and gives one more result: how
        many of them it has used. The user's code prints and raises nothing in it, since the
        branch may be one that cannot happen.
        """

        def run(*arguments: Array) -> list[Array]:
            def visit(
                equation: Equation, operands: list[Array], used: Array
            ) -> walking.Visited[Array]:
                if equation.primitive is not measure_p:
                    return ([], used) if is_users_report(equation) else None
                if (wanted := equation.params["postselect"]) is None:
                    wanted, used = (arguments[-1] >> used) & 1, used + 1
                entries = [1 - wanted, 0, 0, wanted]
                if equation.params["reset"]:
                    entries = [1 - wanted, wanted, 0, 0]
                parts = [part for entry in entries for part in (entry, 0)]
                primitives.bind_gate(Gate(gates.PROJECTION, tuple(operands), tuple(parts)))
                return [jnp.asarray(wanted == 1)], used

            results, used = walking.fold(self.jaxpr, arguments[:-1], visit, jnp.int32(0))
            return [*results, used]

        avals = [*self.jaxpr.in_avals, core.ShapedArray((), np.dtype(np.int32))]
        return replace(self, jaxpr=jax_internals.trace_flat(run, avals))


def is_users_report(equation: Equation) -> bool:
    """Whether it prints or raises, and is none of our own checks, which PennyLane makes whatever
    the outcomes. The simulator relies on those."""
    site = equation.params.get("site")
    return walking.is_report(equation) and getattr(site, "kind", None) is not ArgumentError


def require_distinct(wires: Sequence[Wire], location: Location | None) -> None:
    message = ("the wire at position ", Field(0), " of the device is used twice by one operator")
    site = failure(message, location, "Give its targets and its controls wires of their own.")
    repeats = []
    repeated: ArrayLike = 0
    for first, second in itertools.combinations(wires, 2):
        if isinstance(first, core.Tracer) or isinstance(second, core.Tracer):
            repeats.append(lax.eq(first, second))
            repeated = jnp.where(repeats[-1], first, repeated)
        elif first == second:
            raise site.exception([first])
    if repeats:
        effects.raise_if(functools.reduce(operator.or_, repeats), site, repeated)


def failure(message: Message, location: Location | None, remedy: str) -> Failure:
    location = location or caller_location()

    def build(*values: object) -> ArgumentError:
        return ArgumentError(render(message, values), location, remedy)

    return Failure(ArgumentError, message, location, build)
