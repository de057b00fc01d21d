"""The services of `core.abi` that need the interpreter. Each takes the GIL back for a moment."""

import contextlib
import time
from collections.abc import Iterator

from barejax.core.abi import Status
from barejax.runtime.native.dsl import (
    Variable,
    Word,
    c,
    constant,
    counting,
    function,
    leave,
    leave_if,
    select,
    stack,
    when,
)
from barejax.runtime.native.layout import (
    PROCESS,
    ArrayBody,
    CallSlot,
    Invocation,
    Process,
    Result,
    Table,
    body_of,
)
from barejax.runtime.native.memory import LARGE_BYTES

# Taking the GIL from a busy thread costs 5 ms, which is little once in this time.
_POLL_NANOSECONDS = 100_000_000
_MOST_BYTES = 2**63 - 1
MOST_AXES = 64  # NumPy's limit.


def nanoseconds() -> Word:
    timespec = stack(2)
    c.clock_gettime(time.CLOCK_MONOTONIC, timespec)
    return timespec[0] * 1_000_000_000 + timespec[1]


@contextlib.contextmanager
def _holding_gil(call: Invocation) -> Iterator[None]:
    with when(call.thread):
        c.PyEval_RestoreThread(call.thread)
    yield
    with when(call.thread):
        c.PyEval_SaveThread()


@function
def call_consuming(callee: Word, argument: Word) -> Word:
    """`callee(argument)`. Takes over the reference to `argument`, which is null after an error."""
    leave_if(argument == 0)
    outcome = c.PyObject_CallOneArg(callee, argument)
    c.Py_DecRef(argument)
    return outcome


@function
def fail(call: Invocation, status: Word) -> int:
    """Raises the error for `status`, and returns null."""
    arguments = stack(2)
    arguments[0], arguments[1] = c.PyLong_FromLong(status), c.PyLong_FromLongLong(call.wanted)
    with when((arguments[0] != 0) & (arguments[1] != 0)):
        c.PyObject_Vectorcall(Table(call.table).fail, arguments, 2, 0)
    c.Py_DecRef(arguments[0])
    c.Py_DecRef(arguments[1])
    return 0


@function
def new_result(call: Invocation, index: Word, shape: Word) -> Word:
    """Makes the array for a result. Returns its data, or null with an exception set."""
    process, table = Process(PROCESS), Table(call.table)
    result = Result.at(table.results, index)
    size = Variable(result.item_bytes)  # If this overflows, NumPy refuses the shape.
    with counting(result.rank) as axis:
        size.set(size * shape[axis])
    usual_allocator = Variable(0)
    with when(size >= LARGE_BYTES):
        usual_allocator.set(process.set_allocator(process.array_allocator))
        leave_if(usual_allocator == 0)
    c.Py_IncRef(result.dtype)
    array = process.new_array(process.array_type, result.dtype, result.rank, shape, 0, 0, 0, 0)
    CallSlot.at(call.slots, table.parameter_count + index).owned = array
    with when(array == 0):
        c.PyErr_Clear()
    with when(usual_allocator):
        ours = process.set_allocator(usual_allocator)
        c.Py_DecRef(usual_allocator)
        leave_if(ours == 0)
        c.Py_DecRef(ours)
    with when(array):
        leave(ArrayBody(body_of(array)).data)
    size.set(result.item_bytes)
    with counting(result.rank) as axis:
        length = select(shape[axis] > 0, shape[axis], 1)
        size.set(select((size >= 0) & (size <= constant(_MOST_BYTES) // length), size * length, -1))
    call.wanted = size
    return fail(call, Status.NO_ROOM_FOR_RESULT)


@function
def result(call: Invocation, index: Word, shape: Word) -> Word:
    # The words of a PRNG key add an axis that `shape` lacks.
    wanted, full = Result.at(Table(call.table).results, index.low()), stack(MOST_AXES)
    with counting(wanted.rank) as axis:
        full[axis] = wanted.shape[axis]
        with when(full[axis] < 0):
            full[axis] = shape[axis]
    with _holding_gil(call):
        data = new_result(call, index.low(), full)
    return data


@function
def host(call: Invocation, number: Word, buffers: Word, sizes: Word) -> Word:
    request = stack(3)
    request[0], request[1], request[2] = number.low(), buffers, sizes
    with _holding_gil(call):
        outcome = call_consuming(Table(call.table).host, c.PyLong_FromVoidPtr(request))
        c.Py_DecRef(outcome)
    return select(outcome, Status.OK, Status.STOPPED_BY_HOST)


@function
def poll(call: Invocation) -> Word:
    stopped = call.address_of("stopped")
    leave_if(status := stopped.atomic_load(), status)
    with when(call.poller):
        leave_if(c.pthread_self() != call.poller, Status.OK)
    now, due = nanoseconds(), call.next_poll
    leave_if(now < due, Status.OK)
    call.next_poll = now + _POLL_NANOSECONDS
    leave_if(due == 0, Status.OK)  # The first poll of a call only starts the clock.
    with _holding_gil(call):
        raised = c.PyErr_CheckSignals().low()
    stopped.exchange(status := select(raised, Status.STOPPED_BY_HOST, Status.OK))
    return status
