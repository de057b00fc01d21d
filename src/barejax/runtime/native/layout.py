"""The structs that native code shares with Python, with CPython and with NumPy."""

import enum

from barejax.runtime.native.dsl import WORD_BYTES, Record, Symbol, Word

_HEADER_WORDS = object.__basicsize__ // WORD_BYTES


def type_of(instance: Word) -> Word:
    return instance[_HEADER_WORDS - 1]


def body_of(instance: Word) -> Word:
    """What follows the header of a Python object: for a boxed number, its value."""
    return instance + _HEADER_WORDS * WORD_BYTES


class ListBody(Record):
    length: Word
    items: Word


def items_of(instance: Word) -> Word:
    """Where the items of a tuple lie."""
    return instance + tuple.__basicsize__


class ArrayBody(Record):
    """NumPy's `PyArrayObject_fields`. `rank` and `flags` are C ints, in the low halves."""

    data: Word
    rank: Word
    shape: Word
    strides: Word
    base: Word
    dtype: Word
    flags: Word


class DtypeBody(Record):
    """NumPy's `PyArray_Descr`. The third byte of `codes` is the byte order."""

    scalar_type: Word
    codes: Word


C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400


class Process(Record):
    """What the loader tells native code about this process."""

    allocate: Word  # `realloc`, which is `malloc` for a null block.
    array_type: Word
    tuple_type: Word
    new_array: Word  # `PyArray_NewFromDescr`.
    set_allocator: Word  # `PyDataMem_SetHandler`.
    array_allocator: Word  # The handler through which large results get recycled blocks.
    thread_limit: Word  # What `set_num_threads` was given, or else 0.
    new_scalar: Word  # `PyArray_Scalar`.
    absent: Word  # `sources.ABSENT`.
    exception: Word  # The class.
    true: Word


# The outcomes of a step. `RAISED` is also the null that a builtin returns with an exception set.
RAISED, MISMATCH, FINE = 0, 1, 2

PROCESS = Symbol("barejax_process")


class DataKind(enum.IntEnum):
    """How an argument holds its data."""

    ARRAY = 0  # A NumPy array, perhaps once `Parameter.view` has been called on it.
    BOXED = 1  # In the object's body, as `float`, `complex` and NumPy's scalars do.
    INTEGER = 2  # A Python `int` or `bool`.


class Narrowing(enum.IntEnum):
    NONE = 0
    FLOAT = 1  # From float64 to float32.
    INTEGER = 2  # From int64 to int32.
    OTHER = 3  # Left to `Parameter.convert`.


class Boxing(enum.IntEnum):
    """What a result becomes. All but an array are written to a word of the call's own."""

    ARRAY = 0
    NUMPY = 1
    BOOL = 2
    INTEGER = 3
    FLOAT = 4


class Instruction(Record):
    """A `sources.Step`, which fills the next register, or a `sources.Test`."""

    action: Word
    register: Word  # That of the parent, or of what is tested.
    operand: Word  # The key, or what is expected: an object, or else a register.
    size: Word  # The bytes of an array.
    accepts: Word


class Axis(Record):
    """Matches the size `slope * symbol + offset`, or just `offset` where `slope` is zero."""

    slope: Word
    offset: Word
    symbol: Word
    defines: Word  # No earlier axis has this symbol.
    dynamic: Word  # The generated code is told this size.


class Parameter(Record):
    register: Word
    type: Word
    kind: Word
    view: Word  # Null, or a callable that gives a NumPy array over the argument's data.
    probe: Word  # With `view`: a callable whose result for the argument must equal `expected`.
    expected: Word
    scalar_type: Word
    rank: Word
    axes: Word
    narrowing: Word
    convert: Word  # A callable that makes a clean array of the right type, or raises.
    item_bytes: Word
    written: Word
    strides: Word  # Null for contiguous data, else for each axis 1, -1, or 0 for any other stride.
    first_stride: Word  # Where among the call's sizes its strides go.


class Result(Record):
    dtype: Word
    item_bytes: Word
    rank: Word
    shape: Word  # Negative on each dynamic axis.
    dynamic: Word  # It is made when the generated code asks for it.
    boxing: Word
    finish: Word  # Null, or a callable that turns `[array]` into the result.


class Setting(Record):
    """A `settings.Watched`."""

    getter: Word
    holder_count: Word
    holder: Word
    expected: Word


class Table(Record):
    """How to call one compiled program on arguments of certain types."""

    value_count: Word  # The call's values are the first registers.
    register_count: Word
    instruction_count: Word
    instructions: Word
    lock_count: Word
    locks: Word  # For each, the registers of its `acquire` and its `release`.
    object_count: Word
    objects: Word  # The registers that `build` takes after the results.
    parameter_count: Word
    parameters: Word
    setting_count: Word
    settings: Word
    constant_count: Word
    constants: Word
    result_count: Word  # Without the results that update inputs.
    results: Word
    build: Word  # Null for a lone result, else a callable that takes a tuple of them.
    buffer_count: Word
    size_count: Word  # With the strides.
    largest_symbol: Word
    checks_overlap: Word  # The program writes to an argument, which may overlap no other array.
    outer_count: Word
    outer: Word  # The start and end of each array that a written argument may not overlap.
    runs: Word  # The address of a counter.
    entry: Word
    workspace: Word
    workers: Word
    brief: Word
    host: Word  # A callable that runs a host call.
    fail: Word  # A callable that raises the error for a status and the bytes last wanted.


class Invocation(Record):
    """One call in progress: the `context` of the generated code."""

    table: Word
    thread: Word  # The Python thread state, while the GIL is released.
    next_poll: Word
    wanted: Word  # The bytes that it could not get. Negative if they were too many to ask for.
    stopped: Word  # The status with which a poll has ended the call, for all its tasks to see.
    poller: Word  # While helpers share a loop, the thread of the call itself. Else null.
    blocks: Word  # A list of the blocks to release when the call ends.
    registers: Word
    filled: Word  # How many of them hold an object.
    held: Word  # How many of the locks it has.
    buffers: Word
    sizes: Word
    symbols: Word
    slots: Word  # One for each parameter, then one for each result.


class CallSlot(Record):
    owned: Word  # Null, or a reference to drop when the call ends.
    array: Word  # The NumPy array that holds the data, or null.
    count: Word  # Its elements.
    scalar: Word  # Room for an unboxed number.
