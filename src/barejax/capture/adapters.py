"""All of capture that the adapter of a library, such as PennyLane's, may use."""

from barejax.capture.arrays.reading import read, read_all
from barejax.capture.calls.callbacks import as_callback, call_back
from barejax.capture.calls.dispatch import call, converted
from barejax.capture.calls.registry import Effects, mark_library, overload_package, register_adapter
from barejax.capture.python.operators import is_logic_operator
from barejax.capture.random.outer_state import has_drawn_from
from barejax.capture.state.diagnosis import diagnose
from barejax.capture.state.numbers import as_python, within
from barejax.capture.state.outer import outer_objects
from barejax.capture.state.scopes import TraceScope, control
from barejax.capture.state.session import active, current, refuse_arguments, unsupported
from barejax.capture.state.symbols import bound as size_bound_to
from barejax.capture.state.unrolling import MOST_UNROLLED, unroll_any_within
from barejax.capture.state.values import is_numeric

__all__ = [
    "MOST_UNROLLED",
    "Effects",
    "TraceScope",
    "active",
    "as_callback",
    "as_python",
    "call",
    "call_back",
    "control",
    "converted",
    "current",
    "diagnose",
    "has_drawn_from",
    "is_logic_operator",
    "is_numeric",
    "mark_library",
    "outer_objects",
    "overload_package",
    "read",
    "read_all",
    "refuse_arguments",
    "register_adapter",
    "size_bound_to",
    "unroll_any_within",
    "unsupported",
    "within",
]
