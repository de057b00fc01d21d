"""Mutable arrays on top of JAX's immutable ones.

A variable keeps whichever array object it was given. Every such object is a handle on a `Buffer`,
which has the value now, so that a write needs no search for the array's other names.

A branch or loop hands out a new buffer, which may stand for the same array as an older one. A write
to either loses the other. If the program then reads that, it is captured again with tags: numbers
that are equal at run time for buffers of one array, and so say where to repeat each write.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np

from barejax.capture.state import owners
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import Feature, ask_for, has_feature
from barejax.capture.state.scopes import Scopes, is_pending, will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import Poison, Tracer, cast, is_array, traceable
from barejax.core.errors import caller_location
from barejax.core.jax_internals import core, lax

Change = Callable[[Any], Any]


@dataclass(frozen=True)
class View:
    """How an array shows part of another. `read` and `write` are None if we cannot follow it."""

    base: "Buffer"
    read: Callable[[Any], Any] | None
    write: Callable[[Any, Any], Any] | None  # From the base and the view's new value, the base.
    index: tuple[Any, ...] | None = None  # Where the view is `base[index]`.
    contiguous: bool = False
    is_scanned: bool = False  # A loop hands out the view itself, the cheap way to its items.
    axes: tuple[int, ...] | None = None  # Where the view is `base.transpose(axes)`.


class Lost(Poison):
    """The value of an array that a write under another name may have changed."""

    def read(self) -> NoReturn:
        ask_for(Feature.TAGS)
        super().read()


class Buffer(owners.Storage):
    def __init__(self, origin: Any, view: View | None = None) -> None:
        self.origin = origin
        self.view = view
        self.root: Buffer = view.base.root if view else self
        # A view has no value of its own: this is the root's value when the view was made.
        self.value = self.root.value if view else origin
        self.is_numpy = isinstance(origin, np.ndarray)  # `+=` changes it in place.
        self.is_local = False  # Known to have been made during the call.
        self.was_rebound = False  # `+=` gave a new array, where NumPy would have changed this one.
        self.aliases: set[Buffer] = set()  # Others that may be this same array at run time.
        memory = Heap.current()
        self.serial = next(memory.serials)
        self.tag: Any = self.serial if has_feature(Feature.TAGS) and not view else None

    def is_gone(self) -> bool:
        # NumPy may have made it inside a trace, and then only its value says which.
        made = self.origin if isinstance(self.origin, Tracer) else self.value
        trace = made._trace if isinstance(made, Tracer) else None
        return id(trace) in Scopes.current().closed_traces

    def read(self) -> Any:
        if self.view is None:
            return self.value.read() if isinstance(self.value, Poison) else self.value
        if self.value is self.root.value:
            return self.origin
        if self.view.read is None:
            raise unsupported(
                "this array may be a view of another, which has been assigned to since",
                "Take a `.copy()` where the view is made, or make the view after the assignment.",
            )
        return _adopt(self.view.read(self.view.base.read()), self)

    def write(self, value: Any, change: Change | None = None) -> None:
        """`change` makes `value` from the old one, at less cost than a copy."""
        if self.view is None:
            self._store(value, change)
        elif self.view.write is None:
            raise unsupported(
                "this array may be a view of another, and a write through it cannot be followed",
                "Assign to the items of the original array, or to a `.copy()`.",
            )
        else:
            self.view.base.write(self.view.write(self.view.base.read(), value))

    def _store(self, value: Any, change: Change | None) -> None:
        self._check_is_local()
        if self.was_rebound:
            raise unsupported(
                "this array was the target of `+=` or the like under another name, "
                "which makes a new array in JAX and changes the array in NumPy",
                "Write `x = x + y` for a new array, or `x[...] += y` to change it.",
            )
        Heap.current().indirect = True
        will_mutate(self)
        self.value, self.is_numpy = _adopt(value, self), True
        self.aliases = {other for other in self.aliases if not other.is_gone()}
        for other in in_order(self.aliases):
            if not isinstance(other.value, Poison) and not is_pending(other):
                other.follow(self, change)

    def follow(self, writer: "Buffer", change: Change | None = None) -> None:
        """Takes the new value of `writer`, where the two are one array."""
        will_mutate(self)
        if self.tag is None or writer.tag is None:
            self.value = lost()
            return
        sizes = list(zip(self.value.shape, writer.value.shape))
        if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes):
            return
        old = traceable(self.value)
        old = cast(old, jax.typeof(old).dtype, jax.typeof(old).weak_type)

        def new() -> Any:
            is_alike = all(core.definitely_equal(*pair) for pair in sizes)
            value = change(old) if change and is_alike else traceable(writer.value)
            return checked_cast(cast(value, old.dtype, old.weak_type), old.shape)

        self.value = _adopt(jax.lax.cond(self.tag == writer.tag, new, lambda: old), self)
        self.is_numpy = True

    def _check_is_local(self) -> None:
        for buffer in (self, *self.aliases):
            origin = buffer.origin
            if buffer.is_local or isinstance(origin, Tracer):
                continue
            if isinstance(origin, np.ndarray) and not origin.flags.writeable and buffer is self:
                raise unsupported("this array is read-only", "Assign to a `.copy()` of it.")
            if is_foreign(buffer):
                raise unsupported(
                    "this assigns to an array that is global or closed over, "
                    "which compiled code holds as a constant",
                    "Pass the array as an argument, or assign to a `.copy()` of it.",
                )


def lost() -> Lost:
    return Lost(
        "this assignment may or may not change another array that is used later, "
        "depending on a run-time branch or loop",
        "Take a `.copy()` where the two names part, so that each has its own array.",
        caller_location(),
    )


def in_order(buffers: Iterable[Buffer]) -> list[Buffer]:
    """The same program must give the same code, whatever the order of a set."""
    return sorted(buffers, key=lambda buffer: buffer.serial)


def is_foreign(buffer: Buffer) -> bool:
    """Whether a constant array existed before the call."""
    if buffer.is_local or isinstance(buffer.origin, Tracer):
        return False
    session = current()
    journal = [
        entry for scope in reversed(Scopes.current().stack) for entry in scope.before.values()
    ]
    now = [(owner, owners.snapshot(owner)) for owner, _ in journal]
    for owner, state in journal:
        owners.restore(owner, state)
    buffer.is_local = not owners.reachable([session.roots, Heap.current().statics], [buffer])
    for owner, state in now:
        owners.restore(owner, state)
    return not buffer.is_local


def fresh(array: Any) -> Any:
    """The same value as an object that nothing else refers to."""
    return array.copy() if isinstance(array, np.ndarray) else lax.copy_p.bind(array)


def _adopt(value: Any, buffer: Buffer) -> Any:
    buffers = Heap.current().buffers
    if id(value) in buffers:
        if buffers[id(value)][1] is buffer and buffer.view:
            return value
        value = fresh(value)
    buffers[id(value)] = value, buffer
    return value


def known_buffer(array: Any) -> Buffer | None:
    entry = Heap.current().buffers.get(id(array))
    if entry is None and isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        return buffer_of(array)
    return entry[1] if entry else None


def buffer_of(array: Any) -> Buffer:
    buffers = Heap.current().buffers
    if id(array) not in buffers:
        buffers[id(array)] = array, Buffer(array)
        if isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
            _follow_numpy_view(array, array.base)
    return buffers[id(array)][1]


def _follow_numpy_view(array: np.ndarray, base: np.ndarray) -> None:
    """NumPy made this view out of our sight, but its strides say what it shows."""
    offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]

    def positions() -> Any:
        flat = np.arange(base.size)
        scale = flat.itemsize / array.itemsize
        strides = [int(stride * scale) for stride in array.strides]
        return np.ndarray(array.shape, flat.dtype, flat, int(offset * scale), strides).copy()

    def write(whole: Any, part: Any) -> Any:
        if isinstance(whole, np.ndarray) and isinstance(part, np.ndarray):
            whole = whole.copy()
            whole.reshape(-1)[positions()] = part
            return whole
        flat = lax.reshape(whole, (whole.size,))
        return flat.at[positions()].set(part).reshape(whole.shape)

    parent = buffer_of(base)
    view = View(parent, None, None)
    is_whole = array.flags.c_contiguous and array.flags.writeable and array.size == base.size
    if base.flags.c_contiguous and base.dtype == array.dtype and is_whole:
        view = reshaped_view(parent, array.shape)
    elif base.flags.c_contiguous and base.dtype == array.dtype:
        writes = write if array.flags.writeable else None
        view = View(parent, lambda whole: whole.reshape(-1)[positions()], writes)
        if writes and not offset and (axes := _permutation(array, base)):
            view = transposed_view(parent, axes)
    buffer = Buffer(array, view)
    # The view shows `base` as it was when NumPy last saw it.
    buffer.value = base if parent.view is None else parent.value
    Heap.current().buffers[id(array)] = array, buffer


def _permutation(array: np.ndarray, base: np.ndarray) -> tuple[int, ...] | None:
    own, bases = (list(zip(x.shape, x.strides)) for x in (array, base))
    is_permuted = sorted(own) == sorted(bases) and len(set(own)) == len(own)
    return tuple(map(bases.index, own)) if is_permuted else None


def transposed_view(base: Buffer, axes: tuple[int, ...]) -> View:
    def write(_: Any, part: Any) -> Any:
        return fresh(part.transpose([axes.index(axis) for axis in range(len(axes))]))

    return View(base, lambda whole: whole.transpose(axes), write, axes=axes)


def reshaped_view(base: Buffer, shape: tuple[Any, ...]) -> View:
    def write(whole: Any, part: Any) -> Any:
        return part.reshape(whole.shape)

    return View(base, lambda whole: whole.reshape(shape), write, contiguous=True)


def make_view(array: Any, view: View) -> Any:
    """Registers `array`, which was just read from the base, as a view of it."""
    buffers = Heap.current().buffers
    if id(array) in buffers:
        array = array.view() if isinstance(array, np.ndarray) else fresh(array)
    buffers[id(array)] = array, Buffer(array, view)
    return array


def link(buffer: Buffer, others: Iterable[Buffer]) -> set[Buffer]:
    """Notes that `buffer` may be any of `others`. Returns those of which that is news."""
    new = set(others) - buffer.aliases - {buffer}
    buffer.aliases |= new
    for other in new:
        other.aliases.add(buffer)
    return new


def sharing(array: Any, sources: Sequence[Any]) -> Any:
    """Notes that in Python the new `array` would show a write to any of `sources`."""
    roots = [buffer_of(source).root for source in sources if is_array(source)]
    others = {other for root in roots for other in (root, *root.aliases) if not other.is_gone()}
    link(buffer := buffer_of(array), others)
    buffer.tag = None
    return array
