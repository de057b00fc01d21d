"""The memory of an array, as a chain of immutable versions.

A root has the latest version. Every name for the array leads to the root, so a store needs no
search for the other names.
"""

from collections.abc import Hashable, Iterable

import numpy as np

from barejax.capture.state import outer, owners, reachability
from barejax.capture.state.failures import raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import Scopes, is_pending, will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import Contents, Poison, Tracer
from barejax.core import stores
from barejax.core.errors import Location, caller_location
from barejax.core.jax_internals import trace_of


class Root(owners.Storage):
    """An array that owns its items."""

    value: Contents | Poison
    origin: Contents

    def __init__(self, origin: Contents) -> None:
        self.origin = self.value = origin
        self.serial = self.age = next(Heap.current().serials)  # A join may hand on an older `age`.
        self.stored_at: Location | None = None  # Of an input, the line of the first store.
        self.stores = 0  # How many have been traced, on any path.
        self.is_numpy = isinstance(origin, np.ndarray)  # `+=` changes it in place.
        self.is_strided = False  # It is an input, and sure not to be contiguous in the caller.
        self.is_loaded = False  # The program has read items of it.
        # NumPy is sure to have its items one after another, in row-major order.
        self.is_contiguous = not isinstance(origin, np.ndarray) or origin.flags.c_contiguous
        self.is_home = False  # A join has made it, for whichever array its path has.
        self.is_local = False  # Known to have been made during the call.
        self.is_pinned = False  # Code that we cannot see will read it.
        self.argument: int | None = None  # The input of the compiled function that this is.
        self.is_mutable = False  # It is, or may come to be, the target of a store.
        self.was_rebound = False  # `+=` gave a new array, where NumPy would have changed this one.
        self.copies: set[Root] = set()  # Where Python would share items, and we have copied them.
        self.mends: frozenset[Hashable] = frozenset()  # Of a column: what lets its rows be written.
        self.heir: Root | None = None  # The root that took over when this one lost its last name.

    def is_gone(self) -> bool:
        # NumPy may have made it inside a trace, and then only its value says which.
        made = self.origin if isinstance(self.origin, Tracer) else self.value
        return id(trace_of(made)) in Scopes.current().closed_traces

    def read(self) -> Contents:
        """The latest version."""
        self._check_heirs(is_store=False)
        self.is_missed |= self.was_rebound
        return self.value.read() if isinstance(self.value, Poison) else self.value

    def advance(self, version: Contents | Poison) -> None:
        """Makes `version` the latest, be that by a store or where paths meet."""
        will_mutate(self)
        self.value, self.is_mutable = version, True
        Heap.current().indirect = True
        is_final = not any(scope.is_detour for scope in Scopes.current().stack)
        if self.argument is not None and is_final and not isinstance(version, Poison):
            stores.hold(self.argument, version)

    def prepare_store(self, is_certain: bool) -> None:
        """Refuses a store that cannot be compiled, and spoils the copies that would miss it.

        `is_certain` says that the store can go to no other root.
        """
        self._check_heirs(is_store=True)
        self.copies = {other for other in self.copies if not other.is_gone()}
        if isinstance(self.origin, np.ndarray) and not self.origin.flags.writeable:
            raise raised(ValueError("assignment destination is read-only"))
        if any(root.is_foreign() for root in (self, *self.copies)):
            outer.ask_to_store(self.origin)
            raise unsupported(
                "this assigns to an array that is global or closed over, "
                "which this code holds as a constant",
                "Pass the array as an argument, or assign to a `.copy()` of it.",
            )
        if self.was_rebound and is_certain:
            raise unsupported(
                "this array was the target of `+=` or the like under another name, "
                "which makes a new array in JAX and changes the array in NumPy",
                "Write `x = x + y` for a new array, or `x[...] += y` to change it.",
            )
        if self.is_pinned and not self.stores:
            self.stored_at = caller_location()
        self.stores, self.is_numpy = self.stores + 1, True
        self.spoil_copies()

    def spoil_copies(self) -> None:
        for other in in_order(self.copies):
            other.spoil()

    def spoil(self) -> None:
        """Notes that this may have missed a store, so that to read it is an error."""
        if not isinstance(self.value, Poison) and not is_pending(self) and not self.is_gone():
            self.advance(Poison(_OUT_OF_DATE, _TAKE_A_COPY, caller_location(), self.mends))

    def is_foreign(self) -> bool:
        """Whether this existed before the call, and the code is given no way to store to it."""
        if outer.is_unwritten(self.origin):
            return True
        if self.is_local or isinstance(self.origin, Tracer):
            return False
        scopes = reversed(Scopes.current().stack)
        with owners.rewound(entry for scope in scopes for entry in scope.before.values()):
            self.is_local = not reachability.reachable(
                [current().roots, Heap.current().statics], [self]
            )
        return not self.is_local

    def _check_heirs(self, is_store: bool) -> None:
        """A join takes over a root that has no name left, but Python's stack may still hold it."""
        heir = self.heir
        while heir is not None:
            is_here = any(trace_of(heir.origin) is scope.trace for scope in Scopes.current().stack)
            if is_here and (is_store or heir.stores):
                raise unsupported(
                    "this expression holds an array while a run-time branch or loop replaces it",
                    "Give the array a name of its own first.",
                )
            heir = heir.heir


_OUT_OF_DATE = (
    "this assignment may or may not change another array that is used later, "
    "depending on a run-time branch or loop"
)
_TAKE_A_COPY = "Take a `.copy()` where the two names part, so that each has its own array."


def in_order(roots: Iterable[Root]) -> list[Root]:
    """Sorts roots, since the same program must give the same code whatever the order of a set."""
    return sorted(roots, key=lambda root: root.serial)


def link_copy(copy: Root, originals: Iterable[Root]) -> None:
    """Notes that in Python a store to `copy`, or to any of `originals`, might show in the other."""
    for original in originals:
        if original is not copy and not original.is_gone():
            copy.copies.add(original)
            original.copies.add(copy)
