"""Finds the constraints that a JAX function puts on sizes from the data, to check at run time.

JAX refuses two different symbols where one size is needed, and a size that may be 0 where it needs
items. Trial traces show what the function needs, and the compiled program then checks that.
"""

import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from barejax.capture.join.branches import cond
from barejax.capture.state import diagnosis, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.restart import log_retry
from barejax.capture.state.values import Dimension, is_array, is_traced_array
from barejax.core.jax_internals import Dim, PyTreeDef, core
from barejax.core.user_code import is_project_file

_T = TypeVar("_T")

Changes = Mapping[str, Dim]  # Sizes go by their text, since `==` on them is only a guess.

_MOST_SMALL_CASES = 8
_MOST_TRIALS = 48
_UNLIKELY_SIZE = 1009


def call(function: Callable[..., _T], /, *args: object, **kwargs: object) -> _T:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        repaired = repair(function, args, kwargs) if is_jax_refusal(error) else None
        if repaired is None:
            raise
        log_retry(f"with sizes that are compared at run time, since {error}")
    return repaired()


def is_jax_refusal(error: Exception) -> bool:
    """Whether JAX refused outside the user's code, which trials must not run again."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    is_users = any(is_project_file(file) for file in files)
    return diagnosis.is_refusal(error) and not is_users


def repair(
    function: Callable[..., _T], args: tuple[object, ...], kwargs: dict[str, object]
) -> Callable[[], _T] | None:
    """A way to make a call that JAX has refused, if sizes from the data were the reason."""
    pending = _PendingCall(function, args, kwargs)
    if not pending.unknown:
        return None
    if equal := pending.equalities():
        return lambda: pending.run_or_broadcast(equal)
    needed = pending.least_size()
    return needed and (lambda: pending.by_size(*needed))


def call_apart_from_empty(function: Callable[..., _T], /, *args: object, **kwargs: object) -> _T:
    """For a function that JAX traces on a size that may be 0, but cannot then differentiate."""
    pending = _PendingCall(function, args, kwargs)
    if equal := pending.unknown and pending.equalities():
        return pending.run(equal, call_apart_from_empty)
    for name, dim in pending.unknown.items():
        if not symbols.is_sure(lambda: dim >= 1):  # noqa: B023
            return pending.by_size(name, 1, call_apart_from_empty)
    return call(function, *args, **kwargs)


class _PendingCall:
    """A call with its arguments, which can be tried and made with other sizes."""

    def __init__(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self._function = function
        self._tree: PyTreeDef
        self._leaves, self._tree = jax.tree.flatten((args, kwargs))
        self._shapes = [leaf.shape for leaf in self._leaves if is_array(leaf)]
        dims = [*itertools.chain(*self._shapes), *filter(symbols.is_from_data, self._leaves)]
        self._sizes = {str(dim): dim for dim in dims if not core.definitely_equal(dim, 1)}
        self.unknown = {name: dim for name, dim in self._sizes.items() if symbols.is_from_data(dim)}

    def _arguments(
        self, changes: Changes, fit: Callable[[jax.Array, Sequence[Dim]], jax.Array] = checked_cast
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        def changed(leaf: object) -> object:
            if is_traced_array(leaf):
                return fit(leaf, [changes.get(str(dim), dim) for dim in leaf.shape])
            return changes.get(str(leaf), leaf) if isinstance(leaf, Dimension) else leaf

        return self._tree.unflatten(map(changed, self._leaves))

    def run(self, changes: Changes, caller: Callable[..., object] = call) -> Any:
        args, kwargs = self._arguments(changes)
        return caller(self._function, *args, **kwargs)

    def run_or_broadcast(self, equal: Changes) -> Any:
        """A size from the data may also be 1, where the function broadcasts."""
        for name, dim in equal.items():
            own = self.unknown[name]
            if symbols.may_stretch(dim, own) and self._broadcasts(equal, name, str(dim)):
                a, b = symbols.as_integer(own), symbols.as_integer(dim)
                size = symbols.bound(jnp.where(b == 1, a, b))
                args, kwargs = self._arguments({name: size, str(dim): size}, symbols.stretched)
                return call(self._function, *args, **kwargs)
            if not symbols.is_from_data(dim) and self._fits({**equal, name: 1}):
                return cond(
                    symbols.as_integer(own) == 1,
                    lambda: self.run({name: 1}),  # noqa: B023
                    lambda: self.run({name: dim}),  # noqa: B023
                )
        return self.run(equal)

    def _broadcasts(self, equal: Changes, first: str, second: str) -> bool:
        others = {name: dim for name, dim in equal.items() if name != first}
        return self._fits({**equal, first: 1}) and self._fits({**others, second: 1})

    def _refusal(self, changes: Changes) -> Exception | None:
        def trial() -> None:
            args, kwargs = self._arguments(changes)
            self._function(*args, **kwargs)

        try:
            jax.make_jaxpr(trial)()
        except Exception as error:
            if diagnosis.is_internal(error):
                raise
            return error
        return None

    def _fits(self, equal: Changes) -> bool:
        """Whether the call works if these sizes are equal, and the others are all different."""
        numbers = {name: _UNLIKELY_SIZE + 2 * i for i, name in enumerate(self.unknown)}
        tied = {name: numbers.get(str(dim), dim) for name, dim in equal.items()}
        return not self._refusal(numbers | tied)

    def equalities(self) -> Changes:
        """The fewest sizes to replace by others."""
        guesses = itertools.islice(self._guesses(), _MOST_TRIALS)
        equal = next(filter(self._fits, guesses), {})
        for name in list(equal) if len(equal) > 1 else ():
            if self._fits(fewer := {key: dim for key, dim in equal.items() if key != name}):
                equal = fewer
        return equal

    def _guesses(self) -> Iterator[Changes]:
        yield {}
        # A size gives way to one that is not from the data, or else to an earlier one.
        order = sorted(self._sizes, key=self.unknown.__contains__)
        aligned: dict[str, Dim] = {}
        for column in itertools.zip_longest(*map(reversed, self._shapes), fillvalue=1):
            names = [name for name in order if name in map(str, column)]
            aligned |= {name: self._sizes[names[0]] for name in names[1:] if name in self.unknown}
        if aligned:
            yield aligned
        pairs = [
            (name, self._sizes[earlier])
            for earlier, name in itertools.combinations(order, 2)
            if name in self.unknown
        ]
        for count in (1, 2, 3):
            yield from (
                d for d in map(dict, itertools.combinations(pairs, count)) if len(d) == count
            )

    def least_size(self) -> tuple[str, int] | None:
        """A size that JAX must know to be at least so large."""
        large = {name: core.max_dim(dim, _MOST_SMALL_CASES) for name, dim in self.unknown.items()}
        if self._refusal(large):
            return None
        for name, dim in self.unknown.items():
            for least in range(_MOST_SMALL_CASES + 1):
                large[name] = core.max_dim(dim, least)
                if not self._refusal(large):
                    break
            if not core.definitely_equal(large[name], dim):
                return name, least
        return None

    def by_size(self, name: str, least: int, caller: Callable[..., object] = call) -> Any:
        """Each size below `least` has a branch of its own, or raises what JAX raises for it."""
        dim, small = self.unknown[name], []
        others = {n: core.max_dim(d, _MOST_SMALL_CASES) for n, d in self.unknown.items()}
        size = symbols.as_integer(dim)
        for case in range(least):
            if symbols.is_sure(lambda: dim > case):  # noqa: B023
                continue
            error = self._refusal({**others, name: case})
            if error is None:
                small.append(case)
            else:
                kind = IndexError if isinstance(error, IndexError) else ValueError
                check(size == case, lambda: kind(str(error)))  # noqa: B023

        def starting_at(position: int) -> object:
            if position == len(small):
                return self.run({name: core.max_dim(dim, least)}, caller)
            return cond(
                size == small[position],
                lambda: self.run({name: small[position]}, caller),
                lambda: starting_at(position + 1),
            )

        return starting_at(0)
