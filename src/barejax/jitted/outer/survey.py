"""Finds the objects that a function may read, by a walk through what its code names.

The walk errs towards finding too many. It leaves each array and number undecided, as a `Variable`,
and guards everything else.
"""

import functools
import inspect
import operator
import random
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, MappingView
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from barejax.capture.calls import registry
from barejax.capture.state.outer import Kept, Place
from barejax.capture.state.owners import CONTENT, class_defaults
from barejax.capture.state.session import Bookkeeping
from barejax.core.errors import ArgumentError
from barejax.core.sources import ABSENT, Guard, Resolver, Source, Step, Test, constant
from barejax.core.user_code import is_installed, is_user_file
from barejax.jitted.outer import copying, guards
from barejax.jitted.outer.mentions import Mentions, globals_read_by, mentions_of
from barejax.jitted.static_keys import attributes_of

_REFERENT = operator.attrgetter("__repr__.__self__")  # Of a weak proxy.
LONG = 32  # A container of more items than this is guarded as a whole.
_NUMBERS = (int, float, complex)
_BIT_GENERATORS = {np.random.Generator: "bit_generator", np.random.RandomState: "_bit_generator"}


class Link(NamedTuple):
    """One way to an object."""

    source: Source
    owner: object = None  # What holds it, under `key`. None where no shadow can replace it.
    key: object = None
    is_argument: bool = False  # It is a part of an argument, so it is expected to vary.
    in_library: bool = False  # A library's object holds it.
    is_unsettled: bool = False  # Something that holds it has been replaced between calls.
    is_kept: bool = False  # It is state of exported code, or a part of some.
    is_rebound: bool = False  # Exported code assigns to it, or to something that holds it.

    @property
    def place(self) -> Place:
        return id(self.owner), self.key


@dataclass
class Node:
    """An object with an identity, and all the ways to it. A number has a node for each way."""

    value: Any
    links: list[Link]
    children: list["Node"] = field(default_factory=list)  # Those whose links have it as owner.
    is_variable: bool = False  # It may be an input, or else be compiled in.
    is_opaque: bool = False  # Code that we do not convert may be given it, and so miss a shadow.
    is_namespace: bool = False  # The variables of a module, or the attributes of a function.

    @property
    def source(self) -> Source:
        return self.links[0].source

    @property
    def is_kept(self) -> bool:
        return any(link.is_kept for link in self.links)


class Survey(Bookkeeping):
    """The objects that can be reached from some roots, and the guards on their structure."""

    def __init__(
        self, resolve: Resolver, package: str, changed: Collection[Source], kept: Kept
    ) -> None:
        self._kept = kept
        self.guards: list[Guard] = []
        self.nodes: list[Node] = []
        self.by_id: dict[int, Node] = {}
        self.functions: dict[int, types.FunctionType] = {}  # The user's.
        self.reads: set[str] = set()  # As in `Mentions`.
        self.added_to: set[str] = set()
        self.mentions_jax = False
        self._resolve, self._package, self._changed = resolve, package, changed
        self._pending: deque[Link] = deque()
        self._followed: set[Source] = set()
        self._mentioned: set[str] = set()
        self.is_reflective = False
        self._names: list[Guard] = []  # On which attributes the objects have.
        self._unmentioned: dict[str, list[Link]] = defaultdict(list)

    def walk(self, links: Iterable[Link]) -> None:
        self._pending += links
        while self._pending:
            link = self._pending.popleft()
            if link.source not in self._followed:
                self._followed.add(link.source)
                self._arrive(link, self._resolve(link.source))
        if self.is_reflective:
            self.guards += self._names
            self._names.clear()

    def add_function(self, function: types.FunctionType) -> None:
        """Goes through a function that has run, although the walk has not met it."""
        if id(function) not in self.functions:
            self._read_code(function, constant(function), is_known=True)
            self.walk(())

    def add_attributes(self, names: Collection[str], is_reflective: bool) -> None:
        """Goes through attributes that a trace has read, although no code names them."""
        names = frozenset(names)
        self._mention(Mentions(names, (), names, frozenset(), is_reflective))
        self.walk(())

    def is_mentioned(self, attribute: str) -> bool:
        return attribute in self._mentioned

    def _is_users(self, module: str | None, file: str | None = None) -> bool:
        file = file or getattr(sys.modules.get(module or ""), "__file__", None)
        if file is None:
            return module not in sys.stdlib_module_names
        is_own = (module or "").partition(".")[0] == self._package
        return is_user_file(file) and (is_own or not is_installed(file))

    def _guard(self, source: Source, test: Test, expected: object) -> None:
        if not source.is_constant:
            self.guards.append(Guard(source, test, expected))

    def _new_node(self, link: Link, value: object, is_variable: bool = False) -> Node:
        self.nodes.append(node := Node(value, [link], is_variable=is_variable))
        self._attach(link, node)
        return node

    def _attach(self, link: Link, node: Node) -> None:
        if link.owner is not None:
            self.by_id[id(link.owner)].children.append(node)

    def _arrive(self, link: Link, value: Any) -> None:
        kind, source = type(value), link.source
        link = link._replace(is_unsettled=link.is_unsettled or source in self._changed)
        if self._is_kept(link, value):
            link = link._replace(is_kept=True)
        if link.is_rebound or self._kept.is_rebound(link.place):
            link = link._replace(is_rebound=True)
            value = copying.own_copy(value, link.place, self._kept)
        if value is ABSENT:
            self._guard(source, Test.IS, ABSENT)
        elif _may_vary(kind, link) or self._is_only_value(link, value):
            self.mentions_jax |= isinstance(value, jax.Array)
            self._new_node(link, value, is_variable=True)
        elif guards.is_atom(value) and not (kind is tuple and self._is_open(link)):
            if not source.is_constant:
                self.guards.append(guards.equal(source, value))
        elif _is_dead_proxy(value):
            self._guard(source, Test.TYPE, kind)
        elif known := self.by_id.get(id(value)):
            known.links.append(link)
            self._attach(link, known)
            self._guard(source, Test.SAME, known.source)
        else:
            self.by_id[id(value)] = node = self._new_node(link, value)
            self._visitor(value)(node, link)

    def _is_kept(self, link: Link, value: object) -> bool:
        places, arrays = self._kept.places, self._kept.arrays
        return link.place in places or (id(value), CONTENT) in places or id(value) in arrays

    def _is_only_value(self, link: Link, value: object) -> bool:
        """Whether it is an array in a field whose identity does not matter, as a number's."""
        if link.is_rebound and issubclass(type(value), np.ndarray | jax.ShapeDtypeStruct):
            return not self._kept.is_changed(value)
        return link.is_kept and isinstance(value, jax.Array)

    def _is_open(self, link: Link) -> bool:
        """Whether the object is guarded by its parts, since a call may bring another like it."""
        may_vary = link.is_argument or link.is_unsettled or link.is_kept
        return may_vary or link.source.root.step is Step.VALUE

    def _visitor(self, value: object) -> Callable[[Node, Link], None]:
        kind = type(value)
        visitors = (
            ((np.ndarray, np.void, jax.ShapeDtypeStruct), self._visit_array),
            (types.FunctionType, self._visit_function),
            (types.ModuleType, self._visit_module),
            (type, self._visit_class),
            (dict, self._visit_dict),
            ((list, tuple, deque), self._visit_sequence),
            ((types.MethodType, functools.partial, property), self._visit_wrapper),
        )
        if kind in weakref.ProxyTypes:
            return self._visit_proxy
        if isinstance(value, jax.Array):  # That of a key is no subclass.
            return self._visit_array
        return next((x for kinds, x in visitors if issubclass(kind, kinds)), self._visit_instance)

    def _visit_proxy(self, node: Node, link: Link) -> None:
        self._pending.append(Link(self._pin(node).then(Step.CALL, _REFERENT)))

    def _pin(self, node: Node) -> Source:
        """Guards an object by its identity. Its parts can then be reached from a constant."""
        self._guard(node.source, Test.IS, node.value)
        return constant(node.value, str(node.source))

    def _part(self, node: Node, link: Link, source: Source, key: object) -> Link:
        return link._replace(source=source, owner=node.value, key=key)

    def _visit_array(self, node: Node, link: Link) -> None:
        node.is_variable = True
        self.mentions_jax |= isinstance(node.value, jax.Array)

    def _visit_function(self, node: Node, link: Link) -> None:
        function, source = node.value, node.source
        self.mentions_jax |= registry.is_jax_library(registry.module_of(function))
        is_generated = "__create_fn__" in function.__code__.co_qualname  # As a dataclass's are.
        if is_generated or not self._is_users(function.__module__, function.__code__.co_filename):
            self._pin(node)
            held = (_contents(cell) for cell in function.__closure__ or ())
            self._pending += (Link(constant(x), in_library=True) for x in held if callable(x))
            return
        is_open = self._is_open(link) and not source.is_constant
        if is_open:
            self._guard(source, Test.TYPE, types.FunctionType)
            self._guard(source.then(Step.ATTRIBUTE, "__globals__"), Test.IS, function.__globals__)
        # A module that is reloaded in a notebook keeps its functions, and gives them new code.
        if not source.is_constant:
            self._guard(source.then(Step.ATTRIBUTE, "__code__"), Test.IS, function.__code__)
        self._read_code(function, source if is_open else self._pin(node), not is_open)

    def _read_code(self, function: types.FunctionType, source: Source, is_known: bool) -> None:
        code, self.functions[id(function)] = function.__code__, function
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name) or not is_known:
                self._pending.append(Link(source.then(Step.ATTRIBUTE, name)))
        cells = source.then(Step.ATTRIBUTE, "__closure__")
        for position, (name, cell) in enumerate(zip(code.co_freevars, function.__closure__ or ())):
            way = constant(cell) if is_known else cells.then(Step.INDEX, position)
            way = self._namespace(cell, way).then(Step.ATTRIBUTE, "cell_contents", f"`{name}`")
            self._pending.append(Link(way, cell, is_unsettled=not is_known))
        names = self._namespace(function.__globals__, constant(function.__globals__))
        for name in globals_read_by(function):
            way = names.then(Step.KEY, name, f"`{name}`")
            self._pending.append(Link(way, function.__globals__, name))
        if own := vars(function):
            way = constant(own) if is_known else source.then(Step.ATTRIBUTE, "__dict__")
            way = self._namespace(own, way)
            self._offer(
                {x: Link(way.then(Step.KEY, x, f"`{code.co_name}.{x}`"), own, x) for x in own}
            )
        self._mention(mentions_of(code))

    def _namespace(self, holder: object, source: Source) -> Source:
        """The source of a cell or of a module's globals, whose entries are followed by name."""
        if (node := self.by_id.get(id(holder))) is None:
            node = self.by_id[id(holder)] = self._new_node(Link(source), holder)
        elif node.source != source:
            self.guards.append(Guard(source, Test.SAME, node.source))
        node.is_namespace = True
        return node.source

    def _mention(self, found: Mentions) -> None:
        self.reads |= found.reads
        self.added_to |= found.added_to
        self._mentioned |= found.attributes
        self.is_reflective |= found.is_reflective
        self._pending += (Link(constant(sys.modules.get(name))) for name in found.modules)
        for name in list(self._unmentioned):
            if name in found.attributes:
                self._pending += self._unmentioned.pop(name)
            elif self.is_reflective:
                waiting = self._unmentioned[name]
                self._pending += filter(_is_in_instance, waiting)
                waiting[:] = [link for link in waiting if not _is_in_instance(link)]

    def _offer(self, attributes: dict[str, Link]) -> None:
        """Follows each attribute if, or once, some code mentions it."""
        for name, link in attributes.items():
            is_read = name in self._mentioned or (self.is_reflective and _is_in_instance(link))
            (self._pending if is_read else self._unmentioned[name]).append(link)

    def _visit_module(self, node: Node, link: Link) -> None:
        module, name = node.value, node.value.__name__
        self._pin(node)
        self.mentions_jax |= registry.is_jax_library(name)
        is_users = self._is_users(name)
        is_library = registry.is_known_library(name) or registry.is_jax_library(name)
        if not is_users and (is_library or name.partition(".")[0] in sys.stdlib_module_names):
            return
        names = self._namespace(vars(module), constant(vars(module)))
        self._offer(
            {
                key: Link(names.then(Step.KEY, key, f"`{name}.{key}`"), vars(module), key)
                for key in list(vars(module))
                if not key.startswith("__")
            }
        )

    def _visit_class(self, node: Node, link: Link) -> None:
        source, own = (
            self._pin(node),
            [x for x in node.value.__mro__ if self._is_users(x.__module__)],
        )
        names: dict[str, type] = {}
        if own and any(registry.has_adapter(x.__module__) for x in node.value.__mro__):
            # Such a library calls the methods, unconverted.
            held = (getattr(x, "__func__", x) for base in own for x in vars(base).values())
            self._pending += (Link(constant(x)) for x in held if isinstance(x, types.FunctionType))
        for base in own:
            # `super` finds what a subclass has overridden.
            for name in filter(lambda x: not _is_special(x), vars(base)):
                start = source if names.setdefault(name, base) is base else constant(base)
                self._offer({name: Link(_class_attribute(start, name, vars(base)[name]))})

    def _visit_dict(self, node: Node, link: Link) -> None:
        table, source = node.value, node.source
        self._guard(source, Test.TYPE, type(table))
        if "__builtins__" in table:
            return
        self.guards.append(guards.same_items(source.then(Step.CALL, list), list(table)))
        keys = list(dict.keys(table))
        is_kept = any(owner == id(table) for owner, _ in self._kept.places)
        if len(keys) > LONG and not self._is_open(link) and not is_kept:
            self.guards.append(guards.same_items(source.then(Step.CALL, _values), _values(table)))
            keys = [key for key in keys if not guards.is_atom(dict.get(table, key))]
        self._pending += (self._part(node, link, source.then(Step.KEY, key), key) for key in keys)

    def _visit_sequence(self, node: Node, link: Link) -> None:
        items, source = node.value, node.source
        positions: Iterable[int] = range(len(items))
        if type(items) is list:
            node.is_variable = True  # Its length, too, is for `choices` to guard.
            if is_list_of_numbers(items):
                return
        elif self._is_open(link):
            self._guard(source, Test.TYPE, type(items))
            self.guards.append(guards.length(source, len(items)))
        elif isinstance(items, tuple):
            self._guard(source, Test.IS, items)
            positions = [k for k in positions if not guards.is_atom(items[k])]
        else:
            self.guards.append(guards.length(source, len(items)))
        if isinstance(items, deque):
            self._guard(source, Test.TYPE, type(items))
            self.guards.append(guards.equal(source.then(Step.ATTRIBUTE, "maxlen"), items.maxlen))
        if type(items) is list and len(items) > LONG and not link.is_argument:
            positions = [k for k in positions if not guards.is_atom(items[k])]
        self._pending += (self._part(node, link, source.then(Step.INDEX, k), k) for k in positions)
        self._pending.append(Link(constant(type(items))))

    def _visit_wrapper(self, node: Node, link: Link) -> None:
        wrapper = node.value
        self._guard(node.source, Test.TYPE, type(wrapper))
        if isinstance(wrapper, types.MethodType):
            names: tuple[str, ...] = "__func__", "__self__"
        else:
            names = (
                ("fget", "fset") if isinstance(wrapper, property) else ("func", "args", "keywords")
            )
        for name in names:
            is_self = name == "__self__" and node.source.is_constant
            source = node.source.then(Step.ATTRIBUTE, name, "self" * is_self)
            # Converted code looks up the shadow of a method's `self`.
            self._pending.append(Link(source, wrapper if name == "__self__" else None, name))

    def _visit_instance(self, node: Node, link: Link) -> None:
        thing, kind, source = node.value, type(node.value), node.source
        self.mentions_jax |= registry.is_jax_library(kind.__module__)
        if kind in (*_BIT_GENERATORS, random.Random) or isinstance(thing, np.random.BitGenerator):
            self._guard(source, Test.TYPE, kind)
            if kind in _BIT_GENERATORS:
                self._pending.append(Link(source.then(Step.ATTRIBUTE, _BIT_GENERATORS[kind])))
            return
        attributes = attributes_of(thing)
        is_own = _is_bag(kind) or self._is_users(kind.__module__)
        if (names := registry.changeable_attributes(thing)) is not None:
            parts = map(functools.partial(_attribute, self._pin(node), thing), names)
            self._pending += (Link(part, in_library=True) for part in parts)
        elif callable(thing) and (
            "__wrapped__" in attributes or kind.__module__.startswith("barejax.")
        ):
            self._visit_decorated(node, attributes)
        elif is_own or not jax.tree_util.all_leaves([thing]):
            self._visit_attributes(node, link._replace(in_library=not is_own), attributes)
        else:
            self._visit_foreign(node, attributes)

    def _visit_decorated(self, node: Node, attributes: dict[str, object]) -> None:
        """Its other attributes are caches. JAX's own would not see a change of a global either."""
        self._pin(node)
        if type(node.value).__name__ != "PjitFunction":
            inner = attributes.values() if "__wrapped__" not in attributes else ()
            self._pending += (Link(constant(x)) for x in inner if callable(x))
            self._pending.append(Link(constant(attributes.get("__wrapped__"))))

    def _visit_attributes(self, node: Node, link: Link, attributes: dict[str, object]) -> None:
        thing, kind, source = node.value, type(node.value), node.source
        is_record = hasattr(kind, "__dataclass_fields__")
        link = link._replace(is_argument=link.is_argument and is_record)
        if is_record and kind.__dataclass_params__.frozen and not self._is_open(link):
            self._guard(source, Test.IS, thing)
            attributes = {name: x for name, x in attributes.items() if not guards.is_atom(x)}
        else:
            self._guard(source, Test.TYPE, kind)
        # Once it is assigned to, an attribute that starts as the class's is the instance's.
        assigned = sorted(map(str, self._kept.rebound.get(id(thing), ())))
        attributes = class_defaults(thing, assigned) | attributes
        node.is_opaque = not copying.can_copy(kind)
        parts = {
            name: self._part(node, link, _attribute(source, thing, name), name)
            for name in attributes
        }
        is_plain = all(self._is_users(x.__module__) for x in kind.__mro__[:-1])
        is_plain = (is_plain or _is_bag(kind)) and jax.tree_util.all_leaves([thing])
        for name in list(parts):
            # A library's code may read any of them, and a dataclass compares them all.
            is_compared = is_record and not isinstance(attributes[name], list | dict)
            is_kept = link.is_kept or name in assigned
            if not is_plain or is_compared or link.is_argument or is_kept:
                self._pending.append(parts.pop(name))
        if type(own := getattr(thing, "__dict__", None)) is dict and not link.in_library:
            names = source.then(Step.ATTRIBUTE, "__dict__").then(Step.CALL, list)
            self._names.append(guards.same_items(names, list(own)))
        self._offer({name: part for name, part in parts.items() if not _is_special(name)})
        self._pending.append(Link(constant(kind, kind.__name__)))
        if callable(thing):
            self._pending.append(Link(constant(kind.__call__)))

    def _visit_foreign(self, node: Node, attributes: dict[str, object]) -> None:
        thing, source = node.value, self._pin(node)
        if type(thing).__module__.startswith("numba.typed."):
            raise ArgumentError(
                f"{node.source} is a typed {type(thing).__name__}, which only Numba can read",
                remedy="Make it with `barejax.typed`, or use an ordinary list, dict or array.",
            )
        if type(thing).__module__.startswith("numba."):  # It leads into Numba's whole compiler.
            return
        self.guards += guards.same_contents(source, thing)
        if isinstance(thing, types.BuiltinMethodType) and not inspect.ismodule(thing.__self__):
            self._pending.append(Link(constant(thing.__self__)))
        elif isinstance(thing, weakref.ref):
            self._pending.append(Link(source.then(Step.CALL, weakref.ref.__call__)))
        elif isinstance(thing, types.MappingProxyType | MappingView):
            listing = dict if isinstance(thing, types.MappingProxyType) else list
            self._pending.append(Link(source.then(Step.CALL, listing), is_unsettled=True))
        elif hasattr(type(thing), "__array__"):
            self._pending.append(Link(source.then(Step.CALL, np.asarray)))
        elif type(thing).__module__.partition(".")[0] not in sys.stdlib_module_names:
            self._pending += (
                Link(_attribute(source, thing, x), in_library=True) for x in attributes
            )
        elif isinstance(attributes.get("data", attributes.get("maps")), list | dict):
            self._pending += (Link(_attribute(source, thing, x)) for x in attributes)


def is_list_of_numbers(items: object) -> bool:
    """Whether `items` is a long list of one type of Python number, which an array can hold."""
    if type(items) is not list or len(items) <= LONG or type(items[0]) not in (bool, *_NUMBERS):
        return False
    return len(set(map(type, items))) == 1


def _is_bag(kind: type) -> bool:
    """Whether it is a class of the standard library's that only holds the user's attributes."""
    names = ("types", "SimpleNamespace"), ("argparse", "Namespace"), ("optparse", "Values")
    return (kind.__module__, kind.__name__) in names


def _may_vary(kind: type, link: Link) -> bool:
    """Whether an immutable value of this type can be an input."""
    is_number = kind in _NUMBERS or issubclass(kind, np.number | np.datetime64)
    is_flag = kind in (bool, np.bool_) and link.is_kept
    return is_number or is_flag or (kind in (bool, str, bytes) and link.is_argument)


def _values(table: dict[object, object]) -> list[object]:
    return list(dict.values(table))


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not set.
        return None


def _is_special(name: object) -> bool:
    return str(name).startswith("__") and str(name).endswith("__")


def _is_in_instance(link: Link) -> bool:
    return link.owner is not None and not isinstance(link.owner, dict)


def _class_attribute(source: Source, name: str, found: object) -> Source:
    """A descriptor of the user's is itself guarded, and is not asked for a value."""
    if isinstance(getattr(type(found), "__get__", None), types.FunctionType):
        return source.then(Step.CALL, _static_getter(name), f"{source}.{name}")
    return source.then(Step.ATTRIBUTE, name)


@functools.cache
def _static_getter(name: str) -> Callable[[type], object]:
    return functools.partial(inspect.getattr_static, attr=name)


def _attribute(source: Source, thing: object, name: str) -> Source:
    """Going through `__dict__` runs no code of the object's own."""
    if name in getattr(thing, "__dict__", ()):
        return source.then(Step.ATTRIBUTE, "__dict__").then(Step.KEY, name)
    return source.then(Step.ATTRIBUTE, name)


def _is_dead_proxy(value: object) -> bool:
    """Such a thing raises at every question, even that for its class."""
    try:
        return type(value) in weakref.ProxyTypes and value.__class__ is None
    except ReferenceError:
        return True
