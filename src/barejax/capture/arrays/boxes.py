"""Stores to an input of exported code that is an array without axes.

Everywhere else a traced scalar is immutable. So the input is only a name for a *box*, which has
its value now, and which branches and loops carry as they do an entry of any dict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from barejax.capture.arrays import axisless
from barejax.capture.arrays.references import Cases, Reference
from barejax.capture.state import numbers, outer, widths
from barejax.capture.state.outer import Caller, Outer
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import ask_for, has_feature
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import LastingState
from barejax.capture.state.values import Operand, Tracer
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import ClosedJaxpr, without_dead_code


@dataclass(frozen=True)
class _Boxed:
    """The feature of a capture in which this input has a box."""

    number: int

    def __str__(self) -> str:
        return "an array without axes is assigned to"


class Box(Reference):
    """What the input stands for."""

    def __init__(self, handle: jax.Array) -> None:
        self.handle, self.holder = handle, {"...": jnp.copy(handle)}

    @property
    def cases(self) -> Cases:
        return {}

    def contents(self) -> jax.Array:
        return self.holder["..."]

    def assign(self, value: Operand) -> None:
        axisless.spoil_views(self.handle)
        will_mutate(self.holder, is_outer=True)
        self.holder["..."] = widths.fitted(value, self.handle.dtype)


@dataclass
class Boxes(LastingState):
    """The scalar inputs: the number of each by its id, and the boxes by number."""

    numbers: dict[int, int] = field(default_factory=dict)
    by_number: dict[int, Box] = field(default_factory=dict)

    def install(self, leaves: Sequence[jax.Array]) -> None:
        heap = Heap.current()
        for number, leaf in enumerate(leaves):
            if not leaf.shape and not leaf.weak_type:
                self.numbers[id(leaf)] = number
            if has_feature(_Boxed(number)):
                self.by_number[number] = box = Box(numbers.amend(leaf, is_mutable=True))
                heap.handles[id(leaf)], heap.indirect = (leaf, box), True
                heap.statics[id(box.holder)] = box.holder

    def refuse_stale_reads(self, jaxpr: ClosedJaxpr, location: Location | None) -> None:
        """Only the copy into its box may use an input. Any other use has missed the stores."""
        live = without_dead_code(jaxpr).jaxpr if self.by_number else jaxpr.jaxpr
        for variable in (live.invars[number] for number in self.by_number):
            users = [x.primitive.name for x in live.eqns if any(y is variable for y in x.invars)]
            if users not in ([], ["copy"]) or any(x is variable for x in live.outvars):
                raise CompileError(
                    "an array without axes is assigned to, and used where that cannot be followed",
                    location,
                    "Read it as `x[()]`, or use an array of one item.",
                )


def box_of(scalar: object, is_store: bool) -> Box | None:
    """The box of `scalar`. For a store, the capture starts again if that would give it one."""
    if Outer.current().caller is not Caller.C:
        return None
    boxes = Boxes.current()
    number = boxes.numbers.get(id(scalar))
    if is_store and not isinstance(scalar, Tracer):
        outer.ask_to_store(scalar)
    elif is_store and number is not None:
        ask_for(_Boxed(number))
    return None if number is None else boxes.by_number.get(number)
