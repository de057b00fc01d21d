"""Finds the static part of a loop: what Python could have computed while tracing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from barejax.capture.state.values import Tracer, is_kind
from barejax.core.effects import raise_if_p
from barejax.core.jax_internals import Atom, Equation, Jaxpr, OpenJaxpr, Var, aval_of, core
from barejax.core.stores import store_p

_GROWS_FAST = frozenset(("mul", "pow", "integer_pow", "shift_left"))


@dataclass(frozen=True)
class ConstantPart:
    """How much of a loop's body depends on static values alone."""

    is_everything: bool
    compounds: bool  # It multiplies integers from iteration to iteration.
    ends_by_growth: bool  # Whether there is another iteration depends on those products.
    # For the position of each such value among those carried, whether the body reads it.
    carried: dict[int, bool]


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
    compounds = bool(grown.intersection(_variables([o for _, o in integers])))
    read = {x for eqn in jaxpr.eqns if eqn.primitive is not store_p for x in _variables(eqn.invars)}
    inputs = enumerate(var for var, _ in reversed(pairs))
    static = {k: x in read for k, x in inputs if x not in varying}
    ends_by_growth = not grown.isdisjoint(_variables(jaxpr.outvars[:1]))
    return ConstantPart(everything, compounds, ends_by_growth, static)


def _grows_fast(equation: Equation, recurrent: set[Var]) -> bool:
    name, operands = equation.primitive.name, _variables(equation.invars)
    return name in _GROWS_FAST or (name == "add" and sum(var in recurrent for var in operands) > 1)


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
