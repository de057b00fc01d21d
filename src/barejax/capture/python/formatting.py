"""f-strings, `format`, `%` and `print`, on traced values."""

import copy
import itertools
import operator
import re
import string
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TextIO

import jax

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch, outside
from barejax.capture.join import cases
from barejax.capture.state import attribute_reads, owners, tagging, widths
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.failures import raised
from barejax.capture.state.scopes import path_condition
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.text import (
    Placeholder,
    guarded,
    require_constant_text,
    to_message,
    variants,
)
from barejax.capture.state.values import (
    Choice,
    GrowingList,
    Progression,
    holds_traced,
    is_array,
    is_plain_sequence,
    is_traced,
    traceable,
)
from barejax.core import effects
from barejax.core.errors import caller_location
from barejax.core.jax_internals import dtypes
from barejax.core.sites import Print

_DIRECTIVE = re.compile(r"%(?:\(([^)]*)\))?([-+ #0]*)(\*|\d*)(\.\*|\.\d*|)[hlL]?(.?)", re.DOTALL)
_FIELD = re.compile(r"([^.[]*)(.*)", re.DOTALL)
_STEP = re.compile(r"\.([^.[]+)|\[([^\]]+)\]")


class _UsersObject:
    """Formats through the converted `__str__`, `__repr__` or `__format__` of the user's class."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __repr__(self) -> str:
        return dispatch.call(type(self._value).__repr__, self._value)

    def __str__(self) -> str:
        method = dispatch.users_method(self._value, "__str__")
        return dispatch.call(method, self._value) if method else repr(self)

    def __format__(self, spec: str) -> str:
        method = dispatch.users_method(self._value, "__format__")
        return dispatch.call(method, self._value, spec) if method else format(str(self), spec)


def shown(value: object) -> object:
    """What to format in place of `value`."""
    if isinstance(value, Choice):
        return Placeholder(value)
    if isinstance(value, Encoded):
        return value.decoded("formatting")
    value = read_all(value)
    if isinstance(value, GrowingList):
        raise value.refusal()
    if is_traced(value):
        tagging.require_types(value)
        is_key = dtypes.issubdtype(getattr(value, "dtype", int), dtypes.prng_key)
        return Placeholder(jax.random.key_data(traceable(value)) if is_key else widths.exact(value))
    attribute_reads.exposing([value])
    if any(dispatch.users_method(value, name) for name in ("__str__", "__repr__", "__format__")):
        return _UsersObject(value)
    if type(value) is dict:
        return {key: shown(item) for key, item in value.items()}
    if is_plain_sequence(value):
        return type(value)(map(shown, value))
    if type(value) is deque:
        return deque(map(shown, value), value.maxlen)
    if type(value) is slice:
        return slice(*map(shown, (value.start, value.stop, value.step)))
    if isinstance(value, Progression):
        raise unsupported("a `range` with run-time bounds cannot be shown", "Show its bounds.")
    if isinstance(value, BaseException) and holds_traced(value.args):
        return type(value).__new__(type(value), *map(shown, value.args))
    if hasattr(type(value), "__dataclass_fields__") or isinstance(value, SimpleNamespace):
        fields = {name: shown(x) for name, x in owners.snapshot(value).items()}
        owners.restore(value := copy.copy(value), fields)
        return value
    if any(map(is_traced, jax.tree.leaves(value))):
        return jax.tree.map(shown, value)
    return value


def in_format(value: object) -> Any:
    """What to put in a format, such as the width in `f"{x:{width}}"`."""
    value = shown(value)
    if isinstance(value, Placeholder):
        raise unsupported(
            "a format cannot depend on a run-time value", "Use a constant or a static argument."
        )
    require_constant_text(value)
    return value


def percent(template: str, operands: Any) -> str:
    """`template % operands`. Python fills in each directive whose value is a constant."""
    require_constant_text(template)
    is_mapping = isinstance(operands, Mapping)
    remaining = deque(operands if isinstance(operands, tuple) else [operands])

    def following() -> object:
        if not remaining:
            raise raised(TypeError("not enough arguments for format string"))
        return remaining.popleft()

    def substitute(directive: re.Match[str]) -> str:
        key, flags, width, precision, kind = directive.groups()
        if directive[0] == "%%":
            return "%"
        if width == "*":
            width = format(in_format(following()), "d")
            flags, width = flags + "-" * width.startswith("-"), width.lstrip("-")
        if precision == ".*":
            precision = f".{max(0, int(format(in_format(following()), 'd')))}"
        return _directive(
            following() if key is None else operands[key], flags, width, precision, kind
        )

    made = _DIRECTIVE.sub(substitute, template)
    if remaining and not is_mapping and not (remaining[0] is operands and _is_indexed(operands)):
        raise raised(TypeError("not all arguments converted during string formatting"))
    return guarded(made)


def _is_indexed(value: object) -> bool:
    """Python takes whatever has subscripts for a mapping, of which a format need use nothing."""
    return is_array(value) or isinstance(value, list | GrowingList)


def _directive(value: object, flags: str, width: str, precision: str, kind: str) -> str:
    precision = ".0" if precision == "." else precision
    pythons = f"%{flags}{width}{precision}{kind}"
    if kind in ("s", "r", "a"):
        align = "" if not width else "<" if "-" in flags else ">"
        return format(as_text(value, kind), f"{align}{width}{precision}")
    if cases.has_choice(value):
        value = force(value)
    if not is_traced(value := read(value)):
        require_constant_text(value)
        return pythons % (value,)
    if kind in ("d", "i", "u"):
        value, kind = dispatch.call(int, value), "d"
    elif kind in ("x", "X", "o", "c"):
        value = dispatch.call(operator.index, value)
    else:
        pythons % 0.0  # It raises if there is no such directive.
        value = dispatch.call(float, value)
    if precision and kind in "dxXoc":
        raise unsupported(f"`{pythons}` cannot show a run-time value", "Pad it as `%03d` does.")
    is_zeroed = "0" in flags and "-" not in flags
    align = "<" if "-" in flags else "" if is_zeroed else ">"
    sign = "+" if "+" in flags else " " * (" " in flags)
    options = f"{sign}{'#' * ('#' in flags)}{'0' * is_zeroed}"
    return format(shown(value), f"{align}{options}{width}{precision}{kind}")


def as_text(value: object, conversion: str) -> str:
    """`str`, `repr` or `ascii` of `value`, by its letter, for a format that may follow."""
    value = shown(value)
    if isinstance(value, Placeholder):
        return str(value) if conversion == "s" else repr(value)
    text = guarded(str(value) if conversion == "s" else repr(value))
    if conversion != "a":
        return text
    require_constant_text(text)
    return text.encode("ascii", "backslashreplace").decode()


def write(text: str) -> None:
    """Prints `text` when the compiled program gets here."""
    for condition, variant in variants(text, path_condition()):
        values: list[Any] = []
        site = Print(to_message(variant, values), caller_location())
        effects.print_if(condition, site, *values)


def print_(
    *values: object,
    sep: str | None = None,
    end: str | None = None,
    file: TextIO | None = None,
    flush: bool = False,
) -> None:
    text = str.join(" " if sep is None else sep, (str(shown(value)) for value in values))
    text += "\n" if end is None else end
    if current().plain or (file is not None and file is not sys.stdout):
        require_constant_text(text)
        is_stderr = file is sys.stderr and not current().plain
        if not is_stderr or outside.act(lambda: sys.stderr.write(text)) is NotImplemented:
            dispatch.require_no_hidden_effect("print(file=...)")
            print(text, end="", file=file, flush=flush)
    else:
        write(text)


def fill(template: str, args: Sequence[object], fields: Mapping[str, object]) -> str:
    """`template.format(*args, **fields)`, field by field as an f-string would have it."""
    require_constant_text(template)
    positions = itertools.count()

    def looked_up(name: str) -> object:
        first, steps = _FIELD.fullmatch(name).groups()  # type: ignore[union-attr]
        is_named = first and not first.isdecimal()
        value = fields[first] if is_named else args[int(first) if first else next(positions)]
        for attribute, key in _STEP.findall(steps):
            step = int(key) if key.isdecimal() else attribute or key
            value = dispatch.call(getattr if attribute else operator.getitem, value, step)
        return value

    def filled(text: str, prepare: Callable[[object], object]) -> Iterator[str]:
        for literal, name, spec, conversion in string.Formatter().parse(text):
            yield literal
            if name is not None:
                value = looked_up(name)
                value = as_text(value, conversion) if conversion else prepare(value)
                yield format(value, in_format("".join(filled(spec or "", in_format))))

    return guarded("".join(filled(template, shown)))


def print_formatted(template: str, /, *args: object, **kwargs: object) -> None:
    write(fill(template, args, kwargs) + "\n")
