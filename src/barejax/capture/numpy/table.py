"""The table of the functions of NumPy and SciPy that compiled code can call.

An entry's function takes NumPy's parameters under NumPy's names, or those of them that we support.
The *role* of each says what the argument is turned into first. A parameter that has none must be
a constant. `evaluation` makes the call, and gives the result the types that NumPy would.
"""

import enum
import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypedDict, TypeVar, Unpack

import jax

from barejax.capture.state.session import unsupported
from barejax.capture.state.values import Contents, Operand
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim

_Function = TypeVar("_Function", bound=Callable[..., object])


class Role(enum.Enum):
    CONSTANT = "a static value"
    ARRAY = "an array of its own type"
    PROMOTED = "an array of the result's type"
    INEXACT = "an array of the result's precision, which is complex only if the argument is"
    COMMON = "an array of the type that holds all of the arguments with this role"
    INDICES = "an array of indices, which is NumPy's own if it is static"
    ARRAYS = "a sequence of arrays of their own types, or an array"
    OPERAND = "a number as it is, or an array"
    BOUND = "an operand that bounds a range, of which a rehearsal gets only the type and sign"
    SIZES = "a size or a tuple of sizes, with symbols for those that are traced"
    RAW = "the argument as it is"


Array: TypeAlias = Annotated[jax.Array, Role.ARRAY]
Promoted: TypeAlias = Annotated[jax.Array, Role.PROMOTED]
Inexact: TypeAlias = Annotated[jax.Array, Role.INEXACT]
Common: TypeAlias = Annotated[jax.Array, Role.COMMON]
Indices: TypeAlias = Annotated[Contents, Role.INDICES]
Arrays: TypeAlias = Annotated[Sequence[jax.Array], Role.ARRAYS]
Value: TypeAlias = Annotated[Operand, Role.OPERAND]
Bound: TypeAlias = Annotated[Operand, Role.BOUND]
Size: TypeAlias = Annotated[Dim, Role.SIZES]
Shape: TypeAlias = Annotated[Dim | Sequence[Dim], Role.SIZES]
Raw: TypeAlias = Annotated[Any, Role.RAW]  # Its structure depends on the other arguments.
Axes: TypeAlias = int | Sequence[int] | None


class Identity(enum.Enum):
    """How the result is related to the first argument."""

    NEW = "a new array, unless NumPy's result for the stand-ins is a view"
    COPY = "a new array with the same items"
    CONVERSION = "the same array, if `dtype`, `order` and `copy` allow"
    TRANSPOSE = "a view with the axes in another order"
    FLIP = "a view with some axes reversed"
    RESHAPE = "a view, if strides can describe it"
    RAVEL = "a view, if the items are contiguous"
    VIEW = "a view that cannot be assigned to"
    SUBSCRIPT = "the views that the function's subscripts select"
    UPDATE = "None, and the argument gets the items that the function gives"
    CONSTANT = "a static value"
    PYTHON = "whatever the function gives, which is converted as the user's code is"


class Traits(TypedDict, total=False):
    identity: Identity
    needs_items: bool
    is_arithmetic: bool
    is_rehearsed: bool
    checks_itself: bool
    order: str


@dataclass(frozen=True)
class Entry:
    name: str  # As in "numpy.linalg.solve".
    function: Callable[..., Any]
    listed_roles: Mapping[str, Role] | None = None  # None if the annotations have them.
    identity: Identity = Identity.NEW
    # JAX traces it on a size that may be 0, but its derivative or our algorithm needs items.
    needs_items: bool = False
    is_arithmetic: bool = False  # NumPy would report its floating-point errors.
    is_rehearsed: bool = True
    # Stand-ins for symbolic sizes may not suit its other arguments. It can do without them.
    checks_itself: bool = False
    order: str = "K"  # The layout that it asks for, if it has no parameter for that.

    @functools.cached_property
    def roles(self) -> Mapping[str, Role]:
        if self.listed_roles is not None:
            return self.listed_roles
        parameters = inspect.signature(self.function).parameters
        return {name: _role_in(parameter.annotation) for name, parameter in parameters.items()}

    @property
    def original(self) -> Any:
        """The library's own function. None if its version has none, or it is not imported."""
        module, _, name = self.name.rpartition(".")
        if (ufunc := ENTRIES.get(module)) is not None:
            return getattr(ufunc.original, name)
        return vars(sys.modules[module]).get(name) if module in sys.modules else None

    @property
    def label(self) -> str:
        return self.name.replace("numpy.", "np.", 1)


def _role_in(annotation: object) -> Role:
    if isinstance(annotation, Role):
        return annotation
    roles = (_role_in(part) for part in typing.get_args(annotation))
    return next((role for role in roles if role is not Role.CONSTANT), Role.CONSTANT)


ENTRIES: dict[str, Entry] = {}


def _full_names(names: str) -> list[str]:
    return [name if name.startswith("scipy.") else f"numpy.{name}" for name in names.split()]


def add(entry: Entry) -> None:
    if entry.name in ENTRIES:
        raise ValueError(f"{entry.name} has an entry already")
    ENTRIES[entry.name] = entry


def implements(names: str, **traits: Unpack[Traits]) -> Callable[[_Function], _Function]:
    """Decorates the function for each of `names`. Its annotations give the roles."""

    def register(function: _Function) -> _Function:
        for name in _full_names(names):
            add(Entry(name, function, **traits))
        return function

    return register


def namesakes(names: str, parameters: str = "", **traits: Unpack[Traits]) -> None:
    """Enters functions that JAX's namesakes compute. `parameters` are as in "a:promoted axis"."""
    pairs = (word.partition(":") for word in parameters.split())
    roles = {name: Role[(role or "constant").upper()] for name, _, role in pairs}
    for name in _full_names(names):
        add(Entry(name, functools.partial(_call_namesake, name), roles, **traits))


def _call_namesake(name: str, /, *args: object, **kwargs: object) -> object:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(f"jax.{module}"), function)(*args, **kwargs)


def find(callee: object) -> Entry | None:
    """The entry for one of the libraries' functions."""
    return _by_identity(len(sys.modules), len(ENTRIES)).get(id(callee))


@functools.lru_cache(maxsize=1)
def _by_identity(*counts: int) -> dict[int, Entry]:
    """SciPy's modules are slow to import, so their entries wait until the program has done that."""
    return {id(entry.original): entry for entry in ENTRIES.values() if entry.original is not None}


def no_entry(name: str) -> CompileError:
    return unsupported(
        f"`{name}` cannot take run-time values in compiled code",
        "Write it with the functions in docs/numpy.md, or call it through `jax.pure_callback`.",
    )


def no_parameter(label: str, name: str) -> CompileError:
    return unsupported(
        f"`{label}` cannot take `{name}` in compiled code",
        "Leave it out, or write this with other functions.",
    )
