"""Cotangents: the running sums of the backward sweep."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.graph import Value
from barejax.core.jax_internals import Aval, ad_util


class Cotangent(NamedTuple):
    """The derivative of the result by one value, summed over its uses so far.

    `used` is None, or a traced flag that is false if the result never read the value. The array is
    then zero, and must stay so even where the value's derivative is infinite.
    """

    array: Array
    used: ArrayLike | None = None


Cotangents = dict[Value, Cotangent]


def either(flags: Iterable[ArrayLike | None]) -> ArrayLike | None:
    result: ArrayLike = False
    for flag in flags:
        if flag is None:
            return None
        result = flag if result is False else lax.bitwise_or(result, flag)
    return result


def accumulate(sums: Cotangents, value: Value, term: Cotangent) -> None:
    if value in sums:
        array, used = sums[value]
        term = Cotangent(ad_util.add_jaxvals(array, term.array), either([used, term.used]))
    sums[value] = term


def unused(aval: Aval) -> Cotangent:
    return Cotangent(jnp.zeros(aval.shape, aval.dtype), np.False_)


def with_flag(cotangent: Cotangent, flagged: bool) -> Cotangent:
    """`cotangent` with or without its flag, since branches and iterations must agree on that."""
    if not flagged:
        return Cotangent(cotangent.array)
    return Cotangent(cotangent.array, np.True_ if cotangent.used is None else cotangent.used)
