"""Splits a call's arguments into a structure, which selects the code, and leaves, its inputs."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence, Set
from numbers import Number

import jax
import numpy as np

from barejax.capture.state.values import Wrapping
from barejax.core import limits
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import PyTreeDef
from barejax.driver import shapes
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.survey import is_list_of_numbers
from barejax.jitted.static_keys import typed

Args = tuple[object, ...]
Kwargs = dict[str, object]
Statics = dict[int | str, object]  # By position or by keyword.

_flatten = jax.tree_util.default_registry.flatten
_NO_PYTREE = ValueError, RecursionError, SystemError  # JAX turns the second into the third.
_LISTS = list, Wrapping
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def flatten(args: Args, kwargs: Kwargs) -> tuple[list[object], PyTreeDef]:
    """The leaves and the pytree of a call. A long list of numbers is one leaf, as an array is."""
    try:
        for x in args:
            if isinstance(x, _LISTS) and is_list_of_numbers(getattr(x, "contents", x)):
                return jax.tree.flatten((args, kwargs), is_leaf=is_list_of_numbers)
        return _flatten((args, kwargs))
    except _NO_PYTREE:
        whole = {id(x) for x in (*args, *kwargs.values()) if not _is_pytree(x)}
    return jax.tree.flatten((args, kwargs), lambda x: id(x) in whole or is_list_of_numbers(x))


def _is_pytree(argument: object) -> bool:
    """A container is none if it holds itself, or keys that have no order. It is then an object."""
    try:
        _flatten(argument)
    except _NO_PYTREE:
        return False
    return True


class Parameters:
    """A function's parameters: their names, and which of them are static."""

    def __init__(self, fn: Callable[..., object], options: JitOptions) -> None:
        declared = None
        with contextlib.suppress(TypeError, ValueError):  # Some builtins have no signature.
            declared = inspect.signature(fn).parameters
        self.positional = [p.name for p in (declared or {}).values() if p.kind in _POSITIONAL]
        kinds = {parameter.kind for parameter in (declared or {}).values()}
        any_count = declared is None or inspect.Parameter.VAR_POSITIONAL in kinds
        any_name = declared is None or inspect.Parameter.VAR_KEYWORD in kinds
        count, title = len(self.positional), getattr(fn, "__name__", "the function")
        has = f"{title} has {count} positional parameter{'' if count == 1 else 's'}"
        # `property` and `classmethod` call it directly, and so may a bound method once unpickled.
        self.is_method = self.positional[:1] in (["self"], ["cls"])
        self.static: set[int | str] = set(options.static_argnames)
        for number in options.static_argnums:
            if not any_count and not -count <= number < count:
                raise ArgumentError(f"static_argnums holds {number}, but {has}")
            self.static.add(number if any_count else number % count)
        for name in options.static_argnames:
            if not any_name and name not in (declared or {}):
                raise ArgumentError(f"static_argnames holds {name!r}, no parameter of {title}")
        for number, name in enumerate(self.positional):
            if self.static & {number, name}:
                self.static |= {number, name}
        if isinstance(options.shapes, tuple) and not any_count and len(options.shapes) > count:
            raise ArgumentError(f"shapes has {len(options.shapes)} specs, but {has}")

    def name(self, place: int | str) -> str:
        if isinstance(place, int) and place < len(self.positional):
            return f"argument {self.positional[place]}"
        return f"argument {place}"

    def split(
        self, args: Args, kwargs: Kwargs, also: Set[int | str] = frozenset()
    ) -> tuple[Args, Kwargs, Statics]:
        """The arguments with None in place of the static ones, and those."""
        statics: Statics = {}
        rest = list(args)
        for place in (*self.static, *(also - self.static)):
            if isinstance(place, str):
                if place in kwargs:
                    statics[place], kwargs = kwargs[place], {**kwargs, place: None}
            elif -len(args) <= place < len(args):
                statics[place % len(args)], rest[place] = args[place], None
        return tuple(rest), kwargs, statics

    def static_key(self, statics: Statics) -> Hashable:
        key = []
        for place, value in statics.items():
            try:
                hash(value)
            except TypeError:
                raise ArgumentError(
                    f"{self.name(place)} is static, but a {type(value).__name__} is not hashable",
                    remedy="Pass a hashable value such as a tuple, or do not make it static.",
                ) from None
            key.append((place, typed(value)))
        return tuple(key)


class Structure:
    """The part of a call that selects code: the pytree of its arguments, and the static ones."""

    def __init__(
        self, parameters: Parameters, tree: jax.tree_util.PyTreeDef, statics: Statics
    ) -> None:
        self._parameters, self._tree, self._statics = parameters, tree, statics
        self.leaf_count = count = tree.num_leaves
        self.statics = tuple(statics.values())
        self.is_flat = not statics and tree == jax.tree.structure(((0,) * count, {}))

    def unflatten(self, leaves: Sequence[object]) -> tuple[Args, Kwargs]:
        """The arguments for a trace that is about to start."""
        limits.bound_trace()
        args, kwargs = self._tree.unflatten(leaves)
        args = tuple(self._statics.get(place, arg) for place, arg in enumerate(args))
        return args, {name: self._statics.get(name, arg) for name, arg in kwargs.items()}

    def is_self(self, leaf: int) -> bool:
        """Whether that leaf is the object whose method is called."""
        first = self._tree.children()[0].children()[:1]
        return not leaf and self._parameters.is_method and first == [jax.tree.structure(0)]

    def _arguments(self) -> list[tuple[int | str, object]]:
        """Each argument with placeholders for leaves, in the order of the leaves."""
        args, kwargs = self._tree.children()
        places = [*range(len(args.children())), *kwargs.node_data()[1]]
        return list(zip(places, map(_with_placeholders, [*args.children(), *kwargs.children()])))

    @functools.cached_property
    def _leaf_names(self) -> list[str]:
        return [
            self._parameters.name(place) + jax.tree_util.keystr(path)
            for place, argument in self._arguments()
            for path, _ in jax.tree.leaves_with_path(argument)
        ]

    def name(self, leaf: int) -> str:
        return self._leaf_names[leaf]

    def leaf_specs(self, specs: tuple[object, ...]) -> list[str | None]:
        by_place = dict([*enumerate(specs), *zip(self._parameters.positional, specs)])
        found = []
        for place, argument in self._arguments():
            if place not in self._statics:
                found += shapes.leaf_specs(
                    by_place.get(place), argument, self._parameters.name(place)
                )
        return found

    def ragged_list(self, leaves: Sequence[object]) -> str | None:
        """The name of an argument that is a nest of lists of numbers, of unequal lengths."""
        if any(isinstance(argument, list) for _, argument in self._arguments()):
            args, kwargs = self._tree.unflatten(
                [0 if isinstance(x, Number) else None for x in leaves]
            )
            for place, argument in (*enumerate(args), *kwargs.items()):
                if isinstance(argument, list) and _is_nest_of_numbers(argument):
                    try:
                        np.shape(argument)
                    except ValueError:
                        return self._parameters.name(place)
        return None


def _with_placeholders(tree: PyTreeDef) -> object:
    leaves = [object()] * tree.num_leaves
    try:
        return tree.unflatten(leaves)
    except (TypeError, ValueError, AttributeError):  # Its class computes with its leaves.
        return tuple(leaves)


def _is_nest_of_numbers(node: object) -> bool:
    return all(map(_is_nest_of_numbers, node)) if isinstance(node, list | tuple) else node == 0
