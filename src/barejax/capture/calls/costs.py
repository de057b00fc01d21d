"""Counts the work of each call in converted code against the limits, before it is done."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from barejax.capture.state.values import Tracer
from barejax.core import limits
from barejax.core.errors import caller_location

_STEPS_OF_CALL = 4
_ITEMS_IN_A_STEP = 256  # Of a `range` that Python goes through by itself.
_ITERATIONS_IN_A_STEP = 4
_CONSUMERS = list, tuple, set, frozenset, sorted, sum, min, max


def _of_shape(shape: Any, dtype: Any = float, *_: object, **__: object) -> int:
    return math.prod(shape if isinstance(shape, Sequence) else [shape]) * np.dtype(dtype).itemsize


def _of_full(shape: Any, fill_value: Any, dtype: Any = None, *_: object, **__: object) -> int:
    return _of_shape(shape, dtype or getattr(fill_value, "dtype", type(fill_value)))


def _of_range(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, **_: object) -> int:
    length = start if stop is None else stop - start
    return _of_shape(math.ceil(length / step), dtype)


def _of_linspace(start: Any, stop: Any, num: Any = 50, *_: object, **__: object) -> int:
    return _of_shape(num)


# The bytes of the result, for the functions that would take long to fill it.
_BYTES: dict[int, Callable[..., int]] = {
    id(np.zeros): _of_shape,
    id(np.empty): _of_shape,
    id(np.ones): _of_shape,
    id(np.full): _of_full,
    id(np.arange): _of_range,
    id(np.linspace): _of_linspace,
}


def count_call(callee: object, args: Sequence[Any], kwargs: Mapping[str, object]) -> None:
    steps, first = _STEPS_OF_CALL, args[0] if args else None
    if type(first) is range and any(callee is consumer for consumer in _CONSUMERS):
        steps += max((first.stop - first.start) // first.step, 0) // _ITEMS_IN_A_STEP
    limits.take_steps(steps)
    if (measure := _BYTES.get(id(callee))) and _are_numbers([*args, *kwargs.values()]):
        size = 0
        with contextlib.suppress(TypeError, ValueError, ArithmeticError):  # NumPy will say why.
            size = measure(*args, **kwargs)
        _require_room(size)


def count_operands(args: Sequence[Any]) -> None:
    """For a library's function, which goes through a list of arrays one by one."""
    for items in args:
        if type(items) in (list, tuple) and items and isinstance(items[0], Tracer):
            limits.take_steps(_STEPS_OF_CALL * len(items))


def counted(items: object) -> object:
    """`items`, for a generator or a comprehension that Python runs by itself."""

    def in_steps(numbers: range) -> Iterator[int]:
        for position, number in enumerate(numbers):
            limits.take_steps(position % _ITERATIONS_IN_A_STEP == 0)
            yield number

    return in_steps(items) if type(items) is range and items[_ITEMS_IN_A_STEP:] else items


def check_constant(result: object, args: Sequence[object]) -> None:
    """For a function of NumPy's that has worked on static values."""
    if isinstance(result, np.ndarray) and result.flags.owndata and id(result) not in map(id, args):
        _require_room(result.nbytes)


def _are_numbers(values: Sequence[object]) -> bool:
    """Whether they are static, and so may be computed with."""
    kinds = int, float, str, type, np.generic, np.dtype, type(None)
    return all(
        _are_numbers(x) if isinstance(x, list | tuple) else isinstance(x, kinds) for x in values
    )


def _require_room(size: int) -> None:
    if size > limits.MOST_CONSTANT_BYTES:
        raise limits.TooMuchMemory(
            f"this constant takes {limits.in_bytes(size)}, and one that is made while tracing may "
            f"take {limits.MOST_CONSTANT_BYTES >> 30} GiB",
            caller_location(),
            "Pass its size as an argument, so that it is made when the code runs.",
        )
