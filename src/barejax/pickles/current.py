"""The current format: every object of ours pickles as `barejax.unpickle(FORMAT, kind, fields)`.

A pickle thus names no file or class of ours. What is fixed instead are the kinds and the names of
their fields: to change one, raise `FORMAT` and have `unpickle` convert the earlier fields.
"""

import collections
import copyreg
import dataclasses
import functools
import sys
import threading
import types
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from barejax.capture.arrays.windows import SliceError
from barejax.capture.numba.gufuncs import Generalized
from barejax.capture.numba.parsing import as_signature, as_type
from barejax.capture.numba.signatures import Typed, Wrapper
from barejax.capture.numba.types import (
    ArrayType,
    List,
    Named,
    Optional,
    Scalar,
    Signature,
    Tuple,
    Type,
)
from barejax.capture.numba.ufuncs import Elementwise, UfuncMethod
from barejax.core.errors import ArgumentError, CompileError, Error, Location
from barejax.exporter.output import Exported
from barejax.jitted.calls import CacheInfo
from barejax.jitted.function import Jitted, definition
from barejax.jitted.gradient import Gradient
from barejax.jitted.numba_functions import GeneralizedUfunc, NumbaFunction, Ufunc, python_function
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.comparing import is_same_function
from barejax.pipeline.user_passes.passes import Edit, Pass, filter_through
from barejax.quantum.entry import QJIT

FORMAT = 3

Fields = Mapping[str, object]
Compiled = Jitted[..., object]

_COMPILED: dict[type[Compiled], str] = {
    Jitted: "jit",
    QJIT: "qjit",
    NumbaFunction: "njit",
    Ufunc: "ufunc",
    GeneralizedUfunc: "gufunc",
}
_RECORDS = {
    Edit: "edit",
    Exported: "exported",
    Gradient: "gradient",
    Location: "location",
    Typed: "typed",
    Elementwise: "elementwise",
    Generalized: "generalized",
    UfuncMethod: "ufunc method",
}
_TYPES = (ArrayType, List, Named, Optional, Scalar, Tuple)
# Any other error of ours is stored as the nearest of these that it derives from.
_ERRORS = {
    Error: "error",
    ArgumentError: "argument error",
    CompileError: "compile error",
    SliceError: "slice error",
}

# A token stands for one compiled function in every process, so that a worker which is sent it with
# each task compiles it once. `_recent` keeps it alive from one task to the next.
_by_token: weakref.WeakValueDictionary[str, Compiled] = weakref.WeakValueDictionary()
_tokens: weakref.WeakKeyDictionary[Compiled, str] = weakref.WeakKeyDictionary()
_recent: collections.deque[Compiled] = collections.deque(maxlen=16)
_renaming = threading.Lock()


def compiled_function(
    kind: type[Compiled], token: str, fn: Callable[..., object], options: Mapping[str, Any]
) -> Compiled:
    """The function that `token` stands for, unless `fn` has come with other globals."""
    found = _by_token.get(token)
    if found is None or not is_same_function(definition(found)[0], fn):
        found = _by_token[token] = kind(fn, JitOptions(**options))
        _tokens[found] = token
        _recent.append(found)
    return found


_BUILDERS: dict[str, Callable[..., object]] = {
    **{name: functools.partial(compiled_function, kind) for kind, name in _COMPILED.items()},
    **{name: kind for table in (_RECORDS, _ERRORS) for kind, name in table.items()},
    "cache info": CacheInfo,
    "pass": Pass,
    "type": lambda text: as_type(text),
    "signature": lambda text: as_signature(text),
    "command": Pass.command,
}


def unpickle(format: int, kind: str, fields: Fields) -> object:
    """Rebuilds a pickled object of barejax's. `pickle` calls it: you have no need to."""
    if type(format) is not int or not 2 <= format <= FORMAT or kind not in _BUILDERS:
        raise Error(
            f"this pickle holds a {kind!r} in format {format}, which a later barejax wrote",
            remedy=f"Upgrade barejax. This release reads formats 1 to {FORMAT}.",
        )
    return _BUILDERS[kind](**(_from_format2(kind, fields) if format == 2 else fields))


def options_before_format3(options: Mapping[str, object]) -> dict[str, object]:
    """Every function had JAX's meaning, and `checks=False` was the default."""
    return {**options, "semantics": "jax", "checks": options["checks"] or None}


def _from_format2(kind: str, fields: Mapping[str, Any]) -> Fields:
    if kind in _COMPILED.values():
        return {**fields, "options": options_before_format3(fields["options"])}
    return {name: value for name, value in fields.items() if (kind, name) != ("gradient", "checks")}


def _holder_of(fn: Callable[..., object]) -> Compiled | None:
    """The compiled function that has taken the name of `fn`, as one does under `@jit`."""
    if not isinstance(fn, types.FunctionType):
        return None
    found: object = sys.modules.get(fn.__module__)
    for part in fn.__qualname__.split("."):
        found = getattr(found, part, None)
    return (
        found if isinstance(found, Jitted) and python_function(definition(found)[0]) is fn else None
    )


def _findable(fn: Callable[..., object]) -> object:
    """`fn`, or a copy that pickle can find by name where that of `fn` is taken."""
    holder = _holder_of(fn)
    if holder is None or not isinstance(fn, types.FunctionType):
        return fn
    # Pickle insists that the name lead to the very object, so the copy takes that place.
    with _renaming:
        if vars(holder)["__wrapped__"] is fn:
            vars(holder)["__wrapped__"] = _renamed(fn, f"{fn.__qualname__}.__wrapped__")
    return vars(holder)["__wrapped__"]


def _renamed(fn: types.FunctionType, qualified_name: str) -> types.FunctionType:
    copy = types.FunctionType(fn.__code__, fn.__globals__, fn.__name__, None, fn.__closure__)
    for attribute in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__", "__dict__"):
        setattr(copy, attribute, getattr(fn, attribute))
    copy.__qualname__ = qualified_name
    return copy


def _fields_of(record: Any) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _describe(thing: object) -> tuple[str, Fields]:
    """The kind and the fields that `thing` is stored as."""
    if isinstance(thing, Jitted):
        fn, options = definition(thing)
        token = _tokens.setdefault(thing, uuid.uuid4().hex)
        _by_token[token] = thing
        fields = {"token": token, "fn": _findable(fn), "options": _fields_of(options)}
        return _COMPILED[type(thing)], fields
    if isinstance(thing, Error):
        kind = next(_ERRORS[base] for base in type(thing).__mro__ if base in _ERRORS)
        return kind, {"cause": thing.cause, "location": thing.location, "remedy": thing.remedy}
    if isinstance(thing, CacheInfo):
        return "cache info", thing._asdict()
    if isinstance(thing, Type | Signature):
        return "type" if isinstance(thing, Type) else "signature", {"text": repr(thing)}
    fields = _fields_of(thing)
    if isinstance(thing, Wrapper):
        fields["func"] = _findable(thing.func)
    if not isinstance(thing, Pass):
        return _RECORDS[type(thing)], fields
    if isinstance(thing.run, functools.partial) and thing.run.func is filter_through:
        del fields["run"]
        return "command", {"arguments": thing.run.args[0], **fields}
    return "pass", fields


def _reduce(thing: object) -> tuple[Callable[..., object], tuple[object, ...]]:
    return unpickle, (FORMAT, *_describe(thing))


def _reduce_compiled(compiled: Compiled, protocol: int) -> object:
    fn = python_function(definition(compiled)[0])
    # These would store `f.__wrapped__` by storing `f`, without end. Only cloudpickle, which does
    # not, can send what is in `__main__`.
    stores_parents = protocol < 4 and sys.version_info < (3, 13)
    if stores_parents and _holder_of(fn) is compiled and fn.__module__ != "__main__":
        return fn.__qualname__
    return _reduce(compiled)


def _with_subclasses(kind: type[Error]) -> Iterator[type[Error]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def install() -> None:
    """Tells `pickle`, and so `cloudpickle` and `copy`, how to store our objects."""
    for kind in (*_RECORDS, *_TYPES, Signature, CacheInfo, Pass, *_with_subclasses(Error)):
        copyreg.pickle(kind, _reduce)
    type.__setattr__(Jitted, "__reduce_ex__", _reduce_compiled)
