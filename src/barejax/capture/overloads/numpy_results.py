"""Gives the result of an entry of the table the identity that it has in NumPy."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.arrays.copies import fresh, is_mutable
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import (
    derived_from,
    mark_numpy,
    reference_of,
    sharing,
    view_of,
)
from barejax.capture.arrays.views import View
from barejax.capture.numpy import evaluation, layouts, operands, signatures, sized
from barejax.capture.numpy.rehearsal import Arguments, Rehearsal
from barejax.capture.numpy.table import Entry, Identity
from barejax.capture.python import array_methods, indexing
from barejax.capture.state import meaning
from barejax.capture.state.failures import raised
from barejax.capture.state.outer import Outer
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Contents,
    Handle,
    Tracer,
    is_array,
    is_contents,
    is_integer,
    is_numeric,
    is_traced,
)
from barejax.core import stores
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim, PyTreeDef, core


def identified(
    entry: Entry, arguments: Arguments, first: Any, result: Any, trial: Rehearsal
) -> object:
    """`first` is the first argument as the variable holds it."""
    identity = entry.identity
    if identity is Identity.CONSTANT:
        return result
    if identity is Identity.SUBSCRIPT:
        array = first if is_array(first) else operands.as_array(read(first))
        if isinstance(result, slice):
            return indexing.get_item(array, result)
        return type(result)(indexing.get_item(array, index) for index in result)
    if identity is Identity.RESHAPE and isinstance(first, tuple) and "arys" in arguments:
        parts = map(_widened, result if len(first) > 1 else [result], map(force, first))
        return tuple(parts) if len(first) > 1 else next(parts)
    if identity is Identity.RESHAPE:
        given = first if is_array(first) else operands.gathered(read_all(first))
        sized.require_same_count(operands.shape_of(given), result.shape)
    if identity is not Identity.NEW and is_numeric(first) and not is_array(first):
        return _of_scalar(entry, arguments, first, result, trial)
    if identity is Identity.NEW or not is_array(first) or not is_contents(result):
        return _as_rehearsed(entry, arguments, result, trial)
    name, order = next(iter(arguments)), arguments.get("order") or entry.order

    def show(whole: Contents) -> Contents:
        return evaluation.evaluate(entry, {**arguments, name: whole})[0]

    if identity in (Identity.TRANSPOSE, Identity.FLIP):
        select = _rearranging(entry, arguments, first.ndim)
        source = reference_of(first)
        if not source.cases:
            return derived_from(result, source, show)
        return view_of(result, source, select, is_handy=source.at_hand() is not None)
    if identity is Identity.VIEW:
        return derived_from(result, reference_of(first), show)
    is_shared = _is_shared(entry, arguments, first, result)
    is_itself = identity is Identity.CONVERSION or (trial.source_of(trial.result) or (0, 0))[1]
    if is_shared and is_itself and result.ndim == first.ndim:
        return first
    if is_shared and not reference_of(first).cases:
        return derived_from(result, reference_of(first), show)
    if is_shared:
        return _reshaped(result, first, order if identity is not Identity.CONVERSION else "C")
    copy = _new(stores.copy(result) if is_mutable(read(first)) else result, trial.result, arguments)
    return copy if is_shared is False else sharing(copy, [first])


def _of_scalar(
    entry: Entry, arguments: Arguments, first: Any, result: Any, trial: Rehearsal
) -> object:
    """A view, a copy or a conversion of a number, or of an array without axes."""
    new = _as_rehearsed(entry, arguments, result, trial)
    is_view = axisless.is_axisless(first) and isinstance(new, Tracer)
    is_view = is_view and isinstance(trial.result, np.ndarray)
    is_view = is_view and not _is_copied(entry, arguments, first, new)  # type: ignore[arg-type]
    return axisless.shown(new, first) if is_view else new  # type: ignore[arg-type]


def _new(result: Any, model: object, arguments: Arguments) -> Any:
    result = array_methods.as_new(result, tuple(arguments.values()))
    mark_numpy(result)
    if isinstance(result, Tracer) and not result.shape and isinstance(result.dtype, np.dtype):
        if isinstance(model, np.ndarray) and not meaning.dialect():
            return axisless.made(result)
        return fresh(result) if axisless.is_axisless(result) else result
    if isinstance(model, np.ndarray) and not model.flags.c_contiguous:
        layouts.mark_out_of_order(result)
    if isinstance(model, np.ndarray) and not model.flags.writeable and is_contents(result):
        return derived_from(result, reference_of(result), None)
    return result


def _as_rehearsed(entry: Entry, arguments: Arguments, result: object, trial: Rehearsal) -> object:
    structure: PyTreeDef
    parts, structure = jax.tree.flatten(result)
    models = jax.tree.leaves(trial.result)

    def identify(number: int, part: Any) -> object:
        model = models[number] if len(models) == len(parts) else None
        if (shown := trial.source_of(model)) is None:
            return _new(part, model, arguments)
        if not is_contents(part):
            return axisless.may_show(_new(part, model, arguments), shown[0])
        source, is_same = shown

        def show(whole: Contents) -> Contents:
            now = evaluation.mapped(lambda x: whole if x is source else x, arguments)
            return jax.tree.leaves(evaluation.evaluate(entry, now)[0])[number]

        if not any(x is source for x in jax.tree.leaves(arguments)):  # It was made from a list.
            return _new(part, model, arguments)
        if any(is_integer(x) and is_traced(x) for x in arguments.values()) and is_same:
            return sharing(_new(part, model, arguments), [source])  # As in `matrix_power(a, n)`.
        return source if is_same else derived_from(part, reference_of(source), show)

    found = [identify(number, part) for number, part in enumerate(parts)]
    if len(models) == len(parts):  # NumPy may give one array twice.
        firsts = {id(x): own for x, own in zip(models[::-1], found[::-1]) if is_array(x)}
        found = [firsts.get(id(model), own) for model, own in zip(models, found)]
    return structure.unflatten(found)


def _rearranging(entry: Entry, arguments: Arguments, rank: int) -> Any:
    """What a transpose or a flip does to a view. The strides of NumPy's result show that."""
    probe = np.empty((2,) * rank, np.int8)
    moved: Any = evaluation.run_numpy(entry.original, {**arguments, next(iter(arguments)): probe})
    order = [probe.strides.index(abs(stride)) for stride in moved.strides]
    if entry.identity is Identity.TRANSPOSE:
        return operator.methodcaller("transposed", order)
    return lambda view: view.transposed(order).flipped([stride < 0 for stride in moved.strides])


def _widened(result: Any, array: Any) -> object:
    """`atleast_2d` and its kin give the array itself, if it has axes enough."""
    return array if is_array(array) and array.ndim == result.ndim else _reshaped(result, array)


def _reshaped(result: Any, array: Any, order: str = "C") -> object:
    if not is_array(array):
        return axisless.shown(_new(result, None, {}), array)
    source = reference_of(array)
    if operands.is_same_shape(result.shape, array.shape) and not source.cases:
        return array

    def reverse(view: View) -> View:
        return view.transposed(range(len(view.axes))[::-1])

    def select(view: View) -> View | None:
        if order != "F":
            return view.reshaped(result.shape)
        return (found := reverse(view).reshaped(result.shape[::-1])) and reverse(found)

    return view_of(result, source, select, is_handy=source.at_hand() is not None)


def _copy_option(entry: Entry, arguments: Arguments) -> object:
    parameter = signatures.parameters(entry.original).get("copy")
    return arguments.get("copy", parameter and parameter.default)


def _is_copied(entry: Entry, arguments: Arguments, array: Handle, result: Contents) -> bool:
    """Whether the result is a copy, whatever the layout of `array`."""
    is_converted = result.dtype != operands.machine_type(array.dtype)
    return entry.identity is Identity.COPY or bool(_copy_option(entry, arguments)) or is_converted


def _is_shared(entry: Entry, arguments: Arguments, array: Handle, result: Contents) -> bool | None:
    """Whether the result shows the items of `array`. None if that depends on what we cannot see."""
    copy, order = _copy_option(entry, arguments), (arguments.get("order") or entry.order).upper()
    if _is_copied(entry, arguments, array, result):
        return False
    is_shared: bool | None = True
    if entry.identity is Identity.RESHAPE:
        is_shared = _is_reshaped_in_place(array, result, order)
    elif order in ("C", "F"):
        is_shared = layouts.is_contiguous(array, order)
    if copy is False and not is_shared and entry.name != "numpy.astype":
        is_sure = is_shared is False and operands.is_static_shape(array.shape)
        raise raised(ValueError("Unable to avoid a copy")) if is_sure else _unknown_layout()
    return is_shared


def _is_reshaped_in_place(array: Handle, result: Contents, order: str) -> bool | None:
    old, new = ([n for n in x.shape if not core.definitely_equal(n, 1)] for x in (array, result))
    is_split = reference_of(array).is_whole and _only_splits(old, new)
    if is_split or operands.is_same_shape(old, new) or layouts.is_contiguous(array, order):
        return True
    return False if len(new) == 1 and layouts.has_gaps(array, order) else None


def _only_splits(old: Sequence[Dim], new: Sequence[Dim]) -> bool:
    """Whether no new axis crosses the end of an old one, so that any strides will do."""
    ends = [math.prod(new[:k]) for k in range(1, len(new))]
    return all(
        core.definitely_equal_one_of_dim(math.prod(old[:k]), ends) for k in range(1, len(old))
    )


def order_of_items(array: object, order: str | None) -> str:
    """ "C" or "F", for the `order` in which `ravel` or `reshape` is to read `array`."""
    order = (order or "C").upper()
    if order not in ("A", "K"):
        return order
    Outer.current().needs_layouts = True
    if not is_array(array) or layouts.is_in_order(read(array)):
        return "C"
    is_fortran = layouts.is_contiguous(array, "F")
    if is_fortran is None or (order == "K" and not is_fortran):
        raise _unknown_layout()
    return "F" if is_fortran else "C"


def _unknown_layout() -> CompileError:
    return unsupported(
        "the result depends on how NumPy would lay this array out in memory, which is not known",
        'Pass `order="C"` or `order="F"`, and allow a copy.',
    )
