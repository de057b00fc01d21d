"""What the passes are told where the output is source code, and so for no one machine."""

from barejax.core.target import Target


def portable_c(like: Target) -> Target:
    """Sizes have 64 bits, whatever the machine. `like` says whether that may have vectors."""
    bits, stack = (0, like.stack_bytes) if like.small_code else (128, 4096)
    return Target("C99", vector_bits=bits, stack_bytes=stack, small_code=True, language="c")


def hardware(lanes: int) -> Target:
    """Each array is a memory of its own, so nothing gains from tiles or from the stack."""
    return Target(
        "Verilog",
        l1_bytes=1 << 30,
        l2_bytes=1 << 30,
        stack_bytes=1 << 30,
        small_code=True,
        language="verilog",
        lanes=lanes,
    )
