"""Traces the functions of one export, until they agree on what their state is."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import jax

from barejax.api import field_types
from barejax.api.field_types import Typing, Uses
from barejax.capture.random.outer_state import kind_of
from barejax.capture.state import diagnosis, owners
from barejax.capture.state.outer import Caller, Drift, Kept
from barejax.core.captured import StateUse
from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import Aval
from barejax.core.options import Options
from barejax.core.semantics import Semantics
from barejax.core.target import Target
from barejax.driver import shapes
from barejax.driver.lowered import Lowered
from barejax.driver.size_checks import SizeDoubt, watching_sizes
from barejax.exporter import interface, state
from barejax.exporter.library import Library, Routine, c_names
from barejax.jitted.arguments import Parameters, Structure
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.choices import Role
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.environments import Environments
from barejax.jitted.outer.identities import Inputs, refuse_aliases
from barejax.runtime import forms
from barejax.runtime.compiler_thread import compiler_lock

# By identity and meaning: the types that state has once a call has replaced the example's.
Types = dict[tuple[Hashable, str], Typing]


@dataclass(frozen=True)
class Request:
    """One function to export."""

    name: str  # In C.
    fn: Callable[..., object]
    examples: tuple[object, ...]
    options: JitOptions


def library_of(name: str, requests: Sequence[Request], target: Target, is_named: bool) -> Library:
    """What one function changes must be an input of all that read it, so some are traced again."""
    kept, types = Kept(is_shared=is_named), Types()
    tracings = [_Tracing(request, c_names(name), target) for request in requests]
    _settle(tracings, kept, types)
    refuse_aliases([x.inputs for x in tracings], kept)
    if any(x.drifts for x in tracings):
        later = [_Tracing(request, c_names(name), target) for request in requests]
        _refuse_drifts(tracings, later, is_named)
    shared = {key for x in tracings for key in x.inputs.outer_arrays()}
    keys = [x.inputs.identities(shared) for x in tracings]
    written = {own[k] for x, own in zip(tracings, keys) for k in x.inputs.updated if own[k]}
    leaves = [
        {k: state.Leaf(own[k], x.inputs.value(k)) for k in x.inputs.state(own, written)}
        for x, own in zip(tracings, keys)
    ]
    return state.assemble(name, [x.function for x in tracings], leaves, is_named)


def _settle(tracings: Sequence["_Tracing"], kept: Kept, types: Types) -> None:
    """Traces until the functions agree on what the state is, and then on its types."""

    def knowledge() -> Hashable:
        rebound = sum(map(len, kept.rebound.values()))
        return len(kept.places), len(kept.arrays), rebound, tuple(types.items())

    traced_with: list[Hashable] = [None] * len(tracings)
    errors: dict[int, Exception] = {}
    retyped: list[tuple[Uses, Typing]] = []
    while stale := [k for k, known in enumerate(traced_with) if known != knowledge()]:
        for k in stale:
            had_passed = traced_with[k] is not None and tracings[k].use is not None
            errors.pop(k, None)
            try:
                tracings[k].run(kept, types)
            except Exception as error:
                # It may be down to a constant that another function is about to make state.
                errors[k] = _blamed(error, retyped) if had_passed else error
            traced_with[k] = knowledge()
            if k not in errors:
                tracings[k].inputs.note_stores(kept)
            if kept.is_shared and k not in errors:
                tracings[k].inputs.publish(kept)
        if all(known == knowledge() for known in traced_with):
            retyped = _retype(tracings, types)
    if errors:
        raise errors[min(errors)]


def _retype(tracings: Sequence["_Tracing"], types: Types) -> list[tuple[Uses, Typing]]:
    """Gives the fields the types that follow from these traces, and returns those that change."""
    found: dict[tuple[Hashable, str], Uses] = {}
    for tracing in tracings:
        if (use := tracing.use) is None:
            continue
        inputs = tracing.inputs
        for k, (key, aval) in enumerate(zip(tracing.keys, tracing.avals)):
            new = Uses(str(inputs.source(k)), aval, inputs.value(k), tracing.semantics)
            uses = found.setdefault(key, new)
            uses.assigned += [use.assigned[k]] if k in use.assigned else []
            uses.location = uses.location or use.replaced.get(k)
            uses.is_stored |= k in use.stored
            uses.needs_tag |= k in use.needing_tags
    changed = []
    for key, uses in found.items():
        present = types.get(key) or Typing((uses.aval.dtype, uses.aval.weak_type))
        if uses.assigned and (typing := field_types.next_typing(uses, present)) != present:
            types[key] = typing
            changed.append((uses, typing))
    return changed


def _blamed(error: Exception, retyped: Sequence[tuple[Uses, Typing]]) -> Exception:
    """`error`, or if only the new type of a field makes the program raise it, a refusal."""
    if isinstance(error, Error) or not retyped:
        return error
    uses, typing = retyped[0]
    at = replace(uses, location=diagnosis.raised_at(error) or uses.location)
    refusal = at.refusal(f"of type {type(uses.start).__name__}", f"np.{typing.item[0]}")
    refusal.__cause__ = error
    return refusal


def _refuse_drifts(
    first: Sequence["_Tracing"], later: Sequence["_Tracing"], is_shared: bool
) -> None:
    """Once the changes of structure are made, each function must be the same, and make no more."""
    drifts = [drift for tracing in first for drift in tracing.drifts]
    states = {id(x.owner): (x.owner, owners.snapshot(x.owner)) for x in drifts}
    orders = {key: list(state) for key, (_, state) in states.items()}
    for owner, keys, added, _ in drifts:
        parts = states[id(owner)][1] | added
        states[id(owner)] = owner, {key: parts[key] for key in keys if key in parts} | parts
    with owners.rewound(states.values()):
        try:
            _settle(later, Kept(is_shared=is_shared), Types())
        except Exception:
            raise drifts[0].refusal from None
    for one, other in zip(first, later):
        # A function may put the keys back in the order that they had at first.
        more = [x for x in other.drifts if x.added or x.keys != orders.get(id(x.owner))]
        if more or one.code() != other.code():
            raise (more or one.drifts or drifts)[0].refusal


class _Tracing:
    """One function, as it was last traced."""

    function: Routine
    inputs: Inputs
    keys: list[tuple[Hashable, str]]  # Of its inputs, in `Types`.
    avals: list[Aval]
    semantics: Semantics
    use: StateUse | None  # A trace that is refused may yet show a type with which it would not be.
    drifts: list[Drift]

    def __init__(self, request: Request, taken: Sequence[str], target: Target) -> None:
        self._request, self._taken, self._target = (
            request,
            [*taken, f"{request.name}_unchecked"],
            target,
        )
        parameters = Parameters(request.fn, request.options)
        args, _, statics = parameters.split(request.examples, {})
        for place, value in statics.items():
            if isinstance(value, jax.ShapeDtypeStruct):
                raise ArgumentError(
                    f"{parameters.name(place)} is static, so it needs a value, not a type"
                )
        leaves, tree = jax.tree.flatten((args, {}))
        self._call = Call(request.fn, Structure(parameters, tree, statics), (*leaves, (args, {})))

    def code(self) -> str:
        return self.function.lowered.as_text("mlir", locations=False)

    def run(self, kept: Kept, types: Types) -> None:
        self._kept, self._types, kept.trace.use = kept, types, None
        environments = Environments(self._request.options, Caller.C, lambda _: None, self._kept)
        try:
            environments.run(self._call, self._attempt)
        except SizeDoubt as doubt:
            doubt.remedy = (
                "Give that axis a fixed size, or use `jnp.array(size)`, a run-time value."
            )
            raise
        finally:
            self.use = kept.trace.use
        self.use = self.inputs.captured.state_use

    def _attempt(self, environment: Environment, _: None, semantics: Semantics) -> None:
        call, options = self._call, self._request.options

        def lower(traced: Sequence[Aval]) -> Lowered:
            with jax.disable_jit(False), _watching(traced), options.compiling():
                captured = environment.capture(call, traced, options.capture, semantics)
            # Lowering traces too, so it has a say in the least sizes.
            with compiler_lock:
                return Lowered(captured, Options(self._target, options.passes))

        self.inputs = Inputs(call, environment, self._kept)
        given = _symbolic_types(call, environment, options.specs)
        self.keys = [(key, semantics.name) for key in self.inputs.identities(set())]
        typings = list(map(self._types.get, self.keys))
        trace = self._kept.trace
        trace.use, self.semantics = None, semantics
        trace.promoted = {
            k: x.promoted
            for k, x in enumerate(typings)
            if x and (x.promoted or field_types.is_of_another_kind(self.inputs.value(k), x))
        }
        self.avals = list(map(_retyped, given, typings))
        lowered, least = shapes.trace_widest(self.avals, lower)
        self.drifts = trace.drifts
        self.inputs.captured = captured = lowered.captured
        origins = [
            interface.Origin(str(source).removeprefix("argument "), kind_of(source, call.resolve))
            for source, _ in environment.inputs
        ]
        symbols = [interface.Symbol(symbol, low, shift=1 - low) for symbol, low in least.items()]
        described = interface.describe(self._request.name, captured, origins, symbols, self._taken)
        values = tuple(map(self.inputs.value, range(len(origins))))
        count = sum(role is Role.ARGUMENT for _, role in environment.inputs)
        self.function = Routine(lowered, described, {}, values, count, self.inputs.named_arrays())


def _retyped(aval: Aval, typing: Typing | None) -> Aval:
    return aval.update(dtype=typing.item[0], weak_type=typing.item[1]) if typing else aval


def _watching(avals: Sequence[Aval]) -> contextlib.AbstractContextManager[None]:
    return watching_sizes(avals) if shapes.symbols_of(avals) else contextlib.nullcontext()


def _symbolic_types(call: Call, environment: Environment, specs: tuple[object, ...]) -> list[Aval]:
    """An example that has symbolic sizes of its own keeps them, whatever its spec says."""
    avals = environment.each(forms.type_of, call)
    texts = environment.specs(call.structure.leaf_specs(specs), avals)
    for k, aval in enumerate(avals):
        if shapes.symbols_of([aval]):
            texts[k] = ", ".join(map(str, aval.shape))
    symbolic = shapes.parse(texts, avals, environment.name)
    if not shapes.symbols_of(avals):
        shapes.solve(symbolic, avals, environment.name)
    return symbolic
