"""The streams of generators that outlive the call. Each call gets their state by address."""

import functools
import operator
import os
import random
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from barejax.capture.random import layouts
from barejax.capture.random.samplers.bit_generators import ALGORITHMS, PYTHON_MT19937
from barejax.capture.random.samplers.source import SPARE_WORDS
from barejax.capture.random.streams import GENERATOR, LEGACY, PYTHON, Stream
from barejax.capture.state import outer
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import Handle
from barejax.core.sources import Resolver, Source, Step

GLOBAL = np.random.mtrand._rand
_PYTHONS_GLOBAL = random.random.__self__  # type: ignore[attr-defined]
# It seeds the generators that are given no seed.
_ENTROPY = np.random.PCG64()
os.register_at_fork(after_in_child=lambda: _ENTROPY.__init__())  # type: ignore[misc]
_NAMES = {id(GLOBAL): "np.random", id(_PYTHONS_GLOBAL): "random", id(_ENTROPY): "entropy"}

# Every call asks for these, and generators cannot be referred to weakly.
_cached = functools.lru_cache(maxsize=64)
_state_words, _spare_words = _cached(layouts.state_words), _cached(layouts.spare_words)
_python_words = _cached(layouts.python_words)
_lock = operator.attrgetter("lock")


class _PythonLock:
    """Held by a call that uses a `random.Random`.

    That has its spare normal value in an attribute, so the call gets a copy in `words`.
    """

    # One serves them all, since the cache of these objects forgets.
    _lock = threading.RLock()

    def __init__(self, generator: Any) -> None:
        self._generator, self.words = generator, np.zeros(SPARE_WORDS, np.uint32)
        self._flag, self._value = self.words.data, self.words.view(np.float64).data

    def acquire(self) -> None:
        self._lock.acquire()
        spare = self._generator.gauss_next
        self._flag[0], self._value[1] = spare is not None, spare or 0.0  # type: ignore[assignment]

    def release(self) -> None:
        self._generator.gauss_next = self._value[1] if self._flag[0] else None
        self._lock.release()


_python_lock = _cached(_PythonLock)


def _python_spare(generator: random.Random) -> np.ndarray:
    return _python_lock(generator).words


def _memory(owner: Any, view: Callable[[Any], np.ndarray], label: str) -> Handle:
    if (words := outer.memory(owner, view, label)) is None:
        raise unsupported(
            "this generator comes from code that ran while the function was compiled, "
            "so every call would start from the same state",
            "Pass it as an argument, or make it with `np.random.default_rng(seed)`.",
        )
    return words


def _python_stream(generator: random.Random, name: str) -> Stream:
    kind = type(generator)
    if any(getattr(kind, x) is not getattr(PYTHON, x) for x in ("random", "getrandbits")):
        raise unsupported(
            f"a {kind.__name__} cannot be compiled: it has its own source of random numbers",
            "Use `random.Random` or a NumPy `Generator`.",
        )
    outer.hold(generator, _python_lock)
    words = _memory(generator, _python_words, name)
    spare = functools.partial(_memory, generator, _python_spare, f"{name} spare")
    return Stream(PYTHON, PYTHON_MT19937, words, spare)


def stream_of(generator: object) -> Stream:
    if id(generator) in _NAMES:
        outer.constant(generator)
    known = outer.Outer.current().known
    source = known[id(generator)].source if id(generator) in known else None
    name = _NAMES.get(id(generator), str(source))
    if isinstance(generator, PYTHON):
        return _python_stream(generator, name)
    bits = layouts.bits_of(generator)
    if type(bits) not in ALGORITHMS:
        raise unsupported(
            f"the bit generator {type(bits).__name__} is not one of NumPy's own",
            f"Use one of {', '.join(map(str, ALGORITHMS.values()))}.",
        )
    if source and bits is not generator:
        way = source.then(Step.ATTRIBUTE, "_bit_generator")
        known.setdefault(id(bits), outer.Known(bits, way))
    outer.hold(bits, _lock)
    state = ALGORITHMS[type(bits)], _memory(bits, _state_words, name)
    if isinstance(generator, LEGACY):
        spare = functools.partial(_memory, generator, _spare_words, f"{name} spare")
        return Stream(LEGACY, *state, spare)
    return Stream(GENERATOR if isinstance(generator, GENERATOR) else type(bits), *state)


def has_drawn_from(generator: object) -> bool:
    """Whether the capture has so far used this outer generator of NumPy's."""
    return id(layouts.bits_of(generator)) in outer.Outer.current().known


def entropy() -> Stream:
    return stream_of(_ENTROPY)


def words_at(source: Source, resolve: Resolver) -> np.ndarray:
    """For the exporter: a copy of the state at `source`, from which exported code starts."""
    owner = source.parent and resolve(source.parent)
    if owner is _ENTROPY:  # Nobody can seed it, and the same input must give the same bytes.
        fixed = np.random.PCG64(0)
        return layouts.state_words(fixed).copy()
    if source.key is _python_spare:
        lock = _python_lock(owner)
        lock.acquire()
        lock.release()
    return np.array(resolve(source))


def kind_of(source: Source, resolve: Resolver) -> str | None:
    """For the exporter: which state of random numbers is at `source`, if any."""
    view = source.key if source.step is Step.CALL else None
    if view is _state_words and source.parent:
        name, holder = type(resolve(source.parent)).__name__, source.parent.parent
        is_legacy = holder is not None and isinstance(resolve(holder), LEGACY)
        return "legacy" if is_legacy and name == "MT19937" else name
    kinds: dict[object, str] = {
        _python_words: "python",
        _spare_words: "spare",
        _python_spare: "spare",
    }
    return kinds.get(view)
