"""Decides which of the arrays and numbers that a survey has found become inputs of the code.

A value that is compiled in is free to read and can be folded, but a change to it costs a
compilation, and its guard reads all of it on every call.
"""

import copy
import enum
import functools
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, FunctionType, MethodType
from typing import NamedTuple

import jax
import numpy as np

from barejax.capture.encoded.making import is_encodable, paths
from barejax.capture.state.outer import Kept
from barejax.core import jax_internals
from barejax.core.sources import Guard, Source, Step, Test
from barejax.jitted.outer import guards
from barejax.jitted.outer.survey import LONG, Link, Node, Survey, is_list_of_numbers

_LARGE_BYTES = 1024
_NAMES = 2  # The changes of a string after which it is taken for data.


class Role(enum.Enum):
    """What an input is to the function, which decides its type under JAX's meaning."""

    ARGUMENT = "it has JAX's width"
    OUTER = "it stays Python's or NumPy's, with all of its bits"
    WRITTEN = "it is an outer array that the function stores to, and is taken as an argument is"
    MEMORY = "it is the state of an object, and has the type that it comes in"


class Input(NamedTuple):
    source: Source
    role: Role = Role.ARGUMENT


class Caution(enum.IntEnum):
    """How much stays compiled in although it changes, since the function needs it static."""

    NONE = 0
    TEXT = 1
    INTEGERS = 2
    ALL = 3


@dataclass
class History:
    """What earlier calls and traces of a function have shown."""

    caution: Caution = Caution.NONE
    changes: Counter[Source] = field(default_factory=Counter)
    written: set[Source] = field(default_factory=set)
    memories: list[Source] = field(default_factory=list)
    functions: dict[int, FunctionType] = field(default_factory=dict)  # A survey would miss them.
    attributes: set[str] = field(default_factory=set)  # And these, which no code names.
    is_reflective: bool = False  # Unconverted code has been given one of the user's objects.
    restless: set[Source] = field(default_factory=set)  # They have changed during a trace.
    kept: Kept = field(default_factory=Kept)

    def copy(self) -> "History":
        return History(**{name: copy.copy(part) for name, part in vars(self).items()})

    def add_input(self, source: Source) -> None:
        """Notes that the function stores to the array at `source`."""
        if source.step is Step.CALL:
            self.memories.append(source)
        else:
            self.written.add(source)


def list_as_array(items: list[object]) -> np.ndarray:
    if not is_list_of_numbers(items):
        raise TypeError("this is no longer a list of numbers")
    return np.array(items, type(items[0]))


def input_sources(node: Node) -> list[Source]:
    """Where the arrays and numbers are that the code gets for `node`."""
    if is_encodable(node.value):
        return [functools.reduce(_step, path, node.source) for path in paths(node.value)]
    return [node.source.then(Step.CALL, list_as_array) if type(node.value) is list else node.source]


def _step(source: Source, step: object) -> Source:
    return source.then(Step.INDEX if isinstance(step, str) else Step.CALL, step)


def unreplaceable(survey: Survey) -> set[int]:
    """The ids of the nodes that some code may reach without passing a shadow."""
    found = [
        node
        for node in survey.nodes
        if node.is_opaque
        or any(x.owner is None and x.source.step is not Step.VALUE for x in node.links)
        if not _is_looked_up(node)
    ]
    return set(map(id, descendants(found)))


def descendants(nodes: Iterable[Node]) -> Iterator[Node]:
    """`nodes`, and all that they hold."""
    found = list(nodes)
    seen = set(map(id, found))
    for node in found:
        found += {id(x): x for x in node.children if id(x) not in seen}.values()
        seen.update(map(id, node.children))
    return iter(found)


def _is_looked_up(node: Node) -> bool:
    """Whether converted code looks up the shadow of `node`, however it has got there."""
    value, is_constant = node.value, node.source.is_constant
    is_globals = type(value) is dict and node.is_namespace and is_constant
    is_called = callable(value) and not node.is_opaque and is_constant
    return is_globals or is_called or type(value) in (CellType, MethodType)


def is_log(node: Node, survey: Survey) -> bool:
    """Whether `node` is a list that the code only adds to, so that its items do not matter."""
    names = set(map(_name_of, node.links))
    is_added_to = names <= survey.added_to and names.isdisjoint(survey.reads)
    return type(node.value) is list and is_added_to and not survey.is_reflective


def _name_of(link: Link) -> object:
    """The name of the variable or attribute that `link` is."""
    if link.owner is not None and link.source.name:
        return link.source.name.strip("`").rpartition(".")[2]
    return None if isinstance(link.owner, dict | list | tuple | deque) else link.key


def role_of(node: Node, history: History) -> Role | None:
    """None if `node` is compiled in."""
    value, link = node.value, node.links[0]
    if not _has_type(value):
        return None
    if isinstance(value, str | bytes):  # A short one that seldom changes is likely to be a name.
        is_data = len(value) > LONG or history.changes[node.source] > _NAMES
        return Role.ARGUMENT if is_data and history.caution < Caution.TEXT else None
    if link.is_argument:
        return Role.ARGUMENT
    if isinstance(value, np.ndarray | np.void) and is_encodable(value):
        return Role.WRITTEN if history.caution < Caution.ALL else None
    if isinstance(value, jax.core.Tracer):
        return Role.ARGUMENT if link.source.root.step is Step.VALUE else None
    if node.source in history.written or node.is_kept:
        return Role.WRITTEN
    changes = history.changes[node.source]
    if isinstance(value, int | np.integer) and not is_encodable(
        value
    ):  # It may be a size, for which constants are faster.
        return Role.OUTER if changes > 1 and history.caution < Caution.INTEGERS else None
    is_large = isinstance(value, np.ndarray) and value.nbytes > _LARGE_BYTES and not link.in_library
    is_wanted = is_large or changes or link.is_unsettled
    return Role.OUTER if is_wanted and history.caution < Caution.ALL else None


def caution_against(node: Node, role: Role) -> Caution | None:
    """The least caution under which `node`, an input, would be compiled in."""
    if isinstance(node.value, str | bytes):
        return Caution.TEXT
    if is_encodable(node.value):
        return None if role is Role.ARGUMENT else Caution.ALL
    if role is not Role.OUTER:
        return None
    return Caution.INTEGERS if isinstance(node.value, int | np.integer) else Caution.ALL


def _has_type(value: object) -> bool:
    if is_encodable(value):
        return not isinstance(value, np.ndarray) or value.ndim > 0
    if type(value) is list:
        is_wide = is_list_of_numbers(value) and type(value[0]) is int
        return is_list_of_numbers(value) and not (is_wide and max(map(abs, value)) >= 2**63)
    if isinstance(value, np.ndarray):
        return type(value) in (np.ndarray, np.memmap) and jax_internals.is_jax_dtype(value.dtype)
    if isinstance(value, np.void):
        return False
    return type(value) is not int or -(2**63) <= value < 2**63


def input_guards(node: Node) -> Iterator[Guard]:
    if type(node.value) is list:
        yield Guard(input_sources(node)[0], Test.TYPE, np.ndarray)
    else:
        yield Guard(node.source, Test.TYPE, type(node.value))
    if is_encodable(node.value) and (dtype := getattr(node.value, "dtype", None)) is not None:
        yield Guard(node.source.then(Step.ATTRIBUTE, "dtype"), Test.IS, dtype, dtype.__eq__)


def static_guards(node: Node) -> Iterator[Guard]:
    """What keeps a variable that has been compiled in from going stale."""
    source, value = node.source, node.value
    if isinstance(value, np.ndarray):
        yield from guards.same_array(source, value)
    elif isinstance(value, np.void):
        yield from guards.same_array(source.then(Step.CALL, np.asarray), np.asarray(value))
    elif type(value) is list:
        is_whole = is_list_of_numbers(value) or (
            len(value) > LONG and not node.links[0].is_argument
        )
        yield Guard(source, Test.TYPE, list)
        yield guards.same_items(source, value) if is_whole else guards.length(source, len(value))
    elif not source.is_constant:
        yield (
            guards.equal(source, value) if guards.is_atom(value) else Guard(source, Test.IS, value)
        )
