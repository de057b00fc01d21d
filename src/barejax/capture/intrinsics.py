"""The intrinsics: all that converted code calls, under the name `_bj`."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType, TracebackType
from typing import Any

import numpy as np

from barejax.capture.arrays.reading import force
from barejax.capture.calls import costs, dispatch
from barejax.capture.calls.callbacks import as_callback as defined
from barejax.capture.containers.making import made
from barejax.capture.convert.expressions import OPERATORS
from barejax.capture.join.slots import free_variables
from barejax.capture.loops.comprehensions import collect, collect_for, collect_keys
from barejax.capture.loops.generators import generator, generator_expression
from barejax.capture.loops.loops import for_, while_
from barejax.capture.loops.reductions import Sink, reduce
from barejax.capture.numba.signatures import declared
from barejax.capture.overloads import numpy_grids
from barejax.capture.python import attributes, indexing, iteration
from barejax.capture.python.attributes import attribute, discarded_method
from barejax.capture.python.augmenting import augment
from barejax.capture.python.catching import finally_, try_
from barejax.capture.python.displays import binary, call, new_dict, new_list, new_set, subscript
from barejax.capture.python.formatting import as_text, in_format, shown
from barejax.capture.python.grids import combine
from barejax.capture.python.iteration import unpack
from barejax.capture.python.operators import chain, compare, unary
from barejax.capture.python.patterns import (
    has_keys,
    is_instance,
    is_sequence,
    items_between,
    other_items,
    positional,
)
from barejax.capture.python.reshaping import require_replaced, with_shape
from barejax.capture.python.tables import case_of
from barejax.capture.python.truth import and_, both, choose, constant_truth, either, if_, not_, or_
from barejax.capture.random import calls as _random_calls  # noqa: F401
from barejax.capture.state import failures, meaning
from barejax.capture.state.failures import UNCATCHABLE, Caught, Handler, Handlers
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current
from barejax.capture.state.text import guarded as guarded_text
from barejax.capture.state.values import NOTHING, RETURNED
from barejax.core.jax_internals import config

__all__ = [
    "NOTHING",
    "UNCATCHABLE",
    "Attributes",
    "AugmentedAttributes",
    "AugmentedItems",
    "Items",
    "and_",
    "as_text",
    "assert_",
    "attribute",
    "augment",
    "binary",
    "bind",
    "both",
    "call",
    "case_of",
    "chain",
    "choose",
    "collect",
    "collect_for",
    "collect_keys",
    "combine",
    "compare",
    "constant_truth",
    "context",
    "declared",
    "decorator",
    "defined",
    "discarded_method",
    "either",
    "emit",
    "feed",
    "finally_",
    "for_",
    "generator",
    "generator_expression",
    "guarded",
    "guarded_text",
    "has_keys",
    "if_",
    "in_format",
    "is_instance",
    "is_sequence",
    "items_between",
    "iterate",
    "made",
    "may_assign",
    "may_assign_globals",
    "new_dict",
    "new_list",
    "new_set",
    "not_",
    "or_",
    "other_items",
    "positional",
    "raised",
    "reduce",
    "require_replaced",
    "returned",
    "shown",
    "try_",
    "unary",
    "unpack",
    "while_",
    "with_shape",
]

emit = operator.call


def iterate(iterable: object, pattern: Any = None) -> Any:
    return costs.counted(iteration.iterate(iterable, pattern))


def feed(sink: Sink, iterable: object, body: Callable[[object], object]) -> None:
    sink.feed(iterable, body)


class Items:
    """`Items(x)[i]` is `x[i]`, to read, assign or delete."""

    __slots__ = ("_container",)

    def __init__(self, container: object) -> None:
        self._container = container

    def __getitem__(self, index: object) -> object:
        if numpy_grids.is_maker(self._container):
            return numpy_grids.made(self._container, index)
        return subscript(self._container, index)

    def __setitem__(self, index: object, value: object) -> None:
        indexing.set_item(self._container, index, value)

    def __delitem__(self, index: object) -> None:
        indexing.delete_item(self._container, index)


class Attributes:
    """`Attributes(x).name` is `x.name`, to assign or delete."""

    def __init__(self, owner: object) -> None:
        object.__setattr__(self, "owner", owner)

    def __setattr__(self, name: str, value: object) -> None:
        attributes.set_attribute(self.owner, name, value)  # type: ignore[attr-defined]

    def __delattr__(self, name: str) -> None:
        attributes.delete_attribute(self.owner, name)  # type: ignore[attr-defined]


class _Update:
    """The target of an augmented assignment. Its operator does all of the work."""

    def __init__(self, finish: Callable[[str, object], None]) -> None:
        self._finish = finish

    def apply(self, name: str, operand: object) -> None:
        self._finish(name, operand)


for _name in OPERATORS.values():
    setattr(_Update, f"__i{_name}__", functools.partialmethod(_Update.apply, _name))


class AugmentedItems(Items):
    def __getitem__(self, index: object) -> _Update:
        return _Update(indexing.update_item(self._container, index))

    def __setitem__(self, index: object, value: object) -> None:
        """`_Update` has made the assignment."""


class AugmentedAttributes(Attributes):
    def __getattribute__(self, name: str) -> _Update:
        owner = object.__getattribute__(self, "owner")
        old = attribute(owner, name)
        return _Update(
            lambda op, operand: attributes.set_attribute(owner, name, augment(op, old, operand))
        )

    def __setattr__(self, name: str, value: object) -> None:
        """`_Update` has made the assignment."""


def bind(name: str, variable: FunctionType, value: object) -> object:
    """`name := value`. `variable` is a function that reads the name."""
    if slot := free_variables(variable).get(name):
        will_mutate(slot.owner)
        slot.set(value)
    else:
        will_mutate(variable.__globals__, is_outer=True)
        variable.__globals__[name] = value
    return value


def may_assign(nonlocals: FunctionType) -> None:
    """Starts a function that declares the names that `nonlocals` reads to be `nonlocal`."""
    for slot in free_variables(nonlocals).values():
        will_mutate(slot.owner)


def may_assign_globals(inner: FunctionType) -> None:
    """Starts a function or block that declares names `global`, and defines `inner`."""
    will_mutate(inner.__globals__, is_outer=True)


def returned(variable: FunctionType) -> object:
    """The value of the variable that the `return` statements of a function assign."""
    (slot,) = free_variables(variable).values()
    value = slot.get()
    slot.set(RETURNED)
    return value


def raised(error: object) -> BaseException:
    return failures.raised(force(error))


def assert_(test: object, message: Callable[[], object] | None = None) -> None:
    def fail() -> None:
        raise raised(AssertionError(message()) if message else AssertionError())

    if_(test, lambda: None, fail)


def decorator(function: object) -> Callable[..., object]:
    return functools.partial(call, function)


class guarded:
    """Surrounds the body of a `try` that Python runs. `caught` gives its types, None for any."""

    def __init__(self, caught: Callable[[], list[Caught]]) -> None:
        self._caught = caught
        self._handlers = Handlers.current().stack

    def __enter__(self) -> None:
        self._handlers.append(Handler(self._caught))

    def __exit__(self, *_: object) -> None:
        self._handlers.pop()


def context(manager: Any) -> object:
    """What a `with` statement enters in place of `manager`."""
    manager = force(manager)
    if isinstance(manager, contextlib.suppress):
        return _suppressing(manager._exceptions)  # type: ignore[attr-defined]
    is_setting = isinstance(manager, config.StateContextManager)
    if is_setting and manager.state is config.enable_x64:  # The meaning sets that for each call.
        return meaning.switched(replace(current().semantics, x64=bool(manager.new_val)))
    own = _UsersContext(manager) if dispatch.users_method(manager, "__exit__") else manager
    is_inert = is_setting or isinstance(manager, np.errstate | contextlib.nullcontext)
    return own if is_inert or not Handlers.current().running else _not_left_early(own)


@contextlib.contextmanager
def _not_left_early(manager: Any) -> Iterator[object]:
    """An exception that is caught at run time would miss its `__exit__`."""
    with manager as entered, guarded(list):
        yield entered


@contextlib.contextmanager
def _suppressing(kinds: tuple[type[BaseException], ...]) -> Iterator[None]:
    try:
        with guarded(lambda: [kinds]):
            yield
    except UNCATCHABLE:
        raise
    except kinds:
        pass


class _UsersContext:
    def __init__(self, manager: contextlib.AbstractContextManager[object]) -> None:
        self._manager = manager

    def __enter__(self) -> object:
        return call(type(self._manager).__enter__, self._manager)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> object:
        if error is not None and (
            isinstance(error, UNCATCHABLE) or not isinstance(error, Exception)
        ):
            return False
        return call(type(self._manager).__exit__, self._manager, kind, error, traceback)
