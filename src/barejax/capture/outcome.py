"""What a call from Python hands back: its result, and its changes to objects that outlive it.

The compiled code returns arrays and numbers. A *recipe* makes Python's objects of those, and of the
objects that the call has found at its sources.
"""

import copy
import enum
import functools
import itertools
import math
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from types import CellType
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from barejax.capture.arrays.reading import force, read
from barejax.capture.arrays.references import Reference, RootReference, reference_of
from barejax.capture.arrays.views import View
from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists
from barejax.capture.dynamic.pools import ListPool
from barejax.capture.join import stacks
from barejax.capture.join.structures import NULLABLE, Fields, Layout, nodes, take_apart
from barejax.capture.python import scalars
from barejax.capture.state import numbers, outer, owners, tagging, widths
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.outer import Known, Outer
from barejax.capture.state.owners import Snapshot
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    UNBOUND,
    Choice,
    Emulated,
    GrowingList,
    Handle,
    InPool,
    Maybe,
    Pool,
    Proxy,
    cast,
    is_array,
    is_growing,
    is_numeric,
    is_traced,
    traceable,
)
from barejax.core.captured import Assembly, Scalar
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import PyTreeDef
from barejax.core.sources import Source

# From the results of the compiled code, which the objects follow in reverse, to a value.
Recipe: TypeAlias = Callable[[Sequence[Any]], Any]

_NOTHING = deque[object](maxlen=0).append  # Gives None, and runs no bytecode.
_CONSTANTS = (str, bytes, type, range, enum.Enum, np.dtype, np.generic, *PYTHON_NUMBERS)


class Change(NamedTuple):
    """An object that the function has changed, with what it held at first."""

    known: Known
    before: Snapshot


class Outcome:
    """Collects the results that the compiled code must give for some recipes."""

    def __init__(
        self, returned: object, changes: Sequence[Change], location: Location | None
    ) -> None:
        stored = [list(owners.snapshot(change.known.held).values()) for change in changes]
        arrays = {id(x): x for x in map(reference_of, _arrays_in([returned, stored], set()))}
        self._changes = changes
        tagging.require_types(*stored)  # Later calls, and other code, will compute with these.
        counts = Counter(root for array in arrays.values() for root in array.roots())
        self._shared = {root for root, count in counts.items() if count > 1}
        self.results: list[object] = []
        self.scalars: list[Scalar] = []
        self._number_types: list[type] = []
        self._location = location
        self._objects: dict[Source, int] = {}
        self._arrays: dict[int, tuple[object, Recipe]] = {}  # By the id of a reference.
        self._open: set[int] = set()
        self._pools: dict[Pool, Recipe] = {}

    def assembly(self, result: Recipe) -> Assembly:
        updates = [self._update(*change) for change in self._changes]
        has_pools = bool(self._pools)

        def build(values: Sequence[object]) -> object:
            values = _Values(values) if has_pools else values
            for update in [update(values) for update in updates]:
                update()
            return result(values)

        # The usual results are built without any bytecode.
        quick = operator.itemgetter(result.position) if isinstance(result, _Item) else result
        is_lone = isinstance(result, _Item) and len(self.results) == 1 and not self._objects
        chosen = build if updates or has_pools else None if is_lone else quick
        return Assembly(
            chosen, tuple(self._objects)[::-1], tuple(self.scalars), tuple(self._number_types)
        )

    def as_in_jax(self, returned: object, leaf: Callable[[object], object]) -> Recipe:
        """The recipe for a pytree of arrays, each of which `leaf` makes ready."""
        tree: PyTreeDef
        leaves, tree = jax.tree.flatten(returned)
        first = len(self.results)
        for each in leaves:
            self._result(leaf(each), Scalar.NONE)
        return lambda values: tree.unflatten(values[first : first + len(leaves)])

    def recipe(self, value: object) -> Recipe:
        """How to make `value` as Python would have it. What existed before keeps its identity."""
        if isinstance(value, Maybe) and value.absent is None:
            present, held = self.recipe(value.present), self.recipe(value.value)
            return lambda values: held(values) if present(values) else None
        if isinstance(value, Choice):
            index, options = self.recipe(value.index), list(map(self.recipe, value.options))
            return lambda values: options[index(values)](values)
        value = force(value)
        if is_array(value):
            return self._array(value)
        if is_traced(value):
            return self._scalar(value)
        own = value.value if isinstance(value, GrowingList) else outer.shadow_of(value)
        if known := Outer.current().known.get(id(own)):
            return self._object(known.source)
        return self._contents(value)

    def _result(self, value: object, scalar: Scalar) -> Recipe:
        self.results.append(value)
        self.scalars.append(scalar)
        return _Item(len(self.results) - 1)

    def _object(self, source: Source) -> Recipe:
        return _Item(-1 - self._objects.setdefault(source, len(self._objects)))

    def _array(self, array: Any) -> Recipe:
        reference = reference_of(array)
        owner = reference.root.origin if isinstance(reference, RootReference) else array
        if known := Outer.current().known.get(id(owner)):
            return self._object(known.source)
        if id(reference) not in self._arrays:
            self._arrays[id(reference)] = reference, self._view_or_items(reference)
        return self._arrays[id(reference)][1]

    def _view_or_items(self, reference: Reference) -> Recipe:
        """A view stays one if the caller has another way to its items."""
        cases = {} if isinstance(reference, RootReference) else reference.cases
        views = {
            number: self._view(view)
            for number, view in cases.items()
            if id(view.root.origin) in Outer.current().known or view.root in self._shared
            if not view.overruns and widths.is_exact(view.root.read())
        }
        if len(views) == len(cases) == 1:
            return views.popitem()[1]
        own = self._items(reference) if len(views) < len(cases) or not cases else _NOTHING
        if not views:
            return own
        which = self._integer(reference.which)
        return lambda values: views.get(which(values), own)(values)

    def _items(self, reference: Reference) -> Recipe:
        with widths.wide() if widths.is_exact(items := reference.contents()) else nullcontext():
            items = traceable(widths.exact(items))
            items = cast(items, items.dtype) if isinstance(items, np.ndarray) else items
        return self._result(items, Scalar.NONE)

    def _integer(self, value: Any) -> Recipe:
        if not is_traced(value):
            return lambda _: value
        return self._result(cast(value, np.int64), Scalar.PYTHON)

    def _view(self, view: View) -> Recipe:
        base = self._array(view.root.origin)
        if view.is_root:
            return base
        frame, offsets, sizes, steps = (
            list(map(self._integer, integers))
            for integers in (
                view.frame or (),
                view.offsets,
                view.shape,
                [x.step for x in view.axes],
            )
        )
        alongs, is_writable = [axis.along for axis in view.axes], view.is_writable
        is_whole_step = all(type(axis.step) is int and axis.step == 1 for axis in view.axes)
        if (
            is_whole_step
            and is_writable
            and not frame
            and alongs == [k for k in range(len(offsets)) if k in alongs]
        ):
            return _sliced(base, offsets, dict(zip(alongs, sizes)))

        def make(values: Sequence[object]) -> np.ndarray:
            whole = base(values).reshape([n(values) for n in frame]) if frame else base(values)
            first = whole[tuple(slice(offset(values), None) for offset in offsets)]
            shape = [size(values) for size in sizes]
            strides = [
                0 if k is None or size < 2 else whole.strides[k] * n(values)
                for k, n, size in zip(alongs, steps, shape)
            ]
            return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=is_writable)

        return make

    def _scalar(self, value: Any) -> Recipe:
        tagging.require_values(value)
        known = numbers.facts(value)
        if not known.is_python:
            is_numpys = widths.is_exact(value) and not known.is_mutable
            self._number_types += [widths.exact(value).dtype.type] * is_numpys
            return self._result(widths.exact(value), Scalar.NUMPY if is_numpys else Scalar.NONE)
        self._number_types.append(kind := scalars.type_of(value))
        return self._result(cast(widths.exact(value), np.dtype(kind)), Scalar.PYTHON)

    def _contents(self, value: object) -> Recipe:
        """How to make a new object with what `value` holds."""
        if isinstance(value, GrowingList):
            return self._rows(value.value)
        if isinstance(value, Emulated):
            return self._emulated(value)
        if value is None:
            return _NOTHING
        if isinstance(value, _CONSTANTS):
            require_constant_text(value)
            self._number_types += [type(value)] * is_numeric(value)
            return lambda _: value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return functools.partial(_ignoring, value.copy().copy)
        if is_numeric(value):
            return self._result(value, Scalar.NONE)
        children, make = self._taken_apart(value)
        self._open.add(id(value))
        parts = list(map(self.recipe, children))
        self._open.remove(id(value))
        if type(value) is tuple and len(parts) > 1 and all(type(x) is _Item for x in parts):
            return operator.itemgetter(*(x.position for x in parts))  # type: ignore[attr-defined]
        return lambda values: make([part(values) for part in parts])

    def _taken_apart(self, value: Any) -> tuple[list[object], Callable[[list[object]], object]]:
        kind: Any = type(value)
        if kind in (set, frozenset, bytearray) and not any(map(is_traced, value)):
            return list(value), kind
        if isinstance(value, Encoded):
            return list(value.parts), functools.partial(value.build, value.form)
        if kind is deque:
            return list(value), functools.partial(deque, maxlen=value.maxlen)
        children, structure = take_apart(value)
        if structure is None or id(value) in self._open:
            what = f"a {kind.__name__}" + " that holds itself" * (structure is not None)
            raise CompileError(
                f"the function returns or stores {what}, which compiled code cannot make",
                self._location,
                "Use arrays, numbers and strings, in tuples, lists, dicts or objects of your own.",
            )
        if isinstance(structure, Fields):
            example = copy.copy(value) if isinstance(value, dict) else None
            if example is not None:
                owners.restore(example, {})
            structure = Fields(structure.cls, structure.names, example)
        return children, structure.unflatten  # type: ignore[attr-defined]

    def _emulated(self, container: Any) -> Recipe:
        kind = container.emulates
        if isinstance(container, InPool):
            single = self._rows(lists.joined([container], []))
            return lambda values: single(values)[0]
        is_dict = issubclass(kind, dict)
        if not is_dict and kind not in (set, frozenset, deque):
            container._refuse()
        items = self.recipe(
            dispatch.call(list, dispatch.call(container.items) if is_dict else container)
        )
        if kind is deque:
            return lambda values: deque(items(values), container.maxlen)
        first = [container.default_factory] if kind is defaultdict else []
        return lambda values: kind(*first, dict(items(values)) if is_dict else items(values))

    def _rows(self, items: list[Any]) -> Recipe:
        """How to make a list that may be of traced length."""
        if not is_growing(items):
            return lambda _: []
        return self._cells(iter(items[0].value), items[0].layout)

    def _cells(self, columns: Iterator[Handle], layout: Layout, is_part: bool = False) -> Recipe:
        """How to make a list of the items with `layout`, which the next `columns` hold. For a part
        of each item, any iterable will do."""
        if layout is None:
            column = self._result(contents := read(next(columns)), Scalar.NONE)
            is_weak = getattr(contents, "weak_type", False) or contents.dtype == bool
            if contents.ndim == 1 and is_weak and is_part and contents.dtype.char in "?ild":
                return lambda values: column(values).data
            if contents.ndim == 1 and is_weak:
                return lambda values: column(values).tolist()
            return lambda values: list(column(values))
        if not any(None in node.children for node in nodes(layout)):  # It is as empty as `()`.
            return lambda _: (stacks.assembled(iter(()), layout) for _ in itertools.count())
        parts = [self._cells(columns, child, is_part=True) for child in layout.children]
        if layout.pool:
            taken = self._taken_from(layout.pool)
            return lambda values: list(map(taken(values), *(part(values) for part in parts)))
        if layout.structure == _tuple_of(len(parts)):  # The usual item is made without bytecode.
            return lambda values: list(zip(*(part(values) for part in parts)))
        make = _if_present if layout.structure is NULLABLE else layout.structure.unflatten
        return lambda values: [make(list(x)) for x in zip(*(part(values) for part in parts))]

    def _taken_from(self, pool: Pool) -> Recipe:
        """How to get the function from the integers of what is in `pool` to Python's object."""
        if pool not in self._pools and isinstance(pool, ListPool):
            parts = [self._rows(x) for x in (pool.items, pool.starts, pool.lengths)]
            self._pools[pool] = lambda values: _lists_of(*(part(values) for part in parts))
        elif pool not in self._pools:
            items = self._result(read(pool.items[0].value[0]), Scalar.NONE)
            self._pools[pool] = lambda values: functools.partial(_array_of, items(values))
        make, number = self._pools[pool], list(self._pools).index(pool)
        return lambda values: values.once(number, make)  # type: ignore[attr-defined]

    def _update(
        self, known: Known, before: Snapshot
    ) -> Callable[[Sequence[Any]], Callable[[], None]]:
        """From the values of a call to what makes the change, once all else has been read."""
        owner, held = self._object(known.source), known.held
        if isinstance(held, list | set | deque | bytearray):
            items = self._contents(force(held) if type(held) is list else list(held))
            change = _replace_items if known.log is None else list.extend
            return lambda values: functools.partial(change, owner(values), items(values))
        after = owners.snapshot(held)
        is_reordered = [x for x in after if x in before] != [x for x in before if x in after]
        removed = [key for key in before if key not in after or is_reordered]
        stored = {
            key: self.recipe(value)
            for key, value in after.items()
            if value is not UNBOUND and (is_reordered or value is not before.get(key, UNBOUND))
        }
        if not removed and (entries := _entries_of(held, stored)):
            keys, parts = tuple(stored), tuple(stored.values())
            return lambda values: functools.partial(
                entries(owner(values)).update, zip(keys, [part(values) for part in parts])
            )
        return lambda values: functools.partial(
            _assign, owner(values), removed, {key: part(values) for key, part in stored.items()}
        )


class _Item:
    """The recipe for one of the values as it is."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __call__(self, values: Sequence[object]) -> object:
        return values[self.position]


class _Values(list[object]):
    """The values of one call, with what has been made of them: a list in a pool is one object."""

    def __init__(self, values: Iterable[object]) -> None:
        super().__init__(values)
        self._made: dict[int, object] = {}

    def once(self, key: int, recipe: Recipe) -> object:
        if key not in self._made:
            self._made[key] = recipe(self)
        return self._made[key]


def _sliced(base: Recipe, offsets: list[Recipe], sizes: Mapping[int | None, Recipe]) -> Recipe:
    """How to make a view that plain subscripts give, which is far quicker than `as_strided`."""

    def make(values: Sequence[object]) -> np.ndarray:
        starts = enumerate(offset(values) for offset in offsets)
        index = [slice(at, at + sizes[k](values)) if k in sizes else at for k, at in starts]
        return base(values)[(*index, ...)]

    return make


def _tuple_of(count: int) -> PyTreeDef:
    return jax.tree.structure((0,) * count)


def _lists_of(
    items: list[object], starts: list[int], lengths: list[int]
) -> Callable[[int], object]:
    return functools.cache(lambda k: items[starts[k] : starts[k] + lengths[k]])


def _array_of(items: np.ndarray, start: int, *shape: int) -> np.ndarray:
    return items[start : start + math.prod(shape)].reshape(shape)


def _if_present(cells: list[object]) -> object:
    return cells[-1] if cells[0] else None


def _arrays_in(value: object, seen: set[int]) -> Iterator[Handle]:
    value = value.value if isinstance(value, Maybe) else value
    if is_array(value):
        yield value
    elif not isinstance(value, Proxy | Encoded | Emulated) and id(value) not in seen:
        seen.add(id(value))
        is_new = not outer.is_known(value) and not is_growing(value)
        for child in take_apart(value)[0] if is_new else ():
            yield from _arrays_in(child, seen)


def _ignoring(make: Callable[[], object], _: object) -> object:
    return make()


def _replace_items(container: object, items: list[object]) -> None:
    is_set = isinstance(container, set)
    owners.restore(container, dict.fromkeys(items) if is_set else dict(enumerate(items)))


def _entries_of(held: object, keys: Iterable[object]) -> Callable[[Any], Snapshot] | None:
    """What gives the plain dict in which an object like `held` has `keys`, if it has one."""
    if type(held) is dict:
        return lambda table: table
    is_plain = type(own := getattr(held, "__dict__", None)) is dict and not isinstance(held, dict)
    return vars if is_plain and all(key in own for key in keys) else None  # type: ignore[operator]


def _assign(owner: Any, removed: Sequence[Any], stored: Snapshot) -> None:
    if isinstance(owner, CellType):
        owners.restore(owner, {None: stored.get(None, UNBOUND)})
    elif isinstance(owner, dict):
        for key in removed:
            owner.pop(key, None)
        for key, value in stored.items():
            owner[key] = value
    else:
        state = {key: x for key, x in owners.snapshot(owner).items() if key not in removed}
        owners.restore(owner, state | stored)
