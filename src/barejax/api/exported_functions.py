"""Traces the functions of one export, until they agree on what their state is."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import jax

from barejax.capture.exported_state import ItemType, OtherTypes
from barejax.capture.random.outer_state import kind_of
from barejax.capture.state.outer import Caller, Kept
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import Aval
from barejax.core.options import Options
from barejax.core.semantics import Semantics
from barejax.core.target import Target
from barejax.driver import shapes
from barejax.driver.lowered import Lowered
from barejax.driver.size_checks import SizeDoubt, watching_sizes
from barejax.exporter import interface, state
from barejax.exporter.library import Library, Routine, macros
from barejax.jitted.arguments import Parameters, Structure
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.environments import Environments
from barejax.jitted.outer.identities import Inputs, refuse_aliases, refuse_lost_stores
from barejax.runtime import forms
from barejax.runtime.compiler_thread import compiler_lock

# By identity and meaning: the types that state has once a call has replaced the example's.
Types = dict[tuple[Hashable, str], ItemType]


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
    tracings = [_Tracing(request, macros(name), target, kept, types) for request in requests]

    def knowledge() -> Hashable:
        return len(kept.places), len(kept.arrays), tuple(types.items())

    traced_with: list[Hashable] = [None] * len(tracings)
    errors: dict[int, Exception] = {}
    while stale := [k for k, known in enumerate(traced_with) if known != knowledge()]:
        for k in stale:
            errors.pop(k, None)
            try:
                tracings[k].run()
            except Exception as error:
                # It may be down to a constant that another function is about to make state.
                errors[k] = error
            traced_with[k] = knowledge()
            if is_named and k not in errors:
                tracings[k].inputs.publish(kept)
    if errors:
        raise errors[min(errors)]
    refuse_aliases([x.inputs for x in tracings])
    refuse_lost_stores([x.inputs for x in tracings], kept)
    shared = {key for x in tracings for key in x.inputs.outer_arrays()}
    keys = [x.inputs.identities(shared) for x in tracings]
    written = {own[k] for x, own in zip(tracings, keys) for k in x.inputs.updated if own[k]}
    leaves = [
        {k: state.Leaf(own[k], x.inputs.value(k)) for k in x.inputs.state(own, written)}
        for x, own in zip(tracings, keys)
    ]
    return state.assemble(name, [x.function for x in tracings], leaves, is_named)


class _Tracing:
    """One function, as it was last traced."""

    function: Routine
    inputs: Inputs

    def __init__(
        self, request: Request, taken: Sequence[str], target: Target, kept: Kept, types: Types
    ) -> None:
        self._request, self._taken, self._target = request, taken, target
        self._kept, self._types = kept, types
        parameters = Parameters(request.fn, request.options)
        args, _, statics = parameters.split(request.examples, {})
        for place, value in statics.items():
            if isinstance(value, jax.ShapeDtypeStruct):
                raise ArgumentError(
                    f"{parameters.name(place)} is static, so it needs a value, not a type"
                )
        leaves, tree = jax.tree.flatten((args, {}))
        self._call = Call(request.fn, Structure(parameters, tree, statics), (*leaves, (args, {})))

    def run(self) -> None:
        environments = Environments(self._request.options, Caller.C, lambda _: None, self._kept)
        try:
            environments.run(self._call, self._attempt)
        except SizeDoubt as doubt:
            doubt.remedy = (
                "Give that axis a fixed size, or use `jnp.array(size)`, a run-time value."
            )
            raise

    def _attempt(self, environment: Environment, _: None, semantics: Semantics) -> None:
        call, options = self._call, self._request.options

        def lower(traced: Sequence[Aval]) -> Lowered:
            with jax.disable_jit(False), _watching(traced), options.compiling():
                captured = environment.capture(call, traced, options.capture, semantics)
            # Lowering traces too, so it has a say in the least sizes.
            with compiler_lock:
                return Lowered(captured, Options(self._target, options.passes))

        self.inputs = Inputs(call, environment)
        given = _symbolic_types(call, environment, options.specs)
        keys = [(key, semantics.name) for key in self.inputs.identities(set())]
        while True:
            avals = [_retyped(aval, self._types.get(key)) for aval, key in zip(given, keys)]
            try:
                lowered, least = shapes.trace_widest(avals, lower)
                break
            except OtherTypes as other:
                self._types.update((keys[k], type_) for k, type_ in other.types.items())
        self.inputs.captured = captured = lowered.captured
        origins = [
            interface.Origin(str(source).removeprefix("argument "), kind_of(source, call.resolve))
            for source, _ in environment.inputs
        ]
        symbols = [interface.Symbol(symbol, low, shift=1 - low) for symbol, low in least.items()]
        described = interface.describe(self._request.name, captured, origins, symbols, self._taken)
        self.function = Routine(lowered, described)


def _retyped(aval: Aval, type_: ItemType | None) -> Aval:
    return aval.update(dtype=type_[0], weak_type=type_[1]) if type_ else aval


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
