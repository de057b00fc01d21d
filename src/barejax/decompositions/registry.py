"""The table from primitive to decomposition: a JAX function that is traced and lowered in its
place.

Written this way, a primitive works with symbolic sizes and on every target.
"""

from collections.abc import Callable
from typing import TypeVar

Decomposition = Callable[..., object]
_Function = TypeVar("_Function", bound=Decomposition)

DECOMPOSITIONS: dict[str, Decomposition] = {}


def decomposition(*names: str) -> Callable[[_Function], _Function]:
    """Registers `fn(*operands, **params)` for the primitives of these names.

    It serves where a primitive has no lowering rule, or its rule returns `NotImplemented`. It
    must not bind its own primitive on the same types again.
    """

    def register(fn: _Function) -> _Function:
        DECOMPOSITIONS.update(dict.fromkeys(names, fn))
        return fn

    return register
