"""Finds the static part of a loop: what Python could have computed while tracing."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.capture.state.values import PYTHON_NUMBERS, Tracer, is_kind
from barejax.core.effects import raise_if_p
from barejax.core.jax_internals import Atom, Equation, Jaxpr, OpenJaxpr, Var, aval_of, core

_GROWS_FAST = frozenset(("mul", "pow", "integer_pow", "shift_left"))
_ON_DOUBLES: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name)
    for name in ("add", "sub", "mul", "neg", "abs", "lt", "le", "gt", "ge", "eq", "ne")
}
_ON_DOUBLES |= {
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "select_n": lambda which, *cases: cases[which],
    "convert_element_type": lambda value: value,
}
_MOST_COUNTED = 1_000_000


@dataclass(frozen=True)
class ConstantPart:
    """How much of a loop's body depends on static values alone."""

    is_everything: bool
    may_overflow: (
        bool  # It compounds integers from iteration to iteration, where Python's have no limit.
    )


def constant_part(body: OpenJaxpr, inputs_vary: list[bool], carried: int) -> ConstantPart:
    """The last `carried` inputs of `body` are its last outputs on the next iteration."""
    jaxpr = body.jaxpr
    varying = {
        var for var, const in zip(body.const_variables, body.consts) if isinstance(const, Tracer)
    }
    varying |= {var for var, varies in zip(body.input_variables, inputs_vary) if varies}
    pairs = list(zip(body.input_variables[::-1][:carried], jaxpr.outvars[::-1]))
    _spread(jaxpr, varying, pairs)
    # Python would make a check on static values itself.
    everything = varying.isdisjoint(_variables(jaxpr.outvars)) and all(
        equation.primitive is raise_if_p and varying.isdisjoint(_variables(equation.invars))
        for equation in jaxpr.eqns
        if equation.effects
    )
    integers = [(i, o) for i, o in pairs if i not in varying and is_kind(aval_of(i), "iu")]
    recurrent = {var for var, _ in integers}
    _spread(jaxpr, recurrent, [])
    grown = {
        var
        for equation in jaxpr.eqns
        if _grows_fast(equation, recurrent)
        for var in equation.outvars
        if var in recurrent and var not in varying and is_kind(aval_of(var), "iu")
    }
    _spread(jaxpr, grown, [])
    return ConstantPart(everything, bool(grown.intersection(_variables([o for _, o in integers]))))


def _grows_fast(equation: Equation, recurrent: set[Var]) -> bool:
    name, operands = equation.primitive.name, _variables(equation.invars)
    return name in _GROWS_FAST or (name == "add" and sum(var in recurrent for var in operands) > 1)


def exact_trip_count(body: OpenJaxpr, initial: Sequence[object]) -> int | None:
    """The trip count of a `while` that tests Python floats, which have more bits than we carry.

    `while t < 1: t += 0.1` makes 11 iterations in Python, and would make 10 in 32 bits.
    """
    jaxpr, carried = body.jaxpr, len(initial)
    inputs = body.input_variables[len(body.input_variables) - carried :]
    following = dict(zip(inputs, jaxpr.outvars[len(jaxpr.outvars) - carried :]))
    needed, size = set(_variables(jaxpr.outvars[:1])), -1
    while size != len(needed):
        size = len(needed)
        for equation in reversed(jaxpr.eqns):
            if needed.intersection(equation.outvars):
                needed.update(_variables(equation.invars))
        needed.update(_variables([following[var] for var in needed if var in following]))
    equations = [equation for equation in jaxpr.eqns if needed.intersection(equation.outvars)]
    state = {var: value for var, value in zip(inputs, initial) if var in needed}
    if (
        not any(aval_of(var).dtype == "float32" for var in state)
        or not all(type(value) in PYTHON_NUMBERS for value in state.values())
        or not all(map(_is_on_doubles, equations))
        or len(state) + len(equations) != len(needed)
    ):
        return None

    def get(atom: Atom) -> object:
        return _python_value(atom.val) if isinstance(atom, core.Literal) else state[atom]

    for count in range(1, _MOST_COUNTED):
        for equation in equations:
            compute = _ON_DOUBLES[equation.primitive.name]
            state[equation.outvars[0]] = compute(*map(get, equation.invars))
        if not get(jaxpr.outvars[0]):
            return count
        state = {var: get(following[var]) for var in inputs if var in needed}
    return None


def _is_on_doubles(equation: Equation) -> bool:
    name, result = equation.primitive.name, aval_of(equation.outvars[0])
    is_pythons = not result.shape and (result.weak_type or is_kind(result, "b"))
    if name == "convert_element_type":
        return is_pythons and is_kind(result, "f" + aval_of(equation.invars[0]).dtype.kind)
    return name in _ON_DOUBLES and is_pythons and (name != "div" or is_kind(result, "f"))


def _python_value(literal: object) -> object:
    return literal if isinstance(literal, PYTHON_NUMBERS) else np.asarray(literal).item()


def _variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def _spread(jaxpr: Jaxpr, marked: set[Var], pairs: Sequence[tuple[Var, Atom]]) -> None:
    """Adds to `marked` all that depends on it."""
    size = -1
    while size != len(marked):
        size = len(marked)
        for equation in jaxpr.eqns:
            if not marked.isdisjoint(_variables(equation.invars)):
                marked.update(equation.outvars)
        marked.update(var for var, result in pairs if marked.intersection(_variables([result])))
