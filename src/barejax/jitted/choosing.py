"""Chooses a function's meaning: the stated one, or else JAX's if it uses JAX and NumPy's if not.

Only a trace shows whether it does, and a trace needs a meaning. So the first is under a guess.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import jax

from barejax.capture.state.restart import log_retry
from barejax.core.semantics import OtherSemantics, Semantics
from barejax.jitted.options import JitOptions
from barejax.runtime.values import is_key

_T = TypeVar("_T")


class Chooser:
    """Finds the meaning of each call of one function. The last one's is the guess for the next."""

    def __init__(self, options: JitOptions) -> None:
        self._options = options
        self._guess: str | None = None

    def run(
        self, leaves: Sequence[object], mentions_jax: bool, attempt: Callable[[Semantics], _T]
    ) -> _T:
        """`attempt(semantics)`, in that meaning's precision, for a call with these `leaves`."""
        semantics = self._options.meaning()
        if semantics.is_guess and any(map(_is_jax_array, leaves)):
            reason = "the function is given a JAX array"
            semantics = replace(
                semantics, name="jax", is_guess=False, is_by_arguments=True, reason=reason
            )
        elif semantics.is_guess:
            semantics = replace(semantics, name=self._guess or ("jax" if mentions_jax else "numpy"))
        while True:
            try:
                with semantics.precision():
                    return attempt(semantics)
            except OtherSemantics as other:
                semantics, self._guess = other.semantics, other.semantics.name
                log_retry(f'with semantics="{semantics.name}"')


def _is_jax_array(leaf: object) -> bool:
    is_example = isinstance(leaf, jax.ShapeDtypeStruct) and is_key(leaf.dtype)
    return is_example or isinstance(leaf, jax.Array)
