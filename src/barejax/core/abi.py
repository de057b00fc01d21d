"""The interface between generated code and whatever calls it: the JIT's runtime or a C wrapper.

Generated code defines

    int32_t barejax_entry(void *context, const int64_t *sizes, void **buffers, void *workspace);
    int64_t barejax_workspace(const int64_t *sizes, int64_t workers);

`sizes` holds the size of every dynamic axis of every input, in order. `buffers` points at each
input and then at each result, scalars too: row-major, native byte order, aligned to the element.
A result overlaps nothing. The slot of a result that has a dynamic axis is not read (see
`barejax_result`), and neither is that of a result which updates an input: the code leaves it in
that input's buffer, which must be writable and overlap nothing. A PRNG key is its words.

The inputs in `Metadata.strided_inputs` are not row-major. The slot of each points at the element
whose indices are all 0, and `sizes` goes on with its stride on every axis, counted in elements.
The code reads and writes nothing between those elements.

`workspace` is aligned to `ALIGNMENT`, or to 8 bytes on a target without vectors. It has the bytes
that `barejax_workspace` gives, which is -1 where they overflow.
`barejax_entry` returns a `Status`, or `FIRST_FAILURE + k` for the
program's failure `k`. It holds no resource of its own, so it may return from anywhere.

The program checks each size that it computes against `core.capacity`. If one is too large and no
host call has raised, it returns `Status.BAD_SIZE`.

`context` is opaque, and is passed on to these services, which the caller defines:

    void *barejax_grow(void *context, void *old, int64_t keep, int64_t bytes);
        Memory whose size depends on the data: an aligned block that starts with the first `keep`
        bytes of `old` (an earlier block, which is then dead, or null). Null when memory has run
        out. The caller frees what is left when the entry returns.
    void *barejax_result(void *context, int32_t index, const int64_t *shape);
        Called once for each result that has a dynamic axis: where to write it. Null, never
        otherwise returned, ends the call with `Status.NO_ROOM_FOR_RESULT`.
    int32_t barejax_host(void *context, int32_t number, void **buffers, const int64_t *sizes);
        Runs the program's `HostCall` of that number. `buffers` has its operands and then its
        results, and `sizes` their dynamic axes. A non-zero status ends the call.
    int32_t barejax_poll(void *context);
        Called from long loops, some hundreds of microseconds apart or more, also by tasks. A
        non-zero status ends the task and the call, and every later poll must give it too.
    int32_t barejax_parallel(void *context, Task task, void *closure, int64_t count);
        Runs `void task(void *closure, int64_t index, int64_t worker)` for each index below
        `count`. `worker` is below the `workers` that sized the workspace, and no two tasks run
        at once with the same one. Tasks call no service but `barejax_poll`. A non-zero status,
        which it must be if a poll has given one, ends the call.
"""

import enum
from dataclasses import dataclass

ENTRY = "barejax_entry"
WORKSPACE = "barejax_workspace"
GROW = "barejax_grow"
RESULT = "barejax_result"
HOST = "barejax_host"
POLL = "barejax_poll"
PARALLEL = "barejax_parallel"

ALIGNMENT = 64
FIRST_FAILURE = 16


class Status(enum.IntEnum):
    OK = 0
    OUT_OF_MEMORY = 1
    NO_ROOM_FOR_RESULT = 2
    STOPPED_BY_HOST = 3
    BAD_SIZE = 4


@dataclass(frozen=True)
class PlannedBuffer:
    """One array in the memory plan, live from step `first` to step `last` of the program."""

    type: str
    place: str  # "stack", "workspace", "per worker", "grown" or "result".
    offset: int | None
    bytes: int | None
    first: int
    last: int
    line: int | None


@dataclass(frozen=True)
class Metadata:
    """What a caller needs to know about generated code. Plain data, so that it can be cached."""

    failures: tuple[str, ...] = ()
    workspace_bytes: int | None = 0  # None where it depends on the sizes or the workers.
    stack_bytes: int = 0  # Arrays on the stack, without the code generator's own spills.
    grows: bool = False  # Some memory depends on the data.
    # The inputs that may have been written to ahead of a call of `barejax_grow`, and of one of
    # `barejax_result`.
    stored_before_growth: tuple[int, ...] = ()
    stored_before_result: tuple[int, ...] = ()
    parallel: bool = False
    brief: bool = False  # Sure to take only microseconds, and calls no service.
    scalar_loops: bool = True  # They take enough of the time to be worth LLVM's whole optimiser.
    buffers: tuple[PlannedBuffer, ...] = ()
    remarks: tuple[str, ...] = ()  # What is slower than it looks, each with the user's line.
    externals: tuple[str, ...] = ()  # The C symbols that users' passes and rules refer to.
    libraries: tuple[str, ...] = ()  # Those of `pipeline.libraries` that the JIT must link it to.
    strided_inputs: tuple[int, ...] = ()  # Those that the code takes with `Options.strides`.
