"""The estimates and thresholds by which passes judge what is worth doing.

None of them affects whether code is right. Work is counted in scalar instructions. Sizes of vectors
and caches come from the `Target`, and the shapes of tiles are chosen in `tensor/tile_shapes.py`.
"""

# What one operation costs.

_FREE = (
    *("arith.constant", "arith.index_cast", "arith.index_castui", "arith.bitcast", "arith.trunci"),
    *("arith.extsi", "arith.extui", "complex.create", "complex.re", "complex.im"),
)
_SIMPLE_MATH = ("absf", "copysign", "fma", "floor", "ceil", "trunc", "roundeven", "ctpop", "ctlz")
MATH_FUNCTION = 24  # Range reduction and a polynomial, as for `exp` or `sin`.
_INSTRUCTIONS = {
    **dict.fromkeys(_FREE, 0),  # They rename a register, or are a part of a load.
    **{f"math.{name}": 1 for name in _SIMPLE_MATH},
    # The divider is not pipelined, so each of these holds up several other instructions.
    **dict.fromkeys(("arith.divf", "math.sqrt", "math.rsqrt"), 8),
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.remsi", "arith.remui"), 8),
    "arith.remf": MATH_FUNCTION,
    "complex.mul": 4,  # With multiply-adds.
}
_MATH_LATENCY = 40  # A chain of about ten multiply-adds.
_LATENCIES = {
    **dict.fromkeys(("arith.addf", "arith.subf", "arith.mulf", "arith.cmpf"), 3),
    # Two dependent instructions each.
    **dict.fromkeys(("arith.maximumf", "arith.minimumf", "complex.mul"), 6),
    **dict.fromkeys(("arith.divf", "math.sqrt", "math.rsqrt"), 14),
    **dict.fromkeys(("math.absf", "math.copysign", "math.floor", "math.ceil"), 2),
}


def instructions(operation: str) -> int:
    """What limits vector code, whose iterations overlap."""
    return _INSTRUCTIONS.get(operation, MATH_FUNCTION if operation.startswith("math.") else 1)


def is_math_function(operation: str) -> bool:
    return instructions(operation) == MATH_FUNCTION


def latency(operation: str) -> int:
    """The cycles until the result is known, which is what limits scalar code."""
    return _LATENCIES.get(operation, _MATH_LATENCY if operation.startswith("math.") else 1)


# What is known only at run time.

TYPICAL_SIZE = 1000  # Of a dynamic axis: large enough for vectors, and too small for threads alone.
TYPICAL_TRIP_COUNT = 50  # Of a loop around a kernel: enough for a copy before the loop to pay.
TYPICAL_TILES = 8
TYPICAL_WHILE_STEPS = 32  # Of a kernel that ends early.

# Scalar loops.

LARGEST_VERSIONED_BODY = 200  # Operations. Versioning doubles them, and checks matter less there.
LARGEST_VERSIONED_NEST = 500
MOST_VERSIONED_KERNELS = 8
MOST_CLAIMS = 64  # That an integer may rest on, and still count as a polynomial.
SHORT_LOOP = 8  # Iterations, whose own checks cost no more than a test before the loop.
LARGEST_UNROLLED_LOOP = 120  # Operations, once it is written out.
WORTH_SPECULATING = 20  # Cycles gained by a branch, against about 15 lost by a wrong guess.
FEWEST_RECORD_STEPS = 32  # Of a search for the best, in which few steps then find a better one.
FEWEST_RAISED_RESULTS = 8  # Lanes are results, so fewer would not fill a vector.
LEAST_RAISED_WORK = 2000  # Below this, the kernels' temporaries cost more than vectors gain.
LARGEST_PARTIAL_SUMS = 1 << 20  # Items, of an array that stands for a number in a nest of loops.
COSTLY_ITERATION = MATH_FUNCTION  # LLVM itself vectorises a single loop that has no such function.
TASK_WORK = 80_000  # Of a nest that threads share: some ten microseconds.
UNKNOWN_TRIP_COUNT = 8  # Few, since threads lose more on a brief loop than they gain on a long one.
FEWEST_OUTER_TASKS = 16  # Iterations, for a loop to be shared in place of those inside it.

# Storing a tensor against recomputing it.

TINY = 4  # Arrays of up to this many elements are separate scalars, which stay in registers.
LARGEST_SELECTED_ARRAY = 16  # Elements. A vector or two is cheaper to select than to branch on.
# Limits on one kernel, which keep compile time linear in the size of the program.
MAX_FUSED_CHAIN = 60
MAX_FUSED_COST = 600
MAX_FUSED_COPIES = 16
MAX_SCALARIZED_COST = (
    64  # Of an element of a tiny window, since each gets its own copy of the code.
)
TRIVIAL_COST = 2  # No more than the store and the load that would replace it.
# How often an element may be computed before it is stored instead. A trivial one may serve a
# stencil of four neighbours. Any other is computed once, with some slack for overlapping slices.
TRIVIAL_REPEATS = 4.5
COSTLY_REPEATS = 1.25
HALF_OF_COMPLEX_REPEATS = 32  # Reading real or imaginary parts costs only a shuffle.
WIDEST_MARGIN = 16  # Of a stencil that gets a second array: the items it leaves on an axis.

# Packing. Reuse is how often each element of the copy would be read.

REUSE_FOR_STRIDES = 4  # The copy is itself one strided read and one write.
REUSE_FOR_ALIGNMENT = 32  # Alignment saves only a part of each load.
REUSE_FOR_CACHE = 128  # Fewer cache misses are the least certain gain.
CACHE_LINE, PAGE = 64, 4096  # Bytes, on nearly every processor that has vectors.

# Vector code.

VECTOR_MARGIN = 0.7  # Of the scalar cost, at most: estimates leave out ragged ends and set-up.
SCATTERED_LANE = 1.5  # A lane that is loaded alone must also be inserted into its vector.
PRODUCT_STEP = 8  # The most that a step may cost for loads to limit it, as in a matrix product.
CHAINS = 8  # Independent sums that keep two multiply-add units of latency 4 busy.
UNROLL_BUDGET = 160  # Instructions of straight-line code in place of a short loop.
LIGHT_STEP = 12  # Instructions, beside which the loop's own are worth halving by unrolling.
PAIRED_STEP = 60  # Instructions. Of a longer step, two side by side would not fit the registers.
PAIRED_ITERATIONS = 2048  # For a third copy of a math function to be worth compiling.
WORTH_SKIPPING = MATH_FUNCTION  # On one side of a choice: as much as a wrong guess loses.
SKIPPING_ITERATIONS = 256  # A smaller kernel is better as straight-line code.
REGISTER_TILE_BUDGET = 96  # Instructions in one step of a block of accumulators.
REGISTER_TILE_ROWS = 12  # With two vectors each, these fill 24 of 32 registers.
WORTH_PEELING = 2048  # Iterations, for a second copy of a kernel, which tests no positions.
# Transposing in registers takes much code, so it is for large kernels that wait on their loads.
TRANSPOSED_ITERATIONS = 4096
TRANSPOSED_COST = 40
TRANSPOSED_EXTENT = 16  # Two blocks of rows, so that a ragged end is not most of the work.

# Code size and compile time.

WORTH_SHARING = 3  # Occurrences of a kernel that pay for a function of its own.
MANY_KERNELS = 16  # Then each gets one, since LLVM is quicker on small functions, and on two cores.
WORTH_A_CALL = 1000  # Work. A call also keeps its arrays out of registers.
LARGE_KERNEL = 512  # Work. A smaller kernel is unrolled among the code around it.
NEGLIGIBLE_SCALAR_SHARE = 0.02  # Of the kernels' work, of which one instruction does several units.

# Firmware, where an instruction takes up to four bytes of flash.

FIRMWARE_KERNEL = 300  # Instructions of a reduction, with its ragged ends.
SMALL_MATRIX = 9  # The longest axis of an array that may be written out as scalars.
UNROLLED_OPERATION = 520  # Instructions, which a dense product of 6 by 6 matrices is within.
UNROLLED_OTHER = 100  # Of any operation but a product, where a loop costs little besides.
UNROLLED_PROGRAM = 1500

# Running time.

BRIEF_WORK = 200_000  # Some tens of microseconds, for which other threads can wait for the GIL.
POLL_INTERVAL = 1 << 23  # Work between polls: from a few hundred microseconds upwards.
LONGEST_STRETCH = 1 << 28  # The most work of a known amount without one: some tenths of a second.
LIGHT_PASS = 128  # A loop that does no more for each element of an array is as short as memory is.
WORTH_COUNTING = 1 << 10  # A step of a kernel's loop that does less is counted in chunks.
POLLED_MATH_FUNCTION = 20  # Polling needs only the order of magnitude.
UNKNOWN_WORK = 1 << 12  # Of an operation with regions that we do not know: likely a small loop.
