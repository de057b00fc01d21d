"""Emits a loop of JAX's for a body that has been traced."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays import windows
from barejax.capture.arrays.reading import read
from barejax.capture.arrays.references import reference_of
from barejax.capture.loops import carries, counters
from barejax.capture.loops.carries import Iteration, Loop
from barejax.capture.python import operators, sources, truth
from barejax.capture.state import intervals, numbers, symbols, widths
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.scopes import TraceScope, path_condition
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import (
    Contents,
    Dimension,
    Flag,
    Tracer,
    cast,
    default_dtype,
    is_traced,
)
from barejax.core.jax_internals import Dim, core


class Resized(BaseException):
    """The body changes the length of a list that the loop runs over, so it has no count."""

    def __init__(self, source: sources.Indexable) -> None:
        self.source = source


def not_stopped(loop: Loop) -> Flag:
    return truth.not_(loop.stop.get()) if loop.stop else True


def _rows_from(array: Contents, first: int, count: Dim) -> Contents:
    rows = array[first:][:count]
    return checked_cast(rows, (count, *rows.shape[1:]))


class NativeLoop:
    """Builds a `scan` where the count is known before the loop starts, and else a `while`.

    The body takes a flag that it should run, the iteration's number, its item of each array, and
    what it carries. It returns the flag for the next iteration, and what it carries.
    """

    def __init__(
        self,
        loop: Loop,
        source: sources.Indexable | None,
        first: int,
        speculation: Speculation | None,
    ) -> None:
        self._loop = loop
        self._source = source
        self._first = first
        self._speculation = speculation
        self._is_counted = False
        self._length: Any = source.length if source else math.inf
        self.is_deferred = bool(speculation or (source and numbers.facts(self._length).is_deferred))
        known = None if self._length is math.inf else numbers.facts(self._length).bounds
        self._most = min(known[1], intervals.COUNT[1]) if known else intervals.COUNT[1]
        is_long = source is not None and self._most > np.iinfo(default_dtype(int)).max
        self._dtype = np.dtype(np.int64) if is_long else default_dtype(int)
        arrays = source.arrays() if source and not isinstance(self._length, Tracer) else []
        self._arrays = list({id(array): array for array in arrays}.values())
        self._values: list[Any] = [read(array) for array in self._arrays]
        self._stamps = [reference_of(array).versions() for array in self._arrays]

    def start(self, scope: TraceScope) -> Callable[[], object]:
        loop, source, length = self._loop, self._source, self._length
        argument = scope.argument
        go = argument(core.ShapedArray((), np.dtype(bool)))
        counter = argument(core.ShapedArray((), self._dtype, weak_type=True))
        position = self._as_position(counter)
        scope.is_deferred = self.is_deferred
        rows = {}
        for array, value, stamp in zip(self._arrays, self._values, self._stamps):
            aval = jax.typeof(value)
            rows[id(array)] = argument(aval.update(shape=aval.shape[1:])), stamp
        if isinstance(length, Tracer):
            scope.condition = lambda: go & self._is_before_end(counter)
        elif loop.stop or loop.test or isinstance(source, sources.Open):
            scope.condition = lambda: (
                go if length is math.inf else go & self._is_before_end(counter)
            )

        def iterate() -> object:
            if source and source.is_resized():
                raise Resized(source)
            if loop.stop:
                loop.stop.set(False)
            for slot in loop.variables.live.values() if loop.test else ():
                if scope.made(value := slot.get()) and numbers.facts(value).is_python:
                    numbers.amend(value, is_counter=True)
            loop.body(source.item(position, rows)) if source else loop.body()
            going = not_stopped(loop)
            if isinstance(source, sources.Open):
                return truth.both(going, lambda: source.has(operators.binary("add", position, 1)))
            return truth.both(going, loop.test) if loop.test else going

        return iterate

    def _as_position(self, counter: Tracer) -> jax.Array:
        """The number of the iteration, as Python's integer."""
        is_known = isinstance(self._length, int | Dimension)
        is_traced_length = isinstance(self._length, Tracer)
        return numbers.amend(
            counter if self._dtype == default_dtype(int) else widths.paired(counter),
            is_python=True,
            is_deferred=self.is_deferred,
            loop=numbers.facts(self._length).loop if is_traced_length else self._speculation,
            bounds=(self._first, max(self._most - 1, self._first)),
            sweep=(self._first, self._length - 1) if is_known else None,
        )

    def _end(self) -> jax.Array:
        is_wide = self._dtype != default_dtype(int)
        return cast(widths.exact(self._length) if is_wide else self._length, self._dtype, True)

    def _is_before_end(self, counter: jax.Array) -> jax.Array:
        return jax.lax.lt(counter, self._end())

    def _next(self, counter: jax.Array) -> jax.Array:
        return jax.lax.add(counter, cast(1, self._dtype, weak=True))

    def finish(self, traced: Iteration) -> None:
        self._traced = traced
        self._is_counted = traced.goes_on is True or not traced.ends
        flag = np.dtype(bool)
        with traced.scope.entered():
            stop = self._loop.stop
            stopped = cast(stop.get() if stop and traced.ends else False, flag)
            outputs = [
                cast(traced.goes_on if traced.ends else False, flag),
                stopped,
                *traced.last.arrays,
            ]
        self.body = traced.scope.open_trace.finish(outputs)  # type: ignore[union-attr]

    def inputs_vary(self) -> list[bool]:
        return [
            False,
            False,
            *map(is_traced, self._values),
            *map(is_traced, self._traced.first.values),
        ]

    def final_bounds(self) -> dict[int, intervals.Bounds]:
        if self._most == intervals.COUNT[1] or not self._traced.ends:
            return {}
        return counters.final_bounds(self.body, self._traced.first.values, self._most)

    def emit(self, go: Flag) -> list[jax.Array]:
        length = self._length
        position = cast(self._first, self._dtype, weak=True)
        if self._is_counted and go is True and isinstance(length, int | Dimension):
            return self._scan(position)
        return self._while(go, position)

    def _scan(self, position: jax.Array) -> list[jax.Array]:
        def step(carry: Any, items: Any) -> Any:
            position, *carried = carry
            rows = items[: len(self._values)]
            return [self._next(position), *self.body(True, position, *rows, *carried)[2:]], None

        first, length = self._first, self._length
        count = core.max_dim(length - first, 0) if first else length
        items = [
            value
            if not first and core.definitely_equal(value.shape[0], length)
            else _rows_from(value, first, count)
            for value in self._values
        ]
        initial = [position, *self._traced.first.arrays]
        if isinstance(count, Dimension):
            final, _ = jax.lax.scan(step, initial, items or [jnp.arange(count)])
        else:
            final, _ = jax.lax.scan(step, initial, items, length=count)
        return carries.with_final_sizes(self._traced, final[1:], count)

    def _while(self, go: Flag, position: jax.Array) -> list[jax.Array]:
        length, stop = self._length, self._loop.stop
        end = None if length is math.inf else self._end()

        def goes_on(state: Any) -> Any:
            return state[0] if end is None else state[0] & jax.lax.lt(state[2], end)

        def step(state: Any) -> Any:
            go, _, position, *carried = state
            filled = [symbols.with_room(x, [1, *x.shape[1:]], None) for x in self._values]
            rows = [windows.row(x, cast(position, default_dtype(int))) for x in filled]
            go, stopped, *carried = self.body(go, position, *rows, *carried)
            return [go, stopped, self._next(position) if self._source else position, *carried]

        # Under `vmap`, a loop in a branch that is not taken must not start: it might never end.
        path, flag = path_condition(), np.dtype(bool)
        go = cast(go if path is True else jnp.logical_and(path, go), flag)
        stopped = cast(stop.get() if stop else False, flag)
        state = jax.lax.while_loop(
            goes_on, step, [go, stopped, position, *self._traced.first.arrays]
        )
        if stop:
            stop.set(state[1])
        return state[3:]
