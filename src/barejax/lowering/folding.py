"""Works out equations on small constants with NumPy, where that gives the very same bits.

Libraries index with tables and normalise each index, so this is half of some programs. Upstream
folds only scalars, and each operation on an array would cost every pass its time.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jax.typing import ArrayLike

from barejax.core.jax_internals import Aval, Equation, aval_of

MOST_ITEMS = 16  # A larger array, such as an `iota`, is better left as a formula.
_Shape = tuple[int, ...]
_Rule = Callable[..., ArrayLike | None]


def is_foldable(aval: Aval) -> bool:
    is_plain = isinstance(dtype := getattr(aval, "dtype", None), np.dtype) and dtype.char in _TYPES
    return is_plain and all(type(n) is int for n in aval.shape) and 0 < aval.size <= MOST_ITEMS


def fold(equation: Equation, operands: Sequence[np.ndarray]) -> np.ndarray | None:
    """The one result of `equation`, or None to leave it to its rule."""
    rule = _RULES.get(equation.primitive.name)
    if rule is None or not is_foldable(aval := aval_of(equation.outvars[0])):
        return None
    with np.errstate(all="ignore"):
        result = rule(aval, *operands, **equation.params)
    if result is None or (
        aval.dtype.kind == "f" and np.isnan(result).any()
    ):  # Its bits may differ.
        return None
    return np.array(np.broadcast_to(result, aval.shape), aval.dtype)


def moved(equation: Equation, array: np.ndarray) -> np.ndarray | None:
    """What `equation` makes of `array`, of any size and type, if it only moves items about."""
    name, aval = equation.primitive.name, aval_of(equation.outvars[0])
    if name not in ("broadcast_in_dim", "reshape", "slice", "squeeze", "transpose"):
        return None
    result = _RULES[name](aval, array, **equation.params)
    return None if result is None else np.broadcast_to(result, aval.shape)


def _elementwise(function: Callable[..., ArrayLike], kinds: str = "biuf") -> _Rule:
    def rule(aval: Aval, *operands: np.ndarray, **params: object) -> ArrayLike | None:
        is_plain = all(value is None for value in params.values())
        return function(*operands) if is_plain and operands[0].dtype.kind in kinds else None

    return rule


def _division(name: str, aval: Aval, x: np.ndarray, y: np.ndarray) -> ArrayLike | None:
    if aval.dtype.kind == "f":
        return x / y if name == "div" else None
    if (y <= 0).any():
        return None
    rest = np.fmod(x, y)
    return (x - rest) // y if name == "div" else rest


def _convert(aval: Aval, x: np.ndarray, **_: object) -> ArrayLike | None:
    """Which integer a float becomes, if it is out of range, is for the rule to say."""
    return None if x.dtype.kind == "f" and aval.dtype.kind in "iu" else x.astype(aval.dtype)


def _select(aval: Aval, which: np.ndarray, *cases: np.ndarray) -> ArrayLike | None:
    return np.where(which, cases[-1], cases[0]) if which.dtype == bool else None


def _broadcast(
    aval: Aval, x: np.ndarray, *, broadcast_dimensions: _Shape, **_: object
) -> ArrayLike | None:
    if list(broadcast_dimensions) != sorted(broadcast_dimensions):
        return None
    sizes = dict(zip(broadcast_dimensions, x.shape))
    return x.reshape([sizes.get(axis, 1) for axis in range(aval.ndim)])


def _iota(aval: Aval, *, dimension: int, **_: object) -> ArrayLike:
    return np.indices(aval.shape)[dimension]


def _reshape(aval: Aval, x: np.ndarray, *, dimensions: _Shape | None, **_: object) -> ArrayLike:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(aval.shape)


def _slice(
    aval: Aval,
    x: np.ndarray,
    *,
    start_indices: _Shape,
    limit_indices: _Shape,
    strides: _Shape | None,
) -> ArrayLike:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


_TYPES = "?bhilqBHILQfd"
_RULES: dict[str, _Rule] = {
    "add": _elementwise(np.add, "iuf"),
    "sub": _elementwise(np.subtract, "iuf"),
    "mul": _elementwise(np.multiply, "iuf"),
    "neg": _elementwise(np.negative, "if"),
    "sign": _elementwise(np.sign, "iu"),
    "max": _elementwise(np.maximum, "iu"),
    "min": _elementwise(np.minimum, "iu"),
    "and": _elementwise(np.bitwise_and),
    "or": _elementwise(np.bitwise_or),
    "not": _elementwise(np.invert),
    "eq": _elementwise(np.equal),
    "ne": _elementwise(np.not_equal),
    "lt": _elementwise(np.less),
    "le": _elementwise(np.less_equal),
    "gt": _elementwise(np.greater),
    "ge": _elementwise(np.greater_equal),
    "nextafter": _elementwise(np.nextafter),
    "div": functools.partial(_division, "div"),
    "rem": functools.partial(_division, "rem"),
    "convert_element_type": _convert,
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "reshape": _reshape,
    "squeeze": lambda aval, x, **_: x.reshape(aval.shape),
    "transpose": lambda _, x, permutation: x.transpose(permutation),
    "slice": _slice,
    "concatenate": lambda _, *parts, dimension: np.concatenate(parts, dimension),
}
