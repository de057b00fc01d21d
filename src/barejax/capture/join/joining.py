"""The abstract value that holds the values of two paths, or poison if none does."""

import contextlib
import enum
import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType, NoneType
from typing import Any

import jax
import numpy as np

from barejax.capture.join.abstract import (
    AbstractValue,
    Array,
    Either,
    OneOf,
    Opaque,
    Optional,
    Tree,
    is_resized,
    promotes,
)
from barejax.capture.join.items import is_list, items_of, laid_out, mends_for
from barejax.capture.join.structures import Address, Fields, Stacked, Stepping
from barejax.capture.state import deferral, intervals, meaning, symbols, tagging, unions
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.restart import note_promotion
from barejax.capture.state.session import unsupported
from barejax.capture.state.unions import Member, Union
from barejax.capture.state.values import (
    NOTHING,
    SCALAR,
    UNBOUND,
    Poison,
    default_dtype,
    is_kind,
    is_same,
    type_text,
)
from barejax.core.errors import caller_location
from barejax.core.jax_internals import core, dtypes

_MOST_OPTIONS = 12


def _is(kind: AbstractValue, value: object) -> bool:
    return isinstance(kind, Opaque) and kind.origin is value


def _exported(kind: AbstractValue) -> AbstractValue:
    """`kind`, for a value that only one path has: containers of its arrays must be rebuilt."""
    if isinstance(kind, Optional) and kind.origin is NOTHING:
        return replace(kind, inner=_exported(kind.inner))
    if isinstance(kind, Tree):
        children = tuple(map(_exported, kind.children))
        if any(child.origin is NOTHING and not isinstance(child, Opaque) for child in children):
            return replace(kind, origin=NOTHING, children=children)
    return kind


def join(a: AbstractValue, b: AbstractValue, label: str) -> AbstractValue:
    """The kind that holds both. That is `a` itself if `a` does."""
    if is_same(a.origin, b.origin) or _is(b, NOTHING) or isinstance(a.origin, Poison):
        return a
    if _is(a, NOTHING) or isinstance(b.origin, Poison):
        return _exported(b)
    for absent in (UNBOUND, None, SCALAR):
        if _may_be(a, absent) or _may_be(b, absent):
            inner = join(_without(a, absent), _without(b, absent), label)
            if isinstance(inner.origin, Poison):
                return inner
            if absent is SCALAR and isinstance(inner, Optional) and inner.absent is SCALAR:
                inner = _unless_changed(inner.inner, _without(a, absent))
            settled = isinstance(a, Optional) and a.origin is NOTHING and a.inner is inner
            return (
                a if settled and _may_be(a, absent) else Optional(NOTHING, _exported(inner), absent)
            )
    if (first := _numbers(a)) and (second := _numbers(b)) and _keeps_types(a, b, label):
        return _join_types(a, first, second, label)
    if isinstance(a, Array) and isinstance(b, Array):
        return _join_arrays(a, b, label)
    if {type(a), type(b)} == {Array, Either}:  # The other has axes.
        a, b = (promoted(x) if isinstance(x, Either) else x for x in (a, b))
        return join(a, b, label)
    if isinstance(a, Tree) and isinstance(b, Tree) and (others := _aligned(a, b)) is not None:
        children = tuple(join(x, y, label) for x, y in zip(a.children, others))
        settled = a.origin is NOTHING and all(x is y for x, y in zip(children, a.children))
        return a if settled else Tree(NOTHING, a.structure, children, a.sites | b.sites)
    return join_lists(a, b) or _join_constants(a, b, label)


def _numbers(kind: AbstractValue) -> tuple[Array, ...]:
    if isinstance(kind, Either):
        return kind.options
    is_number = isinstance(kind, Array) and not kind.shape and isinstance(kind.dtype, np.dtype)
    return (kind,) if is_number else ()  # type: ignore[return-value]


def _keeps_types(a: AbstractValue, b: AbstractValue, label: str) -> bool:
    if not isinstance(a, Array) or not isinstance(b, Array):
        return True
    are_bools = is_kind(a, "b") and is_kind(b, "b")
    may_tag = meaning.is_numpy() and not meaning.dialect()
    return may_tag and not a.has_type_of(b) and not are_bools and tagging.is_tagged(label)


def _join_types(
    a: AbstractValue, first: Sequence[Array], second: Sequence[Array], label: str
) -> Either:
    options = [replace(x, origin=NOTHING) if x.origin is not NOTHING else x for x in first]
    for new in second:
        if (k := next((k for k, x in enumerate(options) if x.has_type_of(new)), None)) is None:
            options.append(replace(new, origin=NOTHING))
        else:
            options[k] = _join_arrays(options[k], new, label)  # type: ignore[call-overload]
    is_settled = len(options) == len(first) and all(map(operator.is_, options, first))
    if isinstance(a, Either) and a.origin is NOTHING and is_settled:
        return a
    return Either(NOTHING, tuple(options), label)


def promoted(kind: Either) -> Array:
    """The one type that is nearest to holding a tagged number."""
    return functools.reduce(lambda a, b: _join_untagged(a, b, kind.label), kind.options)  # type: ignore[arg-type, return-value]


def _join_untagged(a: Array, b: Array, label: str) -> AbstractValue:
    """For numbers that can have no tag, so that all wrap round or none does.

    An `int32` is seldom meant to, and a `uint32` often is. With fewer bits there is no telling.
    """
    for own, other in ((a, b), (b, a)) if meaning.is_numpy() else ():
        if not (own.weak and is_kind(own, "i") and is_kind(other, "iu")):
            continue
        if other.dtype.itemsize < 4:
            raise unsupported(
                f"this needs one type for Python's integers and for {other.dtype}, which wraps",
                f"Convert them all, with `int(...)` or `np.{other.dtype}(...)`.",
            )
        if other.dtype == np.int32 and own.bounds != (0, 0):
            return _join_arrays(replace(own, weak=other.weak, is_python=False), other, label)
    return _join_arrays(a, b, label)


def join_lists(a: AbstractValue, b: AbstractValue, is_exact: bool = True) -> Tree | None:
    """The kind of a list of any length, if the items of `a` and `b` can be rows of arrays.

    Unless `is_exact`, the items' sizes that come from the data are left to a run-time check.
    """
    if not isinstance(a, Tree) or not isinstance(b, Tree) or not is_list(a) or not is_list(b):
        return None
    kinds = {id(kind): kind for kind in (*items_of(a), *items_of(b))}
    item = _join_items(list(kinds.values()), is_exact) if kinds else None
    layout, cells = laid_out(item) if item else (None, [])
    if not cells:
        return None
    columns = (replace(x.as_items, shape=(symbols.existential(), *x.shape)) for x in cells)
    joined = Tree(NOTHING, Stacked(layout), tuple(columns), a.sites | b.sites)
    return a if _covers(a, joined) else joined


def _join_items(kinds: Sequence[AbstractValue], is_exact: bool) -> AbstractValue | None:
    """The kind that holds each of `kinds` as an item of a list, in the same columns."""
    first = kinds[0]
    if any(_may_be(kind, None) for kind in kinds):
        present = [x for kind in kinds if not _is(x := _without(kind, None), NOTHING)]
        inner = _join_items(present, is_exact) if present else Opaque(NOTHING)
        return inner and Optional(NOTHING, inner, None)
    if not isinstance(first, Tree):
        return _join_cells([promoted(x) if isinstance(x, Either) else x for x in kinds], is_exact)
    trees = [x for x in kinds if isinstance(x, Tree) and _is_alike(x.structure, first.structure)]
    if len(trees) < len(kinds) or isinstance(first.structure, Stacked):
        return None
    columns = ({id(x): x for x in column}.values() for column in zip(*(x.children for x in trees)))
    children = [child for column in columns if (child := _join_items(list(column), is_exact))]
    sites = first.sites.union(*(x.sites for x in trees))
    is_whole = len(children) == len(first.children)
    return Tree(NOTHING, first.structure, tuple(children), sites) if is_whole else None


def _is_alike(structure: object, other: object) -> bool:
    return type(structure) is type(other) and structure == other


def _join_cells(kinds: Sequence[AbstractValue], is_exact: bool) -> Array | None:
    cell: AbstractValue = kinds[0]
    for other in kinds:
        if not isinstance(cell, Array) or not isinstance(other, Array):
            return None
        if len(other.shape) != len(cell.shape):
            return None
        for sizes in zip(cell.shape, other.shape):
            is_open = not is_exact and any(map(symbols.is_from_data, sizes))
            if symbols.is_existential(sizes[1]) or not (is_open or core.definitely_equal(*sizes)):
                return None
        if not cell.has_type_of(other) and (cell.dtype, cell.weak) != (other.dtype, other.weak):
            note_promotion()
        if promotes(cell, other) or _is_promoted(other):
            deferral.note_retyped_item()
        cell = _join_untagged(cell, replace(other, shape=cell.shape), "")
    return cell if isinstance(cell, Array) else None


def _is_promoted(kind: Array) -> bool:
    """Whether it may stand for a bool or a NumPy integer, or for a number that has been rounded."""
    members = kind.union.members if kind.union else ()
    return any(not x.is_kept or (x.is_whole and type(x.example) is not int) for x in members)


def _covers(kind: Any, other: Any) -> bool:
    """Whether `kind` is that of a list of any length, whose columns have the types of `other`."""
    if kind.origin is not NOTHING or not _is_alike(kind.structure, other.structure):
        return False
    return all(
        own.origin is NOTHING
        and symbols.is_existential(own.shape[0])
        and (own.dtype, own.weak) == (new.dtype, new.weak)
        for own, new in zip(kind.children, other.children)
    )


def _options(kind: AbstractValue) -> tuple[object, ...]:
    """The constants that `kind` may be, if they are of a sort that lasts from trace to trace."""
    if isinstance(kind, OneOf):
        return kind.options
    value = kind.origin
    is_function = callable(value) and hasattr(value, "__qualname__")
    is_function |= type(value).__module__.startswith(("jax", "numpy")) and callable(value)
    is_method = not isinstance(getattr(value, "__self__", None), ModuleType | NoneType)
    lasts = isinstance(value, str | enum.Enum) or (is_function and not is_method)
    return (value,) if isinstance(kind, Opaque) and lasts else ()


def _join_constants(a: AbstractValue, b: AbstractValue, label: str) -> AbstractValue:
    first, second = _options(a), _options(b)
    options = (*first, *(x for x in second if not any(is_same(x, known) for known in first)))
    if not first or not second or len(options) > _MOST_OPTIONS:
        return _conflict(a, b, label)
    if isinstance(a, OneOf):
        is_settled = a.origin is NOTHING and len(options) == len(first)
        return a if is_settled else OneOf(NOTHING, options, a.poison)
    return OneOf(NOTHING, options, _conflict(a, b, label).origin)


def _unless_changed(new: AbstractValue, old: AbstractValue) -> AbstractValue:
    """`old`, if `new` is an array of the same type."""
    is_alike = isinstance(old, Array) and vars(old) == vars(new)
    return old if is_alike else new


def _may_be(kind: AbstractValue, absent: object) -> bool:
    return _is(kind, absent) or (isinstance(kind, Optional) and kind.absent is absent)


def _without(kind: AbstractValue, absent: object) -> AbstractValue:
    if not _may_be(kind, absent):
        return kind
    return kind.inner if isinstance(kind, Optional) else Opaque(NOTHING)


def _aligned(a: Tree, b: Tree) -> tuple[AbstractValue, ...] | None:
    """The children of `b` in the order of those of `a`, if the two have the same structure."""
    first, second = a.structure, b.structure
    if not isinstance(first, Fields) or not isinstance(second, Fields):
        return b.children if type(first) is type(second) and first == second else None
    if first.cls is not second.cls or set(first.names) != set(second.names):
        return None
    by_name = dict(zip(second.names, b.children))
    return tuple(by_name[name] for name in first.names)


def _promoted_as(kind: Array, other: Array) -> np.dtype | type:
    """JAX takes only Python's own types as weak. A constant that `other` cannot hold is not."""
    if type(kind.origin) is int and is_kind(other, "iu"):
        limits = np.iinfo(other.dtype)
        if not limits.min <= kind.origin <= limits.max:
            return kind.dtype
    numbers: dict[str, type] = {"i": int, "f": float, "c": complex}
    return numbers.get(kind.dtype.kind, kind.dtype) if kind.weak else kind.dtype


def _promoted(a: Array, b: Array) -> tuple[np.dtype, bool]:
    """The type that holds both, by NumPy's rules if both are its own or Python's, else by JAX's."""
    if meaning.dialect():  # No type is weak there.
        return np.promote_types(a.dtype, b.dtype), a.weak and b.weak
    types = _promoted_as(a, b), _promoted_as(b, a)
    if a.is_python and b.is_python and a.is_exact and b.is_exact:
        wider = max(a, b, key=lambda kind: ("bifc".index(kind.dtype.kind), kind.dtype.itemsize))
        return wider.dtype, wider.weak
    if meaning.is_numpy() or (a.is_exact and b.is_exact):
        examples = (x(0) if isinstance(x, type) else x for x in types)
        with contextlib.suppress(np.exceptions.DTypePromotionError):
            return np.result_type(*examples), a.weak and b.weak
    narrowed = (
        x if isinstance(x, type) or not kind.is_exact else default_dtype(x)
        for x, kind in zip(types, (a, b))
    )
    with jax.numpy_dtype_promotion("standard"):
        return dtypes.result_type(*narrowed, return_weak_type_flag=True)


def _join_arrays(a: Array, b: Array, label: str) -> AbstractValue:
    dtype, weak = a.dtype, a.weak
    if (a.dtype, a.weak) != (b.dtype, b.weak):
        if any(dtypes.issubdtype(kind.dtype, dtypes.extended) for kind in (a, b)):
            return _conflict(a, b, label)
        dtype, weak = _promoted(a, b)
        # A mask would act otherwise as numbers: as an index, and under `~` or `+`.
        if a.shape and b.shape and meaning.is_numpy() and is_kind(a, "b") != is_kind(b, "b"):
            return _conflict(a, b, label)
    if len(a.shape) != len(b.shape):
        # `total = 0`, to which arrays are then added.
        if any(not kind.shape and kind.weak for kind in (a, b)):
            return Optional(NOTHING, Array(NOTHING, a.shape or b.shape, dtype, weak), SCALAR)
        return _conflict(a, b, label)
    shape = tuple(
        size
        if symbols.is_existential(size) or core.definitely_equal(size, other)
        else symbols.existential()
        for size, other in zip(a.shape, b.shape)
    )
    is_python = a.is_python and b.is_python
    bounds = intervals.union(*map(_bounds, (a, b))) if is_python and dtype.kind == "i" else None
    joined = dtype, weak, is_python, a.is_numpy or b.is_numpy, a.is_exact and b.is_exact, bounds
    is_same_type = joined == (a.dtype, a.weak, a.is_python, a.is_numpy, a.is_exact, a.bounds)
    is_same_type &= b.is_contiguous or not a.is_contiguous
    union = (
        None if shape or not meaning.is_numpy() else _union(a, b, Member(dtype, is_python), label)
    )
    is_same_type &= union == a.union
    if a.origin is NOTHING and is_same_type and core.definitely_equal_shape(shape, a.shape):
        return a
    return Array(
        NOTHING, shape, *joined, is_contiguous=a.is_contiguous and b.is_contiguous, union=union
    )


def _union(a: Array, b: Array, to: Member, label: str) -> Union | None:
    if meaning.dialect() or (not (a.union or b.union) and a.has_type_of(b)):
        return None
    labels = {x for kind in (a, b) if kind.union for x in kind.union.labels} | {label}
    union = unions.promoted([*_members(a, to.dtype), *_members(b, to.dtype)], to, labels)
    return unions.widened(union, a.union if a.origin is NOTHING else None, to)


def _members(kind: Array, promoted: np.dtype) -> Iterator[Member]:
    yield from kind.union.members if kind.union else ()
    if is_kind(kind, "biu"):
        is_constant = isinstance(kind.origin, int | np.integer)
        bounds = (int(kind.origin),) * 2 if is_constant else kind.bounds
        yield Member(kind.dtype, kind.is_python, bounds or unions.exact_range(kind.dtype))
    elif type(kind.origin) in (float, complex):
        yield unions.of_constant(kind.origin, promoted)
    elif np.result_type(kind.dtype, promoted) != promoted:
        yield Member(kind.dtype, kind.is_python, None, False)


def _bounds(kind: Array) -> Bounds | None:
    return (0, 1) if is_kind(kind, "b") else kind.bounds


def _text(kind: AbstractValue) -> str:
    if isinstance(kind, Array):
        return type_text(kind.shape, kind.dtype)
    if isinstance(kind, Either):
        return _text(kind.options[0])
    if isinstance(kind, OneOf):
        return _text(Opaque(kind.options[0]))
    if isinstance(kind, Tree):
        structure = kind.structure
        if isinstance(structure, Stacked):
            return "a list of run-time length"
        cls = (
            structure.cls
            if isinstance(structure, Fields | Address | Stepping)
            else structure.node_data()[0]
        )
        return f"a {cls.__name__} of {len(kind.children)}"
    return getattr(kind.origin, "__name__", None) or repr(kind.origin)


def _conflict(a: AbstractValue, b: AbstractValue, label: str) -> AbstractValue:
    for kind in (a, b):  # A list that has been poisoned holds that in place of its columns.
        columns = getattr(kind, "children", ()) if is_list(kind) else ()
        if columns and isinstance(poison := columns[0].origin, Poison):
            return Opaque(poison)
    cause = f"{label} is {_text(a)} on one run-time path and {_text(b)} on another"
    remedy = "Give it the same structure and number of axes on every path."
    if any(map(is_resized, (a, b))):
        remedy = "Start from an array, such as `jnp.zeros(n)`, with as many axes as it has later."
    if isinstance(a, Array) and isinstance(b, Array) and len(a.shape) == len(b.shape):
        remedy = "Give it the same type on every path, with `.astype`."
    if any(isinstance(x, enum.Enum) for kind in (a, b) for x in _options(kind)):
        remedy = "Keep the `.value` of a member of an enum, rather than the member."
    if is_list(a) and is_list(b):
        remedy = "A list can differ in length if its items are alike: see docs/containers.md."
    return Opaque(Poison(cause, remedy, caller_location(), mends_for([a, b])))
