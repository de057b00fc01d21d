"""Turns the changes that a function makes to outer objects into updates of its inputs.

Exported code has no objects. So each number or array that the function replaces must be an input,
and the new value must fit in that input's memory.
"""

import dataclasses
import enum
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture import updates
from barejax.capture.arrays.boxes import Boxes, box_of
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import reference_of
from barejax.capture.dynamic import list_arrays
from barejax.capture.outcome import Change
from barejax.capture.state import meaning, numbers, outer, owners, tagging, widths
from barejax.capture.state.outer import MoreState, Outer
from barejax.capture.state.owners import Snapshot
from barejax.capture.state.scopes import TraceScope
from barejax.capture.state.values import (
    GrowingList,
    Operand,
    Proxy,
    Tracer,
    is_array,
    is_numeric,
    type_text,
)
from barejax.core.captured import StateUse
from barejax.core.errors import CompileError
from barejax.core.jax_internals import core, dtypes

ItemType = tuple[np.dtype, bool]  # And whether it is weak.

_COPY = "To change it for one call only, work on a copy."


class OtherTypes(BaseException):
    """The capture must start again, with the types that these inputs have after a call."""

    def __init__(self, types: dict[int, ItemType]) -> None:
        self.types = types


class _Replacement(NamedTuple):
    """An input, and what a change has put in its place."""

    number: int
    value: object
    change: Change
    label: str


class Rebindings:
    """The new value of each input whose variable, item or attribute has been assigned to."""

    def __init__(self, leaves: Sequence[jax.Array], scope: TraceScope) -> None:
        self._leaves, self._scope, state = leaves, scope, Outer.current()
        self._numbers = {id(leaf): number for number, leaf in enumerate(leaves)}
        self._lists = state.long_lists
        self._numbers |= {k: self._numbers[id(x)] for k, x in self._lists.items() if x is not None}
        self._originals = {id(held): original for original, held in state.shadows.values()}
        self._before: dict[int, Snapshot] = {}
        self._replaced: set[int] = set()  # The ids of containers that have lost their place.
        self._stored: set[int] = set()  # Those of the containers that have taken it.
        self._places = frozenset(state.kept.places)  # Those that this capture has started with.
        self._is_incomplete = False
        self.values: dict[int, jax.Array] = {}
        self.use = StateUse()

    def settle(self, returned: object) -> None:
        """Finds `values`, and leaves Python's own objects as they were."""
        boxes = {id(box.holder) for box in Boxes.current().by_number.values()}
        changes = [x for x in updates.changes_in(self._scope) if id(x.known.held) not in boxes]
        changes = [x for x in changes if not updates.is_done_by_tracing(x)]
        self._before = {id(x.known.held): x.before for x in changes}
        try:
            found = [x for change in changes for x in self._replacements(change, returned)]
            if self._is_incomplete:
                raise MoreState
            found = [x for x in found if id(x.change.known.held) not in self._replaced]
            handed_back = [x.number for x in found if _is_handed_back(x.change, returned)]
            kept = [x for x in found if x.number not in handed_back]
            self._convert(kept)
            self.use = StateUse(
                replaced={x.number: self._scope.location(x.change.known.held) for x in kept},
                handed_back=frozenset(handed_back),
                sharing=self._sharing(kept),
            )
        finally:
            for change in changes:
                if change.known.before is None:
                    owners.restore(change.known.held, change.before)

    def _replacements(self, change: Change, returned: object) -> list[_Replacement]:
        try:
            return list(self._in_owner(change))
        except CompileError:
            if _is_handed_back(change, returned):
                return []
            raise

    def _in_owner(self, change: Change) -> Iterator[_Replacement]:
        held, before = change.known.held, change.before
        if id(held) in self._numbers:
            yield _Replacement(self._numbers[id(held)], held, change, str(change.known.source))
            return
        after, original = owners.snapshot(held), self._originals.get(id(held), held)
        if id(original) in self._lists:
            self._ask_for(change, str(change.known.source), (id(original), owners.CONTENT))
            return
        if before.keys() != after.keys() or change.known.log is not None:
            raise self._reshaped(change, after)
        for key, new in after.items():
            label = _label(change, key)
            for number, value, where in self._pairs(before[key], new, change, label):
                if number is None:
                    self._ask_for(change, where, (id(original), key))
                    break
                yield _Replacement(number, value, change, where)

    def _ask_for(self, change: Change, label: str, place: outer.Place) -> None:
        if place in self._places:
            raise self._refusal(
                change,
                f"{label}, which exported code can only hold as a constant",
                "Keep it in an attribute of `self`, in a global or in an argument.",
            )
        Outer.current().kept.places.add(place)
        self._is_incomplete = True

    def _pairs(
        self, old: object, new: object, change: Change, label: str
    ) -> Iterator[tuple[int | None, object, str]]:
        """Each leaf of `old`, as the number of an input if it is one, with that of `new`."""
        if old is new:
            return
        if id(old) in self._numbers or is_numeric(old) or id(old) in self._lists:
            self._replaced.add(id(old))
            yield self._numbers.get(id(old)), new, label
            return
        parts, new = self._before.get(id(old)) or _parts(old), force(new)
        if not parts:
            what = "None" if old is None else f"a {type(old).__name__}"
            remedy = "State is numbers and arrays: start it as one, of the shape that it will have."
            raise self._refusal(change, f"{label}, which is {what} before the call", remedy)
        if type(new) is not type(old) or (others := _parts(new)).keys() != parts.keys():
            remedy = f"Give it the same items before and after a call. {_COPY}"
            raise self._refusal(change, f"the structure of {label}", remedy)
        if not _is_immutable(new) and (outer.is_known(new) or id(new) in self._stored):
            remedy = "Assign a copy, or assign to its items."
            raise self._refusal(change, f"{label} to an object that has another name too", remedy)
        self._replaced.add(id(old))
        self._stored.add(id(new))
        for key, part in parts.items():
            if not (isinstance(part, str) and part == others[key]):
                yield from self._pairs(part, others[key], change, _part_label(label, old, key))

    def _convert(self, found: Sequence[_Replacement]) -> None:
        values = {x.number: self._checked(x) for x in found}
        joint = {k: _joint_type(self._leaves[k], value) for k, value in values.items()}
        if other := {k: x for k, x in joint.items() if x != _type_of(self._leaves[k])}:
            raise OtherTypes(other)
        for number, value in values.items():
            tagging.require_values(value)
            self.values[number] = widths.fitted(value, self._leaves[number].dtype)

    def _checked(self, found: _Replacement) -> Operand:
        leaf, value = self._leaves[found.number], read(force(found.value))
        if isinstance(value, GrowingList):
            value = read(list_arrays.as_array(value))
        elif type(value) is list and len(value) > 0 and leaf.shape:
            value = jnp.asarray(read_all(value))
        if not is_numeric(value) or _is_key(value) != _is_key(leaf):
            what = f"{found.label} to something of another kind"
            raise self._refusal(found.change, what, "Give it a number or an array on every path.")
        if not core.definitely_equal_shape(shape := getattr(value, "shape", ()), leaf.shape):
            old, new = type_text(leaf.shape, leaf.dtype), type_text(shape, _type_of(value)[0])
            remedy = f"Start it with the shape that it will have. {_COPY}"
            raise self._refusal(found.change, f"{found.label} from {old} to {new}", remedy)
        return value

    def _sharing(self, found: Sequence[_Replacement]) -> tuple[tuple[int | None, ...], ...]:
        holders: dict[object, list[int | None]] = defaultdict(list)
        replaced = {x.number for x in found}
        for each in found:
            value = force(each.value)
            if box_of(value, is_store=False):
                holders[id(value)] = [self._numbers[id(value)], each.number]
            for root in reference_of(value).roots() if is_array(value) else ():
                if root not in holders and outer.is_unwritten(root.origin):
                    holders[root].append(None)
                if root not in holders and root.argument not in (None, *replaced):
                    holders[root].append(root.argument)
                holders[root].append(each.number)
        return tuple(tuple(group) for group in holders.values() if len(group) > 1)

    def _reshaped(self, change: Change, after: Snapshot) -> CompileError:
        held = change.known.held
        if isinstance(held, list | deque | set | bytearray):
            what = f"the length of {change.known.source}"
            remedy = "Use an array of the greatest length, and a count."
        else:
            key = min(change.before.keys() ^ after.keys(), key=str)
            what = f"whether {_label(change, key)} exists"
            remedy = "Give it a value before the export, as in `__init__`, and do not delete it."
        return self._refusal(change, what, f"{remedy} {_COPY}")

    def _refusal(self, change: Change, what: str, remedy: str) -> CompileError:
        return CompileError(
            f"this changes {what}, and state that outlives the call must have a fixed place in C",
            self._scope.location(change.known.held),
            remedy,
        )


def with_named_fields(returned: object) -> object:
    """`returned`, where each dataclass that JAX does not know has become a pytree."""

    def opened(leaf: object) -> object:
        if not _is_record(leaf):
            return leaf
        names = [field.name for field in dataclasses.fields(leaf)]  # type: ignore[arg-type]
        return OrderedDict((name, with_named_fields(getattr(leaf, name))) for name in names)

    def is_leaf(node: object) -> bool:
        return isinstance(node, Proxy)

    has_records = any(map(_is_record, jax.tree.leaves(returned, is_leaf)))
    return jax.tree.map(opened, returned, is_leaf=is_leaf) if has_records else returned


def _is_record(leaf: object) -> bool:
    is_ours = type(leaf).__module__.startswith("barejax.")
    return dataclasses.is_dataclass(type(leaf)) and not is_ours


def _is_handed_back(change: Change, returned: object) -> bool:
    """Whether the function returns the argument that it has changed, as JAX programs do."""
    is_returned = change.known.is_argument and updates.is_within(change.known.held, returned)
    return is_returned and not Outer.current().kept.is_shared


def _parts(holder: object) -> Snapshot:
    if isinstance(holder, tuple):
        return dict(enumerate(holder))
    is_whole = isinstance(holder, Proxy | enum.Enum | np.ndarray | set) or callable(holder)
    return {} if is_whole else owners.snapshot(holder)


def _is_immutable(holder: object) -> bool:
    options = getattr(holder, "__dataclass_params__", None)
    return isinstance(holder, tuple) or bool(options and options.frozen)


def _label(change: Change, key: object) -> str:
    held, source = change.known.held, change.known.source
    if key is None:
        return "a closed-over variable"
    if isinstance(held, dict) and "__builtins__" in held:
        return f"the global `{key}`"
    return _part_label(str(source), held, key)


def _part_label(label: str, holder: object, key: object) -> str:
    has_items = isinstance(holder, (tuple, *owners.CONTAINERS))
    return f"{label}[{key!r}]" if has_items else f"{label}.{key}"


def _is_key(value: object) -> bool:
    return isinstance(value, jax.Array) and dtypes.issubdtype(value.dtype, dtypes.extended)


def _type_of(value: Operand) -> ItemType:
    if not isinstance(value, Tracer) and numbers.facts(value).is_python:
        kind = type(value) if isinstance(value, int | float | complex) else int
        return dtypes.canonicalize_dtype(kind), kind is not bool
    type_ = jax.typeof(value)
    return type_.dtype, type_.weak_type


def _joint_type(leaf: jax.Array, value: Operand) -> ItemType:
    """A type that holds both. A Python number takes that of NumPy's or JAX's, as in a sum."""
    types = _type_of(leaf), _type_of(value)
    if _is_key(leaf) or types[0] == types[1]:
        return types[0]
    operands = [dtype.type(0).item() if is_weak else dtype for dtype, is_weak in types]
    promoted = np.result_type(*operands) if meaning.is_numpy() else jnp.result_type(*operands)
    is_weak = all(is_weak or dtype.kind == "b" for dtype, is_weak in types) and promoted.kind != "b"
    return promoted, is_weak and not leaf.shape
