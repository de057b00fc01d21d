"""A traced function: what capture hands to the rest of the compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from barejax.core.errors import Location
from barejax.core.jax_internals import ClosedJaxpr


@dataclass(frozen=True)
class Captured:
    # Takes the leaves of the arguments. Returns the leaves of the result, and after them the
    # final value of each input in `updated_inputs`.
    jaxpr: ClosedJaxpr
    result_tree: Any
    updated_inputs: tuple[int, ...]  # The inputs to which the function assigns items.
    name: str
    location: Location | None
    python_source: Callable[[], str]  # The converted source, for the "python" stage.
    converted: tuple[tuple[str, Any], ...] = ()  # The file and syntax tree of each function in it.
