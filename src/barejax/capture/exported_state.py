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

from barejax.capture import exported_types, updates
from barejax.capture.arrays.boxes import Boxes, box_of
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import reference_of
from barejax.capture.dynamic import list_arrays
from barejax.capture.join import cases
from barejax.capture.outcome import Change
from barejax.capture.state import meaning, outer, owners, tagging, widths
from barejax.capture.state.outer import Drift, MoreState, Outer, Scratch
from barejax.capture.state.owners import Snapshot
from barejax.capture.state.restart import Feature, has_feature
from barejax.capture.state.scopes import TraceScope
from barejax.capture.state.values import (
    GrowingList,
    Operand,
    Proxy,
    Tagged,
    Tracer,
    is_array,
    is_numeric,
    traceable,
    type_text,
)
from barejax.core.captured import StateUse
from barejax.core.errors import CompileError
from barejax.core.jax_internals import core, dtypes

_COPY = "To change it for one call only, work on a copy."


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
        self._before: dict[int, Snapshot] = {}
        self._replaced: set[int] = set()  # The ids of containers that have lost their place.
        self._stored: dict[int, object] = {}  # Those, by the id of what has taken it.
        self._places = frozenset(state.kept.places)  # Those that this capture has started with.
        self._is_incomplete = False
        self.values: dict[int, jax.Array] = {}
        self.scratch: list[Tracer] = []  # What it has put under new keys of its arguments.
        self.use = StateUse()

    def settle(self, returned: object) -> None:
        """Finds `values`, and leaves Python's own objects as they were."""
        boxes = {id(box.holder) for box in Boxes.current().by_number.values()}
        changes = [x for x in updates.changes_in(self._scope) if id(x.known.held) not in boxes]
        changes = [x for x in changes if not updates.is_done_by_tracing(x)]
        self._before = {id(x.known.held): x.before for x in changes}
        Outer.current().kept.trace.drifts = []
        try:
            for change in changes:
                self._note_rebound(change)
            found = [x for change in changes for x in self._replacements(change, returned)]
            if self._is_incomplete:
                raise MoreState
            found = [x for x in found if id(x.change.known.held) not in self._replaced]
            handed_back = [x.number for x in found if _is_handed_back(x.change, returned)]
            kept = [x for x in found if x.number not in handed_back]
            self.values = {x.number: self._converted(x) for x in kept}
            self.use = Outer.current().kept.trace.use = StateUse(
                replaced={x.number: self._scope.location(x.change.known.held) for x in kept},
                handed_back=frozenset(handed_back),
                sharing=self._sharing(kept),
                assigned={x.number: exported_types.assigned(self._checked(x)) for x in kept},
                needing_tags=exported_types.needing_tags(),
            )
        finally:
            for change in changes:
                if change.known.before is None:
                    owners.restore(change.known.held, change.before)

    def _note_rebound(self, change: Change) -> None:
        """The survey must know of each place that is assigned to, to part it from other names."""
        held, before = change.known.held, change.before
        after, rebound = owners.snapshot(held), Outer.current().kept.rebound
        before = owners.class_defaults(held, after) | before
        keys = {key for key in before if after.get(key, before[key]) is not before[key]}
        if id(held) in self._lists:
            keys = {owners.CONTENT}
        if not keys <= rebound.get(owner := id(outer.original_of(held)), set()):
            rebound.setdefault(owner, set()).update(keys)
            self._is_incomplete = True

    def _replacements(self, change: Change, returned: object) -> list[_Replacement]:
        if _is_handed_back(change, returned) and _has_other_keys(change):
            return []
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
        after, original = owners.snapshot(held), outer.original_of(held)
        if id(original) in self._lists:
            self._ask_for(change, str(change.known.source), (id(original), owners.CONTENT))
            return
        before = before | owners.class_defaults(held, (x for x in after if x not in before))
        if before.keys() != after.keys() or change.known.log is not None:
            self._note_growth(change, before, after)
        elif isinstance(held, dict) and list(before) != list(after):
            self._note_order(change, held, after, str(change.known.source))
        for key, new in after.items():
            if key not in before or isinstance(before[key], Scratch):
                continue
            label = _label(change, key)
            for number, value, where in self._pairs(before[key], new, change, label):
                if number is None:
                    self._ask_for(change, where, (id(original), key))
                    break
                yield _Replacement(number, value, change, where)

    def _note_growth(self, change: Change, before: Snapshot, after: Snapshot) -> None:
        """A cache of constants may grow, and under JAX's meaning so may a copy of an argument."""
        known, refusal = change.known, self._reshaped(change, before, after)
        added = {key: value for key, value in after.items() if key not in before}
        if not before.keys() <= after.keys() or known.log is not None:
            raise refusal
        if known.is_argument:
            stays_in_call = not meaning.is_numpy() and not has_feature(Feature.CHANGED_ARGUMENTS)
            if not stays_in_call or not isinstance(known.held, dict):
                raise refusal
            leaves = jax.tree.leaves(read_all(list(added.values())))
            self.scratch += [x for x in leaves if isinstance(x, Tracer)]
            added = dict.fromkeys(added, Scratch())
        elif not updates.is_static(list(added.values())):
            raise refusal
        drift = Drift(outer.original_of(known.held), list(after), read_all(added), refusal)
        Outer.current().kept.trace.drifts.append(drift)

    def _note_order(self, change: Change, table: object, after: Snapshot, label: str) -> None:
        if change.known.is_argument and type(table) is dict and not meaning.is_numpy():
            return  # Each call gets it sorted.
        remedy = "Keep the keys in one order, or an index that says which comes first."
        refusal = self._refusal(change, f"the order of the keys of {label}", remedy)
        Outer.current().kept.trace.drifts.append(
            Drift(outer.original_of(table), list(after), {}, refusal)
        )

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
        if not (parts := self._before.get(id(old)) or _parts(old)):
            what = "None" if old is None else f"a {type(old).__name__}"
            remedy = "State is numbers and arrays: start it as one, of the shape that it will have."
            if isinstance(old, enum.Enum):
                what = "a member of an enum"
                remedy = "Keep its `.value`, an integer, and compare that with `Member.value`."
            raise self._refusal(change, f"{label}, which is {what} before the call", remedy)
        if (
            type(new := force(new)) is not type(old)
            or (others := _parts(new)).keys() != parts.keys()
        ):
            remedy = f"Give it the same items before and after a call. {_COPY}"
            raise self._refusal(change, f"the structure of {label}", remedy)
        kept = Outer.current().kept
        names = [old, new] if outer.is_known(new) else []
        names += [old, self._stored[id(new)]] if id(new) in self._stored else []
        if any(kept.is_changed(outer.original_of(x)) for x in names):
            remedy = "Assign a copy, or assign to its items."
            raise self._refusal(change, f"{label} to an object that has another name too", remedy)
        self._replaced.add(id(old))
        self._stored[id(new)] = old
        kept.displaced.add(id(outer.original_of(old)))
        if isinstance(new, dict) and list(parts) != list(others):
            self._note_order(change, old, others, label)
        for key, part in parts.items():
            if not (isinstance(part, str) and part == others[key]):
                yield from self._pairs(part, others[key], change, _part_label(label, old, key))

    def _converted(self, found: _Replacement) -> jax.Array:
        """In the input's type. The export traces again if that is not yet the field's."""
        dtype = self._leaves[found.number].dtype

        def convert(value: Operand) -> jax.Array:
            tagging.require_values(value)
            if (
                not _is_key(value)
                and exported_types.type_of(value)[0].kind == "c"
                and dtype.kind != "c"
            ):
                value = jnp.real(traceable(value))
            return widths.fitted(value, dtype)

        value = self._checked(found)
        return cases.by_case(convert, value) if isinstance(value, Tagged) else convert(value)  # type: ignore[return-value]

    def _checked(self, found: _Replacement) -> Operand | Tagged:
        if isinstance(found.value, Tagged) and not self._leaves[found.number].shape:
            return found.value
        leaf, value = self._leaves[found.number], read(force(found.value))
        if isinstance(value, GrowingList):
            value = read(list_arrays.as_array(value))
        elif type(value) is list and len(value) > 0 and leaf.shape:
            value = jnp.asarray(read_all(value))
        if not is_numeric(value) or _is_key(value) != _is_key(leaf):
            what = f"{found.label} to something of another kind"
            raise self._refusal(found.change, what, "Give it a number or an array on every path.")
        if not core.definitely_equal_shape(shape := getattr(value, "shape", ()), leaf.shape):
            old, new = (
                type_text(leaf.shape, leaf.dtype),
                type_text(shape, exported_types.type_of(value)[0]),
            )
            remedy = f"Start it with the shape that it will have. {_COPY}"
            raise self._refusal(found.change, f"{found.label} from {old} to {new}", remedy)
        return value

    def _sharing(self, found: Sequence[_Replacement]) -> tuple[tuple[int | None, ...], ...]:
        holders: dict[object, list[int | None]] = defaultdict(list)
        replaced = {x.number for x in found}
        for each in found:
            if isinstance(each.value, Tagged):
                continue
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

    def _reshaped(self, change: Change, before: Snapshot, after: Snapshot) -> CompileError:
        held = change.known.held
        if isinstance(held, list | deque | set | bytearray):
            what = f"the length of {change.known.source}"
            remedy = "Use an array of the greatest length, and a count."
        else:
            key = min(before.keys() ^ after.keys(), key=str)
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


def _has_other_keys(change: Change) -> bool:
    return change.before.keys() != owners.snapshot(change.known.held).keys()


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
