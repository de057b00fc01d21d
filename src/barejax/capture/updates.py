"""Finds the updates that a function has made, and sees to it that none is lost."""

from collections.abc import Iterator, Sequence

import jax

from barejax.capture.arrays import axisless
from barejax.capture.arrays.reading import read_all
from barejax.capture.arrays.roots import Root
from barejax.capture.outcome import Change
from barejax.capture.state import meaning, owners
from barejax.capture.state.outer import Caller, Known, Outer
from barejax.capture.state.restart import Feature, has_feature
from barejax.capture.state.scopes import TraceScope, differs
from barejax.capture.state.values import Proxy, Tracer, holds_traced
from barejax.core import sources
from barejax.core.errors import CompileError
from barejax.core.sources import Guard, Step, Test


def changes_in(scope: TraceScope) -> list[Change]:
    """The objects that outlive the call, and that the code in `scope` has changed."""
    axisless.refuse_lost_updates()
    state = Outer.current()
    watched = [
        (owner, before)
        for owner, before in scope.before.values()
        if not isinstance(owner, Root) and id(owner) not in owners.Heap.current().pooled
        if differs(before, owners.snapshot(owner))
    ]
    with owners.rewound(watched):
        unknown = [owner for owner, _ in watched if id(owner) not in state.known]
        older = scope.outer_among(unknown) | scope.known_outer
    changes = [
        Change(known, known.before)
        for known in state.known.values()
        if known.before is not None and differs(known.before, owners.snapshot(known.held))
    ]
    for owner, before in watched:
        known = state.known.get(id(owner))
        if known.before is None if known else id(owner) in older:
            changes.append(Change(known or Known(owner, sources.constant(owner)), before))
    return changes


def _new_leaves(change: Change) -> list[object]:
    after = owners.snapshot(change.known.held)
    new = [value for key, value in after.items() if value is not change.before.get(key)]
    return jax.tree.leaves(new, is_leaf=lambda leaf: isinstance(leaf, Proxy))


def is_static(values: object) -> bool:
    """Whether the pytree `values` holds nothing that is known only at run time."""
    leaves = jax.tree.leaves(values, is_leaf=lambda leaf: isinstance(leaf, Proxy))
    return not any(isinstance(x, Proxy) for x in leaves) and not holds_traced(read_all(leaves))


def is_done_by_tracing(change: Change) -> bool:
    """Whether `change` happens once, as under `jax.jit`. A log gets its new items here."""
    if meaning.is_numpy() or change.known.is_argument or not is_static(_new_leaves(change)):
        return False
    if change.known.log is not None:
        change.known.log.extend(owners.snapshot(change.known.held).values())
        return True
    return Outer.current().caller is Caller.JAX


def to_carry_out(changes: Sequence[Change], returned: object, scope: TraceScope) -> list[Change]:
    """Those of `changes` that each call is to make. Refuses any that would be lost."""
    caller, wanted = Outer.current().caller, []
    for change in changes:
        if change.known.is_argument and not _must_reach_caller(change, returned, caller):
            continue
        if is_done_by_tracing(change):
            continue
        if caller is not Caller.PYTHON:
            owners.restore(change.known.held, change.before)
            raise _unreachable_object(change, scope)
        wanted.append(change)
    Outer.current().guards += _apart(wanted)
    return wanted


def _must_reach_caller(change: Change, returned: object, caller: Caller) -> bool:
    if not meaning.is_numpy():
        return has_feature(Feature.CHANGED_ARGUMENTS)
    return caller is Caller.PYTHON or not is_within(change.known.held, returned)


def is_within(container: object, tree: object) -> bool:
    """Whether `container` is a node of the pytree."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda x: x is container or isinstance(x, Proxy))
    return any(node is container for node in nodes)


def _unreachable_object(change: Change, scope: TraceScope) -> CompileError:
    held, source = change.known.held, change.known.source
    if change.known.is_argument:
        what, remedy = "a container among the arguments", "Return its new value."
    elif source.root.step is Step.VALUE:
        what = f"the object in {source}"
        remedy = "Leave it as it is, and return the new numbers and arrays."
    else:
        what = "a global, a closed-over variable or an object that outlives the call"
        remedy = "Pass the state as an argument, and return its new value."
    return CompileError(
        f"this changes {what}, which a JAX transformation cannot",
        scope.location(held),
        remedy,
    )


def _apart(changes: Sequence[Change]) -> Iterator[Guard]:
    """What has been traced as two objects must be two on each call, if one of them changes."""
    for change in changes:
        own = change.known
        for other in Outer.current().known.values():
            are_fixed = own.source.is_constant and other.source.is_constant
            if other is not own and type(other.held) is type(own.held) and not are_fixed:
                yield Guard(own.source, Test.DIFFERENT, other.source)


def witnesses(changes: Sequence[Change], returned: object) -> list[Tracer]:
    """Under JAX's meaning: what has been put in a copy of an argument, and is lost unless used."""
    copies = [x for x in changes if x.known.is_argument and not is_within(x.known.held, returned)]
    leaves = [leaf for change in copies for leaf in _new_leaves(change)]
    return [
        x
        for x in read_all([x for x in leaves if not isinstance(x, Proxy)])
        if isinstance(x, Tracer)
    ]
