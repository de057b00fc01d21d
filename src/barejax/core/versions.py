"""Follows an array through a jaxpr, from version to version, as it is updated in place."""

import weakref
from collections.abc import Sequence

from barejax.core import jax_internals, masks, sizes, stores
from barejax.core.jax_internals import Atom, ClosedJaxpr, Dimension, Equation, Jaxpr, Var, aval_of

Sources = Sequence[int | None]  # For each result, a position among the inputs.

# The result of each of these can take over the memory of the first operand.
_IN_PLACE = frozenset(
    (
        *(stores.store_p.name, "dynamic_update_slice", "scatter", "scatter-add"),
        masks.place_p.name,
        *(sizes.retype_p.name, "copy", "reshape"),
    )
)
_RESIZING = frozenset(("concatenate", "slice", "dynamic_slice"))
_known = weakref.WeakKeyDictionary[Jaxpr, Sources]()


def of_equation(equation: Equation) -> Sources:
    """For each result, the operand of which it is a later version."""
    name, params, count = equation.primitive.name, equation.params, len(equation.outvars)
    if name == "jit":
        return of_jaxpr(params["jaxpr"])
    if name == "cond":
        arms = zip(*map(of_jaxpr, params["branches"]))
        return [next((k + 1 for k in sources if k is not None), None) for sources in arms]
    if name == "while":
        return range(len(equation.invars) - count, len(equation.invars))
    if name == "scan":
        consts, carries = jax_internals.scan_arity(params)
        return [consts + k if k < carries else None for k in range(count)]
    return [0 if count == 1 and _takes_over(equation) else None] * count


def _takes_over(equation: Equation) -> bool:
    name = equation.primitive.name
    if name != "convert_element_type" and name not in _RESIZING:
        return name in _IN_PLACE
    old, new = aval_of(equation.invars[0]), aval_of(equation.outvars[0])
    if name == "convert_element_type":
        return old.dtype == new.dtype
    return bool(new.shape) and isinstance(new.shape[0], Dimension)  # As a list grows or shrinks.


def of_jaxpr(closed: ClosedJaxpr) -> Sources:
    if (jaxpr := closed.jaxpr) not in _known:
        _known[jaxpr] = of_results(jaxpr.invars, jaxpr.eqns, jaxpr.outvars)
    return _known[jaxpr]


def of_results(
    inputs: Sequence[Var], equations: Sequence[Equation], results: Sequence[Atom]
) -> Sources:
    """For each result, the input of which it is a later version."""
    found: dict[Var, int | None] = {variable: k for k, variable in enumerate(inputs)}

    def source(atom: Atom) -> int | None:
        return found.get(atom) if isinstance(atom, Var) else None

    for equation in equations:
        for result, k in zip(equation.outvars, of_equation(equation)):
            found[result] = None if k is None else source(equation.invars[k])
    return list(map(source, results))
