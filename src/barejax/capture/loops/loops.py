"""`for` and `while`.

A loop whose count depends on run-time values must become one of JAX's. One that Python could run
is still kept as a loop if it can be, so that the time to compile does not grow with its count.
Tracing the body changes nothing that cannot be undone, so Python can take over if that fails.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from barejax.capture.arrays.reading import force
from barejax.capture.arrays.roots import Root
from barejax.capture.join import abstract, slots
from barejax.capture.join.branches import branch
from barejax.capture.join.slots import Variables
from barejax.capture.loops import carries
from barejax.capture.loops.carries import CarryCache, CarrySolver, Iteration, Loop
from barejax.capture.loops.constants import ConstantPart, constant_part
from barejax.capture.loops.growth import refuse_endless_growth
from barejax.capture.loops.native import NativeLoop, Resized, not_stopped
from barejax.capture.loops.wide_arrays import WideArrays
from barejax.capture.python import integers, iteration, operators, sources, truth
from barejax.capture.state import deferral, failures, iterators, meaning, numbers
from barejax.capture.state.failures import Handlers
from barejax.capture.state.owners import Heap, Slot
from barejax.capture.state.restart import mendable, mends_of, prefer, prefer_for_speed
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import Unreachable, current, unsupported
from barejax.capture.state.symbols import SHORT_LOOP
from barejax.capture.state.unrolling import (
    FEW_ITERATIONS,
    MOST_UNROLLED,
    Speculation,
    TooLongToUnroll,
    Unroll,
    Unrolling,
)
from barejax.capture.state.values import (
    Flag,
    Poison,
    Rows,
    Stream,
    Tracer,
    is_traced,
)
from barejax.core import limits
from barejax.core.errors import CompileError
from barejax.core.jax_internals import equations_since, traced_equations

# How many iterations on constants alone one capture leaves to Python, which is exact but slow.
_PYTHON_ITERATIONS = 20_000
_MOST_PULLED = 32  # A generator with more items is better off as a loop of the compiled code.
_MOST_PEELED = 2  # As in `a, b = b, a / 2`, a type may take that long to reach every variable.


def for_(
    iterable: Any,
    body: Callable[[object], object],
    live: Sequence[str] = (),
    dead: Sequence[str] = (),
    written: Sequence[str] = (),
    stop: str | None = None,
) -> None:
    variables = Variables.of([body], live, dead)
    run_for(Loop(body, variables, written, variables.live.get(stop or "")), iterable)


def run_for(loop: Loop, iterable: Any) -> None:
    held = Heap.current().iterables
    held.append(iterable := iteration.own_iterator(iterable))
    try:
        _run_for(loop, iterable)
    finally:
        held.pop()


def _run_for(loop: Loop, iterable: Any) -> None:
    source = None if current().plain else iteration.as_source(iterable)
    if isinstance(iterable, Stream):
        _consume(loop, iterable)
    elif source is None:
        items = iteration.iterate(iterable)
        _iterate(loop, items, is_finite=isinstance(items, Sized))
    elif not sources.is_for_python(source):
        _Driver(loop, source).run()
    else:
        done = _iterate(loop, source.known_items(), is_finite=True)
        if not_stopped(loop) is not False and source.has(done) is not False:
            _Driver(loop, sources.Open(source), done).run()


def _consume(loop: Loop, stream: Stream) -> None:
    """Traces the body wherever the generator yields, within its branches and loops."""
    if (produce := iterators.take_stream(stream)) is None:
        return
    as_consumer, variables = _context_now(), loop.variables

    def take(item: object) -> Flag:
        for slot in (*variables.live.values(), *variables.dead.values()):
            will_mutate(slot.owner)
        dead = [(slot, slot.get()) for slot in variables.dead.values()]
        if loop.stop:
            loop.stop.set(False)
        with as_consumer():
            _run_if(True, loop, lambda: loop.body(item))
        for slot, value in dead:
            slot.set(value)
        stop = loop.stop.get() if loop.stop else False
        stream.is_exhausted &= stop is False
        return stop

    produce(take)
    variables.forget_dead()


def _context_now() -> Callable[[], AbstractContextManager[None]]:
    """For a callback, which is in none of the calls and `try` statements of what calls it."""
    session, handlers = current(), Handlers.current()
    own = list(session.calls), list(handlers.stack)

    @contextmanager
    def context() -> Iterator[None]:
        outer, (session.calls, handlers.stack) = (session.calls, handlers.stack), own
        try:
            yield
        except Exception as error:
            if len(outer[1]) > len(own[1]) and not isinstance(error, CompileError):
                raise unsupported(
                    f"this raises {type(error).__name__} while a generator waits inside a `try`",
                    "Move the generator's `yield` out of its `try`.",
                ) from None
            raise
        finally:
            session.calls, handlers.stack = outer

    return context


def while_(
    test: Callable[[], object],
    body: Callable[[], object],
    live: Sequence[str] = (),
    dead: Sequence[str] = (),
    written: Sequence[str] = (),
    stop: str | None = None,
) -> None:
    variables = Variables.of([body], live, dead)
    _Driver(Loop(body, variables, written, variables.live.get(stop or ""), test), None).run()


def _run_if(go: Flag, loop: Loop, body: Callable[[], object]) -> None:
    limits.take_steps()
    if isinstance(go, Tracer):
        branch(go, body, lambda: None, loop.variables)
    else:
        body()


def _iterate(loop: Loop, items: Iterable[object], is_finite: bool) -> int:
    """Makes a copy of the body for each item that Python hands out, and counts them."""
    go: Flag = True
    guarded = done = 0
    before = len(traced_equations())
    for item in items:
        done += 1
        if done == _MOST_PULLED and not is_finite and len(traced_equations()) > before:
            prefer(*iterators.as_streams(items))
        if type(item) is Rows:
            force(item)
        guarded += is_traced(go)
        if guarded > FEW_ITERATIONS and not is_finite:
            raise unsupported(
                "this loop over an iterator or generator ends on a run-time condition",
                "Loop over a `range` or an array, or use `while`.",
            )
        _run_if(go, loop, lambda: loop.body(item))  # noqa: B023
        if (go := not_stopped(loop)) is False:
            break
    return done


class _NoNeed(Exception):
    """The loop works on constants alone."""


class _Peel(Exception):
    """The first iteration has types of its own, and so needs its own copy of the body."""


class _Driver:
    """Decides which iterations Python runs now, and leaves the rest to the compiled program."""

    def __init__(self, loop: Loop, source: sources.Indexable | None, done: int = 0) -> None:
        self._loop = loop
        self._source = source
        self._unrolling = Unrolling.current()
        self._key = loop.site, None if is_traced(self._length) else self._length
        self._cache = CarryCache.for_loop(loop.site)
        self._done = done
        self._operations = 0  # In the copies made since the loop proved that it cannot stay one.
        is_unrolled = self._key in self._unrolling.unrolled or deferral.is_unrolled(self._key)
        self._failures = 2 * (current().plain or is_unrolled)
        self._on_constants = False
        self._did_arrays = False
        self._peeled = 0
        self._earliest = 0  # The iteration before which there is no use in another try.
        self._reason: CompileError | None = None

    @property
    def _length(self) -> Any:
        return self._source.length if self._source else math.inf

    def run(self) -> None:
        with deferral.running(self._key):
            self._run()

    def _run(self) -> None:
        while (go := self._goes_on()) is not False:
            peeled = self._peeled
            try:
                if self._should_roll(go) and self._try_to_roll(go):
                    failures.pass_on()
                    return
            except Resized as change:
                self._source = sources.Open(change.source)
                continue
            if self._peeled > peeled:
                # The rest is inside the same branch, where it is sure to get the later types.
                self._run_in_python(go, self._run)
                return
            self._run_in_python(go)

    def _goes_on(self) -> Flag:
        if self._loop.test:
            return truth.both(not_stopped(self._loop), self._loop.test)
        if self._source and self._source.is_resized():
            self._source = sources.Open(self._source)
        if isinstance(source := self._source, sources.Open):
            return truth.both(not_stopped(self._loop), lambda: source.has(self._done))
        if not is_traced(self._length) and self._done >= self._length:
            return False
        return not_stopped(self._loop)

    def _is_optional(self, go: Flag) -> bool:
        """Whether Python can run the next iteration, and knows when to stop."""
        return not is_traced(go if self._length is math.inf else self._length)

    def _should_roll(self, go: Flag) -> bool:
        if not self._is_optional(go):
            return True
        if self._done < self._earliest:
            return False
        if self._on_constants and not self._did_arrays:
            is_long = self._unrolling.python_iterations > _PYTHON_ITERATIONS
            return (is_long or limits.is_short_of_steps()) and self._failures < 2
        return self._failures < 2 and self._length - self._done > 1

    def _run_in_python(self, go: Flag, rest: Callable[[], None] | None = None) -> None:
        loop, source, position = self._loop, self._source, self._done
        if source and is_traced(self._length):
            go = truth.both(go, lambda: operators.compare("lt", position, self._length))

        def body() -> None:
            loop.body(source.item(position, {})) if source else loop.body()
            if rest:
                self._done += 1
                rest()

        before = len(traced_equations())
        copies = self._unrolling.copies
        if self._failures > 1 and isinstance(self._length, int):
            self._unrolling.copies *= self._length
        try:
            _run_if(go, loop, body)
        finally:
            self._unrolling.copies = copies
        self._done += 1
        self._unrolling.python_iterations += 1
        if len(traced_equations()) != before:
            self._did_arrays = True
            self._charge_for_copy(before)

    def _charge_for_copy(self, start: int) -> None:
        """Counts the copy from equation `start` on, and refuses if the rest cannot be compiled."""
        self._unrolling.copies_left -= 1
        if self._failures < 2:
            return
        to_come = 0 if self._length is math.inf or self._loop.stop else self._length - self._done
        is_too_long = to_come > self._unrolling.copies_left
        if self._reason:
            copies = (self._done + to_come) * self._unrolling.copies
            if copies > FEW_ITERATIONS and meaning.is_numpy():
                prefer_for_speed(*mends_of(self._reason))
            latest = limits.count_operations(equations_since(start))
            self._operations += latest
            expected = self._operations + to_come * min(latest, self._operations // self._done)
            # The first copies may be larger than the rest, so a few of them prove nothing.
            is_telling = self._operations > limits.MOST_OPERATIONS // 8
            is_too_long |= is_telling and expected > limits.MOST_OPERATIONS
        if is_too_long:
            reason = self._reason or unsupported(
                "its body needs constants", "Make the count smaller."
            )
            cause = f"a loop is too long to unroll, and cannot stay a loop: {reason.cause}"
            raise mendable(TooLongToUnroll(cause, reason.location, reason.remedy), mends_of(reason))

    def _try_to_roll(self, go: Flag) -> bool:
        speculation, speculations = None, self._unrolling.speculations
        if self._is_optional(go):
            count = None if self._length is math.inf else self._length - self._done
            speculation = Speculation(count, len(speculations))
            speculations.append(speculation)
        try:
            self._roll(go, speculation)
        except _NoNeed:
            self._on_constants = True
            return False
        except _Peel:
            self._peeled += 1
            return False
        except (CompileError, Unroll, OverflowError) as error:
            if isinstance(error, Unroll) and error.loop is not speculation:
                raise
            if isinstance(error, limits.TooMuchMemory):
                raise
            if speculation and self._done < self._earliest:
                return False
            self._reason = error if isinstance(error, CompileError) else None
            # The first iteration is often the odd one, so we try again once Python has run it.
            self._failures += 1
            if speculation is None and self._failures > 1:
                raise
            if self._failures > 1:
                self._unrolling.unrolled.add(self._key)
            return False
        finally:
            if speculation:
                speculations.pop()
        return True

    def _roll(self, go: Flag, speculation: Speculation | None) -> None:
        native = NativeLoop(self._loop, self._source, self._done, speculation)
        checks, stores = self._unrolling.overflow_checks, self._unrolling.table_stores
        solver = CarrySolver(self._loop, native.start, speculation, self._cache)
        on_resize = functools.partial(self._allow_resizing, speculation)
        try:
            traced = solver.solve(True, on_resize)
        except (CompileError, Unroll, OverflowError):
            if not any(map(_holds_constant, self._loop.variables.live.values())):
                raise
            traced = solver.solve(False, on_resize)
        if self._peeled < _MOST_PEELED and carries.starts_otherwise(traced):
            raise _Peel
        native.finish(traced)
        is_deferred = native.is_deferred or (is_traced(go) and numbers.facts(go).is_deferred)
        may_overflow = self._unrolling.overflow_checks > checks
        if speculation:
            self._check_is_faithful(traced, native, go, speculation, may_overflow)
            if self._unrolling.table_stores > stores:
                # Unrolled, the table would still depend on the data, and take minutes to trace.
                self._unrolling.hid_constants.discard(self._key)
        elif may_overflow and is_deferred:
            part = _constant_part(traced, native)
            if part.compounds and not part.ends_by_growth:
                around = numbers.common_loop(self._length if self._source else go)
                deferral.prefer_pythons(around, integers.OUTGROWS)
        if (unswitched := solver.unswitched(traced)) is not traced:
            native.finish(traced := unswitched)
        if go is True and traced.goes_on is True and not is_traced(self._length):
            refuse_endless_growth(traced, native.body, self._length - self._done)
        wide = WideArrays(traced, native, speculation, self._key)
        wide.note_results(arrays := native.emit(go))
        ran = go is True and not is_traced(self._length)
        if ran and not traced.ends:
            raise Unreachable
        carries.leave(self._loop, traced, arrays, ran, native.final_bounds())

    def _allow_resizing(self, loop: Speculation | None, is_irregular: bool) -> None:
        """Unrolled, the loop has constant sizes. Its first iteration may also just broadcast."""
        if loop is None:
            return
        most = SHORT_LOOP // 2 if is_irregular or self._loop.stop else FEW_ITERATIONS
        if loop.trip_count is None:
            # Only running a `while` shows whether it is short.
            self._earliest = 0 if is_irregular else SHORT_LOOP
        if self._done < self._earliest or (
            loop.trip_count and (not self._failures or loop.fits(most))
        ):
            raise Unroll(loop)
        if loop.fits(MOST_UNROLLED):
            self._unrolling.hid_constants.add(self._key)
        # With its counter a constant, the loops inside it might well be unrolled too.
        if loop.trip_count and not self._cache.inner and deferral.is_in_small_nest(loop):
            deferral.note_resizing(self._key)

    def _check_is_faithful(
        self, traced: Iteration, native: NativeLoop, go: Flag, loop: Speculation, may_overflow: bool
    ) -> None:
        """Gives the loop back to Python if that would get further, or get a more exact answer."""
        for slot, kind in traced.plan:
            if isinstance(slot.owner, Root) or not abstract.depends_on_path(kind):
                continue
            conflicts = [x.origin for x in abstract.parts(kind) if isinstance(x.origin, Poison)]
            if meaning.is_numpy() and not loop.fits(FEW_ITERATIONS):
                prefer_for_speed(*(feature for poison in conflicts for feature in poison.mends))
            if conflicts or (slot.identity not in traced.always_set and loop.fits(FEW_ITERATIONS)):
                raise Unroll(loop)
        part = _constant_part(traced, native)
        budget = _PYTHON_ITERATIONS - self._unrolling.python_iterations
        if part.is_everything and go is True and not self._on_constants and loop.fits(budget):
            raise _NoNeed
        if loop.fits(MOST_UNROLLED):
            if part.compounds and may_overflow:
                raise Unroll(loop)
            if not all(map(is_traced, traced.first.values)) or any(
                isinstance(k.origin, Poison) for _, k in traced.plan
            ):
                self._unrolling.hid_constants.add(self._key)


def _constant_part(traced: Iteration, native: NativeLoop) -> ConstantPart:
    return constant_part(native.body, native.inputs_vary(), len(traced.first.arrays))


def _holds_constant(slot: Slot) -> bool:
    kind = slots.describe(slot)
    is_users = not slot.label.startswith("`_bj")
    return (
        is_users and not isinstance(kind, abstract.Opaque) and not isinstance(kind.origin, Tracer)
    )
