"""Finds the places where a symbolic size silently acts unlike the int that it stands for.

For a symbol `n`, JAX says that `n == 3` is False and that `n % 2` is true, whatever `n` will be.
JAX's own code allows for that. Other code may not, so we watch what it does with sizes.
"""

import contextlib
import dis
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import jax
import numpy as np

from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Aval, Dim, core, equation_location, shape_poly
from barejax.core.user_code import is_user_file

_DIM_FILE = shape_poly.__file__
_CAPTURE_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "capture", "")
# These keep capture's own records. Like JAX, they take sizes that may be equal for different ones.
_BOOKKEEPING = tuple(os.path.join(_CAPTURE_FOLDER, name, "") for name in ("arrays", "join"))
_BOOKKEEPING += (os.path.join(_CAPTURE_FOLDER, "functions", "sharing.py"),)
_TRUTH_TESTS = ("TO_BOOL", "UNARY_NOT", "_IF_TRUE", "_IF_FALSE", "_TRUE_OR_POP", "_FALSE_OR_POP")
_REFUSALS = frozenset({"__int__", "__ge__", "__gt__", "__le__", "__lt__"})
_INT_TYPES = frozenset({"int", "Integral", "integer", "Number", "Real"})
_SIZE_NAMES = frozenset({"shape", "size", "len"})
_ROUNDINGS = frozenset({"floor", "ceil", "round", "eq", "ne", "lt", "le", "gt", "ge", "rem"})
_GROWTHS = frozenset({"mul", "integer_pow", "pow", "shift_left", "square"})
is_symbolic = jax.export.is_symbolic_dim


def _is_watched(file: str) -> bool:
    return is_user_file(file) and f"{os.sep}opt_einsum{os.sep}" not in file  # A part of `einsum`.


class SizeDoubt(CompileError):
    """The symbolic trace might not do what a trace for one size does."""


def _may_be_zero(dim: Any) -> bool:
    if not is_symbolic(dim):
        return False
    with contextlib.suppress(core.InconclusiveDimensionOperation):
        return not (dim >= 1 or dim <= -1)
    with contextlib.suppress(core.InconclusiveDimensionOperation):
        return not dim <= -1
    return True


@dataclass(frozen=True)
class _Tests:
    """What a code object tests with `if`, `not`, `and`, `or` and `isinstance`."""

    names: frozenset[str]  # Variables whose truth it tests.
    offsets: frozenset[int]  # Instructions whose result's truth it tests.
    shape: bool  # It tests the truth of `x.size` or `x.shape[i]`.
    typed_names: frozenset[str]  # Variables that it tests for being an int.
    typed_shape: bool  # It tests whether `x.shape[i]` or the like is an int.


@functools.lru_cache(maxsize=1024)
def _tests(code: CodeType) -> _Tests:
    steps = [step for step in dis.get_instructions(code) if step.opname != "COPY"]
    names, offsets, shape = set(), set(), False
    for index, step in enumerate(steps[:-1]):
        if steps[index + 1].opname.endswith(_TRUTH_TESTS):
            offsets.add(step.offset)
            if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST")):
                names.add(step.argval[-1] if isinstance(step.argval, tuple) else step.argval)
            indexed = step.opname.startswith("BINARY") and steps[index - 2].argval == "shape"
            shape |= indexed or (step.opname == "LOAD_ATTR" and step.argval == "size")
    typed = frozenset(name for names in _type_tests(steps) for name in names)
    typed_shape = bool(typed & _SIZE_NAMES.difference(code.co_varnames))
    return _Tests(frozenset(names), frozenset(offsets), shape, typed, typed_shape)


def _type_tests(steps: Sequence[dis.Instruction]) -> Iterator[list[str]]:
    """For each `isinstance(..., int)` and `type(...) is int`, the names that stand for the dots."""
    loaded = [step.argval for step in steps if step.opname.startswith("LOAD_")]
    for index, name in enumerate(loaded):
        if name in ("isinstance", "type"):
            following = [n for n in loaded[index + 1 : index + 7] if isinstance(n, str)]
            if end := next((i for i, n in enumerate(following) if n in _INT_TYPES), 0):
                yield following[:end]


def _is_calling(frame: FrameType) -> bool:
    """Whether `frame` waits for a call, in which case it may be JAX's C++ that uses a size."""
    return "CALL" in dis.opname[frame.f_code.co_code[frame.f_lasti]]


class _Watcher:
    """A profile function that notes the first doubtful use of a size."""

    def __init__(self, avals: Sequence[Aval]) -> None:
        self.doubt: SizeDoubt | None = None
        self._empty_input = any(_may_be_zero(dim) for aval in avals for dim in aval.shape)
        self._in_lookup: FrameType | None = None

    def __call__(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "c_call":
            is_lookup = type(getattr(value, "__self__", None)) in (dict, set, frozenset)
            self._in_lookup = frame if is_lookup else None
        elif event == "return" and self.doubt is None:
            file, caller = frame.f_code.co_filename, frame.f_back
            if file == _DIM_FILE and caller is not None:
                use = self._method_use(frame, caller, value)
            else:
                use = self._frame_use(frame) if _is_watched(file) else None
            if use:
                self.doubt = SizeDoubt(
                    f"{use}, which a symbolic size would get wrong",
                    caller_location() or Location(file, frame.f_lineno),
                )

    def _method_use(self, frame: FrameType, caller: FrameType, result: Any) -> str | None:
        method, file = frame.f_code.co_name, caller.f_code.co_filename
        is_users = _is_watched(file)
        # Converted code does some of its work in the operators of `capture`.
        if not (is_users or file.startswith(_CAPTURE_FOLDER)) or file.startswith(_BOOKKEEPING):
            return None
        size: Dim = frame.f_locals.get("self", 0)
        other: Any = frame.f_locals.get("other")
        if not is_symbolic(size):
            return None
        if method in ("__eq__", "__ne__"):
            if is_symbolic(other):
                unsure = other.scope is size.scope and _may_be_zero(size - other)
            else:
                is_number = isinstance(other, int | float | np.integer) and -(2**62) < other < 2**62
                unsure = bool(is_number) and _may_be_zero(size - int(other))
            return "a size is tested for equality" if unsure else None
        if method == "__hash__" and (self._in_lookup is caller or not _is_calling(caller)):
            return "a size is used as a key"
        if not is_users:
            return None
        if method in ("__str__", "__repr__"):
            return "a size is turned into text"
        if method in _REFUSALS and result is None:
            return "a size is needed as a Python number"
        if caller.f_lasti in _tests(caller.f_code).offsets and _may_be_zero(result):
            return "the truth of a size is tested"
        return None

    def _frame_use(self, frame: FrameType) -> str | None:
        tests = _tests(frame.f_code)
        if tests.shape and self._empty_input:
            return "the truth of a size is tested"
        if tests.names and any(_may_be_zero(frame.f_locals.get(name)) for name in tests.names):
            return "the truth of a size is tested"
        if tests.typed_shape or any(
            is_symbolic(frame.f_locals.get(n, 0)) for n in tests.typed_names
        ):
            return "the type of a size is tested"
        return None


@contextlib.contextmanager
def watching_sizes(avals: Sequence[Aval]) -> Iterator[None]:
    """Surrounds a trace on `avals`, and raises `SizeDoubt` after it if it cannot be trusted."""
    watcher, profiler = _Watcher(avals), sys.getprofile()
    sys.setprofile(watcher)
    try:
        yield
    finally:
        if profiler is None or callable(profiler):
            sys.setprofile(profiler)
        else:
            profiler.enable()  # A `cProfile.Profile`, on Python 3.11.
    if watcher.doubt:
        raise watcher.doubt


def sizes_used_as_values(
    jaxpr: Any, known: Sequence[bool | None] = ()
) -> list[tuple[Dim, np.dtype]]:
    """Each size that `jaxpr` turns into a number, and the integer type that it must fit.

    Python would go on in 64-bit floats and unbounded integers. Raises `SizeDoubt` where the
    narrower types of the trace could change more than the last digits.
    """
    found = []
    # What would be a Python number for one size: True if it depends on a size, else False.
    numbers = dict(zip(jaxpr.invars, known))
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        operands = [
            False if isinstance(v, core.Literal) else numbers.get(v) for v in equation.invars
        ]
        for inner in core.jaxprs_in_params(equation.params):
            found += sizes_used_as_values(inner, operands if name == "jit" else ())
        if name == "dim_as_value":
            found.append((equation.params["dim"], equation.outvars[0].aval.dtype))
            numbers[equation.outvars[0]] = True
        elif None not in operands and equation.outvars:
            if any(operands):
                _check_precision(equation, name)
            for var in equation.outvars:
                if var.aval.weak_type and not var.aval.ndim:
                    numbers[var] = any(operands)
    return found


def _check_precision(equation: Any, name: str) -> None:
    source = equation.invars[0].aval.dtype
    target = equation.outvars[0].aval.dtype
    truncates = name == "convert_element_type" and target.kind in "iu"
    if source == np.float32 and (truncates or name in _ROUNDINGS):
        cause = "a size goes through a float and is rounded, for which float32 is too coarse"
    elif target == np.int32 and name in _GROWTHS:
        cause = "a product of sizes could overflow int32"
    else:
        return
    raise SizeDoubt(cause, equation_location(equation))
