"""The types of value that capture tells apart, and the proxies that a join leaves in a variable.

A variable holds an `object`. If that is an array it is a `Handle`, whose items may be out of date,
and `arrays.reading.read` gives its `Contents`.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, TypeAlias, TypeGuard, overload

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from barejax.capture.state.restart import mendable
from barejax.capture.state.session import unsupported
from barejax.core import jax_internals
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Dim, aval_of, core, dim_variables, dtypes

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Tracer: TypeAlias = core.Tracer
Dimension: TypeAlias = jax_internals.Dimension
Contents: TypeAlias = jax.Array | np.ndarray  # An array's items at one point of the program.
Integer: TypeAlias = int | Dimension | jax.Array
Flag: TypeAlias = bool | jax.Array
Operand: TypeAlias = ArrayLike | Dimension  # A number, a size or contents: what arithmetic takes.
Length: TypeAlias = Integer | float  # Of something to iterate over. The only float is infinity.
PYTHON_NUMBERS = (bool, int, float, complex)
ARRAYS = (Tracer, np.ndarray, jax.Array)
_EQUAL_IS_SAME = (bytes, range, np.dtype, frozenset, slice)


class Typed(Protocol):
    """An array, a scalar of NumPy's or JAX's, or the type of one."""

    @property
    def dtype(self) -> np.dtype: ...


class Handle(Protocol):
    """An array as a variable holds it. Its type is good, but only `read` gives its items now."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...


class _Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND = _Marker("UNBOUND")
NOTHING = _Marker("NOTHING")  # A value that no path reads. It joins with anything.
SCALAR = _Marker("SCALAR")
RETURNED = _Marker("RETURNED")  # Takes the place of a pending result that has been handed over.


class Compound:
    """A value that is made of others, any of which may be traced."""

    parts: tuple[Any, ...]


class Wrapping:
    """A container that keeps its items in an ordinary one, which libraries get in its place."""

    contents: Collection[object]


class Emulated:
    """A container in its run-time form: a polyfill that keeps the items in lists and arrays."""

    emulates: ClassVar[type]

    def _refuse(self, *_: object) -> NoReturn:
        raise unsupported(
            f"this cannot be done with a {self.emulates.__name__} whose items are known only at "
            "run time",
            "Loop over it with `for`, or make a list or an array of its items.",
        )

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(self.emulates, name):
            raise AttributeError(f"'{self.emulates.__name__}' object has no attribute '{name}'")
        self._refuse()

    __format__ = __repr__ = __array__ = _refuse


class Pool:
    """Where many lists or arrays keep their items: see `dynamic.pools`."""

    sites: frozenset[frozenset[Hashable]]
    items: list[Any]


class InPool(Compound):
    """A list or an array in a pool. It never changes, and its parts are integers."""

    def __init__(self, pool: Pool, parts: tuple[Integer, ...]) -> None:
        self.pool, self.parts = pool, parts

    def unboxed(self) -> object:
        """What the program gets for it, as an item of a list."""
        return self


class Stream:
    """A generator in its run-time form. It hands each item to one loop's body, as a callback."""

    def __init__(self, produce: Callable[[Callable[[object], Flag]], object]) -> None:
        # The callback says whether to stop. None once a loop has run it.
        self.produce: Callable[[Callable[[object], Flag]], object] | None = produce
        self.is_exhausted = False

    def __iter__(self) -> NoReturn:
        raise unsupported(
            "a generator with run-time control can be given to only one loop, or to one call of "
            "`next`, `list`, `sum` or the like",
            "Collect its items with `list(...)` first.",
        )

    __next__ = __iter__


class Counted:
    """A source of `length` items, as a loop over it starts."""

    length: Any


def is_uncounted(value: object) -> bool:
    """Whether `value` has a traced number of items, and is no array or list."""
    if isinstance(value, Emulated | Stream):
        return True
    return isinstance(value, Counted) and is_traced(value.length)


class Proxy:
    """Takes the place of a value that depends on the path taken.

    Converted code looks through it. Other code must not mistake it for a value, and is refused.
    """

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise unsupported(
            "this value's type depends on the path taken, and it reached unconverted code",
            "Give the variable a value of one type on every path.",
        )

    __bool__ = __eq__ = __hash__ = __iter__ = __len__ = __array__ = _refuse


@dataclass(frozen=True, eq=False)
class Maybe(Proxy):
    """An optional: `value` where `present` holds, and elsewhere unbound, None or `number`."""

    value: Any
    present: Flag
    absent: object
    label: str
    location: Location | None = None  # Where the paths met.
    number: Any = None  # It also fills `value`, unless the size of that comes from the data.


@dataclass(frozen=True, eq=False)
class Poison(Proxy):
    """A value that cannot be had. It is an error only if the program reads it."""

    cause: str
    remedy: str
    location: Location | None = None
    mends: frozenset[Hashable] = frozenset()  # Features with which it might be had.

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        error = CompileError(self.cause, self.location or caller_location(), self.remedy)
        raise mendable(error, self.mends)

    def read(self) -> NoReturn:
        self._refuse()

    __bool__ = __eq__ = __hash__ = __iter__ = __len__ = __array__ = _refuse


@dataclass(frozen=True, eq=False)
class Choice(Proxy):
    """One of some static values that are not numbers, chosen by the traced `index`."""

    options: tuple[object, ...]
    index: jax.Array
    poison: Poison  # For what cannot be done case by case.

    def as_one(self) -> object:
        """What takes its place where it cannot be used case by case."""
        return self.poison


@dataclass(frozen=True, eq=False)
class Tagged(Choice):
    """A number whose type depends on the path: its options are a traced number of each type."""

    promote: Callable[["Tagged"], jax.Array]

    def as_one(self) -> object:
        return self.promote(self)


@dataclass(frozen=True, eq=False)
class Rows(Proxy):
    """What a list of traced length holds in place of its items."""

    value: tuple[
        Any, ...
    ]  # For each array in an item, an array with a row for each item; or poison.
    layout: Any

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise unsupported(
            "the length of this list changes at run time while its items are handed out",
            "Loop over a copy of the list, or use `while` with an index.",
        )

    __bool__ = __eq__ = __hash__ = __iter__ = __len__ = __array__ = _refuse


@dataclass(frozen=True, eq=False)
class GrowingList(Proxy):
    """How converted code sees a list that holds `Rows`, so that nothing takes it for a list."""

    value: list[Any]  # Its `Rows`, until it is given items again.

    def refusal(self) -> CompileError:
        return unsupported(
            "this cannot be done with a list whose length is known only at run time",
            "Make it an array with `np.array` or `jnp.array`, or loop over it with `for`.",
        )

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self.refusal()

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value, name)

    __bool__ = __eq__ = __ne__ = __hash__ = __iter__ = __len__ = __array__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __contains__ = __getitem__ = __delitem__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __format__ = __str__ = _refuse


def is_growing(value: object) -> TypeGuard[list[Any]]:
    return type(value) is list and bool(value) and type(value[0]) is Rows


def is_plain_sequence(value: object) -> TypeGuard[list[object] | tuple[object, ...]]:
    """Whether `value` is a list or a tuple, and not of a subclass."""
    return type(value) in (list, tuple)


def is_traced(value: object) -> "TypeIs[Tracer | Dimension]":
    return isinstance(value, Tracer | Dimension)


def is_from_data(size: object) -> bool:
    """Whether `size` has a symbol that no argument's shape gives a value."""
    names = dim_variables(size) if isinstance(size, Dimension) else ()
    return any(name.startswith("_size") for name in names)


def holds_traced(value: object) -> bool:
    if isinstance(value, list | tuple | dict | deque):
        return any(map(holds_traced, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Compound) and not isinstance(value, Emulated):
        return holds_traced(value.parts)
    return isinstance(value, Tracer | Dimension | Rows | GrowingList | Emulated)


def is_array(value: object) -> TypeGuard[Handle]:
    """Whether `value` has items, and so an identity that a write can be seen through."""
    return isinstance(value, ARRAYS) and bool(is_numeric(value)) and bool(value.shape)


def is_contents(value: object) -> TypeGuard[Contents]:
    """`is_array`, for a value that has been read."""
    return is_array(value)


def is_traced_array(value: object) -> TypeGuard[jax.Array]:
    """Whether `value`, which has been read, is an array of traced items."""
    return isinstance(value, Tracer) and is_array(value)


def is_numeric(value: object) -> TypeGuard[Operand]:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind not in "OSUMm" and value.dtype.names is None
    if isinstance(value, Tracer):
        return isinstance(value.aval, core.ShapedArray)
    return (
        type(value) in PYTHON_NUMBERS
        or isinstance(value, jax.Array | Dimension)
        or _is_literal(value)
    )


def has_own_arithmetic(value: object) -> bool:
    """Whether `value` converts to an array, and yet acts otherwise, as `np.matrix` does."""
    kind = type(value)
    if not hasattr(kind, "__array__") or isinstance(value, np.generic | jax.Array):
        return False
    usual = {name: getattr(np.ndarray, name) for name in ("__add__", "__mul__", "sum")}
    return any(getattr(kind, name, method) is not method for name, method in usual.items())


def _is_literal(value: object) -> bool:
    return type(value).__module__.startswith("jax.") and isinstance(value, PYTHON_NUMBERS)


def is_integer(value: object) -> TypeGuard[Integer]:
    """Whether `value` can be an index."""
    if isinstance(value, ARRAYS):
        return not value.shape and is_kind(value, "iu")
    return isinstance(value, int | np.integer | Dimension) and not isinstance(value, bool)


def is_kind(array: Typed, kinds: str) -> bool:
    return getattr(array.dtype, "kind", "V") in kinds


def default_dtype(kind: DTypeLike) -> np.dtype:
    return dtypes.canonicalize_dtype(kind)


def cast(value: Operand, dtype: DTypeLike, weak: bool = False) -> jax.Array:
    value = traceable(value)
    if isinstance(value, Tracer) and (value.dtype, aval_of(value).weak_type) == (dtype, weak):
        return value
    if dtypes.issubdtype(dtype, dtypes.extended):
        return value  # type: ignore[return-value]
    if default_dtype(dtype) == (dtype := np.dtype(dtype)):
        return jax_internals.convert_element_type(value, dtype, weak)
    with jax.enable_x64(True):
        return jax_internals.convert_element_type(value, dtype, weak)


def like(value: Operand, array: Handle) -> jax.Array:
    """`value`, as the type of the items of `array`."""
    dtype: Any = (
        array.dtype if isinstance(array, Tracer) else dtypes.canonicalize_dtype(array.dtype, True)
    )
    return cast(value, dtype, bool(getattr(array, "weak_type", False)))


@overload
def traceable(value: jax.Array | Dimension) -> jax.Array: ...
@overload
def traceable(value: np.ndarray) -> Contents: ...
@overload
def traceable(value: Integer) -> int | jax.Array: ...
@overload
def traceable(value: Operand) -> ArrayLike: ...
@overload
def traceable(value: object) -> object: ...
def traceable(value: object) -> object:
    """`value` for a JAX operation. A uniform NumPy array need not be stored in the program."""
    if isinstance(value, Dimension):
        return value.dimension_as_value()
    if isinstance(value, np.ndarray) and value.size > 1 and is_kind(value, "biufc"):
        words = np.ascontiguousarray(value).reshape(-1, 1).view(np.uint8)
        if (words[-1] == words[0]).all() and (words == words[0]).all():
            return jax.lax.full(value.shape, value.flat[0], default_dtype(value.dtype))
    return value


def type_text(shape: Sequence[Dim], dtype: object) -> str:
    return f"{dtype}[{', '.join('?' if is_from_data(size) else str(size) for size in shape)}]"


@dataclass
class Progression:
    """The record of a `range` whose bounds may be traced."""

    start: Integer
    step: Integer
    length: Length


def is_same(a: object, b: object) -> bool:
    """Whether either can stand for the other, as 1 cannot for 1.0, nor 0.0 for -0.0."""
    if a is b:
        return a is not NOTHING
    if type(a) is not type(b):
        return False
    if isinstance(a, (*PYTHON_NUMBERS, np.generic, Dimension)):
        return repr(a) == repr(b)
    if isinstance(a, str):  # A string that shows traced values would refuse `==`.
        return str.__eq__(a, b)
    return isinstance(a, _EQUAL_IS_SAME) and bool(a == b)
