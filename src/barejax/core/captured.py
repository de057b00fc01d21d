"""A traced function: what capture hands to the rest of the compiler."""

import ast
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from barejax.core.errors import Error, Location
from barejax.core.jax_internals import ClosedJaxpr, PyTreeDef
from barejax.core.semantics import Semantics
from barejax.core.sources import Source


class Scalar(enum.Enum):
    """What a result without axes is to a caller in Python."""

    NONE = "an array"
    NUMPY = "a scalar of NumPy's"
    PYTHON = "a bool, an int, a float or a complex"


class Assembly(NamedTuple):
    """How a call from Python ends: `build` takes the results and then the `objects`."""

    build: Callable[[Sequence[Any]], object] | None  # None where the one result is all.
    objects: tuple[Source, ...] = ()
    scalars: tuple[Scalar, ...] = ()  # For each result.
    # The type of each number that it gives the caller, whether that is a result or a constant.
    number_types: tuple[type, ...] = ()


class CallStack(NamedTuple):
    """The memory that a recursive function takes for each level."""

    function: str
    bytes_per_level: int
    parts: int  # It is in this many blocks, each of which grows on its own.
    is_fixed: bool  # Or else a level also saves arrays whose sizes depend on the data.
    greatest_depth: int


ItemType = tuple[np.dtype, bool]  # And whether it is weak.


class Assigned(NamedTuple):
    """What exported code leaves in the variable of an input, over all of its paths."""

    types: frozenset[ItemType]
    is_computed: bool  # It may be a number of Python's that a narrower type would not hold.
    constants: tuple[complex, ...]  # Python's numbers that it may be.
    integers: tuple[tuple[int, int], ...]  # The bounds of Python's integers that it may be.


@dataclass(frozen=True)
class StateUse:
    """How exported code updates its inputs, each of which goes by its number."""

    stored: frozenset[int] = frozenset()  # It assigns to their items.
    # It assigns to their variables, at these lines.
    replaced: Mapping[int, Location | None] = field(default_factory=dict)
    # Those of either sort that have no axes. Their final values follow the leaves of the result.
    scalars: tuple[int, ...] = ()
    handed_back: frozenset[int] = frozenset()  # The function returns their new values instead.
    # Those that Python leaves with one array between them. None stands for a constant.
    sharing: tuple[tuple[int | None, ...], ...] = ()

    assigned: Mapping[int, Assigned] = field(default_factory=dict)  # For those replaced.
    needing_tags: frozenset[int] = frozenset()  # Their type would have to vary between calls.

    @property
    def written(self) -> set[int]:
        return {*self.stored, *self.replaced}


@dataclass(frozen=True)
class Captured:
    """A function as a jaxpr, with what is needed to call it and to show where it came from."""

    # Takes the leaves of the arguments. Returns the leaves of the result, and after them the
    # final value of each input in `state_use.scalars` and then in `updated_inputs`.
    jaxpr: ClosedJaxpr
    result_tree: PyTreeDef
    updated_inputs: tuple[int, ...]  # The inputs to which the function assigns items.
    name: str
    location: Location | None
    semantics: Semantics
    python_source: Callable[[], str]  # The converted source, for the "python" stage.
    # The file and syntax tree of each function in it.
    converted: tuple[tuple[str, ast.AST], ...] = ()
    assembly: Assembly | None = None  # Without one, a call returns `result_tree` of arrays.
    # The updated inputs whose updates only the caller would see, each with the line of one.
    unread_updates: Mapping[int, Location | None] = field(default_factory=dict)
    passes: tuple[object, ...] = ()  # Those of the compiled functions that are inlined in it.
    # Why, and at which line, Python might get a more exact answer from sizes that are constants.
    for_fixed_sizes: tuple[str, Location | None] | None = None
    largest_size: int | None = None  # It might also from any size that is larger than this.
    stacks: tuple[CallStack, ...] = ()
    state_use: StateUse = StateUse()
    # What a call raises if it is given an array of such a type.
    refused_arguments: Mapping[type, Error] = field(default_factory=dict)
