"""`shapes="auto"` for integer arguments: those that reshape a large array are compiled in.

Few values can fit an array of a fixed size, and code that knows them is several times as fast.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from barejax.autodiff.graph import binds_size, walk
from barejax.autodiff.pruning import steering
from barejax.autodiff.reading import all_equations, read
from barejax.core.captured import Captured
from barejax.core.jax_internals import Equation, aval_of

_LEAST_ITEMS = 4096
_MOST_VERSIONS = 2  # As for sizes: the third gets the version that serves them all.


class Pinned(BaseException):
    """The call is to start again, now that some of its arguments are known to be worth pinning."""


@dataclass
class Pins:
    """The integer arguments of one function that are compiled in, and their values so far."""

    names: frozenset[str] = frozenset()  # As messages have them.
    _served: dict[Hashable, bool] = field(default_factory=dict)

    def consider(self, captured: Captured, name: Callable[[int], str]) -> None:
        """Looks at a trace that has no argument pinned. `name` takes the number of an input."""
        semantics = captured.semantics
        # Under any other meaning, a constant need not have the type of an argument.
        if self.names or not semantics.is_numpy or semantics.dialect or semantics.integers_wrap:
            return
        if not any(map(_opens_fixed_size, all_equations(captured.jaxpr))):
            return
        block = read(captured.jaxpr)
        steers = steering(block, filter(binds_size, walk(block.nodes)))
        pairs = enumerate(zip(captured.jaxpr.in_avals, steers))
        self.names = frozenset(name(k) for k, (aval, flag) in pairs if flag and not aval.shape)
        if self.names:
            raise Pinned

    def admits(self, values: Hashable) -> bool:
        if values not in self._served and len(self._served) < _MOST_VERSIONS:
            self._served[values] = True
        return self._served.get(values, False)

    def decline(self, values: Hashable) -> None:
        self._served[values] = False


def _opens_fixed_size(equation: Equation) -> bool:
    """Whether it is the check by which a large array of a fixed size takes run-time sizes."""
    if equation.primitive.name != "barejax_checked_cast":
        return False
    size = aval_of(equation.invars[0]).size
    return isinstance(size, int) and size >= _LEAST_ITEMS
