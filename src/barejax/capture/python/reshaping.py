"""`x.shape = s`: the variable gets a view of that shape, and no other name may be left behind."""

from barejax.capture.arrays.reading import force
from barejax.capture.arrays.references import are_same, reference_of
from barejax.capture.calls import dispatch
from barejax.capture.python import attributes
from barejax.capture.state import reachability
from barejax.capture.state.failures import raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import is_array


def with_shape(owner: object, shape: object) -> object:
    """What the variable that held `owner` holds after the assignment."""
    array = force(owner)
    if not is_array(array) or current().plain:
        attributes.set_attribute(owner, "shape", shape)
        return owner
    view = dispatch.call(attributes.attribute(array, "reshape"), shape)
    if not is_array(view) or not reference_of(view).cases:
        raise unsupported(
            "this array may not be contiguous, so its `shape` cannot be assigned to",
            "Write `x = x.reshape(...)`.",
        )
    if set(reference_of(view).roots()).isdisjoint(reference_of(array).roots()):
        text = "Incompatible shape for in-place modification. Use `.reshape()` to make a copy"
        raise raised(AttributeError(f"{text} with the desired shape."))
    return view


def require_replaced(old: object, new: object) -> None:
    """Refuses if the program can still reach `old`, whose shape NumPy would have changed."""
    if old is new or not is_array(old := force(old)):
        return
    reference = reference_of(old)
    others = [handle for handle, _ in Heap.current().handles.values() if handle is not new]
    reached = reachability.reachable(reachability.surroundings(), others, through_views=False)
    for handle in others:
        other = reference_of(handle)
        is_callers = any(root.is_pinned and root.origin is handle for root in other.roots())
        if (is_callers or id(handle) in reached) and are_same(reference, other) is not False:
            raise unsupported(
                "this assigns to the `shape` of an array that has another name, or that the "
                "caller holds",
                "Write `x = x.reshape(...)`, which leaves the other names with the old shape.",
            )
