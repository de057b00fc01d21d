"""Refuses a loop that makes an array longer so often that it would never be done."""

import math

from barejax.capture.join import abstract
from barejax.capture.loops.carries import Iteration
from barejax.capture.state.scopes import path_condition
from barejax.core import limits
from barejax.core.errors import caller_location
from barejax.core.jax_internals import Dim, OpenJaxpr, aval_of, core, equation_location
from barejax.core.sizes import bind_size_p, retype_p


def refuse_endless_growth(traced: Iteration, body: OpenJaxpr, count: float) -> None:
    """Once reached, `body` runs `count` times, which may be infinite, unless an effect ends it."""
    if count <= limits.MOST_COPIES_TO_GROW or path_condition() is not True:
        return
    is_endless = count == math.inf
    if is_endless and any(x.effects and x.primitive is not bind_size_p for x in body.equations):
        return
    # A list is not copied as it grows.
    arrays = (kind for _, kind in traced.plan if isinstance(kind, abstract.Array))
    of_arrays = {dim for kind in arrays for dim in kind.shape}
    retyped = [equation for equation in body.equations if equation.primitive is retype_p]
    changes = [
        (equation, old, new)
        for equation in retyped
        for old, new in zip(aval_of(equation.invars[0]).shape, aval_of(equation.outvars[0]).shape)
    ]
    # The body gives each size that it starts with a symbol, and each that it ends with the old one.
    first = {old: new for x, old, new in changes if x.invars[0] in body.input_variables}
    for equation, last, carried in changes:
        is_result = equation.outvars[0] in body.jaxpr.outvars and carried in first
        if is_result and (is_endless or carried in of_arrays) and _exceeds(last, first[carried]):
            often = "without end" if is_endless else f"on each of {count:,} iterations"
            raise limits.TooMuchMemory(
                f"this loop makes an array or a list longer {often}",
                equation_location(equation) or caller_location(),
                "Make the array at its full size first, or end the loop sooner.",
            )


def _exceeds(size: Dim, other: Dim) -> bool:
    try:
        return bool(size != other and size >= other)
    except core.InconclusiveDimensionOperation:
        return False
