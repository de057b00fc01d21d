"""`sum`, `any`, `all`, `min` and `max`. Over a comprehension they are loops like any other."""

import builtins
from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

import jax
import jax.numpy as jnp

from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.join import cases
from barejax.capture.join.abstract import Array
from barejax.capture.join.arms import EXPRESSION, can_select
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join
from barejax.capture.join.slots import Variables
from barejax.capture.loops import loops
from barejax.capture.loops.carries import Loop
from barejax.capture.python import indexing, operators, scalars, truth
from barejax.capture.state import iterators, numbers, tagging, widths
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Slot
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current
from barejax.capture.state.values import (
    Dimension,
    Maybe,
    Tracer,
    is_array,
    is_integer,
    is_kind,
    is_numeric,
    is_traced,
    traceable,
)
from barejax.core.jax_internals import core


class Sink:
    """Takes items one at a time, and keeps its state where branches and loops can follow it."""

    def __init__(
        self,
        start: object,
        combine: Callable[[Any, object], object],
        is_done: Callable[[object], object] | None = None,
    ) -> None:
        self._cells = CellType(start), CellType(False)
        self._combine = combine
        self._is_done = is_done

    @property
    def total(self) -> Any:
        return self._cells[0].cell_contents

    def __call__(self, item: object) -> None:
        total, stop = self._about_to_change()
        total.set(self._combine(total.get(), item))
        if self._is_done is not None:
            stop.set(self._is_done(total.get()))

    def _about_to_change(self) -> list[Slot]:
        for cell in self._cells:
            will_mutate(cell)
        return [Slot(cell, None, "the result so far") for cell in self._cells]

    def feed(self, iterable: object, body: Callable[[object], object]) -> None:
        total, stop = self._about_to_change()
        if self._is_done is None:
            loops.run_for(Loop(body, Variables({"total": total}, {})), iterable)
        else:
            loops.run_for(
                Loop(body, Variables({"total": total, "stop": stop}, {}), stop=stop), iterable
            )


def _pick(name: str, best: Any, item: Any) -> object:
    """Python's rule: the earlier one stays unless the later is strictly better."""
    if cases.has_choice(best, item):
        return cases.by_case(_pick, name, best, item)
    best, item = read(best), read(item)
    is_better = operators.compare("lt" if name == "min" else "gt", item, best)
    are_scalars = all(is_numeric(x) and not is_array(x) for x in (best, item))
    if not (is_traced(is_better) and are_scalars and can_select(traceable(best), traceable(item))):
        return truth.choose(is_better, lambda: item, lambda: best)
    if (
        is_integer(best)
        and is_integer(item)
        and not any(isinstance(x, Tracer) for x in (best, item))
    ):
        return (core.min_dim if name == "min" else core.max_dim)(best, item)
    kind = join(describe(best), describe(item), EXPRESSION)
    if isinstance(kind, Array) and kind.is_python:
        return tagging.noted(scalars.extreme(name, is_better, best, item), kind.union)
    if not isinstance(kind, Array) or any(
        widths.may_not_fit(x, kind.dtype) or widths.has_twin(x) for x in (best, item)
    ):
        return truth.choose(is_better, lambda: item, lambda: best)
    result = kind.held(jax.lax.select(traceable(is_better), kind.convert(item), kind.convert(best)))
    numbers.derive(name, result, best, item)
    return result


def _extreme(
    name: str, produce: Callable[[Sink], object], key: object = None, **default: object
) -> object:
    def keep(best: Any, item: object) -> object:
        score = None if key is None else dispatch.call(key, item)
        entry = item if key is None else (score, item)

        def contest() -> object:
            held = best.value if isinstance(best, Maybe) else best
            if key is None:
                return _pick(name, held, item)
            is_better = operators.compare("lt" if name == "min" else "gt", score, held[0])
            return truth.choose(is_better, lambda: entry, lambda: held)

        return truth.choose(operators.compare("is", best, None), lambda: entry, contest)

    produce(sink := Sink(None, keep))
    return _unless_empty(
        sink.total,
        lambda held: held if key is None else held[1],
        list(default.values()),
        lambda: ValueError(f"{name}() iterable argument is empty"),
    )


def _unless_empty(
    kept: object,
    take: Callable[[Any], Any],
    default: Sequence[object],
    error: Callable[[], Exception],
) -> object:
    """The result from what a sink has `kept`, which is None if it got no item."""
    is_empty = operators.compare("is", kept, None)
    held = kept.value if isinstance(kept, Maybe) else kept
    if default:
        return truth.choose(is_empty, lambda: default[0], lambda: take(held))
    check(is_empty, error)
    return take(held)


def _sum(produce: Callable[[Sink], object], start: object = 0) -> object:
    produce(sink := Sink(start, lambda total, item: operators.binary("add", total, item)))
    return sink.total


def _quantify(wanted: bool, produce: Callable[[Sink], object], is_lazy: bool) -> object:
    def combine(total: object, item: object) -> object:
        return operators.binary("or" if wanted else "and", total, dispatch.call(bool, item))

    is_done = truth.truth if wanted else truth.not_
    produce(sink := Sink(not wanted, combine, is_done if is_lazy else None))
    return sink.total


def _first(produce: Callable[[Sink], object], *default: object) -> object:
    produce(sink := Sink(None, lambda _, item: (item,), is_done=lambda _: True))
    return _unless_empty(sink.total, lambda held: held[0], default, StopIteration)


def reduce(
    function: object, produce: Callable[[Sink], object], is_lazy: bool, /, *args: Any, **kwargs: Any
) -> object:
    """`function(comprehension, ...)`, where `produce` hands each of its items to a sink."""
    if function is builtins.sum and not current().plain:
        return _sum(produce, *args, **kwargs)
    if function is builtins.any or function is builtins.all:
        return _quantify(function is builtins.any, produce, is_lazy, *args, **kwargs)
    if (function is builtins.min or function is builtins.max) and not args and not current().plain:
        return _extreme(function.__name__, produce, **kwargs)
    if function is builtins.next and is_lazy:
        return _first(produce, *args)
    produce(sink := Sink((), lambda items, item: (*items, item)))
    items = list(force(sink.total))
    return dispatch.call(
        function, iterators.new_iterator(iter(items)) if is_lazy else items, *args, **kwargs
    )


def _each(iterable: object) -> Callable[[Sink], object]:
    return lambda sink: sink.feed(iterable, lambda item: sink(item))


@overload(sum)
def _sum_of(iterable: object, /, start: object = 0) -> object:
    value = read(iterable)
    # Any other start may have a wider type, in which each item is then added.
    is_plain = type(start) is int and not widths.has_twin(value)
    if isinstance(value, Tracer) and value.shape and is_plain:
        total = jnp.sum(value, axis=0, dtype=None if is_kind(value, "b") else value.dtype)
        return operators.binary("add", start, total)
    if isinstance(value, range) or (
        isinstance(value, list | tuple) and all(type(x) in (int, float) for x in value)
    ):
        return operators.binary("add", start, sum(value)) if is_traced(start) else NotImplemented
    return _sum(_each(iterable), start)


def _overload_quantifier(builtin: object, on_array: Callable[[jax.Array], jax.Array]) -> None:
    @overload(builtin)
    def call(iterable: object) -> object:
        value = read(iterable)
        if isinstance(value, Tracer) and value.ndim == 1:
            return numbers.as_python(on_array(value))
        return _quantify(
            builtin is builtins.any, _each(iterable), not isinstance(value, list | tuple)
        )


def _overload_extreme(
    builtin: Callable[..., object], position: Callable[[jax.Array], jax.Array]
) -> None:
    @overload(builtin)
    def call(*args: object, **kwargs: object) -> object:
        name = builtin.__name__
        value: Any = read(args[0]) if len(args) == 1 else args
        if len(args) == 2 and not kwargs:
            return _pick(name, *args)
        if isinstance(value, range) and not kwargs:
            return builtin(value)
        is_sized = isinstance(value, Tracer) and value.ndim == 1 and not kwargs
        is_sized = is_sized and not widths.has_twin(value)
        if not is_sized or isinstance(value.shape[0], Dimension) or not value.shape[0]:
            return _extreme(name, _each(args[0] if len(args) == 1 else args), **kwargs)
        # Nothing is better or worse than NaN, so it wins in first place and nowhere else.
        first = value[0]
        return indexing.get_item(
            value, jnp.where(first != first, 0, position(jnp.where(value != value, first, value)))
        )


_overload_quantifier(any, jnp.any)
_overload_quantifier(all, jnp.all)
_overload_extreme(min, jnp.argmin)
_overload_extreme(max, jnp.argmax)
