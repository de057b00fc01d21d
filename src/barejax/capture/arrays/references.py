"""What the array object in a variable stands for.

A variable keeps whichever object it was given, its *handle*. That may be out of date, so each use
goes through the handle's reference: a root, a view, or one of several, as a traced number says.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import numpy_views
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.roots import Root, link_copy
from barejax.capture.arrays.views import FLAT, View
from barejax.capture.state import meaning, outer, owners, symbols
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import mendable
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import Contents, Flag, Handle, is_array, like
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim

# The views that a reference may be, by the value that its `which` has for each.
Cases: TypeAlias = Mapping[int, View]


class Reference(owners.Referent):
    """An array as Python sees it: an object with an identity, whose items may change."""

    handle: Contents
    which: jax.Array | None = None  # None where there is one case.
    is_joined: bool = False  # Other paths made other objects, for which this one stands.
    is_mirrored: bool = False  # One of its roots starts out with its items, whatever the case.
    is_used: bool = False  # The program has read or assigned its items.
    is_read_whole: bool = False  # It has read all of them at once.
    apart: Collection["Reference"] = ()  # Each may have the same roots, but never at once.
    base: "Reference | None" = None  # Of a view: the array that is its root, whatever the case.

    @property
    def cases(self) -> Cases:
        """What it may be at this point of the program. Empty if that is not data."""
        raise NotImplementedError

    def roots(self) -> list[Root]:
        return list(dict.fromkeys(view.root for view in self.cases.values()))

    def contents(self) -> Contents:
        """All of the items, as they are now."""
        raise NotImplementedError

    def at_hand(self) -> Contents | None:
        """`contents`, if picking items from that is as cheap as picking them from the roots."""
        return self.contents()

    def versions(self) -> list[Contents]:
        return [root.read() for root in self.roots()]

    def has_versions(self, versions: Sequence[Contents]) -> bool:
        now = self.versions()
        return len(now) == len(versions) and all(a is b for a, b in zip(now, versions))

    def is_case(self, number: int) -> Flag:
        return self.which is None or len(self.cases) == 1 or self.which == number

    @property
    def is_whole(self) -> bool:
        """Whether it is a root in every case."""
        return bool(self.cases) and all(view.is_root for view in self.cases.values())

    @property
    def is_numpy(self) -> bool:
        return meaning.is_numpy() or any(root.is_numpy for root in self.roots())

    def read(self, items: Callable[[View], Contents]) -> Contents:
        """What `items` gives for the case that holds."""
        cases = self.cases
        if len(cases) == 1 and not self.is_joined:
            return items(*cases.values())

        def read_case(view: View) -> jax.Array:
            return like(items(view), self.handle)

        return switch(self.which, {n: functools.partial(read_case, v) for n, v in cases.items()})

    def store(self, update: Callable[[View], Contents]) -> None:
        """Gives the root of the case that holds the next version that `update` makes."""
        cases, roots = self.cases, self.roots()
        for number, view in cases.items():
            if not view.is_writable:
                raise unsupported("this array is read-only", "Assign to a `.copy()` of it.")
            for overrun in view.overruns:
                check(_both(self.is_case(number), overrun.has_happened()), overrun.error)
        for root in roots:
            root.prepare_store(is_certain=len(roots) == 1)
        for number, view in cases.items():
            version = update(view) if len(cases) == 1 else _if(self.is_case(number), update, view)
            advance(view.root, version)


class RootReference(Reference):
    """The array that owns a root."""

    def __init__(self, root: Root) -> None:
        self.root, self.handle = root, root.origin

    @functools.cached_property
    def cases(self) -> Cases:
        return {self.root.serial: View.of(self.root)}

    def roots(self) -> list[Root]:
        return [self.root]

    def contents(self) -> Contents:
        return self.root.read()


class ViewReference(Reference):
    """A view, or a choice between views and roots. Its handle serves until a root changes."""

    def __init__(
        self, handle: Contents, cases: Cases, which: jax.Array | None, is_handy: bool
    ) -> None:
        self.handle, self._cases, self.which = handle, cases, which if len(cases) > 1 else None
        self._is_handy = is_handy  # Picking an item from the handle does not copy the rest.
        self.stamps = {view.root: view.root.value for view in cases.values()}

    @property
    def cases(self) -> Cases:
        if self.which is None:
            return self._cases
        for scope in Scopes.current().stack:
            if (number := scope.assumed.get(id(self.which))) is not None:
                return {number: self._cases[number]}
        if self.base is not None and len(roots := self.base.roots()) < len(self.stamps):
            return {number: view for number, view in self._cases.items() if view.root in roots}
        return self._cases

    def is_current(self) -> bool:
        """Whether the handle has the items. Once the case is known, its root is the better way."""
        is_open = self.cases is self._cases
        return is_open and all(root.read() is stamp for root, stamp in self.stamps.items())

    def contents(self) -> Contents:
        if self.is_current():
            return self.handle
        contents = self.read(View.read)
        is_version = any(contents is root.value for root in self.roots())
        return contents if is_version else register(contents, self)

    def at_hand(self) -> Contents | None:
        view, *others = self.cases.values()
        is_static = view.is_static and isinstance(view.root.value, np.ndarray)
        is_direct = not others and (view.is_root or is_static)
        return self.contents() if is_direct or (self._is_handy and self.is_current()) else None


class DerivedReference(Reference):
    """An array that may show another's items, in a way that no `View` describes. It is read-only.

    `derive` makes it again from the other's contents. Without that, it is good until they change.
    """

    def __init__(
        self, handle: Contents, source: Reference, derive: Callable[[Contents], Contents] | None
    ) -> None:
        self.handle, self._source, self._derive = handle, source, derive
        self.stamps = {root: root.value for root in source.roots()}

    @property
    def cases(self) -> Cases:
        return {}

    def roots(self) -> list[Root]:
        return self._source.roots()

    def contents(self) -> Contents:
        if all(root.read() is self.stamps[root] for root in self.roots()):
            return self.handle
        if self._derive is None:
            raise unsupported(
                "this array may be a view of another, which has been assigned to since",
                "Take a `.copy()` where the view is made, or make the view after the assignment.",
            )
        return register(self._derive(self._source.contents()), self)

    def store(self, update: Callable[[View], Contents]) -> None:
        raise unfollowable(self)


def unfollowable(reference: Reference) -> CompileError:
    error = unsupported(
        "this array may be a view of another, and a write through it cannot be followed",
        "Assign to the items of the original array, or to a `.copy()`.",
    )
    return mendable(error, (feature for root in reference.roots() for feature in root.mends))


def _if(condition: Flag, update: Callable[[View], Contents], view: View) -> jax.Array:
    origin = view.root.origin
    return lax.cond(
        condition, lambda: like(update(view), origin), lambda: like(view.root.read(), origin)
    )


def _both(first: Flag, second: Flag) -> Flag:
    return second if first is True or second is False else jnp.logical_and(first, second)


def switch(which: jax.Array | None, cases: Mapping[int, Callable[[], jax.Array]]) -> jax.Array:
    """Runs the case whose number is `which`."""

    def among(numbers: Sequence[int]) -> jax.Array:
        if which is None or len(numbers) == 1:
            return cases[numbers[0]]()
        low, high = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        return lax.cond(which < high[0], lambda: among(low), lambda: among(high))

    return among(sorted(cases))


def unused(array: Contents) -> Contents:
    """The same items as an object that is no handle yet."""
    if id(array) not in Heap.current().handles:
        return array
    return array.view() if isinstance(array, np.ndarray) else fresh(array)


def register(array: Contents, reference: Reference) -> Contents:
    """Makes `array`, or a twin of it, a handle on `reference`. Libraries may hold on to it."""
    array = array if known_reference(array, recover=False) is reference else unused(array)
    Heap.current().handles[id(array)] = array, reference
    return array


def advance(root: Root, version: Contents) -> None:
    """Makes `version` the latest of `root`, and one more handle on it."""
    root.advance(register(version, reference_of(root.origin)))


def new_root(array: Contents) -> Root:
    """Makes `array`, which is no handle yet, the first version of a root."""
    root = Root(array)
    Heap.current().handles[id(array)] = array, RootReference(root)
    return root


def pinned(array: Contents, argument: int | None = None) -> Contents:
    """Makes `array` a root whose last version a caller will read, perhaps as that `argument`."""
    root = new_root(array)
    root.is_pinned, root.argument = True, argument
    return array


def is_assigned(array: Contents) -> bool:
    """Whether the root that `array` owns has a later version, if only on a path that raises."""
    return any(root.stores or root.value is not array for root in reference_of(array).roots())


def view_of(
    handle: Contents, source: Reference, select: Callable[[View], View | None], is_handy: bool
) -> Contents:
    """Registers `handle` as the view that `select` makes of each case of `source`.

    If it makes none of some case, then `handle` may be a view or a copy.
    """
    found = {number: select(view) for number, view in source.cases.items()}
    cases = {number: view for number, view in found.items() if view}
    if not cases or len(cases) < len(found):
        return derived_from(handle, source, None)
    # Only a root's own axes can be joined without a copy.
    is_handy &= all(view.frame is not FLAT for view in cases.values())
    reference = ViewReference(handle := unused(handle), cases, source.which, is_handy)
    reference.is_joined = source.is_joined
    reference.base = source.base or (source if source.is_whole else None)
    return register(handle, reference)


def derived_from(
    handle: Contents, source: Reference, derive: Callable[[Contents], Contents] | None
) -> Contents:
    """Registers `handle` as a read-only array that may show the items of `source`."""
    return register(handle := unused(handle), DerivedReference(handle, source, derive))


def known_reference(array: object, recover: bool = True) -> Reference | None:
    """The reference of `array`, if it is a handle or, with `recover`, NumPy's view of an array."""
    entry = Heap.current().handles.get(id(array))
    if entry is not None and isinstance(entry[1], Reference):
        return entry[1]
    if recover and isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        return _follow_numpy(array, array.base)
    return None


def reference_of(array: Handle) -> Reference:
    """The reference of `array`. One that has none yet is a root."""
    if (reference := known_reference(array)) is None:
        assert isinstance(array, np.ndarray | jax.Array)
        new_root(array)
        return reference_of(array)
    return reference


def _follow_numpy(array: np.ndarray, base: np.ndarray) -> Reference:
    source = reference_of(base)
    view = None
    if isinstance(source, RootReference):
        view = numpy_views.recovered(array, base, source.root)
    reference: ViewReference | DerivedReference = (
        ViewReference(array, {view.root.serial: view}, None, is_handy=True)
        if view
        else DerivedReference(array, source, None)
    )
    if isinstance(source, RootReference):  # The view shows the version that NumPy was given.
        reference.stamps = {source.root: base}
    Heap.current().handles[id(array)] = array, reference
    return reference


def retyped_root(array: Contents, shape: Sequence[Dim]) -> Contents:
    """Gives a root that nothing has used yet other names for its sizes."""
    reference = reference_of(array)
    assert isinstance(reference, RootReference)
    root = reference.root
    root.origin = root.value = symbols.retyped(array, shape)
    Heap.current().handles[id(root.origin)] = root.origin, RootReference(root)
    return root.origin


def assign_all(reference: Reference, block: Contents) -> None:
    """Stores `block`, which has the shape of the array, in all of its items."""
    reference.is_used = True

    def update(view: View) -> Contents:
        contents = view.root.read()
        is_static = isinstance(block, np.ndarray) and view.is_static and len(reference.cases) == 1
        if not is_static or not isinstance(contents, np.ndarray):
            return view.stored(like(block, view.root.origin))
        version = np.empty(contents.shape, contents.dtype) if view.is_root else contents.copy()
        view.on_numpy(version)[...] = block
        return version

    reference.store(update)


def mark_numpy(array: object) -> None:
    """Notes that `array`, if it is a new array, is NumPy's, so that `+=` changes it in place."""
    if is_array(array) and isinstance(reference := reference_of(array), RootReference):
        reference.root.is_numpy = True


def sharing(array: Contents, sources: Sequence[object]) -> Contents:
    """Notes that in Python the new `array` would show a store to any of `sources`."""
    roots = [root for x in sources if is_array(x) for root in reference_of(x).roots()]
    for own in reference_of(array).roots():
        link_copy(own, {other for root in roots for other in (root, *root.copies)})
    return array


def are_same(first: Reference, second: Reference) -> Flag:
    """Python's `is`."""
    if first is second:
        return True
    same: Flag = False
    is_unsure = any(not root.copies.isdisjoint(second.roots()) for root in first.roots())
    for number, view in first.cases.items():
        for other_number, other in second.cases.items():
            if view.root is other.root and view.is_root and other.is_root:
                both = _both(first.is_case(number), second.is_case(other_number))
                same = both if same is False else jnp.logical_or(same, both)
            elif view.root is other.root and not view.is_root and not other.is_root:
                is_unsure |= first.is_joined or second.is_joined
            elif view.is_root and other.is_root:
                outer.note_different(view.root.origin, other.root.origin)
    if is_unsure:
        raise unsupported(
            "whether these are the same array depends on a run-time branch or loop",
            "Keep a flag that says so.",
        )
    return same
