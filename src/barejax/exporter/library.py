"""What one export declares: its functions, the state that they share, and their entry points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import jax
import numpy as np

from barejax.backend.identifiers import Namer
from barejax.core import abi
from barejax.core.abi import Metadata
from barejax.core.errors import ArgumentError
from barejax.driver.lowered import Lowered
from barejax.exporter import names, services
from barejax.exporter.interface import STATUSES, Array, Interface

# What a library may declare once, after its name.
COMMON_SUFFIXES = ("state", "init", "error", "set_print", "print_hook", "print_stdio")


@dataclass(frozen=True)
class Field:
    """A member of the state's struct."""

    array: Array
    value: np.ndarray | None  # What `NAME_init` sets it to. None for zeros.


@dataclass(frozen=True)
class Routine:
    """One Python function. `fields` has the place in the struct of each input that is there."""

    lowered: Lowered
    interface: Interface
    fields: Mapping[int, int] = field(default_factory=dict)
    examples: tuple[object, ...] = ()  # For each input.
    argument_count: int = 0  # The inputs after these are outer state.
    outer_arrays: Mapping[str, np.ndarray | jax.Array] = field(
        default_factory=dict
    )  # By how Python names them.


@dataclass(frozen=True)
class Entry:
    """A C function that runs a Python one. Each has a twin that checks nothing."""

    name: str
    function: Routine
    takes_state: bool

    @property
    def unchecked(self) -> str:
        return f"{self.name}_unchecked"

    @property
    def fields(self) -> Mapping[int, int]:
        return self.function.fields if self.takes_state else {}

    @property
    def inputs(self) -> list[Array]:
        """Those that are parameters."""
        return [x for k, x in enumerate(self.function.interface.inputs) if k not in self.fields]

    @property
    def state_name(self) -> str:
        """That of the parameter. An input that is in the struct gives way."""
        interface = self.function.interface
        arrays = [array.name for array in (*self.inputs, *interface.outputs)]
        return Namer(*arrays, *(symbol.name for symbol in interface.symbols))("state")


@dataclass(frozen=True)
class Library:
    """With `is_named`, each function has a name of its own after the library's."""

    name: str
    functions: tuple[Routine, ...]
    fields: tuple[Field, ...] = ()
    is_named: bool = False

    def entries(self, function: Routine) -> list[Entry]:
        """The first holds the function's code."""
        own = function.interface.name
        if self.is_named:
            return [Entry(own, function, bool(self.fields))]
        step = [Entry(f"{own}_step", function, True)] if self.fields else []
        return [Entry(own, function, False), *step]

    @property
    def prints(self) -> bool:
        return any(services.prints(x.lowered.host_calls) for x in self.functions)

    def symbols_of(self, function: Routine) -> list[str]:
        entries = [name for x in self.entries(function) for name in (x.name, x.unchecked)]
        return [*entries, f"{function.interface.name}_workspace_size"]

    @property
    def common_symbols(self) -> list[str]:
        suffixes = ["error"] + ["init"] * bool(self.fields) + ["set_print"] * self.prints
        return [f"{self.name}_{suffix}" for suffix in suffixes]

    @property
    def symbols(self) -> list[str]:
        return [
            *(x for each in self.functions for x in self.symbols_of(each)),
            *self.common_symbols,
        ]

    def flat(self, name: str) -> "Library":
        """Its only function under another name, with no struct."""
        (only,) = self.functions
        return Library(name, (Routine(only.lowered, replace(only.interface, name=name)),))


def macros(name: str) -> list[str]:
    """What the header may define in capitals. No parameter or field can have such a name."""
    words = ["WORKSPACE_SIZE", "STACK_SIZE", "FIRST_FAILURE", *(x for x, _ in STATUSES.values())]
    return [f"BAREJAX_{name}_H", *(f"{name.upper()}_{word}" for word in words)]


def c_names(name: str) -> list[str]:
    """What a parameter must not hide from the functions of the kind "c"."""
    called = "fabs", "fabsf", "memcpy", "memmove", "memset", "sqrt", "sqrtf"
    return [
        *macros(name),
        *called,
        *(f"{name}_{x}" for x in ("state", "unchecked", "step_unchecked")),
    ]


def check_names(name: str, keys: Sequence[object]) -> None:
    """Refuses names of functions that would not give each C function a name of its own."""
    taken = {*macros(name), *(f"{name}_{suffix}" for suffix in COMMON_SUFFIXES)}
    for key in keys:
        problem = names.problem_with(f"{name}_{key}" if isinstance(key, str) and key else key)
        own = {f"{name}_{key}{suffix}" for suffix in ("", "_unchecked", "_workspace_size")}
        if not problem and (both := own & taken):
            problem = f"would be the second meaning of {min(both)}"
        if problem:
            raise ArgumentError(
                f"{key!r} cannot name a function of {name}: it {problem}",
                remedy="Choose another key in the dict of functions.",
            )
        taken |= own


def first_failures(facts: Sequence[Metadata]) -> Iterator[int]:
    """The code of each function's first failure. They share one table of messages."""
    code = abi.FIRST_FAILURE
    for each in facts:
        yield code
        code += len(each.failures)


def messages(facts: Sequence[Metadata]) -> list[str]:
    """The text of each code from zero up, and then that of every other code."""
    known = {0: "success"} | {code: text for code, (_, text) in STATUSES.items()}
    statuses = [known.get(code, "") for code in range(abi.FIRST_FAILURE)]
    return [*statuses, *(text for each in facts for text in each.failures), "unknown error code"]
