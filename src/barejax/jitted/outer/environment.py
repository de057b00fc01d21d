"""One state of the objects that a function reads: what of it is an input, and what is guarded."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np

from barejax.capture import capture, exported_types
from barejax.capture.arrays.references import reference_of
from barejax.capture.state import meaning, numbers
from barejax.capture.state.outer import Caller, Known, MoreState, Outer
from barejax.capture.state.session import Bookkeeping
from barejax.capture.state.values import has_own_arithmetic
from barejax.core import settings
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError
from barejax.core.jax_internals import Aval, Tracer, config
from barejax.core.semantics import Semantics
from barejax.core.sources import ABSENT, Guard, Resolver, Source, Step, Test, constant
from barejax.core.user_code import is_user_file
from barejax.jitted.arguments import Args, Kwargs, Structure
from barejax.jitted.outer import aliases, choices, guards, keeping, shadows
from barejax.jitted.outer.aliases import Group, Overlapping, SameObject
from barejax.jitted.outer.choices import Caution, History, Input, Role
from barejax.jitted.outer.mentions import globals_read_by
from barejax.jitted.outer.survey import Link, Node, Survey
from barejax.runtime import forms, updates

_T = TypeVar("_T")


class Call(Bookkeeping):
    """A call's values: its leaves and then, unless those are its arguments, `(args, kwargs)`."""

    def __init__(self, fn: Callable[..., object], structure: Structure, values: Args) -> None:
        self.fn, self.structure, self.values = fn, structure, values
        self.leaves = values[: structure.leaf_count]
        self.resolve = Resolver(values)
        self.groups: tuple[Group, ...] = ()  # The arrays that are known to share memory.

    def source(self, leaf: int) -> Source:
        return Source(Step.VALUE, leaf, name=self.structure.name(leaf))

    def survey(self, history: History) -> Survey:
        package = str(getattr(self.fn, "__module__", "")).partition(".")[0]
        survey = Survey(self.resolve, package, history.changes, history.kept)
        objects = [k for k, leaf in enumerate(self.leaves) if forms.is_object(leaf)]
        links = [Link(self.source(k), is_argument=not self.structure.is_self(k)) for k in objects]
        is_object = inspect.isfunction(type(self.fn).__call__)
        links.append(Link(constant(self.fn, "self" * is_object)))
        links += [Link(constant(x)) for x in self.structure.statics]
        survey.walk([*links, *(Link(x.root) for x in history.memories)])
        for function in history.functions.values():
            survey.add_function(function)
        survey.add_attributes(history.attributes, history.is_reflective)
        return survey


class MissedCode(BaseException):
    """A function that the survey had missed reads a list which was taken for a log."""


class Environment(Bookkeeping):
    """The inputs and the guards of all the code that is compiled for such a state."""

    def __init__(self, call: Call, history: History, caller: Caller) -> None:
        self._shared, self._history, self._caller = history, history.copy(), caller
        survey = call.survey(history)
        self.guards, self.mentions_jax = list(survey.guards), survey.mentions_jax
        numeric = [k for k, leaf in enumerate(call.leaves) if not forms.is_object(leaf)]
        self.inputs = [Input(call.source(k)) for k in numeric]
        self.locks: dict[Source, None] = {}
        self.outer_arrays: dict[Source, np.ndarray] = {}  # No store may go to these.
        self.apart: list[Guard] = []  # On the inputs that the function has found to be two objects.
        self._history.written.update(source for group in call.groups for source in group)
        self.next_caution: Caution | None = None  # The least that would compile more in.
        self._logs: set[Source] = set()
        self._replaced: set[Source] = set()  # The variables that are inputs.
        fixed = choices.unreplaceable(survey)
        for node in survey.nodes:
            if node.is_variable and not self._is_in_log(node.source):
                self._decide(node, survey, id(node) not in fixed)
        self.guards = [guard for guard in self.guards if not self._is_in_log(guard.source)]
        last = len(call.values)
        if caller is Caller.C:
            keeping.refuse_constants(x for x in survey.nodes if x.source not in self._replaced)
            self.inputs.sort(
                key=lambda x: keeping.order(x.source) if x.role is Role.WRITTEN else []
            )
        self.inputs.sort(key=lambda x: x.source.root.key if x.role is Role.ARGUMENT else last)
        self.inputs += [Input(x, Role.MEMORY) for x in history.memories if _is_met(x, survey, call)]
        self._roles = dict(self.inputs)
        self._shares = [self._share(group, call) for group in call.groups]
        self.survey = survey if caller is Caller.C else None  # It keeps a call's objects alive.
        self._first: tuple[Call, Survey] | None = call, survey

    def _share(self, group: Group, call: Call) -> SameObject | Overlapping:
        """Replaces the inputs of `group`."""
        for source in group:
            if source not in self._roles:
                raise aliases.refusal(group[0], source, ", which compiled code holds as a constant")
        share = aliases.sharing(group, call.resolve, self._roles[group[0]])
        self.inputs = [x for x in self.inputs if x.source not in group] + share.inputs
        self.guards += share.guards
        return share

    def aliases(self, call: Call, written: Iterable[int]) -> list[tuple[Source, Source]]:
        """The arrays of `call` that the code takes to be apart, and that are not."""
        pairs = [(x.source, x.expected) for x in self.apart if not x.holds(call.resolve)]
        members = {x.inputs[0].source: x.group for x in self._shares}
        arrays = {source: call.resolve(source) for source in (*self._roles, *self.outer_arrays)}
        for index in written:
            own = members.get(self.inputs[index].source, (self.inputs[index].source,))
            for source in own:
                if updates.is_writable(leaf := arrays[source]) and updates.overlaps_itself(leaf):
                    raise aliases.refusal(source, "itself")
                others = ((key, x) for key, x in arrays.items() if key not in own)
                pairs += ((source, other) for other in updates.aliases_of(leaf, others))
        return pairs

    def _decide(self, node: Node, survey: Survey, is_replaceable: bool) -> None:
        if is_replaceable and choices.is_log(node, survey):
            self._logs.add(node.source)
            self.guards.append(Guard(node.source, Test.TYPE, list))
        elif is_replaceable and (role := choices.role_of(node, self._history)):
            self.inputs += (Input(source, role) for source in choices.input_sources(node))
            self._replaced.add(node.source)
            if (level := choices.caution_against(node, role)) is not None:
                self.next_caution = min(level, self.next_caution or level)
            self.guards += choices.input_guards(node)
        else:
            self.guards += choices.static_guards(node)

    def _is_in_log(self, source: Source) -> bool:
        parent = source.parent
        return bool(self._logs and parent and (parent in self._logs or self._is_in_log(parent)))

    def leaves(self, call: Call) -> list[object]:
        """What `call` has for each input."""
        return [call.resolve(source) for source, _ in self.inputs]

    def name(self, index: int) -> str:
        return str(self.inputs[index].source)

    def each(self, describe: Callable[[object, Callable[[], str]], _T], call: Call) -> list[_T]:
        """`describe(leaf, name)` for each input, in the precision that it has."""

        def described(source: Source, role: Role) -> _T:
            if role in (Role.ARGUMENT, Role.WRITTEN):
                return describe(call.resolve(source), source.__str__)
            with jax.enable_x64(True):
                return describe(call.resolve(source), source.__str__)

        return [described(*each) for each in self.inputs]

    def specs(self, given: Sequence[str | None], avals: Sequence[Aval]) -> list[str | None]:
        """The shape spec of each input, from those of the leaves. An object's is its arrays'."""
        return [
            given[source.root.key]
            if role is Role.ARGUMENT and (aval.ndim or not source.parent)
            else None
            for (source, role), aval in zip(self.inputs, avals)
        ]

    def capture(
        self, call: Call, avals: Sequence[Aval], mode: str, semantics: Semantics
    ) -> Captured:
        """Traces the function, and adds the guards that only a trace shows to be needed."""
        first, self._first = self._first, None
        survey = first[1] if first and first[0] is call else call.survey(self._history)
        states: list[Outer] = []

        def unflatten(tracers: Sequence[jax.Array]) -> tuple[Args, Kwargs]:
            states.append(Outer.current())
            states[-1].kept = self._history.kept
            exported_types.mark_promoted(tracers)
            return self._arguments(call, survey, tracers)

        with settings.unwatched():
            captured = capture(call.fn, avals, unflatten, mode, semantics, self._caller)
        if self._caller is Caller.C and mode == "trace":
            keeping.refuse_unseen_changes(survey, Resolver(call.values), captured.location)
        if config.check_tracer_leaks.value:
            _refuse_leaks(survey, call.survey(self._history), captured)
        for source, _ in self.inputs if captured.semantics.is_numpy else ():
            if has_own_arithmetic(leaf := call.resolve(source)):
                raise ArgumentError(
                    f"{source} is a {type(leaf).__name__}, whose operations are not an array's",
                    captured.location,
                    "Convert it with `np.asarray`.",
                )
        for source, array in (
            self._arrays(call) if states[-1].needs_layouts and semantics.is_numpy else ()
        ):
            flag = source.then(Step.ATTRIBUTE, "flags").then(Step.ATTRIBUTE, "c_contiguous")
            states[-1].guards.append(Guard(flag, Test.IS, array.flags.c_contiguous))
        self._add_guards(survey, states[-1], captured)
        self._drop_caches(call, survey, mode)
        return captured

    def _arrays(self, call: Call) -> Iterator[tuple[Source, np.ndarray]]:
        """The inputs that are NumPy's arrays, and whose layout the function might notice."""
        for source, role in self.inputs:
            if isinstance(array := call.resolve(source), np.ndarray) and array.ndim:
                is_state = role is Role.WRITTEN and self._history.kept.is_changed(array)
                if self._caller is Caller.PYTHON or is_state:
                    yield source, array

    def _arguments(
        self, call: Call, survey: Survey, tracers: Sequence[jax.Array]
    ) -> tuple[Args, Kwargs]:
        handles = {source: x for (source, _), x in zip(self.inputs, tracers)}
        for source, array in self._arrays(call) if meaning.is_numpy() else ():
            root = reference_of(handles[source]).roots()[0]
            root.is_contiguous = array.flags.c_contiguous
            root.is_strided = not root.is_contiguous
        for source, _ in self.inputs if self._caller is Caller.PYTHON else ():
            # Most integers are sizes and counts, and products of two such need no overflow check.
            if meaning.is_numpy() and guards.is_small(call.resolve(source)):
                numbers.amend(handles[source], bounds=guards.SMALL)
                Outer.current().guards.append(guards.small(source))
        for share in self._shares:
            whole = handles[source := share.inputs[0].source]
            Outer.current().known[id(whole)] = Known(whole, source)
            handles |= zip(share.group, list(share.handles(handles)))
        given = {source: (role, handles[source]) for source, role in self._roles.items()}
        variables = [node for node in survey.nodes if node.is_variable]
        if arrays := [node for node in variables if isinstance(node.value, jax.Array)]:
            meaning.note_jax(f"reads {arrays[0].source}, a JAX array")
        inputs = {
            id(node): (given[sources[0]][0], [given[source][1] for source in sources])
            for node in variables
            if node.source in self._replaced and (sources := choices.input_sources(node))
        }
        made = shadows.install(survey, inputs, {id(x) for x in variables if x.source in self._logs})
        state, leaves, atoms = Outer.current(), [], {node.source: node for node in variables}
        state.memories = {source: x for source, (role, x) in given.items() if role is Role.MEMORY}
        for k, leaf in enumerate(call.leaves):
            if forms.is_object(leaf):
                node = survey.by_id.get(id(leaf)) or atoms.get(call.source(k))
                leaves.append(made.get(id(node), leaf))
                continue
            leaves.append(shadows.as_argument(tracer := given[call.source(k)][1], leaf))
            if isinstance(leaf, np.ndarray):
                state.known[id(tracer)] = Known(tracer, call.source(k))
        arguments = call.structure.unflatten(leaves)
        if call.structure.is_flat:
            return arguments
        return shadows.linked(arguments, call.values[-1], Source(Step.VALUE, len(leaves)), survey)

    def _add_guards(self, survey: Survey, state: Outer, captured: Captured) -> None:
        surveyed, guarded = len(survey.nodes), len(survey.guards)
        for key, function in state.functions.items():
            if key not in survey.functions and is_user_file(function.__code__.co_filename):
                self._shared.functions[key] = function
                survey.add_function(function)
        self._shared.is_reflective |= state.is_exposed
        self._shared.attributes.update(x for x in state.attributes if not survey.is_mentioned(x))
        survey.add_attributes(self._shared.attributes, self._shared.is_reflective)
        if any(x.source in self._logs and not choices.is_log(x, survey) for x in survey.nodes):
            raise MissedCode
        if self._caller is Caller.C:
            if any(node.is_kept for node in survey.nodes[surveyed:]):
                raise MoreState
            keeping.refuse_constants(_read_unconverted(survey, state))
            keeping.refuse_identity_tests(survey, state.compared, captured.location)
        added = [*survey.guards[guarded:], *state.guards]
        for node in (*survey.nodes[surveyed:], *_read_unconverted(survey, state)):
            added += choices.static_guards(node) if node.is_variable else ()
        for node in survey.nodes if captured.updated_inputs else ():
            is_stored = node.source.step is not Step.CALL and node.source not in self._replaced
            if isinstance(node.value, np.ndarray) and node.value.size and is_stored:
                self.outer_arrays[node.source] = node.value
                added.append(Guard(node.source, Test.IS, node.value))
        self.locks |= state.locks
        self.apart += (
            Guard(a, Test.DIFFERENT, b)
            for a, b in state.compared
            if a in self._roles and b in self._roles
        )
        self.guards = list({_purpose(x): x for x in (*self.guards, *added)}.values())

    def _drop_caches(self, call: Call, survey: Survey, mode: str) -> None:
        """What unconverted code changes as it is traced is its own state, and no input of ours.

        Another thread may have made the change, so a guard on the user's own gets a second chance.
        """
        now = Resolver(call.values)
        failing = {guard.source for guard in self.guards if not guard.holds(now)}
        libraries = {x.source for node in survey.nodes for x in node.links if x.in_library}
        dropped = {
            source
            for source in failing
            if mode == "trace" or source in self._shared.restless or source.is_within(libraries)
        }
        self._shared.restless |= failing
        self.guards = [guard for guard in self.guards if guard.source not in dropped]


def _refuse_leaks(before: Survey, after: Survey, captured: Captured) -> None:
    """For `jax.checking_leaks`, whose own search would find the records that capture keeps."""
    for node in after.nodes:
        if isinstance(node.value, Tracer) and id(node.value) not in before.by_id:
            raise CompileError(
                f"Leaked tracer: {node.source} still holds one now that the trace has ended",
                captured.location,
                "Return the value, rather than store it.",
            )


def _is_met(memory: Source, survey: Survey, call: Call) -> bool:
    """Whether a trace may ask for `memory`. An earlier call may have had other objects."""
    owner = memory.parent and survey.by_id.get(id(call.resolve(memory.parent)))
    return (not owner or owner.source == memory.parent) and call.resolve(memory) is not ABSENT


def _purpose(guard: Guard) -> tuple[object, ...]:
    other = guard.expected if isinstance(guard.expected, Source) else guard.accepts is None
    return guard.source, guard.test, other


def _read_unconverted(survey: Survey, state: Outer) -> Iterator[Node]:
    """What a function that a library has called may have read, and not through a shadow."""
    unconverted = [x for key, x in survey.functions.items() if key not in state.functions]
    is_given = any(
        id(x) in state.escaped or any(link.in_library for link in survey.by_id[id(x)].links)
        for x in unconverted
        if id(x) in survey.by_id
    )
    found: dict[int, Node] = {}
    for function in unconverted if is_given else ():
        names = globals_read_by(function)
        for holder in (function.__globals__, *(function.__closure__ or ())):
            is_globals = holder is function.__globals__
            for child in survey.by_id[id(holder)].children:
                if not is_globals or any(x.owner is holder and x.key in names for x in child.links):
                    found[id(child)] = child
    return choices.descendants(found.values())
