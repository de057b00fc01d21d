"""Follows the outcomes of measurements through a circuit's classical code."""

import enum
from collections.abc import Sequence

import numpy as np

from barejax.autodiff.reading import called_jaxpr
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Atom, ClosedJaxpr, Equation, Jaxpr, aval_of, core
from barejax.quantum.primitives import measure_p
from barejax.quantum.program import walking


class Fact(enum.Flag):
    """What may be true of a value."""

    RANDOM = enum.auto()  # It depends on an outcome.
    LAZY = enum.auto()  # PennyLane would hold it as a `MeasurementValue`.
    WIDE = enum.auto()  # It is neither 0 nor 1.


_NOTHING = Fact(0)
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
# What a `MeasurementValue` can do, and what only moves one about.
_KEEP_BITS = {*_LOGIC, "mul", "convert_element_type", "select_n", "copy", "copy_p"}
_LAZY = {*_KEEP_BITS, "add", "sub", "div", "rem", "not", "eq", "ne", "lt", "le", "gt", "ge"}


class Flow:
    """Refuses `&`, `|` and `^` where they mean one thing in PennyLane and another in Python."""

    def __init__(self, jaxpr: ClosedJaxpr) -> None:
        self.steers_a_loop = False  # Whether an outcome decides how often a `while` goes round.
        self._through(jaxpr, [Fact.WIDE] * len(jaxpr.in_avals))

    def _through(self, source: Jaxpr | ClosedJaxpr, inputs: Sequence[Fact]) -> list[Fact]:
        jaxpr = jax_internals.close(source).jaxpr
        known = dict(zip(jaxpr.invars, inputs))

        def fact(atom: Atom) -> Fact:
            if isinstance(atom, core.Literal):
                return _NOTHING if np.isin(atom.val, (0, 1)).all() else Fact.WIDE
            found = known.get(atom, Fact.WIDE)
            return found & ~Fact.WIDE if aval_of(atom).dtype == bool else found

        for equation in jaxpr.eqns:
            known.update(
                zip(equation.outvars, self._of(equation, list(map(fact, equation.invars))))
            )
        return list(map(fact, jaxpr.outvars))

    def _of(self, equation: Equation, operands: list[Fact]) -> Sequence[Fact]:
        name, params, joined = equation.primitive.name, equation.params, _joined(operands)
        if equation.primitive is measure_p:
            return [Fact.RANDOM | Fact.LAZY]
        if name == "cond":
            arms = [self._through(arm, operands[1:]) for arm in params["branches"]]
            return [_joined(each) | operands[0] & Fact.RANDOM for each in zip(*arms)]
        if name == "scan":
            consts, carried, rows = walking.parts_of_scan(equation, operands)
            return self._settled(params["jaxpr"], consts, carried, rows)
        if name == "while":
            tested, consts = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            final = self._settled(params["body_jaxpr"], operands[tested:consts], operands[consts:])
            (test,) = self._through(params["cond_jaxpr"], [*operands[:tested], *final])
            self.steers_a_loop |= Fact.RANDOM in test
            return [fact | test & Fact.RANDOM for fact in final]
        if name in walking.CALLS and params.get("name") != "remainder":
            return self._through(called_jaxpr(equation), operands)
        # PennyLane cannot run it if an operand has left the `MeasurementValue`s.
        is_lazy = all(Fact.LAZY in x for x in operands if Fact.RANDOM in x)
        if name in _LOGIC:  # They are methods of the left operand alone.
            is_lazy = is_lazy and Fact.LAZY in operands[0]
        if name in _LOGIC and is_lazy and Fact.WIDE in joined:
            raise CompileError(
                f"on a number made from outcomes, `{_LOGIC[name]}` is logical in PennyLane and "
                "works bit by bit in Python",
                jax_internals.equation_location(equation),
                "For the first, compare each side with 0. For the second, use `>>`, `//` and `%`.",
            )
        last = equation.invars[-1] if operands else None
        is_remainder = name == "rem" or params.get("name") == "remainder"
        is_parity = is_remainder and isinstance(last, core.Literal) and np.all(last.val == 2)
        fact = joined if is_lazy and (name in _LAZY or is_remainder) else joined & ~Fact.LAZY
        if is_parity:
            fact &= ~Fact.WIDE
        elif name not in _KEEP_BITS:
            fact |= Fact.WIDE
        return [fact] * len(equation.outvars)

    def _settled(
        self, body: ClosedJaxpr, consts: list[Fact], carried: list[Fact], rows: Sequence[Fact] = ()
    ) -> list[Fact]:
        """The results of a loop, after any number of iterations."""
        while True:
            results = self._through(body, [*consts, *carried, *rows])
            following = [old | new for old, new in zip(carried, results)]
            if following == carried:
                return [*carried, *results[len(carried) :]]
            carried = following


def _joined(facts: Sequence[Fact]) -> Fact:
    return Fact(sum({flag.value for fact in facts for flag in fact}))
