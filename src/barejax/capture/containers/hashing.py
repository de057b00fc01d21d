"""The hash table under dicts and sets, with CPython's hashes and its order of probes.

So a set hands out its items in the order that CPython's does. The keys are in a list, where a
key's position is its *entry*. The table is a list of *marks*: an entry, `EMPTY`, or `-2 - entry`
for one that has been removed.
"""

import functools
import itertools
import operator
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering, windows
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read
from barejax.capture.containers import storage
from barejax.capture.dynamic import lists
from barejax.capture.join import stacks
from barejax.capture.state import numbers, symbols, widths
from barejax.capture.state.failures import at_limit, check, raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import Unrolling
from barejax.capture.state.values import (
    Emulated,
    GrowingList,
    Integer,
    cast,
    default_dtype,
    is_array,
    is_integer,
    is_numeric,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim

_T = TypeVar("_T")
Number: TypeAlias = Any  # An `int` to a polyfill, and perhaps traced here.
_Key: TypeAlias = "jax.Array | tuple[_Key, ...]"

EMPTY = -1
FEWEST_SLOTS = 8
_FEW_KEYS = 16  # Up to this many static keys are compared one by one.
_MOST_SLOTS = 1 << 30
_MARK = np.dtype(np.int32)
_WORD = np.dtype(np.uint64)
_LINEAR_PROBES, _PERTURB_SHIFT = 9, 5
_MODULUS_BITS, _INFINITY, _IMAGINARY = 61, 314159, 1000003
_MODULUS = np.uint64(2**_MODULUS_BITS - 1)
_MINUS_ONE = np.uint64(2**64 - 1)  # No object has this hash.
# Of xxHash, which mixes the items of a tuple.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261


class Lookup(NamedTuple):
    """What a search has found."""

    slot: Number  # That of the key, or else the empty one at which the search ended.
    entry: Number  # Negative if the key is not there.
    removed: Number  # The last slot on the way whose key has been removed, if not negative.


def is_constant_key(key: object) -> bool:
    """Whether `key` is static, and of a kind that a table can hold."""
    if isinstance(key, tuple):
        return bool(key) and all(map(is_constant_key, key))
    is_number = is_numeric(key) and isinstance(key, int | float | complex | np.generic)
    return is_number and key == key and (type(key) is not int or abs(key) < 2**63)


def as_key(key: object) -> object:
    """`key`, with the values that its numbers have now."""
    key = read(key)
    if isinstance(key, tuple) and key:
        return tuple.__new__(type(key), map(as_key, key))
    if is_array(key) or isinstance(key, list | dict | set | GrowingList):
        kind = "numpy.ndarray" if is_array(key) else type(lists.owner_of(key)).__name__
        raise raised(TypeError(f"unhashable type: '{kind}'"))
    if not is_numeric(key):
        raise bad_key(key)
    return key


def append_key(keys: list[object], key: object) -> None:
    """Python's floats take the width of the others in a list, and would then be other keys."""
    before, key = _columns(keys)[0], as_key(key)
    storage.push(keys, key)
    for column, *given in itertools.zip_longest(
        _columns(keys)[0], jax.tree.leaves(_traced(key)), before
    ):
        widths_of = {x.dtype.itemsize for x in given if x is not None and x.dtype.kind == "f"}
        if max(widths_of, default=0) > column.dtype.itemsize:
            raise unsupported(
                "these keys are floats of different widths", "Convert them all, as with `float`."
            )


def bad_key(key: object) -> CompileError:
    kind = key.emulates if isinstance(key, Emulated) else type(key)
    return unsupported(
        "the keys of a dict or set that run-time values change must be numbers or tuples of "
        f"numbers, and this one has a {kind.__name__}",
        "Number such keys, or give the dict all of its keys beforehand.",
    )


def is_emulated(container: object) -> bool:
    return isinstance(container, Emulated)


def twin_of(container: _T) -> _T:
    """Another object with the same attributes."""
    twin = object.__new__(type(container))
    vars(twin).update(vars(container))
    return twin


def stored_set(items: set[object] | frozenset[object]) -> tuple[list[Any], list[Any]]:
    """The table and the keys for a static set. CPython's own table has two words in each slot."""
    beyond = sys.getsizeof(items) - sys.getsizeof(type(items)())
    slots = max(beyond // (2 * np.dtype(np.intp).itemsize), FEWEST_SLOTS)
    return table_of(keys := list(items), slots), storage.in_rows(keys)


def stored_dict(items: dict[object, object]) -> tuple[list[Any], list[Any], list[Any]]:
    """The table, the keys and the flags of the entries, for a static dict."""
    slots = max(1 << (2 * len(items)).bit_length(), FEWEST_SLOTS)
    keys = list(items)
    return table_of(keys, slots), storage.in_rows(keys), storage.in_rows([True] * len(keys))


def table_of(keys: Sequence[object], size: int) -> list[object]:
    """The table of `size` slots for distinct static `keys`."""
    for key in keys:
        if not is_constant_key(key):
            raise bad_key(key)
    marks = np.full(size, EMPTY, _MARK)
    for entry, key in enumerate(keys):
        marks[next(x for x in _probes(hash(key) % 2**64, size - 1) if marks[x] == EMPTY)] = entry
    return lists.of_column(cast(traceable(marks), _MARK))


def _probes(hashed: int, mask: int) -> Iterator[int]:
    start = hashed & mask
    while True:
        yield from range(start, start + 1 + _LINEAR_PROBES * (start + _LINEAR_PROBES <= mask))
        hashed >>= _PERTURB_SHIFT
        start = (5 * start + 1 + hashed) & mask


def find(table: list[object], keys: list[object], key: object) -> Lookup:
    marks, wanted = _marks(table), _traced(as_key(key))
    columns, layout = _columns(keys)
    is_comparable = bool(columns) and _shape(wanted) == _shape(_key_at(columns, layout, None))

    def matches(mark: jax.Array) -> jax.Array:
        is_key = functools.partial(_are_equal, wanted)
        return lax.cond(mark >= 0, lambda: is_key(_key_at(columns, layout, mark)), lambda: False)

    with widths.wide():
        slot, mark, removed = _search(marks, _hash(wanted), matches if is_comparable else None)
    entry = _as_python(mark, EMPTY) if is_comparable else EMPTY
    return Lookup(_as_python(slot, 0), entry, _as_python(removed, -1))


def entry_among(constants: Collection[object], key: object) -> Number | None:
    """The position of `key` among many static keys, or -1. None if a table is of no use."""
    keys = list(constants)
    is_number = all(is_numeric(x) and not is_array(x) for x in jax.tree.leaves(key))
    if len(keys) <= _FEW_KEYS or not is_number or not all(map(is_constant_key, keys)):
        return None
    if {_shape(x) for x in keys} != {_shape(key)}:
        return None
    table, stored, _ = stored_dict(dict.fromkeys(keys))
    return find(table, stored, key).entry


def entry_at(table: list[object], slot: Integer) -> Number:
    """The mark in `slot`."""
    return _as_python(_item(_marks(table), symbols.as_integer(slot)), -_MOST_SLOTS)


def mark(table: list[object], slot: Integer, value: Integer) -> None:
    Unrolling.current().table_stores += 1
    marked = windows.write(_marks(table), [windows.Span(slot)], cast(value, _MARK))
    lists.assign(table, lists.of_column(marked))


def in_order(table: list[object], keys: list[object]) -> list[Any]:
    """The keys that have not been removed, in the order of their slots."""
    marks = _marks(table)
    return storage.taken(keys, gathering.taken(marks, gathering.positions(marks >= 0)[0]))


def rebuilt(keys: list[object], above: Integer) -> list[object]:
    """A table for `keys`, which are distinct, with the fewest slots that are more than `above`."""
    above = jnp.maximum(symbols.as_integer(above), FEWEST_SLOTS - 1)
    check(above >= _MOST_SLOTS, lambda: at_limit(MemoryError("a dict or set has too many items")))
    size = symbols.bound(1 << (32 - lax.clz(cast(above, _MARK))), FEWEST_SLOTS)
    marks, (columns, layout) = jnp.full(size, EMPTY, _MARK), _columns(keys)

    def insert(entry: jax.Array, marks: jax.Array) -> jax.Array:
        slot, _, _ = _search(marks, _hash(_key_at(columns, layout, entry)), None)
        return lax.dynamic_update_slice(marks, entry[None], [slot], allow_negative_indices=False)

    if columns:
        with widths.wide():
            count = cast(lists.length(lists.growing(keys)), _MARK)
            marks = lax.fori_loop(np.int32(0), count, insert, marks)
    return lists.of_column(marks)


def _marks(table: list[object]) -> jax.Array:
    return _columns(table)[0][0]


def _columns(keys: list[object]) -> tuple[list[jax.Array], stacks.Layout]:
    """None while the keys have no type. Else JAX is told of an item, as only those are read."""
    if not isinstance(items := force(keys), GrowingList):
        return [], None
    rows = lists.rows_of(items)
    size: Dim = lists.length(items)
    if not symbols.is_sure(lambda: size >= 1):
        some = functools.partial(symbols.bound, jnp.maximum(symbols.as_integer(size), 1), least=1)
        size = symbols.remembered(("items", str(size)), some)
    columns = [_constant(read(column)) for column in rows.value]
    return [symbols.retyped(column, [size]) for column in columns], rows.layout


def _constant(keys: Any) -> jax.Array:
    return lax.stop_gradient(keys) if jnp.issubdtype(keys.dtype, jnp.inexact) else keys


def _key_at(columns: Sequence[jax.Array], layout: stacks.Layout, entry: jax.Array | None) -> Any:
    """Without an `entry`, only the key's structure is wanted."""
    return stacks.assembled((0 if entry is None else _item(x, entry) for x in columns), layout)


def _item(vector: jax.Array, position: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(vector, position, 0, False, allow_negative_indices=False)


def _shape(key: object) -> object:
    return tuple(map(_shape, key)) if isinstance(key, tuple) else None


def _traced(key: Any) -> _Key:
    """The numbers of `key`, in the widths in which a list would hold them."""
    if isinstance(key, tuple):
        return tuple(map(_traced, key))
    if is_integer(key) and numbers.facts(key).is_python:
        if not is_traced(key) and not is_constant_key(key):
            raise raised(at_limit(OverflowError("this key does not fit in a machine integer")))
        return cast(widths.exact(key), np.int64)
    return _constant(cast(key, default_dtype(getattr(key, "dtype", type(key)))))


def _as_python(number: jax.Array, least: int) -> jax.Array:
    number = fresh(cast(number, default_dtype(int), weak=True))
    return numbers.amend(numbers.as_python(number), bounds=(least, _MOST_SLOTS))


def _are_equal(a: _Key, b: _Key) -> jax.Array:
    if isinstance(a, tuple) or isinstance(b, tuple):
        return functools.reduce(operator.and_, map(_are_equal, a, b))
    common = np.promote_types(a.dtype, b.dtype)
    is_equal = lax.eq(cast(a, common), cast(b, common))
    is_rounded = common.kind in "fc" and "i" in (a.dtype.kind + b.dtype.kind).replace("u", "i")
    return is_equal & (_hash(a) == _hash(b)) if is_rounded else is_equal


class _Probe(NamedTuple):
    start: jax.Array  # Of a run of neighbouring slots.
    perturbation: jax.Array
    slot: jax.Array
    removed: jax.Array


def _search(marks: jax.Array, hashed: jax.Array, matches: Any) -> tuple[jax.Array, ...]:
    """Goes on until an empty slot, or a mark that `matches`. Gives what a `Lookup` has."""
    mask = cast(marks.shape[0] - 1, _MARK)

    def mark_in(probe: _Probe) -> jax.Array:
        return _item(marks, probe.slot)

    def goes_on(probe: _Probe) -> jax.Array:
        is_taken = (mark := mark_in(probe)) != EMPTY
        return is_taken & ~matches(mark) if matches else is_taken

    def following(probe: _Probe) -> _Probe:
        last = probe.start + _LINEAR_PROBES
        is_near = (probe.slot < last) & (last <= mask)
        shifted = probe.perturbation >> np.uint64(_PERTURB_SHIFT)
        far = (5 * probe.start + 1 + cast(shifted, _MARK)) & mask
        return _Probe(
            lax.select(is_near, probe.start, far),
            lax.select(is_near, probe.perturbation, shifted),
            lax.select(is_near, probe.slot + 1, far),
            lax.select(mark_in(probe) < EMPTY, probe.slot, probe.removed),
        )

    first = cast(hashed, _MARK) & mask
    last = lax.while_loop(goes_on, following, _Probe(first, hashed, first, cast(-1, _MARK)))
    return last.slot, mark_in(last), last.removed


def _hash(key: _Key) -> jax.Array:
    """Python's `hash`, as an unsigned word."""
    if isinstance(key, tuple):
        total = cast(np.uint64(_PRIME_5), _WORD)
        for item in key:
            total += _hash(item) * np.uint64(_PRIME_2)
            total = (total << np.uint64(31) | total >> np.uint64(33)) * np.uint64(_PRIME_1)
        total += np.uint64(len(key) ^ _PRIME_5 ^ 3527539)
        return lax.select(total == _MINUS_ONE, cast(1546275796, _WORD), total)
    if key.dtype.kind == "c":
        hashed = _hash(lax.real(key)) + np.uint64(_IMAGINARY) * _hash(lax.imag(key))
    elif jnp.issubdtype(key.dtype, jnp.floating):
        hashed = _signed(_float_residue(key), key < 0)
    elif key.dtype.itemsize < 8:
        hashed = cast(key, _WORD)
    else:
        size = cast(abs(key), _WORD)
        folded = (size & _MODULUS) + (size >> np.uint64(_MODULUS_BITS))
        hashed = _signed(lax.select(folded < _MODULUS, folded, folded - _MODULUS), key < 0)
    return lax.min(hashed, _MINUS_ONE - np.uint64(1))


def _signed(size: jax.Array, is_negative: jax.Array) -> jax.Array:
    return lax.select(is_negative, -size, size)


def _float_residue(number: jax.Array) -> jax.Array:
    """The size of `number` modulo a Mersenne prime, where a power of two only rotates the bits."""
    limits = jnp.finfo(number.dtype)
    bits = cast(lax.bitcast_convert_type(abs(number), f"uint{limits.bits}"), _WORD)
    biased = bits >> np.uint64(limits.nmant)
    exponent = lax.max(biased, np.uint64(1))
    whole = bits - ((exponent - np.uint64(1)) << np.uint64(limits.nmant))
    offset = np.uint64((limits.minexp - 1 - limits.nmant) % _MODULUS_BITS)
    turn = lax.rem(exponent + offset, np.uint64(_MODULUS_BITS))
    residue = (whole << turn) & _MODULUS | whole >> (np.uint64(_MODULUS_BITS) - turn)
    return lax.select(jnp.isinf(number), cast(_INFINITY, _WORD), residue)
