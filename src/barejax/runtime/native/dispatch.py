"""The CPython builtin behind every compiled function. It interprets a `Table`."""

from barejax.core.abi import ALIGNMENT, Status
from barejax.runtime.native.dsl import (
    WORD_BYTES,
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
    stack,
    when,
)
from barejax.runtime.native.guards import check_guards
from barejax.runtime.native.layout import (
    ALIGNED,
    C_CONTIGUOUS,
    FINE,
    MISMATCH,
    PROCESS,
    RAISED,
    WRITEABLE,
    ArrayBody,
    Axis,
    Boxing,
    CallSlot,
    DataKind,
    DtypeBody,
    Invocation,
    ListBody,
    Narrowing,
    Parameter,
    Process,
    Result,
    Setting,
    Table,
    body_of,
    items_of,
    type_of,
)
from barejax.runtime.native.memory import grow, release_grown
from barejax.runtime.native.overlaps import written_may_overlap
from barejax.runtime.native.services import call_consuming, fail, new_result

_STACK_BYTES = 2048
_NARROW_HERE = 256  # NumPy converts longer arrays faster.
_EQUAL = 2  # `Py_EQ`.


@function
def scratch(call: Invocation, size: Word) -> Word:
    """Memory for this call, or null with an exception set."""
    block = grow(call, 0, 0, size)
    leave_if(block, block)
    return fail(call, Status.OUT_OF_MEMORY)


def _is_usable(array: ArrayBody, parameter: Parameter) -> Word:
    """Whether generated code can work on the array's own memory."""
    flags = select(parameter.strides, ALIGNED, C_CONTIGUOUS | ALIGNED)
    swapped = (DtypeBody(body_of(array.dtype)).codes & 0xFF0000) == ord(">") << 16
    return ((array.flags & flags) == flags) & (swapped == 0)


@function
def same_items(found: Word, expected: Word) -> Word:
    """Whether both are tuples of the very same objects, which is quicker to see than equality."""
    kind = Process(PROCESS).tuple_type
    leave_if((type_of(found) != kind) | (type_of(expected) != kind))
    leave_if((length := body_of(found)[0]) != body_of(expected)[0])
    return c.memcmp(items_of(found), items_of(expected), length * WORD_BYTES).low() == 0


def _expect(found: Word, expected: Word) -> None:
    """Ends the match unless `found`, a new reference or null, equals `expected`."""
    leave_if(found == 0, RAISED)
    same = Variable(1)
    with when(found != expected), when(same_items(found, expected) == 0):
        same.set(c.PyObject_RichCompareBool(found, expected, _EQUAL).low())
    c.Py_DecRef(found)
    leave_if(same <= 0, select(same, RAISED, MISMATCH))


def _match_axis(call: Invocation, axis: Axis, size: Word, next_size: Variable) -> None:
    expected = Variable(axis.offset)
    with when(axis.slope):
        with when(axis.defines):
            value = (size - axis.offset) // axis.slope
            leave_if((value < 1) | (value > Table(call.table).largest_symbol), MISMATCH)
            call.symbols[axis.symbol] = value
        expected.set(expected + axis.slope * call.symbols[axis.symbol])
    leave_if(size != expected, MISMATCH)
    with when(axis.dynamic):
        next_size[0] = size
        next_size.set(next_size + WORD_BYTES)


def _match_strides(call: Invocation, parameter: Parameter, array: ArrayBody) -> None:
    """Code for any stride would be right for a stride of 1 too, but there is faster code for it."""
    leave_if(array.flags & C_CONTIGUOUS, MISMATCH)
    with counting(parameter.rank) as axis:
        stride = select(array.shape[axis] > 1, array.strides[axis], 0)
        step = stride // parameter.item_bytes
        fixed = select((step == 1) | (step == -1), step, 0)
        is_whole = step * parameter.item_bytes == stride
        leave_if((is_whole == 0) | (fixed != parameter.strides[axis]), MISMATCH)
        call.sizes[parameter.first_stride + axis] = step


def _match_array(
    call: Invocation, parameter: Parameter, slot: CallSlot, next_size: Variable
) -> None:
    with when(parameter.view):
        _expect(c.PyObject_CallOneArg(parameter.probe, slot.array), parameter.expected)
        slot.array = slot.owned = c.PyObject_CallOneArg(parameter.view, slot.array)
        leave_if(slot.array == 0, RAISED)
    array = ArrayBody(body_of(slot.array))
    leave_if(DtypeBody(body_of(array.dtype)).scalar_type != parameter.scalar_type, MISMATCH)
    leave_if(array.rank.low() != parameter.rank, MISMATCH)
    with counting(parameter.rank) as index:
        size = array.shape[index]
        _match_axis(call, Axis.at(parameter.axes, index), size, next_size)
        slot.count *= size
    with when(parameter.written):
        leave_if((_is_usable(array, parameter) == 0) | ((array.flags & WRITEABLE) == 0), MISMATCH)
        with when(parameter.strides):
            _match_strides(call, parameter, array)


@function
def match(call: Invocation) -> Word | int:
    """Whether the call passes the guards, and has the inputs and settings that the table is for."""
    table = Table(call.table)
    leave_if((outcome := check_guards(call)) != FINE, outcome)
    next_size = Variable(call.sizes)
    with counting(table.parameter_count) as index:
        parameter, slot = Parameter.at(table.parameters, index), CallSlot.at(call.slots, index)
        argument = call.registers[parameter.register]
        leave_if(type_of(argument) != parameter.type, MISMATCH)
        with when(parameter.kind == DataKind.ARRAY):
            slot.array, slot.count = argument, constant(1)
            _match_array(call, parameter, slot, next_size)
    with counting(table.setting_count) as index:
        setting = Setting.at(table.settings, index)
        holders = setting.address_of("holder")
        value = c.PyObject_Vectorcall(setting.getter, holders, setting.holder_count, 0)
        _expect(value, setting.expected)
    return FINE


@function
def narrow(narrowing: Word, source: Word, target: Word, count: Word) -> Word | int:
    """Converts 64-bit numbers to 32-bit ones. False if an integer does not fit."""
    with counting(count) as index:
        value = source[index]
        with when(narrowing == Narrowing.FLOAT):
            target.store_float32(index, value)
        with when(narrowing == Narrowing.INTEGER):
            leave_if(value.low() != value, 0)
            target.store_int32(index, value)
    return 1


@function
def data_of(call: Invocation, parameter: Parameter, slot: CallSlot, argument: Word) -> Word:
    """Where the generated code finds an argument, or null with an exception set."""
    data, count = Variable(body_of(argument)), Variable(1)
    usable = Variable(parameter.narrowing != Narrowing.OTHER)
    with when(parameter.kind == DataKind.ARRAY):
        array = ArrayBody(body_of(slot.array))
        data.set(array.data)
        count.set(slot.count)
        usable.set(usable & _is_usable(array, parameter))
    with when(parameter.kind == DataKind.INTEGER):
        overflow = stack(1)
        slot.scalar = c.PyLong_AsLongLongAndOverflow(argument, overflow)
        data.set(slot.address_of("scalar"))
        usable.set(overflow[0].low() == 0)
    leave_if(usable & (parameter.narrowing == Narrowing.NONE), data)
    with when(usable & (count <= _NARROW_HERE)):
        target = Variable(slot.address_of("scalar"))
        with when(count > 1):
            target.set(scratch(call, count * 4))
            leave_if(target == 0)
        leave_if(narrow(parameter.narrowing, data, target, count), target)
    clean = c.PyObject_CallOneArg(parameter.convert, select(slot.array, slot.array, argument))
    c.Py_DecRef(slot.owned)
    slot.owned = clean
    leave_if(clean == 0)
    return ArrayBody(body_of(clean)).data


def _fill_buffers(call: Invocation) -> None:
    table = Table(call.table)
    with counting(table.parameter_count) as index:
        parameter, slot = Parameter.at(table.parameters, index), CallSlot.at(call.slots, index)
        data = call.buffers[index] = data_of(
            call, parameter, slot, call.registers[parameter.register]
        )
        leave_if(data == 0, RAISED)
    with counting(table.constant_count) as index:
        call.buffers[table.parameter_count + index] = table.constants[index]
    with counting(table.result_count) as index:
        result = Result.at(table.results, index)
        with when(result.dynamic == 0):
            data = Variable(
                CallSlot.at(call.slots, table.parameter_count + index).address_of("scalar")
            )
            with when(result.boxing == Boxing.ARRAY):
                data.set(new_result(call, index, result.shape))
            call.buffers[table.parameter_count + table.constant_count + index] = data
            leave_if(data == 0, RAISED)


def _run_entry(call: Invocation) -> None:
    table = Table(call.table)
    size = table.workspace(call.sizes, table.workers)
    workspace = Variable((stack((_STACK_BYTES + ALIGNMENT) // WORD_BYTES) + ALIGNMENT) & -ALIGNMENT)
    with when((size < 0) | (size > _STACK_BYTES)):
        workspace.set(scratch(call, size))
        leave_if(workspace == 0, RAISED)
    with counting(table.lock_count) as index:
        taken = c.PyObject_CallNoArgs(call.registers[table.locks[index * 2]])
        leave_if(taken == 0, RAISED)
        c.Py_DecRef(taken)
        call.held += 1
    with when(table.brief == 0):
        call.thread = c.PyEval_SaveThread()
    status = table.entry(call, call.sizes, call.buffers, workspace).low()
    with when(call.thread):
        c.PyEval_RestoreThread(call.thread)
    with when(status != Status.OK):
        with when(c.PyErr_Occurred() == 0):
            fail(call, status)
        leave(RAISED)


@function
def finished(call: Invocation, index: Word) -> Word:
    """A new reference to a result in the form that the caller gets, or null."""
    table = Table(call.table)
    slot, result = (
        CallSlot.at(call.slots, table.parameter_count + index),
        Result.at(table.results, index),
    )
    array, finish, boxing = slot.owned, result.finish, result.boxing
    with when(boxing == Boxing.NUMPY):
        leave(Process(PROCESS).new_scalar(slot.address_of("scalar"), result.dtype, 0))
    with when(boxing == Boxing.BOOL):
        leave(c.PyBool_FromLong(slot.scalar))
    with when(boxing == Boxing.INTEGER):
        leave(c.PyLong_FromLongLong(slot.scalar))
    with when(boxing == Boxing.FLOAT):
        leave(c.PyFloat_FromDouble.call_with_double(slot.scalar))
    with when(finish == 0):
        c.Py_IncRef(array)
        leave(array)
    holder = c.PyList_New(1)
    with when(holder):
        c.Py_IncRef(array)
        c.PyList_SetItem(holder, 0, array)
    return call_consuming(finish, holder)


@function
def run(call: Invocation) -> Word:
    """The call's result, `RAISED` or `MISMATCH`."""
    table = Table(call.table)
    outcome = match(call)
    leave_if(outcome != FINE, outcome)
    with when(table.checks_overlap):
        leave_if(written_may_overlap(call), MISMATCH)
    table.runs[0] += 1
    _fill_buffers(call)
    _run_entry(call)
    with when(table.build == 0):
        leave(finished(call, 0))
    results = c.PyTuple_New(table.result_count + table.object_count)
    leave_if(results == 0, RAISED)
    with counting(table.result_count) as index:
        item = finished(call, index)
        with when(item == 0):
            c.Py_DecRef(results)
            leave(RAISED)
        c.PyTuple_SetItem(results, index, item)
    with counting(table.object_count) as index:
        c.Py_IncRef(found := call.registers[table.objects[index]])
        c.PyTuple_SetItem(results, table.result_count + index, found)
    return call_consuming(table.build, results)


@function
def release_locks(call: Invocation) -> None:
    table, error = Table(call.table), stack(3)
    parts = [error + k * WORD_BYTES for k in range(3)]
    c.PyErr_Fetch(*parts)
    with counting(call.held) as index:
        c.Py_DecRef(c.PyObject_CallNoArgs(call.registers[table.locks[index * 2 + 1]]))
    c.PyErr_Restore(error[0], error[1], error[2])


@function
def attempt(table: Table, arguments: Word) -> Word:
    """`run`, with the memory of the call set up before it and released after it."""
    call = Invocation(stack(len(Invocation.FIELDS)))
    call.table = table
    call.thread = call.blocks = call.held = constant(0)
    call.next_poll = call.stopped = call.poller = constant(0)
    call.wanted = constant(-1)
    slot_count = table.parameter_count + table.result_count
    slot_bytes = slot_count * CallSlot.BYTES
    size = (
        slot_bytes + (table.buffer_count + table.size_count * 2 + table.register_count) * WORD_BYTES
    )
    call.slots = stack(_STACK_BYTES // WORD_BYTES)
    with when(size > _STACK_BYTES):
        call.slots = scratch(call, size)
        leave_if(call.slots == 0, RAISED)
    c.memset(call.slots, 0, size)
    call.buffers = call.slots + slot_bytes
    call.sizes = call.buffers + table.buffer_count * WORD_BYTES
    call.symbols = call.sizes + table.size_count * WORD_BYTES
    call.registers = call.symbols + table.size_count * WORD_BYTES
    c.memcpy(call.registers, arguments, table.value_count * WORD_BYTES)
    call.filled = table.value_count
    outcome = run(call)
    with when(call.held):
        release_locks(call)
    with counting(call.filled, table.value_count) as index:
        c.Py_DecRef(call.registers[index])
    with counting(slot_count) as index:
        owned = CallSlot.at(call.slots, index).owned
        with when(owned):
            c.Py_DecRef(owned)
    release_grown(call)
    return outcome


@function
def dispatch(choices: Word, arguments: Word, count: Word, keywords: Word) -> Word:
    """`choices` is a list: the callable for any other call, then arrays that each hold a table."""
    listed = ListBody(body_of(choices))
    index = Variable(1)
    with looping(lambda: (keywords == 0) & (index < listed.length)):
        holder = listed.items[index]
        table = Table(ArrayBody(body_of(holder)).data)
        with when(table.value_count == count):
            c.Py_IncRef(holder)  # Another thread may drop it from the list meanwhile.
            outcome = attempt(table, arguments)
            c.Py_DecRef(holder)
            leave_if(outcome != MISMATCH, outcome)
        index.set(index + 1)
    return c.PyObject_Vectorcall(listed.items[0], arguments, count, keywords)
