"""Says whose fault an exception met while tracing is, and makes an error at the user's line."""

import dis
from types import TracebackType

import jax

from barejax.capture.state.failures import RAISED_AT
from barejax.capture.state.session import current
from barejax.core.errors import (
    CompileError,
    Error,
    InternalError,
    Location,
    caller_location,
    debugging,
)
from barejax.core.jax_internals import core
from barejax.core.tracebacks import entries, users_line
from barejax.core.user_code import is_user_file

SIZE_REMEDY = "Use a constant or a static argument for the size, or mask with `jnp.where`."
_NOT_CONVERTED = (
    "It reached code that barejax does not convert, such as a library's. "
    "Use a JAX function there, or make the value a constant or a static argument."
)
_TRACE_ONLY = 'With capture="trace" the function runs as under `jax.jit`. Use capture="auto".'


# What JAX raises for a size that it cannot compare, or for a tracer where it needs a number.
_REFUSALS = (
    TypeError,
    ValueError,
    IndexError,
    NotImplementedError,
    core.InconclusiveDimensionOperation,
)
# For each mark of a bug, how the names of the instructions start at which our own code raises it.
_BUGS = {
    AttributeError: ("LOAD_", "STORE_ATTR"),
    NameError: ("LOAD_",),
    AssertionError: ("RAISE_",),
}


def _is_ours(entry: TracebackType) -> bool:
    return entry.tb_frame.f_globals.get("__name__", "").partition(".")[0] == "barejax"


def _opcode(entry: TracebackType) -> str:
    """The instruction that was running."""
    instructions = dis.get_instructions(entry.tb_frame.f_code)
    return [each.opname for each in instructions if each.offset <= entry.tb_lasti][-1]


def is_internal(error: BaseException) -> bool:
    """Whether `error` is a bug of ours: a failed assertion, or a wrong name or attribute.

    The user's `x.nope` fails in our frames too, but in a call of `getattr`, never in our own `a.b`.
    """
    frames = [e for e in entries(error) if e.tb_frame.f_code.co_name != "__getattr__"]
    if not frames or not _is_ours(frames[-1]) or RAISED_AT in vars(error):
        return False
    return any(
        isinstance(error, kind) and _opcode(frames[-1]).startswith(opcodes)
        for kind, opcodes in _BUGS.items()
    )


def is_refusal(error: BaseException) -> bool:
    """Whether `error` may be JAX's refusal of a size or a tracer, so that another way may work."""
    innermost = entries(error)[-1]
    if isinstance(error, Error) or RAISED_AT in vars(error) or is_internal(error):
        return False
    if _is_ours(innermost):
        # Only JAX's dispatcher, which is in C++, refuses without a frame of its own.
        return isinstance(error, ValueError) and "Non-hashable static arguments" in str(error)
    # A tracer lacks some attributes of NumPy's arrays and Python's numbers.
    is_missing = innermost.tb_frame.f_code is core.Tracer.__getattr__.__code__
    return isinstance(error, _REFUSALS) or (is_missing and isinstance(error, AttributeError))


def raised_at(error: BaseException) -> Location | None:
    return users_line(error) or caller_location()


def comes_from_user(error: BaseException) -> bool:
    """Whether plain Python would have raised the same: no JAX operation has refused."""
    in_jax = False
    for frame in (entry.tb_frame for entry in entries(error)):
        module = frame.f_globals.get("__name__", "")
        if is_user_file(frame.f_code.co_filename) and not module.startswith("ml_dtypes"):
            in_jax = False
        in_jax |= module.startswith("jax.")
    return (
        not in_jax and not is_internal(error) and not _explain(error) and "racer" not in str(error)
    )


def _explain(error: BaseException) -> tuple[str, str] | None:
    text = str(error)
    remedy = _TRACE_ONLY if current().mode == "trace" else _NOT_CONVERTED
    if isinstance(error, jax.errors.NonConcreteBooleanIndexError):
        return "the size of this selection depends on run-time values", SIZE_REMEDY
    if isinstance(error, jax.errors.TracerBoolConversionError):
        return "Python needs the truth of a value that is known only at run time", remedy
    if isinstance(error, jax.errors.TracerArrayConversionError):
        return "NumPy needs an array that is known only at run time", remedy
    if "Shapes must be 1D sequences of concrete" in text or "argument 'stop'" in text:
        return "the size of this array depends on a run-time value", SIZE_REMEDY
    if isinstance(
        error, jax.errors.ConcretizationTypeError | jax.errors.TracerIntegerConversionError
    ):
        return "a constant is needed here, and this value is known only at run time", remedy
    if "Non-hashable static arguments" in text and "Tracer" in text:
        cause = "an argument of this function must be a constant, and is known only at run time"
        return cause, "Make it a constant or a static argument."
    if isinstance(error, jax.errors.UnexpectedTracerError):
        return (
            "this value was made in a run-time branch or loop, and left it by a route that "
            "barejax cannot follow",
            "Keep it in a variable, a list, a dict or an attribute.",
        )
    if isinstance(error, core.InconclusiveDimensionOperation):
        return text.partition("\n")[0], "Give this axis a fixed size in `shapes`."
    if isinstance(error, TypeError) and "unhashable" in text and "Tracer" in text:
        return "a run-time value cannot be a key of a dict or set", "Index an array instead."
    if isinstance(error, OverflowError) and ("overflow was" in text or "Python int" in text):
        return (
            "a Python integer here is too large for the integers that it is combined with",
            "Use x64=True, an unsigned type such as `jnp.uint32`, or a float.",
        )
    if isinstance(error, RecursionError):
        return (
            "the recursion is too deep to compile",
            "A function can call itself with numbers, arrays and lists. In place of a generator "
            "that does, append to a list.",
        )
    return None


def diagnose(error: BaseException) -> Error:
    """The error to show for `error`, which tracing has met and Python would not have."""
    if isinstance(error, Error):
        return error
    if is_internal(error):
        cause = f"barejax has a bug, which this line shows: {type(error).__name__}: {error}"
        bug = InternalError(cause, raised_at(error), "Please report this, with the function.")
        bug.__cause__ = error
        return bug.with_traceback(error.__traceback__)
    general = f"{type(error).__name__}: {error}", "Check the shapes and types of the values here."
    cause, remedy = _explain(error) or general
    diagnosed = CompileError(cause, raised_at(error), remedy)
    diagnosed.__context__ = error
    diagnosed.__cause__ = error if debugging() else None
    return diagnosed.with_traceback(error.__traceback__)
