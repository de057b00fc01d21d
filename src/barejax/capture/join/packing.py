"""Values to arrays that JAX can choose from or carry, and back, as their kind lays them out."""

import typing
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.arrays.copies import fresh
from barejax.capture.join import stacks
from barejax.capture.join.abstract import (
    AbstractValue,
    Array,
    Either,
    OneOf,
    Opaque,
    Optional,
    Tree,
    is_resized,
)
from barejax.capture.join.describing import describe
from barejax.capture.join.items import FLAG
from barejax.capture.join.joining import promoted
from barejax.capture.join.structures import Stacked, children_of
from barejax.capture.state import allocation, intervals, meaning, numbers, symbols, tagging, widths
from barejax.capture.state.failures import check
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.owners import Heap, Slot
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import (
    NOTHING,
    SCALAR,
    Choice,
    Contents,
    Maybe,
    Operand,
    Poison,
    Tagged,
    Tracer,
    cast,
    default_dtype,
    is_array,
    is_integer,
    is_kind,
    is_same,
)
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import aval_of, dtypes

_NUMBER = Array(NOTHING, (), np.dtype(np.int32), False)
_COLUMN = "column"

# Where a value is: the identity of its slot, and then the way into the containers there.
Place: TypeAlias = tuple[Hashable, ...]


def index_kind() -> Array:
    return Array(NOTHING, (), default_dtype(int), False)


class Leaf(NamedTuple):
    """An array with axes among the values. An `ArrayLayout` says what the join carries for it."""

    place: Place
    kind: Array
    value: object  # An array, a number that fills one, or NOTHING.
    is_column: bool  # Of a list of run-time length.
    pending: Slot | None  # The slot, if it holds what a function will return.


@dataclass
class Packed:
    """What one path gives a join."""

    is_dry: bool = False  # Only the leaves are wanted, and no columns.
    arrays: list[jax.Array] = field(default_factory=list)
    kinds: list[Array] = field(default_factory=list)
    values: list[object] = field(default_factory=list)  # What each array was made from.
    leaves: dict[Place, Leaf] = field(default_factory=dict)
    containers: list[object] = field(default_factory=list)
    plain: int = 0  # How many of the arrays come before those for the leaves.

    def add(self, value: object, kind: Array, source: object = None) -> None:
        if self.is_dry:
            return
        if is_integer(value) and is_kind(kind, "iu") and source is None:
            if widths.may_not_fit(value, kind.dtype) and kind.dtype.itemsize < 4:
                tagging.tag(kind.union)
            _check_fits(value, kind.dtype)
        operand = _blank(kind) if value is NOTHING else typing.cast(Operand, value)
        self.arrays.append(kind.convert(operand))
        self.kinds.append(kind)
        self.values.append(value if source is None else source)


def _check_fits(value: Any, dtype: np.dtype) -> None:
    """A Python integer takes the type that other paths have, which may be narrower."""
    cause = f"this Python integer does not fit in the {dtype} that it is on other paths"
    error = CompileError(cause, caller_location(), "Convert the other value with `int(...)`.")
    if type(value) is int and widths.may_not_fit(value, dtype):
        raise error
    is_weak = isinstance(value, Tracer) and aval_of(value).weak_type and value.dtype != dtype
    if numbers.facts(value).is_python:
        widths.require_fit(value, dtype, lambda: error)
    elif is_weak and not numbers.fits(value, dtype):
        check(cast(cast(value, dtype), value.dtype) != value, lambda: error)


def _number_kind(kind: Any) -> Array:
    return Array(NOTHING, (), kind.inner.dtype, kind.inner.weak)


def pack(
    kind: AbstractValue, value: object, packed: Packed, place: Place, pending: Slot | None
) -> None:
    """Adds to `packed` the parts of `value` that differ between paths."""
    if kind.origin is not NOTHING:
        return
    if isinstance(value, Tagged) and not isinstance(kind, Either | Optional):
        value = value.as_one()
    if isinstance(kind, Either):
        _pack_types(kind, value, packed)
    elif isinstance(kind, Optional):
        pack(kind.inner, _pack_presence(kind, value, packed), packed, place, pending)
    elif isinstance(kind, OneOf):
        packed.add(_option_number(kind, value), _NUMBER)
    elif isinstance(kind, Tree):
        packed.containers.append(value)
        is_list = isinstance(kind.structure, Stacked)
        if is_list and packed.is_dry:
            return
        if value is NOTHING or (
            is_list and any(isinstance(x.origin, Poison) for x in kind.children)
        ):
            children = [NOTHING] * len(kind.children)
        elif is_list:
            children = stacks.columns(value, kind.structure.layout, kind.children)
        else:
            children = children_of(value, kind.structure)
        for number, (child_kind, child) in enumerate(zip(kind.children, children)):
            pack(child_kind, child, packed, _within(place, kind, number), pending)
    elif isinstance(kind, Array) and kind.shape:
        packed.leaves[place] = Leaf(place, kind, value, place[-1] is _COLUMN, pending)
    elif isinstance(kind, Array):
        packed.add(value, kind)


def _pack_types(kind: Either, value: object, packed: Packed) -> None:
    given = value.options if isinstance(value, Tagged) else () if value is NOTHING else (value,)
    kinds = [typing.cast(Array, describe(x)) for x in given]
    places = [next(k for k, x in enumerate(kind.options) if x.has_type_of(y)) for y in kinds]
    if isinstance(value, Tagged):
        packed.add(_renumbered(value.index, places), _NUMBER)
    else:
        packed.add(places[0] if places else 0, _NUMBER)
    by_place = dict(zip(places, given))
    for place, option in enumerate(kind.options):
        packed.add(by_place.get(place, NOTHING), option)


def _renumbered(index: jax.Array, places: list[int]) -> jax.Array:
    return index if places == list(range(len(places))) else jnp.array(places)[index]


def _promote(number: Tagged) -> jax.Array:
    kind = promoted(typing.cast(Either, describe(number)))
    options = []
    for place, option in enumerate(typing.cast(tuple[jax.Array, ...], number.options)):
        # Only the chosen one may fail a check.
        chosen = jax.lax.select(number.index == place, option, jax.lax.full_like(option, 0))
        known = numbers.facts(option)
        numbers.note(chosen, is_python=known.is_python, bounds=known.bounds)
        if is_kind(kind, "iu"):
            _check_fits(chosen, kind.dtype)
        options.append(tagging.promote(chosen, kind.dtype, kind.weak))
    return replace(kind, union=None).held(jax.lax.select_n(number.index, *options))


def _within(place: Place, kind: Tree, child: int) -> Place:
    return (*place, child, _COLUMN) if isinstance(kind.structure, Stacked) else (*place, child)


def _blank(kind: Array) -> Contents:
    is_extended = dtypes.issubdtype(kind.dtype, dtypes.extended)
    return jnp.zeros(kind.least_shape, kind.dtype) if is_extended else np.zeros((), kind.dtype)


def _option_number(kind: OneOf, value: object) -> object:
    if not isinstance(value, Choice):
        return next((i for i, option in enumerate(kind.options) if is_same(option, value)), 0)
    return _renumbered(value.index, [_option_number(kind, x) for x in value.options])  # type: ignore[misc]


def _pack_presence(kind: Optional, value: object, packed: Packed) -> object:
    """Packs whether `value` is there, and returns what is."""
    number: object = NOTHING
    if isinstance(value, Maybe) and value.absent is kind.absent:
        present, value, number = value.present, value.value, value.number
    elif kind.absent is SCALAR:
        present = is_array(value)
        number = NOTHING if present else value
        value = NOTHING if is_resized(kind) and not present else value
    else:
        present = value is not kind.absent and value is not NOTHING
        value = value if present else NOTHING
    packed.add(present, FLAG)
    if kind.absent is SCALAR:
        packed.add(number, _number_kind(kind))
    return value


class Unpacker:
    """Builds values from the arrays that a join gives, each with an identity of its own."""

    def __init__(
        self,
        arrays: Iterable[jax.Array],
        like: Packed,  # Any path.
        loop: Speculation | None = None,
        is_deferred: bool = False,  # `jax.jit` would know which path is taken.
        from_data: Container[int] = (),  # The positions that unrolling `loop` would leave traced.
    ) -> None:
        self.arrays = [symbols.measured(array) for array in arrays]
        self.containers: list[object] = []
        self.handles: Mapping[Place, Contents] = {}  # Those of the leaves.
        self.bounds: Mapping[int, Bounds] = {}  # Closer than their kinds', by position.
        self._loop, self._from_data, self._taken = loop, from_data, 0
        self._plain, self._is_deferred, self._sources = like.plain, is_deferred, like.values

    def for_leaves(self) -> Iterator[jax.Array]:
        return iter(self.arrays[self._plain :])

    def take(self) -> jax.Array:
        self._taken += 1
        return self.arrays[self._taken - 1]

    def unpack(self, kind: AbstractValue, place: Place, label: str) -> object:
        heap = Heap.current()
        if isinstance(kind, Opaque) or kind.origin is not NOTHING:
            heap.indirect |= isinstance(kind.origin, Poison)
            return kind.origin
        if isinstance(kind, Tree):
            return self._unpack_tree(kind, place, label)
        if isinstance(kind, Array) and kind.shape:
            return self.handles[place]
        position, array = self._taken, self.take()
        if isinstance(kind, Optional):
            heap.indirect = True
            number = self.take() if kind.absent is SCALAR else None
            value = self.unpack(kind.inner, place, label)
            return Maybe(value, array, kind.absent, label, caller_location(), number)
        if isinstance(kind, Either):
            heap.indirect = True
            options = tuple(self.unpack(option, place, label) for option in kind.options)
            cause = f"the type of {label} depends on the path taken"
            poison = Poison(cause, "Give it one type on every path.", caller_location())
            return Tagged(options, array, poison, _promote)
        if isinstance(kind, OneOf):
            heap.indirect = True
            return Choice(kind.options, array, kind.poison)
        assert isinstance(kind, Array)
        # JAX hands back the very array that went in, where a loop or branch leaves it alone.
        own = fresh(array) if numbers.is_noted(array) else array
        if kind.bounds and position in self.bounds:
            kind = replace(kind, bounds=intervals.narrowed(kind.bounds, self.bounds[position]))
        source = self._sources[position] if position < len(self._sources) else None
        if axisless.is_axisless(source) and not axisless.is_input(source) and meaning.is_numpy():
            axisless.may_show(own, source)
        is_known = kind.is_exact and position not in self._from_data
        loop = self._loop if is_known and kind.is_python else None
        return numbers.amend(kind.held(own), loop=loop, is_deferred=is_known and self._is_deferred)

    def _unpack_tree(self, kind: Tree, place: Place, label: str) -> object:
        position = len(self.containers)
        self.containers.append(None)
        children = [
            self.unpack(child, _within(place, kind, number), label)
            for number, child in enumerate(kind.children)
        ]
        is_lost = isinstance(kind.structure, Stacked) and not all(map(is_array, children))
        lost = next((child for child in children if isinstance(child, Poison)), None)
        made = lost if is_lost else allocation.note(kind.structure.unflatten(children), kind.sites)
        self.containers[position] = made
        return made
