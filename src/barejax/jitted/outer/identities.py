"""Which Python object each input of an exported function is, and so which of them are state."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from barejax.capture.random.outer_state import words_at
from barejax.capture.state.outer import Kept, Place
from barejax.core.captured import Captured
from barejax.core.errors import CompileError
from barejax.core.sources import Source
from barejax.jitted.outer import choices, copying
from barejax.jitted.outer.choices import Role
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.survey import Node, Survey


class _Way(NamedTuple):
    """How a call gets to one of the leaves of its arguments."""

    argument: int
    places: list[Place]  # Each container on the way, outermost first.
    opaque: list[object]  # Those whose own code takes them apart, so that their keys are unknown.
    parts: list[object]  # What is in each of `places`.
    is_rebound: bool = False


def _ways(node: object, way: _Way, kept: Kept) -> Iterator[_Way]:
    visits = iter([False])
    children = jax.tree.leaves_with_path(node, is_leaf=lambda _: next(visits, True))
    for path, child in children:
        if not path:
            yield way
            continue
        key = next(getattr(path[0], x) for x in ("key", "idx", "name") if hasattr(path[0], x))
        if isinstance(node, tuple) and key in (names := getattr(node, "_fields", ())):
            key = names.index(key)
        is_opaque = isinstance(path[0], jax.tree_util.FlattenedIndexKey)
        place, opaque = (id(node), key), way.opaque + [node] * is_opaque
        is_rebound = way.is_rebound or kept.is_rebound(place)
        part = copying.own_copy(child, place, kept) if is_rebound else child
        inner = _Way(way.argument, [*way.places, place], opaque, [*way.parts, part], is_rebound)
        yield from _ways(part, inner, kept)


def _places_of(node: Node | None) -> list[Place]:
    return [link.place for link in node.links if link.owner is not None] if node else []


class Inputs:
    """Those of one function. `captured` is set once it has been traced."""

    captured: Captured

    def __init__(self, call: Call, environment: Environment, kept: Kept) -> None:
        assert environment.survey
        self._call, self._inputs, self.survey = call, environment.inputs, environment.survey
        self._kept = kept
        self._nodes = {
            source: node
            for node in self.survey.nodes
            for source in (choices.input_sources(node) if node.is_variable else ())
        }
        arguments: Sequence[object] = call.values[-1][0]  # type: ignore[index]
        self._ways = [
            way
            for k, argument in enumerate(arguments)
            for way in _ways(argument, _Way(k, [], [], []), kept)
        ]

    @property
    def updated(self) -> set[int]:
        return self.captured.state_use.written

    def source(self, number: int) -> Source:
        return self._inputs[number].source

    def node(self, number: int) -> Node | None:
        """None for a leaf of the arguments' pytree, and for a state of random numbers."""
        return self._nodes.get(self.source(number))

    def value(self, number: int) -> object:
        source, role = self._inputs[number]
        resolve = self._call.resolve
        return words_at(source, resolve) if role is Role.MEMORY else resolve(source)

    def _way(self, number: int) -> _Way | None:
        source, role = self._inputs[number]
        return self._ways[source.root.key] if role is Role.ARGUMENT else None

    def outer_arrays(self) -> set[int]:
        """The ids of the inputs that are not among the arguments, and whose items are stored to."""
        nodes = (self._nodes.get(x) for x, role in self._inputs if role is Role.WRITTEN)
        return {id(x.value) for x in nodes if x and self._kept.is_changed(x.value)}

    def named_arrays(self) -> dict[str, np.ndarray | jax.Array]:
        """Each array that the function reaches, by how Python names it."""
        nodes = self.survey.nodes
        return {
            str(x.source): x.value for x in nodes if isinstance(x.value, np.ndarray | jax.Array)
        }

    def holders(self) -> Iterator[tuple[object, Place, Source]]:
        """Each object that the function reaches, with a place that holds it."""
        for node in self.survey.nodes:
            yield from ((node.value, link.place, link.source) for link in node.links)
        for k, way in enumerate(self._ways):
            yield from ((x, y, self._call.source(k)) for x, y in zip(way.parts, way.places))

    def identities(self, arrays: Collection[int]) -> list[Hashable]:
        """None for a bare argument. `arrays` go by their ids, and all else by where it is held.

        An example that serves for two arguments only gives their type, so its second use is apart.
        """
        found, counts = [], Counter[Hashable]()
        for number in range(len(self._inputs)):
            key = self._identity(number, arrays)
            found.append(key and (key, counts[key] if self._way(number) else 0))
            counts[key] += 1
        return found

    def _identity(self, number: int, arrays: Collection[int]) -> Hashable:
        (source, role), resolve = self._inputs[number], self._call.resolve
        if role is Role.MEMORY and source.parent:
            return id(resolve(source.parent)), source.key
        node, way = self.node(number), self._way(number)
        if not (places := _places_of(node) or (way.places[-1:] if way else [])):
            return None
        value = node.value if node and type(node.value) is list else resolve(source)
        if id(value) in arrays:
            return id(value)
        # The parts of a structured array have one node.
        return places[0], choices.input_sources(node).index(source) if node else 0

    def state(self, identities: Sequence[Hashable], written: Collection[Hashable]) -> list[int]:
        """Those that some function updates, with the rest of any argument that holds one."""
        ways = list(map(self._way, range(len(identities))))
        changing = {way.argument for way, key in zip(ways, identities) if way and key in written}
        return [
            number
            for number, (way, key) in enumerate(zip(ways, identities))
            if key and (way is None or way.argument in changing)
            if number not in self.captured.state_use.handed_back
        ]

    def note_stores(self, kept: Kept) -> None:
        """Adds the arrays that were inputs for another reason, and have now been stored to."""
        for number in self.captured.state_use.stored:
            node, is_outer = self.node(number), self._inputs[number].role is Role.WRITTEN
            if (
                node
                and isinstance(node.value, np.ndarray)
                and (is_outer or node.links[0].is_rebound)
            ):
                kept.arrays.add(id(node.value))

    def publish(self, kept: Kept) -> None:
        """Adds the state among the arguments to `kept`, as other functions may close over it."""
        identities, use = self.identities(()), self.captured.state_use
        written = {identities[k] for k in self.updated}
        written |= {x for k, x in enumerate(identities) if self._is_kept(k, kept)}
        for number in self.state(identities, written - {None}):
            way, node = self._way(number), self.node(number)
            if way is None:
                continue
            kept.places.update(way.places, _places_of(node))
            if number in use.stored and isinstance(value := self.value(number), np.ndarray):
                kept.arrays.add(id(value))

    def _is_kept(self, number: int, kept: Kept) -> bool:
        node, way = self.node(number), self._way(number)
        return bool(node and node.is_kept) or bool(way and not kept.places.isdisjoint(way.places))

    def refuse_two_ways(self, arrays: Collection[int], surveys: Sequence[Survey]) -> None:
        """One that is updated must not be another input too, or a constant."""
        identities = self.identities(arrays)
        arguments = {self._identity(k, arrays): k for k in range(len(identities)) if self._way(k)}
        arguments.pop(None, None)
        for node in self.survey.nodes:
            keys = [(x.place, 0) for x in node.links] + [id(node.value)]
            for k in (arguments[key] for key in keys if key in arguments):
                if k in self.updated and node is not self.node(k):
                    raise self._refusal(self.source(k), node.source, "Reach it in only one way.")
        for k in sorted(self.updated):
            for holder in way.opaque if (way := self._way(k)) else ():
                if met := next(
                    (x.by_id[id(holder)] for x in surveys if id(holder) in x.by_id), None
                ):
                    raise self._refusal(self.source(k), met.source, "Reach it in only one way.")

    def _refusal(self, one: Source, other: Source, remedy: str) -> CompileError:
        cause = f"{one} is state, and is also reached as {other}, but in C they would be two"
        return CompileError(cause, self.captured.location, remedy)


def _refuse_parted_names(functions: Sequence[Inputs], arrays: set[int], kept: Kept) -> None:
    """What is changed in place has one field for all of its names, so none may leave it."""
    names: dict[int, dict[Place, Source]] = defaultdict(dict)
    for thing, place, source in (x for inputs in functions for x in inputs.holders()):
        if kept.is_changed(thing):
            names[id(thing)].setdefault(place, source)
    met = arrays | {key for inputs in functions for key in inputs.survey.by_id}
    for inputs in functions:
        for number, line in inputs.captured.state_use.replaced.items():
            for key in sorted(kept.displaced | ({id(inputs.value(number))} & met)):
                if len(names[key]) > 1:
                    first, *_, last = names[key].values()
                    raise CompileError(
                        f"{first} is also reached as {last}, and is both changed in place and "
                        "replaced, but in C two names are always one or always two",
                        line,
                        "Give each its own, as with `.copy()`.",
                    )


def refuse_aliases(functions: Sequence[Inputs], kept: Kept) -> None:
    """Each field has its own memory, so state that shares some in Python would drift apart."""
    arrays = {key for inputs in functions for key in inputs.outer_arrays()}
    _refuse_parted_names(functions, arrays, kept)
    nodes = [x for each in functions for x in each.survey.nodes if isinstance(x.value, np.ndarray)]
    for inputs in functions:
        inputs.refuse_two_ways(arrays, [each.survey for each in functions])
        for number in inputs.captured.state_use.stored:
            array, source = inputs.value(number), inputs.source(number)
            if not isinstance(array, np.ndarray) or id(array) not in arrays:
                continue
            for node in nodes:
                if node.value is not array and np.shares_memory(node.value, array):
                    raise CompileError(
                        f"the function assigns to items of {source}, which shares memory with "
                        f"{node.source}, but in C each has its own",
                        inputs.captured.location,
                        "Keep one array, and take the views inside the function.",
                    )
