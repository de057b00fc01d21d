"""Finds the part of a loop that Python could have computed while tracing."""

from dataclasses import dataclass
from typing import Any

from barejax.capture.state.values import Tracer, is_kind
from barejax.core.jax_internals import OpenJaxpr, core

_GROWS_FAST = frozenset(("mul", "pow", "integer_pow", "shift_left"))


@dataclass(frozen=True)
class ConstantPart:
    is_everything: bool
    may_overflow: bool  # It multiplies integers from trip to trip, where Python's have no limit.


def constant_part(body: OpenJaxpr, inputs_vary: list[bool], carried: int) -> ConstantPart:
    """The last `carried` inputs of `body` are its last outputs on the next trip."""
    jaxpr = body.jaxpr
    varying = {
        var for var, const in zip(body.const_variables, body.consts) if isinstance(const, Tracer)
    }
    varying |= {var for var, varies in zip(body.input_variables, inputs_vary) if varies}
    pairs = list(zip(body.input_variables[::-1][:carried], jaxpr.outvars[::-1]))
    _spread(jaxpr, varying, pairs)
    everything = varying.isdisjoint(_variables(jaxpr.outvars)) and not jaxpr.effects
    integers = [(i, o) for i, o in pairs if i not in varying and is_kind(i.aval, "iu")]
    recurrent = {var for var, _ in integers}
    _spread(jaxpr, recurrent, [])
    grown = {
        var
        for equation in jaxpr.eqns
        if equation.primitive.name in _GROWS_FAST
        for var in equation.outvars
        if var in recurrent and var not in varying and is_kind(var.aval, "iu")
    }
    _spread(jaxpr, grown, [])
    return ConstantPart(everything, bool(grown.intersection(_variables([o for _, o in integers]))))


def _variables(atoms: Any) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def _spread(jaxpr: Any, marked: set[Any], pairs: list[tuple[Any, Any]]) -> None:
    """Adds to `marked` all that depends on it."""
    size = -1
    while size != len(marked):
        size = len(marked)
        for equation in jaxpr.eqns:
            if not marked.isdisjoint(_variables(equation.invars)):
                marked.update(equation.outvars)
        marked.update(var for var, result in pairs if marked.intersection(_variables([result])))
