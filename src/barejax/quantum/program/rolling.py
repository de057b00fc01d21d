"""Turns each long run of gates and measurements, as a template gives, into a loop over a table.

Code then grows with the kinds of gate and not with their number. That needs the angles as one
vector, so this follows each back to the array of which it is an item, scaled and shifted.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.reading import at
from barejax.core import jax_internals
from barejax.core.jax_internals import Atom, ClosedJaxpr, Equation, Jaxpr, Var, aval_of, core
from barejax.lowering import folding
from barejax.quantum import gates, primitives
from barejax.quantum.gates import Gate
from barejax.quantum.program import walking

_LONG_RUN = 32
_GATES_OF_A_KIND = 6  # At least so many on average, or the loop would be no smaller.
_MEASUREMENT = 3  # It takes as long to compile as so many gates.


def rolled(closed: ClosedJaxpr, with_measurements: bool) -> ClosedJaxpr:
    """Not `with_measurements` for a mean over outcomes: it would count one for each row."""
    jaxpr = _rolled(closed.jaxpr, with_measurements)
    if jaxpr is closed.jaxpr:
        return closed
    return jax_internals.without_dead_code(jax_internals.close(jaxpr, closed.consts))


def _rolled(jaxpr: Jaxpr, with_measurements: bool) -> Jaxpr:
    equations: list[Equation] = []
    run: list[Equation] = []
    later: list[Equation] = []
    awaited: set[Var] = set()  # The outcomes of the run, and what `later` makes of them.
    origins = _Origins(jaxpr)

    def end_run() -> None:
        equations.extend(_as_loop(run, origins) if _length(run) >= _LONG_RUN else run)
        equations.extend(later)
        for each in (run, later, awaited):
            each.clear()

    # A run waits for the classical code among it, except for that which waits for its outcomes.
    for equation in jaxpr.eqns:
        waits = any(isinstance(x, Var) and x in awaited for x in equation.invars)
        if _can_be_listed(equation, with_measurements):
            if waits:
                end_run()
            run.append(equation)
            awaited.update(equation.outvars)
        elif walking.is_quantum(equation):
            end_run()
            equations.append(_with_bodies_rolled(equation, with_measurements))
        elif waits:
            later.append(equation)
            awaited.update(equation.outvars)
            if equation.effects:  # It stays ahead of any other effect.
                end_run()
        else:
            equations.append(equation)
    end_run()
    is_same = len(equations) == len(jaxpr.eqns) and {*map(id, equations)} == {*map(id, jaxpr.eqns)}
    return jaxpr if is_same else jaxpr.replace(eqns=equations)


def _length(run: Sequence[Equation]) -> int:
    return sum(_MEASUREMENT if x.primitive is primitives.measure_p else 1 for x in run)


def _with_bodies_rolled(equation: Equation, with_measurements: bool) -> Equation:
    def visit(param: object) -> object:
        return rolled(param, with_measurements) if isinstance(param, ClosedJaxpr) else param

    leaves, tree = jax.tree.flatten(equation.params)
    new = list(map(visit, leaves))
    is_same = all(map(operator.is_, leaves, new))
    return equation if is_same else equation.replace(params=jax.tree.unflatten(tree, new))


def _can_be_listed(equation: Equation, with_measurements: bool) -> bool:
    if equation.primitive is primitives.measure_p:
        is_plain = equation.params["postselect"] is None
        return with_measurements and is_plain and isinstance(equation.invars[0], core.Literal)
    if (gate := walking.gate_of(equation, equation.invars)) is None:
        return False
    fixed = [*gate.wires, *gate.controls, *gate.values]
    fixed += () if gates.is_rotation(gate.name) else gate.parameters
    return not gate.is_dense and all(isinstance(x, core.Literal) for x in fixed)


class _Picks(NamedTuple):
    """An array that is `scale * source.ravel()[places] + shift`."""

    source: Var
    places: np.ndarray
    scale: float = 1.0
    shift: float = 0.0


class _Origins:
    """Finds the `_Picks` that each array of floats in a jaxpr is."""

    def __init__(self, jaxpr: Jaxpr) -> None:
        self._jaxpr = jaxpr

    @functools.cached_property
    def _known(self) -> dict[Var, _Picks]:
        known: dict[Var, _Picks] = {}
        for equation in self._jaxpr.eqns:
            variables = [x for x in equation.invars if isinstance(x, Var)]
            if len(variables) == len(equation.outvars) == 1 and _are_alike(
                *variables, *equation.outvars
            ):
                if variables[0] not in known:
                    known[variables[0]] = _whole(variables[0])
                if made := _after(equation, known[variables[0]]):
                    known[equation.outvars[0]] = made
        return known

    def of(self, variable: Var) -> _Picks:
        return self._known.get(variable) or _whole(variable)


def _are_alike(*atoms: Atom) -> bool:
    """Whether they are floats of one type, and of fixed sizes."""
    avals = list(map(aval_of, atoms))
    are_fixed = all(isinstance(size, int) for aval in avals for size in aval.shape)
    return are_fixed and {aval.dtype for aval in avals} in ({np.dtype("f4")}, {np.dtype("f8")})


def _whole(variable: Var) -> _Picks:
    aval = aval_of(variable)
    return _Picks(variable, np.arange(aval.size, dtype=np.int32).reshape(aval.shape))


def _after(equation: Equation, items: _Picks) -> _Picks | None:
    name, (source, places, scale, shift) = equation.primitive.name, items
    if (moved := folding.moved(equation, places)) is not None:
        return items._replace(places=moved)
    if name in ("convert_element_type", "copy"):
        return items
    literals = [x.val for x in equation.invars if isinstance(x, core.Literal)]
    if any(map(np.ndim, literals)):
        return None
    number = float(literals[0]) if literals else -1.0
    if name == "div" and number and isinstance(equation.invars[1], core.Literal):
        name, number = "mul", 1 / number
    if name in ("mul", "neg"):
        return _Picks(source, places, scale * number, shift * number)
    return _Picks(source, places, scale, shift + number) if name == "add" and literals else None


class _GateArm(NamedTuple):
    """What the gates that share an arm of the loop have in common."""

    name: str
    wires: int
    controls: int
    numbers: int  # How many parameters they have in the table.
    is_traced: bool  # Whether they have an angle instead.

    def apply(self, integers: Array, reals: Array, angle: Array) -> bool:
        rest = (integers[k] for k in range(1, len(integers)))
        sizes = self.wires, self.controls, self.controls
        wires, controls, values = (tuple(itertools.islice(rest, size)) for size in sizes)
        numbers = (angle,) if self.is_traced else tuple(reals[k] for k in range(self.numbers))
        primitives.bind_gate(Gate(self.name, wires, numbers, controls, values))
        return False


class _MeasuringArm(NamedTuple):
    resets: bool

    def apply(self, integers: Array, reals: Array, angle: Array) -> Array:
        return primitives.measure_p.bind(integers[1], reset=self.resets, postselect=None)


def _as_loop(run: Sequence[Equation], origins: _Origins) -> Sequence[Equation]:
    kinds: dict[_GateArm | _MeasuringArm, int] = {}
    integers: list[Sequence[float]] = []
    reals: list[Sequence[float]] = []
    outcomes: dict[int, Var] = {}  # By their row.
    angles: dict[Var, dict[int, _Picks]] = {}  # By their source, and then by their row.
    for row, equation in enumerate(run):
        operands = [x.val if isinstance(x, core.Literal) else x for x in equation.invars]
        if equation.primitive is primitives.measure_p:
            arm = kinds.setdefault(_MeasuringArm(equation.params["reset"]), len(kinds))
            integers.append([arm, *np.asarray(operands).tolist()])
            reals.append(())
            (outcomes[row],) = equation.outvars
            continue
        gate = primitives.read_gate(operands, equation.params)
        name, numbers = gate.name, gate.parameters
        if is_traced := any(isinstance(x, Var) for x in numbers):
            items, numbers = origins.of(numbers[0]), ()
            angles.setdefault(items.source, {})[row] = items
        elif (matrix := gates.matrix_of(gate)) is not None:
            name, numbers = gates.MATRIX, gates.parts(matrix.ravel().tolist())
        kind = _GateArm(name, len(gate.wires), len(gate.controls), len(numbers), is_traced)
        integers.append(
            [kinds.setdefault(kind, len(kinds)), *gate.wires, *gate.controls, *gate.values]
        )
        reals.append(numbers)
    if len(kinds) * _GATES_OF_A_KIND > _length(run):
        return run
    dtype, arms = primitives.real_dtype(), [kind.apply for kind in kinds]
    tables = _table(integers, np.dtype(np.int32)), _table(reals, dtype)

    def loop(*sources: Array) -> list[Array]:
        column = _column(len(run), sources, list(angles.values())).astype(dtype)
        found = lax.map(lambda x: lax.switch(x[0][0], arms, *x), (*tables, column))
        return [lax.index_in_dim(found, row, keepdims=False) for row in outcomes]

    with at(run[0]):
        jaxpr = jax_internals.trace_flat(loop, list(map(aval_of, angles)))
    call = jax_internals.call_equation(jaxpr, list(angles), like=run[0])
    return [call.replace(outvars=list(outcomes.values()))]


def _table(rows: Sequence[Sequence[float]], dtype: np.dtype) -> np.ndarray:
    width = max(1, *map(len, rows))
    return np.array([[*row, *[0] * (width - len(row))] for row in rows], dtype)


def _column(length: int, sources: Sequence[Array], angles: Sequence[dict[int, _Picks]]) -> Array:
    """The angle of each row that has one."""
    parts, places, factors = [jnp.zeros(1)], np.zeros(length, np.int32), np.zeros((2, length))
    for source, by_row in zip(sources, angles):
        own, numbers = np.unique([x.places for x in by_row.values()], return_inverse=True)
        places[list(by_row)] = sum(map(len, parts)) + numbers
        factors[:, list(by_row)] = np.transpose([(x.scale, x.shift) for x in by_row.values()])
        parts.append(source.ravel() if len(own) == source.size else source.ravel()[own])
    return factors[0] * jnp.concatenate(parts)[places] + factors[1]
