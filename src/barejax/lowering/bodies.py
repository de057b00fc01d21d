"""Runs of equations that may become functions, and the calls of those."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from barejax.autodiff.reading import all_equations
from barejax.core import jax_internals, limits, stores, versions
from barejax.core.jax_internals import (
    Atom,
    ClosedJaxpr,
    Dimension,
    Equation,
    Jaxpr,
    Var,
    aval_of,
    core,
)


@dataclass(frozen=True, eq=False)
class Body:
    """Equations that compute `results` from `params`."""

    params: Sequence[Var]
    equations: Sequence[Equation]
    results: Sequence[Atom]
    constants: Mapping[Var, ArrayLike] = field(default_factory=dict)

    @staticmethod
    def of(source: Jaxpr | ClosedJaxpr) -> "Body":
        closed = jax_internals.close(source)
        jaxpr = closed.jaxpr
        constants = dict(zip(jaxpr.constvars, closed.consts))
        return Body(jaxpr.invars, jaxpr.eqns, jaxpr.outvars, constants)

    @staticmethod
    def around(equation: Equation) -> "Body":
        params = [Var(atom.aval) for atom in equation.invars]
        return Body(params, [equation.replace(invars=[*params])], equation.outvars)

    def everything(self) -> Iterator[Equation]:
        """The equations at every depth."""
        return all_equations(self.equations)

    def is_static(self) -> bool:
        """Whether it works on arrays alone, and none has a symbolic size."""
        for equation in self.everything():
            avals = [atom.aval for atom in (*equation.invars, *equation.outvars)]
            if not all(isinstance(aval, core.ShapedArray) for aval in avals):
                return False
            sizes = [size for aval in avals for size in getattr(aval, "shape", ())]
            if _is_symbolic([sizes, *equation.params.values()]):
                return False
        return not _is_symbolic([getattr(param.aval, "shape", ()) for param in self.params])

    def held_arguments(self) -> set[int]:
        """The program's arguments of which it makes new versions."""
        holds = (x for x in self.everything() if x.primitive is stores.hold_p)
        return {equation.params["argument"] for equation in holds}

    def updated_params(self) -> versions.Sources:
        """For each result, the parameter of which it is a later version."""
        return versions.of_results(self.params, self.equations, self.results)


class Part(NamedTuple):
    """Stands for equations that do what `body` does."""

    body: Body
    invars: Sequence[Atom]
    outvars: Sequence[Var]
    first: Equation


def _is_symbolic(item: object) -> bool:
    if isinstance(item, tuple | list):
        return any(map(_is_symbolic, item))
    return isinstance(item, Dimension)


def form_of(equation: Equation) -> Hashable:
    """Equal for two equations that do the same to their operands."""
    avals = tuple(atom.aval for atom in equation.invars)
    params: Iterable[object] = equation.params.items()
    if equation.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
        # Each call has a jaxpr and rules of its own, and the rules have had their turn.
        body = Body.of(equation.params["call_jaxpr"])
        atoms = [*(atom for x in body.equations for atom in x.invars), *body.results]
        wiring = wiring_of(body.equations, body.params, body.results)
        constants = map(id, body.constants.values())
        params = wiring, *map(form_of, body.equations), *map(literal_of, atoms), *constants
    form = equation.primitive, equation.ctx, avals, *params
    try:
        hash(form)
    except TypeError:
        return id(equation)
    return form


def literal_of(atom: Atom) -> Hashable:
    if not isinstance(atom, core.Literal):
        return None
    is_short = isinstance(atom.val, np.ndarray) and limits.is_small(atom.val)
    if aval_of(atom).shape:  # Newer JAX makes a literal of each use of a small array.
        return atom.val.tobytes() if is_short else id(atom.val)
    return repr(atom.val)


def wiring_of(
    equations: Sequence[Equation], params: Sequence[Var] = (), results: Sequence[Atom] = ()
) -> Hashable:
    """Numbers the variables in the order that they appear."""
    numbers: dict[Var, int] = {}
    atoms = [*params, *(atom for x in equations for atom in (*x.invars, *x.outvars)), *results]
    return tuple(numbers.setdefault(x, len(numbers)) if isinstance(x, Var) else -1 for x in atoms)
