"""The names by which one pass leaves work for a later one."""

# On an `scf.for` whose iterations are independent, and may run on several threads: the fewest
# iterations for which that pays.
PARALLEL = "barejax.parallel"

# On an `scf.for` of the "loops" stage: no iteration writes what another reads or writes.
INDEPENDENT = "barejax.independent"

# On a `memref.view` of the workspace whose type has a dynamic size: the most bytes that it takes.
ROOM = "barejax.room"

# On the operation that joins an accumulator and its term: the terms may not be reordered.
IN_ORDER = "barejax.in_order"

# On a `linalg.generic` whose last accumulator is a flag: once that is false, no later step matters.
ENDS_EARLY = "barejax.ends_early"

# On a `linalg.generic` whose body holds a reduction as a nest of `scf.for`, and then finishes it.
EPILOGUE = "barejax.epilogue"

# On a `tensor.extract_slice`, and on the `tensor.insert_slice` just after it that puts the items
# back into the same array, further along one axis. They are moved in place.
SHIFTS = "barejax.shifts"

# On a `tensor.extract_slice` that only drops rows from the end of an array of changing size.
SHORTENS = "barejax.shortens"

# Functions that the "bufferized" stage declares, and that the native stage expands in place.
# `(store, bytes, keep) -> memref<?xi8>`: a store of memory that grows on demand.
RESERVE = "barejax.reserve"
# `(result, shape) -> memref<?xi8>`: the memory of a result whose shape is dynamic.
RESULT = "barejax.result"
# `() -> index`: the thread that runs this iteration of a parallel loop.
WORKER = "barejax.worker"
# `(status)`: returns from the main function at once.
EXIT = "barejax.exit"

# The function `(inputs..., workers) -> i64` that gives the workspace's size in bytes.
WORKSPACE_SIZE = "workspace_size"
# On the bufferized main function: how many of its arguments are inputs, and which result each
# of the following ones is. The last argument is the workspace.
INPUT_COUNT = "barejax.inputs"
RESULT_NUMBERS = "barejax.results"
# On another function: where in the workspace it keeps the state of its growing stores, which must
# outlast a call, and how many it has. Its last arguments are where the workers' memory starts, and
# the workspace.
STORES = "barejax.stores"
STORE_BYTES = 16  # A pointer and a capacity.

# On the module: for each input, the `strided` layout that it should get, or `unit`.
STRIDES = "barejax.strides"
# On the module: rows `input, axis, other input, other axis, difference` between dynamic sizes.
EQUAL_SIZES = "barejax.equal_sizes"

# The function on pointers that takes the main function's place. Until the entry points are
# defined, it keeps those two attributes.
BODY = "barejax_main"
NATIVE = "barejax_"  # Before its name, for each other function. The old name stays declared.
# In that function, the operation that makes a memref of a pointer and its dynamic sizes.
FROM_POINTER = "builtin.unrealized_conversion_cast"
