"""Calls that change the world outside the program, which Python would make on every call."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from barejax.capture.arrays.reading import read_all
from barejax.capture.state import meaning, numbers
from barejax.capture.state.outer import Caller, Outer
from barejax.capture.state.text import is_marked, require_constant_text, to_message
from barejax.capture.state.values import holds_traced, is_traced, traceable
from barejax.core.jax_internals import PyTreeDef
from barejax.core.sites import render


def is_repeated() -> bool:
    """Whether the compiled code is to make them, and can."""
    return meaning.is_numpy() and Outer.current().caller is not Caller.C


def act(action: Callable[..., object], /, *args: Any, **kwargs: object) -> object:
    """Has the code make a call that gives no result. `NotImplemented` if it is not to."""
    if not is_repeated() or holds_traced(kwargs):
        require_constant_text(args, kwargs)
        return NotImplemented
    require_constant_text(kwargs)
    tree: PyTreeDef
    leaves, tree = jax.tree.flatten(read_all(args))
    count = len(leaves)
    texts = {k: to_message(x, leaves) for k, x in enumerate(leaves[:]) if is_marked(x)}
    require_constant_text([x for x in leaves if not isinstance(x, str)])
    places = [k for k, leaf in enumerate(leaves) if is_traced(leaf)]
    are_pythons = [numbers.facts(leaves[k]).is_python for k in places]
    static = [None if is_traced(leaf) else leaf for leaf in leaves]

    def run(*values: jax.Array) -> None:
        now = list(static)
        for k, value, is_python in zip(places, map(np.asarray, values), are_pythons):
            now[k] = value.item() if is_python else value[()]
        for k, message in texts.items():
            now[k] = render(message, now)
        action(*tree.unflatten(now[:count]), **kwargs)

    io_callback(run, None, *(traceable(leaves[k]) for k in places), ordered=True)
    return None
