"""What the passes and the code generator need to know about a machine."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    """A machine to compile for: its LLVM description, and the figures that tune the passes."""

    triple: str
    cpu: str = ""
    features: str = ""
    abi: str = ""
    relocation: str = "pic"
    code_model: str = "small"
    pointer_bits: int = 64
    vector_bits: int = 0  # 0 where there is no SIMD unit.
    registers: int = 16  # Vector registers, or floating-point ones where there is no SIMD unit.
    has_fma: bool = False  # A fused multiply-add in hardware, for f32 and f64 alike.
    has_masks: bool = False  # Masked vector loads and stores cost the same as plain ones.
    has_rounding: bool = False  # floor, ceil, trunc and round-to-even in hardware.
    has_sqrt: bool = True  # A square root in hardware, for f32 and f64 alike.
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    stack_bytes: int = 16 << 10  # How much of the stack a program's small arrays may take.
    small_code: bool = False  # It is firmware, whose flash and RAM are scarce.
    # The rest are not shown, because stored edits hold a digest of what is.
    integer_registers: int = field(default=14, repr=False)  # Those that a loop can use.
    has_fpu: bool = field(default=False, repr=False)  # For f32 at least, with square roots.
    has_single_fma: bool = field(default=False, repr=False)  # For f32, even without `has_fma`.
    # The widest floats that vectors may hold. Helium flushes subnormals to zero.
    vector_float_bits: int = field(default=64, repr=False)
    dot_unit: str = field(default="", repr=False)  # A key of `pipeline.kernel.dot_products.UNITS`.
    language: str = field(default="", repr=False)  # "c" or "verilog", where source is written.
    # In hardware, the multiply-adds that a product may do in one cycle. 0 for a processor.
    lanes: int = field(default=0, repr=False)

    def has_fpu_for(self, bits: int) -> bool:
        """Whether floats of this width are done in hardware, square roots included."""
        return self.has_sqrt or (bits <= 32 and self.has_fpu)
