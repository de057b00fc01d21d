"""Pauli words on a state, by the simulator. Each operation has others for its derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from barejax.core.jax_internals import core
from barejax.quantum import primitives
from barejax.quantum.program.opaque import Arrays, OpaqueFunction


@dataclass(frozen=True, eq=False)
class Words:
    """Some Pauli words. A state is its real and its imaginary parts."""

    masks: np.ndarray  # For each word, its wires with an X or a Y, and those with a Y or a Z.

    def expectations(self, state: Arrays) -> Array:
        """That of each word."""
        rules = _Rules(
            lambda x, change: [2 * self._overlaps(x, change)],
            lambda x, cotangents: self.applied(2 * cotangents[0], x),
        )
        return self._each("expectations", rules, lambda *x: x * 2, state)

    def _overlaps(self, left: Arrays, right: Arrays) -> Array:
        """The real part of <left| word |right>, for each word."""
        rules = _Rules(
            lambda x, change: [
                self._overlaps(change[:2], x[2:]) + self._overlaps(x[:2], change[2:])
            ],
            lambda x, weights: [*self.applied(weights[0], x[2:]), *self.applied(weights[0], x[:2])],
        )
        return self._each("overlaps", rules, lambda *x: x, [*left, *right])

    def _each(
        self, name: str, rules: "_Rules", both: Callable[..., Arrays], given: Arrays
    ) -> Array:
        def run(*parts: Array) -> Arrays:
            return primitives.overlaps_p.bind(self.masks, *both(*parts))

        result = core.ShapedArray((self.masks.size // 2,), given[0].dtype)
        return OpaqueFunction(name, run, [result], rules)(*given)[0]

    def applied(self, weights: ArrayLike, state: Arrays) -> list[Array]:
        """The weighted sum of the words, times the state."""

        def push(x: Arrays, change: Arrays) -> Arrays:
            return list(
                map(jnp.add, self.applied(change[0], x[1:]), self.applied(x[0], change[1:]))
            )

        def run(*given: Array) -> Arrays:
            return primitives.words_applied_p.bind(self.masks, *given)

        rules = _Rules(push, lambda x, y: [self._overlaps(y, x[1:]), *self.applied(x[0], y)])
        return OpaqueFunction("words", run, list(map(jax.typeof, state)), rules)(weights, *state)


@dataclass(frozen=True)
class _Rules:
    """Derivatives by every argument, from the arguments and the tangents or the cotangents."""

    pushed: Callable[[Arrays, Arrays], Arrays]
    pulled: Callable[[Arrays, Arrays], Arrays]

    @property
    def plain(self) -> "_Rules":
        return self

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        rest = iter(tangents)
        changes = [next(rest) if flag else jnp.zeros_like(x) for x, flag in zip(arguments, active)]
        return self.pushed(arguments, changes)

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        return [x for x, flag in zip(self.pulled(arguments, cotangents), active) if flag]
