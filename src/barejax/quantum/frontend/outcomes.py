"""Follows the outcomes of measurements through a circuit's classical code.

Compiled, an outcome is a Python bool. In PennyLane it is a `MeasurementValue`, whose `~`, `&`, `|`
and `^` are NumPy's logical functions. This finds where the two would differ.
"""

import enum
import functools
import operator
from collections.abc import Sequence

import numpy as np

from barejax.autodiff.reading import called_jaxpr
from barejax.capture import adapters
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
    LOGICAL = enum.auto()  # It comes from a logical function, and so would be a bool of NumPy's.


_NOTHING = Fact(0)
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_MOVES = {
    "convert_element_type",
    "select_n",
    "copy",
    "broadcast_in_dim",
    "reshape",
    "squeeze",
    "slice",
    "dynamic_slice",
    "concatenate",
}
_NOT_OF_LAZY = {"shift_left", "shift_right_arithmetic", "shift_right_logical", "floor_divide"}


class Flow:
    """What becomes of the outcomes in one circuit."""

    def __init__(self, jaxpr: ClosedJaxpr) -> None:
        self.steers_a_loop = False  # Whether an outcome decides how often a `while` goes round.
        self.negations: set[int] = set()  # The ids of the equations in which `~` means `not`.
        self.ambiguity: CompileError | None = None  # For the first of the other differences.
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
            made = self._of(equation, list(map(fact, equation.invars)))
            known.update(zip(equation.outvars, made))
        return list(map(fact, jaxpr.outvars))

    def _of(self, equation: Equation, operands: list[Fact]) -> Sequence[Fact]:
        name, params = equation.primitive.name, equation.params
        if equation.primitive is measure_p:
            return [Fact.RANDOM | Fact.LAZY]
        if name == "cond":
            arms = [self._through(arm, operands[1:]) for arm in params["branches"]]
            return [_joined(each) | operands[0] & Fact.RANDOM for each in zip(*arms)]
        if name == "scan":
            return self._settled(params["jaxpr"], *walking.parts_of_scan(equation, operands))
        if name == "while":
            tested, consts = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            final = self._settled(params["body_jaxpr"], operands[tested:consts], operands[consts:])
            (test,) = self._through(params["cond_jaxpr"], [*operands[:tested], *final])
            self.steers_a_loop |= Fact.RANDOM in test
            return [fact | test & Fact.RANDOM for fact in final]
        if name in walking.CALLS and params.get("name") not in ("remainder", "floor_divide"):
            return self._through(called_jaxpr(equation), operands)
        return [self._of_operation(equation, params.get("name", name), operands)] * len(
            equation.outvars
        )

    def _of_operation(self, equation: Equation, name: str, operands: list[Fact]) -> Fact:
        joined = _joined(operands)
        # PennyLane cannot run it if an operand is random and no `MeasurementValue`.
        is_lazy = Fact.LAZY in joined and all(Fact.LAZY in x for x in operands if Fact.RANDOM in x)
        fact = joined if is_lazy and name not in _NOT_OF_LAZY else joined & ~Fact.LAZY
        if is_lazy and name in (*_LOGIC, "not") and adapters.is_logic_operator(equation):
            return self._of_logic(equation, operands)
        if name == "add" and all(Fact.LOGICAL in x for x in operands):
            self._differs(
                equation,
                "in PennyLane, adding two results of `~`, `&`, `|` or `^` gives their `or`",
                "Write `|` for that, or count with `1 - a` for `~a`, and `a * b` for `a & b`.",
            )
        if name in _MOVES:
            return fact
        are_bits = (Fact.WIDE not in x for x in operands)
        last = equation.invars[-1] if operands else None
        is_parity = name in ("rem", "remainder") and np.all(getattr(last, "val", 0) == 2)
        is_bit = is_parity or (name == "and" and any(are_bits))
        is_bit = is_bit or (name in ("or", "xor", "mul") and Fact.WIDE not in joined)
        return fact & ~Fact.LOGICAL & ~Fact.WIDE | (_NOTHING if is_bit else Fact.WIDE)

    def _of_logic(self, equation: Equation, operands: list[Fact]) -> Fact:
        name, joined = equation.primitive.name, _joined(operands)
        if Fact.LAZY not in operands[0]:  # They are methods of the left operand alone.
            return joined & ~Fact.LAZY
        if name == "not":
            self.negations.add(id(equation))
        elif Fact.WIDE in joined:
            self._differs(
                equation,
                f"on a number made from outcomes, `{_LOGIC[name]}` is logical in PennyLane and "
                "works bit by bit in Python",
                "For the first, compare each side with 0. For the second, use `>>` and `%`.",
            )
        return Fact.RANDOM | Fact.LAZY | Fact.LOGICAL

    def _differs(self, equation: Equation, cause: str, remedy: str) -> None:
        location = jax_internals.equation_location(equation)
        self.ambiguity = self.ambiguity or CompileError(cause, location, remedy)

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
    return functools.reduce(operator.or_, facts, _NOTHING)
