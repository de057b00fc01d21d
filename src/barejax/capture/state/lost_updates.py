"""Under JAX's meaning, finds the updates of arrays that nothing reads and the caller never gets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from barejax.autodiff import is_differentiating
from barejax.autodiff.reading import all_equations
from barejax.capture.state.owners import Storage
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.session import State
from barejax.core import jax_internals, stores
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Atom, ClosedJaxpr, Equation, Var, core, source_info_util


@dataclass
class _Rebindings(State):
    """For each line whose `+=` has made a new array: its tag, and the old arrays."""

    lines: dict[Location | None, tuple[str, list[Storage]]] = field(default_factory=dict)


@contextmanager
def rebinding(roots: Sequence[Storage]) -> Iterator[None]:
    """Tags the operations of a `+=` that may leave `roots` as they are."""
    # A transformation drops results that the function has used.
    if is_differentiating() or not all(scope.is_control for scope in Scopes.current().stack[1:]):
        yield
        return
    lines = _Rebindings.current().lines
    tag, known = lines.setdefault(caller_location(), (f"barejax_update{len(lines)}_", []))
    known += roots
    with source_info_util.extend_name_stack(tag):
        yield


def refuse_lost_rebindings(jaxpr: ClosedJaxpr) -> None:
    """Raises if a `+=` that NumPy would have let someone see has no effect at all."""
    lines = _Rebindings.current().lines
    suspects = {tag: at for at, (tag, roots) in lines.items() if any(x.is_missed for x in roots)}
    if not suspects:
        return
    live = all_equations(jax_internals.without_dead_code(jaxpr))
    names = {str(equation.source_info.name_stack) for equation in live}
    for tag, location in suspects.items():
        if not any(tag in name for name in names):
            raise CompileError(
                "this update would be lost: the function uses JAX, where it makes a new array, "
                "and nothing uses that",
                location,
                "Write `x[...] += y` to change the array, or return the new one.",
            )


def needed_by(jaxpr: ClosedJaxpr, results: Sequence[Atom]) -> tuple[set[Var], list[Equation]]:
    """The variables and equations at the top of `jaxpr` that `results` and its effects need."""
    live = {atom for atom in results if not isinstance(atom, core.Literal)}
    kept = []
    for equation in reversed(jaxpr.jaxpr.eqns):
        is_shown = bool(equation.effects) and _shows_values(equation)
        if is_shown or not live.isdisjoint(equation.outvars):
            kept.append(equation)
            live.update(x for x in equation.invars if not isinstance(x, core.Literal))
    return live, kept


def _shows_values(equation: Equation) -> bool:
    """Whether it prints or calls back. To check an index is no use of the array."""
    silent = stores.hold_p.name, "barejax_raise_if", "barejax_bind_size"
    for each in (x for x in all_equations([equation]) if x.effects):
        is_leaf = not any(part.effects for part in core.jaxprs_in_params(each.params))
        if is_leaf and each.primitive.name not in silent:
            return True
    return False
