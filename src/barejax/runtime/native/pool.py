"""The threads that run parallel loops.

One caller at a time has the helpers; any other runs its tasks alone. The tasks are cut into one
range for each worker, so that a worker meets the same data in one loop after another. A worker
that has finished its range takes tasks from the others'.
"""

from barejax.core.abi import Status
from barejax.runtime.native.dsl import (
    Record,
    Symbol,
    Variable,
    Word,
    c,
    constant,
    counting,
    function,
    leave,
    leave_if,
    looping,
    select,
    spin_hint,
    stack,
    when,
)
from barejax.runtime.native.layout import PROCESS, Invocation, Process, Table
from barejax.runtime.native.services import nanoseconds, poll

MAX_WORKERS = 256
_SPIN_NANOSECONDS = 300_000  # How long an idle helper stays awake.
_SPINS_BETWEEN_YIELDS = 64
_STACK_BYTES = 8 << 20
_OPAQUE_WORDS = 16  # Room for any system's `pthread_attr_t` or `fenv_t`.
_LINE_BYTES = 128  # Words that different threads write are this far apart.

# A helper moves itself from OFFERED to WORKING to IDLE to ASLEEP. The caller makes and withdraws
# offers, and rings the bell once for each time that it finds the helper asleep.
IDLE, OFFERED, WORKING, ASLEEP = range(4)


class Pool(Record):
    taken: Word
    helpers: Word
    task: Word
    closure: Word
    workers: Word
    call: Word
    environment: Word  # The caller's `fenv_t`: XLA's threads, for one, flush subnormals to zero.


class Helper(Record):
    state: Word
    bell: Word  # A lock that serves as a semaphore.


class Range(Record):
    next: Word
    stop: Word


POOL = Symbol("barejax_pool")
POOL_BYTES = (2 * MAX_WORKERS + 1) * _LINE_BYTES
_poll = Symbol(poll.name)


def _helper(worker: Word) -> Helper:
    return Helper(POOL + (worker * 2 + 1) * _LINE_BYTES)


def _range(worker: Word) -> Range:
    return Range(POOL + (worker * 2 + 2) * _LINE_BYTES)


@function
def work(worker: Word) -> None:
    """Runs tasks until none is left, or the call is stopped."""
    pool = Pool(POOL)
    with counting(pool.workers) as step:
        tasks = _range((worker + step) % pool.workers)
        index = Variable(tasks.address_of("next").atomic_add(1))
        with looping(lambda: index < tasks.stop):
            pool.task(pool.closure, index, worker)
            leave_if(_poll(pool.call))
            index.set(tasks.address_of("next").atomic_add(1))


@function
def spin_while(state: Word, value: Word, patience: Word) -> None:
    """Waits for `state` to change from `value`, for `patience` nanoseconds at most."""
    start = nanoseconds()
    with looping(lambda: nanoseconds() - start < patience):
        with counting(_SPINS_BETWEEN_YIELDS):
            leave_if(state.atomic_load() != value)
            spin_hint()
        c.sched_yield()  # The thread that we wait for may need this processor.


@function
def serve(worker: Word) -> None:
    helper = _helper(worker)
    state = helper.address_of("state")
    with looping():
        seen = state.atomic_load()
        with when(seen == OFFERED), when(state.replace(OFFERED, WORKING)):
            c.fesetenv(Pool(POOL).environment)
            work(worker)
            state.exchange(IDLE)
        with when(seen == IDLE):
            start = nanoseconds()
            spin_while(state, IDLE, _SPIN_NANOSECONDS)
            with (
                when(nanoseconds() - start >= _SPIN_NANOSECONDS),
                when(state.replace(IDLE, ASLEEP)),
            ):
                c.PyThread_acquire_lock(helper.bell, 1)


@function
def start_helper(worker: Word) -> Word:
    helper = _helper(worker)
    helper.bell = c.PyThread_allocate_lock()
    leave_if(helper.bell == 0)
    c.PyThread_acquire_lock(helper.bell, 1)
    thread, attributes = stack(1), stack(_OPAQUE_WORDS)
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, _STACK_BYTES)
    failed = c.pthread_create(thread, attributes, serve, worker).low()
    c.pthread_attr_destroy(attributes)
    with when(failed):
        c.PyThread_free_lock(helper.bell)
    return failed == 0


@function
def recruit(wanted: Word) -> Word:
    """How many workers there are, the caller among them, once enough helpers have been started."""
    pool = Pool(POOL)
    with looping(lambda: pool.helpers + 1 < wanted):
        leave_if(start_helper(pool.helpers + 1) == 0, pool.helpers + 1)
        pool.helpers += 1
    return wanted


@function
def share(call: Invocation, task: Word, closure: Word, count: Word, wanted: Word) -> Word:
    pool, workers = Pool(POOL), recruit(wanted)
    pool.task, pool.closure, pool.workers = task, closure, workers
    pool.environment = stack(_OPAQUE_WORDS)
    c.fegetenv(pool.environment)
    pool.call, call.poller = call, c.pthread_self()
    with counting(workers) as worker:
        tasks = _range(worker)
        tasks.next, tasks.stop = count * worker // workers, count * (worker + 1) // workers
    with counting(workers, start=1) as worker:
        helper = _helper(worker)
        with when(helper.address_of("state").exchange(OFFERED) == ASLEEP):
            c.PyThread_release_lock(helper.bell)
    work(0)
    with counting(workers, start=1) as worker:
        state = _helper(worker).address_of("state")
        state.replace(OFFERED, IDLE)
        with looping(lambda: state.atomic_load() == WORKING):
            spin_while(state, WORKING, _SPIN_NANOSECONDS)
            _poll(call)
    call.poller = constant(0)
    return call.stopped


@function
def parallel(call: Invocation, task: Word, closure: Word, count: Word) -> Word | int:
    allowed, taken = Table(call.table).workers, Pool(POOL).address_of("taken")
    limit = Process(PROCESS).thread_limit
    allowed = select((limit > 0) & (limit < allowed), limit, allowed)
    wanted = select(count < allowed, count, allowed)
    with when(wanted > 1), when(taken.replace(0, 1)):
        status = share(call, task, closure, count, wanted)
        taken.exchange(0)
        leave(status)
    with counting(count) as index:
        task(closure, index, 0)
        status = _poll(call)
        leave_if(status, status)
    return Status.OK
