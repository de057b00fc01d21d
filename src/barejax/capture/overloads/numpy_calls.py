"""Calls of NumPy and SciPy: run by the library on static values, and else from the table."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import mark_numpy, reference_of
from barejax.capture.numpy import (
    evaluation,
    functions,  # noqa: F401
    layouts,
    operands,
    signatures,
    table,
    ufunc_methods,
    ufuncs,
)
from barejax.capture.numpy.rehearsal import Arguments
from barejax.capture.numpy.table import Entry, Identity
from barejax.capture.overloads import numpy_results
from barejax.capture.python import array_items, indexing
from barejax.capture.state import diagnosis, hidden_stores, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import ARRAYS, Contents, Tracer, is_array, is_numeric
from barejax.core.errors import Error

_OF_UFUNCS = frozenset(("where", "dtype", "casting", "order", "subok"))
_BY_LAYOUT = (Identity.CONVERSION, Identity.RAVEL, Identity.RESHAPE)
# What `empty` holds is arbitrary, and zeros need not be stored in the program.
_ZEROED: dict[int, Callable[..., object]] = {
    id(np.empty): np.zeros,
    id(np.empty_like): np.zeros_like,
}


def call(callee: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
    args = tuple(list(arg) if type(arg) is deque else arg for arg in args)
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if isinstance(callee, np.ufunc) and not callee.signature:
        return _call_ufunc(callee, args, kwargs)
    if isinstance(owner, np.ufunc) and name == "at":
        return _ufunc_at(owner, *args, **kwargs)
    entry = ufunc_methods.find(owner, name) if isinstance(owner, np.ufunc) else table.find(callee)
    if evaluation.is_static(read_all((args, kwargs))) and not _has_lost_layout(entry, args):
        return _by_numpy(callee, args, kwargs, _targets(entry, args, kwargs))
    if entry is None:
        raise table.no_entry(name or type(callee).__name__)
    return _call_entry(entry, signatures.bind(entry.label, entry.original, args, kwargs))


def _has_lost_layout(entry: Entry | None, args: Sequence[object]) -> bool:
    """Whether an assignment has left a static array in row-major order, where NumPy has another."""
    if entry is None or entry.identity not in _BY_LAYOUT or not args:
        return False
    array = force(args[0])
    return is_array(array) and any(
        root.stores and not root.is_contiguous for root in reference_of(array).roots()
    )


def _targets(entry: Entry | None, args: tuple[object, ...], kwargs: Arguments) -> list[object]:
    """The arrays that a call changes."""
    try:
        arguments = signatures.bind("", entry.original, args, kwargs) if entry else kwargs
    except Error:
        arguments = kwargs
    is_update = entry is not None and entry.identity is Identity.UPDATE
    target = next(iter(arguments.values()), None) if is_update else _out_of(entry, arguments)
    return [] if target is None else [target]


def _out_of(entry: Entry | None, arguments: Arguments) -> object:
    if entry and entry.name == "numpy.nan_to_num" and not arguments.get("copy", True):
        return arguments["x"] if is_array(force(arguments["x"])) else None
    out = arguments.get("out")
    return out[0] if isinstance(out, tuple) else out


def _by_numpy(
    callee: Callable[..., object],
    args: tuple[object, ...],
    kwargs: Arguments,
    targets: Sequence[object],
) -> object:
    """Runs the library's own function. It changes copies of `targets`, which are then stored."""
    hidden_stores.refuse_call(getattr(callee, "__name__", ""), [getattr(callee, "__self__", None)])
    for target in targets:
        hidden_stores.refuse(force(target))
    arrays = [x for x in map(force, targets) if isinstance(x, ARRAYS) and is_numeric(x)]
    copies = {id(x): np.array(evaluation.as_static(read(x))) for x in arrays}

    def given(value: object) -> object:
        if type(value) is tuple and copies:
            return tuple(map(given, value))
        copy = copies.get(id(force(value)))
        return evaluation.as_static(read_all(value)) if copy is None else copy

    if callee is np.ndarray and len(args) <= 2 and set(kwargs) <= {"shape", "dtype"}:
        callee = np.zeros
    callee = _ZEROED.get(id(callee), callee)
    args, kwargs = tuple(map(given, args)), {name: given(x) for name, x in kwargs.items()}
    try:
        result = callee(*args, **kwargs)
    except Exception as error:
        is_programs = not isinstance(error, Error) and diagnosis.comes_from_user(error)
        raise (raised(error) if is_programs else error) from None
    for array in arrays:
        indexing.set_item(array, ..., copies[id(array)])
    originals = {id(copies[id(array)]): array for array in arrays}
    if type(result) is tuple:
        return tuple(originals.get(id(part), part) for part in result)
    return originals.get(id(result), result)


def _call_entry(entry: Entry, given: Arguments) -> object:
    out, first = _out_of(entry, given), force(next(iter(given.values()), None))
    arguments: Arguments = dict(read_all(given))
    if "out" in arguments:
        arguments["out"] = read(out)
    for name, value in given.items():
        # What a box holds is a number, and NumPy takes none as a target.
        if isinstance(now := arguments[name], Tracer) and axisless.is_axisless(value):
            arguments[name] = now if now is value else axisless.made(now)
    if "order" in entry.roles and entry.identity in _BY_LAYOUT:
        arguments["order"] = numpy_results.order_of_items(first, arguments.get("order"))
    result, trial = evaluation.evaluate(entry, arguments)
    if entry.identity is Identity.UPDATE:
        indexing.set_item(first, ..., result)
        return None
    if out is None:
        return numpy_results.identified(entry, arguments, first, result, trial)
    shape = operands.shape_of(force(out))
    is_open = symbols.is_data_sized(result) and result.ndim == len(shape)
    kinds = {operands.dtype_of(x).kind.replace("u", "i") for x in (result, force(out))}
    if len(kinds) > 1:
        raise unsupported(
            f"`out` holds {force(out).dtype}, and the result of `{entry.label}` is {result.dtype}",  # type: ignore[attr-defined]
            "Assign the result to its items, as in `out[...] = result`.",
        )
    indexing.set_item(out, ..., checked_cast(result, shape) if is_open else result)
    return out


def _call_ufunc(ufunc: np.ufunc, args: tuple[object, ...], kwargs: Arguments) -> object:
    out = kwargs.get("out")
    outs = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    outs = (*outs, *[None] * (ufunc.nout - len(outs)))
    if evaluation.is_static(read_all((args, kwargs))):
        return _by_numpy(ufunc, args, kwargs, [x for x in outs if x is not None])
    options = read_all({name: value for name, value in kwargs.items() if name != "out"})
    for name in options.keys() - _OF_UFUNCS:
        raise table.no_parameter(ufunc.__name__, name)
    if not ufunc.nin <= len(args) <= ufunc.nargs or len(outs) > ufunc.nout:
        raise raised(TypeError(f"{ufunc.__name__}() got the wrong number of arguments"))
    if any(x is not None and not isinstance(force(x), ARRAYS) for x in outs):
        raise raised(TypeError("return arrays must be of ArrayType"))
    values = [operands.gathered(x) for x in read_all(args[: ufunc.nin])]
    where: Any = options.get("where", True)
    found = ufuncs.results(
        ufunc,
        values,
        read_all(outs),  # type: ignore[arg-type]
        None if where is True else operands.gathered(where),
        options.get("dtype"),  # type: ignore[arg-type]
        str(options.get("casting", "same_kind")),
    )
    for result, target in zip(found, outs):
        mark_numpy(result)
        if options.get("order") in ("F", "A"):
            layouts.mark_out_of_order(result)
        if target is not None:
            indexing.set_item(target, ..., result)
    results = tuple(result if target is None else target for result, target in zip(found, outs))
    return results if ufunc.nout > 1 else results[0]


def _ufunc_at(ufunc: np.ufunc, target: object, index: object, *rest: object) -> object:
    if evaluation.is_static(read_all((target, index, rest))):
        return _by_numpy(ufunc.at, (target, index, *rest), {}, [target])
    if not is_array(array := force(target)) or len(rest) != ufunc.nin - 1 or ufunc.nout > 1:
        raise unsupported(
            f"`{ufunc.__name__}.at` cannot be called so", "Pass an array, indices and the operand."
        )
    others = [operands.gathered(x) for x in read_all(rest)]

    def update(contents: Contents, at: array_items.Index) -> jax.Array:
        return ufunc_methods.at(ufunc, operands.as_array(contents), at, *others)

    array_items.update_at(reference_of(array), array_items.as_index(index), update)
    return None
